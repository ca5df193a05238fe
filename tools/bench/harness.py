"""What benchmarks share: interleaved runs, medians, and ratios to a peer in the same run."""

from __future__ import annotations

import json
import os
import shlex
import statistics
import subprocess
import sys
import time
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

ROOT = Path(__file__).resolve().parents[2]
BIN = ROOT / "build" / "bin"
THREADS = int(os.environ.get("THREADS", 0)) or os.cpu_count() or 1

# One measurement, by name of the quantity.
Sample = Mapping[str, float]


class Process(NamedTuple):
    seconds: float
    peak_mib: float
    stdout: str


def run(*command: object) -> Process:
    """Runs a command to its end, and raises if it fails."""
    launcher = [sys.executable, "-S", str(Path(__file__).with_name("launch.py"))]
    words = [str(word) for word in command]
    result = subprocess.run([*launcher, *words], capture_output=True, check=False)
    if result.returncode != 0:
        raise RuntimeError(f"{shlex.join(words)} failed:\n{result.stderr.decode(errors='replace')}")
    return Process(**json.loads(result.stdout))


def median_seconds(work: Callable[[], object], repeats: int) -> float:
    """Times a call in this process, after one to warm up."""
    work()
    times = []
    for _ in range(repeats):
        start = time.perf_counter()
        work()
        times.append(time.perf_counter() - start)
    return statistics.median(times)


def interleave(contenders: Mapping[str, Callable[[], Sample]], rounds: int) -> dict[str, Sample]:
    """Each contender's medians. They take turns, so a change in the machine's load hits all."""
    samples: dict[str, list[Sample]] = {name: [] for name in contenders}
    for _ in range(rounds):
        for name, measure in contenders.items():
            samples[name].append(measure())
    return {
        name: {key: statistics.median(sample[key] for sample in taken) for key in taken[0]}
        for name, taken in samples.items()
    }


def report(
    medians: Mapping[str, Sample],
    quantity: str,
    ours: str,
    peer: str,
    *,
    higher_is_better: bool = False,
    target: float | None = None,
) -> None:
    """Prints one quantity for two contenders, and a ratio that is above 1 where ours is better."""
    our_value, peer_value = medians[ours][quantity], medians[peer][quantity]
    ratio = our_value / peer_value if higher_is_better else peer_value / our_value
    line = f"  {quantity}: {ours} {our_value:.4g}, {peer} {peer_value:.4g}; ratio {ratio:.2f}"
    if target is not None:
        line += f" (target {target:g}: {'met' if ratio >= target else 'MISSED'})"
    print(line, flush=True)


def report_limit(quantity: str, value: float, limit: float) -> None:
    """Prints a quantity that has no peer, and should stay under a limit."""
    verdict = "met" if value < limit else "MISSED"
    print(f"  {quantity}: {value:.4g} (target under {limit:g}: {verdict})", flush=True)


def report_data_limit(command: Sequence[object], target_mib: int) -> None:
    """Prints the memory in which a command runs, apart from the files that it maps to read."""
    if sys.platform != "linux":
        print("  skipped memory: only Linux can limit it apart from mapped files")
        return
    words = [str(word) for word in command]
    for mib in range(4, target_mib + 1, 4):
        limited = ["sh", "-c", f'ulimit -d {mib << 10} && exec "$@"', "sh", *words]
        if subprocess.run(limited, capture_output=True, check=False).returncode == 0:
            print(f"  MiB beyond mapped files: at most {mib} (target {target_mib}: met)")
            return
    print(f"  MiB beyond mapped files: more than the target ({target_mib}: MISSED)")


def require(job: str) -> None:
    """Installs the system packages of a job in tools/setup/require."""
    subprocess.run([ROOT / "tools/setup/require", "--install", job], check=True)
