# RUN: %python %s
"""How an ONNX file stores its tensors, and files that are damaged or hostile."""

import os
import resource
import struct
import unittest
from pathlib import Path

from onnx_files import (
    OnnxWorkshop,
    external,
    f32,
    field,
    function,
    graph,
    model,
    node,
    shaped,
    tensor,
)

X, W = {"x": f32([1, 1])}, f32([2, 3])


def scaled_by(w):
    return model([node("Mul", "x w")], X, {"w": w})


class Storage(OnnxWorkshop):
    def test_floats_packed_one_by_one_or_in_runs(self):
        for data in (W.to_bytes(), [2.0, 3.0], [struct.pack("<f", 2), struct.pack("<f", 3)]):
            self.check([2, 3], [node("Mul", "x w")], X, {"w": tensor("w", W, {4: data})})

    def test_four_bits(self):
        q = tensor("q", shaped("i8", [0, 0]), {2: 22, 9: b"\xe3"})
        nodes = [node("DequantizeLinear", "q s", "w"), node("Mul", "x w")]
        self.check([6, -4], nodes, X, {"q": q, "s": f32(2.0)})

    def test_any_name_and_stdin(self):
        Path("net").write_bytes(scaled_by(W))
        for command in ("anec net", "anec - < net"):
            self.call("bash", "-c", command + " -o out/m.mil")
            self.assertEqual(self.run_model(**X)["y"], [2, 3])

    def test_external_data(self):
        Path("parts").mkdir()
        Path("parts/w").write_bytes(b"odd" + W.to_bytes())
        self.convert(scaled_by(external("w", W, location="parts/w", offset=3, length=8)))
        self.assertEqual(self.run_model(**X)["y"], [2, 3])
        for expected, where in [
            ("which has only 11", {"offset": 4}),
            ("which has only 11", {"offset": 2**64 - 1}),
            ("'-1', is not a size", {"offset": -1}),
            ("it has 4 bytes, but float[2] needs 8", {"length": 4}),
            ("No such file", {"location": "gone"}),
        ]:
            stored = external("w", W, **{"location": "parts/w", **where})
            self.assertIn(expected, self.refusal(scaled_by(stored)))

    def test_external_data_stays_in_the_folder(self):
        Path("outside").write_bytes(W.to_bytes())
        outside = os.path.abspath("outside")
        os.mkdir("model")
        os.chdir("model")
        os.symlink(outside, "link")
        os.symlink("..", "up")
        os.mkfifo("pipe")
        for location in (outside, "../outside", "a/../../outside", "link", "up/outside", "pipe"):
            text = self.refusal(scaled_by(external("w", W, location=location)))
            self.assertRegex(text, "initializer 'w': error: its external data")
        self.assertFalse(Path("out").exists())


class Damage(OnnxWorkshop):
    def setUp(self):
        super().setUp()
        resource.setrlimit(resource.RLIMIT_CPU, (60, 60))

    def test_cut_short(self):
        whole = scaled_by(W)
        for length in range(1, len(whole), 7):
            self.assertRegex(self.refusal(whole[:length]), "^m.onnx: error: .*(cut short|no graph)")

    def test_other_files(self):
        for expected, contents in [
            ("empty", b""),
            ("LFS", b"version https://git-lfs.github.com/spec/v1\n"),
            ("web page", b"<!DOCTYPE html>"),
            ("zip archive", b"PK\3\4"),
            ("not an ONNX model", b"graph main() {}"),
            ("damaged", model([node("Relu", "x\0y")], X)),
        ]:
            self.assertIn(expected, self.refusal(contents))

    def test_sizes_that_lie(self):
        for expected, shape in [("needs 4000000000", [10**9]), ("too large", [2**40, 2**40])]:
            stored = tensor("w", f32([], shape), {9: W.to_bytes()})
            self.assertIn(expected, self.refusal(scaled_by(stored)))

    def test_deep_subgraphs(self):
        inner = graph([node("Relu", "x")])
        for _ in range(1000):
            inner = graph([node("If", "c", then_branch=inner)])
        deep = model([node("If", "c", then_branch=inner)], X, {"c": shaped("bool", True)})
        self.assertIn("nested more than 64 deep", self.refusal(deep))

    def test_a_function_that_calls_itself(self):
        loop = function("loop", "a", "b", [node("loop", "a", "b", domain="f")] * 2)
        text = self.refusal(model([node("loop", "x", domain="f")], X, functions=[loop]))
        self.assertIn("nested more than 64 deep", text)

    def test_functions_that_multiply(self):
        functions = [function("f0", "a", "a", [])]
        for i in range(40):
            calls = [node(f"f{i}", "a", name, domain="f") for name in "bc"]
            functions.append(function(f"f{i + 1}", "a", "c", calls))
        text = self.refusal(model([node("f40", "x", domain="f")], X, functions=functions))
        self.assertIn("more than 1000000 nodes", text)

    def test_countless_fields(self):
        self.assertIn("protobuf fields", self.refusal(field(1, 10) * 8000001))


unittest.main()
