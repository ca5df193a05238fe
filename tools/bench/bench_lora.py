"""LoRA on the real GPT-2: 200 steps of tuning beside peft, and then a swap of adapters.

The text is Python's language reference, from the standard library. Each side is a whole process,
from the model's folder to a saved adapter; run as a script, this file is peft's side. Both see the
same windows once, but in their own order and from their own random start. transformers scores both
adapters on the same held-out text.
"""

import json
import math
import os
import shutil
import statistics
import sys
import time
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from pydoc_data.topics import topics
from typing import Any

import torch
from huggingface_hub import snapshot_download
from peft import LoraConfig, PeftModel, get_peft_model
from transformers import AutoModelForCausalLM, AutoTokenizer

from harness import BIN, THREADS, Sample, interleave, report, run

STEPS, WARMUP, TOKENS, RANK, ALPHA = 200, 10, 64, 8, 16
LEARNING_RATE, FLOOR, BETAS, WEIGHT_DECAY, CLIP = 1e-3, 0.1, (0.9, 0.95), 0.1, 1.0
HELD_OUT_EVERY, HELD_OUT_WINDOWS = 10, 48
PERPLEXITY_MARGIN = 0.05
ROUNDS = 2
SIDES = ["anelm", "peft"]
ON_CPU = ["--backend=cpu", f"--threads={THREADS}"]


def split_text() -> tuple[list[str], list[str]]:
    """Passages to train on and to hold out. Topics repeat paragraphs, so each is kept once."""
    paragraphs = list(dict.fromkeys(part for t in topics.values() for part in t.split("\n\n")))
    passages = ["\n\n".join(paragraphs[i : i + 20]) for i in range(0, len(paragraphs), 20)]
    return [p for i, p in enumerate(passages) if i % HELD_OUT_EVERY], passages[::HELD_OUT_EVERY]


def spread(windows: Any, count: int) -> Any:
    return windows[:: len(windows) // count][:count]


def windows_of(tokenizer: Any, text: str) -> Any:
    return torch.tensor(tokenizer(text, verbose=False).input_ids).unfold(0, TOKENS + 1, TOKENS)


def write_training_text(folder: str, path: Path) -> None:
    """As many windows as there are steps, taken from all over the passages."""
    tokenizer = AutoTokenizer.from_pretrained(folder)
    pieces = spread(windows_of(tokenizer, "\n\n".join(split_text()[0])), STEPS + 1)
    path.write_text(tokenizer.decode(pieces[:, :-1].flatten()))


def loss_of(model: Any, windows: Any) -> Any:
    logits = model(windows[:, :-1], use_cache=False).logits
    return torch.nn.functional.cross_entropy(logits.flatten(0, 1), windows[:, 1:].flatten())


def rate_factor(steps_done: int) -> float:
    if steps_done < WARMUP:
        return (steps_done + 1) / WARMUP
    return (
        FLOOR + (1 - FLOOR) * (1 + math.cos(math.pi * (steps_done - WARMUP) / (STEPS - WARMUP))) / 2
    )


def tune_with_peft(folder: str, text: Path, out: Path) -> None:
    torch.set_num_threads(THREADS)
    torch.manual_seed(0)
    config = LoraConfig(r=RANK, lora_alpha=ALPHA, fan_in_fan_out=True, task_type="CAUSAL_LM")
    # In eval mode, since anelm has no dropout.
    model = get_peft_model(AutoModelForCausalLM.from_pretrained(folder), config).eval()
    trained = [tensor for tensor in model.parameters() if tensor.requires_grad]
    optimizer = torch.optim.AdamW(trained, LEARNING_RATE, BETAS, 1e-8, WEIGHT_DECAY, fused=True)
    schedule = torch.optim.lr_scheduler.LambdaLR(optimizer, rate_factor)
    windows = windows_of(AutoTokenizer.from_pretrained(folder), text.read_text())
    order, log = torch.randperm(len(windows)), []
    for step in range(STEPS):
        start = time.perf_counter()
        loss_of(model, windows[order[step % len(order)]][None]).backward()
        torch.nn.utils.clip_grad_norm_(trained, CLIP)
        optimizer.step()
        schedule.step()
        optimizer.zero_grad()
        log.append(json.dumps({"ms": 1000 * (time.perf_counter() - start)}))
    model.save_pretrained(str(out))
    (out / "log.jsonl").write_text("\n".join(log))


def anelm_command(folder: str, text: Path, out: Path) -> list[object]:
    settings = {
        "data": text,
        "out": out,
        "lora": RANK,
        "alpha": ALPHA,
        "steps": STEPS,
        "seq": TOKENS,
        "lr": LEARNING_RATE,
        "warmup": WARMUP,
        "decay-to": FLOOR,
        "weight-decay": WEIGHT_DECAY,
        "beta1": BETAS[0],
        "beta2": BETAS[1],
        "clip": CLIP,
        "holdout": 0,
    }
    return [BIN / "anelm", "train", folder, *ON_CPU, *(f"--{k}={v}" for k, v in settings.items())]


def tune(command: Sequence[object], out: Path) -> Sample:
    shutil.rmtree(out, ignore_errors=True)
    process = run(*command)
    steps = [json.loads(line)["ms"] for line in (out / "log.jsonl").read_text().splitlines()]
    return {
        "seconds": process.seconds,
        "ms a step": statistics.median(steps),
        "MiB": process.peak_mib,
    }


def time_tuning(folder: str, work: Path) -> None:
    text = work / "training.txt"
    write_training_text(folder, text)
    commands: dict[str, Sequence[object]] = {
        "anelm": anelm_command(folder, text, work / "anelm"),
        "peft": [sys.executable, __file__, folder, text, work / "peft"],
    }
    results = interleave(
        {side: partial(tune, commands[side], work / side) for side in SIDES}, ROUNDS
    )
    report(results, "seconds", *SIDES, target=1)
    report(results, "ms a step", *SIDES)
    report(results, "MiB", *SIDES, target=1)


def compare_perplexity(folder: str, work: Path) -> None:
    tokenizer = AutoTokenizer.from_pretrained(folder)
    windows = spread(windows_of(tokenizer, "\n\n".join(split_text()[1])), HELD_OUT_WINDOWS)

    torch.set_grad_enabled(False)

    def perplexity(adapter: Path | None) -> float:
        model: Any = AutoModelForCausalLM.from_pretrained(folder)
        model = PeftModel.from_pretrained(model, adapter) if adapter else model
        return math.exp(statistics.mean(loss_of(model.eval(), x).item() for x in windows.split(8)))

    before = perplexity(None)
    after = {side: perplexity(work / side) for side in SIDES}
    results = {side: {"perplexity": x, "its fall": before - x} for side, x in after.items()}
    print(f"  held-out perplexity before tuning: {before:.4g}")
    report(results, "perplexity", *SIDES, target=1 - PERPLEXITY_MARGIN)
    report(results, "its fall", *SIDES, higher_is_better=True, target=1 - PERPLEXITY_MARGIN)


def generation(folder: str, *flags: str) -> Sample:
    words = ["generate", folder, "-p", "The", "-n", 32, "--ignore-eos", "--json", *ON_CPU, *flags]
    return {"tokens/s": json.loads(run(BIN / "anelm", *words).stdout)["decode_tokens_per_s"]}


def time_swaps(folder: str, work: Path) -> None:
    os.environ["ANELM_CACHE"] = str(work / "cache")
    adapters = [f"--adapter={work / side}" for side in SIDES]
    process = run(BIN / "anelm", "bench", "swap", folder, *adapters, *ON_CPU, "--json")
    ms = {k.removesuffix("_ms"): {"ms": v} for k, v in json.loads(process.stdout).items()}
    report(ms, "ms", "swap", "token", target=10)
    report(ms, "ms", "first_token", "token")
    report(ms, "ms", "load", "token")
    ways = {"adapted": partial(generation, folder, *adapters), "base": partial(generation, folder)}
    report(interleave(ways, 7), "tokens/s", "adapted", "base", higher_is_better=True)


def main(work: Path) -> None:
    files = ["config.json", "model.safetensors", "tokenizer*.json", "vocab.json", "merges.txt"]
    folder = snapshot_download("openai-community/gpt2", allow_patterns=files)
    time_tuning(folder, work)
    compare_perplexity(folder, work)
    time_swaps(folder, work)


if __name__ == "__main__":
    tune_with_peft(sys.argv[1], Path(sys.argv[2]), Path(sys.argv[3]))
