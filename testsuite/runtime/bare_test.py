# RUN: rm -rf %t && mkdir -p %t/weights && cd %t && %python %s
"""A MIL file with no manifest and a blob file for each constant, as hand-written ones have."""

import struct
import subprocess
from pathlib import Path

from tensors import Tensor, save_npy, save_safetensors

TYPE = "tensor<fp16, [1, 2, 1, 1]>"


def constant(name):
    blob = f'BLOBFILE(path = string("@model_path/weights/{name}.bin"), offset = uint64(64))'
    return f'{TYPE} {name} = const()[name = string("{name}"), val = {TYPE}({blob})];'


def write_blob(name, values, dtype_code=1):
    header = struct.pack("<II", 1, 2).ljust(64, b"\0")
    record = struct.pack("<IIQQ", 0xDEADBEEF, dtype_code, 4, 128).ljust(64, b"\0")
    Path(f"weights/{name}.bin").write_bytes(header + record + struct.pack("<2e", *values))


def says(text, *flags):
    command = ["anert", "run", "model.mil", "--input=x=x.npy", "--backend=cpu", *flags]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == (0 if text.startswith("=") else 1), done.stderr
    assert text in done.stdout + done.stderr, (text, done.stdout, done.stderr)


Path("model.mil").write_text(f"""program(1.3) {{ func main<ios18>({TYPE} x) {{
{constant("gain")}
{constant("bias")}
{TYPE} scaled = mul(x = x, y = gain)[name = string("scaled")];
{TYPE} y = add(x = scaled, y = bias)[name = string("y")];
}} -> (y); }}""")
save_npy("x.npy", Tensor("f16", [1, 2, 1, 1], [1, 2]))
save_safetensors("bias.safetensors", {"bias": Tensor("f32", [2], [100, 200])})

write_blob("gain", [3, 4])
says("weights/bias.bin: cannot open")
says("= [103, 208]", "--weights=bias.safetensors")

write_blob("bias", [10, 20])
says("= [13, 28]")
says("= [103, 208]", "--weights=bias.safetensors")
says("[one-blob-file]", "--backend=sim")
says("= [13, 28]", "--backend=sim", "--allow=one-blob-file")

write_blob("bias", [10, 20], dtype_code=2)
says("model.mil:3:1: constant 'bias': weights/bias.bin: the record at offset 64 has dtype code 2")
