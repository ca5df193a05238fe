# RUN: onnx-ops > %t.md
# RUN: sed -n '/^## Ops/,$p' %root/docs/onnx.md | grep '^|' | diff %t.md -
# RUN: %python %s %t.md
"""Each op's case, against stored results; oracle/test_onnx_cases.py says where those come from.

The manual's table is the importer's own. To update it, paste the output of onnx-ops."""

import json
import re
import sys
import unittest
from pathlib import Path

from onnx_cases import CASES, GAIN, NESTED
from onnx_files import OnnxWorkshop

EXPECTED = json.loads((Path(__file__).parent / "Inputs" / "results.json").read_text())
TABLE = Path(sys.argv.pop()).read_text()


class Ops(OnnxWorkshop):
    def test_each_op_has_a_case(self):
        untried = set(re.findall(r"^\| `(\S+)`", TABLE, re.MULTILINE)) - set(CASES)
        self.assertEqual({op for op in untried if "Sequence" not in op}, {"If", "Loop"})

    def test_the_nested_case(self):
        Path("data").write_bytes(GAIN.to_bytes())
        self.convert(NESTED)
        self.assertEqual(self.run_model(x=GAIN)["y"], [9, 1])

    def test_results(self):
        for name, (contents, inputs) in CASES.items():
            with self.subTest(name):
                self.convert(contents)
                actual = self.run_model(**inputs)
                for output, expected in EXPECTED[name].items():
                    exact = isinstance(expected[0], int)
                    self.assert_close(actual[output], expected, 0 if exact else 0.01)


unittest.main()
