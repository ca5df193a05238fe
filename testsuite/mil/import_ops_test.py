# RUN: rm -rf %t && %python %s %t
"""What each imported op computes, on values worked out from MIL's definitions.

The program runs as it stands, and again after repair on both sim and cpu.
"""

import math
import sys
from pathlib import Path

import foreign_mil
from tensors import Tensor, assert_close

X = [-2.5, -1.0, 0.5, 1.5, 2.5, 4.0]


def f16(shape, *values):
    return Tensor("f16", shape, list(values))


def i32(shape, *values):
    return Tensor("i32", shape, list(values))


def each(formula):
    return f16([2, 3], *map(formula, X))


def truth(formula):
    return Tensor("bool", [2, 3], list(map(formula, X)))


main = foreign_mil.Function(
    x=f16([2, 3], *X), image=f16([1, 1, 2, 4], *range(1, 9)), row=f16([1, 1, 5], 1, 2, 3, 4, 5)
)
expected = {}


def case(op, *results, attributes=None, **arguments):
    """Adds a statement whose results are returned and compared, and names the first."""
    named = {f"{op}_{len(expected) + i}": result for i, result in enumerate(results)}
    main.op(op, named, attributes, **arguments)
    expected.update(named)
    return "%" + next(iter(named))


def elementwise():
    x = {"x": "%x"}
    case("floor", each(math.floor), **x)
    case("ceil", each(math.ceil), **x)
    case("round", each(round), **x)
    case("sign", each(lambda v: math.copysign(1, v)), **x)
    case("square", each(lambda v: v * v), **x)
    case("exp2", each(lambda v: 2**v), **x)
    case("inverse", each(lambda v: 1 / (v + 3)), epsilon=3.0, **x)
    case("rsqrt", each(lambda v: (v + 3) ** -0.5), epsilon=3.0, **x)
    case("log", each(lambda v: math.log(v + 3)), epsilon=3.0, **x)
    case("floor_div", each(lambda v: v // 2), y=2.0, **x)
    case("mod", each(lambda v: v % 2), y=2.0, **x)
    case("leaky_relu", each(lambda v: max(v, v / 4)), alpha=0.25, **x)
    case("elu", each(lambda v: v if v > 0 else 2 * math.expm1(v)), alpha=2.0, **x)
    case("softplus", each(lambda v: math.log1p(math.exp(v))), **x)
    case("softsign", each(lambda v: v / (1 + abs(v))), **x)
    case("sigmoid_hard", each(lambda v: min(max(v / 4 + 0.5, 0), 1)), alpha=0.25, beta=0.5, **x)
    low = case("less_equal", truth(lambda v: v <= 1.5), y=1.5, **x)
    high = case("greater_equal", truth(lambda v: v >= -1), y=-1.0, **x)
    both = case("logical_and", truth(lambda v: -1 <= v <= 1.5), x=low, y=high)
    case("select", each(lambda v: v if -1 <= v <= 1.5 else 9), cond=both, a="%x", b=9.0)


def reductions():
    rows = {"x": "%x", "axes": [1], "keep_dims": False}
    case("reduce_min", f16([2], -2.5, 1.5), **rows)
    case("reduce_prod", f16([2], 1.25, 15), **rows)
    case("reduce_l2_norm", f16([2], 7.5**0.5, 24.5**0.5), **rows)
    case("reduce_log_sum_exp", f16([2], 0.7413, 4.2664), **rows)
    case("reduce_argmax", i32([2], 2, 2), x="%x", axis=-1)
    case("reduce_argmin", i32([1, 3], 0, 0, 0), x="%x", axis=0, keep_dims=True)
    case(
        "cumsum", f16([2, 3], -0.5, 0.5, 0, 6.5, 4, 0), x="%x", axis=1, exclusive=True, reverse=True
    )
    normed = [(v - 4.5) / 5.25**0.5 + 1 for v in range(1, 9)]
    ones = f16([2, 4], *[1] * 8)
    case("layer_norm", f16([1, 1, 2, 4], *normed), x="%image", axes=[-2, -1], beta=ones)


def layout():
    whole = {"x": "%row", "begin": [0, 0, 0], "end": [1, 1, 5]}
    case("slice_by_index", f16([1, 1, 3], 1, 3, 5), stride=[1, 1, 2], **whole)
    masks = {"begin_mask": [True] * 3, "end_mask": [True] * 3}
    case("slice_by_index", f16([1, 1, 2], 5, 2), stride=[1, 1, -3], **whole, **masks)
    squeeze = [True, False]
    case(
        "slice_by_index",
        f16([2], 1.5, 2.5),
        x="%x",
        begin=[-1, 0],
        end=[0, -1],
        squeeze_mask=squeeze,
    )
    case("slice_by_size", f16([1, 2], 2.5, 4), x="%x", begin=[1, -2], size=[1, -1])
    update = {"update": f16([1, 2], 7, 8), "begin": [1, 0], "end": [2, 2]}
    case("slice_update", f16([2, 3], -2.5, -1, 0.5, 7, 8, 4), x="%x", **update)
    case(
        "split", f16([1, 1, 2], 1, 2), f16([1, 1, 3], 3, 4, 5), x="%row", axis=2, split_sizes=[2, 3]
    )
    back = case("reverse", f16([1, 1, 5], 5, 4, 3, 2, 1), x="%row")
    woven = f16([1, 1, 10], 1, 5, 2, 4, 3, 3, 4, 2, 5, 1)
    case("concat", woven, values=("%row", back), axis=-1, interleave=True)
    case("stack", f16([1, 1, 5, 2], *woven.values), values=("%row", back), axis=-1)
    case("pad", f16([1, 1, 8], 3, 2, 1, 2, 3, 4, 5, 4), x="%row", pad=[2, 1], mode="reflect")
    case("pad", f16([1, 1, 8], 1, 1, 1, 2, 3, 4, 5, 5), x="%row", pad=[2, 1], mode="replicate")
    deep = case(
        "pixel_unshuffle", f16([1, 4, 1, 2], 1, 3, 2, 4, 5, 7, 6, 8), x="%image", downscale_factor=2
    )
    case("pixel_shuffle", main.inputs["image"], x=deep, upscale_factor=2)


def six_axes():
    wide = case(
        "reshape", f16([1, 1, 2, 2, 1, 2], *range(1, 9)), x="%image", shape=[1, 1, 2, 2, 1, 2]
    )
    turned = f16([2, 1, 2, 2, 1, 1], 1, 5, 3, 7, 2, 6, 4, 8)
    case("transpose", turned, x=wide, perm=[5, 4, 3, 2, 1, 0])


def shapes_fold():
    shape = case("shape", i32([2], 2, 3), x="%x")
    width = case("gather", i32([], 3), x=shape, indices=-1, axis=0)
    doubled = case("mul", i32([], 6), x=width, y=2)
    target = case("concat", i32([2], 6, -1), values=(doubled, -1), axis=0)
    case("reshape", f16([6, 1], *X), x="%x", shape=target)
    case("fill", f16([2, 3], *[7] * 6), shape=shape, value=7.0)
    case("range_1d", i32([3], 1, 3, 5), start=1, end=doubled, step=2)


def windows():
    taps = {"x": "%row", "weight": f16([1, 1, 2], 1, 10)}
    case("conv", f16([1, 1, 3], 21, 43, 5), strides=[2], pad_type="same", **taps)
    case("conv", f16([1, 1, 3], 10, 32, 54), strides=[2], pad_type="same_lower", **taps)
    case("conv", f16([1, 1, 3], 31.5, 42.5, 53.5), dilations=[2], bias=f16([1], 0.5), **taps)
    spread = f16([1, 1, 8], 10, 2, 20, 3, 30, 4, 40, 5)
    case("conv_transpose", spread, strides=[2], pad_type="custom", pad=[1, 1], **taps)
    pool = {"kernel_sizes": [2, 2], "strides": [2, 2], "pad_type": "valid"}
    case("max_pool", f16([1, 1, 1, 2], 6, 8), x="%image", **pool)
    edge = {"kernel_sizes": [3], "pad_type": "same", "exclude_padding_from_average": True}
    case("avg_pool", f16([1, 1, 5], 1.5, 2, 3, 4, 4.5), x="%row", **edge)


def compressed():
    data = Tensor("int8", [2, 2], [-128, 4, 6, 127])
    affine = {"quantized_data": data, "zero_point": Tensor("int8", [], [2]), "axis": 0}
    affine["scale"] = f16([2], 0.5, 2)
    case("constexpr_affine_dequantize", f16([2, 2], -65, 1, 8, 250), attributes=affine)
    nibbles = Tensor("int4", [1, 4], [-8, 7, 1, 2])
    blocks = {
        "data": nibbles,
        "scale": f16([1, 2], 1, 10),
        "offset": Tensor("int4", [1, 2], [0, 1]),
    }
    case("constexpr_blockwise_shift_scale", f16([1, 4], -8, 7, 0, 10), **blocks)

    five = Tensor("uint32", [1], [5])
    packed = {"indices": Tensor("uint8", [2], [0b00011011, 0b10]), "lut": f16([4], 5, 6, 7, 8)}
    case("constexpr_lut_to_dense", f16([5], 8, 7, 6, 5, 7), attributes={"shape": five, **packed})
    bits = Tensor("uint1", [2, 2], [0, 1, 1, 0])
    grouped = f16([2, 1, 2, 1], 1, 2, 3, 4)
    case("constexpr_lut_to_dense", f16([2, 2], 1, 2, 4, 3), indices=bits, lut=grouped)
    vectors = {"indices": bits, "lut": f16([1, 1, 2, 2], 1, 2, 3, 4), "vector_axis": 0}
    case("constexpr_lut_to_dense", f16([4, 2], 1, 3, 2, 4, 3, 1, 4, 2), **vectors)

    sparse = {
        "nonzero_data": f16([2], 3, 4),
        "mask": Tensor("uint8", [1], [0b10010]),
        "shape": five,
    }
    case("constexpr_sparse_to_dense", f16([5], 0, 3, 0, 0, 4), attributes=sparse)
    case(
        "constexpr_sparse_to_dense", f16([2, 2], 0, 3, 4, 0), nonzero_data=f16([2], 3, 4), mask=bits
    )

    grid = {"scale": 1.0, "zero_point": Tensor("uint8", [], [1])}
    main.op(
        "quantize",
        {"q": Tensor("uint8", [2, 3], [])},
        returned=False,
        input="%x",
        output_dtype="uint8",
        **grid,
    )
    case("dequantize", f16([2, 3], -1, -1, 0, 2, 2, 4), input="%q", **grid)


for family in (elementwise, reductions, layout, six_axes, shapes_fold, windows, compressed):
    family()
folder = Path(sys.argv[1])
inputs = main.write(folder)
fixed = foreign_mil.repair(folder / "model.mil")
for model, backend in ((folder / "model.mil", "cpu"), (fixed, "cpu"), (fixed, "sim")):
    outputs = foreign_mil.run(model, backend, inputs)
    for name, wanted in expected.items():
        print(model, backend, name)
        assert_close(outputs[name], wanted, rtol=3e-3, atol=2e-3)
