"""Opens a package with coremltools, which checks the types, and evaluates it an op at a time."""

import inspect

import coremltools as ct
import numpy as np
import torch
import torch.nn.functional as F
from coremltools.converters.mil import Builder
from coremltools.converters.mil.frontend.milproto.load import load
from coremltools.converters.mil.mil import Function, types


def padding(x, pad_type, pad, window, strides, dilations=None):
    """For F.pad: the last axis first."""
    pairs = []
    for i, size in enumerate(x.shape[2:]):
        span = (window[i] - 1) * (dilations[i] if dilations else 1) + 1
        total = max((-(-size // strides[i]) - 1) * strides[i] + span - size, 0)
        same = [total // 2, total - total // 2]
        choices = {"valid": [0, 0], "same": same, "same_lower": same[::-1]}
        pairs = choices.get(pad_type, pad[2 * i : 2 * i + 2]) + pairs
    return pairs


def conv(x, weight, strides, pad_type, pad, dilations, groups, bias=None):
    x = F.pad(x, padding(x, pad_type, pad, weight.shape[2:], strides, dilations))
    return getattr(F, f"conv{x.dim() - 2}d")(x, weight, bias, strides, 0, dilations, groups)


def conv_transpose(x, weight, strides, pad_type, pad, dilations, groups, bias=None, **implied):
    assert implied.keys() <= {"output_shape"}
    run = getattr(F, f"conv_transpose{x.dim() - 2}d")
    y = run(x, weight, bias, strides, 0, 0, groups, dilations)
    assert pad_type in ("valid", "custom")
    return F.pad(y, [-size for size in padding(y, pad_type, pad, weight.shape[2:], strides)])


def max_pool(x, kernel_sizes, strides, pad_type, pad, ceil_mode):
    x = F.pad(x, padding(x, pad_type, pad, kernel_sizes, strides), value=-torch.inf)
    return getattr(F, f"max_pool{x.dim() - 2}d")(x, kernel_sizes, strides, ceil_mode=ceil_mode)


def avg_pool(x, kernel_sizes, strides, pad_type, pad, ceil_mode, exclude_padding_from_average):
    assert not ceil_mode, "Core ML counts the overhang, and PyTorch does not"
    pairs = padding(x, pad_type, pad, kernel_sizes, strides)
    pool = getattr(F, f"avg_pool{x.dim() - 2}d")
    mean, share = (pool(F.pad(t, pairs), kernel_sizes, strides) for t in (x, torch.ones_like(x)))
    return mean / share if exclude_padding_from_average else mean


def batch_norm(x, mean, variance, epsilon, gamma=None, beta=None):
    return F.batch_norm(x, mean, variance, gamma, beta, eps=float(epsilon))


def layer_norm(x, axes, epsilon, gamma=None, beta=None):
    last = list(range(-len(axes), 0))
    x = x.movedim(axes, last)
    return F.layer_norm(x, x.shape[last[0] :], gamma, beta, float(epsilon)).movedim(last, axes)


def scatter(data, indices, updates, axis, mode, validate_indices=False):
    ids, axis = torch.tensor(indices), axis % data.dim()
    updates = updates.flatten(axis, axis + ids.dim() - 1)
    return {"add": data.index_add, "update": data.index_copy}[mode](axis, ids.flatten(), updates)


def scatter_along_axis(data, indices, updates, axis, mode, validate_indices=False):
    data, ids, updates = map(torch.as_tensor, (data, indices, updates))
    if mode == "update":
        return data.scatter(axis, ids, updates)
    names = {"add": "sum", "mul": "prod", "max": "amax", "min": "amin"}
    return data.scatter_reduce(axis, ids, updates, names[mode])


def scatter_nd(data, indices, updates, mode, validate_indices=False):
    result, places = np.asarray(data).copy(), tuple(np.moveaxis(indices, -1, 0))
    if mode == "update":
        result[places] = updates
    else:
        joins = {"add": np.add, "mul": np.multiply, "max": np.maximum, "min": np.minimum}
        joins[mode].at(result, places, np.asarray(updates))
    return torch.from_numpy(result)


def gather_nd(x, indices, batch_dims=0, validate_indices=False):
    ids = torch.as_tensor(indices)
    batches = (
        torch.meshgrid(*map(torch.arange, ids.shape[:-1]), indexing="ij") if batch_dims else ()
    )
    return torch.as_tensor(x)[(*batches[:batch_dims], *ids.unbind(-1))]


def cumsum(x, axis, exclusive, reverse):
    x = torch.as_tensor(x)
    sums = x.flip(axis).cumsum(axis).flip(axis) if reverse else x.cumsum(axis)
    return sums - x if exclusive else sums


def resample(x, coordinates, sampling_mode, padding_mode, align_corners, **more):
    """The inverse of what coremltools makes of grid_sample."""
    assert more == {"coordinates_mode": "normalized_minus_one_to_one", "padding_value": 0}
    assert padding_mode != ("symmetric" if align_corners else "reflection")
    padding_mode = {"constant": "zeros", "symmetric": "reflection"}.get(padding_mode, padding_mode)
    return F.grid_sample(x, coordinates, sampling_mode, padding_mode, align_corners)


def resize_bilinear(x, target_size_height, target_size_width, sampling_mode):
    aligned = {"STRICT_ALIGN_CORNERS": True, "UNALIGN_CORNERS": False}[sampling_mode]
    size = target_size_height, target_size_width
    return F.interpolate(x, size, mode="bilinear", align_corners=aligned)


def lstm(x, initial_h, initial_c, direction, output_sequence, **more):
    """By the op's documentation, whose gates are input, forget, output and cell."""
    names = "recurrent_activation", "cell_activation", "activation"
    assert [more[name] for name in names] == ["sigmoid", "tanh", "tanh"]
    assert not {"peephole", "clip"} & more.keys()
    sides = {"forward": [("", 1)], "reverse": [("", -1)], "bidirectional": [("", 1), ("_back", -1)]}
    starts = (state.chunk(len(sides[direction]), 1) for state in (initial_h, initial_c))
    results = []
    for (suffix, way), h, c in zip(sides[direction], *starts):
        steps = []
        for step in list(x)[::way]:
            gates = F.linear(step, more["weight_ih" + suffix], more.get("bias" + suffix))
            i, f, o, z = (gates + F.linear(h, more["weight_hh" + suffix])).chunk(4, 1)
            c = f.sigmoid() * c + i.sigmoid() * z.tanh()
            steps.append(h := o.sigmoid() * c.tanh())
        results.append((torch.stack(steps[::way]) if output_sequence else h[None], h, c))
    return [torch.cat(parts, -1) for parts in zip(*results)]


def recur(cell, x, h, direction, output_sequence):
    assert direction == "forward" and output_sequence
    return [torch.stack([h := cell(step, h) for step in x]), h]


def rnn(x, initial_h, weight_ih, weight_hh, activation, bias=None, **more):
    def cell(step, h):
        return getattr(torch, activation)(F.linear(step, weight_ih, bias) + F.linear(h, weight_hh))

    return recur(cell, x, initial_h, **more)


def gru(x, initial_h, weight_ih, weight_hh, bias=None, input_bias=None, **more):
    """The gates are reset, output and update, as documented. `reset_after` is read as in Keras."""
    assert (more.pop("recurrent_activation"), more.pop("activation")) == ("sigmoid", "tanh")
    reset_after = more.pop("reset_after", False)

    def cell(step, h):
        given = F.linear(step, weight_ih, input_bias).chunk(3, 1)
        kept = F.linear(h, weight_hh, bias).chunk(3, 1)
        r, z = ((given[i] + kept[i]).sigmoid() for i in (0, 2))
        reset = r * kept[1] if reset_after else F.linear(r * h, weight_hh, bias).chunk(3, 1)[1]
        return (1 - z) * (given[1] + reset).tanh() + z * h

    return recur(cell, x, initial_h, **more)


def upsample_nearest(x, scale_factor_height, scale_factor_width):
    return F.interpolate(x, scale_factor=(float(scale_factor_height), float(scale_factor_width)))


def upsample_bilinear(x, scale_factor_height, scale_factor_width, align_corners, **more):
    assert more.get("half_pixel_centers", not align_corners) != align_corners
    scales = float(scale_factor_height), float(scale_factor_width)
    return F.interpolate(x, scale_factor=scales, mode="bilinear", align_corners=align_corners)


def matmul(x, y, transpose_x, transpose_y):
    return (x.mT if transpose_x else x) @ (y.mT if transpose_y else y)


def attention(query, key, value, attn_mask=None):
    mask = attn_mask if attn_mask is None else torch.as_tensor(attn_mask)
    return F.scaled_dot_product_attention(query, key, value, mask)


# The Builder has no values for these, or sums in fp16, or takes minutes. Its concat has been seen
# to give wrong values.
FROM_TORCH = {
    "conv": conv,
    "conv_transpose": conv_transpose,
    "max_pool": max_pool,
    "avg_pool": avg_pool,
    "batch_norm": batch_norm,
    "instance_norm": lambda x, epsilon, gamma=None, beta=None: F.instance_norm(
        x, weight=gamma, bias=beta, eps=float(epsilon)
    ),
    "layer_norm": layer_norm,
    "scatter": scatter,
    "resample": resample,
    "resize_bilinear": resize_bilinear,
    "lstm": lstm,
    "gru": gru,
    "rnn": rnn,
    "upsample_nearest_neighbor": upsample_nearest,
    "upsample_bilinear": upsample_bilinear,
    "matmul": matmul,
    "linear": lambda x, weight, bias: F.linear(x, weight, bias),
    "scaled_dot_product_attention": attention,
    "softmax": lambda x, axis: x.softmax(axis),
    "reduce_sum": lambda x, keep_dims, axes=None: x.sum(axes, keep_dims),
    "reduce_mean": lambda x, keep_dims, axes=None: x.mean(axes, keep_dims),
    "silu": lambda x: F.silu(x),
    "erf": lambda x: torch.erf(x),
    "gelu": lambda x, mode: F.gelu(x, approximate="none" if mode == "EXACT" else "tanh"),
}

# These are the same for integers.
FOR_ANY_TYPE = {f.__name__: f for f in (scatter_along_axis, scatter_nd, gather_nd, cumsum)}


def to_torch(value):
    value = np.asarray(value)
    return torch.from_numpy(value.astype(np.float32)) if value.dtype.kind == "f" else value.tolist()


def evaluate(op, arguments):
    """Returns the values of an op's results."""
    if op.op_type.startswith("constexpr_"):
        if any(var.val is None for var in op.inputs.values()):  # It reads another such op.
            names = inspect.signature(op.decompress).parameters
            return [op.decompress(*(arguments.get(name) for name in names))]
        found = op.materialized_val_inference()
        return list(found) if isinstance(found, (list, tuple)) else [found]
    rules = FOR_ANY_TYPE | (FROM_TORCH if types.is_float(op.outputs[0].dtype) else {})
    if op.op_type in rules:
        found = rules[op.op_type](**{k: to_torch(v) for k, v in arguments.items()})
        return [tensor.numpy() for tensor in (found if isinstance(found, list) else [found])]
    if op.op_type == "concat" and not arguments["interleave"]:
        return [np.concatenate(arguments["values"], arguments["axis"])]
    if op.op_type == "squeeze":  # The Builder fails to evaluate one that gives a scalar.
        return [np.reshape(arguments["x"], op.outputs[0].shape)]
    arguments = {k: bool(v) if isinstance(v, np.bool_) else v for k, v in arguments.items()}
    with Function({}, opset_version=op.enclosing_block.opset_version):
        results = getattr(Builder, op.op_type)(**arguments)
    values = [var.val for var in (results if isinstance(results, (list, tuple)) else [results])]
    if any(value is None for value in values):
        raise NotImplementedError(f"no values for {op.op_type}")
    return values


class Values:
    """The arrays of a function's variables."""

    def __init__(self):
        self.arrays = {}

    def store(self, var, value):
        value = np.asarray(value)
        assert value.shape == tuple(var.shape), var
        self.arrays[var] = value.astype(types.nptype_from_builtin(var.dtype))[()]

    def fetch(self, var):
        if isinstance(var, (list, tuple)):
            return [self.fetch(item) for item in var]
        return self.arrays.get(var, var.val)

    def compute(self, op):
        if op.op_type != "const":
            arguments = {key: self.fetch(var) for key, var in op.inputs.items()}
            for var, value in zip(op.outputs, evaluate(op, arguments), strict=True):
                self.store(var, value)


class Package:
    def __init__(self, path):
        self.model = ct.models.MLModel(str(path), skip_model_load=True)
        self.spec = self.model.get_spec()
        self.program = load(self.spec, self.spec.specificationVersion, self.model.weights_dir)
        self.states = {}
        for name, function in self.spec.mlProgram.functions.items():
            self.check_function(function, self.program.functions[name])

    @staticmethod
    def check_function(stored, loaded):
        """The loader fills in defaults and lets a name be used twice. Core ML does neither."""
        ops = stored.block_specializations[stored.opset].operations
        names = [v.name for v in stored.inputs] + [v.name for op in ops for v in op.outputs]
        assert len(set(names)) == len(names)
        written = {op.outputs[0].name: set(op.inputs) for op in ops if op.outputs}
        for op in loaded.operations:
            if op.op_type not in ("const", "coreml_update_state"):
                attributes = op.op_type.startswith("constexpr_") and not written[op.outputs[0].name]
                assert attributes or set(op.inputs) == written[op.outputs[0].name], op

    def run(self, function="main", **inputs):
        """Returns the outputs by name, and carries the states."""
        function = self.program.functions[function]
        values = Values()
        for name, var in function.inputs.items():
            if types.is_state(var.sym_type):
                self.states.setdefault(name, np.zeros(var.shape, np.float16))
            else:
                values.store(var, inputs[name])
        for op in function.operations:
            if op.op_type == "read_state":
                values.store(op.outputs[0], self.states[op.input.name])
            elif op.op_type == "coreml_update_state":
                self.states[op.state.name] = values.fetch(op.value)
            else:
                values.compute(op)
        return {var.name: torch.from_numpy(np.array(values.fetch(var))) for var in function.outputs}
