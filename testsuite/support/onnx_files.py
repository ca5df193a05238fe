"""Writes small ONNX models with the standard library alone, and runs them as a user does."""

import struct
import subprocess
from pathlib import Path

from tensors import Tensor
from workshop import Workshop

ELEMENTS = {"f32": 1, "u8": 2, "i8": 3, "i32": 6, "i64": 7, "bool": 9, "f16": 10, "f64": 11}
INT64_MAX, INT64_MIN = 2**63 - 1, -(2**63)


def varint(number):
    number %= 2**64
    return bytes([number]) if number < 128 else bytes([number % 128 + 128]) + varint(number // 128)


def field(number, value):
    """Encodes a value by its Python type. A list is a repeated field, and None an absent one."""
    if value is None or isinstance(value, (list, tuple)):
        return b"".join(field(number, item) for item in value or [])
    if isinstance(value, int):
        return varint(number << 3) + varint(value)
    if isinstance(value, float):
        return varint(number << 3 | 5) + struct.pack("<f", value)
    data = value.encode() if isinstance(value, str) else value
    return varint(number << 3 | 2) + varint(len(data)) + data


def message(fields):
    return b"".join(field(number, value) for number, value in fields.items())


def entries(pairs):
    return [message({1: key, 2: str(value)}) for key, value in pairs.items()]


def f32(values, shape=None):
    """A vector, unless a shape is given; a lone number is a scalar."""
    return shaped("f32", values, shape)


def i32(values, shape=None):
    return shaped("i32", values, shape)


def i64(values, shape=None):
    return shaped("i64", values, shape)


def shaped(dtype, values, shape=None):
    if not isinstance(values, list):
        return Tensor(dtype, shape or [], [values])
    return Tensor(dtype, [len(values)] if shape is None else shape, values)


def tensor(name, value, fields=None):
    """`fields`, by number, take the place of the raw bytes."""
    if fields is None:
        small = value.dtype in ("i8", "u8")
        fields = {9: bytes(x % 256 for x in value.values) if small else value.to_bytes()}
    return message({1: value.shape, 2: ELEMENTS[value.dtype], 8: name, **fields})


def external(name, value, **where):
    return tensor(name, value, {13: entries(where), 14: 1})


class Graph(bytes):
    pass


class Reference(str):
    """In a function, the name of one of the call's attributes."""


def attribute(name, value):
    if isinstance(value, Reference):
        return message({1: name, 21: value})
    if isinstance(value, Tensor):
        return message({1: name, 5: tensor("", value), 20: 4})
    kinds = {float: (2, 1), int: (3, 2), str: (4, 3), Graph: (6, 5)}
    number, kind = kinds[type(value[0] if isinstance(value, list) else value)]
    more = 5 if isinstance(value, list) else 0
    return message({1: name, number + more: value, 20: kind + more})


def node(op, inputs, outputs="y", name=None, domain=None, metadata=None, doc=None, **attributes):
    """Names are separated by spaces, and "_" is one that is left out."""
    inputs, outputs = ([x.strip("_") for x in names.split()] for names in (inputs, outputs))
    encoded = [attribute(*item) for item in attributes.items()]
    fields = {1: inputs, 2: outputs, 3: name, 4: op, 5: encoded, 6: doc, 7: domain}
    return message({**fields, 9: entries(metadata or {})})


def port(name, like=None):
    """In the shape of `like`, a size may be a name, or None for unknown."""
    if like is None:
        return message({1: name})
    dims = [message({2 if isinstance(size, str) else 1: size}) for size in like.shape]
    return message({1: name, 2: field(1, message({1: ELEMENTS[like.dtype], 2: field(1, dims)}))})


def graph(nodes, inputs=None, initializers=None, outputs="y"):
    """An initializer is a Tensor, or one that is already encoded."""
    stored = [x if isinstance(x, bytes) else tensor(k, x) for k, x in (initializers or {}).items()]
    ports = [port(*item) for item in (inputs or {}).items()]
    return Graph(message({1: nodes, 5: stored, 11: ports, 12: list(map(port, outputs.split()))}))


def function(name, inputs, outputs, nodes, **defaults):
    encoded = [attribute(*item) for item in defaults.items()]
    return message({1: name, 4: inputs.split(), 5: outputs.split(), 7: nodes, 10: "f", 11: encoded})


def model(*parts, opset=20, functions=None, **named_parts):
    """Takes what `graph` does. The functions are of the domain "f"."""
    return message({1: 10, 7: graph(*parts, **named_parts), 8: field(2, opset), 25: functions})


class OnnxWorkshop(Workshop):
    def convert(self, contents, *flags, output="out/m.mil", status=0):
        Path("m.onnx").write_bytes(contents)
        return self.call("anec", "m.onnx", "-o", output, "--verify-each", *flags, status=status)

    def said(self, contents, *flags):
        """The notes and warnings of a conversion that succeeds."""
        Path("m.onnx").write_bytes(contents)
        command = ["anec", "m.onnx", "-o", "out/m.mil", *flags]
        return subprocess.run(command, capture_output=True, text=True, check=True).stderr

    def imported(self, contents, *flags):
        """The GIR that a model becomes, before the passes."""
        return self.convert(contents, "--emit=gir", "--passes=dce", *flags, output="-")

    def refusal(self, contents, *flags):
        return self.convert(contents, *flags, status=1)

    def assert_close(self, actual, expected, share=0.004):
        self.assertEqual(len(actual), len(expected), actual)
        bound = share * max(map(abs, expected))
        self.assertTrue(all(abs(a - e) <= bound for a, e in zip(actual, expected)), actual)

    def check(self, expected, nodes, inputs, initializers=None, **options):
        """Holds the output `y` against a flat list, on both back ends."""
        self.convert(model(nodes, inputs, initializers, **options))
        for backend in ("cpu", "sim"):
            self.assert_close(self.run_model(backend=backend, **inputs)["y"], expected)
