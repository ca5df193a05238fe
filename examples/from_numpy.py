"""Compiles a graph and runs it on NumPy arrays, through ctypes and the installed libraries.

python3 examples/from_numpy.py [LIBRARY_FOLDER]     the default is what pkg-config says
"""

import ctypes
import shlex
import subprocess
import sys
import tempfile
from ctypes import POINTER, byref, c_bool, c_char_p, c_int, c_size_t, c_uint, c_void_p
from pathlib import Path

import numpy as np

SOURCE = """
graph main(x: f16[32, 64], w: f16[16, 64]) {
  return y = softmax(matmul(x, w, transpose_y=true))
}
"""

ANERT_F32 = 1
ERROR_BYTES = 2048  # struct anert_error


class Diagnostic(ctypes.Structure):
    _fields_ = (
        ("severity", c_int),
        ("path", c_char_p),
        ("line", c_uint),
        ("column", c_uint),
        ("message", c_char_p),
        ("text", c_char_p),
    )


Handler = ctypes.CFUNCTYPE(None, c_void_p, POINTER(Diagnostic))


def load_library(folder: Path, name: str) -> ctypes.CDLL:
    file = f"lib{name}.0.dylib" if sys.platform == "darwin" else f"lib{name}.so.0"
    return ctypes.CDLL(str(folder.resolve() / file))


def compile_graph(anec: ctypes.CDLL, source: str, mil_path: Path) -> None:
    anec.anec_create.restype = c_void_p
    anec.anec_compile_text.restype = c_bool
    messages: list[bytes] = []
    handler = Handler(lambda _, diagnostic: messages.append(diagnostic.contents.text))
    compiler = c_void_p(anec.anec_create(handler, None))
    if not compiler:
        raise MemoryError
    text = source.encode()
    ok = anec.anec_compile_text(compiler, b"graph.gir", text, c_size_t(len(text)), bytes(mil_path))
    anec.anec_destroy(compiler)
    if not ok:
        raise ValueError(b"".join(messages).decode())


def run_graph(
    anert: ctypes.CDLL,
    mil_path: Path,
    inputs: dict[str, np.ndarray],
    outputs: dict[str, np.ndarray],
) -> None:
    """Fills the outputs, which are contiguous float32 arrays, on the best back end there is."""
    err = ctypes.create_string_buffer(ERROR_BYTES)
    device, model = c_void_p(), c_void_p()

    def call(function: str, *arguments: object) -> None:
        if anert[function](*arguments, err) != 0:
            raise RuntimeError(err.value.decode())

    def copy(function: str, name: str, array: np.ndarray) -> None:
        data = array.ctypes.data_as(c_void_p)
        call(function, model, name.encode(), ANERT_F32, data, c_size_t(array.nbytes))

    try:
        call("anert_device_open", None, byref(device))
        call("anert_model_load", device, bytes(mil_path), None, byref(model))
        for name, array in inputs.items():
            copy("anert_model_write", name, np.ascontiguousarray(array, np.float32))
        call("anert_model_run", model)
        for name, array in outputs.items():
            copy("anert_model_read", name, array)
    finally:
        anert.anert_model_destroy(model)
        anert.anert_device_close(device)


def library_folder() -> Path:
    if len(sys.argv) > 1:
        return Path(sys.argv[1])
    text = subprocess.check_output(["pkg-config", "--variable=libdir", "anec"], text=True)
    return Path(" ".join(shlex.split(text)))


def main() -> int:
    random = np.random.default_rng(0)
    x, w = random.normal(size=(32, 64)), random.normal(size=(16, 64)) / 8
    y = np.empty((32, 16), np.float32)
    libraries = library_folder()
    with tempfile.TemporaryDirectory() as folder:
        mil_path = Path(folder) / "model.mil"
        compile_graph(load_library(libraries, "anec"), SOURCE, mil_path)
        run_graph(load_library(libraries, "anert"), mil_path, {"x": x, "w": w}, {"y": y})

    scores = np.exp(x @ w.T)
    difference = np.abs(y - scores / scores.sum(axis=1, keepdims=True)).max()
    print(f"largest difference from NumPy: {difference:.1e}")
    return 0 if difference < 2e-3 else 1


if __name__ == "__main__":
    sys.exit(main())
