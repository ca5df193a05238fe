"""GPT-2's 12 layers and head, with their fp16 weights written to disk, beside coremltools.

anec's time is that of its process. The peer's is that of `convert` and `save` alone: importing it,
reading the checkpoint and building its graph are left out.
"""

import logging
import time
from pathlib import Path
from typing import Any

import coremltools as ct
import numpy as np
from coremltools.converters.mil import Builder as mb
from huggingface_hub import hf_hub_download
from safetensors.numpy import load_file

from harness import BIN, Sample, interleave, report, report_data_limit, run

LAYERS, HEADS, CHANNELS, TOKENS = 12, 12, 768, 64
ROUNDS = 3
MEMORY_TARGET_MIB = 128


def build_program(weights: dict[str, Any]) -> Any:
    """The graph of gpt2.gir, in the layout that coremltools gets from PyTorch."""

    def norm(x: Any, name: str) -> Any:
        gamma, beta = weights[f"{name}.weight"], weights[f"{name}.bias"]
        return mb.layer_norm(x=x, axes=[-1], gamma=gamma, beta=beta)

    def dense(x: Any, name: str) -> Any:
        return mb.linear(x=x, weight=weights[f"{name}.weight"].T, bias=weights[f"{name}.bias"])

    def attention(qkv: Any) -> Any:
        q, k, v = (
            mb.transpose(x=mb.reshape(x=part, shape=[1, TOKENS, HEADS, -1]), perm=[0, 2, 1, 3])
            for part in mb.split(x=qkv, num_splits=3, axis=-1)
        )
        mask = np.triu(np.full([TOKENS, TOKENS], -30000, np.float32), 1)
        y = mb.scaled_dot_product_attention(query=q, key=k, value=v, attn_mask=mask)
        return mb.reshape(x=mb.transpose(x=y, perm=[0, 2, 1, 3]), shape=[1, TOKENS, CHANNELS])

    def gpt2(x: Any) -> Any:
        for i in range(LAYERS):
            qkv = dense(norm(x, f"h.{i}.ln_1"), f"h.{i}.attn.c_attn")
            x = mb.add(x=x, y=dense(attention(qkv), f"h.{i}.attn.c_proj"))
            hidden = dense(norm(x, f"h.{i}.ln_2"), f"h.{i}.mlp.c_fc")
            hidden = mb.gelu(x=hidden, mode="TANH_APPROXIMATION")
            x = mb.add(x=x, y=dense(hidden, f"h.{i}.mlp.c_proj"))
        return mb.linear(x=norm(x, "ln_f"), weight=weights["wte.weight"])

    specs = [mb.TensorSpec(shape=(1, TOKENS, CHANNELS))]
    return mb.program(input_specs=specs, opset_version=ct.target.iOS18)(gpt2)


def main(work: Path) -> None:
    logging.getLogger("coremltools").setLevel(logging.ERROR)
    checkpoint = hf_hub_download("openai-community/gpt2", "model.safetensors")
    weights = load_file(checkpoint)
    source = Path(__file__).with_name("gpt2.gir")
    command = [BIN / "anec", source, "--weights", checkpoint, "-o", work / "model.mil"]

    def anec() -> Sample:
        for blob in work.glob("weights/*"):
            blob.unlink()
        return {"seconds": run(*command).seconds}

    def coremltools() -> Sample:
        program = build_program(weights)
        start = time.perf_counter()
        model = ct.convert(program, minimum_deployment_target=ct.target.iOS18, skip_model_load=True)
        model.save(str(work / "model.mlpackage"))
        return {"seconds": time.perf_counter() - start}

    medians = interleave({"anec": anec, "coremltools": coremltools}, ROUNDS)
    report(medians, "seconds", "anec", "coremltools", target=10)
    report_data_limit(command, MEMORY_TARGET_MIB)
