# RUN: %python %s
"""Shapes, branches, functions and weights of an imported model, and what is said of its faults."""

import itertools
import math
import unittest
from pathlib import Path

import tensors
from onnx_files import (
    INT64_MAX,
    OnnxWorkshop,
    Reference,
    f32,
    function,
    graph,
    i64,
    model,
    node,
    shaped,
)

X = {"x": f32([1, 2, 3, 4, 5, 6], [2, 3])}
FLEXIBLE = {"x": f32([], ["batch", 3])}


class Shapes(OnnxWorkshop):
    def test_shape_arithmetic_leaves_no_ops(self):
        nodes = [
            node("Shape", "x", "shape"),
            node("Gather", "shape one", "columns"),
            node("Cast", "columns", "real", to=1),
            node("Sqrt", "real", "root"),
            node("Ceil", "root", "up"),
            node("Cast", "up", "whole", to=7),
            node("Unsqueeze", "whole zeros", "last"),
            node("Slice", "shape zeros zeros", "none"),
            node("Concat", "none open last", "target", axis=0),
            node("Reshape", "x target"),
        ]
        rest = {"one": i64(1), "zeros": i64([0]), "open": i64([-1])}
        text = self.imported(model(nodes, X, rest))
        self.assertIn("y: f32[3, 2] = reshape(x", text)
        self.assertNotIn("const", text)

    def test_int64_is_exact_in_shapes(self):
        nodes = [
            node("Mul", "big big", "square"),
            node("Concat", "square most", "both", axis=0),
            node("Gather", "both ids", "swapped"),
            node("Split", "swapped", "end product", num_outputs=2),
            node("Mod", "product ten", "start"),
            node("Slice", "x start end one"),
        ]
        rest = {"big": i64([3000000001]), "most": i64([INT64_MAX]), "ids": i64([1, 0])}
        self.check([2, 3, 5, 6], nodes, X, {**rest, "ten": i64([10]), "one": i64([1])})

    def test_a_constant_beyond_i32_is_an_error(self):
        x, big = {"x": i64([1])}, {"big": i64([2**31])}
        self.assertIn("does not fit i32", self.refusal(model([node("Add", "x big")], x, big)))
        self.check([1], [node("Min", "x big")], x, big)

    def test_named_dimensions(self):
        flexible = model([node("Relu", "x")], FLEXIBLE)
        self.assertRegex(self.refusal(flexible), r"input 'x'(.|\n)*-D batch=")
        self.assertIn("x: f32[5, 3]", self.imported(flexible, "-D", "batch=5"))
        self.assertIn("x: f32[4, 3]", self.imported(flexible, "--shape", "x=4x3"))

    def test_several_sizes(self):
        w = {"w": f32([1, 10, 100], [3, 1])}
        self.convert(model([node("MatMul", "x w")], FLEXIBLE, w), "--sizes", "batch=1,2")
        self.assert_close(self.run_model(**X)["y"], [321, 654])
        self.assert_close(self.run_model(x=f32([1, 1, 1], [1, 3]))["y"], [111])

    def test_an_empty_cache_is_dropped(self):
        inputs = {"past": f32([], ["n", 3]), **X}
        self.convert(model([node("Concat", "past x", axis=0)], inputs), "--shape", "past=0x3")
        self.assertEqual(self.run_model(**X)["y"], X["x"].values)

    def test_nothing_comes_of_nothing(self):
        nodes = [
            node("Exp", "past", "e"),
            node("MatMul", "e w", "p"),
            node("Concat", "p x", axis=0),
        ]
        w = {"w": f32([1] * 6, [2, 3])}
        text = self.said(model(nodes, {"past": f32([], [0, 2]), **X}, w, "y p"))
        self.assertRegex(text, "output 'p': note: it has no elements")
        self.assertEqual(self.run_model(**X), {"y": X["x"].values})
        padded = model([node("Pad", "past pads")], {"past": f32([], [0])}, {"pads": i64([1, 1])})
        self.assertIn("a tensor with no elements, f32[0]", self.refusal(padded))

    def test_eight_axes_in_passing(self):
        shape, perm = [2, 1, 3, 2, 2, 1, 2, 2], [3, 4, 0, 7, 5, 2, 1, 6]
        steps = [math.prod(shape[axis + 1 :]) for axis in perm]
        places = itertools.product(*(range(shape[axis]) for axis in perm))
        expected = [sum(map(math.prod, zip(place, steps))) for place in places]
        nodes = [node("Reshape", "x wide", "a"), node("Transpose", "a", "b", perm=perm)]
        x, rest = {"x": f32(list(range(96)))}, {"wide": i64(shape), "flat": i64([0, -1])}
        self.check(expected, [*nodes, node("Reshape", "b flat")], x, rest)
        self.assertIn("'b' has 8 axes", self.refusal(model([*nodes, node("Exp", "b")], x, rest)))

    def test_a_weighted_sum_in_seven_axes(self):
        """As RAFT enlarges its flow."""
        rest = {"wide": i64([1, 1, 2, 1, 1, 1, 3]), "axis": i64([2]), "flat": i64([-1])}
        nodes = [
            node("Reshape", "x wide", "a"),
            node("Softmax", "a", "p", axis=-5),
            node("Mul", "p a", "terms"),
            node("ReduceSum", "terms axis", "sums", keepdims=0),
            node("Reshape", "sums flat"),
        ]
        self.check([x + 3 / (1 + math.exp(-3)) for x in (1, 2, 3)], nodes, X, rest)
        last = model([nodes[0], node("Softmax", "a")], X, rest)
        self.assertIn("only on the first 5", self.refusal(last))

    def test_a_roll_stays_off_the_host(self):
        roll = model([node("Gather", "x ids", axis=1)], X, {"ids": i64([2, 0, 1])})
        self.assertNotIn("gather", self.imported(roll))
        self.convert(roll)
        self.assertEqual(self.run_model(**X)["y"], [3, 1, 2, 6, 4, 5])

    def test_double_is_narrowed_aloud(self):
        text = self.said(model([node("Neg", "x")], {"x": shaped("f64", [1])}))
        self.assertIn("input 'x': warning: it is double", text)
        text = self.said(model([node("Cast", "x", to=11)], {"x": i64([1])}))
        self.assertIn("warning: this double is computed in f32", text)

    def test_a_hash_may_wrap(self):
        for factor, warns in ((1000003, True), (4096, False)):
            text = self.said(model([node("Mul", "x k")], {"x": i64([1])}, {"k": i64(factor)}))
            self.assertEqual("warning: this int64 is computed in 32 bits" in text, warns)

    def test_a_shape_that_depends_on_the_run(self):
        text = self.refusal(model([node("Reshape", "x s")], {**X, "s": i64([3, 2])}))
        self.assertIn("must be known when compiling, but 's' depends", text)


class Control(OnnxWorkshop):
    def branch(self, condition):
        """The branch that is not taken may hold anything."""
        taken = graph([node("Mul", "x w", "z")], None, {"w": f32([2, 3, 4])}, "z")
        other = graph([node("Unheard", "x", "z")], outputs="z")
        return node("If", condition, then_branch=taken, else_branch=other)

    def test_if_on_a_shape(self):
        nodes = [node("Size", "x", "n"), node("Equal", "n six", "c"), self.branch("c")]
        self.check([2, 6, 12, 8, 15, 24], nodes, X, {"six": i64(6)})
        self.convert(Path("m.onnx").read_bytes(), output="m.gir")
        self.call("anec", "m.gir", "-o", "out/m.mil")
        self.assertEqual(self.run_model(**X)["y"], [2, 6, 12, 8, 15, 24])

    def test_if_on_an_input(self):
        choice = model([node("Not", "c", "d"), self.branch("d")], {**X, "c": shaped("bool", [1])})
        self.assertRegex(self.refusal(choice), "input 0 of If must be known.* -D c=NUMBER")
        self.assertIn("'2', which is no bool", self.refusal(choice, "-D", "c=2"))
        self.assertIn("only an input of one element", self.refusal(choice, "-D", "x=1"))
        self.assertEqual(self.said(choice, "-D", "c=false"), "")
        self.assertEqual(self.run_model(**X)["y"], [2, 6, 12, 8, 15, 24])

    def test_a_loop_of_known_length(self):
        turn = [node("Mul", "a w", "b"), node("Add", "b x", "c"), node("Less", "i one", "more")]
        body = graph(turn, dict.fromkeys(["i", "go", "a"]), {"w": f32([2, 3])}, "more b c")
        rest = {"one": i64(1), "many": i64(INT64_MAX), "yes": shaped("bool", True)}
        x = {"x": f32([1, 1])}
        self.check([3, 4, 5, 10], [node("Loop", "many yes x", "last y", body=body)], x, rest)
        endless = model([node("Loop", "many _ x", "last y", body=body)], x, rest)
        self.assertIn("more than 1024 turns", self.refusal(endless))

    def test_functions_with_attributes_and_defaults(self):
        body = [node("Neg", "a", "m"), node("LeakyRelu", "m", "b", alpha=Reference("slope"))]
        leak = function("leak", "a unused", "b", body, slope=0.5)
        nodes = [node("leak", "x", "u", domain="f"), node("leak", "x", "v", domain="f", slope=2.0)]
        self.check([-5], [*nodes, node("Add", "u v")], {"x": f32([2])}, functions=[leak])

    def test_sequences(self):
        nodes = [
            node("SplitToSequence", "x", "columns", axis=1, keepdims=0),
            node("SequenceAt", "columns last", "third"),
            node("SequenceErase", "columns", "two"),
            node("SequenceInsert", "two third first", "turned"),
            node("ConcatFromSequence", "turned", axis=0, new_axis=1),
        ]
        self.check([3, 6, 1, 4, 2, 5], nodes, X, {"last": i64(-1), "first": i64(0)})


class Weights(OnnxWorkshop):
    MODEL = model(
        [node("Mul", "x fc.weight", "a"), node("Mul", "a fc.gain", "b"), node("Add", "b eps")],
        {"x": f32([1, 1])},
        {"fc.weight": f32([1, 2]), "fc.gain": f32(3.0), "eps": f32(0.5)},
    )

    def test_initializers_can_be_replaced(self):
        self.convert(self.MODEL)
        tensors.save_safetensors("new", {"fc.weight": f32([5, 6]), "fc.gain": f32(2.0)})
        self.assertEqual(self.run_model(x=f32([1, 1]))["y"], [3.5, 6.5])
        self.assertEqual(self.run_model("--weights", "new", x=f32([1, 1]))["y"], [10.5, 12.5])

    def test_constants_too_when_compiling(self):
        tensors.save_safetensors("new.safetensors", {"fc.weight": f32([5, 6]), "eps": f32(1.0)})
        self.convert(self.MODEL, "--weights", "new.safetensors")
        self.assertEqual(self.run_model(x=f32([1, 1]))["y"], [16, 19])

    def test_a_folded_mask_is_no_weight(self):
        nodes = [node("Add", "x mask", "s"), node("Softmax", "s")]
        self.check([1, 0], nodes, {"x": f32([1, 2])}, {"mask": f32([0, -3.4e38])})

    def test_quantized_weights(self):
        rest = {"q": shaped("i8", [1, -2, 3, 4], [2, 2]), "s": f32([0.5, 2])}
        nodes = [node("DequantizeLinear", "q s", "w", axis=0), node("MatMul", "x w")]
        self.check([6.5, 7], nodes, {"x": f32([1, 1], [1, 2])}, rest)

    def test_odd_names_survive_gir(self):
        inputs, w = {"input.1": f32([1, 2])}, {'/a b:"0"'.replace(" ", "\\"): f32([3, 4])}
        nodes = [node("Mul", f"input.1 {next(iter(w))}", "17"), node("Identity", "17", "graph")]
        self.convert(model(nodes, inputs, w, "17 graph input.1"), output="m.gir")
        self.call("anec", "m.gir", "-o", "out/m.mil")
        expected = {"17": [3, 8], "graph": [3, 8], "input.1": [1, 2]}
        self.assertEqual(self.run_model(**inputs), expected)


class Diagnostics(OnnxWorkshop):
    def test_one_run_lists_every_fault(self):
        nodes = [
            node("Det", "x", "a", name="first"),
            node("Det", "a", "b"),
            node("Pad", "b", "c", mode="mirror"),
            node("Relu", "c", "d", leak=1.0),
            node("Fused", "d", domain="com.example"),
        ]
        self.assertEqual(
            self.refusal(model(nodes, X)).splitlines(),
            [
                "m.onnx: node 'first' (Det): error: op 'Det' is not supported",
                "m.onnx: the node for 'c' (Pad): error: mode 'mirror' of Pad is not supported, "
                "only constant|reflect|edge|wrap",
                "m.onnx: the node for 'd' (Relu): error: attribute 'leak' of Relu is not supported",
                "m.onnx: the node for 'y' (Fused): error: op 'com.example.Fused' is not supported",
                "m.onnx: note: the same errors recur in 1 more place",
            ],
        )

    def test_the_module_and_the_line(self):
        frames = [("/src/net.py", 7), ("/src/block.py", 12), ("/lib/torch/nn/conv.py", 553)]
        trace = "\n".join(f'  File "{path}", line {n}, in forward\n    f(x)' for path, n in frames)
        recorded = {
            "pkg.torch.onnx.name_scopes": "['', 'body', 'body.0', 'det']",
            "pkg.torch.onnx.stack_trace": trace,
        }
        text = self.refusal(model([node("Det", "x", name="n", metadata=recorded)], X))
        self.assertIn("node 'n' (Det) in body.0 at block.py:12: error", text)
        doc = "".join(f"{path}({n}): forward\n" for path, n in reversed(frames))
        text = self.refusal(model([node("Det", "x", name="n", doc=doc)], X))
        self.assertIn("node 'n' (Det) at block.py:12: error", text)

    def test_malformed_nodes(self):
        for expected, nodes in [
            ("'z' is not an input", [node("Relu", "z")]),
            ("'y' is defined twice", [node("Relu", "x"), node("Relu", "x")]),
            ("Relu cannot take 2 inputs", [node("Relu", "x x")]),
            ("attribute 'axis' must be an integer", [node("Softmax", "x", axis=1.0)]),
            ("no axis 2 among 2", [node("Softmax", "x", axis=2)]),
            ("output 1 of Relu", [node("Relu", "x", "y z")]),
            ("cannot multiply f32[2, 3] by f32[2, 3]", [node("MatMul", "x x")]),
            ("element type string", [node("Cast", "x", to=8)]),
        ]:
            self.assertIn(expected, self.refusal(model(nodes, X)))

    def test_the_tools_name_nodes(self):
        self.convert(model([node("Exp", "x", "e", name="grow"), node("Mul", "e e")], X))
        self.call("anec", "--check", "m.onnx")
        tensors.save_npy("x.npy", f32([1, 2, 3, 4, 5, 20], [2, 3]))
        result = self.call("bash", "-c", "! anert compare out/m.mil --input x=x.npy 2>&1")
        self.assertRegex(result, r"m.onnx: node 'grow' \(Exp\): warning: .*overflow")


unittest.main()
