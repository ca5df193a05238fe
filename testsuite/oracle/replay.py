"""Replays parsed MIL through coremltools' Builder, with blobs read by coremltools' reader."""

import coremltools as ct
import numpy as np
import torch
import torch.nn.functional as F
from coremltools.converters.mil import Builder
from coremltools.converters.mil.mil import Function, types
from coremltools.libmilstoragepython import _BlobStorageReader

from mil_text import Blob, Literal, Type

OPSETS = {"ios16": ct.target.iOS16, "ios18": ct.target.iOS18}
NUMPY_DTYPES = {"bool": np.bool_, "fp16": np.float16, "fp32": np.float32, "int32": np.int32}


def read_blob(folder, blob, dtype):
    reader = _BlobStorageReader(blob.path.replace("@model_path", str(folder)))
    read = {
        "fp16": reader.read_fp16_data,
        "fp32": reader.read_float_data,
        "int32": reader.read_int32_data,
    }[dtype]
    return np.array(read(blob.offset)).view(NUMPY_DTYPES[dtype])


def literal_value(folder, literal):
    dtype, shape = literal.type.dtype, literal.type.shape
    if dtype == "string" or (dtype, shape) == ("bool", ()):
        return literal.data
    if isinstance(literal.data, Blob):
        return read_blob(folder, literal.data, dtype).reshape(shape)[()]
    array = np.array(literal.data, NUMPY_DTYPES[dtype])
    assert array.shape == shape
    return array[()]


def type_of(variable):
    dtype = types.builtin_to_string(variable.dtype)
    return Type("string" if dtype == "str" else dtype, tuple(variable.shape))


def conv(x, weight, strides, pad_type, pad, dilations, groups, bias=None):
    top, bottom, left, right = {"valid": [0] * 4, "custom": pad}[pad_type]
    x = F.pad(x, [left, right, top, bottom])
    return F.conv2d(x, weight, bias, strides, 0, dilations, groups)


def scatter(data, indices, updates, axis, mode, validate_indices=False):
    assert mode == "add"
    ids, axis = torch.tensor(indices), axis % data.dim()
    return data.index_add(axis, ids.flatten(), updates.flatten(axis, axis + ids.dim() - 1))


# The Builder knows the types of these ops, but not their values.
VALUES_FROM_TORCH = {"conv": conv, "scatter": scatter, "silu": lambda x: F.silu(x)}


def value_from_torch(op, arguments, dtype):
    def convert(value):
        value = np.asarray(value)
        return torch.from_numpy(value).float() if value.dtype.kind == "f" else value.tolist()

    result = VALUES_FROM_TORCH[op](**{key: convert(var.val) for key, var in arguments.items()})
    return result.numpy().astype(NUMPY_DTYPES[dtype])


def build(folder, statement, scope, with_values):
    def resolve(operand):
        if isinstance(operand, Literal):
            return Builder.const(val=literal_value(folder, operand))
        return [scope[name] for name in operand] if isinstance(operand, tuple) else scope[operand]

    if statement.op == "const":
        assert statement.attributes["val"].type == statement.type, statement.name
        return resolve(statement.attributes["val"])
    arguments = {key: resolve(operand) for key, operand in statement.arguments.items()}
    if with_values and statement.op == "squeeze" and not statement.type.shape:
        # The Builder can type a squeeze to a scalar, but fails to evaluate one.
        return Builder.const(val=arguments["x"].val.reshape(())[()])
    result = getattr(Builder, statement.op)(**arguments)
    defaults = result.op.inputs.keys() - arguments.keys()
    assert not defaults, f"{statement.name} leaves out {defaults}, and text has no defaults"
    assert type_of(result) == statement.type, statement.name
    if with_values and result.val is None:
        return Builder.const(val=value_from_torch(statement.op, arguments, statement.type.dtype))
    return result


def replay(folder, function, values=None):
    """Checks each statement's parameters and type. Given arrays by name, returns the results'."""
    placeholders = {
        name: Builder.placeholder(
            declared.shape, types.string_to_builtin(declared.dtype), allow_rank0_input=True
        )
        for name, declared in function.parameters.items()
    }
    with Function(placeholders, opset_version=OPSETS[function.opset]) as block:
        scope = dict(block.inputs)
        scope.update({name: Builder.const(val=array[()]) for name, array in (values or {}).items()})
        for statement in function.statements:
            assert statement.name not in scope, f"{statement.name} is defined twice"
            scope[statement.name] = build(folder, statement, scope, values is not None)
        return [scope[name].val for name in function.results]
