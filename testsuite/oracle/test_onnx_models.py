"""Real networks, as each exporter writes them, against PyTorch in fp32."""

import numpy as np
import pytest
import torch

import exports
import onnx_runs

BOUNDS = {"cpu": 0.01, "sim": 0.03}


def distance(actual, expected):
    """The length of the difference over the length of what is expected, as anert compare has it."""
    assert actual.shape == expected.shape
    return np.linalg.norm(actual.astype(np.float64) - expected) / np.linalg.norm(expected)


def check(artifact, inputs, expected, label):
    errors = {}
    for backend in BOUNDS:
        actual = onnx_runs.run(artifact, backend, inputs, expected)
        errors[backend] = max(distance(actual[name], expected[name]) for name in expected)
        largest = max(onnx_runs.error(actual[name], expected[name]) for name in expected)
        print(f"{label} on {backend}: {errors[backend]:.2%}, and at most {largest:.2%}")
    assert all(errors[backend] <= bound for backend, bound in BOUNDS.items()), errors


@pytest.mark.parametrize("form", exports.FORMS)
@pytest.mark.parametrize("name", exports.NETWORKS)
def test_network(name, form, tmp_path):
    try:
        path = exports.export(name, form)
    except OSError as error:
        pytest.skip(f"{name} could not be downloaded: {error}")
    if not path:
        assert form == "coreml", (exports.FOLDER / name / f"{form}.failed").read_text()
        pytest.skip(f"coremltools does not convert {name}")
    inputs, expected = exports.load_example(exports.FOLDER / name)
    check(onnx_runs.compile_model(path, tmp_path), inputs, expected, f"{name} by {form}")


def test_downloaded_minilm_at_three_sizes(tmp_path):
    try:
        path, network = exports.downloaded_minilm(), exports.minilm()
    except OSError as error:
        pytest.skip(f"MiniLM could not be downloaded: {error}")
    flags = ["-D", "batch_size=1", "--sizes", "sequence_length=8,32,128"]
    artifact = onnx_runs.compile_model(path, tmp_path, *flags)
    stored = sum(blob.stat().st_size for blob in (artifact.parent / "weights").iterdir())
    assert stored < 1.05 * path.stat().st_size
    for length in (8, 32, 128):
        encoded = exports.tokens("sentence-transformers/all-MiniLM-L6-v2", length)
        with torch.no_grad():
            (hidden,) = network(*(encoded[key] for key in network.inputs))
        inputs = {key: encoded[key].numpy() for key in network.inputs}
        check(artifact, inputs, {"last_hidden_state": hidden.numpy()}, f"{length} tokens")
