# RUN: %python %s 60 > %t.gir
# RUN: check-numbers %t.gir --split-input-file --passes=simplify,decompose,fold-weights,layout,dce
# RUN: anec %t.gir --split-input-file --remarks --emit=gir 2>&1 | grep -c 'channels first' \
# RUN:   | FileCheck %s
# CHECK: {{^[3-6][0-9]$}}
"""Prints seeded graphs that mix projections with every op that `layout` sees through.

For a longer run: layout_random_test.py COUNT [FIRST_SEED]
"""

import math
import random
import sys


class Graph:
    def __init__(self, seed):
        self.random = random.Random(seed)
        self.lines, self.inputs, self.values = [], [], []
        self.shape = self.factors(self.random.choice([24, 48, 72, 120]))
        self.x = self.input(self.shape)

    def factors(self, count):
        shape = [1] * self.random.randint(2, 4)
        for prime in (2, 3, 5, 7, 11, 13):
            while count % prime == 0:
                count //= prime
                shape[self.random.randrange(len(shape))] *= prime
        shape[-1] *= count
        return shape

    def input(self, shape):
        self.inputs.append(f"i{len(self.inputs)}: f16{shape}")
        return f"i{len(self.inputs) - 1}"

    def weight(self, shape):
        return f'weight("w{len(self.lines)}.{self.random.random()}", f16{shape})'

    def either(self, shape):
        earlier = [name for name, known in self.values if known == shape]
        if earlier and self.random.random() < 0.7:
            return self.random.choice(earlier)
        return self.random.choice([self.input, self.weight])(shape)

    def resized(self, axis, size):
        return [size if i == axis % len(self.shape) else d for i, d in enumerate(self.shape)]

    def step(self):
        pick, x, shape = self.random, self.x, self.shape
        axis, size = pick.randrange(len(shape)), pick.choice([2, 4, 6, 12])
        perm = pick.sample(range(len(shape)), len(shape))
        thin = [pick.choice([d, d, 1]) for d in shape][pick.randrange(len(shape)) :]
        start = pick.randrange(shape[axis])
        rest = [d for i, d in enumerate(shape) if i != axis]
        other = self.factors(math.prod(shape))
        pads = [n for i in range(len(shape)) for n in ((1, 2) if i == axis else (0, 0))]
        turned = [*shape[:-2], shape[-1], size]
        choices = [
            (
                5,
                lambda: f"tanh(linear({x}, {self.weight([size, shape[-1]])}))",
                self.resized(-1, size),
            ),
            (1, lambda: f"matmul({self.weight([size, shape[-2]])}, {x})", self.resized(-2, size)),
            (1, lambda: f"matmul({x}, {self.weight([shape[-2], size])}, transpose_x=true)", turned),
            (
                1,
                lambda: f"matmul({x}, {self.either(shape)}, transpose_y=true)",
                self.resized(-1, shape[-2]),
            ),
            (3, lambda: f"transpose({x}, perm={perm})", [shape[i] for i in perm]),
            (3, lambda: f"reshape({x}, shape={other})", other),
            (2, lambda: f"{x} + {self.either(shape)}", shape),
            (2, lambda: f"{self.either(thin)} * {x}", shape),
            (1, lambda: f"select({self.either(thin)} > 0, {x}, 0.5)", shape),
            (1, lambda: f"softmax({x}, axis={axis})", shape),
            (1, lambda: f"{x} - reduce_max({x}, axes=[{axis}])", shape),
            (len(shape) > 2, lambda: f"reduce_mean({x}, axes=[{axis}], keep_dims=false)", rest),
            (
                1,
                lambda: f"slice({x}, axis={axis}, start={start}, size={shape[axis] - start})",
                self.resized(axis, shape[axis] - start),
            ),
            (1, lambda: f"pad({x}, pad={pads}, value=0.25)", self.resized(axis, shape[axis] + 3)),
            (
                1,
                lambda: f"concat({self.either(self.resized(axis, 1))}, {x}, axis={axis})",
                self.resized(axis, shape[axis] + 1),
            ),
        ]
        small = [choice for choice in choices if math.prod(choice[2]) < 2000]
        _, spell, self.shape = pick.choices(small, [choice[0] for choice in small])[0]
        self.x = f"v{len(self.lines)}"
        self.lines.append(f"  {self.x} = {spell()}")
        self.values.append((self.x, self.shape))

    def text(self):
        for _ in range(14):
            self.step()
        early = self.random.choice(self.values)[0]
        head, tail = f"graph main({', '.join(self.inputs)}) {{", f"  return {self.x}, z = {early}"
        return "\n".join([head, *self.lines, tail, "}"])


first = int(sys.argv[2]) if len(sys.argv) > 2 else 0
print("\n// -----\n".join(Graph(first + i).text() for i in range(int(sys.argv[1]))))
