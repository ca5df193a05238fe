# Every target, on its seeds, its earlier findings and a few fixed mutants of each.
# UNSUPPORTED: qemu, tsan
# RUN: %python %s %build/test/fuzz-seeded %t
import subprocess
import sys
from pathlib import Path

import seeds

# Roughly how many mutants each target gets, which is a fraction of a second's worth.
MUTANTS = {"gir": 600, "mil": 300, "checkpoint": 100}

program, work = sys.argv[1], Path(sys.argv[2])
for target in seeds.PARSERS:
    folder = work / target
    seeds.write(target, folder)
    files = sorted((folder / "seeds").iterdir())
    count = 1 + MUTANTS.get(target, 500) // len(files)
    command = [program, target, folder / "dictionary", str(count), folder / "finding", *files]
    if subprocess.run(command, check=False).returncode:
        sys.exit(f"{target} failed; if it aborted, the input is {folder / 'finding'}")
