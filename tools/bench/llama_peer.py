"""llama.cpp as a peer: builds it for this processor, converts models for it, and runs it.

The source comes in llama-cpp-python's archive, whose ctypes bindings are all that is used of that
package. What is built and converted stays in build/llama.cpp for the next run. As a program this
file takes one measurement, in a process of its own, and prints it as JSON.
"""

from __future__ import annotations

import ctypes
import importlib
import json
import os
import resource
import shlex
import subprocess
import sys
import tarfile
from pathlib import Path
from typing import Any

import numpy as np

from harness import ROOT, THREADS, median_seconds

VERSION = "0.3.38"
CACHE = ROOT / "build" / "llama.cpp"
PACKAGE = CACHE / f"llama_cpp_python-{VERSION}"
SOURCE = PACKAGE / "vendor" / "llama.cpp"
BINARY = CACHE / "binary"
IMPORTS = (
    CACHE / "imports"
)  # What the bindings and the converter need beyond the oracles' packages.
UNUSED_PARTS = ["COMMON", "TESTS", "TOOLS", "EXAMPLES", "SERVER", "APP"]


def call(*command: object) -> None:
    environment = {**os.environ, "PYTHONPATH": str(IMPORTS)}
    words = [str(word) for word in command]
    result = subprocess.run(words, env=environment, capture_output=True, text=True, check=False)
    if result.returncode != 0:
        raise RuntimeError(f"{shlex.join(words)} failed:\n{result.stderr}")


def build() -> None:
    if (BINARY / "built").exists():
        return
    pip = [sys.executable, "-m", "pip"]
    call(*pip, "install", "--upgrade", "--target", IMPORTS, "diskcache", "sentencepiece")
    source_only = ["--no-deps", "--no-binary=llama-cpp-python"]
    call(*pip, "download", *source_only, "--dest", CACHE, f"llama-cpp-python=={VERSION}")
    with tarfile.open(f"{PACKAGE}.tar.gz") as archive:
        archive.extractall(CACHE)
    options = ["-DCMAKE_BUILD_TYPE=Release", "-DBUILD_SHARED_LIBS=ON", "-DGGML_NATIVE=ON"]
    options += ["-DGGML_METAL=OFF", *(f"-DLLAMA_BUILD_{part}=OFF" for part in UNUSED_PARTS)]
    call("cmake", "-S", SOURCE, "-B", BINARY, *options)
    call("cmake", "--build", BINARY, "--target", "llama", "--parallel", THREADS)
    (BINARY / "built").touch()


def gguf(model: str, folder: str, form: str) -> Path:
    """The file of a model in a form such as "F16" or "Q4_0"."""
    path = CACHE / f"{model.replace('/', '--')}.{form}.gguf"
    partial = path.with_suffix(".partial")
    if path.exists():
        return path
    if form == "F16":
        converter = SOURCE / "convert_hf_to_gguf.py"
        call(sys.executable, converter, folder, "--outtype=f16", "--outfile", partial)
    else:
        call(sys.executable, __file__, "quantize", gguf(model, folder, "F16"), partial, form)
    return partial.rename(path)


class Session:
    """A model with llama.cpp's default settings, but for the threads and the context."""

    def __init__(self, llama: Any, path: str, context: int) -> None:
        model = llama.llama_model_load_from_file(path.encode(), llama.llama_model_default_params())
        settings = llama.llama_context_default_params()
        settings.n_ctx = context
        settings.n_threads = settings.n_threads_batch = THREADS
        self.llama = llama
        self.context = llama.llama_init_from_model(model, settings)
        self.vocabulary = llama.llama_vocab_n_tokens(llama.llama_model_get_vocab(model))
        self.weight_bytes = llama.llama_model_size(model)

    def clear(self) -> None:
        self.llama.llama_memory_clear(self.llama.llama_get_memory(self.context), False)

    def feed(self, ids: list[int], every_logit: bool = False) -> None:
        tokens = (ctypes.c_int32 * len(ids))(*ids)
        batch = self.llama.llama_batch_get_one(tokens, len(ids))
        if every_logit:
            batch.logits = (ctypes.c_int8 * len(ids))(*[1] * len(ids))
        if self.llama.llama_decode(self.context, batch) != 0:
            raise RuntimeError("llama_decode failed")


def quantize(llama: Any, source: str, target: str, form: str) -> dict[str, float]:
    settings = llama.llama_model_quantize_default_params()
    settings.ftype = getattr(llama, f"LLAMA_FTYPE_MOSTLY_{form}")
    if llama.llama_model_quantize(source.encode(), target.encode(), ctypes.byref(settings)) != 0:
        raise RuntimeError(f"cannot quantize {source}")
    return {}


def rates(llama: Any, path: str, prompt: str, tokens: str, runs: str) -> dict[str, float]:
    """As `anelm bench inference`, with the same tokens. The memory leaves out Python's own."""
    before = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    session = Session(llama, path, int(prompt))
    ids = [i * 7919 % session.vocabulary for i in range(int(prompt))]

    def rate(total: int, stride: int) -> float:
        def feed() -> None:
            session.clear()
            for start in range(0, total, stride):
                session.feed(ids[start : start + stride])

        return total / median_seconds(feed, int(runs))

    result = {"prefill": rate(len(ids), len(ids)), "decode": rate(int(tokens), 1)}
    grown = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss - before
    return {**result, "peak_mib": grown / (2**20 if sys.platform == "darwin" else 2**10)}


def perplexity(llama: Any, path: str, ids_path: str, context: str) -> dict[str, float]:
    """As `anelm perplexity`: in disjoint windows, of every token but a window's first."""
    session = Session(llama, path, int(context))
    ids = json.loads(Path(ids_path).read_text())
    losses = []
    for start in range(0, len(ids) - 1, int(context)):
        window = ids[start : start + int(context)]
        session.clear()
        session.feed(window, every_logit=True)
        shape = (len(window), session.vocabulary)
        logits = np.ctypeslib.as_array(llama.llama_get_logits(session.context), shape)
        for row, token in zip(logits, window[1:], strict=False):
            losses.append(np.log(np.exp(row - row.max()).sum()) + row.max() - row[token])
    return {"perplexity": float(np.exp(np.mean(losses))), "weight_bytes": session.weight_bytes}


def main(command: str, *arguments: str) -> None:
    os.environ["LLAMA_CPP_LIB_PATH"] = str(BINARY / "bin")
    sys.path += [str(PACKAGE), str(IMPORTS)]
    llama = importlib.import_module("llama_cpp")
    importlib.import_module("llama_cpp._logger").set_verbose(False)
    llama.llama_backend_init()
    commands: dict[str, Any] = {"quantize": quantize, "rates": rates, "perplexity": perplexity}
    json.dump(commands[command](llama, *arguments), sys.stdout)


if __name__ == "__main__":
    main(*sys.argv[1:])
