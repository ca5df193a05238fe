"""Each op of GIR in a small graph, beside the same computation in PyTorch."""

import math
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
    differentiable: bool = True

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


def case(expression, reference, positive=False, host_only=False, differentiable=True, **operands):
    return Case(expression, reference, operands, positive, host_only, differentiable)


def on_host(expression, reference, **rest):
    return case(expression, reference, host_only=True, **rest)


def flat(expression, reference, **rest):
    """A case whose result has no gradient."""
    return case(expression, reference, differentiable=False, **rest)


def ids_below(limit, *shape):
    return torch.randint(limit, shape, generator=torch.Generator().manual_seed(1)).int()


def distinct(*shape):
    """No two elements are equal, so that no result depends on how ties are broken."""
    order = torch.randperm(math.prod(shape), generator=torch.Generator().manual_seed(1))
    return (order.reshape(shape) / 64 - 3).half()


def recurrent(layer, reverse=False):
    """The outputs of one of PyTorch's layers, and then its last states."""

    def run(x, w, r, bias, *states):
        module = layer(w.shape[1], r.shape[1]).double()
        biases = bias.chunk(2) if layer is torch.nn.GRU else (bias, torch.zeros_like(bias))
        names = [name for name, _ in module.named_parameters()]
        first = tuple(state[None] for state in states)
        arguments = (x.flip(0) if reverse else x, first[0] if len(first) == 1 else first or None)
        y, last = torch.func.functional_call(
            module, dict(zip(names, (w, r, *biases), strict=True)), arguments
        )
        lasts = last if isinstance(last, tuple) else [last]
        return torch.cat([y.flip(0) if reverse else y, *lasts])

    return run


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
    "floor": torch.floor,
    "ceil": torch.ceil,
    "round": torch.round,
    "sign": torch.sign,
    "leaky_relu": F.leaky_relu,
    "elu": F.elu,
    "softplus": F.softplus,
    "softsign": F.softsign,
    "hard_sigmoid": F.hardsigmoid,
    "hard_swish": F.hardswish,
}
BINARY = ["add", "sub", "mul", "div", "pow", "maximum", "minimum"]
BROADCASTS = [(X, X), (X, (5, 1, 1)), ((37,), X), ((3, 1), (2, 1, 7)), ((), (4,))]
COMPARISONS = {
    "greater": torch.gt,
    "less": torch.lt,
    "equal": torch.eq,
    "greater_equal": torch.ge,
    "less_equal": torch.le,
    "not_equal": torch.ne,
}
REDUCTIONS = {
    "reduce_sum": torch.sum,
    "reduce_mean": torch.mean,
    "reduce_max": torch.amax,
    "reduce_min": torch.amin,
}
DIVISIONS = {
    "floor_div": lambda x, y: torch.div(x, y, rounding_mode="floor"),
    "trunc_div": lambda x, y: torch.div(x, y, rounding_mode="trunc"),
    "mod": torch.remainder,
    "fmod": torch.fmod,
}
DIVISORS = torch.tensor([[0.5], [-0.25], [2]]).half()
IMAGE = (2, 3, 9, 11)
STEPS = (6, 2, 5)

# fmt: off
CASES = [
    *(case(f"{op}(x)", reference, x=X) for op, reference in UNARY.items()),
    *(case(f"{op}(x)", getattr(torch, op), positive=True, x=X) for op in ["log", "sqrt", "rsqrt"]),
    *(case(f"{op}(x)", getattr(torch, op), host_only=True, x=X)
      for op in ["sin", "cos", "atan", "sinh", "cosh", "asinh"]),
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
    case("clip(x, min=0.5, max=0.5) * x", lambda x: x / 2, x=X),
    case("select(x > 0, 3, -2) * x", lambda x: torch.where(x > 0, 3, -2) * x, x=X),
    case("cast(x * x, dtype=f32)", lambda x: x * x, x=X),
    flat("cast(greater(x, 0), dtype=f16)", lambda x: x > 0, x=X),
    flat("cast(x, dtype=i32)", torch.trunc, host_only=True, x=X),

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

    *(on_host(f"{op}(x / 8)", lambda x, op=op: getattr(torch, op)(x / 8), x=X)
      for op in ["tan", "asin", "acos", "atanh"]),
    on_host("acosh(x + 1)", lambda x: torch.acosh(x + 1), positive=True, x=X),
    *(case(f"{op}(x, y)", reference, host_only="mod" in op, differentiable="mod" in op,
           x=X, y=DIVISORS)
      for op, reference in DIVISIONS.items()),
    *(flat(f"cast(logical_{op}(x > 0, y > 0), dtype=f16)",
           lambda x, y, op=op: getattr(torch, f"logical_{op}")(x > 0, y > 0), x=X, y=(37,))
      for op in ["and", "or", "xor"]),
    case("x * logical_not(x > 1)", lambda x: x * ~(x > 1), x=X),
    case("prelu(x, reshape(w, shape=[5, 1, 1]))", F.prelu, x=X, w=(5,)),
    case("thresholded_relu(x, alpha=0.3)", lambda x: F.threshold(x, 0.3, 0), x=X),
    on_host("reduce_prod(x, axes=[2])", lambda x: x.prod(2, keepdim=True), x=X),
    *(case(f"log_softmax(x, axis={axis})", lambda x, axis=axis: x.log_softmax(axis), x=X)
      for axis in [1, -1]),
    on_host("cumsum(x, axis=1)", lambda x: x.cumsum(1), x=X),
    on_host("cumsum(x, exclusive=true, reverse=true)", lambda x: x.flip(-1).cumsum(-1).flip(-1) - x,
            x=X),
    flat("argmax(x, axis=1)", lambda x: x.argmax(1, keepdim=True), host_only=True, x=X),
    flat("argmin(x, keep_dims=false)", lambda x: x.argmin(-1), host_only=True, x=X),
    flat("arg_top_k(x, k=4, axis=2, largest=false)", lambda x: x.topk(4, 2, False).indices,
         host_only=True, x=distinct(*IMAGE)),
    on_host("[top_k(x, k=7)][0]", lambda x: x.topk(7).values, x=distinct(*IMAGE)),

    case("batch_norm(x, wm, wv, wg, wb)",
         lambda x, m, v, g, b: ((x.mT - m) / (v + 1e-5).sqrt() * g + b).mT, positive=True,
         x=(2, 5, 37), wm=(5,), wv=(5,), wg=(5,), wb=(5,)),
    case("group_norm(x, w, wb, groups=2)", lambda x, w, b: F.group_norm(x, 2, w, b),
         x=(2, 6, 5, 7), w=(6,), wb=(6,)),
    case("instance_norm(x, w, wb)", lambda x, w, b: F.instance_norm(x, weight=w, bias=b),
         x=X, w=(5,), wb=(5,)),

    case("max_pool(x, window=[3, 3], strides=[2, 2], pad=[1, 1, 1, 1])",
         lambda x: F.max_pool2d(x, 3, 2, 1), x=distinct(*IMAGE)),
    case("max_pool(x, window=[2, 3], dilations=[2, 1], ceil_mode=true)",
         lambda x: F.max_pool2d(x, (2, 3), dilation=(2, 1), ceil_mode=True), x=distinct(*IMAGE)),
    case("max_pool(x, window=[20], strides=[3])", lambda x: F.max_pool1d(x, 20, 3),
         x=distinct(2, 3, 50)),
    flat("argmax_pool(x, window=[2, 2])", lambda x: F.max_pool2d(x, 2, return_indices=True)[1],
         host_only=True, x=distinct(*IMAGE)),
    *(case(f"avg_pool(x, window=[3, 3], strides=[3, 2], pad=[1, 1, 1, 1], ceil_mode={ceil}, "
           f"count_pad={count})",
           lambda x, c=ceil, p=count: F.avg_pool2d(x, 3, (3, 2), 1, bool(c), bool(p)),
           x=(2, 3, 8, 10)) for ceil in (0, 1) for count in (0, 1)),
    case("avg_pool(x)", lambda x: F.adaptive_avg_pool2d(x, 1), x=X),
    case("avg_pool(x, window=[2, 3, 2])", lambda x: F.avg_pool3d(x, (2, 3, 2)), x=(1, 2, 4, 7, 6)),

    *(case(f"resize(x, sizes={size}, {attributes})",
           lambda x, size=size, options=options: F.interpolate(x, size, **options), x=IMAGE)
      for size in ([18, 22], [4, 17])
      for attributes, options in [
          ('coordinates="asymmetric", rounding="down"', {"mode": "nearest"}),
          ('mode="nearest"', {"mode": "nearest-exact"}),
          ('mode="linear"', {"mode": "bilinear"}),
          ('mode="linear", coordinates="align_corners"',
           {"mode": "bilinear", "align_corners": True}),
          ('mode="cubic"', {"mode": "bicubic"}),
          ('mode="cubic", cubic_a=-0.5, antialias=true, exclude_outside=true',
           {"mode": "bicubic", "antialias": True})]),
    case('resize(x, sizes=[15, 18], scale_h=1.7, scale_w=1.7, mode="linear")',
         lambda x: F.interpolate(x, scale_factor=1.7, mode="bilinear"), x=IMAGE),
    *(on_host(f'grid_sample(x, g, mode="{mode}", padding="{padding}", align_corners={corners})',
              lambda x, g, mode=theirs, padding=padding, corners=corners:
                  F.grid_sample(x, g, mode, padding, bool(corners)), x=IMAGE, g=(2, 4, 5, 2))
      for mode, theirs in [("nearest", "nearest"), ("linear", "bilinear"), ("cubic", "bicubic")]
      for padding, corners in [("zeros", 0), ("border", 1), ("reflection", 0), ("reflection", 1)]),
    on_host("grid_sample(x, g / 2)", lambda x, g: F.grid_sample(x, g / 2, align_corners=False),
            x=(1, 2, 3, 4, 5), g=(1, 2, 3, 2, 3)),

    case("conv(x, w, wb, strides=2, pad=[1, 1])", lambda x, w, b: F.conv1d(x, w, b, 2, 1),
         x=(2, 3, 20), w=(4, 3, 3), wb=(4,)),
    case("conv_transpose(x, w, wb, strides=3, output_padding=2)",
         lambda x, w, b: F.conv_transpose1d(x, w, b, 3, 0, 2), x=(2, 3, 7), w=(3, 4, 3), wb=(4,)),
    on_host("conv3d(x, w, wb, strides=[2, 1, 2], pad=[1, 1, 0, 0, 1, 1])",
            lambda x, w, b: F.conv3d(x, w, b, (2, 1, 2), (1, 0, 1)),
            x=(2, 2, 5, 4, 5), w=(3, 2, 3, 2, 2), wb=(3,)),
    on_host("conv3d_transpose(x, w, strides=[2, 1, 2])",
            lambda x, w: F.conv_transpose3d(x, w, stride=(2, 1, 2)),
            x=(1, 2, 3, 4, 3), w=(2, 3, 3, 2, 2)),
    case("sdpa(q, k, v, m > 0, scale=0.4)",
         lambda q, k, v, m: F.scaled_dot_product_attention(q, k, v, m > 0, scale=0.4),
         q=HEADS, k=HEADS, v=HEADS, m=(19, 19)),

    case("x[1, -4:-1, ..., 30:2:-3]", lambda x: x[1, -4:-1, :, 3:31:3].flip(-1), x=X),
    case("strided_slice(x, axis=1, start=0, size=3, step=2)", lambda x: x[:, ::2], x=X),
    *(case(f'pad_border(x, pad=[2, 1, 0, 3], mode="{mode}")',
           lambda x, theirs=theirs: F.pad(x, [0, 3, 2, 1], theirs), x=X)
      for mode, theirs in [("reflect", "reflect"), ("edge", "replicate"), ("wrap", "circular")]),
    on_host("gather_along_axis(x, ids - 9, axis=1)", lambda x, ids: x.gather(1, ids),
            x=(3, 9), ids=IDS),
    on_host("gather_nd(x, ids)", lambda x, ids: x[ids[..., 0], ids[..., 1]],
            x=(4, 4, 3), ids=ids_below(4, 2, 3, 2)),
    on_host("gather_nd(x, ids, batch_dims=1)", lambda x, ids: x[[[0], [1]], ids[..., 0]],
            x=(2, 4, 3), ids=ids_below(4, 2, 3, 1)),
    on_host("scatter(x, ids, u, axis=1)", lambda x, ids, u: x.index_copy(1, ids, u),
            x=(2, 9, 3), ids=IDS[1], u=(2, 3, 3)),
    *(on_host(f'scatter_along_axis(x, ids, u, axis=1, mode="{mode}")',
              lambda x, ids, u, theirs=theirs: x.scatter_reduce(1, ids, u, theirs),
              x=(3, 9), ids=IDS, u=(2, 3))
      for mode, theirs in [("add", "sum"), ("mul", "prod"), ("min", "amin"), ("max", "amax")]),
    on_host('scatter_nd(x, ids, u, mode="add")',
            lambda x, ids, u: x.index_put([ids[:, 0], ids[:, 1]], u, accumulate=True),
            x=(3, 3, 4), ids=ids_below(3, 7, 2), u=(7, 4)),

    on_host("lstm(x, w, wr, wb, h, c)", recurrent(torch.nn.LSTM),
            x=STEPS, w=(12, 5), wr=(12, 3), wb=(12,), h=(2, 3), c=(2, 3)),
    on_host("lstm(x, w, wr, wb, reverse=true)", recurrent(torch.nn.LSTM, reverse=True),
            x=STEPS, w=(12, 5), wr=(12, 3), wb=(12,)),
    on_host("gru(x, w, wr, wb, h)", recurrent(torch.nn.GRU),
            x=STEPS, w=(9, 5), wr=(9, 3), wb=(18,), h=(2, 3)),
    on_host("rnn(x, w, wr, wb, h)", recurrent(torch.nn.RNN),
            x=STEPS, w=(3, 5), wr=(3, 3), wb=(3,), h=(2, 3)),
]
# fmt: on
