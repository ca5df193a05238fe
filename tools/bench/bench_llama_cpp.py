"""anelm on cpu beside a native llama.cpp, with fp16 and with compressed weights.

Both sides are fed the same tokens from an empty context, and work out logits for the last token
alone. The first run builds llama.cpp, which takes CMake and several minutes.
"""

import json
import os
import sys
from collections.abc import Callable
from functools import partial
from pathlib import Path
from pydoc_data.topics import topics

from huggingface_hub import snapshot_download
from tokenizers import Tokenizer

import llama_peer
from harness import BIN, ROOT, THREADS, Sample, interleave, report, report_limit, require, run

MODELS = ["HuggingFaceTB/SmolLM2-135M", "HuggingFaceTB/SmolLM2-360M"]
FILES = ["*.json", "*.txt", "model.safetensors"]
PEER_FORMS = {"fp16": "F16", "int8": "Q8_0", "lut4": "Q4_0"}
DECODE_OVER_FP16 = {"int8": 1.6, "lut4": 2.1}
MOST_PERPLEXITY_RISE = {"int8": 1, "lut6": 2.5, "lut4": 15}  # In percent.
PROMPT_TOKENS = 256
NEW_TOKENS = 32
CONTEXT = 512
TEXT_CHARACTERS = 16_000
ROUNDS = 5
REPEATS = 3
PREFILL, DECODE, MEMORY = "prefill tokens/s", "decode tokens/s", "peak MiB"
PEER = [sys.executable, llama_peer.__file__]


def options(form: str) -> list[str]:
    compress = [] if form == "fp16" else [f"--compress={form}"]
    return ["--backend=cpu", f"--threads={THREADS}", *compress]


def options_for_speed(form: str) -> list[str]:
    """Calibration changes neither the bytes nor the kernels, so a short text saves its minutes."""
    return options(form) + (["--calibrate", str(ROOT / "LICENSE")] if form == "lut4" else [])


def held_out_text() -> str:
    """The start of Python's reference manual."""
    return "\n".join(topics[name] for name in sorted(topics))[:TEXT_CHARACTERS]


def our_rates(folder: str, form: str) -> Sample:
    sizes = [f"--prompt-tokens={PROMPT_TOKENS}", f"--tokens={NEW_TOKENS}", f"--runs={REPEATS}"]
    bench = run(
        BIN / "anelm", "bench", "inference", folder, *options_for_speed(form), *sizes, "--json"
    )
    result = json.loads(bench.stdout)
    return {PREFILL: result["prefill_tokens_per_s"], DECODE: result["decode_tokens_per_s"]}


def our_peak_mib(folder: str, form: str) -> float:
    """Of `generate` with a warm cache, since `bench` holds a buffer for its plain read."""
    prompt = "--prompt=" + " a" * (PROMPT_TOKENS - NEW_TOKENS)
    command = [BIN / "anelm", "generate", folder, *options_for_speed(form), prompt, "--ignore-eos"]
    return min(run(*command, f"--max-tokens={NEW_TOKENS}").peak_mib for _ in range(2))


def peer_rates(path: Path) -> Sample:
    result = json.loads(run(*PEER, "rates", path, PROMPT_TOKENS, NEW_TOKENS, REPEATS).stdout)
    return {PREFILL: result["prefill"], DECODE: result["decode"], MEMORY: result["peak_mib"]}


def compare_rates(model: str, folder: str) -> None:
    peaks = {form: our_peak_mib(folder, form) for form in PEER_FORMS}
    contenders: dict[str, Callable[[], Sample]] = {}
    for ours, theirs in PEER_FORMS.items():
        contenders[ours] = partial(our_rates, folder, ours)
        contenders[theirs] = partial(peer_rates, llama_peer.gguf(model, folder, theirs))
    medians = interleave(contenders, ROUNDS)
    for ours, theirs in PEER_FORMS.items():
        medians[ours] = {**medians[ours], MEMORY: peaks[ours]}
        report(medians, DECODE, ours, theirs, higher_is_better=True, target=1.15)
        report(medians, PREFILL, ours, theirs, higher_is_better=True, target=1)
        report(medians, MEMORY, ours, theirs)
    for form, target in DECODE_OVER_FP16.items():
        report(medians, DECODE, form, "fp16", higher_is_better=True, target=target)


def compare_perplexity(model: str, folder: str, work: Path) -> None:
    text, ids = work / "text.txt", work / "ids.json"
    text.write_text(held_out_text())
    tokenizer = Tokenizer.from_file(f"{folder}/tokenizer.json")
    ids.write_text(json.dumps(tokenizer.encode(held_out_text()).ids))
    results: dict[str, Sample] = {}
    for form in ["fp16", *MOST_PERPLEXITY_RISE]:
        command = [BIN / "anelm", "perplexity", folder, text, *options(form), f"--ctx={CONTEXT}"]
        results[form] = json.loads(run(*command, "--json").stdout)
    for form in PEER_FORMS.values():
        path = llama_peer.gguf(model, folder, form)
        results[form] = json.loads(run(*PEER, "perplexity", path, ids, CONTEXT).stdout)
    for ours, theirs in PEER_FORMS.items():
        for quantity in "perplexity", "weight_bytes":
            report(results, quantity, ours, theirs, target=1 if ours == "lut4" else None)
    for form, limit in MOST_PERPLEXITY_RISE.items():
        rise = results[form]["perplexity"] / results["fp16"]["perplexity"] - 1
        report_limit(f"percent more perplexity with {form}", 100 * rise, limit)


def main(work: Path) -> None:
    require("llama.cpp")
    llama_peer.build()
    os.environ["ANELM_CACHE"] = str(work / "cache")
    for model in MODELS:
        print(f" {model}", flush=True)
        folder = snapshot_download(model, allow_patterns=FILES)
        compare_rates(model, folder)
        if model == MODELS[0]:
            compare_perplexity(model, folder, work)
