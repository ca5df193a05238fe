"""GIR sources of several shapes, each with about as many ops as is asked for."""

import random
from collections.abc import Callable, Iterator

TYPE = "f16[1, 64, 1, 32]"

# An op's name and its operands. Value 0 is the input, and value n is the result of op n.
Op = tuple[str, list[int]]


def chain_ops(count: int) -> Iterator[Op]:
    """Each op reads the one before it, so that none is dead, a repeat, or neutral."""
    choose = random.Random(0)
    for last in range(count):
        if last == 0 or choose.random() < 0.25:
            yield "tanh", [last]
        else:
            earlier = max(0, last - choose.randint(3, 16))
            yield choose.choice(["add", "sub", "mul"]), [last, earlier]


def chain(count: int) -> Iterator[str]:
    yield f"graph main(v0: {TYPE}) {{"
    for number, (name, operands) in enumerate(chain_ops(count), 1):
        yield f"  v{number}: {TYPE} = {name}({', '.join(f'v{value}' for value in operands)})"
    yield f"  return y = v{count}\n}}"


def chain_in_mlir(count: int) -> Iterator[str]:
    tensor = "tensor<1x64x1x32xf16>"
    names = {"add": "arith.addf", "sub": "arith.subf", "mul": "arith.mulf", "tanh": "math.tanh"}
    yield f"func.func @main(%v0: {tensor}) -> {tensor} {{"
    for number, (name, operands) in enumerate(chain_ops(count), 1):
        arguments = ", ".join(f"%v{value}" for value in operands)
        yield f"  %v{number} = {names[name]} {arguments} : {tensor}"
    yield f"  return %v{count} : {tensor}\n}}"


def fan(count: int) -> Iterator[str]:
    """One value with very many readers, each with a constant of its own."""
    yield f"""graph main(x: {TYPE}) {{
      y = x
      for i in 0..{count // 3} {{ y = maximum(y, clip(x, min=-i, max=i) * x) }}
      return y
    }}"""


def kernels(count: int) -> Iterator[str]:
    """Many small programs, so ports and the manifest make up most of the work."""
    yield f"""graph main(x: {TYPE}) {{
      for i in 0..{count // 10} {{
        kernel {{ for j in 0..5 {{ x = tanh(x) + x }} }}
      }}
      return x
    }}"""


def stack(count: int) -> Iterator[str]:
    """Layers of norms, convs and attention in PyTorch's layout. Each has 25 ops and 8 weights."""
    yield f"""func dense(x, name, outputs) {{
      return linear(x, weight(name, f16[outputs, shape(x)[2]], init=normal(0.02)))
    }}
    func norm(x, name) {{ return layer_norm(x, weight(name, f16[16], init=ones), axis=2) }}
    func heads(x) {{ return transpose(reshape(x, shape=[1, 32, 2, 8]), perm=[0, 2, 1, 3]) }}
    graph main(x: f16[1, 32, 16]) {{
      for i in 0..{count // 25} {{
        h = norm(x, "{{i}}.norm1")
        q, k = heads(dense(h, "{{i}}.q", 16)), heads(dense(h, "{{i}}.k", 16))
        a = transpose(sdpa(q, k, heads(dense(h, "{{i}}.v", 16))), perm=[0, 2, 1, 3])
        x = x + dense(reshape(a, shape=[1, 32, 16]), "{{i}}.out", 16)
        h = reshape(transpose(norm(x, "{{i}}.norm2"), perm=[0, 2, 1]), shape=[1, 16, 1, 32])
        h = conv(h, weight("{{i}}.conv", f16[16, 16, 1, 3], init=normal(0.02)), pad=[0, 0, 1, 1])
        h = transpose(reshape(gelu(h), shape=[1, 16, 32]), perm=[0, 2, 1])
        x = x + dense(h, "{{i}}.down", 16)
      }}
      return x
    }}"""


SHAPES: dict[str, Callable[[int], Iterator[str]]] = {
    shape.__name__: shape for shape in (chain, fan, kernels, stack)
}
