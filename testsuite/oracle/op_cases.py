"""Each op of GIR in a small graph, beside the same computation in PyTorch."""

from dataclasses import dataclass, field

import torch
import torch.nn.functional as F

GIR_DTYPES = {torch.float16: "f16", torch.float32: "f32", torch.int32: "i32"}


@dataclass
class Case:
    """`operands` maps names to shapes or tensors; names that start with "w" are weights."""

    expression: str
    reference: object
    operands: dict = field(default_factory=dict)
    positive: bool = False
    host_only: bool = False

    def draw(self):
        tensors = {}
        for name, shape in self.operands.items():
            tensor = shape if torch.is_tensor(shape) else torch.randn(shape).half()
            tensors[name] = tensor.abs() + 0.25 if self.positive else tensor
        return tensors

    def expected(self, tensors):
        wide = (t.double() if t.is_floating_point() else t.long() for t in tensors.values())
        return self.reference(*wide)

    def compile(self, toolchain, tensors, block="kernel", flags=()):
        """Returns the model and its inputs. In a `weights` block every operand is a weight."""
        weights = {n: t for n, t in tensors.items() if n[0] == "w" or block == "weights"}
        inputs = {name: tensor for name, tensor in tensors.items() if name not in weights}
        types = {name: f"{GIR_DTYPES[t.dtype]}{list(t.shape)}" for name, t in tensors.items()}
        lines = [f"graph main({', '.join(f'{name}: {types[name]}' for name in inputs)}) {{"]
        lines += [f'{name} = weight("{name}", {types[name]})' for name in weights]
        lines += ["weights {" if block == "weights" else f"{block} body {{"]
        lines += [f"out = {self.expression}", "}", "return out", "}"]
        return toolchain.compile("\n".join(lines), *flags, weights=weights or None), inputs


def case(expression, reference, positive=False, host_only=False, **operands):
    return Case(expression, reference, operands, positive, host_only)


def attention(q, k, v, mask=None, causal=False):
    if causal and mask is not None:
        ahead = torch.ones(q.shape[2], k.shape[2], dtype=torch.bool).triu(1)
        mask, causal = mask.masked_fill(ahead, -torch.inf), False
    return F.scaled_dot_product_attention(q, k, v, mask, is_causal=causal, enable_gqa=True)


def over_channels(norm):
    return lambda x, *rest: norm(x.movedim(1, -1), [x.shape[1]], *rest, eps=1e-5).movedim(-1, 1)


X = (2, 5, 3, 37)
HEADS = (1, 6, 19, 16)
IDS = torch.tensor([[4, 0, 4], [2, 8, 1]], dtype=torch.int32)

UNARY = {
    "neg": torch.neg,
    "abs": torch.abs,
    "exp": torch.exp,
    "tanh": torch.tanh,
    "sigmoid": torch.sigmoid,
    "relu": torch.relu,
    "silu": F.silu,
    "erf": torch.erf,
    "gelu": F.gelu,
}
BINARY = ["add", "sub", "mul", "div", "pow", "maximum", "minimum"]
BROADCASTS = [(X, X), (X, (5, 1, 1)), ((37,), X), ((3, 1), (2, 1, 7)), ((), (4,))]
COMPARISONS = {"greater": torch.gt, "less": torch.lt, "equal": torch.eq}
REDUCTIONS = {"reduce_sum": torch.sum, "reduce_mean": torch.mean, "reduce_max": torch.amax}

# fmt: off
CASES = [
    *(case(f"{op}(x)", reference, x=X) for op, reference in UNARY.items()),
    *(case(f"{op}(x)", getattr(torch, op), positive=True, x=X) for op in ["log", "sqrt", "rsqrt"]),
    *(case(f"{op}(x)", getattr(torch, op), host_only=True, x=X) for op in ["sin", "cos"]),
    *(case(f"{op}(x, y)", getattr(torch, op), positive=op in ("div", "pow"), x=x, y=y)
      for op in BINARY for x, y in BROADCASTS),
    *(case(f"select({op}(relu(x), relu(y)), x, z)",
           lambda x, y, z, test=test: torch.where(test(x.relu(), y.relu()), x, z),
           x=X, y=(37,), z=(3, 1))
      for op, test in COMPARISONS.items()),
    *(case(f"{op}(x, axes={axes}, keep_dims={str(keep).lower()})",
           lambda x, reduce=reduce, axes=axes, keep=keep: reduce(x, axes, keep), positive=True, x=X)
      for op, reduce in REDUCTIONS.items()
      for axes, keep in [([1], True), ([-1], False), ([0, 2], False), ([0, 1, 2, 3], True)]),
    *(case(f"softmax(x, axis={axis})", lambda x, axis=axis: x.softmax(axis), x=X)
      for axis in [-1, 0, 1, 2]),

    case("1 - x / 4 * -w", lambda x, w: 1 - x / 4 * -w, x=X, w=(37,)),
    case("x + const([1, -2, 3], f16[3, 1])", lambda x: x + torch.tensor([[1], [-2], [3]]), x=X),
    case("x + cast(range(size=37), dtype=f16)", lambda x: x + torch.arange(37), x=X),
    case('gelu(x * 3, mode="tanh")', lambda x: F.gelu(x * 3, approximate="tanh"), x=X),
    case("clip(x, min=-0.5, max=1)", lambda x: x.clamp(-0.5, 1), x=X),
    case("cast(x * x, dtype=f32)", lambda x: x * x, x=X),
    case("cast(greater(x, 0), dtype=f16)", lambda x: x > 0, x=X),
    case("cast(x, dtype=i32)", torch.trunc, host_only=True, x=X),

    case("rms_norm(x)", over_channels(F.rms_norm), x=X),
    case("rms_norm(x * 500, w)", lambda x, w: over_channels(F.rms_norm)(x * 500, w),
         x=(1, 96, 1, 9), w=(96,)),
    case("rms_norm(x, g, axis=-1, eps=0.1)", lambda x, g: F.rms_norm(x, [37], g, 0.1),
         x=X, g=(37,)),
    case("layer_norm(x)", over_channels(F.layer_norm), x=(1, 96, 1, 9)),
    case("layer_norm(x, w, wb)", over_channels(F.layer_norm), x=(2, 96, 1, 9), w=(96,), wb=(96,)),
    case("layer_norm(x, g, axis=-1, eps=0.1)", lambda x, g: F.layer_norm(x, [37], g, eps=0.1),
         x=X, g=(37,)),

    case("conv(x, w)", lambda x, w: F.conv2d(x, w[..., None, None]), x=(1, 70, 1, 45), w=(51, 70)),
    case("conv(x, k, b)", lambda x, k, b: F.conv2d(x, k[..., None, None], b),
         x=X, k=(7, 5), b=(7,)),
    case("conv(x, w, wb)", F.conv2d, x=(2, 3, 9, 11), w=(4, 3, 3, 2), wb=(4,)),
    case("conv(x, w, strides=[2, 3], pad=[1, 0, 2, 3])",
         lambda x, w: F.conv2d(F.pad(x, [2, 3, 1, 0]), w, stride=(2, 3)),
         x=(1, 3, 9, 11), w=(4, 3, 3, 3)),
    case("conv(x, w, dilations=[2, 1], groups=3)",
         lambda x, w: F.conv2d(x, w, dilation=(2, 1), groups=3), x=(1, 6, 9, 11), w=(9, 2, 2, 3)),
    case("conv(x, w, groups=6)", lambda x, w: F.conv2d(x, w, groups=6),
         x=(1, 6, 1, 40), w=(6, 1, 1, 4)),
    case("conv(concat(x, y, axis=1), w)",
         lambda x, y, w: F.conv2d(torch.cat([x, y], 1), w[..., None, None]),
         x=(1, 8, 1, 9), y=(1, 5, 1, 9), w=(6, 13)),
    case("conv_transpose(x, w, wb)", F.conv_transpose2d, x=(2, 3, 5, 7), w=(3, 4, 3, 2), wb=(4,)),
    case("conv_transpose(x, w, strides=[2, 3], pad=[1, 0, 2, 1])",
         lambda x, w: F.conv_transpose2d(x, w, stride=(2, 3))[..., 1:, 2:-1],
         x=(1, 3, 5, 7), w=(3, 4, 3, 3)),
    case("conv_transpose(x, w, dilations=[2, 1], groups=3)",
         lambda x, w: F.conv_transpose2d(x, w, dilation=(2, 1), groups=3),
         x=(1, 6, 5, 7), w=(6, 2, 2, 3)),

    *(case("matmul(x, y)", torch.matmul, x=x, y=y)
      for x, y in [((13, 70), (70, 35)), ((2, 1, 5, 9), (3, 9, 4)), ((9,), (2, 9, 4)),
                   ((5, 9), (9,))]),
    case("matmul(x, w)", torch.matmul, x=(2, 13, 70), w=(70, 35)),
    case("matmul(w, x)", torch.matmul, w=(13, 70), x=(70, 35)),
    case("matmul(x, y, transpose_x=true)", lambda x, y: x.mT @ y, x=(2, 9, 5), y=(2, 9, 4)),
    case("matmul(x, w, transpose_y=true)", lambda x, w: x @ w.mT, x=(2, 5, 9), w=(4, 9)),
    case("matmul(x, y, transpose_x=true, transpose_y=true)", lambda x, y: x.mT @ y.mT,
         x=(9, 5), y=(4, 9)),
    case("linear(x, w, wb)", F.linear, x=(2, 7, 33), w=(10, 33), wb=(10,)),
    case("linear(x, k)", F.linear, x=(33,), k=(10, 33)),

    case("sdpa(q, k, v)", attention, q=HEADS, k=(1, 6, 11, 16), v=(1, 6, 11, 16)),
    case("sdpa(q, k, v, m)", attention, q=HEADS, k=HEADS, v=HEADS, m=(19, 19)),
    case("sdpa(q, k, v, causal=true)", lambda q, k, v: attention(q, k, v, causal=True),
         q=HEADS, k=(1, 2, 19, 16), v=(1, 2, 19, 16)),
    case("sdpa(q, k, v, m, causal=true)", lambda *operands: attention(*operands, causal=True),
         q=(2, 6, 19, 16), k=(2, 3, 19, 16), v=(2, 3, 19, 16), m=(2, 6, 19, 19)),

    case("reshape(x, shape=[10, -1])", lambda x: x.reshape(10, -1), x=X),
    case("transpose(x)", torch.t, x=(5, 37)),
    case("transpose(x, perm=[3, 0, 2, 1])", lambda x: x.permute(3, 0, 2, 1), x=X),
    case("tile(x, reps=[1, 2, 1, 3])", lambda x: x.repeat(1, 2, 1, 3), x=X),
    case("pad(x, pad=[1, 0, 2, 3], value=-2)", lambda x: F.pad(x, [2, 3, 1, 0], value=-2), x=X),
    case("pad(x, pad=[0, 1, 2, 1, 0, 0, 0, 0])", lambda x: F.pad(x, [0] * 4 + [2, 1, 0, 1]), x=X),
    case("slice(x, axis=1, start=1, size=3)", lambda x: x[:, 1:4], x=X),
    case("slice(x, axis=-1, start=5, size=30)", lambda x: x[..., 5:35], x=X),
    *(case(f"concat(x, y, x, axis={axis})", lambda x, y, axis=axis: torch.cat([x, y, x], axis),
           x=X, y=X) for axis in [1, -1]),
    *(case(f"softmax(concat(x, y, axis={axis}), axis={axis})",
           lambda x, y, axis=axis: torch.cat([x, y], axis).softmax(axis), x=X, y=X)
      for axis in range(4)),
    case("gather(w, ids)", lambda w, ids: w[ids], host_only=True, w=(9, 6), ids=IDS),
    case("gather(x, ids, axis=1)", lambda x, ids: x[:, ids], host_only=True, x=(2, 9, 3), ids=IDS),
    case("scatter_add(x, ids, u)", lambda x, ids, u: x.index_put([ids], u, accumulate=True),
         host_only=True, x=(9, 6), ids=IDS, u=(2, 3, 6)),
    case("scatter_add(x, ids, u, axis=1)",
         lambda x, ids, u: x.index_add(1, ids.flatten(), u.flatten(1, 2)),
         host_only=True, x=(2, 9, 3), ids=IDS, u=(2, 2, 3, 3)),
]
# fmt: on
