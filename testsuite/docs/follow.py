"""Follows a page of the manual as a reader would: follow.py PAGE.md BUILD_FOLDER WORK_FOLDER.

It saves the page's files, runs its commands in one shell, and compares what they print.
docs/testing.md gives the rules.
"""

import math
import os
import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import page
from proofread import MAKE, ROOT, proofread

NUMBER = re.compile(r"(-?\d+(?:\.\d+)?(?:e[-+]\d+)?)")
SKIP_STATUS = 77
BROKEN_PIPE = 141


def same_line(shown, printed):
    """The last digits of a result vary with the processor; line numbers and sizes do not."""
    if shown.strip() == "^":
        return shown == printed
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


def furnish(folder, build):
    """Makes a folder look like the top of a built tree."""
    shutil.copytree(ROOT / "examples", folder / "examples")
    shutil.copy(ROOT / "LICENSE", folder)
    (folder / "build").mkdir()
    (folder / "build/bin").symlink_to(Path(shutil.which("anec")).parent)
    (folder / "build/release").symlink_to(build)


def steps(text):
    """The files to save and the commands to run. An `sh` block is one command, of many lines."""
    for block in page.blocks(text):
        if block.language in ("sh", "console"):
            run = [c for c in page.commands(block) if not c.marked and not MAKE.match(c.text)]
            if block.language == "console":
                yield from run
            elif run:
                yield run[0]._replace(text="\n".join(command.text for command in run))
        elif block.file_name:
            name = shlex.quote(block.file_name)
            save = f"mkdir -p $(dirname {name}); printf %s {shlex.quote(block.text)} >{name}"
            yield page.Command(block.line, save, False, None)


def script(setup, commands):
    """Each command leaves its output in a file, and the status of the last failure in it."""
    lines = ["set -eo pipefail", f"source {shlex.quote(str(setup))}" if setup.exists() else ""]
    lines += ["set +e", f"trap 'last=$?; [ $last = {BROKEN_PIPE} ] || failure=$last' ERR"]
    for command in commands:
        log = f'"$LOGS/{command.line}'
        lines += ["failure=0", f'eval {shlex.quote(command.text)} >{log}.out" 2>&1']
        lines += [f'echo $failure >{log}.status"']
    return "\n".join(lines)


def judge(command, logs):
    status_file = logs / f"{command.line}.status"
    if not status_file.exists():
        return "the shell ended before this command did"
    status = int(status_file.read_text())
    printed = (logs / f"{command.line}.out").read_text(errors="replace")
    expected = int(any(re.search(r"\berror: ", line) for line in command.shown or ()))
    if status != expected:
        return f"exit status {status}, after printing:\n{printed}"
    if command.shown is not None and not matches(command.shown, printed.rstrip("\n").splitlines()):
        return f"this command prints:\n{printed}"
    return None


def main(path, build, work):
    text = path.read_text()
    complaints = proofread(path, text)
    shutil.rmtree(work, ignore_errors=True)
    home = work / "home"
    furnish(home, build)
    commands = list(steps(text))
    setup = Path(__file__).with_name("Inputs") / f"{path.stem}.sh"
    (work / "script").write_text(script(setup, commands))
    environment = {**os.environ, "HOME": home, "XDG_CACHE_HOME": home / ".cache", "LOGS": work}
    environment.update(ROOT=ROOT, BUILD=build, PYTHON=sys.executable, PYTHONDONTWRITEBYTECODE="1")
    shell = subprocess.run(
        ["bash", work / "script"], cwd=home, env=environment, stdin=subprocess.DEVNULL, check=False
    )
    if shell.returncode == SKIP_STATUS and not complaints:
        return SKIP_STATUS
    complaints += [(command.line, judge(command, work)) for command in commands]
    failures = sorted(complaint for complaint in complaints if complaint[1])
    for line, complaint in failures:
        print(f"{path.name}:{line}: error: {complaint}")
    return 1 if failures or shell.returncode else 0


if __name__ == "__main__":
    sys.exit(main(*(Path(argument).resolve() for argument in sys.argv[1:])))
