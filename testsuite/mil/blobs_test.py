# RUN: rm -rf %t && %python %s %t
"""Blob files under --check and repair: right, wrong and absent."""

import subprocess
import sys
from pathlib import Path

import foreign_mil
import tensors

WORK = Path(sys.argv[1])
X = tensors.Tensor("f16", [32], [1.0] * 32)
W = tensors.Tensor("f16", [32], list(range(32)))
SUM = list(range(1, 33))


def write_model(name, offset=64, path="@model_path/weights/w.bin"):
    blob = f'%tensor<fp16, [32]>(BLOBFILE(path = string("{path}"), offset = uint64({offset})))'
    main = foreign_mil.Function(x=X)
    main.op("const", {"bias": W}, {"val": blob}, returned=False)
    main.op("add", {"y": X}, x="%x", y="%bias")
    return WORK / name / "model.mil", main.write(WORK / name)


def refusal(*arguments):
    done = subprocess.run(["anec", *arguments], capture_output=True, text=True, check=False)
    assert done.returncode == 1, done
    return done.stderr


def test_fault(name, words, size=64, code=1, cut=0, **reference):
    model, _ = write_model(name, **reference)
    blob = model.parent / "weights/w.bin"
    foreign_mil.put_blob(blob, 64, bytes(size), code)
    blob.write_bytes(blob.read_bytes()[: -cut or None])
    for report in (refusal("--check", model), refusal(model, "-o", WORK / "never.mil")):
        assert "constant 'bias'" in report and "w.bin" in report, report
    assert words in refusal("--check", model)
    assert not (WORK / "never.mil").exists()


def test_dump_finds_its_weights():
    model, inputs = write_model("right")
    foreign_mil.put_blob(model.parent / "weights/w.bin", 64, W.to_bytes())
    assert not foreign_mil.call("anec", "--check", model)
    foreign_mil.call("anec", model, "--emit=gir", "-o", WORK / "dump/model.gir")
    assert 'weight("bias", f16[32])' in (WORK / "dump/model.gir").read_text()
    foreign_mil.call("anec", WORK / "dump/model.gir", "-o", WORK / "dump/model.mil")
    tensors.assert_close(foreign_mil.run(WORK / "dump/model.mil", "sim", inputs)["y"], SUM)


def test_absent_file():
    model, inputs = write_model("absent")
    assert "not checked" in foreign_mil.call("anec", "--check", "-Werror", model)
    values = WORK / "values.safetensors"
    tensors.save_safetensors(values, {"bias": W})

    late, early = WORK / "late/model.mil", WORK / "early/model.mil"
    assert "blob file of 'bias' is absent" in foreign_mil.call("anec", model, "-o", late)
    tensors.assert_close(foreign_mil.run(late, "sim", [*inputs, "--weights", values])["y"], SUM)
    assert not foreign_mil.call("anec", model, "--weights", values, "-o", early)
    tensors.assert_close(foreign_mil.run(early, "sim", inputs)["y"], SUM)


test_fault("at-data", "its record is at 64 [blob-offset]", offset=128)
test_fault("at-header", "[blob-offset]", offset=0)
test_fault("wrong-code", "[blob-record]", code=4)
test_fault("wrong-size", "[blob-record]", size=62)
test_fault("cut-off", "[blob-record]", cut=2)
test_fault("outside", "[blob-record]", path="@model_path/../w.bin")
test_dump_finds_its_weights()
test_absent_file()
