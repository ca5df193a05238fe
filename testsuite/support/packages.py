"""Core ML packages, made and taken apart with no library. Fields go by their numbers in Apple's
Model.proto and MIL.proto."""

import json
import struct
from pathlib import Path

MODEL = "Data/com.apple.CoreML/model.mlmodel"
WEIGHTS = "Data/com.apple.CoreML/weights/weight.bin"
TYPES = {"bool": 1, "string": 2, "fp16": 10, "fp32": 11, "int32": 23, "uint4": 35}
FLOAT16, FLOAT32, INT32 = 65552, 65568, 131104


def varint(number):
    number %= 1 << 64
    rest = number >> 7
    return bytes([number & 127 | 128]) + varint(rest) if rest else bytes([number])


def field(number, *values):
    """An int is a varint, and text or bytes have a length. Several values repeat the field."""
    out = b""
    for value in values:
        if isinstance(value, int):
            out += varint(number << 3) + varint(value)
        else:
            data = value.encode() if isinstance(value, str) else value
            out += varint(number << 3 | 2) + varint(len(data)) + data
    return out


def entries(number, mapping):
    return field(number, *(field(1, key) + field(2, value) for key, value in mapping.items()))


def tensor_type(dtype, shape=()):
    """A size of None is unknown."""
    dims = (field(2, b"") if size is None else field(1, field(1, size)) for size in shape)
    return field(1, field(1, TYPES[dtype]) + field(2, len(shape)) + field(3, *dims))


def value(dtype, shape, elements):
    """`elements` are bytes as they are stored, or a list."""
    if isinstance(elements, bytes):
        tensor = field(7, field(1, elements))
    elif dtype == "fp32":
        tensor = field(1, field(1, struct.pack(f"<{len(elements)}f", *elements)))
    else:
        tensor = field({"int32": 2, "bool": 3, "string": 4}[dtype], field(1, *elements))
    return field(2, tensor_type(dtype, shape)) + field(3, field(1, tensor))


def blob(dtype, shape, path="@model_path/weights/weight.bin"):
    return field(2, tensor_type(dtype, shape)) + field(5, field(1, path) + field(2, 64))


def variables(number, types):
    return field(number, *(field(1, name) + field(2, type) for name, type in types.items()))


def op(kind, results, blocks=(), attributes=None, **operands):
    """An operand is a name, or a value."""
    bound = {k: field(1, field(1 if isinstance(v, str) else 2, v)) for k, v in operands.items()}
    parts = field(1, kind), entries(2, bound), variables(3, results), field(4, *blocks)
    return b"".join(parts) + entries(5, attributes or {})


def block(ops, outputs):
    return field(2, *outputs) + field(3, *ops)


def feature(name, type, text=""):
    return field(1, name) + field(2, text) + field(3, type)


def array(shape, data_type=FLOAT32, more=b""):
    return field(5, field(1, *shape) + field(2, data_type) + more)


def model(inputs, ops, outputs, description=b"", opset="CoreML7"):
    function = variables(1, inputs) + field(2, opset) + entries(3, {opset: block(ops, outputs)})
    program = field(1, 1) + entries(2, {"main": function})
    return field(1, 8) + field(2, description) + field(502, program)


def classifier():
    """Tells which colour has the most in an image of 2 by 2."""
    image, scores = tensor_type("fp32", [1, 3, 2, 2]), tensor_type("fp32", [1, 3])
    string = tensor_type("string")
    labels = field(3, field(1, *(value("string", [], [n]) for n in ["red", "green", "blue"])))
    labels = field(2, field(2, field(1, string) + field(2, field(1, field(1, 3))))) + field(
        3, labels
    )
    results = {"colour": string, "odds": field(4, field(1, string) + field(2, tensor_type("fp32")))}
    sums = {"axes": value("int32", [2], [2, 3]), "keep_dims": value("bool", [], [0])}
    ops = [
        op("reduce_sum", {"sums": scores}, x="photo", **sums),
        op("classify", results, probabilities="sums", classes=labels),
    ]
    description = field(
        1, feature("photo", field(4, field(1, 2) + field(2, 2) + field(3, 30)), "A photo")
    )
    description += field(
        10, feature("colour", field(3, b"")), feature("odds", field(6, field(2, b"")))
    )
    description += field(11, "colour") + field(12, "odds")
    description += field(100, field(3, "An author") + entries(100, {"trained": "never"}))
    return model({"photo": image}, ops, ["colour", "odds"], description)


def save(path, model_bytes, weights=None, model_path="com.apple.CoreML/model.mlmodel"):
    Path(path, WEIGHTS).parent.mkdir(parents=True, exist_ok=True)
    manifest = {"rootModelIdentifier": "m", "itemInfoEntries": {"m": {"path": model_path}}}
    Path(path, "Manifest.json").write_text(json.dumps(manifest))
    Path(path, MODEL).write_bytes(model_bytes)
    if weights:
        Path(path, WEIGHTS).write_bytes(weights)
    return path


def take_varint(data, at):
    number = shift = 0
    while data[at] & 128:
        number, shift, at = number | (data[at] & 127) << shift, shift + 7, at + 1
    return number | data[at] << shift, at + 1


def find(data, *path):
    """Every value that is reached by these field numbers, as an int or as bytes."""
    if not path:
        return [data]
    found, at = [], 0
    while at < len(data):
        key, at = take_varint(data, at)
        item, at = take_varint(data, at)
        if key & 7 == 2:
            item, at = data[at : at + item], at + item
        if key >> 3 == path[0]:
            found += find(item, *path[1:])
    return found


def texts(data, *path):
    return [item.decode() for item in find(data, *path)]


def operations(model_bytes):
    """Each op of each function, as its kind, the type of its first result, and its parameters."""
    names = {code: name for name, code in TYPES.items()}
    return [
        (*texts(item, 1), names.get((find(item, 3, 2, 1, 1) or [0])[0]), texts(item, 2, 1))
        for item in find(model_bytes, 502, 2, 2, 3, 2, 3)
    ]
