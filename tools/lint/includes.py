"""Reports each #include that points against the order of the folders, or that closes a cycle."""

import graphlib
import re
import subprocess
import sys
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path, PurePosixPath
from typing import NamedTuple

PUBLIC = ("compiler/anec.h", "runtime/anert.h", "runtime/anert_ane.h")

# What a file under each folder may include, besides what lies under that folder. The longest
# folder that holds the file counts.
ALLOWED: dict[str, tuple[str, ...]] = {
    "ir/support/": (),
    "ir/": (),
    "passes/": ("ir/",),
    "compiler/frontend/": ("ir/", "passes/"),
    "compiler/analysis/": ("ir/", "passes/"),
    "compiler/output/": ("ir/", "passes/", "compiler/anec.h"),
    "compiler/": ("ir/", "passes/"),
    "runtime/": ("ir/",),
    "tools/lm/": (*PUBLIC, "ir/support/", "ir/format/", "ir/encoding.h", "ir/limits.h"),
    "tools/cli/": (*PUBLIC, "ir/"),
    "tools/anec/": (*PUBLIC, "ir/", "tools/cli/"),
    "tools/anert/": (*PUBLIC, "ir/", "tools/cli/"),
    "tools/anelm/": (*PUBLIC, "ir/", "tools/cli/", "tools/lm/"),
    "examples/": (),
}


class Include(NamedTuple):
    path: str
    line: int
    header: str


def includes() -> Iterator[Include]:
    command = ["git", "ls-files", "--cached", "--others", "--exclude-standard", "--", *ALLOWED]
    for path in subprocess.check_output(command, text=True).splitlines():
        if path.endswith((".c", ".h", ".def", ".l", ".y")) and Path(path).exists():
            for number, text in enumerate(Path(path).read_text().splitlines(), 1):
                if found := re.match(r' *# *include +"(.*)"', text):
                    yield Include(path, number, found[1])


def against_the_order(include: Include) -> Iterator[str]:
    folder = max((name for name in ALLOWED if include.path.startswith(name)), key=len)
    if not include.header.startswith((folder, *ALLOWED[folder])):
        yield f"{include.path}:{include.line}: error: {folder} may not include {include.header}"


def folder_of(path: str) -> str:
    """A public header and the table of limits include nothing, so each stands apart."""
    apart = (*PUBLIC, "tools/lm/anelm.h", "ir/limits.h")
    return path if path in apart else str(PurePosixPath(path).parent)


def cycles(found: list[Include]) -> Iterator[str]:
    edges: dict[str, dict[str, Include]] = defaultdict(dict)
    for include in found:
        if folder_of(include.path) != folder_of(include.header):
            edges[folder_of(include.path)].setdefault(folder_of(include.header), include)
    while True:
        try:
            graphlib.TopologicalSorter(edges).prepare()
            return
        except graphlib.CycleError as error:
            ring: list[str] = error.args[1][::-1]
        yield f"error: these folders include each other: {' -> '.join(ring)}"
        for index, folder in enumerate(ring[:-1]):
            include = edges[folder].pop(ring[index + 1])
            yield f"{include.path}:{include.line}: note: includes {include.header}"


def main() -> int:
    found = list(includes())
    problems = [line for include in found for line in against_the_order(include)]
    problems += cycles(found)
    for line in problems:
        print(line, file=sys.stderr)
    return 1 if problems else 0


if __name__ == "__main__":
    sys.exit(main())
