"""The Python package against PyTorch and coremltools, and as pip installs it."""

import os
import re
import shutil
import subprocess
import sys
import warnings
import zipfile

import numpy as np
import pytest
import torch
from torch import nn

from package_replay import Package
from toolchain import ROOT, largest_error

os.environ["ANEC_BUILD"] = str(ROOT / "build")
sys.path.insert(0, str(ROOT / "tools/python"))

import anec


def error(found, expected):
    return largest_error(torch.from_numpy(found), expected.detach())


class TwoWays(nn.Module):
    def __init__(self):
        super().__init__()
        self.embed, self.norm = nn.Embedding(50, 16), nn.BatchNorm1d(16)
        self.drop = nn.Dropout(0.5)

    def forward(self, ids, scale, keep):
        x = self.drop(self.norm(self.embed(ids))) * scale
        return {"kept": torch.where(keep[:, None], x, 0), "next": ids + 1}


def test_a_module_in_training_mode_with_inputs_by_name(tmp_path):
    module = TwoWays()
    module.drop.eval()
    inputs = {"keep": torch.tensor([True, False, True]), "ids": torch.tensor([1, 49, 7])}
    inputs["scale"] = torch.tensor(2.0, requires_grad=True)
    model = anec.compile(module, inputs, backend="sim", output_names=["kept", "next"])
    assert module.norm.training and not module.drop.training
    expected = module.eval()(**inputs)
    module.embed.weight.data.zero_()
    model.save(tmp_path / "m.mlpackage")
    for found in model.run(**inputs), anec.load(tmp_path / "m.mlpackage").run(**inputs):
        assert error(found["kept"], expected["kept"]) < 4e-3
        assert found["next"].tolist() == [2, 50, 8]


def test_positional_inputs_follow_forward():
    class Difference(nn.Module):
        def forward(self, z, a):
            return z - 2 * a

    z, a = np.float32([5, 7]), torch.tensor([1, 2], dtype=torch.float32)
    for example in (z, a), {"a": a, "z": z}:
        assert anec.compile(Difference(), example)(z, a.bfloat16()).tolist() == [3, 3]


def test_arguments_as_the_module_takes_them():
    class Nested(nn.Module):
        def forward(self, x, pair, negate=False, extra=None, **more):
            y = (x - pair[0] * 2) * pair[1]["scale"] + more["last"]
            return -y if negate else y, x

    module, (x, a, b, c) = Nested(), torch.randn(4, 3)
    example = {"last": c, "negate": True, "pair": [a, {"scale": b}], "x": x}
    model = anec.compile(module, example)
    expected, _ = module(**example)
    calls = model(**example), model(x, (a, {"scale": b}), True, last=c), model(x, a, b, c)
    assert all(error(found, expected) < 4e-3 for found, _ in calls)
    with pytest.raises(ValueError, match="compiled for True in the place of False"):
        model(**example | {"negate": False})
    with pytest.raises(TypeError, match="must be an array, not dict"):
        model(example, a, b, c)


def test_a_buffer_that_changes():
    class Counter(nn.Module):
        def __init__(self):
            super().__init__()
            self.register_buffer("total", torch.zeros(2))

        def forward(self, x):
            self.total += x
            return self.total * 2

    with pytest.warns(anec.AnecWarning, match="changes its buffer 'total'"):
        anec.compile(Counter(), torch.ones(2))


class Variance(nn.Module):
    def forward(self, x):
        return (x**2).mean(-1) - x.mean(-1) ** 2


def test_compare_and_check_name_the_module():
    layers = {"stem": nn.Linear(32, 32), "stats": Variance(), "head": nn.Tanh()}
    module = nn.Sequential()
    for name, layer in layers.items():
        module.add_module(name, layer)
    x = torch.randn(4, 32)
    model = anec.compile(module, (x,), backend="sim")
    assert model.compare(x).first is None
    first = model.compare(x * 1000).first
    assert (first.module, first.kind) == ("stats", "overflow")
    assert re.fullmatch(r"Sequential.onnx: node .* in stats at test_python.py:\d+", first.place)

    module = nn.Sequential(nn.Conv2d(2, 2, 1), nn.Conv2d(2, 2, 31))
    (finding, *_) = anec.check(module, torch.zeros(1, 2, 40, 40), target="m1")
    assert (finding.module, finding.rule) == ("1", "kernel-size")


def test_a_text_encoder_on_what_its_tokenizer_gives():
    from transformers import AutoModel, AutoTokenizer

    name = "sentence-transformers/all-MiniLM-L6-v2"
    module, tokenizer = AutoModel.from_pretrained(name), AutoTokenizer.from_pretrained(name)
    batch = tokenizer(["A compiler", "and its runtime, too"], padding=True, return_tensors="pt")
    model = anec.compile(module, batch, backend="sim")
    for found, expected in zip(model(**batch), module(**batch).values(), strict=True):
        assert error(found, expected) < 3e-2
    comparison = model.compare(**batch)
    assert comparison.first is None, comparison
    assert "encoder.layer.5.output.LayerNorm" in comparison.modules


def follow(page):
    """Runs a page's Python, and returns its variables."""
    names = {}
    with warnings.catch_warnings():
        warnings.simplefilter("error", anec.AnecWarning)
        for block in re.findall(r"```python\n(.*?)```", (ROOT / page).read_text(), re.S):
            exec(block, names)
    return names


def test_the_readme(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    names = follow("README.md")
    assert names["model"].device.backend == "sim"
    assert names["label"] == names["net"].eval()(names["x"]).argmax()
    (scores,) = Package("Net.mlpackage").run(x=names["x"]).values()
    assert scores.argmax() == names["label"]


def test_the_manual(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("ANELM_CACHE", str(tmp_path / "cache"))
    names = follow("docs/python.md")
    expected = names["net"].eval()(names["x"])
    assert error(names["scores"], expected) < 1e-2
    assert error(Package("Net.mlpackage").run(x=names["x"])["scores"].numpy(), expected) < 1e-2


def test_a_wheel_from_a_git_url_works_without_the_source(tmp_path):
    """pip installs from a folder or a URL by making this same wheel."""
    environment = {k: v for k, v in os.environ.items() if k not in ("ANEC_BUILD", "PYTHONPATH")}

    def call(*command, **more):
        command = list(map(str, command))
        return subprocess.check_output(command, cwd=tmp_path, env=environment | more, text=True)

    if not (ROOT / ".git").exists():
        pytest.skip("this copy of the source has no git history")
    scripts = tmp_path / "an env" / "bin"
    call(sys.executable, "-m", "venv", scripts.parent)
    call("git", "clone", "--quiet", ROOT, "source")
    url = f"git+{(tmp_path / 'source').as_uri()}#subdirectory=tools/python"
    call(scripts / "pip", "wheel", "--no-deps", url)
    shutil.rmtree(tmp_path / "source")
    (wheel,) = tmp_path.glob("anec-*-py3-none-*.whl")
    assert "anec/py.typed" in zipfile.ZipFile(wheel).namelist()
    call(scripts / "pip", "install", wheel)

    environment["PATH"] = f"{scripts}:{os.defpath}"
    call(
        "python", ROOT / "testsuite/python/api_test.py", PYTHONPATH=str(ROOT / "testsuite/support")
    )
    call("anec", ROOT / "examples/first.gir", "-o", "out/m.mil")
    assert call("anert", "run", "out/m.mil", "--random").startswith("y: f16")
    if sys.platform == "linux":
        (native,) = scripts.parent.glob("lib/*/site-packages/_anec_native")
        needed = re.findall(r"(\S+)\.so\S* => (.*)", call("ldd", *native.glob("[bl]i[nb]/*")))
        outside = {name for name, path in needed if not path.startswith(str(scripts.parent))}
        assert outside <= {"libc", "libm", "libdl", "libpthread", "libz"}
