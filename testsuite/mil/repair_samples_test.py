# REQUIRES: mil-samples
# RUN: rm -rf %t && %python %s %mil-samples %t
"""Other people's programs are repaired into ones that pass --check and compute the same values."""

import math
import re
import shutil
import sys
from pathlib import Path

import foreign_mil
import tensors

SAMPLES, WORK = map(Path, sys.argv[1:])
BLOB = re.compile(
    r"tensor<fp16, \[([\d, ]+)\]>\(BLOBFILE\(path ?= ?string\(\"@model_path/([^\"]+)\"\), "
    r"offset ?= ?uint64\((\d+)\)"
)
PERIOD = 1021  # A prime, so that no two rows of a weight are equal.


def seed_blobs(folder):
    for seed, (dims, path, offset) in enumerate(BLOB.findall((folder / "model.mil").read_text())):
        shape = [int(size) for size in dims.split(",")]
        count = math.prod(shape)
        scale = shape[1] ** -0.5 if shape[0] > 1 else 1
        period = tensors.normal("f16", [PERIOD], seed, scale).to_bytes()
        data = (period * (count // PERIOD + 1))[: 2 * count]
        foreign_mil.put_blob(folder / path, int(offset), data)


def copy(name):
    folder = WORK / name
    shutil.copytree(SAMPLES / name, folder, copy_function=shutil.copyfile)
    folder.chmod(0o755)
    return folder


def compare(name, backend, tolerance, before, after):
    assert before.keys() == after.keys() and before
    for output, wanted in before.items():
        error = foreign_mil.relative_error(after[output], wanted)
        print(f"{name} {output} on {backend}: relative error {error:.1e}")
        assert any(wanted.values) and error < tolerance


def check_repair(folder, backends):
    before = foreign_mil.run(folder / "model.mil", "cpu", ["--random"])
    fixed = foreign_mil.repair(folder / "model.mil")
    for backend, tolerance in backends.items():
        compare(
            folder.name, backend, tolerance, before, foreign_mil.run(fixed, backend, ["--random"])
        )
    return before


hand_written = sorted(SAMPLES.glob("hand-*"))
assert hand_written
for sample in hand_written:
    copied = copy(sample.name)
    seed_blobs(copied)
    check_repair(copied, {"cpu": 1e-3, "sim": 1e-2})

# One network, as fp32 and under three kinds of compression, with its real weights.
results = {
    s.name: check_repair(copy(s.name), {"sim": 2e-2}) for s in sorted(SAMPLES.glob("silero-*"))
}
for variant, tolerance in {"silero-int8": 0.1, "silero-sparse-int8": 0.2}.items():
    state = "new_cell_state"
    error = foreign_mil.relative_error(results[variant][state], results["silero-v6"][state])
    print(f"{variant} against silero-v6: {error:.1e}")
    assert error < tolerance

for variant in "silero-int8", "silero-lut4", "silero-sparse-int8":
    given = WORK / variant / "weights" / "weight.bin"
    foreign_mil.call("anec", WORK / variant / "model.mil", "-o", WORK / variant / "m.mlpackage")
    for written in "fixed", "m.mlpackage":
        size = sum(path.stat().st_size for path in (WORK / variant / written).rglob("*.bin"))
        print(f"{variant} {written}: {size / given.stat().st_size:.3f} of its size")
        assert size < 1.15 * given.stat().st_size

check_repair(copy("token-duration"), {"sim": 1e-9})


def statement_count(model):
    return model.read_text().count(";")


# Every sample compiles, with or without its weights, and stays in proportion.
for sample in sorted(SAMPLES.glob("*/model.mil")):
    compiled = WORK / "all" / sample.parent.name / "model.mil"
    foreign_mil.call("anec", sample, "-o", compiled)
    before, after = statement_count(sample), statement_count(compiled)
    print(f"{sample.parent.name}: {before} statements become {after}")
    assert after <= 10 * before
