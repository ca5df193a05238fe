"""Real networks and a deep stack, from ONNX to a package on disk, beside coremltools.

anec's time is that of its process. The peer's is that of `convert` and `save` alone: importing it,
loading the model and torch.export are left out.
"""

import importlib
import logging
import shutil
import sys
import time
import warnings
from pathlib import Path
from typing import Any

import torch
from torch import nn

from harness import BIN, ROOT, Sample, interleave, report, report_data_limit, run

sys.path.append(str(ROOT / "testsuite/oracle"))
exports = importlib.import_module("exports")

NETWORKS = ["resnet18", "minilm", "whisper_encoder"]
ROUNDS = 3
SPARE_MIB = 64
LAYERS, WIDTH, HEADS, TOKENS = 64, 128, 4, 64


class Layer(nn.Module):  # type: ignore[misc]
    def __init__(self) -> None:
        super().__init__()
        self.first_norm, self.second_norm = nn.LayerNorm(WIDTH), nn.LayerNorm(WIDTH)
        self.qkv, self.out = nn.Linear(WIDTH, 3 * WIDTH), nn.Linear(WIDTH, WIDTH)
        self.conv = nn.Conv1d(WIDTH, WIDTH, 3, padding=1)

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        parts = self.qkv(self.first_norm(x)).chunk(3, -1)
        q, k, v = (part.view(1, TOKENS, HEADS, -1).transpose(1, 2) for part in parts)
        mixed = nn.functional.scaled_dot_product_attention(q, k, v)
        x = x + self.out(mixed.transpose(1, 2).reshape(1, TOKENS, WIDTH))
        h = self.conv(self.second_norm(x).transpose(1, 2))
        return x + nn.functional.gelu(h).transpose(1, 2)


def compare(name: str, network: Any, source: Path, work: Path) -> None:
    program = exports.to_program(network)
    ours, theirs = work / "anec.mlpackage", work / "peer.mlpackage"
    command = [BIN / "anec", source, "-o", ours]
    quantity = f"{name}, seconds"

    def anec() -> Sample:
        shutil.rmtree(ours, ignore_errors=True)
        return {quantity: run(*command).seconds}

    def coremltools() -> Sample:
        shutil.rmtree(theirs, ignore_errors=True)
        start = time.perf_counter()
        exports.convert_program(network, program, theirs)
        return {quantity: time.perf_counter() - start}

    medians = interleave({"anec": anec, "coremltools": coremltools}, ROUNDS)
    report(medians, quantity, "anec", "coremltools", target=50)
    file_mib = sum(path.stat().st_size for path in source.parent.glob("model.onnx*")) >> 20
    report_data_limit(command, file_mib + SPARE_MIB)


def main(work: Path) -> None:
    logging.getLogger("coremltools").setLevel(logging.ERROR)
    warnings.simplefilter("ignore")
    for name in NETWORKS:
        compare(name, exports.NETWORKS[name](), exports.export(name, "torchscript"), work)

    layers = nn.Sequential(*(Layer() for _ in range(LAYERS)))
    stack = exports.Network(layers, {"x": torch.randn(1, TOKENS, WIDTH)}, ["y"])
    exports.to_onnx(stack, work / "model.onnx", False)
    compare(f"{LAYERS} layers", stack, work / "model.onnx", work)
