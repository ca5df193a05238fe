# RUN: %python %s
"""Programs that take a small step many times cost in step with their number.

The compiler counts its work and its memory against the limits of docs/limits.md. Each program here
is so long that it would pass one of them if that cost grew with the square."""

import unittest
from pathlib import Path

from tensors import Tensor
from workshop import Workshop


def graph(body, x="f16[32]"):
    return f"graph main(x: {x}) {{\n{body}\n}}"


class Growth(Workshop):
    def test_small_gradients(self):
        for step in "x = x - grad(x * x, 0.25, wrt=[x])", "d = grad(x * x, 1, wrt=[x])":
            self.compile(
                graph(f"for i in 0..10000 {{ {step} }}\nreturn y = x"),
                "--passes=dce",
                "--emit=gir",
                output="m.out.gir",
            )

    def test_a_chain_of_derived_weights(self):
        body = """w = weight("w", f32[1], init=zeros)
            for i in 0..20000 {
                w = w + 1
                x = maximum(x, w)
            }
            return y = x"""
        self.compile(graph(body, "f32[1]"))
        self.assertEqual(self.run_model(backend="cpu", x=Tensor("f32", [1], [0]))["y"], [20000])

    def test_lists_grow_at_either_end(self):
        for join, first in ("l + [i]", 0), ("[i] + l", 49999), ("[i] + l + [i]", 49999):
            body = f"""l = []
                for i in 0..50000 {{ l = {join} }}
                host {{ y = x * (l[0] + l[7]) }}
                return y"""
            self.compile(graph(body, "f32[1]"))
            (y,) = self.run_model(backend="cpu", x=Tensor("f32", [1], [1]))["y"]
            self.assertEqual(y, first + abs(first - 7))

    def test_a_depthwise_gradient_grows_with_the_side_of_its_kernel(self):
        counts = []
        for side in 7, 21:
            body = f"""w = weight("w", f16[8, 1, {side}, {side}], init=ones)
                y = conv(x, w, groups=8, strides=[2, 2], pad=[3, 3, 3, 3])
                dx, dw = grad(y, y, wrt=[x, w])
                return dx, dw"""
            self.compile(graph(body, "f16[1, 8, 56, 56]"))
            lines = Path("out/m.mil").read_text().splitlines()
            counts.append(sum(" = " in line and "const()" not in line for line in lines))
        self.assertLess(counts[0], 150)
        self.assertLess(counts[1], 4 * counts[0])


unittest.main()
