"""Every op against PyTorch in float64: in a kernel, on the host, and among the weights."""

import re

import pytest

from op_cases import CASES
from toolchain import ROOT, largest_error

# A result rounded once to fp16 errs by up to 2^-11. On sim each of an op's steps is rounded.
TOLERANCE = {"cpu": 1e-3, "sim": 4e-3}


def cases(wanted=lambda case: True):
    return pytest.mark.parametrize(
        "case", [*filter(wanted, CASES)], ids=lambda case: case.expression
    )


def check(toolchain, case, block, flags=()):
    tensors = case.draw()
    model, inputs = case.compile(toolchain, tensors, block, flags)
    for backend, tolerance in TOLERANCE.items():
        result = toolchain.run(model, backend, **inputs)["out"]
        assert largest_error(result, case.expected(tensors)) <= tolerance, backend


@pytest.mark.parametrize("flags", [[], ["-O0"]], ids=["default", "O0"])
@cases(lambda case: not case.host_only)
def test_in_a_kernel(toolchain, case, flags):
    check(toolchain, case, "kernel", flags)


@cases()
def test_on_the_host(toolchain, case):
    check(toolchain, case, "host")


@cases(lambda case: "ids" not in case.operands)
def test_on_weights(toolchain, case):
    check(toolchain, case, "weights")


def test_every_op_has_a_case():
    """test_compression.py has the compressed forms, which no program computes."""
    rows = re.findall(r'^OP\(\w+, *"(\w+)"(.*)', (ROOT / "ir/ops.def").read_text(), re.MULTILINE)
    ops = {name for name, rest in rows if not re.search("IR_OP_(PORT|GLUE)", rest)}
    covered = {name for case in CASES for name in re.findall(r"(\w+)\(", case.expression)}
    compressed = {"dequantize", "palette", "sparse"}
    compressing = {"nonzeros", "fit_palette", "error_feedback", "nearest_entry"}
    assert ops - covered == {"input", "weight", "output"} | compressed | compressing
