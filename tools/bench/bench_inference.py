"""Prefill, decode, memory and start-up of anelm on cpu, beside transformers in fp32.

Both sides keep a KV cache, work out logits for the last token alone, and are fed the same tokens,
so that neither pays for sampling.
"""

import json
import os
from functools import partial
from pathlib import Path

import torch
import transformers
from huggingface_hub import snapshot_download
from tokenizers import Tokenizer

from harness import BIN, THREADS, Sample, interleave, median_seconds, report, report_limit, run

MODEL = "openai-community/gpt2"
FILES = ["config.json", "model.safetensors", "tokenizer.json"]
PROMPT_TOKENS = 256
NEW_TOKENS = 24
ROUNDS = 5
REPEATS = 3
PREFILL, DECODE = "prefill tokens/s", "decode tokens/s"
ON_CPU = ["--backend=cpu", f"--threads={THREADS}"]


def compare_rates(folder: str) -> None:
    """Prefill and decode, each from an empty context."""
    # The same formula as GPT-2's own "gelu_new", in PyTorch's fused and faster kernel.
    peer = transformers.GPT2LMHeadModel.from_pretrained(
        folder, activation_function="gelu_pytorch_tanh", attn_implementation="sdpa"
    )
    ids = torch.arange(PROMPT_TOKENS)[None] * 7919 % peer.config.vocab_size

    def feed(total: int, stride: int) -> None:
        cache = transformers.DynamicCache()
        for tokens in ids[:, :total].split(stride, dim=1):
            # By position, since the argument's name depends on the version.
            peer(tokens, cache, use_cache=True, logits_to_keep=1)
        assert cache.get_seq_length() == total

    def anec() -> Sample:
        sizes = [f"--prompt-tokens={PROMPT_TOKENS}", f"--tokens={NEW_TOKENS}", f"--runs={REPEATS}"]
        output = run(BIN / "anelm", "bench", "inference", folder, *ON_CPU, *sizes, "--json").stdout
        result = json.loads(output)
        return {
            PREFILL: result["prefill_tokens_per_s"],
            DECODE: result["decode_tokens_per_s"],
            "GB/s": result["decode_gb_per_s"],
            "read GB/s": result["read_gb_per_s"],
        }

    def pytorch() -> Sample:
        prefill = partial(feed, PROMPT_TOKENS, PROMPT_TOKENS)
        return {
            PREFILL: PROMPT_TOKENS / median_seconds(prefill, REPEATS),
            DECODE: NEW_TOKENS / median_seconds(partial(feed, NEW_TOKENS, 1), REPEATS),
        }

    with torch.inference_mode():
        medians = interleave({"anec": anec, "PyTorch": pytorch}, ROUNDS)
    medians["a plain read"] = {"GB/s": medians["anec"]["read GB/s"]}
    report(medians, PREFILL, "anec", "PyTorch", higher_is_better=True, target=1.3)
    report(medians, DECODE, "anec", "PyTorch", higher_is_better=True, target=4)
    report(medians, "GB/s", "anec", "a plain read", higher_is_better=True, target=0.9)


def measure_generate(folder: str) -> None:
    """Whole processes, from start to exit. The first finds the cache empty."""
    generate = [BIN / "anelm", "generate", folder, *ON_CPU, "--ignore-eos"]
    # Tokens from all over the vocabulary, so that all of the embedding table is touched.
    tokenizer = Tokenizer.from_file(f"{folder}/tokenizer.json")
    prompt = tokenizer.decode(list(range(0, tokenizer.get_vocab_size(), 190)))
    cold, warm = (
        run(*generate, f"--prompt={prompt}", f"--max-tokens={NEW_TOKENS}") for _ in range(2)
    )
    report_limit("peak MiB with a cold cache", cold.peak_mib, 450)
    report_limit("peak MiB with a warm cache", warm.peak_mib, 450)

    def first_token() -> Sample:
        return {"seconds": run(*generate, "-p", "The meaning of life is", "--max-tokens=1").seconds}

    seconds = interleave({"anec": first_token}, ROUNDS)["anec"]["seconds"]
    report_limit("seconds to the first token with a warm cache", seconds, 0.5)
    print(f"  seconds more with a cold cache: {cold.seconds - warm.seconds:.2g}")


def main(work: Path) -> None:
    torch.set_num_threads(THREADS)
    transformers.logging.disable_progress_bar()
    os.environ["ANELM_CACHE"] = str(work / "cache")
    folder = snapshot_download(MODEL, allow_patterns=FILES)
    measure_generate(folder)
    compare_rates(folder)
