"""Runs targets under libFuzzer, and prints a line for each. `make fuzz` builds and calls it."""

import argparse
import os
import re
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import seeds

MEMORY_FOLDER = "/dev/shm"  # Every run writes files, which is much faster there.
NOISE = r"^(INFO|NOTE|MS|Base64|stat|Dictionary):|^0x|\(BuildId|nptl|posix/|stdlib/|^\s*$"


def fuzz(options: argparse.Namespace, target: str) -> bool:
    folder = options.corpus / target
    seeds.write(target, folder)
    (folder / "found").mkdir(exist_ok=True)
    command = [options.program, f"--target={target}", f"-dict={folder / 'dictionary'}"]
    command += [f"-max_total_time={options.seconds}", f"-max_len={seeds.MAX_BYTES}"]
    command += [f"-artifact_prefix={folder}/", "-rss_limit_mb=4096", "-malloc_limit_mb=1000000"]
    command += ["-timeout=0", "-report_slow_units=600"]  # The targets time themselves.
    command += ["-print_final_stats=1", "-print_funcs=0", folder / "found", folder / "seeds"]
    parent = MEMORY_FOLDER if os.access(MEMORY_FOLDER, os.W_OK) else None
    with tempfile.TemporaryDirectory(dir=parent) as scratch, (folder / "log").open("w") as log:
        environment = {"UBSAN_OPTIONS": "print_stacktrace=1", **os.environ, "TMPDIR": scratch}
        process = subprocess.Popen(command, stderr=log, env=environment)
        _, status, usage = os.wait4(process.pid, 0)
    text = (folder / "log").read_text(errors="replace")
    done = re.search(r"#(\d+)\s+DONE\s+cov: (\d+).*\nDone \d+ runs in (\d+)", text, re.DOTALL)
    if status or not done:
        report = re.split(r"(?m)^#\d+\t.*\n", text)[-1].splitlines()
        shown = [line for line in report if not re.search(NOISE, line)]
        print(f"{target}: FAILED; the log is {folder / 'log'}", *shown[:24], sep="\n", flush=True)
        return False
    runs, edges, seconds = map(int, done.groups())
    print(
        f"{target}: no finding in {seconds} s ({usage.ru_utime + usage.ru_stime:.0f} s of CPU), "
        f"{runs} inputs, {edges} edges",
        flush=True,
    )
    return True


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("program", type=Path)
    parser.add_argument("targets", nargs="*", metavar="target", help=", ".join(seeds.PARSERS))
    parser.add_argument("--seconds", type=int, required=True, help="for each target")
    parser.add_argument("--jobs", type=int, required=True, help="targets at a time")
    parser.add_argument("--corpus", type=Path, required=True, help="kept from run to run")
    options = parser.parse_args()
    for unknown in set(options.targets) - set(seeds.PARSERS):
        parser.error(f"there is no target '{unknown}'; choose from {', '.join(seeds.PARSERS)}")
    with ThreadPoolExecutor(options.jobs) as pool:
        passed = list(pool.map(lambda name: fuzz(options, name), options.targets or seeds.PARSERS))
    return 0 if all(passed) else 1


if __name__ == "__main__":
    sys.exit(main())
