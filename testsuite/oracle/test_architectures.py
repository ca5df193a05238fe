"""Many kinds of network, from both of PyTorch's ONNX exporters and from coremltools."""

import pytest

import architectures
import exports
import onnx_runs
from test_onnx_models import check


@pytest.mark.parametrize("form", architectures.FORMS)
@pytest.mark.parametrize("name", architectures.NETWORKS)
def test_architecture(name, form, tmp_path):
    path = architectures.export(name, form)
    if not path:
        pytest.skip(f"{name} cannot be exported as {form}")
    inputs, expected = exports.load_example(path.parent)
    shapes = [f"--shape={key}={'x'.join(map(str, x.shape))}" for key, x in inputs.items()]
    artifact = onnx_runs.compile_model(path, tmp_path, "--verify-each", *shapes)
    check(artifact, inputs, expected, f"{name} by {form}")
