# RUN: rm -rf %t && mkdir %t && cd %t && %python %s %backend
"""anert run, as a user meets it: files in, files out, and what it says when something is wrong."""

import json
import os
import subprocess
import sys
from pathlib import Path

from tensors import Tensor, assert_close, load_npy, save_npy, save_safetensors

BACKENDS = [sys.argv[1], "cpu"]


def compile_gir(name, text, *flags):
    Path(f"{name}.gir").write_text(text)
    subprocess.run(["anec", f"{name}.gir", "-o", f"{name}/model.mil", *flags], check=True)
    return f"{name}/model.mil"


def run(*args, status=0, says=()):
    done = subprocess.run(["anert", "run", *args], capture_output=True, text=True)
    assert done.returncode == status, (args, done.returncode, done.stderr)
    for text in says:
        assert text in done.stderr, (text, done.stderr)
    assert status == 0 or done.stdout == "", done.stdout
    return done


def npy(name, dtype, shape, values):
    save_npy(f"{name}.npy", Tensor(dtype, shape, values))
    return f"{name}.npy"


SUB = compile_gir(
    "sub", "graph main(zed: f32[3], a: f16[3]) { return y = zed - cast(a, dtype=f32) }"
)
ZED = "zed=" + npy("zed", "f32", [3], [10, 20, 30])
A = "a=" + npy("a", "f32", [3], [1, 2, 3])


def test_inputs_and_outputs():
    for backend in BACKENDS:
        done = run(
            SUB, "--input", A, "--input", ZED, "--backend", backend, "--output-dir", "o/deep"
        )
        assert done.stdout == "y: f32[3] = [9, 18, 27]\n"
        assert f"back end {backend} (" in done.stderr
        assert_close(load_npy("o/deep/y.npy"), Tensor("f32", [3], [9, 18, 27]))
    assert run("sub", "--input", A, "--input", ZED).stdout == done.stdout


def test_auto_says_why():
    run(SUB, "--random", says=["back end ", ", because "])
    if sys.platform != "darwin":
        run(SUB, "--random", "--backend=ane", status=1, says=["ane is not available: "])


def test_random_inputs():
    first = run(SUB, "--random").stdout
    assert first == run(SUB, "--random", "--seed=0", "--threads=1").stdout
    assert first != run(SUB, "--random", "--seed=1").stdout
    assert first != run(SUB, "--random", "--input", A).stdout


def test_wrong_inputs():
    run(SUB, "--input", A, status=1, says=["no values for input 'zed' (f32[3])", "--random"])
    run(SUB, "--input", "zeed=zed.npy", status=1, says=["no input 'zeed'; did you mean 'zed'?"])
    run(SUB, "--input", "other=a.npy", status=1, says=["it takes 'zed' (f32[3]), 'a' (f16[3])"])
    run(SUB, "--input", A, "--input", A, status=1, says=["'a' is given twice"])
    run(SUB, "--input", "a=none.npy", status=1, says=["input 'a': none.npy"])
    wrong = npy("wrong", "f16", [2, 2], [0] * 4)
    run(SUB, "--input", "a=" + wrong, status=1, says=["wrong.npy", "[2, 2]", "[3]"])


def test_wrong_usage():
    for flags in ["--input=a.npy"], ["--backend=gpu"], ["--target=m9"], ["--allow=nothing"]:
        run(SUB, *flags, status=2)
    run(SUB, "--backend=cpu", "--route=e5rt", status=2, says=["--route is for the ane back end"])
    run(status=2)


def test_overflow_is_announced():
    large = npy("large", "f32", [3], [65504, -70000, 1e6])
    for name in "a", "zed":
        says = [f"input '{name}' overflows fp16", "2 elements (up to 1e+06)"]
        run(SUB, "--random", "--input", f"{name}={large}", says=says)
    host = compile_gir("host", "graph main(x: f32[3]) { host h { y = x * 2 }\n return y }")
    done = run(host, "--input", "x=" + large, "--backend", BACKENDS[0])
    assert "overflow" not in done.stderr and "2e+06" in done.stdout


def test_unsafe_names():
    files = {"../up": "%2E.%2Fup", "a/b": "a%2Fb", "a%2Fb": "a%252Fb", "k.0 é": "k.0 é"}
    outputs = "".join(f'output "{name}" = x + {i}\n' for i, name in enumerate(files))
    model = compile_gir("names", f'graph main() {{ x = input("p=q", f16[3])\n{outputs}}}')
    run(model, "--input", "p=q=" + npy("x=y", "f16", [3], [1, 1, 1]), "--output-dir=names/out")
    assert len(os.listdir("names/out")) == len(files)
    for i, file in enumerate(files.values()):
        assert_close(load_npy(f"names/out/{file}.npy"), [1 + i] * 3)


def test_names_that_are_one_file():
    model = compile_gir("case", "graph main(x: f16[3]) { return dw = x * 0, dW = x + 1 }")
    os.mkdir("case/out")
    if not Path("CASE").exists():
        os.symlink("dw.npy", "case/out/dW.npy")
    done = subprocess.run(
        ["anert", "run", model, "--random", "--output-dir=case/out"], capture_output=True, text=True
    )
    assert done.returncode == 1 and "'dw' and 'dW' would be one file" in done.stderr
    assert_close(load_npy("case/out/dw.npy"), [0, 0, 0])


DERIVED = """graph main(x: f16[1, 2, 1, 1]) {
  w = weight("w", f16[2, 2])
  return y = conv(x, transpose(w) * weight("gain", f16[2])), w
}"""


def test_weights_at_load():
    x = "x=" + npy("x", "f16", [1, 2, 1, 1], [1, 2])
    w = Tensor("f32", [2, 2], [1, 2, 3, 4])
    save_safetensors("all.safetensors", {"w": w, "gain": Tensor("f16", [2], [1, 10])})
    save_safetensors("some.safetensors", {"w": w})
    for flags in [], ["--weight-inputs=w"]:
        model = compile_gir("derived", DERIVED, *flags)
        for backend in BACKENDS:
            done = run(model, "--input", x, "--weights=all.safetensors", "--backend", backend)
            assert "= [61, 82]" in done.stdout and "= [1, 2, 3, 4]" in done.stdout, done.stdout
    run(model, "--random", status=1, says=["'w'", "'gain'"])
    run(model, "--random", "--weights=some.safetensors", status=1, says=["'gain'"])
    run(model, "--random", "--weights=none.safetensors", status=1, says=["none.safetensors"])


def test_sim_takes_target_and_allow():
    model = compile_gir("wide", "graph main(x: f16[1, 20000]) { return y = x + 1 }", "--target=m5")
    run(model, "--random", "--backend=sim")
    Path("bare.mil").write_text(
        "program(1.3) { func main<ios18>(tensor<fp16, [1, 1, 1, 32]> x) {\n"
        'tensor<fp16, [1, 1, 1, 32]> y = gelu(x = x, mode = string("EXACT"))[name = string("y")];\n'
        "} -> (y); }"
    )
    run("bare.mil", "--random", "--backend=sim", status=1, says=["bare.mil:2:", "[gelu]"])
    run("bare.mil", "--random", "--backend=sim", "--allow=gelu", says=["has no manifest"])
    run(model, "--random", "--backend=sim", "--target=m1", status=1, says=["20000"])


def test_damaged_artifacts():
    text = 'graph main(x: f16[64]) { return y = x * weight("w", f16[64], init=ones) }'

    def damaged(pattern, edit, *says):
        model = compile_gir("damaged", text)
        (path,) = Path("damaged").glob(pattern)
        path.write_bytes(edit(path.read_bytes()))
        run(model, "--random", status=1, says=says)

    def in_program(key, value):
        def edit(data):
            manifest = json.loads(data)
            program = manifest["programs"][0]
            (program if key in program else program["inputs"][0])[key] = value
            return json.dumps(manifest).encode()

        return edit

    damaged("model.mil", lambda data: data.replace(b"mul(", b"add("), "model.mil", "manifest")
    damaged("model.json", lambda data: data[:50], "model.json")
    damaged("model.json", in_program("function", "other"), "'other'")
    damaged("model.json", in_program("port", "i007"), "'i007'")
    damaged("weights/*", lambda data: data[:-2], ".bin")
    damaged("weights/*", lambda data: data[:-1] + b"\x12", ".bin: the weights do not match")
    run("none.mil", "--random", status=1, says=["none.mil"])
    run("damaged.gir", "--random", status=1, says=["compile it with anec"])


for name, test in list(globals().items()):
    if name.startswith("test_"):
        test()
