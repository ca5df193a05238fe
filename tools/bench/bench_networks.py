"""Image, text and speech networks from ONNX: the cpu back end beside onnxruntime."""

import json
import os
import statistics
import sys
from pathlib import Path

import numpy as np
import onnxruntime

from harness import BIN, ROOT, THREADS, Sample, interleave, median_seconds, report, run

NETWORKS = ["resnet18", "resnet50", "mobilenetv3", "vit", "minilm", "whisper_encoder"]
EXPORTS = Path(os.environ.get("ANEC_EXPORTS") or Path.home() / ".cache" / "anec-exports")
ROUNDS = 15
ROUND_SECONDS = 0.25


def compare(name: str, work: Path) -> float:
    """Reports on one network, and returns how many times as fast anec is."""
    source = EXPORTS / name / "dynamo" / "model.onnx"
    if not source.exists():
        run(sys.executable, ROOT / "testsuite/oracle/exports.py", "--forms=dynamo", name)
    files = {path.stem: path for path in (EXPORTS / name / "inputs").glob("*.npy")}
    model = work / name / "model.mil"
    run(BIN / "anec", source, "-o", model)
    flags = ["--backend=cpu", f"--threads={THREADS}", "--peak=0", "--json"]
    flags += [f"--input={key}={path}" for key, path in files.items()]

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = THREADS
    # Its threads still spin within a run. This stops them from doing so through anec's turn.
    options.add_session_config_entry("session.force_spinning_stop", "1")
    session = onnxruntime.InferenceSession(source, options, ["CPUExecutionProvider"])
    feed = {
        given.name: np.load(files[given.name]).astype("int64" if "int64" in given.type else "f4")
        for given in session.get_inputs()
    }

    def peer_seconds(repeats: int) -> float:
        return median_seconds(lambda: session.run(None, feed), repeats)

    repeats = max(2, round(ROUND_SECONDS / peer_seconds(1)))

    def anec() -> Sample:
        result = run(BIN / "anert", "bench", model, *flags, "--warmup=1", f"--runs={repeats}")
        return {f"{name}, ms": json.loads(result.stdout)["total_ms"]["p50"]}

    def peer() -> Sample:
        return {f"{name}, ms": 1000 * peer_seconds(repeats)}

    medians = interleave({"anec": anec, "onnxruntime": peer}, ROUNDS)
    report(medians, f"{name}, ms", "anec", "onnxruntime", target=1)
    return medians["onnxruntime"][f"{name}, ms"] / medians["anec"][f"{name}, ms"]


def main(work: Path) -> None:
    mean = statistics.geometric_mean(compare(name, work) for name in NETWORKS)
    verdict = "met" if mean >= 1.2 else "MISSED"
    print(f"  geometric mean of the ratios: {mean:.2f} (target 1.2: {verdict})", flush=True)
