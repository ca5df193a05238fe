# RUN: %python %s
"""A line that takes the short cut past the parser means what the grammar would make of it."""

import random
import subprocess
import unittest

LINES = [
    "t1: f16[2, 4] = add(x, x)",
    "t2 = mul(t1, -0.375)",
    "t3 = t2 / 3",
    "t4 = t3 -1",
    "\tt5 = transpose(t4, perm=[1, 0])",
    "t6 : f16[4, 2]=softmax( t5 , axis = -1 )  ",
    "t1 = 0.1 * t1",
    "x = clip(x, min=-12345678.9012345, max=1.)",
]
PIECES = ["", " ", "-", ".", "..", "e3", "7", ",", "=", "(", ")", "[", "]", "{", "}", "/", "//"]
PIECES += ["if", "inf", "true", "not", "output", "x", "y", "f16[2, 4]", ":", '"', "\r"]


def compiled(parts, ending):
    """The graphs and the diagnostics. A tab or a comment at its end sends a line to the grammar."""
    source = "// -----\n".join("".join(line + ending for line in part) for part in parts)
    command = ["anec", "-", "--split-input-file", "--passes=", "--emit=gir"]
    result = subprocess.run(command, input=source.encode(), capture_output=True, check=False)
    return result.stdout, [line for line in result.stderr.split(b"\n") if line.startswith(b"<")]


def graph(lines):
    return ["graph main(x: f16[2, 4]) {", *lines, "return x, t1, t6", "}"]


class PlainLines(unittest.TestCase):
    def test_the_same_graph(self):
        plain = compiled([graph(LINES * 2)], "\n")
        self.assertEqual(plain[0].count(b"softmax"), 2)
        self.assertEqual(plain, compiled([graph(LINES * 2)], "#\n"))
        self.assertEqual(plain, compiled([graph(LINES * 2)], "\r\n"))

    def test_the_same_errors(self):
        choose, parts = random.Random(0), []
        for _ in range(1500):
            line = choose.choice(LINES)
            start = choose.randrange(len(line))
            spoiled = line[:start] + choose.choice(PIECES) + line[start + choose.randrange(3) :]
            parts.append([*graph([*LINES, spoiled, LINES[1]]), *LINES[:1] * (len(parts) % 50 == 0)])
        plain, parsed = compiled(parts, " \n"), compiled(parts, "\t\n")
        self.assertGreater(len(plain[1]), 500)
        self.assertEqual(plain, parsed)


if __name__ == "__main__":
    unittest.main()
