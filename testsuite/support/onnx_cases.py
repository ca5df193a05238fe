"""A small model for each ONNX op. They are tests, and the fuzzer's seeds.

A case is an op, its inputs and its attributes. An input is a shape, for floats that are given at
run time; or a Tensor, for an initializer; or None, for one that is left out."""

import math

from onnx_files import external, f32, function, graph, i32, i64, model, node, shaped
from tensors import Tensor

ROW, MATRIX, IMAGE, HEADS = (4,), (2, 3), (1, 2, 3, 3), (1, 2, 2, 2)
TRUTH, OTHER_TRUTH = (shaped("bool", [True, False, x, not x]) for x in (True, False))
GAIN, BIAS, AXIS = f32([1.5, -0.5]), f32([0.25, 1]), i64([1])
STEP, ZERO = f32(0.125), shaped("u8", 3)


def numbers(*shape, seed=1):
    """Distinct multiples of 1/64, between -1 and 1, and never 0."""
    values = [((37 * i + 11 * seed) % 61 * 2 - 61) / 64 for i in range(math.prod(shape))]
    return f32(values, list(shape))


def codes(*shape):
    return shaped("u8", [5 * i % 11 for i in range(math.prod(shape))], list(shape))


def case(op, *inputs, outputs="y", opset=23, **attributes):
    """The model, and the values of its inputs."""
    given = {f"x{i}": x for i, x in enumerate(inputs)}
    fed = {k: numbers(*x, seed=i) for i, (k, x) in enumerate(given.items()) if isinstance(x, tuple)}
    stored = {name: x for name, x in given.items() if isinstance(x, Tensor)}
    names = " ".join(name if x is not None else "_" for name, x in given.items())
    domain, _, op = op.rpartition(".")
    only = node(op, names, outputs, domain=domain or None, **attributes)
    return model([only], fed, stored, outputs.replace("_", ""), opset=opset), fed


def each(ops, *inputs, **options):
    return {op: case(op, *inputs, **options) for op in ops.split()}


def recurrent(op, gates, *rest, **attributes):
    weights = [numbers(2, 2 * gates, 3), numbers(2, 2 * gates, 2), numbers(2, 4 * gates)]
    attributes |= {"direction": "bidirectional", "hidden_size": 2, "outputs": "y h"}
    return case(op, (2, 1, 3), *weights, *rest, **attributes)


POOL = {"kernel_shape": [2, 2], "strides": [2, 2], "ceil_mode": 1}
QUANTIZED = [STEP, ZERO]


def microsoft(ops):
    return " ".join(f"com.microsoft.{op}" for op in ops.split())


def model_of(only, stored):
    return model([only], {}, stored), {}


def grouped(past, last_places, total, **attributes):
    """Two tokens, whose two heads share their keys."""
    tokens = [(1, 2, 32), (1, 2, 16), (1, 2, 16)]
    return case(
        "com.microsoft.GroupQueryAttention",
        *[*tokens, past, past, i32(last_places), i32(total), (5, 8), (5, 8)],
        **{"num_heads": 2, "kv_num_heads": 1, "do_rotary": 1, "outputs": "y k v"} | attributes,
    )


CASES = {
    **each("Abs Acos Asin Asinh Atan Atanh Ceil Cos Cosh Erf Exp Floor Neg Reciprocal Relu", ROW),
    **each("Round Sigmoid Sign Sin Sinh Softplus Softsign Tan Tanh HardSwish HardSigmoid", ROW),
    **each("Selu Mish Shrink Gelu Identity Dropout IsNaN IsInf Size Shape", ROW),
    **each("Log1p Expm1", (12,), opset=29),
    **each("Acosh Log Sqrt ReduceLogSum", f32([1.5, 2, 30])),
    **each("Celu Elu LeakyRelu ThresholdedRelu", ROW, alpha=0.25),
    **each("Swish", ROW, alpha=2.0, opset=24),
    **each("SwiGLU GeGLU", ROW, ROW, opset=29),
    **each("com.microsoft.BiasGelu com.microsoft.FastGelu", (2, 2), BIAS),
    **each("com.microsoft.Gelu com.microsoft.QuickGelu", ROW),
    **each("Add Sub Mul Div Max Min Mean Sum PRelu", MATRIX, (3,)),
    **each("Equal Greater GreaterOrEqual Less LessOrEqual", MATRIX, numbers(3, seed=0)),
    **each("And Or Xor", TRUTH, OTHER_TRUTH),
    **each("Mod Pow", i64([7, -7, 2]), i64([3, 2, 30])),
    **each("Not NonZero", TRUTH),
    "Pow by an integer": case("Pow", ROW, i64(3)),
    "Where": case("Where", TRUTH, ROW, ROW),
    "Cast": case("Cast", f32([2.7, -2.7]), to=7),
    "CastLike": case("CastLike", TRUTH, ROW),
    "Clip": case("Clip", ROW, f32(-0.5), f32(0.25)),
    "Clip at run time": case("Clip", ROW, None, ()),
    "Constant": case("Constant", value_floats=[1.0, 2.5]),
    "ConstantOfShape": case("ConstantOfShape", i64([2]), value=i64([7])),
    "Range": case("Range", f32(1.0), f32(0.0), f32(-0.375)),
    "EyeLike": case("EyeLike", MATRIX, k=1),
    "Trilu": case("Trilu", MATRIX, i64(1), upper=0),
    **each("Flatten Transpose Squeeze", HEADS),
    "Unsqueeze": case("Unsqueeze", ROW, i64([0, -1])),
    "Reshape": case("Reshape", HEADS, i64([0, -1])),
    **each("Expand Tile", (2, 1), i64([2, 2])),
    "Concat": case("Concat", ROW, GAIN, axis=0),
    "Slice": case("Slice", MATRIX, i64([-1]), i64([-9]), AXIS, i64([-2])),
    "Split": case("Split", MATRIX, axis=1, num_outputs=2, outputs="y z"),
    "DepthToSpace": case("DepthToSpace", (1, 8, 1, 1), blocksize=2, mode="CRD"),
    "SpaceToDepth": case("SpaceToDepth", HEADS, blocksize=2),
    "Pad": case("Pad", MATRIX, i64([1, -1, 0, 1]), mode="reflect"),
    "Pad that cuts all": case("Pad", ROW, i64([-5, 3]), f32(2.0)),
    "ScatterND by the mean": case(
        "ScatterND", ROW, i64([1, 1], [2, 1]), (2,), reduction="mean", opset=29
    ),
    "Gemm of no terms": case("Gemm", f32([], [1, 0]), f32([], [0, 2]), BIAS),
    "Pad by an input": case("Pad", ROW, i64([1, 2]), ()),
    "CenterCropPad": case("CenterCropPad", MATRIX, i64([3, 2])),
    **each("Gather GatherElements", MATRIX, i64([2, 0, -1, 2], [2, 2]), axis=1),
    "GatherND": case("GatherND", MATRIX, i64([1, -1, 0, 1], [2, 2])),
    "Scatter": case("Scatter", ROW, i64([3, 0]), (2,), opset=9),
    "ScatterElements": case("ScatterElements", ROW, i64([1, 1]), (2,), reduction="add"),
    "ScatterND": case("ScatterND", MATRIX, i64([1], [1, 1]), (1, 3), reduction="max"),
    "TensorScatter": case(
        "TensorScatter", (1, 3, 1), (1, 2, 1), i64([2]), mode="circular", opset=24
    ),
    "Compress": case("Compress", (2, 2), TRUTH),
    "OneHot": case("OneHot", i64([1, -1, 5]), i64(3), GAIN),
    "ReverseSequence": case("ReverseSequence", (3, 2), i64([2, 3])),
    **each("ReduceL1 ReduceL2 ReduceLogSumExp ReduceMax ReduceMean ReduceMin", MATRIX, AXIS),
    **each("ReduceProd ReduceSum ReduceSumSquare", MATRIX, AXIS, keepdims=0),
    "ReduceProd of a shape": case("ReduceProd", i64([3, 5])),
    "ReduceSum of nothing": case("ReduceSum", f32([], [2, 0]), AXIS),
    "ReduceMean of integers": case("ReduceMean", i64([3, 6])),
    **each("ArgMax ArgMin Softmax LogSoftmax Hardmax LpNormalization", MATRIX, axis=1),
    "TopK": case("TopK", ROW, i64([2]), largest=0, outputs="y ids"),
    "CumSum": case("CumSum", ROW, i64(0), exclusive=1, reverse=1),
    "MatMul": case("MatMul", MATRIX, numbers(3, 2)),
    "MatMul of integers": case("MatMul", i64([4097, 1]), i64([4097, 2])),
    "Gemm": case("Gemm", MATRIX, numbers(2, 3), BIAS, transB=1),
    "com.microsoft.FusedMatMul": case(
        "com.microsoft.FusedMatMul", MATRIX, MATRIX, transB=1, alpha=0.5
    ),
    "Einsum": case("Einsum", HEADS, (2, 1, 2), equation="...qd,...kd->...kq"),
    "Conv": case(
        "Conv", IMAGE, numbers(2, 1, 2, 2), BIAS, group=2, strides=[2, 2], auto_pad="SAME_LOWER"
    ),
    "ConvTranspose": case(
        "ConvTranspose", (1, 2, 2), numbers(2, 1, 3), strides=[2], auto_pad="SAME_UPPER"
    ),
    **each("AveragePool LpPool", IMAGE, **POOL),
    "MaxPool": case("MaxPool", IMAGE, **POOL, storage_order=1, outputs="y ids"),
    "MaxUnpool": case(
        "MaxUnpool", (1, 1, 2), i64([1, 2], [1, 1, 2]), kernel_shape=[2], strides=[2]
    ),
    **each("GlobalAveragePool GlobalMaxPool GlobalLpPool", IMAGE),
    "BatchNormalization": case("BatchNormalization", HEADS, GAIN, BIAS, f32([0.5, 0]), f32([4, 9])),
    "InstanceNormalization": case("InstanceNormalization", HEADS, GAIN, BIAS),
    "GroupNormalization": case("GroupNormalization", HEADS, GAIN, BIAS, num_groups=1),
    "LayerNormalization": case(
        "LayerNormalization", (2, 2, 2), GAIN, BIAS, axis=1, outputs="y m s"
    ),
    **each("RMSNormalization", (3, 2), GAIN),
    **each("SimplifiedLayerNormalization", (3, 2), GAIN, opset=16),
    **each("com.microsoft.SkipLayerNormalization", (1, 2, 3), (1, 2, 3), *[numbers(3)] * 3),
    **each("com.microsoft.SkipSimplifiedLayerNormalization", (1, 3, 2), (1, 3, 2), GAIN, BIAS),
    "MeanVarianceNormalization": case("MeanVarianceNormalization", HEADS),
    "LRN": case("LRN", (1, 4, 1, 1), size=3, alpha=2.0),
    "Resize": case("Resize", (1, 1, 2, 2), None, f32([1, 1, 1.5, 2]), mode="cubic"),
    "Resize of other axes": case(
        "Resize", (1, 2, 2, 1), None, None, i64([3, 3]), axes=[1, 2], mode="linear"
    ),
    "Resize of a region": case(
        "Resize",
        MATRIX,
        f32([0, 0.25, 1, 1.5]),
        None,
        i64([2, 4]),
        mode="linear",
        coordinate_transformation_mode="tf_crop_and_resize",
        extrapolation_value=2.0,
    ),
    "Upsample": case("Upsample", (1, 1, 1, 2), f32([1, 1, 2, 2]), opset=9),
    "GridSample": case("GridSample", IMAGE, (1, 1, 2, 2), padding_mode="border"),
    "RoiAlign": case(
        "RoiAlign",
        *[(2, 1, 3, 4), f32([0, 1, 5, 4, -5, 0, 3, 9], [2, 4]), i64([1, 0])],
        output_width=2,
        sampling_ratio=2,
        spatial_scale=0.5,
    ),
    "Col2Im": case(
        "Col2Im", (1, 8, 3), i64([3, 3]), i64([2, 2]), strides=[2, 1], pads=[0, 1, 0, 0]
    ),
    "DeformConv": case(
        "DeformConv", IMAGE, numbers(2, 2, 2, 2), (1, 16, 2, 2), BIAS, (1, 8, 2, 2), offset_group=2
    ),
    "com.microsoft.MatMulNBits": case(
        "com.microsoft.MatMulNBits",
        *[(1, 20), shaped("u8", list(range(3, 250, 7))[:32], [2, 2, 8]), numbers(2, 2)],
        shaped("u8", [0x75, 0x39], [2, 1]),
        K=20,
        N=2,
        bits=4,
        block_size=16,
    ),
    "AffineGrid": case("AffineGrid", (1, 2, 3), i64([1, 1, 2, 3])),
    "Attention": case("Attention", HEADS, (1, 1, 2, 2), (1, 1, 2, 2), is_causal=1),
    "Attention with a past": case(
        "Attention",
        *[(1, 2, 4), (1, 2, 2), (1, 2, 2), MATRIX, (1, 1, 1, 2), (1, 1, 1, 2)],
        q_num_heads=2,
        kv_num_heads=1,
        is_causal=1,
        softcap=0.5,
        outputs="y k v",
    ),
    "Attention in a window": case(
        "Attention", *[(1, 1, 3, 2)] * 3, None, None, None, i64([2]), left_window_size=1, opset=25
    ),
    "RotaryEmbedding": case(
        "RotaryEmbedding",
        *[(1, 2, 6), (3, 2), (3, 2), i64([2, 0], [1, 2])],
        num_heads=1,
        interleaved=1,
        rotary_embedding_dim=4,
    ),
    "LSTM": recurrent("LSTM", 4, None, None, (2, 1, 2), numbers(2, 6)),
    "GRU": recurrent("GRU", 3, None, (2, 1, 2)),
    "RNN": recurrent("RNN", 1, shaped("i32", [1]), activations=["Relu", "Tanh"]),
    "QuantizeLinear": case("QuantizeLinear", ROW, *QUANTIZED),
    "DequantizeLinear": case("DequantizeLinear", codes(2, 3), numbers(2, 2), block_size=2),
    "DynamicQuantizeLinear": case("DynamicQuantizeLinear", numbers(4), outputs="y scale zero"),
    "MatMulInteger": case("MatMulInteger", codes(2, 3), codes(3, 2), ZERO, ZERO),
    "ConvInteger": case("ConvInteger", codes(1, 1, 2, 3), codes(1, 1, 2, 2), ZERO),
    "QLinearMatMul": case("QLinearMatMul", codes(2, 3), *QUANTIZED, codes(3, 2), *QUANTIZED * 2),
    "QLinearConv": case(
        "QLinearConv",
        *[codes(1, 1, 2, 3), *QUANTIZED, codes(1, 1, 2, 2), *QUANTIZED * 2, shaped("i32", [50])],
    ),
    **each("com.microsoft.QuantizeLinear", ROW, *QUANTIZED),
    **each("com.microsoft.DequantizeLinear", codes(2, 3), *QUANTIZED),
    **each(
        microsoft("QLinearAdd QLinearMul"),
        codes(2, 3),
        *QUANTIZED,
        codes(3),
        f32(0.3),
        ZERO,
        *QUANTIZED,
    ),
    **each(
        microsoft("QLinearSigmoid QLinearLeakyRelu QLinearGlobalAveragePool"),
        codes(1, 2, 3),
        *QUANTIZED,
        f32(0.01),
        ZERO,
    ),
    **each(
        "com.microsoft.QLinearAveragePool",
        codes(1, 2, 3),
        *QUANTIZED,
        f32(0.027),
        ZERO,
        kernel_shape=[2],
    ),
    **each("com.microsoft.QLinearConcat", f32(0.1), ZERO, *[codes(2), *QUANTIZED] * 2, axis=0),
    "com.microsoft.QLinearSoftmax": model_of(
        node("QLinearSoftmax", "x s z t zero", domain="com.microsoft", axis=1, opset=13),
        {"x": codes(1, 3), "s": STEP, "z": ZERO, "t": f32(1 / 256), "zero": shaped("u8", 0)},
    ),
    **each(
        "com.microsoft.QGemm",
        *[codes(2, 3), *QUANTIZED, codes(2, 3), f32([0.5, 0.25]), shaped("u8", [1, 2])],
        shaped("i32", [50, -9]),
        transB=1,
        alpha=0.5,
    ),
    **each(
        "com.microsoft.Attention",
        *[(2, 2, 2), numbers(2, 12), numbers(12), i32([3, 2]), (2, 2, 2, 1, 2)],
        num_heads=2,
        unidirectional=1,
        outputs="y present",
    ),
    **each(
        "com.microsoft.MultiHeadAttention",
        *[(1, 2, 4), (1, 3, 4), (1, 3, 4), numbers(12), i32([1, 0, 1], [1, 3]), (1, 2, 2, 3)],
        num_heads=2,
    ),
    "com.microsoft.GroupQueryAttention": grouped((1, 1, 3, 16), [4], 5, local_window_size=2),
    "GroupQueryAttention in a buffer": grouped((1, 1, 5, 16), [2], 3, rotary_interleaved=1),
    "GroupQueryAttention of a prompt": grouped((1, 1, 3, 16), [1], 2, softcap=0.5),
    **each("com.microsoft.RotaryEmbedding", (1, 2, 8), i64([1]), (3, 2), (3, 2)),
    **each(
        "com.microsoft.EmbedLayerNormalization",
        *[i32([2, 0], [1, 2]), i32([0, 1], [1, 2]), (3, 4), (5, 4), (2, 4), ROW, ROW],
        i32([1, 0], [1, 2]),
        outputs="y lengths",
    ),
    "BatchNormalization by the batch": case(
        "BatchNormalization", (2, 2, 2), GAIN, BIAS, GAIN, BIAS, training_mode=1, outputs="y m v"
    ),
    "MelWeightMatrix": case("MelWeightMatrix", i64(3), i64(20), i64(8000), f32(50.0), f32(4e3)),
    **each("com.microsoft.DynamicQuantizeMatMul", MATRIX, codes(3, 2), GAIN, codes(2), BIAS),
    **each("com.microsoft.MatMulIntegerToFloat", codes(2, 3), codes(3, 2), STEP, GAIN, ZERO),
    **each(
        "com.microsoft.FusedConv",
        IMAGE,
        numbers(2, 2, 2, 2),
        BIAS,
        HEADS,
        activation="HardSigmoid",
        activation_params=[0.3, 0.4],
    ),
    **each(
        "com.microsoft.FusedGemm",
        MATRIX,
        numbers(3, 2),
        BIAS,
        activation="LeakyRelu",
        activation_alpha=0.3,
        beta=-1.0,
    ),
    **each(
        "BitwiseAnd BitwiseOr BitwiseXor", i64([12, -7, -(2**31), 2**31 - 1]), i64([10, -2], [2, 1])
    ),
    "BitwiseNot": case("BitwiseNot", codes(3)),
    "DFT": case("DFT", (1, 3, 2), inverse=1),
    "STFT": case("STFT", (1, 6, 1), i64(2), numbers(4)),
    **each("BlackmanWindow HammingWindow HannWindow", i64(5)),
}

# What no single op shows: a loop over a branch that calls a function, and a file named "data".
BRANCH = graph([node("twice", "a", "c", domain="f")], outputs="c")
TURN = graph(
    [node("If", "go", "b", then_branch=BRANCH)], dict.fromkeys(["i", "go", "a"]), {}, "go b"
)
NESTED = model(
    [node("Loop", "n _ x", "z", body=TURN), node("Mul", "z w")],
    {"x": GAIN},
    {"n": i64(2), "w": external("w", GAIN, location="data", offset=0)},
    functions=[function("twice", "a", "b", [node("Add", "a a", "b")])],
)
