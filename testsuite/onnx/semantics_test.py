# RUN: %python %s
"""Corners of the standard that other importers have got wrong."""

import math
import unittest
from pathlib import Path

from onnx_files import INT64_MAX, INT64_MIN, OnnxWorkshop, f32, i64, model, node, shaped, tensor


class Semantics(OnnxWorkshop):
    def test_softmax_flattens_before_opset_13(self):
        x = {"x": f32([0] * 4, [1, 2, 2])}
        self.check([0.25] * 4, [node("Softmax", "x")], x, opset=11)
        self.check([0.5] * 4, [node("Softmax", "x")], x, opset=13)

    def test_axes_as_an_attribute_or_an_input(self):
        x = {"x": f32([1, -2, 3, 4], [2, 2])}
        self.check([3, 7], [node("ReduceL1", "x", axes=[1], keepdims=0)], x, opset=13)
        self.check([3, 7], [node("ReduceL1", "x axes")], x, {"axes": i64([1])}, opset=18)

    def test_slices_to_the_ends_of_int64(self):
        for expected, bounds in [
            ([2, 3, 4, 5], (1, INT64_MAX, 1)),
            ([5, 4, 3], (4, 1, -1)),
            ([5, 3, 1], (-1, INT64_MIN, -2)),
            ([5], (-1, INT64_MAX, 1)),
            ([1], (-9, INT64_MIN, -1)),
        ]:
            given = {name: i64([bound]) for name, bound in zip("abc", bounds)}
            self.check(expected, [node("Slice", "x a b _ c")], {"x": f32([1, 2, 3, 4, 5])}, given)

    def test_gemm(self):
        a, rest = {"a": f32([1, 2], [2, 1])}, {"b": f32([3, 4], [2, 1]), "c": f32([10])}
        self.check([27], [node("Gemm", "a b c", transA=1, alpha=2.0, beta=0.5)], a, rest)
        self.check([22], [node("Gemm", "a b", transA=1, alpha=2.0, beta=0.5)], a, rest)

    def test_float16_as_bit_patterns(self):
        w = tensor("w", shaped("f16", [0, 0]), {5: [15360, 49152]})
        self.check([1, -2], [node("Mul", "x w")], {"x": shaped("f16", [1, 1])}, {"w": w})

    def test_resize_with_empty_roi_and_scales(self):
        x = {"x": f32([0, 4], [1, 1, 1, 2])}
        rest = {"none": f32([]), "sizes": i64([1, 1, 1, 4])}
        resize = {"op": "Resize", "inputs": "x none none sizes", "mode": "linear"}
        self.check([0, 1, 3, 4], [node(**resize)], x, rest, opset=11)
        corners = node(**resize, coordinate_transformation_mode="align_corners")
        self.check([0, 4 / 3, 8 / 3, 4], [corners], x, rest, opset=11)

    def test_the_overhang_of_ceil_mode_is_not_counted(self):
        pool = {"kernel_shape": [2], "strides": [2], "ceil_mode": 1, "count_include_pad": 1}
        x = {"x": f32([1, 2, 3, 4, 5], [1, 1, 5])}
        self.check([1.5, 3.5, 5], [node("AveragePool", "x", **pool)], x)

    def test_output_padding_lengthens_the_result(self):
        conv = node("ConvTranspose", "x w", strides=[3], output_padding=[1])
        x, w = {"x": f32([1, 2], [1, 1, 2])}, {"w": f32([1, 1, 1], [1, 1, 3])}
        self.check([1, 1, 1, 2, 2, 2, 0], [conv], x, w)

    def test_an_index_smaller_than_the_data(self):
        x = {"x": f32([1, 2, 3, 4, 5, 6], [3, 2])}
        self.check([2], [node("GatherElements", "x i", axis=1)], x, {"i": i64([1], [1, 1])})

    def test_negative_indices_count_from_the_end(self):
        x, ids = {"x": f32([1, 2, 3])}, {"i": i64([-1, 0, -2])}
        self.check([3, 1, 2], [node("Gather", "x i")], x, ids)
        self.check([3, 1, 2], [node("Gather", "x i")], {**x, **ids})

    def test_signs_of_remainders_and_quotients(self):
        numbers = {"a": i64([-7]), "b": i64([2])}
        for expected, division in [
            (1, node("Mod", "a b")),
            (-1, node("Mod", "a b", fmod=1)),
            (-3, node("Div", "a b")),
        ]:
            self.check([expected], [division], numbers)
            self.check([expected], [division], {}, numbers)
        floats = {"a": f32([-7]), "b": f32([2])}
        self.check([-4], [node("Div", "a b", "q"), node("Floor", "q")], floats)

    def test_small_integers_wrap(self):
        nodes = [node("Cast", "x", "a", to=2), node("Add", "a a", "b"), node("Cast", "b", to=6)]
        self.check([144, 254], nodes, {"x": i64([200, -1])})

    def test_quantizing_rounds_before_the_zero_point(self):
        rest = {"s": f32(2.0), "z": shaped("u8", 1)}
        nodes = [node("QuantizeLinear", "x s z", "q"), node("DequantizeLinear", "q s z")]
        self.check([0, 4, -2, 508], nodes, {"x": f32([1, 3, -9, 600])}, rest)

    def test_integer_sums_beyond_fp16_stay_on_the_engine(self):
        rest = {"w": shaped("u8", [200] * 64, [1, 64, 1]), "t": f32(1e-4)}
        for product, shape in (("ConvInteger", [1, 64, 1]), ("MatMulInteger", [1, 1, 64])):
            nodes = [
                node("DynamicQuantizeLinear", "x", "q s z"),
                node(product, "q w z", "sums"),
                node("Cast", "sums", "f", to=1),
                node("Mul", "s t", "both"),
                node("Mul", "f both"),
            ]
            self.check([0.6528], nodes, {"x": f32([0.51] * 64, shape)}, rest)
            self.assertNotIn("host", self.imported(Path("m.onnx").read_bytes()))

    def test_a_row_that_is_all_masked_gives_zeros(self):
        ones = f32([1] * 4, [1, 1, 2, 2])
        inputs = {"q": ones, "v": f32([1, 2, 3, 4], [1, 1, 2, 2])}
        inputs["m"] = shaped("bool", [True, False, False, False], [2, 2])
        self.check([1, 2, 0, 0], [node("Attention", "q q v m")], inputs, opset=23)
        spelled = [
            node("MatMul", "q q", "s"),
            node("Where", "m zero low", "bias"),
            node("Add", "s bias", "t"),
            node("Softmax", "t", "p"),
            node("IsNaN", "p", "bad"),
            node("Where", "bad zero p", "safe"),
            node("MatMul", "safe v"),
        ]
        self.check([1, 2, 0, 0], spelled, inputs, {"zero": f32(0.0), "low": f32(-math.inf)})
        self.check([1, 2, 2, 3], spelled, inputs, {"zero": f32(0.0), "low": f32(-3.4e38)})

    def test_einsum(self):
        x = {"x": f32([1, 2, 3, 4], [2, 2])}
        for expected, equation in [([5], "ii"), ([1, 3, 2, 4], "ba"), ([3, 7], "...j -> ...")]:
            self.check(expected, [node("Einsum", "x", equation=equation)], x)
        self.check([37, 81, 54, 118], [node("Einsum", "x x x", equation="ij,jk,kl->li")], x)

    def test_lstm_is_one_op_with_its_gates_in_order(self):
        i, o, f, g = 0.1, 0.9, -0.5, 2.0
        h = c = 0
        for x in (1, -2):
            gate = [1 / (1 + math.exp(-(w * x + h))) for w in (i, o, f)]
            c = gate[2] * c + gate[0] * math.tanh(g * x + h)
            h = gate[1] * math.tanh(c)
        x = {"x": f32([1, -2], [2, 1, 1])}
        rest = {"w": f32([i, o, f, g], [1, 4, 1]), "r": f32([1] * 4, [1, 4, 1])}
        lstm = [node("LSTM", "x w r", "_ y", hidden_size=1)]
        self.check([h], lstm, x, rest)
        long = self.imported(model(lstm, {"x": shaped("f32", [], [1000, 1, 1])}, rest))
        self.assertLess(long.count("\n"), 40)


unittest.main()
