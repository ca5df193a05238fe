"""The results that `make test` expects of each ONNX op are ONNX Runtime's, or where that lacks the
op, those of ONNX's reference evaluator. After adding a case, run this file to store them anew."""

import json
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import pytest
from onnx.reference import ReferenceEvaluator
from onnxruntime.capi import onnxruntime_pybind11_state as state

from onnx_cases import CASES

STORED = Path(__file__).resolve().parents[1] / "onnx" / "Inputs" / "results.json"


def results(name):
    contents, inputs = CASES[name]
    feed = {key: np.float32(x.values).reshape(x.shape) for key, x in inputs.items()}
    model = onnx.load_from_string(contents)
    model.graph.name = name
    model.opset_import.add(domain="com.microsoft", version=1)
    try:
        arrays = onnxruntime.InferenceSession(model.SerializeToString()).run(None, feed)
    except (state.Fail, state.NotImplemented, state.InvalidGraph):
        arrays = ReferenceEvaluator(model).run(None, feed)
    flat = [np.asarray(array).flatten().tolist() for array in arrays]
    rounded = [[round(x, 4) if isinstance(x, float) else int(x) for x in row] for row in flat]
    return dict(zip([port.name for port in model.graph.output], rounded))


@pytest.mark.parametrize("name", CASES)
def test_stored_results(name):
    stored = json.loads(STORED.read_text())[name]
    assert stored == {key: pytest.approx(row, abs=2e-4) for key, row in results(name).items()}


if __name__ == "__main__":
    rows = [f"{json.dumps(name)}: {json.dumps(results(name))}" for name in CASES]
    STORED.write_text("{\n" + ",\n".join(rows) + "\n}\n")
