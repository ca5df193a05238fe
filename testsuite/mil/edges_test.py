# RUN: rm -rf %t && %python %s %t
"""Each MIL op that computes, on seeded fp16 values from the whole range, against its definition.

Wherever the true result fits fp16, the repaired program must give it on cpu and on sim. For a
longer run, give a number of rounds after the folder; each has its own seed.
"""

import math
import random
import re
import struct
import sys
from pathlib import Path

import foreign_mil
from tensors import Tensor

LARGEST, LEAST = 65504.0, 2.0**-24
EDGES = [0, LEAST, 2**-14, 2e-4, 0.5, 1, 1.5, 2.5, 3, 11, 17, 255, 256, 2047, 4100, 32768, LARGEST]
COUNT, ROWS, WIDTH = 192, 48, 8
TABLE = Path(__file__).resolve().parents[2] / "ir" / "mil" / "ops.def"

# These only move, choose or blend elements; import_ops_test.py has their values.
MOVES = """identity select reshape reshape_like transpose expand_dims squeeze flatten2d concat
    stack split slice_by_index slice_by_size slice_update tile reverse reverse_sequence pad crop
    sliding_windows gather gather_along_axis gather_nd scatter scatter_along_axis scatter_nd shape
    range_1d fill fill_like one_hot band_part upsample_nearest_neighbor resize resample affine
    pixel_shuffle pixel_unshuffle depth_to_space space_to_depth space_to_batch batch_to_space
    read_state write_state cond while_loop logical_and logical_or logical_xor logical_not"""
# The engine gives infinity for a product from 32768 on, whoever wrote it.
PRODUCTS = """linear matmul einsum scaled_dot_product_attention conv conv_transpose lstm gru rnn"""


def half(value):
    return struct.unpack("<e", struct.pack("<e", max(-LARGEST, min(value, LARGEST))))[0]


def sigmoid(v):
    return 1 / (1 + math.exp(-v)) if v > -700 else 0


def softplus(v):
    return max(v, 0) + math.log1p(math.exp(-abs(v)))


def log_sum_exp(row):
    return max(row) + math.log(sum(math.exp(v - max(row)) for v in row))


def normalized(row, eps):
    mean = sum(row) / len(row)
    deviation = math.sqrt(sum((v - mean) ** 2 for v in row) / len(row) + eps)
    return [(v - mean) / deviation for v in row]


def attempt(formula, *operands):
    """NaN where the function has no value."""
    try:
        value = formula(*operands)
    except (ArithmeticError, ValueError):
        return math.nan
    return math.nan if isinstance(value, complex) else value


class Round:
    def __init__(self, seed):
        draw = random.Random(seed)

        def anywhere():
            return half(draw.choice([-1, 1]) * 2 ** draw.uniform(-24, 16))

        edges = [half(sign * v) for v in EDGES for sign in (1, -1)]
        self.x = edges + [anywhere() for _ in range(COUNT - len(edges))]
        self.y = draw.sample(self.x, COUNT)
        self.rows = [[300, -400] + [0] * 6, [0] * 8, [LARGEST] * 8, [-LARGEST] * 7 + [0]]
        self.rows += [[anywhere() for _ in range(WIDTH)] for _ in range(4)]
        for exponent in range(len(self.rows) - ROWS + 16, 16):
            self.rows.append([half(draw.gauss(0, 2.0**exponent)) for _ in range(WIDTH)])
        flat = [v for row in self.rows for v in row]
        self.main = foreign_mil.Function(
            x=Tensor("f16", [1, COUNT, 1, 1], self.x),
            y=Tensor("f16", [1, COUNT, 1, 1], self.y),
            rows=Tensor("f16", [ROWS, 1, 1, WIDTH], flat),
            columns=Tensor("f16", [ROWS, WIDTH, 1, 1], flat),
            positive=Tensor("f16", [ROWS, 1, 1, WIDTH], list(map(abs, flat))),
        )
        self.expected = {}

    def case(self, op, shape, values, slack=0.0, gives="f16", **arguments):
        """`slack` is the error allowed besides a share of the result: one, or one for each."""
        name = f"{op}_{len(self.expected)}"
        self.main.op(op, {name: Tensor(gives, shape, [])}, **arguments)
        self.expected[name] = (
            op,
            values,
            slack if isinstance(slack, list) else [slack] * len(values),
        )

    def unary(self, op, formula, slack=0.0, **arguments):
        values = [attempt(formula, v) for v in self.x]
        self.case(op, [1, COUNT, 1, 1], values, slack, x="%x", **arguments)

    def binary(self, op, formula, gives="f16"):
        values = [attempt(formula, *pair) for pair in zip(self.x, self.y)]
        self.case(op, [1, COUNT, 1, 1], values, gives=gives, x="%x", y="%y")

    def by_row(self, op, formula, width=1, slack=0.0, x="%rows", **arguments):
        rows = [list(map(abs, row)) for row in self.rows] if x == "%positive" else self.rows
        results = [attempt(formula, row) for row in rows]
        values = [v for r in results for v in (r if isinstance(r, list) else [r] * width)]
        if callable(slack):
            slack = [slack(row) for row in rows for _ in range(width)]
        shape = [ROWS, width, 1, 1] if x == "%columns" else [ROWS, 1, 1, width]
        self.case(op, shape, values, slack, x=x, **arguments)

    def functions(self):
        plain = "sqrt exp erf sin cos tan asin acos atan sinh cosh tanh atanh floor ceil"
        for op in plain.split():
            self.unary(op, getattr(math, op))
        self.unary("abs", abs)
        self.unary("round", round)
        self.unary("sign", lambda v: (v > 0) - (v < 0))
        self.unary("square", lambda v: v * v)
        self.unary("exp2", lambda v: 2**v)
        self.unary("log", math.log, epsilon=0.0)
        self.unary("rsqrt", lambda v: v**-0.5, epsilon=0.0)
        self.unary("inverse", lambda v: 1 / v, epsilon=0.0)
        tiny = Tensor("f32", [], [1e-9])
        self.unary("log", lambda v: math.log(v + 1e-9), 1e-3, epsilon=tiny)
        self.unary("rsqrt", lambda v: (v + 1e-9) ** -0.5, epsilon=tiny)
        self.unary("clip", lambda v: min(max(v, -3), 4096), alpha=-3.0, beta=4096.0)
        self.case("cast", [1, COUNT, 1, 1], list(map(int, self.x)), 0, "i32", x="%x", dtype="int32")

    def activations(self):
        self.unary("relu", lambda v: max(v, 0))
        self.unary("relu6", lambda v: min(max(v, 0), 6))
        self.unary("sigmoid", sigmoid)
        self.unary("silu", lambda v: v * sigmoid(v))
        self.unary("softplus", softplus, 1e-3)
        self.unary("softsign", lambda v: v / (1 + abs(v)))
        self.unary("gelu", lambda v: v * math.erfc(-v / 2**0.5) / 2, 2e-3, mode="EXACT")
        self.unary("gelu", lambda v: v * sigmoid(1.702 * v), 1e-4, mode="SIGMOID_APPROXIMATION")
        self.unary("leaky_relu", lambda v: max(v, v / 8), alpha=0.125)
        self.unary("prelu", lambda v: max(v, v / 8), alpha=Tensor("f16", [COUNT], [0.125] * COUNT))
        self.unary("elu", lambda v: v if v > 0 else 2 * math.expm1(v), alpha=2.0)
        self.unary("threshold", lambda v: max(v, 3), alpha=3.0)
        self.unary("thresholded_relu", lambda v: v * (v >= -3), alpha=-3.0)
        self.unary("clamped_relu", lambda v: min(max(v, v / 2), 300), alpha=0.5, beta=300.0)
        self.unary("scaled_tanh", lambda v: 8 * math.tanh(4 * v), alpha=8.0, beta=4.0)
        self.unary("sigmoid_hard", lambda v: min(max(4 * v + 0.5, 0), 1), alpha=4.0, beta=0.5)
        self.unary("linear_activation", lambda v: 2 * v - 61440, 32, alpha=2.0, beta=-61440.0)
        alpha, beta = (Tensor("f16", [COUNT], [v] * COUNT) for v in (0.125, 4))
        self.unary(
            "softplus_parametric", lambda v: softplus(4 * v) / 8, 1e-3, alpha=alpha, beta=beta
        )

    def arithmetic(self):
        self.binary("add", lambda x, y: x + y)
        self.binary("sub", lambda x, y: x - y)
        self.binary("mul", lambda x, y: x * y)
        self.binary("real_div", lambda x, y: x / y)
        self.binary("floor_div", lambda x, y: x // y)
        self.binary("mod", lambda x, y: x % y)
        self.binary("pow", lambda x, y: x**y)
        self.binary("maximum", max)
        self.binary("minimum", min)
        names = {"equal": "eq", "not_equal": "ne", "less": "lt", "less_equal": "le"}
        for op, name in {**names, "greater": "gt", "greater_equal": "ge"}.items():
            self.binary(op, getattr(float, f"__{name}__"), "bool")

    def quantization(self):
        grid = {"scale": 0.25, "zero_point": Tensor("int8", [], [3])}
        codes = {"codes": Tensor("int8", [1, COUNT, 1, 1], [])}
        self.main.op("quantize", codes, returned=False, input="%x", output_dtype="int8", **grid)
        values = [(min(max(round(4 * v) + 3, -128), 127) - 3) / 4 for v in self.x]
        self.case("dequantize", [1, COUNT, 1, 1], values, input="%codes", **grid)

    def reductions(self):
        def rounding(row):
            return max(map(abs, row)) / 2**20

        over = {"axes": [3], "keep_dims": True}
        self.by_row("reduce_sum", sum, slack=rounding, **over)
        self.by_row("reduce_mean", lambda row: sum(row) / WIDTH, slack=rounding, **over)
        self.by_row("reduce_max", max, **over)
        self.by_row("reduce_min", min, **over)
        self.by_row("reduce_prod", math.prod, **over)
        self.by_row("reduce_l1_norm", lambda row: sum(map(abs, row)), **over)
        self.by_row("reduce_l2_norm", lambda row: math.hypot(*row), **over)
        self.by_row("reduce_sum_square", lambda row: math.hypot(*row) ** 2, **over)
        self.by_row("reduce_log_sum", lambda row: math.log(sum(row)), 1, 1e-3, "%positive", **over)
        self.by_row("reduce_log_sum_exp", log_sum_exp, slack=2e-3, **over)
        self.by_row(
            "cumsum", lambda r: [sum(r[: i + 1]) for i in range(WIDTH)], WIDTH, rounding, axis=3
        )
        for op, pick in {"reduce_argmax": max, "reduce_argmin": min}.items():
            self.by_row(
                op, lambda r, pick=pick: r.index(pick(r)), gives="i32", axis=3, keep_dims=True
            )
        self.by_row("topk", lambda r: sorted(r)[:-4:-1], 3, k=3, axis=3, return_indices=False)
        order = {"gives": "i32", "axis": 3, "ascending": True}
        self.by_row("argsort", lambda r: sorted(range(WIDTH), key=r.__getitem__), WIDTH, **order)

    def windows(self):
        def pairs(formula):
            return lambda row: [formula(row[i : i + 3]) for i in range(0, WIDTH - 2, 2)]

        def rounding(row):
            return max(map(abs, row)) / 2**10

        window = {"kernel_sizes": [1, 3], "strides": [1, 2], "pad_type": "valid"}
        self.by_row("max_pool", pairs(max), 3, **window)
        self.by_row("avg_pool", pairs(lambda w: sum(w) / 3), 3, rounding, **window)
        self.by_row("l2_pool", pairs(lambda w: math.hypot(*w)), 3, **window)
        sizes = {"target_size_height": 1, "target_size_width": 4}
        self.by_row("resize_bilinear", lambda row: row[::2], 4, **sizes)
        self.by_row("resize_nearest_neighbor", lambda row: row[1::2], 4, **sizes)
        halving = {"scale_factor_width": 0.5, "align_corners": False}
        self.by_row(
            "upsample_bilinear",
            lambda r: [(a + b) / 2 for a, b in zip(r[::2], r[1::2])],
            4,
            rounding,
            **halving,
        )

    def norms(self):
        eps = 2.0**-14

        def response(row):
            sums = [sum(v * v for v in row[max(i - 1, 0) : i + 2]) for i in range(WIDTH)]
            return [v / (2 + total / 16) ** 0.75 for v, total in zip(row, sums)]

        self.by_row(
            "softmax", lambda r: [math.exp(v - log_sum_exp(r)) for v in r], WIDTH, 1e-3, axis=3
        )
        self.by_row("layer_norm", lambda r: normalized(r, eps), WIDTH, 5e-3, axes=[3], epsilon=eps)
        self.by_row("instance_norm", lambda r: normalized(r, eps), WIDTH, 5e-3, epsilon=eps)
        self.by_row(
            "l2_norm", lambda r: [v / math.hypot(*r, eps**0.5) for v in r], WIDTH, 1e-6, epsilon=eps
        )
        self.by_row(
            "local_response_norm", response, WIDTH, x="%columns", size=3, alpha=3 / 16, k=2.0
        )
        moments = {"mean": Tensor("f16", [1], [-32768]), "variance": Tensor("f16", [1], [1024])}
        self.by_row("batch_norm", lambda r: [v / 32 + 1024 for v in r], WIDTH, 1, **moments)

    def run(self, folder):
        """Returns the faults."""
        self.functions()
        self.activations()
        self.arithmetic()
        self.quantization()
        self.reductions()
        self.windows()
        self.norms()
        inputs = self.main.write(folder)
        fixed = foreign_mil.repair(folder / "model.mil")
        faults = []
        for backend in ("cpu", "sim"):
            outputs = foreign_mil.run(fixed, backend, inputs)
            for name, (_, values, slacks) in self.expected.items():
                fitting = [i for i, value in enumerate(values) if abs(value) <= LARGEST]
                assert len(outputs[name].values) == len(values) < 4 * len(fitting), name
                for i in fitting:
                    got, bound = (
                        outputs[name].values[i],
                        abs(values[i]) / 200 + slacks[i] + 2 * LEAST,
                    )
                    if not abs(min(max(got, -65536), 65536) - values[i]) <= bound:
                        faults.append(f"{name}[{i}] on {backend} is {got}, not {values[i]}")
        return faults


def check_coverage(tried):
    rows = re.findall(r'^MIL_OP\(\w+, +"(\w+)", +\d+, +\w+, +(\w+),', TABLE.read_text(), re.M)
    importable = {op for op, handler in rows if handler != "none" and "constexpr" not in op}
    untried = importable - tried - {"quantize", *MOVES.split(), *PRODUCTS.split()}
    assert importable and not untried, untried


for seed in range(int(sys.argv[2]) if len(sys.argv) > 2 else 1):
    trial = Round(seed)
    found = trial.run(Path(sys.argv[1]))
    assert not found, f"with seed {seed}:\n" + "\n".join(found)
    check_coverage({op for op, _, _ in trial.expected.values()})
