"""A whole compile of 100,000 ops beside mlir-opt's canonicalize and CSE, and ten times the ops."""

from collections.abc import Callable, Iterator
from pathlib import Path

import graphs
from harness import BIN, ROOT, Sample, interleave, report, report_limit, require, run

OPS = 100_000
ROUNDS, GROWTH_ROUNDS = 7, 3


def write(path: Path, lines: Iterator[str]) -> Path:
    path.write_text("\n".join(lines) + "\n")
    return path


def measure(*command: object) -> Callable[[], Sample]:
    def sample() -> Sample:
        process = run(*command)
        return {"seconds": process.seconds, "peak MiB": process.peak_mib}

    return sample


def compile_shape(work: Path, shape: str, count: int) -> Callable[[], Sample]:
    source = write(work / f"{shape}{count}.gir", graphs.SHAPES[shape](count))
    return measure(BIN / "anec", source, "-o", source.with_suffix(".mil"))


def beside_mlir_opt(work: Path) -> None:
    require("bench")
    peer = run(ROOT / "tools/setup/locate", "mlir-opt").stdout.strip()
    source = write(work / "chain.mlir", graphs.chain_in_mlir(OPS))
    contenders = {
        "anec": compile_shape(work, "chain", OPS),
        "mlir-opt": measure(peer, source, "--canonicalize", "--cse", "-o", work / "out.mlir"),
    }
    medians = interleave(contenders, ROUNDS)
    assert (work / "out.mlir").read_text().count(" = ") == OPS
    report(medians, "seconds", "anec", "mlir-opt", target=10)
    report(medians, "peak MiB", "anec", "mlir-opt", target=1)


def growth(work: Path, shape: str) -> None:
    """Each op of a stack is lowered to several, and a million would pass the limit on ops."""
    count = OPS // 10 if shape == "stack" else OPS
    sizes = {"small": count, "large": 10 * count}
    contenders = {name: compile_shape(work, shape, size) for name, size in sizes.items()}
    small, large = (sample["seconds"] for sample in interleave(contenders, GROWTH_ROUNDS).values())
    label = f"{shape}, {count:,} ops in {small:.3g} s and {10 * count:,} in {large:.3g} s; growth"
    report_limit(label, large / small, 12)


def main(work: Path) -> None:
    beside_mlir_opt(work)
    for shape in graphs.SHAPES:
        growth(work, shape)
