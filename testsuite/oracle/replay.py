"""Replays parsed MIL through coremltools' Builder, with blobs read by coremltools' reader."""

import coremltools as ct
import numpy as np
from coremltools.converters.mil import Builder
from coremltools.converters.mil.mil import Function, types
from coremltools.libmilstoragepython import _BlobStorageReader

from mil_text import Blob, Literal, Type
from package_replay import Values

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


def resolve(folder, operand, scope):
    if isinstance(operand, Literal):
        return Builder.const(val=literal_value(folder, operand))
    return [scope[name] for name in operand] if isinstance(operand, tuple) else scope[operand]


def build(folder, statement, scope):
    """Returns the variables of a statement's results."""
    if statement.op == "const":
        results = resolve(folder, statement.attributes["val"], scope)
    else:
        arguments = {k: resolve(folder, v, scope) for k, v in statement.arguments.items()}
        results = getattr(Builder, statement.op)(**arguments)
    results = list(results) if isinstance(results, (list, tuple)) else [results]
    defaults = results[0].op.inputs.keys() - statement.arguments.keys() - {"val"}
    assert not defaults, f"{statement.results} leaves out {defaults}, and text has no defaults"
    assert [type_of(var) for var in results] == list(statement.results.values()), statement
    return results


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
        for statement in function.statements:
            assert not scope.keys() & statement.results, f"{statement.results} is defined twice"
            scope.update(zip(statement.results, build(folder, statement, scope)))
    if values is None:
        return None
    known = Values()
    for name, array in values.items():
        known.store(scope[name], array)
    for op in block.operations:
        known.compute(op)
    return [known.fetch(scope[name]) for name in function.results]
