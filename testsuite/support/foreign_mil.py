"""Writes MIL and blobs as other generators do, and runs them before and after repair."""

import math
import struct
import subprocess
from pathlib import Path

import tensors

MIL_NAMES = {"f16": "fp16", "f32": "fp32", "i32": "int32"}
HEADER = 'program(1.3)\n[buildInfo = dict<string, string>({{"coremlc-version", "1"}})]\n'


def tensor_type(dtype, shape):
    return f"tensor<{MIL_NAMES.get(dtype, dtype)}, {list(shape)}>"


def literal(value):
    """A Python value, or a Tensor of any MIL element type, as MIL writes it."""
    if isinstance(value, tensors.Tensor):
        elements = ", ".join(str(element).lower() for element in value.values)
        data = f"[{elements}]" if value.shape else elements
        return f"{tensor_type(value.dtype, value.shape)}({data})"
    if isinstance(value, str):
        return value[1:] if value.startswith("%") else f'string("{value}")'
    if isinstance(value, tuple):
        return f"({', '.join(map(literal, value))})"
    values = value if isinstance(value, list) else [value]
    dtype = {bool: "bool", int: "i32", float: "f16"}[type(values[0])]
    return literal(tensors.Tensor(dtype, [len(values)] if isinstance(value, list) else [], values))


class Function:
    """A `main` in the making. "%x" stands for the variable x."""

    def __init__(self, **inputs):
        self.inputs = inputs
        self.statements = []
        self.outputs = []
        self.opset = 18

    def op(self, op, results, attributes=None, returned=True, **arguments):
        """`results` maps each name to something with a dtype and a shape."""
        left = ", ".join(f"{tensor_type(t.dtype, t.shape)} {name}" for name, t in results.items())
        given = ", ".join(f"{name} = {literal(value)}" for name, value in arguments.items())
        extra = ", ".join(
            f"{name} = {literal(value)}" for name, value in (attributes or {}).items()
        )
        self.statements.append(f"{left} = {op}({given})" + (f"[{extra}];" if extra else ";"))
        self.outputs += list(results) if returned else []

    def write(self, folder):
        """Writes model.mil and the inputs, and returns anert's arguments for those."""
        folder = Path(folder)
        folder.mkdir(parents=True, exist_ok=True)
        ports = ", ".join(f"{tensor_type(t.dtype, t.shape)} {n}" for n, t in self.inputs.items())
        body = "\n".join(self.statements)
        head = f"func main<ios{self.opset}>({ports})"
        text = f"{{\n{head} {{\n{body}\n}} -> ({', '.join(self.outputs)});\n}}\n"
        (folder / "model.mil").write_text(HEADER + text)
        for name, tensor in self.inputs.items():
            tensors.save_npy(folder / f"{name}.npy", tensor)
        return [f"--input={name}={folder / name}.npy" for name in self.inputs]


def put_blob(path, offset, data, code=1):
    """Writes one record and its data into a blob file, which is made if need be."""
    path = Path(path)
    path.parent.mkdir(parents=True, exist_ok=True)
    if not path.exists():
        path.write_bytes(struct.pack("<II56x", 1, 2))
    with path.open("r+b") as file:
        file.seek(offset)
        file.write(struct.pack("<IIQQ40x", 0xDEADBEEF, code, len(data), offset + 64) + data)


def call(*command):
    done = subprocess.run(list(map(str, command)), capture_output=True, text=True, check=False)
    assert done.returncode == 0, f"{command}\n{done.stderr}"
    return done.stderr


def run(model, backend, arguments):
    folder = Path(model).parent / f"out-{backend}"
    call("anert", "run", model, f"--backend={backend}", f"--output-dir={folder}", *arguments)
    return {path.stem: tensors.load_npy(path) for path in sorted(folder.glob("*.npy"))}


def repair(model):
    """Returns the repaired model, against which --check has nothing to say."""
    fixed = Path(model).parent / "fixed" / "model.mil"
    call("anec", model, "-o", fixed, "--verify-each")
    report = call("anec", "--check", "-Werror", "--allow=softplus-range", fixed)
    assert not report, report
    return fixed


def run_every_way(main, folder):
    """Yields a label and the outputs: of a Function as it stands, and of its repair."""
    inputs = main.write(folder)
    fixed = repair(folder / "model.mil")
    for model, backend in ((folder / "model.mil", "cpu"), (fixed, "cpu"), (fixed, "sim")):
        yield f"{model} on {backend}", run(model, backend, inputs)


def relative_error(actual, expected):
    assert actual.shape == expected.shape, (actual.shape, expected.shape)
    return math.dist(actual.values, expected.values) / (math.hypot(*expected.values) or 1)
