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
    x=f16([2, 3], *X),
    image=f16([1, 1, 2, 4], *range(1, 9)),
    row=f16([1, 1, 5], 1, 2, 3, 4, 5),
    corner=i32([2], 1, -2),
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


def lookups():
    ids = i32([2, 2], 2, 0, -1, 1)
    case("gather_along_axis", f16([2, 2], 0.5, -2.5, 4, 2.5), x="%x", indices=ids, axis=1)
    case("gather", f16([2, 2], 0.5, -2.5, 4, 2.5), x="%x", indices=ids, axis=1, batch_dims=1)
    rows = i32([2, 2], 1, 2, 0, 1)
    case("gather_nd", f16([2], 4, -1), x="%x", indices=rows)
    into = {"data": "%x", "indices": [2, 0], "updates": f16([2, 2], 2, 4, 8, 16), "axis": 1}
    case("scatter", f16([2, 3], 4, -1, 2, 16, 2.5, 8), mode="update", **into)
    case("scatter", f16([2, 3], -6.5, -1, -1.5, -14.5, 2.5, -4), mode="sub", **into)
    case("scatter", f16([2, 3], -0.625, -1, 0.25, 1.5 / 16, 2.5, 0.5), mode="div", **into)
    case(
        "scatter_along_axis",
        f16([2, 3], 4, -1, 2, 1.5, 16, 8),
        mode="max",
        **{**into, "indices": ids},
    )
    case(
        "scatter_nd",
        f16([2, 3], -2.5, 7, 0.5, 1.5, 2.5, 13),
        data="%x",
        indices=rows,
        updates=[9.0, 8.0],
    )
    case("topk", f16([2, 2], 0.5, -1, 4, 2.5), i32([2, 2], 2, 1, 2, 1), x="%x", k=2)
    case(
        "one_hot",
        f16([3, 2], 0, 5, 0, 0, 5, 0),
        indices=[2, 0],
        one_hot_vector_size=3,
        axis=0,
        on_value=5.0,
        off_value=0.0,
    )
    case("band_part", f16([2, 3], -2.5, -1, 0, 0, 2.5, 4), x="%x", lower=0, upper=1)
    case("sliding_windows", f16([1, 1, 2, 3], 1, 2, 3, 3, 4, 5), x="%row", axis=2, size=3, stride=2)
    case(
        "reverse_sequence",
        f16([2, 3], -1, -2.5, 0.5, 4, 2.5, 1.5),
        x="%x",
        lengths=[2, 3],
        seq_axis=1,
    )


def moving_slices():
    """Their bounds are inputs."""
    case("slice_by_size", f16([1, 2], 2.5, 4), x="%x", begin="%corner", size=[1, 2])
    bounds = {"begin": "%corner", "end": [2, 3]}
    case("slice_by_index", f16([2], 2.5, 4), x="%x", squeeze_mask=[True, False], **bounds)
    case(
        "slice_update",
        f16([2, 3], -2.5, -1, 0.5, 1.5, 7, 8),
        x="%x",
        update=f16([1, 2], 7, 8),
        **bounds,
    )
    apart = {"begin": [0, 0, 0], "end": [1, 1, 5], "stride": [1, 1, 4]}
    case(
        "slice_update",
        f16([1, 1, 5], 7, 2, 3, 4, 8),
        x="%row",
        update=f16([1, 1, 2], 7, 8),
        **apart,
    )


def images():
    pair = case("crop", f16([1, 1, 1, 2], 2, 3), x="%image", crop_height=[0, 1], crop_width=[1, 1])
    for mode, places in {
        "DEFAULT": [0, 0.4, 0.8, 1, 1],
        "STRICT_ALIGN_CORNERS": [0, 0.25, 0.5, 0.75, 1],
        "OFFSET_CORNERS": [0.1, 0.3, 0.5, 0.7, 0.9],
        "UNALIGN_CORNERS": [0, 0.1, 0.5, 0.9, 1],
    }.items():
        wide = f16([1, 1, 1, 5], *(2 + place for place in places))
        case("resize_bilinear", wide, x=pair, target_size_width=5, sampling_mode=mode)
    case("resize_bilinear", f16([1, 1, 1, 1], 2.5), x=pair, sampling_mode="ALIGN_CORNERS")
    case(
        "upsample_bilinear",
        f16([1, 1, 1, 4], 2, 2.25, 2.75, 3),
        x=pair,
        scale_factor_width=2,
        align_corners=False,
    )
    case("upsample_nearest_neighbor", f16([1, 1, 1, 3], 2, 2, 3), x=pair, scale_factor_width=1.5)
    three = f16([1, 1, 1, 3], 2, 3, 3)
    case("resize_nearest_neighbor", three, x=pair, target_size_height=1, target_size_width=3)
    case(
        "resize", three, x=pair, shape=[0, 3], resized_dims=2, interpolation_mode="NEAREST_NEIGHBOR"
    )

    at = {"x": "%image", "coordinates": f16([1, 1, 2, 2], 0.5, 0.5, -1.5, 1), "padding_value": 10.0}
    at |= {"sampling_mode": "bilinear", "coordinates_mode": "unnormalized", "align_corners": True}
    for mode, outside in {"constant": 10, "border": 5, "reflection": 6.5, "symmetric": 5.5}.items():
        case("resample", f16([1, 1, 1, 2], 3.5, outside), padding_mode=mode, **at)
    mirror = {
        "transform_matrix": f16([1, 6], -1, 0, 0, 0, 1, 0),
        "output_height": 2,
        "output_width": 2,
    }
    mirror |= {"sampling_mode": "bilinear", "padding_mode": "constant", "padding_value": 0.0}
    mirror |= {"coordinates_mode": "normalized_minus_one_to_one", "align_corners": True}
    case("affine", f16([1, 1, 2, 2], 4, 1, 8, 5), x="%image", **mirror)

    blocks = f16([4, 1, 1, 3], 0, 2, 4, 1, 3, 0, 0, 6, 8, 5, 7, 0)
    rim = i32([2, 2], 0, 0, 1, 1)
    batch = case("space_to_batch", blocks, x="%image", block_shape=[2, 2], paddings=rim)
    case("batch_to_space", main.inputs["image"], x=batch, block_shape=[2, 2], crops=rim)
    like = {
        "ref_tensors": ("%x", "%x"),
        "begins": (1, 0),
        "ends": (0, 1),
        "end_masks": (True, False),
    }
    case("reshape_like", f16([3, 2], *X), x="%x", **like)


def recurrent():
    """Sums that halve at each step; "reverse" gives its outputs in the order that it makes them."""
    steps = case("reshape", f16([5, 1, 1], 1, 2, 3, 4, 5), x="%row", shape=[5, 1, 1])
    cell = {"x": steps, "initial_h": f16([1, 1], 0), "output_sequence": True, "activation": "relu"}
    halving = {"weight_ih": f16([1, 1], 1), "weight_hh": f16([1, 1], 0.5), **cell}
    sums = [5, 6.5, 6.25, 5.125, 3.5625]
    case("rnn", f16([5, 1, 1], *sums), f16([1, 1], sums[-1]), direction="reverse", **halving)
    # The gates are r, n and z, and the first and last are a half.
    gates = {"weight_ih": f16([3, 1], 0, 2, 0), "weight_hh": f16([3, 1], 0, 0, 0), **cell}
    sums = [1, 2.5, 4.25, 6.125, 8.0625]
    case("gru", f16([5, 1, 1], *sums), f16([1, 1], sums[-1]), **gates)
    biases = {"input_bias": f16([3], 0, -2, 0), "bias": f16([3], 0, 4, 0), "reset_after": True}
    case("gru", f16([5, 1, 1], *sums), f16([1, 1], sums[-1]), **gates, **biases)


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

    for op, parts, values in (
        (
            "constexpr_lut_to_sparse",
            {
                "indices_mask": bits,
                "indices_nonzero_data": Tensor("uint1", [2], [1, 0]),
                "lut": grouped,
            },
            (2, 3),
        ),
        (
            "constexpr_sparse_blockwise_shift_scale",
            {
                "data_mask": bits,
                "nonzero_data": Tensor("int8", [2], [3, 5]),
                "scale": f16([2, 1], 1, 10),
            },
            (3, 50),
        ),
    ):
        main.op(op, {f"{op}_mask": bits, f"{op}_data": f16([2])}, returned=False, **parts)
        case(
            "constexpr_sparse_to_dense",
            f16([2, 2], 0, *values, 0),
            nonzero_data=f"%{op}_data",
            mask=f"%{op}_mask",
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


for family in (
    elementwise,
    reductions,
    layout,
    six_axes,
    shapes_fold,
    windows,
    lookups,
    moving_slices,
    images,
    recurrent,
    compressed,
):
    family()
for where, outputs in foreign_mil.run_every_way(main, Path(sys.argv[1])):
    for name, wanted in expected.items():
        print(where, name)
        assert_close(outputs[name], wanted, rtol=3e-3, atol=2e-3)
