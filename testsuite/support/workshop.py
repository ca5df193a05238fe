"""A base for tests that drive anec and anert as a user does, each in an empty folder."""

import json
import os
import shutil
import subprocess
import tempfile
import unittest
from pathlib import Path

import tensors


class Workshop(unittest.TestCase):
    def setUp(self):
        folder = tempfile.TemporaryDirectory()
        self.addCleanup(folder.cleanup)
        self.addCleanup(os.chdir, os.getcwd())
        os.chdir(folder.name)

    def skipTest(self, reason):
        """Skips one case of a file that may still pass, in words that testsuite/run looks for."""
        print(f"skipped {self._testMethodName}: {reason}", flush=True)
        super().skipTest(reason)

    def require(self, program):
        if not shutil.which(program):
            self.skipTest(f"{program} is not installed")

    def call(self, *command, status=0):
        """Returns stdout, or for an expected failure stderr."""
        result = subprocess.run(command, capture_output=True, errors="replace", check=False)
        self.assertEqual(result.returncode, status, result.stderr)
        return result.stderr if status else result.stdout

    def compile(self, source, *flags, output="out/m.mil", status=0):
        Path("m.gir").write_text(source)
        return self.call("anec", "m.gir", "-o", output, *flags, status=status)

    def run_model(self, *flags, model="out/m.mil", backend="sim", status=0, **inputs):
        """Returns each output's values by name, or for an expected failure stderr."""
        command = ["anert", "run", model, "--backend", backend, "--output-dir", "results", *flags]
        for name, tensor in inputs.items():
            tensors.save_npy(f"{name}.npy", tensor)
            command += ["--input", f"{name}={name}.npy"]
        text = self.call(*command, status=status)
        if status:
            return text
        return {path.stem: tensors.load_npy(path).values for path in Path("results").iterdir()}

    def manifest(self, path="out/m.json"):
        return json.loads(Path(path).read_text())

    def snapshot(self, folder="out"):
        files = (path for path in Path(folder).rglob("*") if path.is_file())
        return {str(path.relative_to(folder)): path.read_bytes() for path in files}
