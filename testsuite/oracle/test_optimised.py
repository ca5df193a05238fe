"""What the passes make of real networks: few programs, the engine's layout, and few ops."""

import re
from collections import Counter

import coremltools as ct
import pytest

import exports
from toolchain import BIN

ONE_KERNEL = ["resnet18", "mobilenetv3", "unet", "vit", "dinov2", "whisper_encoder"]
HOST_AND_KERNEL = ["minilm", "distilbert"]
LAYERS = {"vit": 12, "dinov2": 12, "whisper_encoder": 4, "minilm": 6, "distilbert": 6}
IMAGE_NETWORKS = ["resnet18", "mobilenetv3", "unet", "vit", "detr"]


def exported(name, form):
    try:
        path = exports.export(name, form)
    except OSError as error:
        pytest.skip(f"{name} could not be downloaded: {error}")
    return path or pytest.skip(f"the exporter cannot convert {name}")


def programs_of(toolchain, path):
    """Each program's kind, and its ops as (name, op, operands)."""
    text = toolchain.call(BIN / "anec", path, "--emit=gir")
    blocks = re.findall(r"^  (kernel|host) .*? \{\n(.*?)^  \}", text, re.M | re.S)
    return [(kind, re.findall(r"(\w+): .*? = (\w+)\((.*)\)", body)) for kind, body in blocks]


def package_ops(path):
    """Casts are left out, since they depend on whether the ports are fp32."""
    program = ct.utils.load_spec(str(path)).mlProgram.functions["main"]
    operations = program.block_specializations[program.opset].operations
    return Counter(op.type for op in operations if op.type not in ("const", "cast"))


@pytest.mark.parametrize("form", exports.FORMS)
@pytest.mark.parametrize("name", ONE_KERNEL + HOST_AND_KERNEL)
def test_programs_and_layout(toolchain, name, form):
    programs = programs_of(toolchain, exported(name, form))
    assert [kind for kind, _ in programs] == ["host"] * (name in HOST_AND_KERNEL) + ["kernel"]
    if name not in LAYERS:
        return
    ops = programs[-1][1]
    computed = {value for value, _, _ in ops}
    products = [operands.split(", ")[:2] for _, op, operands in ops if op in ("matmul", "linear")]
    assert products and all(computed.issuperset(operands) for operands in products)
    assert sum(op == "transpose" for _, op, _ in ops) <= 2 * LAYERS[name]


@pytest.mark.parametrize("form", exports.FORMS)
@pytest.mark.parametrize("name", IMAGE_NETWORKS)
def test_no_more_ops_than_coremltools(toolchain, name, form, tmp_path):
    toolchain.call(BIN / "anec", exported(name, form), "-o", tmp_path / "out.mlpackage")
    ours, theirs = package_ops(tmp_path / "out.mlpackage"), package_ops(exported(name, "coreml"))
    print(f"{name} by {form}: {ours.total()} ops, and {theirs.total()} from coremltools")
    assert ours.total() <= theirs.total(), ours - theirs


@pytest.mark.parametrize("form", exports.FORMS)
def test_whisper_is_in_the_published_order(toolchain, form):
    def estimate(*flags):
        report = toolchain.call(BIN / "anec", exported("whisper_encoder", form), "--report", *flags)
        return float(re.search(r"estimated ms .* m5 ([\d.]+)", report)[1])

    exported_ms = estimate("--allow", "channels-first,query-tiles")
    laid_out_ms, tiled_ms = estimate("--allow", "query-tiles"), estimate()
    print(f"whisper_encoder by {form}: an estimated {exported_ms}, {laid_out_ms}, {tiled_ms} ms")
    assert exported_ms > laid_out_ms > tiled_ms
    assert exported_ms >= 3 * tiled_ms
