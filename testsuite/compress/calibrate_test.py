# RUN: %python %s
"""--calibrate, and the bytes and errors that --report and `anert compare` show."""

import math
import re
import subprocess
import unittest

from tensors import Tensor, normal, save_npy, save_safetensors
from workshop import Workshop

ROWS, COLUMNS, TOKENS = 48, 70, 32
SOURCES = {
    "conv": 'conv(x, weight("w", f16[48, 70]))',
    "matmul": 'matmul(transpose(reshape(x, shape=[70, 32])), weight("w", f16[70, 48]))',
    "window": 'conv(x, weight("w", f16[16, 70, 1, 3]), pad=[0, 0, 1, 1], strides=[1, 2])',
}
SHAPES = {"conv": [48, 70], "matmul": [70, 48], "window": [16, 70, 1, 3]}


def graph(kind):
    return f"graph main(x: f16[1, {COLUMNS}, 1, {TOKENS}]) {{\n  return y = {SOURCES[kind]}\n}}"


def samples(count, seed):
    """Channels that move together, as those of a trained network do."""
    shared = normal("f16", [count, 5, TOKENS], seed).values
    noise = normal("f16", [count, COLUMNS, TOKENS], seed + 1, 0.1).values
    values = [
        own + shared[(i // TOKENS // COLUMNS * 5 + i // TOKENS % 5) * TOKENS + i % TOKENS]
        for i, own in enumerate(noise)
    ]
    return Tensor("f16", [count, COLUMNS, 1, TOKENS], values)


def error(actual, expected):
    return math.dist(actual, expected) / math.hypot(*expected)


SAMPLES, UNSEEN = samples(16, 1), samples(1, 7)
LUT4 = ["--weights=w.safetensors", "--compress=lut4"]


class Calibrate(Workshop):
    def setUp(self):
        super().setUp()
        save_npy("samples.npy", SAMPLES)
        self.save_weight("conv")

    def save_weight(self, kind):
        self.w = normal("f16", SHAPES[kind], 3, 0.1)
        save_safetensors("w.safetensors", {"w": self.w})

    def result(self, kind, *flags):
        self.compile(graph(kind), *flags)
        return self.run_model(backend="cpu", x=UNSEEN)["y"]

    def stderr(self, *command):
        return subprocess.run(command, capture_output=True, text=True, check=True).stderr

    def test_unseen_inputs_lose_much_less(self):
        for kind in SOURCES:
            self.save_weight(kind)
            exact = self.result(kind, "--weights=w.safetensors")
            rounded = error(self.result(kind, *LUT4), exact)
            calibrated = error(self.result(kind, *LUT4, "--calibrate=samples.npy"), exact)
            self.assertLess(calibrated, rounded / 2, kind)

    def test_every_way_to_give_samples_agrees(self):
        expected = self.result("conv", *LUT4, "--calibrate=samples.npy")
        stacked = Tensor("f16", [16, 1, *SAMPLES.shape[1:]], SAMPLES.values)
        save_safetensors("samples.safetensors", {"x": stacked})
        for given in "x=samples.npy", "samples.safetensors":
            self.assertEqual(self.result("conv", *LUT4, f"--calibrate={given}"), expected)

    def test_the_later_passes_can_be_verified(self):
        self.compile(
            graph("conv"), *LUT4, "--calibrate=samples.npy", "--verify-numerics", "-Werror"
        )

    def test_samples_of_zeros_round_to_the_nearest(self):
        save_npy("zeros.npy", Tensor("f16", UNSEEN.shape, [0] * len(UNSEEN.values)))
        rounded = self.result("conv", *LUT4)
        self.assertEqual(self.result("conv", *LUT4, "--calibrate=zeros.npy"), rounded)

    def test_bad_samples_are_named(self):
        save_npy("shape.npy", normal("f16", [4, TOKENS, 1, COLUMNS]))
        save_npy("nan.npy", Tensor("f16", UNSEEN.shape, [math.nan] * len(UNSEEN.values)))
        save_safetensors("other.safetensors", {"z": UNSEEN})
        for path, cause in {
            "shape.npy": "input 'x' is f16[1, 70, 1, 32], but its samples have the shape [4, 32",
            "nan.npy": "sample 0: input 0 of 'w' is ",
            "other.safetensors": "no samples of input 'x'",
            "samples.npz": "save the samples as .npy or safetensors",
            "absent.npy": "No such file",
        }.items():
            message = self.compile(graph("conv"), *LUT4, f"--calibrate={path}", status=1)
            self.assertRegex(message, f"{path}.*{re.escape(cause)}")

    def test_settings_that_do_nothing_get_a_warning(self):
        for flag, text in {
            "--calibrate=samples.npy": "no effect",
            "--compress=int8=v": "'v'",
        }.items():
            self.assertIn(text, self.compile(graph("conv"), flag, "-Werror", status=1))

    def test_new_weights_bind_without_statistics_and_say_so(self):
        rounded = self.result("conv", *LUT4)
        self.compile(graph("conv"), *LUT4, "--calibrate=samples.npy")
        self.assertLess(sum(blob["bytes"] for blob in self.manifest()["blobs"]), ROWS * COLUMNS)
        flags = ["--weights=w.safetensors"]
        self.assertEqual(self.run_model(*flags, backend="cpu", x=UNSEEN)["y"], rounded)
        warning = self.stderr("anert", "run", "out/m.mil", "--random", *flags)
        self.assertIn("weight 'w' was calibrated", warning)

    def row(self, text):
        return re.search(
            r"^  w +(\w+) +(\d+) +(\d+) +\S+ +(\S+)%(?: +(\S+)%)?$", text, re.M
        ).groups()

    def test_the_reports_show_the_true_bytes_and_error(self):
        eye = [float(i == j) for i in range(COLUMNS) for j in range(COLUMNS)]
        source = graph("conv").replace(f"{TOKENS}]", f"{COLUMNS}]")
        for form, size in {"int8": 3360 + 2, "lut4": 1680 + 2 * 32}.items():
            flags = ["--weights=w.safetensors", f"--compress={form}"]
            self.compile(source, *flags)
            held = self.run_model(backend="cpu", x=Tensor("f16", [1, COLUMNS, 1, COLUMNS], eye))
            row = self.row(self.call("anec", "m.gir", "--report", *flags))
            self.assertEqual(row[:2], (form, "3360"))
            self.assertAlmostEqual(int(row[2]), size, delta=32)
            self.assertAlmostEqual(float(row[3]), 100 * error(held["y"], self.w.values), delta=0.01)
            self.assertEqual(self.row(self.call("anert", "compare", "out/m.mil", "--random")), row)

    def test_the_report_shows_the_error_in_products(self):
        save_npy("one.npy", UNSEEN)
        flags = [*LUT4, "--calibrate=one.npy"]
        exact = self.result("conv", "--weights=w.safetensors")
        lost = error(self.result("conv", *flags), exact)
        shown = self.row(self.call("anec", "m.gir", "--report", *flags))[4]
        self.assertAlmostEqual(float(shown), 100 * lost, delta=0.05)


if __name__ == "__main__":
    unittest.main()
