"""Drives the built programs from pytest, and compares what they return."""

import json
import os
import subprocess
from pathlib import Path

import numpy as np
import torch
from safetensors.torch import save_file

ROOT = Path(__file__).resolve().parents[2]
EXAMPLES = ROOT / "examples"
BIN = ROOT / "build" / "bin"
TEST_BUILD = ROOT / "build" / "release" / "test"

# Besides "cpu" and "sim", a back end may be one of these: `ane` by a route, against its stand-in.
STAND_INS = {"standin-in-memory": "in-memory", "standin-e5rt": "e5rt"}


class Toolchain:
    def __init__(self, folder):
        self.folder = folder

    def call(self, *command, stdin=""):
        """Returns stdout, and keeps stderr."""
        environment = {
            **os.environ,
            "ANEC_STANDIN_LIBRARY": str(TEST_BUILD / "libstandin.so"),
            "HOME": str(self.folder),
            "ANELM_CACHE": str(self.folder / "cache" / "anelm"),
            "XDG_CACHE_HOME": str(self.folder / "cache"),
        }
        words = list(map(str, command))
        result = subprocess.run(words, input=stdin, capture_output=True, text=True, env=environment)
        assert result.returncode == 0, f"{' '.join(words)}\n{result.stderr}"
        self.stderr = result.stderr
        return result.stdout

    def json_lines(self, *command, stdin):
        return [json.loads(line) for line in self.call(*command, stdin=stdin).split("\n")[:-1]]

    def anelm(self, *words, backend="cpu", stdin=""):
        """Returns the objects that the command prints with --json."""
        program, flags = BIN / "anelm", ["--backend", backend]
        if backend in STAND_INS:
            program = TEST_BUILD / "tools" / "anelm-standin"
            flags = ["--backend=ane", "--route", STAND_INS[backend]]
        return self.json_lines(program, *words, *flags, "--json", stdin=stdin)

    def logits(self, folder, backend, steps):
        """Takes the steps of tools/lm-logits.c."""
        script = {"backend": backend, "steps": steps}
        if backend in STAND_INS:
            script |= {"backend": "ane", "route": STAND_INS[backend]}
        program = TEST_BUILD / "tools" / "lm-logits"
        return torch.tensor(self.json_lines(program, folder, stdin=json.dumps(script)))

    def compile(self, source, *flags, weights=None, **params):
        """`source` is a Path or GIR text, `weights` a path or a dict. Returns the MIL file."""
        if isinstance(source, str):
            (self.folder / "model.gir").write_text(source)
            source = self.folder / "model.gir"
        if isinstance(weights, dict):
            tensors = {name: tensor.detach().contiguous() for name, tensor in weights.items()}
            weights = self.folder / "weights.safetensors"
            save_file(tensors, weights)
        if weights:
            flags += ("--weights", weights)
        for name, value in params.items():
            flags += ("-D", f"{name}={value}")
        model = self.folder / "out" / "model.mil"
        self.call(BIN / "anec", source, "-o", model, "--verify-each", *flags)
        return model

    def run(self, model, backend, **inputs):
        """Returns the outputs by name."""
        results = self.folder / backend
        if backend in STAND_INS:
            command = [TEST_BUILD / "tools" / "anert-standin", "run", "--backend=ane"]
            command += ["--route", STAND_INS[backend]]
        else:
            command = [BIN / "anert", "run", "--backend", backend]
        for name, tensor in inputs.items():
            np.save(self.folder / f"{name}.npy", tensor.detach().numpy())
            command += ["--input", f"{name}={self.folder / name}.npy"]
        self.call(*command, model, "--output-dir", results)
        return {path.stem: torch.from_numpy(np.load(path)) for path in results.glob("*.npy")}


def channel_first(hidden):
    """[1, tokens, channels] as [1, channels, 1, tokens]."""
    return hidden.transpose(1, 2).unsqueeze(2).contiguous()


def cosine(actual, expected):
    assert actual.shape == expected.shape
    return torch.cosine_similarity(actual.double().flatten(), expected.double().flatten(), 0).item()


def largest_error(actual, expected):
    """As a share of the largest expected magnitude. NaN, which fails any bound, if not finite."""
    assert actual.shape == expected.shape
    expected = expected.double()
    return ((actual.double() - expected).abs().max() / expected.abs().max()).item()
