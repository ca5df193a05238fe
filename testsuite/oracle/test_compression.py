"""Weights that coremltools and onnxruntime have compressed stay so, and coremltools expands those
that anec compresses to the values that anec computes with."""

import functools
import subprocess

import coremltools as ct
import coremltools.optimize.coreml as cto
import numpy as np
import onnx
import pytest
import torch
from onnx.reference import ReferenceEvaluator
from onnxruntime import quantization
from torch import nn

from package_replay import Package
from toolchain import BIN, largest_error


class Network(nn.Module):
    def __init__(self):
        super().__init__()
        self.table = nn.Embedding(96, 64)
        self.conv = nn.Conv2d(64, 96, 3, padding=1)
        self.up = nn.ConvTranspose2d(96, 64, 2, stride=2)
        self.gain = nn.Parameter(torch.rand(64) + 0.5)
        self.wide = nn.Linear(64, 256)
        self.narrow = nn.Linear(256, 96, bias=False)

    def forward(self, ids):
        x = self.table(ids).reshape(1, 4, 4, 64).permute(0, 3, 1, 2)
        x = self.up(self.conv(x).relu()).flatten(2).transpose(1, 2)
        x = x * torch.rsqrt(x.square().mean(-1, keepdim=True) + 1e-5) * self.gain
        return self.narrow(self.wide(x).relu()) * 0.5


IDS = torch.arange(0, 96, 6, dtype=torch.int32)


@functools.cache
def network():
    torch.manual_seed(0)
    return Network().eval()


@functools.cache
def converted(target):
    program = torch.export.export(network(), (IDS,)).run_decompositions({})
    return ct.convert(
        program,
        minimum_deployment_target=getattr(ct.target, target),
        outputs=[ct.TensorType("y")],
        skip_model_load=True,
    )


def step(function, config, **options):
    return lambda model, joint: function(
        model,
        cto.OptimizationConfig(config(**options)),
        **({"joint_compression": True} if joint else {}),
    )


integers = functools.partial(step, cto.linear_quantize_weights, cto.OpLinearQuantizerConfig)
palette = functools.partial(step, cto.palettize_weights, cto.OpPalettizerConfig, mode="uniform")
pruned = step(cto.prune_weights, cto.OpMagnitudePrunerConfig, target_sparsity=0.75)
GROUPED = {"granularity": "per_grouped_channel", "group_size": 16}
BLOCKS = integers(dtype="int4", granularity="per_block", block_size=32)

FORMS = {
    "int8, ios16": ("iOS16", integers()),
    "int8 with zero points, ios16": ("iOS16", integers(mode="linear")),
    "uint8, ios16": ("iOS16", integers(dtype="uint8")),
    "lut2, ios16": ("iOS16", palette(nbits=2)),
    "lut6, ios16": ("iOS16", palette(nbits=6)),
    "sparse, ios16": ("iOS16", pruned),
    "int8": ("iOS18", integers()),
    "int8 by tensor": ("iOS18", integers(granularity="per_tensor", mode="linear")),
    "int4": ("iOS18", integers(dtype="int4")),
    "lut1": ("iOS18", palette(nbits=1)),
    "lut3 in groups": ("iOS18", palette(nbits=3, **GROUPED)),
    "lut8": ("iOS18", palette(nbits=8)),
    "lut4 of vectors": ("iOS18", palette(nbits=4, mode="kmeans", cluster_dim=2)),
    "lut4 of int8": ("iOS18", palette(nbits=4, **GROUPED), integers(granularity="per_tensor")),
    "sparse": ("iOS18", pruned),
    "sparse int8": ("iOS18", pruned, integers()),
    "sparse lut4": ("iOS18", pruned, palette(nbits=4)),
}


def save(folder, target, *steps):
    model = converted(target)
    for index, compress in enumerate(steps):
        model = compress(model, index > 0)
    model.save(folder / "given.mlpackage")
    return folder / "given.mlpackage"


def blob_bytes(path):
    folder = path if path.is_dir() else path.parent
    return sum(file.stat().st_size for file in folder.rglob("*.bin"))


def export(toolchain, source, *flags):
    path = toolchain.folder / "out.mlpackage"
    toolchain.call(BIN / "anec", source, "-o", path, "--verify-each", *flags)
    return path


def complaints(*arguments):
    return subprocess.run([BIN / "anec", *arguments], capture_output=True, text=True).stderr


@pytest.mark.parametrize("form", FORMS)
def test_a_package_stays_compressed(toolchain, form):
    given = save(toolchain.folder, *FORMS[form])
    expected = Package(given).run(ids=IDS)["y"]
    package, artifact = export(toolchain, given, "-Werror"), toolchain.compile(given, "-Werror")
    # Scales and biases in fp32 weigh more here than in a real model.
    assert blob_bytes(package) <= 1.15 * blob_bytes(given) + 2048
    if not form.startswith("sparse ") or "ios16" in form:
        assert blob_bytes(artifact) <= 1.15 * blob_bytes(given) + 2048
    assert largest_error(Package(package).run(ids=IDS)["y"], expected) < 4e-3
    for model in given, package, artifact:
        for backend in "cpu", "sim":
            assert largest_error(toolchain.run(model, backend, ids=IDS)["y"], expected) < 4e-3


def test_tables_along_several_axes_are_expanded(toolchain):
    """With scales, coremltools 9 writes so many tables that they outweigh the fp16 weights."""
    scaled = palette(nbits=4, enable_per_channel_scale=True, **GROUPED)
    given = save(toolchain.folder, "iOS18", scaled)
    package = export(toolchain, given)
    assert blob_bytes(package) < blob_bytes(given)
    assert (
        largest_error(Package(package).run(ids=IDS)["y"], Package(given).run(ids=IDS)["y"]) < 4e-3
    )


def test_blocks_get_a_finding_and_can_be_converted(toolchain):
    given = save(toolchain.folder, "iOS18", BLOCKS)
    expected = Package(given).run(ids=IDS)["y"]
    package = toolchain.folder / "kept.mlpackage"
    assert "a scale for each block" in complaints("--check", given)
    assert "a scale for each block" in complaints(given, "-o", package)
    assert blob_bytes(package) <= 1.15 * blob_bytes(given)
    assert largest_error(Package(package).run(ids=IDS)["y"], expected) < 4e-3
    assert "stored expanded" in complaints(given, "-o", toolchain.folder / "expanded/m.mil")
    package = export(toolchain, given, "--compress=int8", "-Werror")
    assert "a scale for each block" not in complaints("--check", package)
    assert largest_error(Package(package).run(ids=IDS)["y"], expected) < 3e-2


@pytest.mark.parametrize("opset", ["ios16", "ios18"])
@pytest.mark.parametrize(
    "form, share, bound",
    [("int8", 0.53, 0.02), ("lut8", 0.6, 0.02), ("lut6", 0.43, 0.06), ("lut4", 0.29, 0.25)],
)
def test_coremltools_expands_what_anec_compresses(toolchain, form, share, bound, opset):
    given = save(toolchain.folder, "iOS16")
    package = export(toolchain, given, f"--compress={form}", f"--opset={opset}", "-Werror")
    found = Package(package).run(ids=IDS)["y"]
    assert blob_bytes(package) < share * blob_bytes(given)
    assert largest_error(found, network()(IDS)) < bound
    for backend in "cpu", "sim":
        assert largest_error(toolchain.run(package, backend, ids=IDS)["y"], found) < 4e-3


class Samples(quantization.CalibrationDataReader):
    def __init__(self):
        self.left = iter([{"ids": IDS.numpy()}])

    def get_next(self):
        return next(self.left, None)


def dynamically(**options):
    return lambda source, path: quantization.quantize_dynamic(source, path, **options)


def statically(**options):
    return lambda source, path: quantization.quantize_static(source, path, Samples(), **options)


QUANTIZERS = {
    "dynamic": dynamically(weight_type=quantization.QuantType.QUInt8),
    "dynamic by channel": dynamically(per_channel=True, op_types_to_quantize=["MatMul", "Gather"]),
    "qdq": statically(),
    "qdq by channel": statically(per_channel=True),
    "operators": statically(
        quant_format=quantization.QuantFormat.QOperator,
        activation_type=quantization.QuantType.QUInt8,
        op_types_to_quantize=["Conv", "MatMul"],
    ),
}


@pytest.mark.parametrize("quantizer", QUANTIZERS)
def test_an_onnx_model_stays_quantized(toolchain, quantizer):
    source, given = toolchain.folder / "float.onnx", toolchain.folder / "given.onnx"
    names = {"input_names": ["ids"], "output_names": ["y"]}
    torch.onnx.export(network(), (IDS,), source, dynamo=False, **names)
    QUANTIZERS[quantizer](source, given)
    # Without VNNI, onnxruntime's own products of bytes saturate, and are 15% off.
    reference = ReferenceEvaluator(onnx.version_converter.convert_version(onnx.load(given), 21))
    expected = reference.run(None, {"ids": IDS.numpy()})[0]
    for model in toolchain.compile(given), export(toolchain, given):
        assert blob_bytes(model) < 1.05 * given.stat().st_size
        found = toolchain.run(model, "cpu", ids=IDS)["y"].numpy()
        # Under fp16 some activations round to the next of their 256 steps, at each of six layers.
        assert np.linalg.norm(found - expected) < 3e-2 * np.linalg.norm(expected)
