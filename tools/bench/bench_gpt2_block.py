"""GPT-2's first block at 256 tokens: the cpu back end beside PyTorch in fp32."""

import json
from pathlib import Path

import numpy as np
import torch
import transformers
from huggingface_hub import hf_hub_download

from harness import BIN, ROOT, THREADS, Sample, interleave, median_seconds, report, run

MODEL = "openai-community/gpt2"
TOKENS = 256
ROUNDS = 7
REPEATS = 20


def main(work: Path) -> None:
    torch.set_num_threads(THREADS)
    torch.set_grad_enabled(False)
    torch.manual_seed(0)
    transformers.logging.disable_progress_bar()
    # The same formula as GPT-2's own "gelu_new", in PyTorch's fused and faster kernel.
    gpt2 = transformers.GPT2Model.from_pretrained(
        MODEL, activation_function="gelu_pytorch_tanh", attn_implementation="sdpa"
    )
    x = gpt2.wte(torch.randint(gpt2.config.vocab_size, [1, TOKENS])) + gpt2.wpe.weight[:TOKENS]
    np.save(work / "x.npy", x.transpose(1, 2).unsqueeze(2).numpy())

    model = work / "model.mil"
    weights = hf_hub_download(MODEL, "model.safetensors")
    source = ROOT / "examples/gpt2_block.gir"
    run(BIN / "anec", source, "-D", f"S={TOKENS}", "--weights", weights, "-o", model)
    flags = ["--backend=cpu", f"--threads={THREADS}", f"--input=x={work / 'x.npy'}"]

    def anec() -> Sample:
        result = run(BIN / "anert", "bench", model, *flags, f"--runs={REPEATS}", "--json")
        return {"ms": json.loads(result.stdout)["total_ms"]["p50"]}

    def pytorch() -> Sample:
        return {"ms": 1000 * median_seconds(lambda: gpt2.h[0](x), REPEATS)}

    medians = interleave({"anec": anec, "PyTorch": pytorch}, ROUNDS)
    report(medians, "ms", "anec", "PyTorch", target=1)
