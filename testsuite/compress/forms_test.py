# RUN: %python %s
"""--compress from end to end. A product with the identity shows the weight that a model holds."""

import math
import unittest
from pathlib import Path

from tensors import Tensor, normal, save_safetensors
from workshop import Workshop

ROWS, COLUMNS = 64, 128
PROJECTION = f"""graph main(x: f16[1, {COLUMNS}, 1, {COLUMNS}]) {{
  return y = conv(x, weight("w", f16[{ROWS}, {COLUMNS}]))
}}"""
EYE = [float(i == j) for i in range(COLUMNS) for j in range(COLUMNS)]
IDENTITY = Tensor("f16", [1, COLUMNS, 1, COLUMNS], EYE)

# Gaussian numbers lose this much under the best uniform steps, or the best table (Max, 1960).
ERRORS = {"int8": 0.008, "lut8": 0.009, "lut6": 0.032, "lut4": 0.11}
BITS = {"int8": 8, "lut8": 8, "lut6": 6, "lut4": 4}


def error(actual, expected):
    return math.dist(actual, expected) / math.hypot(*expected)


def blob_bytes(folder="out"):
    return sum(path.stat().st_size for path in Path(folder).rglob("*.bin"))


class Forms(Workshop):
    def setUp(self):
        super().setUp()
        self.w = normal("f16", [ROWS, COLUMNS], seed=1, scale=0.05)
        save_safetensors("w.safetensors", {"w": self.w})

    def held(self, *flags, **options):
        return self.run_model(*flags, x=IDENTITY, **options)["y"]

    def test_each_form_is_as_small_and_as_near_as_its_bits_allow(self):
        for form, bound in ERRORS.items():
            for flags in [], ["--route=e5rt"], ["--opset=ios16"], ["-O0"]:
                with self.subTest(form=form, flags=flags):
                    weights = "--weights=w.safetensors"
                    self.compile(PROJECTION, weights, f"--compress={form}", "-Werror", *flags)
                    self.assertLess(blob_bytes(), 1.2 * ROWS * COLUMNS * BITS[form] / 8)
                    on_cpu = self.held(backend="cpu")
                    self.assertLess(error(on_cpu, self.w.values), bound)
                    self.assertLess(error(self.held(), on_cpu), 1e-3)

    def test_a_package_holds_the_same_values(self):
        for form in ERRORS:
            flags = ["--weights=w.safetensors", f"--compress={form}"]
            self.compile(PROJECTION, *flags)
            self.compile(PROJECTION, *flags, output="p/m.mlpackage")
            self.assertLess(blob_bytes("p"), 1.2 * ROWS * COLUMNS * BITS[form] / 8)
            self.assertLess(error(self.held(model="p/m.mlpackage"), self.held()), 1e-3)

    def test_new_weights_are_compressed_as_a_compile_would(self):
        save_safetensors("new.safetensors", {"w": normal("f16", [ROWS, COLUMNS], seed=2)})
        for form in ERRORS:
            self.compile(PROJECTION, "--weights=new.safetensors", f"--compress={form}")
            compiled = self.held()
            self.compile(PROJECTION, f"--compress={form}")
            self.assertEqual(self.manifest()["format"], 2)
            self.assertEqual(self.held("--weights=new.safetensors"), compiled)

    def test_a_row_of_zeros_stays_zeros(self):
        self.w.values[:COLUMNS] = [0] * COLUMNS
        self.w.values[COLUMNS : 2 * COLUMNS] = [1, -1] * (COLUMNS // 2)
        save_safetensors("w.safetensors", {"w": self.w})
        for form in ERRORS:
            self.compile(PROJECTION, "--weights=w.safetensors", f"--compress={form}")
            held = self.held(backend="cpu")
            self.assertEqual(held[:COLUMNS], [0] * COLUMNS)
            self.assertLess(error(held[COLUMNS:], self.w.values[COLUMNS:]), ERRORS[form])

    def test_the_later_rule_wins(self):
        for rules, bits in {
            ("lut4", "int8=w"): 8,
            ("int8=w", "lut4"): 4,
            ("lut4", "none=[vw]"): 16,
        }.items():
            self.compile(PROJECTION, "--weights=w.safetensors", *(f"--compress={r}" for r in rules))
            self.assertEqual(round(blob_bytes() * 8 / ROWS / COLUMNS / 2), bits // 2)

    def test_small_weights_and_masks_are_left_alone(self):
        source = """graph main(x: f16[1, 2, 1, 32], ids: i32[2]) {
          y = conv(x, weight("small", f16[3, 2]))
          return y, rows = gather(weight("mask", f16[64, 64]), ids)
        }"""
        mask = [-math.inf if j > i else 0 for i in range(64) for j in range(64)]
        weights = {"small": normal("f16", [3, 2]), "mask": Tensor("f16", [64, 64], mask)}
        save_safetensors("w.safetensors", weights)
        self.compile(source, "--weights=w.safetensors")
        plain = self.snapshot()
        for form in "int8", "lut4":
            self.compile(source, "--weights=w.safetensors", f"--compress={form}")
            self.assertEqual(self.snapshot(), plain)

    def test_a_weight_that_is_not_finite_is_named(self):
        for value in math.nan, math.inf, -math.inf:
            self.w.values[300] = value
            save_safetensors("w.safetensors", {"w": self.w})
            for form in "int8", "lut4":
                flags = ["--weights=w.safetensors", f"--compress={form}"]
                self.assertIn("weight 'w' holds", self.compile(PROJECTION, *flags, status=1))

    def test_an_unknown_form_is_refused(self):
        for rule in "int4", "lut4=", "=w":
            message = self.compile(PROJECTION, f"--compress={rule}", status=2)
            self.assertIn("takes int8, lut8, lut6, lut4 or none", message)


if __name__ == "__main__":
    unittest.main()
