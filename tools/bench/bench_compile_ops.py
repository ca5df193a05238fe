"""A whole compile of 100,000 ops beside mlir-opt's canonicalize and CSE, and ten times the ops."""

import random
from collections.abc import Callable, Iterator
from pathlib import Path

from harness import BIN, ROOT, Sample, interleave, report, require, run

OPS = 100_000
ROUNDS = 7

GIR_TYPE = "f16[1, 64, 1, 32]"
MLIR_TYPE = "tensor<1x64x1x32xf16>"
MLIR_NAMES = {
    "add": "arith.addf",
    "sub": "arith.subf",
    "mul": "arith.mulf",
    "tanh": "math.tanh",
    "abs": "math.absf",
}
ONE = -1  # The number of the value that is the constant 1.

# An op's name and its operands. Value 0 is the input, and value n is the result of op n.
Op = tuple[str, list[int]]


def make_ops(count: int) -> Iterator[Op]:
    """A chain in which every op is live. One in twenty is a repeat, and as many are x * 1."""
    choose = random.Random(0)
    for last in range(count):
        step = last % 20
        if step in (4, 5):
            yield "tanh", [last - step + 4]
        elif step == 6:
            yield "add", [last - 1, last]
        elif step == 13:
            yield "mul", [last, ONE]
        elif choose.random() < 0.25:
            yield choose.choice(["tanh", "abs"]), [last]
        else:
            earlier = max(0, last - choose.randint(3, 16))
            yield choose.choice(["add", "sub", "mul"]), [last, earlier]


def write_gir(path: Path, count: int) -> None:
    with path.open("w") as out:
        out.write(f"graph main(v0: {GIR_TYPE}) {{\n")
        for number, (name, operands) in enumerate(make_ops(count), 1):
            arguments = ", ".join("1" if value == ONE else f"v{value}" for value in operands)
            out.write(f"  v{number}: {GIR_TYPE} = {name}({arguments})\n")
        out.write(f"  return y = v{count}\n}}\n")


def write_mlir(path: Path, count: int) -> None:
    with path.open("w") as out:
        out.write(f"func.func @main(%v0: {MLIR_TYPE}) -> {MLIR_TYPE} {{\n")
        out.write(f"  %one = arith.constant dense<1.0> : {MLIR_TYPE}\n")
        for number, (name, operands) in enumerate(make_ops(count), 1):
            arguments = ", ".join("%one" if value == ONE else f"%v{value}" for value in operands)
            out.write(f"  %v{number} = {MLIR_NAMES[name]} {arguments} : {MLIR_TYPE}\n")
        out.write(f"  return %v{count} : {MLIR_TYPE}\n}}\n")


def measure(*command: object) -> Callable[[], Sample]:
    def sample() -> Sample:
        process = run(*command)
        return {"seconds": process.seconds, "peak MiB": process.peak_mib}

    return sample


def main(work: Path) -> None:
    write_gir(work / "small.gir", OPS)
    write_gir(work / "large.gir", 10 * OPS)
    write_mlir(work / "small.mlir", OPS)
    require("bench")
    peer = run(ROOT / "tools/setup/locate", "mlir-opt").stdout.strip()
    passes = ["--canonicalize", "--cse"]
    contenders = {
        "anec": measure(BIN / "anec", work / "small.gir", "-o", work / "small.mil"),
        "mlir-opt": measure(peer, work / "small.mlir", *passes, "-o", work / "out.mlir"),
        "large": measure(BIN / "anec", work / "large.gir", "-o", work / "large.mil"),
    }

    medians = interleave(contenders, ROUNDS)
    report(medians, "seconds", "anec", "mlir-opt", target=5)
    report(medians, "peak MiB", "anec", "mlir-opt", target=1)
    seconds = medians["large"]["seconds"]
    growth = seconds / medians["anec"]["seconds"]
    print(
        f"  ten times the ops: {seconds:.3g} seconds, {growth:.1f} times as long "
        f"(target at most 13: {'met' if growth <= 13 else 'MISSED'})"
    )
