# RUN: %python %s
"""Small GIR programs with known results, compiled and run on cpu and on sim."""

import math
import os
import unittest

from tensors import Tensor, assert_close, save_safetensors
from workshop import Workshop

LARGEST, SMALLEST = 2**31 - 1, -(2**31)


def tensor(dtype, values, *shape):
    return Tensor(dtype, list(shape) or [len(values)], list(values))


def f16(values, *shape):
    return tensor("f16", values, *shape)


class Program(Workshop):
    def check(self, cases, setup="", rtol=2e-3, **inputs):
        """`cases` maps expressions to their elements."""
        ports = ", ".join(f"{name}: {t.dtype}{t.shape}" for name, t in inputs.items())
        outputs = "".join(f"output y{i} = {text}\n" for i, text in enumerate(cases))
        self.compile(f"graph main({ports}) {{\n{setup}\n{outputs}}}\n", "-Werror")
        for backend in sorted({"cpu", "sim", os.environ["ANEC_TEST_BACKEND"]}):
            results = self.run_model(backend=backend, **inputs)
            for i, (text, expected) in enumerate(cases.items()):
                with self.subTest(text, backend=backend):
                    if rtol:
                        assert_close(f16(results[f"y{i}"]), f16(expected), rtol, rtol / 10)
                    else:
                        self.assertEqual(list(results[f"y{i}"]), expected)


class Integers(Program):
    X = (1234567891, 100000007, -7, LARGEST, SMALLEST)

    def cases(self):
        x = self.X
        return {
            "x % 1000": [value % 1000 for value in x],
            "mod(x, -2)": [value % -2 for value in x],
            "fmod(x, 1000)": [891, 7, -7, 647, -648],
            "floor_div(x, 10)": [value // 10 for value in x],
            "trunc_div(x, 2)": [617283945, 50000003, -3, 2**30 - 1, -(2**30)],
            "trunc_div(x, -1)": [-1234567891, -100000007, 7, -LARGEST, SMALLEST],
            "pow(x[2:3], 11)": [-1977326743],
            "x >= 1234567892": [False, False, False, True, False],
            "x != 100000006": [True] * 5,
            "sign(x)": [1, 1, -1, 1, -1],
            "reduce_sum(x)": [sum(x)],
            "reduce_min(x[:2])": [100000007],
            "reduce_prod(x[1:3])": [-700000049],
            "cumsum(x[:3])": [1234567891, 1334567898, 1334567891],
            "argmax(concat(x[3:4] - 1, x[3:4], axis=0))": [1],
            "[top_k(x, k=2)][0]": [LARGEST, 1234567891],
            "x[::-2]": [SMALLEST, -7, 1234567891],
            'pad(x[:2], pad=[1, 0], mode="reflect")': [100000007, 1234567891, 100000007],
            'scatter(x[:2], const([-1], i32[1]), x[:1], mode="add")': [1234567891, 1334567898],
        }

    def test_at_run_time(self):
        self.check(self.cases(), rtol=0, x=tensor("i32", self.X))

    def test_folded(self):
        self.check(self.cases(), f"x = const({list(self.X)}, i32[5])", rtol=0)

    def test_division_by_zero_is_an_error(self):
        self.compile("graph main(x: i32[2]) { return y = floor_div(7, x) }")
        for backend in ("cpu", "sim"):
            message = self.run_model(backend=backend, status=1, x=tensor("i32", [1, 0]))
            self.assertIn("divisor is 0 at [1]", message)


class Masks(Program):
    def attend(self, cases, mask):
        """The scores are all 0, so each result is the mean of the values that its query sees."""
        self.check(cases, q=f16([0] * 3, 1, 1, 3, 1), v=f16([1, 2, 6], 1, 1, 3, 1), m=mask)

    def test_bool_mask(self):
        mask = tensor("bool", [True, False, True, False, False, False, False, True, True], 3, 3)
        cases = {"sdpa(q, q, v, m)": [3.5, 0, 4], "sdpa(q, q, v, m, causal=true)": [1, 0, 4]}
        self.attend(cases, mask)

    def test_padded_rows_see_no_later_token(self):
        self.attend({"sdpa(q, q, v, m, causal=true)": [1, 1.5, 6]}, f16([-65504, -65504, 0]))

    def test_operators(self):
        cases = {
            "select(m, x, -1)": [1, -1, 3, -1],
            "x * m": [1, 0, 3, 0],
            "m + x": [2, 2, 4, 4],
            "x * (m and x >= 2)": [0, 0, 3, 0],
            "x * (not m or x <= 1)": [1, 2, 0, 4],
            "x * (m != (x > 2))": [1, 0, 0, 4],
            "select(later, x, 0)": [0, 0, 3, 4],
        }
        setup = "kernel { later = x > 2 }\nhost { unused = sin(x) }"
        self.check(cases, setup, x=f16([1, 2, 3, 4]), m=tensor("bool", [True, False] * 2))


class Gradients(Program):
    def test_second_derivative_through_a_rearranged_input(self):
        setup = "v = reshape(x, shape=[2, 1])\nkernel k { y = v * v * v }\nd = grad(y, 1, wrt=[v])"
        cases = {"d": [3, 12], "grad(d, 1, wrt=[v])": [6, 12], "grad(d, 1, wrt=[x])": [6, 12]}
        self.check(cases, setup, x=f16([1, 2]))

    def test_third_derivative_through_a_chain(self):
        setup = """u = transpose(x)
            v = u[1:]
            kernel { y = v * v * v * v }
            d = grad(y, 1, wrt=[v])
            dd = grad(d, 1, wrt=[v])"""
        cases = {"grad(dd, 1, wrt=[v])": [48], "grad(dd, 1, wrt=[u])": [0, 48]}
        self.check(cases, setup, x=f16([1, 2], 1, 2))

    def test_long_axis(self):
        """Its weights would be too large as a matrix."""
        cases = {'grad(pad(x, pad=[2, 0], mode="edge"), 1, wrt=[x])[:2]': [3, 1]}
        self.check(cases, x=f16([0] * 600))


class Ops(Program):
    def test_slices(self):
        cases = {
            "x[-1]": [5, 6, 7, 8, 9],
            "x[:, 1:-1:2]": [1, 3, 6, 8],
            "x[..., ::-2]": [4, 2, 0, 9, 7, 5],
            "x[0, 3:100]": [3, 4],
            "x[::-1, -100:1]": [5, 0],
            "x[1, 3:0:-1]": [8, 7, 6],
            "x[1, -2] * x[:, :]": [8 * i for i in range(10)],
        }
        self.check(cases, rtol=0, x=f16(range(10), 2, 5))

    def test_windows(self):
        cases = {
            "avg_pool(x, window=2, ceil_mode=true)": [1.5, 3.5, 5],
            "avg_pool(x, window=3, pad=[1, 1])": [1, 4],
            "avg_pool(x, window=3, pad=[1, 1], count_pad=false)": [1.5, 4],
            "max_pool(-x, window=2, dilations=2, strides=1, pad=[1, 0])": [-2, -1, -2, -3],
            "avg_pool(x)": [3],
            "conv(x, const([1, -2], f16[1, 1, 2]), strides=2)": [-3, -5],
            "conv_transpose(x[..., :2], const(1, f16[1, 1, 3]), strides=3, output_padding=1)": [
                *(1, 1, 1, 2, 2, 2, 0)
            ],
        }
        self.check(cases, x=f16(range(1, 6), 1, 1, 5))

    def test_sampling(self):
        cases = {
            "resize(x, sizes=[1, 4])": [0, 0, 4, 4],
            'resize(x, sizes=[1, 4], mode="linear")': [0, 1, 3, 4],
            'resize(x, sizes=[1, 4], mode="linear", coordinates="align_corners")': [
                *(0, 4 / 3, 8 / 3, 4)
            ],
            'resize(x, sizes=[1, 4], mode="cubic")': [-0.421875, 0.90625, 3.09375, 4.421875],
            "grid_sample(x, const([0, 0, 1, 0], f16[1, 1, 2, 2]))": [2, 2],
            'pad(x, pad=[3, 1], mode="wrap")': [4, 0, 4, 0, 4, 0],
            'pad(x, pad=[2, 1], mode="symmetric")': [4, 0, 0, 4, 4],
        }
        self.check(cases, x=f16([0, 4], 1, 1, 1, 2))

    def test_searches_break_ties_by_index(self):
        cases = {
            "argmax(x)": [1],
            "argmax(x, last=true)": [3],
            "argmin(x)": [2],
            "arg_top_k(x, k=3)": [1, 3, 0],
            "arg_top_k(x, k=2, largest=false)": [2, 4],
        }
        self.check(cases, rtol=0, x=f16([2, 5, 1, 5, 1]))

    def test_recurrent_layers(self):
        """With weights of 0 every gate is a half, and only the states matter."""
        cases = {
            "lstm(x, w, w, const(0, f16[4]), h, h)": [
                *(math.tanh(1) / 2, math.tanh(0.5) / 2, math.tanh(0.5) / 2, 0.5)
            ],
            "gru(x, w[:3], w[:3], const(0, f16[6]), h, reverse=true)": [0.5, 1, 0.5],
            "gru(x, w[:3], w[:3], const(0, f16[6]), h, const([1], i32[1]))": [1, 0, 1],
            'rnn(x, w[:1] + 1, w[:1] + 2, activation="relu")': [3, 10, 10],
        }
        self.check(cases, "w = const(0, f16[4, 1])", x=f16([3, 4], 2, 1, 1), h=f16([2], 1, 1))


class Weights(Program):
    SOURCE = 'graph main(x: f16[2]) {\nreturn y = linear(x, weight("fc.w", dtype=f16))\n}'

    def setUp(self):
        super().setUp()
        save_safetensors("w.safetensors", {"fc.w": tensor("f32", range(6), 3, 2)})

    def test_type_from_the_checkpoint(self):
        for line, flags in (("", ["--weights", "w.safetensors"]), ('weights "w.safetensors"', [])):
            self.compile(f"{line}\n{self.SOURCE}", *flags)
            self.assertEqual(list(self.run_model(x=f16([1, 10]))["y"]), [10, 32, 54])
        self.compile('weights "w.safetensors"\ngraph main() {\nreturn w = weight("fc.w")\n}')
        self.assertIn('weight("fc.w", f32[3, 2])', self.call("anec", "m.gir", "--emit=gir"))

    def test_mistakes(self):
        typo = self.SOURCE.replace("fc.w", "fc.v")
        self.assertIn("'fc.w'", self.compile(typo, "--weights", "w.safetensors", status=1))
        message = self.compile(f'weights "absent.safetensors"\n{self.SOURCE}', status=1)
        self.assertIn("cannot find the type of weight 'fc.w'", message)


class Language(Program):
    def test_a_state_prints_as_one(self):
        self.compile('graph main() {\ns = input("s", f16[1], state=true)\nreturn s = s + 1\n}')
        self.assertIn('input("s", f16[1], state=true)', self.call("anec", "m.gir", "--emit=gir"))

    def test_a_func_named_like_a_later_op_calls_itself(self):
        self.compile("""func cumsum(x, n) {
              if n == 0 { return x }
              return x + cumsum(x, n - 1)
            }
            graph main(round: f16[1]) { return sign = cumsum(round, 2) }""")
        self.assertEqual(list(self.run_model(round=f16([2]))["sign"]), [6])

    def test_lists_that_grow_share_nothing_that_shows(self):
        setup = """l = []
            for i in 0..20000 { l = l + [i % 7] }
            a = l + [10]
            b = l + [20]"""
        self.check({"x * a[-1] + b[-1] + l[-1] + (len(b) - len(l))": [31]}, setup, x=f16([1]))


if __name__ == "__main__":
    unittest.main()
