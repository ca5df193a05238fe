"""Matrix products on the cpu back end, beside NumPy's BLAS in fp32."""

import json
import time
from pathlib import Path

import numpy as np

from harness import BIN, THREADS, Sample, interleave, median_seconds, report, run

# Outputs, inputs and tokens.
SIZES = [(2048, 768, 256), (768, 3072, 256), (3072, 768, 32)]
ROUNDS = 5
REPEATS = 50


def compare(work: Path, outputs: int, inputs: int, tokens: int) -> None:
    source, model = work / "product.gir", work / "product.mil"
    source.write_text(
        f"graph main(x: f16[1, {inputs}, 1, {tokens}]) {{\n"
        f'  return y = conv(x, weight("w", f16[{outputs}, {inputs}], init=normal(0.02)))\n'
        "}\n"
    )
    run(BIN / "anec", source, "-o", model)
    gflop = 2e-9 * outputs * inputs * tokens
    flags = ["--random", "--backend=cpu", f"--threads={THREADS}", f"--runs={REPEATS}", "--json"]

    random = np.random.default_rng(0)
    w = random.standard_normal((outputs, inputs), np.float32)
    x = random.standard_normal((inputs, tokens), np.float32)
    y = w @ x

    def anec() -> Sample:
        time.sleep(0.3)  # Until the BLAS's threads stop spinning.
        result = json.loads(run(BIN / "anert", "bench", model, *flags).stdout)
        return {"GFLOP/s": 1000 * gflop / result["run_ms"]["p50"]}

    def blas() -> Sample:
        return {"GFLOP/s": gflop / median_seconds(lambda: np.matmul(w, x, out=y), REPEATS)}

    print(f"  [{outputs}, {inputs}] times [{inputs}, {tokens}]")
    medians = interleave({"anec": anec, "BLAS": blas}, ROUNDS)
    report(medians, "GFLOP/s", "anec", "BLAS", higher_is_better=True, target=1)


def main(work: Path) -> None:
    for size in SIZES:
        compare(work, *size)
