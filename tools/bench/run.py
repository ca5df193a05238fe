"""Runs the benchmarks that are named, or all of them.

A benchmark is a module bench_NAME.py in this folder. The first line of its docstring is its title,
and its `main(work: Path)` gets an empty folder for its files.
"""

import argparse
import importlib
import multiprocessing
import os
import platform
import re
import subprocess
import sys
import tempfile
from pathlib import Path

from harness import ROOT, THREADS


def processor() -> str:
    if platform.system() == "Darwin":
        command = ["sysctl", "-n", "machdep.cpu.brand_string"]
        return subprocess.check_output(command, text=True).strip()
    model = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    return model[1] if model else platform.machine()


def run_benchmark(name: str) -> None:
    module = importlib.import_module(f"bench_{name}")
    title = (module.__doc__ or "").partition("\n")[0]
    print(f"\n{name}: {title}", flush=True)
    with tempfile.TemporaryDirectory(prefix="bench-", dir=ROOT / "build") as work:
        module.main(Path(work))


def main() -> int:
    modules = Path(__file__).parent.glob("bench_*.py")
    known = sorted(module.stem.removeprefix("bench_") for module in modules)
    parser = argparse.ArgumentParser(description="Runs benchmarks.")
    parser.add_argument("names", nargs="*", metavar="NAME", help=", ".join(known))
    names = parser.parse_args().names or known
    for name in set(names) - set(known):
        parser.error(f"no benchmark is called '{name}'; there are: {', '.join(known)}")

    print(f"{processor()}, {THREADS} threads. Medians of interleaved runs.", flush=True)
    os.environ["TQDM_DISABLE"] = "1"  # The peers' progress bars would bury the figures.
    failed = []
    for name in names:
        # A process each, so that no benchmark runs beside another's threads and memory.
        process = multiprocessing.get_context("spawn").Process(target=run_benchmark, args=[name])
        process.start()
        process.join()
        if process.exitcode != 0:
            failed.append(name)
    if failed:
        print(f"\nFailed to run: {', '.join(failed)}", file=sys.stderr)
    return 1 if failed else 0


if __name__ == "__main__":
    sys.exit(main())
