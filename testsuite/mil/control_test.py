# RUN: rm -rf %t && %python %s %t
"""MIL with flexible inputs, states, branches and loops compiles, and gives the right values."""

import sys
from pathlib import Path

import foreign_mil
import tensors
from tensors import Tensor, assert_close

FOLDER = Path(sys.argv[1])
FOLDER.mkdir()
DEFAULT = """[FlexibleShapeInformation = tuple<tuple<string, dict<string, tensor<int32, [?]>>>>(
    (("DefaultShapes", {{"x", [2, 2]}})))]"""


def compile_main(function, *flags):
    """Returns the model, and what anec said."""
    (FOLDER / "in.mil").write_text(f"{foreign_mil.HEADER}{{ func main<ios18>{function}; }}")
    model = FOLDER / "out" / "model.mil"
    return model, foreign_mil.call("anec", FOLDER / "in.mil", "-o", model, "--verify-each", *flags)


def check(model, expected, **inputs):
    for name, tensor in inputs.items():
        tensors.save_npy(FOLDER / f"{name}.npy", tensor)
    for backend in ("cpu", "sim"):
        outputs = foreign_mil.run(model, backend, [f"--input={n}={FOLDER / n}.npy" for n in inputs])
        for name, wanted in expected.items():
            assert_close(outputs[name], wanted)


def f16(shape, *values):
    return Tensor("f16", shape, list(values))


def flexible_shapes():
    """The rows but the first, as one row and with an empty tensor before them."""
    function = f"""(tensor<fp16, [?, 2]> x) {DEFAULT} {{
        tensor<int32, [2]> shape = shape(x = x);
        int32 rows = gather(x = shape, indices = int32(0));
        int32 count = mul(x = rows, y = int32(2));
        tensor<int32, [1]> size = expand_dims(x = count, axes = tensor<int32, [1]>([0]));
        tensor<fp16, [?]> flat = reshape(x = x, shape = size);
        tensor<fp16, [?]> none = slice_by_index(x = flat, begin = size, end = size);
        tensor<fp16, [?]> rest =
            slice_by_index(x = flat, begin = tensor<int32, [1]>([2]), end = size);
        tensor<fp16, [?]> y = concat(values = (none, rest), axis = int32(0));
    }} -> (y)"""
    model, said = compile_main(function)
    assert "takes its default of 2x2" in said, said
    check(model, {"y": f16([2], 3, 4)}, x=f16([2, 2], 1, 2, 3, 4))
    model, said = compile_main(function, "--sizes", "N=3,4", "--shape", "x=Nx2")
    assert not said, said
    check(model, {"y": f16([4], 3, 4, 5, 6)}, x=f16([3, 2], *range(1, 7)))
    check(model, {"y": f16([6], *range(3, 9))}, x=f16([4, 2], *range(1, 9)))


def state():
    """A cache that is written at a place given at run time."""
    model, _ = compile_main("""(state<tensor<fp16, [3]>> cache,
        tensor<fp16, [1]> x, tensor<int32, [1]> at) {
        tensor<fp16, [3]> old = read_state(input = cache);
        tensor<int32, [1]> end = add(x = at, y = int32(1));
        tensor<fp16, [3]> new = slice_update(x = old, update = x, begin = at, end = end);
        write_state(input = cache, data = new);
        tensor<fp16, [3]> now = read_state(input = cache);
        fp16 y = reduce_sum(x = now);
    } -> (y)""")
    given = {"x": f16([1], 5), "at": Tensor("i32", [1], [1])}
    check(model, {"y": f16([], 5), "cache": f16([3], 0, 5, 0)}, **given)
    check(model, {"y": f16([], 9), "cache": f16([3], 1, 5, 3)}, cache=f16([3], 1, 2, 3), **given)


def branches_and_loops():
    model, _ = compile_main("""(fp16 x) {
        int32 n, fp16 power = while_loop(loop_vars = (int32(1), x))
            (int32 i, fp16 p) { bool more = less(x = i, y = int32(3)); } -> (more)
            (int32 i, fp16 p) {
                int32 next = add(x = i, y = int32(1));
                fp16 product = mul(x = p, y = x);
            } -> (next, product);
        bool negative = less(x = x, y = fp16(0));
        fp16 y = cond(pred = negative) () { fp16 a = abs(x = x); } -> (a) () {} -> (power);
        fp16 z = cond(pred = bool(false)) () { fp16 a = random_normal(); } -> (a) () {} -> (y);
    } -> (z)""")
    check(model, {"z": f16([], 27)}, x=f16([], 3))
    check(model, {"z": f16([], 3)}, x=f16([], -3))


flexible_shapes()
state()
branches_and_loops()
