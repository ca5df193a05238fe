"""The ops of vision and speech networks one at a time, on the cpu back end beside ONNX Runtime."""

import json
import os
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import onnxruntime
from onnx import helper, numpy_helper

from harness import BIN, THREADS, Sample, interleave, median_seconds, report, run

ROUNDS = 3
REPEATS = 5
RANDOM = np.random.default_rng(0)


def floats(*shape: int) -> np.ndarray:
    values: np.ndarray = RANDOM.uniform(-1, 1, shape).astype(np.float32)
    return values


def ids(limit: int, *shape: int) -> np.ndarray:
    values: np.ndarray = RANDOM.integers(0, limit, shape)
    return values


IMAGE, ROWS = floats(1, 64, 96, 96), floats(256, 4096)
TWICE = [None, np.array([1, 1, 2, 2], np.float32)]

# An op, the operands that are inputs, those that are stored, and the attributes.
CASES: dict[str, tuple[str, list[np.ndarray], list[Any], dict[str, Any]]] = {
    "max pool": ("MaxPool", [IMAGE], [], {"kernel_shape": [3, 3], "strides": [2, 2]}),
    "average pool": ("AveragePool", [IMAGE], [], {"kernel_shape": [3, 3], "pads": [1] * 4}),
    "global pool": ("GlobalAveragePool", [IMAGE], [], {}),
    "nearest": ("Resize", [IMAGE], TWICE, {"mode": "nearest"}),
    "bilinear": ("Resize", [IMAGE], TWICE, {"mode": "linear"}),
    "cubic": ("Resize", [IMAGE], TWICE, {"mode": "cubic"}),
    "grid sample": ("GridSample", [IMAGE, floats(1, 96, 96, 2)], [], {}),
    "reflect pad": ("Pad", [IMAGE], [np.array([0, 0, 1, 1] * 2)], {"mode": "reflect"}),
    "edge pad": ("Pad", [IMAGE], [np.array([0, 0, 1, 1] * 2)], {"mode": "edge"}),
    "instance norm": ("InstanceNormalization", [IMAGE], [floats(64), floats(64)], {}),
    "1-D conv": ("Conv", [floats(1, 128, 2000)], [floats(128, 128, 7)], {}),
    "3-D conv": ("Conv", [floats(1, 16, 16, 32, 32)], [floats(32, 16, 3, 3, 3)], {}),
    "3-D transposed": (
        "ConvTranspose",
        [floats(1, 32, 8, 16, 16)],
        [floats(32, 16, 2, 2, 2)],
        {"strides": [2] * 3},
    ),
    "softplus": ("Softplus", [ROWS], [], {}),
    "log": ("Log", [ROWS + 2], [], {}),
    "sin": ("Sin", [ROWS], [], {}),
    "erf": ("Erf", [ROWS], [], {}),
    "floor": ("Floor", [ROWS], [], {}),
    "round": ("Round", [ROWS], [], {}),
    "hard swish": ("HardSwish", [ROWS], [], {}),
    "product": ("ReduceProd", [ROWS + 1], [np.array([1])], {}),
    "argmax": ("ArgMax", [ROWS], [], {"axis": 1}),
    "argmax of channels": ("ArgMax", [IMAGE], [], {"axis": 1}),
    "top-k": ("TopK", [ROWS], [np.array([50])], {}),
    "cumsum": ("CumSum", [ROWS], [np.int64(1)], {}),
    "gather of columns": ("Gather", [ROWS, ids(4096, 2048)], [], {"axis": 1}),
    "gather along an axis": ("GatherElements", [ROWS, ids(4096, 256, 2048)], [], {"axis": 1}),
    "gather by N-d index": ("GatherND", [IMAGE[0], ids(64, 8192, 2)], [], {}),
    "scatter along an axis": (
        "ScatterElements",
        [ROWS, ids(4096, 256, 512), floats(256, 512)],
        [],
        {"axis": 1},
    ),
    "scatter by N-d index": ("ScatterND", [IMAGE[0], ids(64, 4096, 2), floats(4096, 96)], [], {}),
    "LSTM": (
        "LSTM",
        [floats(100, 1, 256)],
        [floats(1, 1024, 256), floats(1, 1024, 256)],
        {"hidden_size": 256},
    ),
    "GRU": (
        "GRU",
        [floats(100, 1, 256)],
        [floats(1, 768, 256), floats(1, 768, 256)],
        {"hidden_size": 256},
    ),
}


def write_model(path: Path, case: str) -> dict[str, np.ndarray]:
    """Returns its inputs."""
    op, given, stored, attributes = CASES[case]
    inputs = {f"x{i}": x for i, x in enumerate(given)}
    names = ["" if x is None else f"w{i}" for i, x in enumerate(stored)]
    outputs = ["y", "ids"] if op == "TopK" else ["y"]
    graph = helper.make_graph(
        [helper.make_node(op, [*inputs, *names], outputs, **attributes)],
        case,
        [
            helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(x.dtype), x.shape)
            for name, x in inputs.items()
        ],
        [onnx.ValueInfoProto(name=name) for name in outputs],
        [numpy_helper.from_array(np.asarray(x), name) for name, x in zip(names, stored) if name],
    )
    opsets = [helper.make_opsetid("", 21)]
    onnx.save(helper.make_model(graph, opset_imports=opsets, ir_version=10), path)
    return inputs


def compare(work: Path, case: str) -> None:
    source, model = work / "op.onnx", work / "op.mil"
    inputs = write_model(source, case)
    run(BIN / "anec", source, "-o", model)
    flags = ["--backend=cpu", f"--threads={THREADS}", f"--runs={REPEATS}", "--json"]
    for name, x in inputs.items():
        np.save(work / name, x)
        flags.append(f"--input={name}={work / name}.npy")
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = THREADS
    options.add_session_config_entry("session.force_spinning_stop", "1")
    session = onnxruntime.InferenceSession(source, options)

    def anec() -> Sample:
        return {
            case: json.loads(run(BIN / "anert", "bench", model, *flags).stdout)["run_ms"]["p50"]
        }

    def peer() -> Sample:
        return {case: 1000 * median_seconds(lambda: session.run(None, inputs), REPEATS)}

    report(interleave({"anec": anec, "onnxruntime": peer}, ROUNDS), case, "anec", "onnxruntime")


def main(work: Path) -> None:
    """Times are in ms. CASES in the environment chooses some, with commas between them."""
    for case in os.environ["CASES"].split(",") if "CASES" in os.environ else CASES:
        compare(work, case)
