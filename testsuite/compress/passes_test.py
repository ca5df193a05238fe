# RUN: %python %s
"""Weights stay compressed, with their values, whatever the passes do to them. Without the pass
keep-compressed the same weights are stored expanded, which gives the results to expect."""

import math
import re
import unittest
from pathlib import Path

from tensors import Tensor, save_npy
from workshop import Workshop

PRELUDE = """func w(name, type) {
  return weight(name, type, init=normal(0.1))
}
func codes(type, least, most) {
  spread = w("codes", type) * (3 * (most - least)) + (least + most) / 2
  return cast(clip(round(spread), min=least, max=most), dtype=i32)
}
func scales(type) {
  return abs(w("scales", type)) * 0.02 + 0.001
}
"""
IMAGE = "x: f16[1, 64, 1, 32]"

# The inputs and the body of each graph.
PLAIN = {
    "a gain before": (IMAGE, 'y = conv(rms_norm(x, w("g", f16[64])), w("w", f16[96, 64]))'),
    "a batch norm after": (
        IMAGE,
        """z = conv(x, w("w", f16[48, 64, 1, 3]), w("b", f16[48]))
        y = batch_norm(z, w("m", f16[48]), weight("v", f16[48], init=ones), w("g", f16[48]))""",
    ),
    "a linear": ("x: f32[8, 64]", 'y = linear(x, w("w", f32[96, 64]), w("b", f32[96])) * 0.25'),
    "a weight on the left": ("x: f16[2, 64, 8]", 'y = matmul(w("w", f16[96, 64]), x)'),
    "a vector": ("x: f16[64]", 'y = matmul(x, w("w", f16[64, 96]))'),
    "a batch of weights": ("x: f16[2, 8, 64]", 'y = matmul(x, w("w", f16[2, 64, 48]))'),
    "joined inputs": (IMAGE, 'y = conv(concat(x, relu(x), axis=1), w("w", f16[64, 128]))'),
    "groups": (IMAGE, 'y = conv(x, w("w", f16[64, 16, 1, 5]), groups=4)'),
    "a transposed conv": (
        IMAGE,
        'y = conv_transpose(x, w("w", f16[64, 48, 1, 2]), strides=[1, 2])',
    ),
    "tiles that cut a group": ("x: f16[1, 32, 1, 1]", 'y = conv(x, w("w", f16[16390, 32]))'),
    "a tied table": (
        "ids: i32[3]",
        """table = w("w", f16[96, 64])
        y = linear(gather(table, ids), table)""",
    ),
    "an lstm": ("x: f16[3, 1, 64]", 'y = lstm(x, w("w", f16[128, 64]), w("r", f16[128, 32]))'),
}

# The same, with what makes the weight `c`, and the bits that each of its 96 x 64 elements takes.
BYTES = "codes(f16[96, 64], 0, 255)"
ZERO_POINTS = 'cast(round(w("z", f16[96, 1]) * 200) + 128, dtype=i32)'
PALETTE = 'palette(codes(f16[96, 64], 0, 15), w("t", f16[6, 16]))'
ARRIVED = {
    "zero points": (f"dequantize({BYTES}, scales(f16[96, 1]), {ZERO_POINTS}, is_signed=false)", 8),
    "one zero point": (
        f"dequantize({BYTES}, scales(f16[1, 1]), const(100, i32[1, 1]), is_signed=false)",
        8,
    ),
    "four bits": ("dequantize(codes(f16[96, 64], -8, 7), scales(f16[96, 1]), bits=4)", 4),
    "scales for inputs": ("dequantize(codes(f16[96, 64], -127, 127), scales(f16[1, 64]))", 8),
    "a palette with scales": (f"dequantize({PALETTE}, scales(f16[96, 1]) * 500)", 4),
    "rows in another order": (
        f"concat(slice({PALETTE}, axis=0, start=40, size=56), "
        f"slice({PALETTE}, axis=0, start=0, size=40), axis=0)",
        4,
    ),
    "vectors": ('palette(codes(f16[48, 64], 0, 15), w("t", f16[1, 16, 2])) * 2', 2),
    "a mask": (
        "transpose(sparse(less(reshape(mod(range(size=6144), 7), shape=[64, 96]), 1), "
        'w("v", f16[878])))',
        3.3,
    ),
}


def stored_bits(manifest):
    return 8 * sum(blob["bytes"] for blob in manifest["blobs"])


class Passes(Workshop):
    def result(self, backend):
        save_npy("ids.npy", Tensor("i32", [3], [95, 0, 17]))
        given = ["--input=ids=ids.npy"] * ("ids:" in Path("m.gir").read_text())
        return self.run_model("--random", *given, backend=backend)["y"]

    def check(self, source, most_bits, *flags):
        self.compile(source, *flags, "--disable-pass=keep-compressed")
        expected = self.result("cpu")
        self.compile(source, *flags, "--verify-each", "-Werror")
        self.assertLess(stored_bits(self.manifest()), most_bits)
        for backend in "cpu", "sim":
            error = math.dist(self.result(backend), expected) / math.hypot(*expected)
            self.assertLess(error, 2e-3, backend)

    def test_what_anec_compresses(self):
        for name, (inputs, body) in PLAIN.items():
            source = f"{PRELUDE}graph main({inputs}) {{\n{body}\nreturn y\n}}"
            shapes = re.findall(r'w\("[wr]", f\d+\[(.*?)\]', body)
            count = sum(math.prod(map(int, shape.split(","))) for shape in shapes)
            for form, bits in ("int8", 8), ("lut4", 4):
                with self.subTest(name, form=form):
                    self.check(source, count * (bits + 3), f"--compress={form}")

    def test_what_arrives_compressed(self):
        for name, (weight, bits) in ARRIVED.items():
            body = f"weights {{\nc = {weight}\n}}\nreturn y = conv(relu(x), c)"
            for route in "private", "coreml":
                with self.subTest(name, route=route):
                    source = f"{PRELUDE}graph main({IMAGE}) {{\n{body}\n}}"
                    self.check(source, 96 * 64 * (bits + 3), f"--route={route}")

    def test_a_backward_pass_sees_the_same_weight(self):
        body = """c = w("w", f16[96, 64])
        z = conv(x, c)
        return y = conv(z * 0.01, transpose(c))"""
        source = f"{PRELUDE}graph main({IMAGE}) {{\n{body}\n}}"
        self.check(source, 96 * 64 * 18, "--compress=int8")
        self.check(source, 96 * 64 * 22, "--compress=lut4")

    def test_an_expansion_gets_a_warning(self):
        blocks = "dequantize(codes(f16[96, 64], -8, 7), scales(f16[96, 2]), bits=4)"
        for weight, cause in {
            blocks: "--compress converts",
            f"tanh({PALETTE})": "computes",
        }.items():
            body = f"weights {{\nc = {weight}\n}}\nreturn y = conv(x, c)"
            source = f"{PRELUDE}graph main({IMAGE}) {{\n{body}\n}}"
            self.assertRegex(self.compile(source, "-Werror", status=1), f"stored expanded.*{cause}")
            self.check(source, 96 * 64 * 10, "--compress=int8")

    def test_a_dump_compiles_to_the_same_values(self):
        inputs, body = PLAIN["a batch norm after"]
        source = f"{PRELUDE}graph main({inputs}) {{\n{body}\nreturn y\n}}"
        self.compile(source, "--compress=lut4", "--verify-numerics")
        expected = self.result("sim")
        self.compile(source, "--compress=lut4", output="dump.gir")
        self.compile(Path("dump.gir").read_text(), "--compress=lut4", "-Werror")
        self.assertEqual(self.result("sim"), expected)

    def test_codes_that_do_not_fit_are_refused(self):
        for weight, cause in {
            f"dequantize({BYTES}, scales(f16[1, 1]))": "not a signed integer of 8 bits",
            'palette(codes(f16[96, 64], 0, 16), w("t", f16[1, 16]))': "holds 16, which is not",
        }.items():
            body = f"weights {{\nc = {weight}\n}}\nreturn y = conv(x, c)"
            source = f"{PRELUDE}graph main({IMAGE}) {{\n{body}\n}}"
            self.assertIn(cause, self.compile(source, status=1))


if __name__ == "__main__":
    unittest.main()
