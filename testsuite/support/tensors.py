"""Reads and writes .npy and .safetensors files with the standard library alone."""

import ast
import json
import math
import random
import struct
from dataclasses import dataclass
from pathlib import Path

# By dtype: the struct code, the npy descriptor and the safetensors name.
DTYPES = {
    "f16": ("e", "<f2", "F16"),
    "bf16": ("H", None, "BF16"),
    "f32": ("f", "<f4", "F32"),
    "f64": ("d", "<f8", "F64"),
    "i32": ("i", "<i4", "I32"),
    "i64": ("q", "<i8", "I64"),
    "bool": ("?", "|b1", "BOOL"),
}
FROM_NPY = {row[1]: dtype for dtype, row in DTYPES.items()}
FROM_SAFETENSORS = {row[2]: dtype for dtype, row in DTYPES.items()}


@dataclass
class Tensor:
    """Values are a flat list in row-major order."""

    dtype: str
    shape: list
    values: list

    def to_bytes(self):
        values = self.values
        if self.dtype == "bf16":
            values = [struct.unpack("<2H", struct.pack("<f", value))[1] for value in values]
        return struct.pack(f"<{math.prod(self.shape)}{DTYPES[self.dtype][0]}", *values)

    @classmethod
    def from_bytes(cls, dtype, shape, data):
        values = struct.unpack(f"<{math.prod(shape)}{DTYPES[dtype][0]}", data)
        if dtype == "bf16":
            values = [struct.unpack("<f", struct.pack("<2H", 0, bits))[0] for bits in values]
        return cls(dtype, list(shape), list(values))


def normal(dtype, shape, seed=0, scale=1.0):
    """Seeded Gaussian values that `dtype` holds exactly."""
    generator = random.Random(seed)
    values = [generator.gauss(0, scale) for _ in range(math.prod(shape))]
    return Tensor.from_bytes(dtype, shape, Tensor(dtype, shape, values).to_bytes())


def save_npy(path, tensor):
    fields = {"descr": DTYPES[tensor.dtype][1], "fortran_order": False, "shape": (*tensor.shape,)}
    header = repr(fields).encode()
    header += b" " * (-(len(header) + 11) % 64) + b"\n"
    prefix = b"\x93NUMPY\x01\x00" + struct.pack("<H", len(header))
    Path(path).write_bytes(prefix + header + tensor.to_bytes())


def load_npy(path):
    data = Path(path).read_bytes()
    assert data[:8] == b"\x93NUMPY\x01\x00", f"{path} is not an npy file of version 1.0"
    end = 10 + struct.unpack_from("<H", data, 8)[0]
    fields = ast.literal_eval(data[10:end].decode())
    assert not fields["fortran_order"], f"{path} is in Fortran order"
    return Tensor.from_bytes(FROM_NPY[fields["descr"]], fields["shape"], data[end:])


def save_safetensors(path, tensors):
    entries = {}
    data = bytearray()
    for name, tensor in tensors.items():
        start = len(data)
        data += tensor.to_bytes()
        entries[name] = {
            "dtype": DTYPES[tensor.dtype][2],
            "shape": tensor.shape,
            "data_offsets": [start, len(data)],
        }
    header = json.dumps(entries).encode()
    header += b" " * (-len(header) % 8)
    Path(path).write_bytes(struct.pack("<Q", len(header)) + header + data)


def load_safetensors(path):
    data = Path(path).read_bytes()
    end = 8 + struct.unpack_from("<Q", data)[0]
    entries = json.loads(data[8:end])
    entries.pop("__metadata__", None)
    tensors = {}
    for name, entry in entries.items():
        first, last = (end + offset for offset in entry["data_offsets"])
        dtype = FROM_SAFETENSORS[entry["dtype"]]
        tensors[name] = Tensor.from_bytes(dtype, entry["shape"], data[first:last])
    return tensors


def assert_close(actual, expected, rtol=0.0, atol=0.0):
    """`expected` is a Tensor, whose shape must match too, or a flat list of values."""
    if isinstance(expected, Tensor):
        assert list(actual.shape) == list(expected.shape), (actual.shape, expected.shape)
        expected = expected.values
    assert len(actual.values) == len(expected), (len(actual.values), len(expected))
    for index, (got, wanted) in enumerate(zip(actual.values, expected)):
        close = math.isclose(got, wanted, rel_tol=rtol, abs_tol=atol)
        assert close, f"element {index} is {got}, expected {wanted}"
