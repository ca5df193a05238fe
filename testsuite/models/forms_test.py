# RUN: %python %s %root
"""The examples and anelm compile to the forms that docs/forms.md lists, and to no other."""

import re
import shutil
import subprocess
import sys
import unittest
from pathlib import Path

import tiny_models
from model_runs import ModelRuns

ROOT = Path(sys.argv.pop())
STATEMENT = re.compile(r"^\s+(?:tensor<\w+, \[(.*?)\]>|\w+) (\w+) = (\w+)\((.*?)\)\[(.*)\];", re.M)


def listed_forms():
    table = (ROOT / "docs/forms.md").read_text().split("\n## ")[0]
    rows = [line.split("|") for line in table.splitlines() if line.startswith("| `")]
    assert all(re.search(r"\[\w", row[3]) for row in rows), "a form has no source"
    return {form for row in rows for form in re.findall(r"`(.+?)`", row[1])}


def form_of(op, arguments, shapes, constants, pads):
    if op == "conv":
        is_fixed = arguments["weight"] in constants and "bias" not in arguments
        return "conv:1x1" if is_fixed and shapes[arguments["weight"]][2:] == [1, 1] else "conv"
    if op == "matmul":
        flags = ["bool(true)" in constants[arguments[f"transpose_{side}"]] for side in "xy"]
        if shapes[arguments["x"]][-1 - flags[0]] == 1:
            return "matmul:outer"
        return ["matmul:plain", "matmul:one-flag", "matmul:both-flags"][sum(flags)]
    if op == "real_div":
        return "real_div:constant" if arguments["x"] in constants else "real_div:tensor"
    if op == "add" and {arguments["x"], arguments["y"]} <= pads:
        return "add:padded"
    if op == "pad":
        return "pad:constant" if '"constant"' in constants[arguments["mode"]] else "pad"
    return op


def sizes(text):
    return [int(size) for size in re.findall(r"\d+", text)]


def forms_in(function):
    ports = re.findall(r"tensor<\w+, \[(.*?)\]> (\w+)", function.split("{")[0])
    shapes, constants = {name: sizes(shape) for shape, name in ports}, {}
    pads = set()
    for shape, name, op, arguments, attributes in STATEMENT.findall(function):
        shapes[name] = sizes(shape)
        if op == "const":
            constants[name] = attributes
            continue
        if op == "pad":
            pads.add(name)
        yield form_of(op, dict(re.findall(r"(\w+) = (\w+)", arguments)), shapes, constants, pads)


class Forms(ModelRuns):
    def check(self, folder):
        found = set()
        for path in Path(folder).rglob("*.mil"):
            if path.name.startswith("cpu-"):
                continue
            manifest = self.manifest(path.with_suffix(".json"))
            programs = [p for size in manifest.get("sizes", [manifest]) for p in size["programs"]]
            kernels = {program["function"] for program in programs if program["device"] != "host"}
            for function in path.read_text().split("\n    func ")[1:]:
                if function.split("<")[0] in kernels:
                    found.update(forms_in(function))
            command = ["anec", "--check", "--remarks", path]
            review = subprocess.run(command, capture_output=True, text=True, check=True).stderr
            self.assertNotRegex(review, r"warning: |untried: ")
        self.assertIn("conv:1x1" if folder == "out" else "matmul:one-flag", found)
        self.assertEqual(found - listed_forms(), set())

    def test_examples(self):
        for example in (ROOT / "examples").glob("*.gir"):
            self.call("anec", example, "-o", f"out/{example.stem}/m.mil")
        self.check("out")

    def test_the_doctor_tries_each_form(self):
        source, found = ROOT / "tools/anert/forms.gir", set()
        for graph in re.findall(r"^graph (\w+)", source.read_text(), re.M):
            mil = self.call("anec", source, "--graph", graph, "--emit", "mil")
            (function,) = mil.split("\n    func ")[1:]
            found.update(forms_in(function))
        self.assertEqual(listed_forms() - found, set())

    def test_generation(self):
        for family in ["gpt2", "llama", "qwen3"]:
            tiny_models.make("m", family)
            self.generate("--backend", "sim")
        self.check("cache")

    def test_training_with_weights_as_inputs(self):
        layer = ROOT / "examples/llama_train_layer.gir"
        self.call("anec", layer, "--weight-inputs", "*", "-o", "trained/m.mil")
        self.check("trained")

    def test_anelms_training(self):
        for source in (ROOT / "tools/lm").glob("*/*.gir"):
            shutil.copy(source, ".")
        for family in ["gpt2", "llama", "qwen3"]:
            Path("family.gir").write_text(f'import "{family}.gir"\n')
            for ports in ["0", "1"]:
                flags = ["--graph=train", "-DSCRATCH=1", "-DLAYERS=1", f"-DWEIGHT_PORTS={ports}"]
                self.call("anec", "training.gir", *flags, "-o", f"trained/{family}{ports}/m.mil")
        self.check("trained")


if __name__ == "__main__":
    unittest.main()
