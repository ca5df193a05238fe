"""Long runs from scratch on real text: 1,000 steps on sim, and Stories110M's shape on cpu.

The text is Python's own reference manual. No peer takes part: each line says whether a run held up.
"""

from __future__ import annotations

import json
import statistics
import subprocess
import time
from pathlib import Path
from pydoc_data.topics import topics
from typing import Any

from tokenizers import ByteLevelBPETokenizer

from harness import BIN, ROOT, THREADS

STORIES = json.loads((ROOT / "examples/stories110m/config.json").read_text())
SMALL = {
    **STORIES,
    "hidden_size": 192,
    "intermediate_size": 512,
    "num_hidden_layers": 4,
    "num_attention_heads": 6,
    "num_key_value_heads": 6,
    "vocab_size": 4096,
}


def prepare(work: Path) -> None:
    text = "\n".join(dict.fromkeys(topics.values()))
    (work / "manual.txt").write_text(text, encoding="utf-8")
    tokenizer = ByteLevelBPETokenizer()
    specials = ["<unk>", "<s>", "</s>"]
    tokenizer.train_from_iterator([text], 4096, special_tokens=specials, show_progress=False)
    tokenizer.save(str(work / "tokenizer.json"))


def resident_mib(pid: int) -> float:
    result = subprocess.run(["ps", "-o", "rss=", "-p", str(pid)], capture_output=True, check=False)
    return int(result.stdout or 0) / 1024


def train(work: Path, name: str, config: object, flags: str) -> tuple[list[Any], list[float]]:
    """The log, and the resident memory twice a second from the first step on."""
    (work / "config.json").write_text(json.dumps(config))
    command = (
        f"train config.json --scratch --data manual.txt --out {name} --threads {THREADS} {flags}"
    )
    log, memory = work / name / "log.jsonl", []
    with subprocess.Popen([BIN / "anelm", *command.split()], cwd=work) as process:
        while process.poll() is None:
            if log.exists() and log.stat().st_size:
                memory.append(resident_mib(process.pid))
            time.sleep(0.5)
    if process.returncode:
        raise RuntimeError(f"anelm {command} failed")
    return [json.loads(line) for line in log.read_text().splitlines()], memory


def verdict(claim: str, holds: bool) -> None:
    print(f"    {claim}: {'met' if holds else 'MISSED'}", flush=True)


def judge(title: str, log: list[Any], memory: list[float]) -> None:
    step_ms = statistics.median(record["ms"] for record in log)
    skipped = sum(record["skipped"] for record in log)
    print(f"  {title}: {len(log)} steps of {step_ms:.0f} ms, {skipped} skipped")
    losses = [record["loss"] for record in log if record["loss"] is not None]
    verdict("every loss is finite", len(losses) == len(log))
    first, last = statistics.mean(losses[:10]), statistics.mean(losses[-10:])
    held_out = log[-1]["eval_loss"]
    verdict(f"loss falls, {first:.2f} to {last:.2f} (held out {held_out:.2f})", last < first - 1)
    verdict("no compile after start-up", not any(record["compiles"] for record in log))
    quarter = max(len(memory) // 4, 1)
    early, late = max(memory[:quarter]), max(memory[-quarter:])
    verdict(f"memory is flat, {early:.0f} to {late:.0f} MiB", late < 1.02 * early)


def main(work: Path) -> None:
    prepare(work)
    flags = "--backend sim --steps 1000 --seq 64 --lr 1e-3 --warmup 50"
    judge("2.6 million parameters on sim", *train(work, "small", SMALL, flags))
    judge("Stories110M on cpu", *train(work, "stories", STORIES, "--backend cpu --steps 100"))
