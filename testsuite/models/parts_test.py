# RUN: %python %s %root/tools/lm
"""Single funcs of the built-in GIR files, on inputs whose results are known."""

import shutil
import sys
import unittest
from pathlib import Path

from tensors import Tensor
from workshop import Workshop

SOURCES = Path(sys.argv.pop())


class Parts(Workshop):
    def check(self, graph, params, expected, **inputs):
        for path in SOURCES.glob("*/*.gir"):
            shutil.copy(path, ".")
        Path("family.gir").write_text('import "llama.gir"\n')
        self.compile(f'import "inference.gir"\n{graph}', *(f"-D{param}" for param in params))
        for backend in ["cpu", "sim"]:
            results = self.run_model(backend=backend, **inputs)["y"]
            self.assertEqual(len(results), len(expected))
            for got, wanted in zip(results, expected):
                self.assertAlmostEqual(got, wanted, delta=0.004)

    def test_rope_has_hugging_faces_layout(self):
        graph = """graph main(x: f16[1, 1, 4, 1], positions: i32[1]) {
          host angles { place = locate(positions) }
          return y = rotate(x, place)
        }"""
        x, positions = Tensor("f16", [1, 1, 4, 1], [1, 2, 3, 4]), Tensor("i32", [1], [1])
        expected = [-1.9841, 1.9599, 2.4624, 4.0198]
        self.check(graph, ["HEAD_SIZE=4"], expected, x=x, positions=positions)

    def test_six_heads_share_two(self):
        graph = """graph main(q: f16[1, 6, 2, 1], k: f16[1, 2, 2, 1], v: f16[1, 2, 2, 1]) {
          return y = reduce_mean(attend(q, k, v, [0, [0, 0]]), axes=[2])
        }"""
        inputs = {
            "q": Tensor("f16", [1, 6, 2, 1], list(range(12))),
            "k": Tensor("f16", [1, 2, 2, 1], [0.1, -0.1, -0.2, 0.1]),
            "v": Tensor("f16", [1, 2, 2, 1], [1, 1, 2, 2]),
            "keys.0": Tensor("f16", [1, 2, 32, 2], [0] * 128),
            "values.0": Tensor("f16", [1, 2, 32, 2], [1] * 64 + [2] * 64),
        }
        params = ["HEADS=6", "KV_HEADS=2", "HEAD_SIZE=2", "CAPACITY=32"]
        self.check(graph, params, [1, 1, 1, 2, 2, 2], **inputs)


if __name__ == "__main__":
    unittest.main()
