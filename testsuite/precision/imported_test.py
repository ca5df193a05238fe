# RUN: %python %s
"""Exporters store positions and epsilons as they store weights. Both output forms keep them."""

import struct
import unittest
from pathlib import Path

import foreign_mil
from onnx_files import OnnxWorkshop, f32, model, node

POSITIONS = list(range(3000, 3008))


class Imported(OnnxWorkshop):
    def expect(self, expected, source, **inputs):
        for output in "out/m.mil", "m.mlpackage":
            self.call("anec", source, "-o", output, "-Werror")
            for backend in "cpu", "sim":
                with self.subTest(output=output, backend=backend):
                    results = self.run_model(model=output, backend=backend, **inputs)
                    self.assert_close(results["y"], expected)

    def onnx(self, expected, nodes, inputs, initializers=None):
        Path("m.onnx").write_bytes(model(nodes, inputs, initializers))
        self.expect(expected, "m.onnx", **inputs)

    def test_a_table_of_positions(self):
        nodes = [node("Less", "p length", "seen"), node("Cast", "seen", to=1)]
        self.onnx([1] * 3 + [0] * 5, nodes, {"length": f32([3003])}, {"p": f32(POSITIONS)})

    def test_a_vector_of_epsilons(self):
        nodes = [node("Add", "x eps", "safe"), node("Div", "x safe")]
        self.onnx([0, 1], nodes, {"x": f32([0, 2])}, {"eps": f32([1e-8, 1e-8])})

    def test_a_blob_of_epsilons(self):
        blob = 'BLOBFILE(path = string("@model_path/w.bin"), offset = uint64(64))'
        x = f32([0, 2])
        main = foreign_mil.Function(x=x)
        main.op("const", {"eps": x}, {"val": f"%tensor<fp32, [2]>({blob})"}, returned=False)
        main.op("add", {"safe": x}, returned=False, x="%x", y="%eps")
        main.op("real_div", {"y": x}, x="%x", y="%safe")
        main.write("foreign")
        foreign_mil.put_blob("foreign/w.bin", 64, struct.pack("<2f", 1e-8, 1e-8), code=2)
        self.expect([0, 1], "foreign/model.mil", x=x)

    def test_a_pool_of_large_and_small_numbers(self):
        pool = node("LpPool", "x", "norms", kernel_shape=[2], strides=[2], p=3)
        x = f32([400, 0, 1, 2], [1, 1, 4])
        self.onnx(
            [1, 9 ** (1 / 3)], [pool, node("Div", "norms by")], {"x": x}, {"by": f32([400, 1])}
        )


unittest.main()
