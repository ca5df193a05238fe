"""The ONNX standard's own node tests, for each op that docs/onnx.md lists.

A test is in scope if its tensors are of float, int32, int64 or bool; quantized ones and float16
are tried too. The inputs that the table says must be known become initializers."""

import re
import subprocess
import warnings

import numpy as np
import onnx
import pytest
from onnx import TensorProto, numpy_helper
from onnx.backend.test.case.node import collect_testcases

import onnx_runs
from toolchain import BIN, TEST_BUILD

USUAL = {TensorProto.FLOAT, TensorProto.INT32, TensorProto.INT64, TensorProto.BOOL}
OTHERS = {TensorProto.FLOAT16, TensorProto.DOUBLE, TensorProto.INT8, TensorProto.UINT8}
OTHERS |= {TensorProto.INT16, TensorProto.UINT16}
BOUND = 0.01


def listed_ops():
    """For each op, the names of the inputs that must be known."""
    table = subprocess.check_output([TEST_BUILD / "tools" / "onnx-ops"], text=True)
    rows = re.findall(r"^\| `(\S+)` \|(.*?)\|", table, re.MULTILINE)
    return {op: re.findall(r"`(\w+)`", known) for op, known in rows}


def element_types(model):
    return {port.type.tensor_type.elem_type for port in [*model.graph.input, *model.graph.output]}


def as_array(data):
    return numpy_helper.to_array(data) if isinstance(data, TensorProto) else np.asarray(data)


def known_inputs(node, known):
    formal = [formal.name for formal in onnx.defs.get_schema(node.op_type).inputs]
    return {name for name, role in zip(node.input, formal) if role in known[node.op_type]}


def outcome(case, fixed, folder):
    """ "right", or what went wrong."""
    model = onnx.ModelProto()
    model.CopyFrom(case.model)
    arrays, expected = (list(map(as_array, data)) for data in case.data_sets[0])
    expected = {port.name: x for port, x in zip(model.graph.output, expected) if x.size}
    inputs = dict(zip([port.name for port in model.graph.input], arrays))
    for name in sorted(fixed & set(inputs)):
        model.graph.initializer.append(numpy_helper.from_array(inputs.pop(name), name))
    onnx.save(model, folder / "model.onnx")
    try:
        artifact = folder / "out" / "model.mil"
        said = onnx_runs.call(BIN / "anec", folder / "model.onnx", "-o", artifact, "--verify-each")
        actual = onnx_runs.run(artifact, "cpu", inputs, [*expected])
    except onnx_runs.Refused as refusal:
        return "refused: " + str(refusal).split("error: ")[1].split("\n")[0]
    worst = max(map(onnx_runs.error, actual.values(), expected.values()))
    if worst <= BOUND:
        return "right"
    return "narrowed, with a warning" if "it is double" in said else f"wrong by {worst:.3g}"


@pytest.fixture(scope="module")
def cases():
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        return [case for case in collect_testcases(None) if len(case.model.graph.node) == 1]


@pytest.mark.parametrize("types", ["usual", "others"])
@pytest.mark.parametrize("initializers", ["shapes", "all but the first"])
def test_nodes(cases, types, initializers, tmp_path):
    known, outcomes = listed_ops(), {}
    for case in cases:
        (node,), elements = case.model.graph.node, element_types(case.model)
        if node.op_type not in known or node.domain or not elements <= USUAL | OTHERS:
            continue
        if (elements <= USUAL) == (types == "usual"):
            more = set() if initializers == "shapes" else set(node.input[1:])
            outcomes[case.name] = outcome(case, known_inputs(node, known) | more, tmp_path)
    failures = {name: result for name, result in outcomes.items() if result != "right"}
    print(f"{len(outcomes) - len(failures)} of {len(outcomes)} are right")
    print("\n".join(f"{name}: {result}" for name, result in failures.items()))
    assert not [name for name, result in failures.items() if result.startswith("wrong")]
    assert len(failures) <= 0.05 * len(outcomes)
