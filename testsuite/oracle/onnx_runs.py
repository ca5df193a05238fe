"""Compiles and runs ONNX models, for the tests that compare the results with other software's."""

import subprocess
from urllib.parse import unquote

import numpy as np

from toolchain import BIN


class Refused(Exception):
    """anec or anert gave an error, which is the only way in which either may fail."""


def call(*command):
    result = subprocess.run(list(map(str, command)), capture_output=True, text=True)
    assert result.returncode in (0, 1), result.stderr
    if result.returncode:
        assert "error" in result.stderr
        raise Refused(result.stderr)
    return result.stderr


def compile_model(path, folder, *flags):
    artifact = folder / "out" / "model.mil"
    call(BIN / "anec", path, "-o", artifact, *flags)
    return artifact


def run(artifact, backend, inputs, outputs):
    """Returns the outputs by name. A compiled model lacks an input that is empty."""
    command = [BIN / "anert", "run", artifact, "--backend", backend]
    for position, (name, array) in enumerate(inputs.items()):
        if array.size:
            np.save(artifact.parent / f"input{position}.npy", array)
            command += ["--input", f"{name}={artifact.parent}/input{position}.npy"]
    call(*command, "--output-dir", artifact.parent / "results")
    saved = {unquote(path.stem): path for path in (artifact.parent / "results").iterdir()}
    return {name: np.load(saved[name]) for name in outputs}


def error(actual, expected):
    """The largest difference, as a share of the largest finite magnitude that is expected.

    Integers and what is not finite must agree exactly, or the error is infinite."""
    if actual.shape != expected.shape:
        return np.inf
    if expected.dtype.kind in "iub":
        return 0.0 if np.array_equal(actual, expected) else np.inf
    actual, expected = actual.astype(np.float64), expected.astype(np.float64)
    finite = np.isfinite(expected)
    if not np.array_equal(actual[~finite], expected[~finite], equal_nan=True):
        return np.inf
    difference = np.abs(actual[finite] - expected[finite]).max(initial=0)
    largest = np.abs(expected[finite]).max(initial=1e-3)
    return difference / largest if np.isfinite(difference) else np.inf
