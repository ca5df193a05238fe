"""Packages that anec writes, judged by coremltools; and those of coremltools, repaired."""

import re
import warnings
from collections import Counter
from pathlib import Path

import coremltools as ct
import numpy as np
import onnx
import pytest
import torch
from coremltools.converters.mil import Builder
from onnx.backend.test.case.node import collect_testcases
from safetensors.torch import save_file

import architectures
import exports
import onnx_runs
from op_cases import CASES
from package_replay import Package
from test_onnx_models import distance
from test_onnx_nodes import USUAL, as_array, element_types, known_inputs, listed_ops
from toolchain import BIN, EXAMPLES, largest_error

OPSETS = ["ios16", "ios18"]

# ONNX's node tests whose inputs, such as 10001 and -0.99999994, do not survive rounding to fp16.
BEYOND_FP16 = ("softmax_large_number", "log1p_near_negative_one_float32")


def export(toolchain, source, *flags):
    path = toolchain.folder / "out.mlpackage"
    toolchain.call(BIN / "anec", source, "-o", path, "--verify-each", *flags)
    return path


def at_edge(tensor):
    """Core ML has no scalars and no bools among its inputs and outputs."""
    return torch.atleast_1d(tensor.int() if tensor.dtype == torch.bool else tensor)


@pytest.mark.parametrize("opset", OPSETS)
@pytest.mark.parametrize("block", ["kernel", "host"])
@pytest.mark.parametrize("case", CASES, ids=lambda case: case.expression)
def test_op(toolchain, case, block, opset):
    if case.host_only and block == "kernel":
        pytest.skip("a kernel cannot hold it")
    tensors = case.draw()
    _, inputs = case.compile(toolchain, tensors, block)
    weights = toolchain.folder / "weights.safetensors"
    flags = ["--opset", opset] + ["--weights", weights] * weights.exists()
    path = export(toolchain, toolchain.folder / "model.gir", *flags)
    inputs = {name: at_edge(tensor) for name, tensor in inputs.items()}
    expected = at_edge(case.expected(tensors))
    bound = 4e-3 if block == "kernel" else 1e-3
    assert largest_error(Package(path).run(**inputs)["out"], expected) <= bound
    assert largest_error(toolchain.run(path, "cpu", **inputs)["out"], expected) <= 4e-3


@pytest.mark.parametrize("opset", OPSETS)
@pytest.mark.parametrize("example", sorted(path.name for path in EXAMPLES.glob("*.gir")))
def test_example(toolchain, request, example, opset):
    """test_examples.py holds the artifacts of these against PyTorch."""
    flags = ["--opset", opset]
    if example == "gpt2_block.gir":
        flags += ["--weights", Path(request.getfixturevalue("gpt2_folder")) / "model.safetensors"]
    path = export(toolchain, EXAMPLES / example, *flags)
    package = Package(path)
    types = {65552: torch.half, 65568: torch.float, 131104: torch.int}
    arrays = {port.name: port.type.multiArrayType for port in package.spec.description.input}
    inputs = {n: torch.randn(*a.shape).to(types[a.dataType]) for n, a in arrays.items()}
    expected = toolchain.run(toolchain.compile(EXAMPLES / example, *flags), "cpu", **inputs)
    for found in package.run(**inputs), toolchain.run(toolchain.compile(path), "cpu", **inputs):
        assert found.keys() == expected.keys()
        for name, tensor in expected.items():
            assert largest_error(found[name], tensor) <= 1e-2 or not tensor.any(), name


@pytest.mark.parametrize("opset", OPSETS)
@pytest.mark.parametrize("form", ["torchscript", "dynamo", "coreml"])
@pytest.mark.parametrize("name", exports.NETWORKS)
def test_real_model(toolchain, name, form, opset):
    source = exports.export(name, form)
    if not source:
        pytest.skip(f"the exporter cannot convert {name}")
    inputs = exports.load_tensors(source.parents[1] / "inputs")
    expected = exports.load_tensors(source.parents[1] / "outputs")
    path = export(toolchain, source, "--opset", opset)
    for found in Package(path).run(**inputs), toolchain.run(path, "cpu", **inputs):
        for key, tensor in expected.items():
            error, worst = (
                distance(found[key].numpy(), tensor.numpy()),
                largest_error(found[key], tensor),
            )
            print(f"{name} {form} {opset} {key}: {error:.2%}, and at most {worst:.2%}")
            assert error <= 3e-2


@pytest.mark.parametrize("opset", OPSETS)
@pytest.mark.parametrize("form", architectures.FORMS)
@pytest.mark.parametrize("name", architectures.NETWORKS)
def test_architecture(toolchain, name, form, opset):
    source = architectures.export(name, form)
    if not source:
        pytest.skip(f"{name} cannot be exported as {form}")
    folder = source.parent
    inputs = exports.load_tensors(folder / "inputs")
    shapes = [f"--shape={key}={'x'.join(map(str, x.shape))}" for key, x in inputs.items()]
    path = export(toolchain, source, "--opset", opset, *shapes)
    inputs = {re.sub(r"\W", "_", key): at_edge(tensor) for key, tensor in inputs.items()}
    for found in Package(path).run(**inputs), toolchain.run(path, "cpu", **inputs):
        for key, tensor in exports.load_tensors(folder / "outputs").items():
            assert largest_error(found[re.sub(r"\W", "_", key)], at_edge(tensor)) <= 3e-2, key


def node_outcome(case, known, folder, flags):
    """What became of one of ONNX's node tests as a package, and any details."""
    model = onnx.ModelProto()
    model.CopyFrom(case.model)
    arrays, expected = (list(map(as_array, data)) for data in case.data_sets[0])
    inputs = dict(zip([port.name for port in model.graph.input], arrays))
    for name in sorted(known_inputs(model.graph.node[0], known) & set(inputs)):
        model.graph.initializer.append(onnx.numpy_helper.from_array(inputs.pop(name), name))
    onnx.save(model, folder / "model.onnx")
    try:
        onnx_runs.call(BIN / "anec", folder / "model.onnx", "-o", folder / "out.mlpackage", *flags)
    except onnx_runs.Refused as refusal:
        return "refused", str(refusal).split("error: ")[1].split("\n")[0]
    try:
        package = Package(folder / "out.mlpackage")
    except Exception as fault:
        return "invalid", repr(fault)
    names = [port.name for port in package.spec.description.input]
    given = (np.atleast_1d(array) for array in inputs.values() if array.size)
    try:
        found = package.run(**dict(zip(names, given, strict=True)))
    except NotImplementedError as lack:
        return "typed", str(lack)
    pairs = zip(found.values(), map(np.atleast_1d, expected), strict=True)
    worst = max(onnx_runs.error(actual.numpy(), wanted) for actual, wanted in pairs)
    return "right" if worst <= 0.01 else "wrong", worst


@pytest.mark.parametrize("flags", [[], ["--opset", "ios18"]], ids=["oldest", "ios18"])
def test_onnx_nodes(tmp_path, flags):
    """These reach nearly every op. Where nothing here has an op's values, only its type counts."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        cases = [case for case in collect_testcases(None) if len(case.model.graph.node) == 1]
    known, counts = listed_ops(), Counter()
    for case in cases:
        (node,) = case.model.graph.node
        if case.name.endswith(BEYOND_FP16):
            continue
        if node.op_type in known and not node.domain and element_types(case.model) <= USUAL:
            outcome, details = node_outcome(case, known, tmp_path, flags)
            counts[outcome] += 1
            if outcome != "right":
                print(case.name, outcome, details)
    print(counts)
    assert not counts["invalid"] and not counts["wrong"]
    assert counts["refused"] <= 0.05 * counts.total()


def test_states_and_sizes(toolchain):
    source = toolchain.folder / "model.gir"
    source.write_text("""param S = 1
    graph main(x: f16[S, 16]) {
        total = input("total", f16[1, 16], state=true) + reduce_sum(x, axes=[0])
        output "total" = total
        return y = total * weight("w", f16[16])
    }""")
    w = torch.arange(16).half()
    save_file({"w": w}, toolchain.folder / "w.safetensors")
    flags = ["--sizes", "S=2,3", "--weights", toolchain.folder / "w.safetensors"]
    package = Package(export(toolchain, source, *flags))
    assert package.spec.description.defaultFunctionName == "S_2"
    assert torch.equal(package.run("S_2", x=torch.ones(2, 16))["y"][0], 2 * w)
    assert torch.equal(package.run("S_3", x=torch.ones(3, 16))["y"][0], 5 * w)


@pytest.mark.parametrize("labels", [["cat", "dog", "bête"], [7, 8, 9]], ids=str)
def test_repaired_classifier(toolchain, labels):
    weight = np.random.default_rng(0).normal(size=(3, 3, 3, 3)).astype(np.float32)

    @Builder.program([Builder.TensorSpec((1, 3, 8, 8))], opset_version=ct.target.iOS17)
    def program(photo):
        means = Builder.reduce_mean(x=Builder.conv(x=photo, weight=weight), axes=[2, 3])
        return Builder.softmax(x=means)

    image = ct.ImageType("photo", (1, 3, 8, 8), scale=1 / 255, color_layout=ct.colorlayout.BGR)
    model = ct.convert(
        program,
        inputs=[image],
        classifier_config=ct.ClassifierConfig(labels),
        minimum_deployment_target=ct.target.iOS17,
        skip_model_load=True,
    )
    model.author, model.input_description["photo"] = "An author", "A photo"
    model.save(str(toolchain.folder / "in.mlpackage"))
    path = export(toolchain, toolchain.folder / "in.mlpackage")
    repaired = Package(path)
    del repaired.spec.description.metadata.userDefined["generator"]
    assert repaired.spec.description == model.get_spec().description
    assert repaired.program.functions["main"].operations[-1].classes.val == labels

    photo = torch.rand(1, 3, 8, 8) * 255
    expected = torch.conv2d(photo / 255, torch.from_numpy(weight)).mean((2, 3)).softmax(1)
    found = toolchain.run(path, "cpu", photo=photo)["classLabel_probs"]
    assert largest_error(found, expected) <= 1e-2


def test_reflection_along_channels(toolchain):
    source = toolchain.folder / "model.gir"
    source.write_text("""graph main(x: f16[1, 3, 1, 1]) {
        return y = pad_border(x, pad=[1, 1, 0, 0, 0, 0], mode="reflect")
    }""")
    found = Package(export(toolchain, source)).run(x=torch.tensor([1, 2, 3]).view(1, 3, 1, 1))
    assert found["y"].flatten().tolist() == [2, 1, 2, 3, 2]
