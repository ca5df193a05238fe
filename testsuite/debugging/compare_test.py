"""The files that anert compare reads and writes, and the back ends that it adds."""

# RUN: rm -rf %t && mkdir %t && cd %t && %python %s

import subprocess
from pathlib import Path

from tensors import Tensor, assert_close, load_npy, save_npy


def compare(*flags, status=0, program="anert"):
    command = [program, "compare", "model.mil", "--input", "x=x.npy", *flags]
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    assert done.returncode == status, (command, done.stdout, done.stderr)
    return " ".join((done.stdout + done.stderr).split())


Path("model.gir").write_text("""
graph main(x: f16[1, 1, 1, 32]) {
  high = x + 2048
  return y = high * 2, z = -x
}
""")
subprocess.run(["anec", "model.gir", "-O0", "-o", "model.mil"], check=True)
shape = [1, 1, 1, 32]
save_npy("x.npy", Tensor("f16", shape, [0.5] * 32))
save_npy("y.npy", Tensor("f64", shape, [4097] * 32))
save_npy("short.npy", Tensor("f32", [3], [0] * 3))

text = compare("--expect", "y=y.npy", "--backend", "cpu", "--brief")
assert "y fp32 expected 4097 4097 0 0 1.000000" in text, text
assert "y sim expected 4097 4097 1 0.00024" in text, text
assert "z cpu fp32" in text and "function main" not in text, text
assert "output 'z' of fp32 differs from expected" in compare("--expect", "z=y.npy", status=1)
assert "names none of the model's 2 outputs" in compare("--expect", "y.npy", status=1)
assert "[3]" in compare("--expect", "y=short.npy", status=1)
assert "y ane fp32" in compare(program="anert-standin")

compare("--dump", "high,y", "--dump-dir", "some")
assert len(list(Path("some").iterdir())) >= 4
assert_close(load_npy("some/high.npy"), [2048] * 32)
assert_close(load_npy("some/high.fp32.npy"), [2048.5] * 32)
assert_close(load_npy("some/y.npy"), [4096] * 32)
assert_close(load_npy("some/y.fp32.npy"), [4097] * 32)
compare("--dump", "all", "--dump-dir", "all")
assert len(list(Path("all").glob("main.high_*.npy"))) == 2
assert "no value 'hihg'; did you mean 'high'?" in compare("--dump", "hihg", status=1)
assert "cannot be negative" in compare("--tolerance=-1", status=2)
