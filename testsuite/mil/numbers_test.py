# RUN: rm -rf %t && %python %s %t
"""MIL on which an importer can give wrong numbers in silence, with the right ones."""

import math
import sys
from pathlib import Path

import foreign_mil
from tensors import Tensor, assert_close

LEAST_INT = -(2**31)


def check(op, expected, opset=18, rtol=0.0, **arguments):
    """Each tensor among the arguments is an input, unless its name is epsilon."""
    inputs = {n: v for n, v in arguments.items() if isinstance(v, Tensor) and n != "epsilon"}
    main = foreign_mil.Function(**inputs)
    main.opset = opset
    main.op(op, {"result": expected}, **{**arguments, **{name: f"%{name}" for name in inputs}})
    for where, outputs in foreign_mil.run_every_way(main, Path(sys.argv[1])):
        print(op, where)
        assert_close(outputs["result"], expected, rtol=rtol)


def vector(dtype, *values):
    return Tensor(dtype, [len(values)], list(values))


def integers():
    x = vector("i32", 1234567891, 100000007, -7, 7, LEAST_INT, 2**31 - 1)
    y = vector("i32", 1000, 10, 2, -2, 3, 2**31 - 2)
    pairs = list(zip(x.values, y.values))
    check("mod", vector("i32", *(a % b for a, b in pairs)), x=x, y=y)
    check("floor_div", vector("i32", *(a // b for a, b in pairs)), x=x, y=y)
    check("real_div", vector("i32", 1234567, 10000000, -3, -3, -715827882, 1), x=x, y=y)
    check("pow", vector("i32", 3**19), x=vector("i32", 3), y=vector("i32", 19))
    odd = vector("i32", 2**24, 1, 2)
    check("cumsum", vector("i32", 2**24, 2**24 + 1, 2**24 + 3), x=odd)
    rows = [2**31 - 1, 2**31 - 4, LEAST_INT, LEAST_INT + 1, 6, -1, -6, 1, 1, -2]
    means = vector("i32", 2**31 - 3, LEAST_INT + 1, 2, -2, 0)
    check("reduce_mean", means, x=Tensor("i32", [5, 2], rows), axes=[1])
    check("reduce_argmin", Tensor("i32", [], [4]), x=x)
    check("reduce_min", Tensor("i32", [], [LEAST_INT]), x=x)


def ranges():
    guard = Tensor("f32", [], [1e-10])
    for dtype in ("f32", "f16"):
        check(
            "log", vector(dtype, -23.026, 0.6931), rtol=1e-3, x=vector(dtype, 0, 2), epsilon=guard
        )
    check("reduce_l2_norm", Tensor("f16", [], [500]), rtol=2e-3, x=vector("f16", 300, -400, 0, 0))
    faint = vector("f16", *[2.0**-13] * 4096)
    check("reduce_sum_square", Tensor("f16", [], [2.0**-14]), rtol=2e-3, x=faint)
    check(
        "reduce_log_sum_exp", Tensor("f16", [], [-math.inf]), x=vector("f16", -math.inf, -math.inf)
    )
    eighths = vector("f32", *[0.125] * 5000)
    check("cumsum", vector("f32", *(i / 8 for i in range(1, 5001))), x=eighths)
    check("cumsum", vector("f16", 1, 3, math.inf), x=vector("f16", 1, 2, math.inf))


def meanings():
    """Where Core ML and PyTorch differ."""
    image = Tensor("f16", [1, 1, 3, 3], list(range(1, 10)))
    window = {"kernel_sizes": [2, 2], "strides": [2, 2], "pad_type": "valid", "ceil_mode": True}
    for exclude, means in ((False, [3, 2.25, 3.75, 2.25]), (True, [3, 4.5, 7.5, 9])):
        expected = Tensor("f16", [1, 1, 2, 2], means)
        check("avg_pool", expected, x=image, exclude_padding_from_average=exclude, **window)
    table, ids = Tensor("f16", [3, 2], [1, 2, 3, 4, 5, 6]), vector("i32", -1, 0)
    check("gather", Tensor("f16", [2, 2], [5, 6, 1, 2]), opset=16, x=table, indices=ids, axis=0)


integers()
ranges()
meanings()
