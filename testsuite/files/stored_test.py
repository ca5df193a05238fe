# RUN: %python %s
"""Files that release 0.1.0 wrote still open. Never make those of Inputs/format-1 again: users have
such files. A new format gets a folder beside it. training/resume_test.py has a model's run."""

import json
import math
import shutil
import subprocess
import unittest
from pathlib import Path

from tensors import Tensor, assert_close, save_safetensors
from workshop import Workshop

STORED = Path(__file__).resolve().parent / "Inputs" / "format-1"
X = [1, -2, 3, 4, 0.5, -6, -1, 2, 2, 0.25, 5, -3]
GAIN = [1, 2, 0.5, -1]
SEEDED_ROW = [-0.443359, 0.333984, 0.108887, -0.37793]


def projection(w, gain):
    """The value h of model.gir."""
    roots = [math.sqrt(sum(v * v for v in X[s::3]) / 4 + 1e-5) for s in range(3)]
    return [
        sum(2 * w[4 * c + o] * gain[c] * X[3 * c + s] / roots[s] for c in range(4))
        for o in range(4)
        for s in range(3)
    ]


class Format1(Workshop):
    def setUp(self):
        super().setUp()
        shutil.copytree(STORED, ".", dirs_exist_ok=True)

    def check_results(self, model, *flags, gain=GAIN, backend="cpu"):
        inputs = {"x": Tensor("f16", [1, 4, 1, 3], X), "ids": Tensor("i32", [2], [3, 0])}
        results = self.run_model(*flags, model=model, backend=backend, **inputs)
        assert_close(Tensor("f16", [4], results["w"][:4]), SEEDED_ROW, atol=1e-5)
        h = projection(results["w"], gain)
        y = h + [3 * max(v, 0) for v in h]
        assert_close(Tensor("f16", [24], results["y"]), y, rtol=5e-3, atol=1e-2)
        self.assertEqual(list(results["rows"]), [9, 10, 11, 0, 1, 2])
        self.assertEqual(list(results["head"]), X[3:9])

    def test_the_artifact_runs(self):
        for backend in "cpu", "sim":
            self.check_results("artifact/model.mil", backend=backend)

    def test_the_artifact_takes_new_weights(self):
        gain = [2, -1, 1, 0.5]
        save_safetensors("new.safetensors", {"gain": Tensor("f16", [4], gain)})
        self.check_results("artifact/model.mil", "--weights", "new.safetensors", gain=gain)

    def test_a_compile_replaces_the_artifact_and_its_blobs(self):
        self.compile("graph main(x: f16[8]) { return y = -x }", output="artifact/model.mil")
        self.assertEqual(sorted(self.snapshot("artifact")), ["model.json", "model.mil"])

    def test_the_source_and_its_dump_compile(self):
        for source in "model.gir", "dump.gir":
            self.call("anec", source, "--weights", "w.safetensors", "-o", "out/m.mil")
            self.check_results("out/m.mil")

    def test_the_baseline_is_compared(self):
        flags = ["--backend=cpu", "--runs=1", "--peak=0", "--baseline=baseline.json"]
        command = ["anert", "bench", "artifact/model.mil", *flags]
        done = subprocess.run(command, capture_output=True, text=True, check=True)
        self.assertIn("against 0.00214", done.stderr)

    def test_an_adapters_run_resumes(self):
        """The checkpoint is of step 3. The log goes on to step 6, as that of a killed run would."""

        def losses():
            lines = Path("adapter/log.jsonl").read_text().splitlines()
            return [json.loads(line)["loss"] for line in lines]

        expected = losses()
        command = "anelm train base --resume --out=adapter --data=base/data.bin --steps=6"
        self.call(*command.split())
        assert_close(Tensor("f32", [6], losses()), expected, rtol=2e-3)


class Format2(Workshop):
    """Two sizes and a state."""

    def setUp(self):
        super().setUp()
        shutil.copytree(STORED.with_name("format-2"), ".", dirs_exist_ok=True)

    def check_results(self, model, *flags, scale=1):
        for size in 1, 2:
            found = self.run_model(*flags, model=model, x=Tensor("f16", [size, 12], X * size))
            self.assertEqual(found["y"], [scale * (i + 1) * size * x for i, x in enumerate(X)])

    def test_the_artifact_runs(self):
        self.check_results("artifact/model.mil")

    def test_the_artifact_takes_new_weights(self):
        save_safetensors("new.safetensors", {"w": Tensor("f16", [12], [2] * 12)})
        self.check_results("artifact/model.mil", "--weights", "new.safetensors", scale=2)

    def test_the_source_compiles(self):
        self.call("anec", "model.gir", "--sizes", "S=1,2", "-o", "out/m.mil")
        self.check_results("out/m.mil")


class Compressed(Workshop):
    """Format 2, with packed entries in both of MIL's dialects, and the statistics of calibration.
    The weights have five values, which each form holds to within 1 in 254."""

    def setUp(self):
        super().setUp()
        shutil.copytree(STORED.with_name("format-2-compressed"), ".", dirs_exist_ok=True)

    def check_results(self, model, *flags, scale=1):
        x = Tensor("f16", [1, 64, 1, 1], [1, -2, 0.5] + [0] * 61)
        rows = [[((3 * r + c) % 5 - 2) / 4 for c in range(3)] for r in range(32)]
        expected = [scale * (a - 2 * b + c / 2) for a, b, c in rows]
        for backend in "cpu", "sim":
            found = self.run_model(*flags, model=model, backend=backend, x=x)
            for name in "by_table", "by_scale":
                assert_close(Tensor("f16", [32], found[name]), expected, atol=0.02 * scale)

    def save_weights(self, scale):
        values = [scale * ((3 * r + c) % 5 - 2) / 4 for r in range(32) for c in range(64)]
        save_safetensors("w.safetensors", dict.fromkeys("ab", Tensor("f16", [32, 64], values)))

    def test_the_artifacts_run_and_take_new_weights(self):
        self.save_weights(2)
        for model in "artifact/ios16.mil", "artifact/ios18.mil":
            self.check_results(model)
            self.check_results(model, "--weights=w.safetensors", scale=2)

    def test_the_statistics_calibrate(self):
        self.save_weights(1)
        flags = ["--weights=w.safetensors", "--compress=lut4", "--calibrate=statistics.safetensors"]
        self.call("anec", "model.gir", *flags, "-Werror", "-o", "out/m.mil")
        self.assertIn("a.moments", [weight["name"] for weight in self.manifest()["weights"]])
        self.check_results("out/m.mil")

    def test_newer_statistics_are_refused(self):
        self.save_weights(1)
        stored = Path("statistics.safetensors")
        stored.write_bytes(stored.read_bytes().replace(b'_format": "1"', b'_format": "2"'))
        flags = ["--weights=w.safetensors", "--compress=lut4", f"--calibrate={stored}"]
        done = subprocess.run(["anec", "model.gir", *flags], capture_output=True, text=True)
        self.assertEqual(done.returncode, 1)
        self.assertIn("statistics.safetensors: the file has format 2", done.stderr)


unittest.main()
