"""A Stories110M training step of 256 tokens: the cpu back end beside PyTorch with fused AdamW.

Both clip the gradient's norm and keep fp32 weights and moments. Each runs in a process of its own,
so that its peak memory can be read; run as a script, this file is PyTorch's side.
"""

import json
import sys
from pathlib import Path

from harness import BIN, ROOT, THREADS, Sample, interleave, median_seconds, report, run

MODEL = ROOT / "examples/stories110m"
TOKENS = 256
ROUNDS = 3
REPEATS = 4
PARTS = ["kernels_ms", "host_ms", "optimizer_ms", "other_ms"]


def pytorch_step_ms() -> float:
    import torch
    import transformers

    torch.set_num_threads(THREADS)
    config = transformers.AutoConfig.from_pretrained(MODEL, use_cache=False)
    model = transformers.AutoModelForCausalLM.from_config(config, attn_implementation="sdpa")
    optimizer = torch.optim.AdamW(model.parameters(), 1e-4, (0.9, 0.95), fused=True)

    def step() -> None:
        ids = torch.randint(config.vocab_size, [1, TOKENS + 1])
        torch.nn.functional.cross_entropy(model(ids[:, :-1]).logits[0], ids[0, 1:]).backward()
        torch.nn.utils.clip_grad_norm_(model.parameters(), 1, foreach=True)
        optimizer.step()
        optimizer.zero_grad()

    return 1000 * median_seconds(step, REPEATS)


def anec() -> Sample:
    flags = ["--backend=cpu", f"--threads={THREADS}", f"--seq={TOKENS}", f"--runs={REPEATS}"]
    process = run(BIN / "anelm", "bench", "training", MODEL, *flags, "--json")
    result = json.loads(process.stdout)
    if result["skipped"]:
        raise RuntimeError("a step overflowed, so its time lacks the optimizer's")
    return {"ms": result["step_ms"], "MiB": process.peak_mib} | {p: result[p] for p in PARTS}


def pytorch() -> Sample:
    process = run(sys.executable, __file__)
    return {"ms": float(process.stdout), "MiB": process.peak_mib}


def main(work: Path) -> None:
    medians = interleave({"anec": anec, "PyTorch": pytorch}, ROUNDS)
    report(medians, "ms", "anec", "PyTorch", target=1.2)
    report(medians, "MiB", "anec", "PyTorch", target=1)
    print("  anec's step:", ", ".join(f"{part} {medians['anec'][part]:.0f}" for part in PARTS))


if __name__ == "__main__":
    print(pytorch_step_ms())
