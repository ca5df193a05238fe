"""Follows docs/tutorial.md: saves its files, runs its commands, and compares what they print."""

# RUN: rm -rf %t && mkdir %t && cd %t && %python %s %root/docs/tutorial.md

import math
import re
import subprocess
import sys
from pathlib import Path

NUMBER = re.compile(r"(-?\d+(?:\.\d+)?(?:e[-+]\d+)?)")


def same_line(shown, printed):
    """The last digits of a result vary with the processor; line numbers and sizes do not."""
    parts = [NUMBER.split(" ".join(line.split())) for line in (shown, printed)]
    if len(parts[0]) != len(parts[1]) or parts[0][::2] != parts[1][::2]:
        return False
    return all(
        a == b or ("." in a + b and math.isclose(float(a), float(b), rel_tol=0.05))
        for a, b in zip(parts[0][1::2], parts[1][1::2])
    )


def matches(shown, printed):
    if not shown:
        return not printed
    if shown[0] == "...":
        return any(matches(shown[1:], printed[skip:]) for skip in range(len(printed) + 1))
    return bool(printed) and same_line(shown[0], printed[0]) and matches(shown[1:], printed[1:])


def run(command, shown):
    done = subprocess.run(
        command.split(), stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True, check=False
    )
    assert matches(shown, done.stdout.splitlines()), f"{command} printed:\n{done.stdout}"
    assert done.returncode == any(" error: " in line for line in shown), command


count = 0
blocks = r"(?:`([\w.]+)`:\n\n)?```(\w+)\n(.*?)```"
for name, language, body in re.findall(blocks, Path(sys.argv[1]).read_text(), re.DOTALL):
    if language != "console":
        Path(name).write_text(body)
        continue
    for step in re.split(r"^\$ ", body, flags=re.MULTILINE)[1:]:
        command, *shown = step.splitlines()
        run(command, shown)
        count += 1
assert count == 12, count
