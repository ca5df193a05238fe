# RUN: %python %s %root
"""What was written against a past release, or stored by one, works with this build.
`make check-releases` builds the releases first."""

import itertools
import json
import math
import os
import re
import shutil
import subprocess
import sys
import unittest
from pathlib import Path

import tiny_models
from tensors import Tensor, assert_close, load_npy, load_safetensors, normal, save_safetensors
from training_runs import story
from workshop import Workshop

ROOT = Path(sys.argv.pop())


def fields(value, path=""):
    """The path and kind of each field of a JSON value. The items of a list count as one."""
    if isinstance(value, dict):
        return {f for key, item in value.items() for f in fields(item, f"{path}.{key}")}
    if isinstance(value, list):
        return {f for item in value for f in fields(item, f"{path}[]")}
    return {(path, "number" if type(value) in (int, float) else type(value).__name__)}


class Promises:
    """A mixin, so that each release gets a class."""

    release = None

    def old(self, program, *arguments):
        return self.call(self.release / "installed/bin" / program, *arguments)

    def examples(self):
        found = sorted(self.release.glob("examples/*.gir"))
        self.assertTrue(found)
        return found

    def assert_near(self, actual, expected, tolerance):
        scale = max(abs(value) for value in expected)
        self.assertTrue(math.isfinite(scale))
        assert_close(Tensor("f32", [len(actual)], actual), expected, atol=tolerance * scale)

    def assert_same_outputs(self, first, second, tolerance):
        self.assertEqual(sorted(os.listdir(first)), sorted(os.listdir(second)))
        for path in Path(first).iterdir():
            expected, actual = load_npy(path), load_npy(Path(second, path.name))
            self.assertEqual((actual.dtype, actual.shape), (expected.dtype, expected.shape))
            self.assert_near(actual.values, expected.values, tolerance)

    def test_its_examples_compile_and_its_artifacts_run(self):
        for source in self.examples():
            with self.subTest(source.name):
                for folder in "expected", "got":
                    shutil.rmtree(folder, ignore_errors=True)
                self.old("anec", source, "-o", "old/model.mil")
                self.call("anec", source, "-o", "new/model.mil")
                run = ["run", "--random", *supply_unbound_weights("old/model.json"), "--output-dir"]
                for backend in "cpu", "sim":
                    self.old("anert", *run, "expected", "--backend", backend, "old/model.mil")
                    for model in "old", "new":
                        self.call("anert", *run, "got", "--backend", backend, f"{model}/model.mil")
                        self.assert_same_outputs("expected", "got", 0.01)

    def test_the_gir_that_it_accepted_is_accepted(self):
        accepted = 0
        for source in sorted(self.release.glob("[et]*/**/*.gir")):
            command = ["--syntax-only", "--split-input-file", source]
            old = self.release / "installed/bin/anec"
            if subprocess.run([old, *command], capture_output=True, check=False).returncode == 0:
                self.call("anec", *command)
                accepted += 1
        self.assertGreater(accepted, 40)

    def test_its_c_programs_run_as_they_were_built(self):
        """Each is linked with the release's libraries, and then finds this build's instead."""
        installed = self.release / "installed"
        Path("lib").mkdir()
        self.old("anec", self.release / "examples/first.gir", "-o", "model.mil")
        for name, argument in ("run_model", "model.mil"), ("compile_and_run", "scale.mil"):
            flags = [f"-I{installed}/include", f"-L{installed}/lib", "-lanec", "-lanert"]
            source = self.release / f"examples/{name}.c"
            self.call("cc", source, *flags, f"-Wl,-rpath,{Path.cwd()}/lib", "-o", name)
            printed = []
            for libraries in installed / "lib", ROOT / "build/lib":
                for library in libraries.glob("libane[cr]*.0*"):
                    link = Path("lib", re.sub(r"(\.so\.\d+).*", r"\1", library.name))
                    link.unlink(missing_ok=True)
                    link.symlink_to(library)
                printed.append(self.call(f"./{name}", argument))
            old, new = (re.findall(r"-?\d[\d.e-]*", text) for text in printed)
            self.assert_near([float(n) for n in new], [float(n) for n in old], 0.01)

    def test_its_structs_and_enumerators_are_unchanged(self):
        Path("testsuite/support").mkdir(parents=True)
        for name in "unit/abi.c", "support/check.h":
            shutil.copy(self.release / "testsuite" / name, "testsuite/support")
        self.call("cc", "-fsyntax-only", "-I.", f"-I{ROOT}", "testsuite/support/abi.c")

    def test_its_functions_are_exported(self):
        def exported(library):
            return set(re.findall(r" T _?(ane\w+)", self.call("nm", "-g", library)))

        for name in "libanec.a", "libanert.a":
            old = exported(self.release / "installed/lib" / name)
            self.assertGreater(len(old), 15)
            self.assertEqual(old - exported(ROOT / "build/lib" / name), set())

    def test_its_commands_and_flags_are_there(self):
        def flags(text):
            """Each with whether it takes a value, and with each choice that it lists."""
            found = set()
            for names, value in re.findall(r"^  (-[\w-]+(?:, -[\w-]+)?)(?: (\S+))?", text, re.M):
                choices = re.findall(r"[a-z][\w-]*", value) if "|" in value else []
                found |= {(n, c) for n in names.split(", ") for c in [bool(value), *choices]}
            return found

        commands, seen = [["anec"], ["anert"], ["anelm"]], 0
        for command in commands:
            old = self.old(*command, "--help")
            new = flags(self.call(*command, "--help"))
            self.assertEqual(flags(old) - new, set(), command)
            listed = old.partition("\nCommands:\n")[2].partition("\n\n")[0]
            commands += [[*command, word] for word in re.findall(r"^  (\w+)", listed, re.M)]
            seen += len(flags(old))
        self.assertGreater(seen, 300)

    def test_its_rules_and_passes_keep_their_names(self):
        source = self.release / "examples/first.gir"
        passes = [line.split()[0] for line in self.old("anec", "--list-passes").splitlines()]
        rules = re.findall(r"^### `(.*)`", self.old("anec", "--explain=all"), re.M)
        self.assertGreater(len(rules), 50)
        flags = [f"--disable-pass={','.join(passes)}", f"--allow={','.join(rules)}"]
        self.call("anec", source, "--syntax-only", *flags)

    def test_its_json_fields_are_there(self):
        tiny_models.make("m", "llama", num_hidden_layers=1)
        Path("text.txt").write_text(story(60))
        self.old("anec", self.release / "examples/two_kernels.gir", "-o", "model.mil")
        for command in (
            f"anec {self.release}/examples/two_kernels.gir --emit=json",
            "anert bench model.mil --backend cpu --runs 1 --peak 0 --json",
            "anert doctor --json",
            "anelm generate m -p the -n 2 --backend cpu --json",
            "anelm perplexity m text.txt --backend cpu --json",
        ):
            with self.subTest(command):
                old, new = self.old(*command.split()), self.call(*command.split())
                lost = fields(parse_stream(old)) - fields(parse_stream(new))
                # The attributes of the ops depend on which ops the passes choose.
                self.assertEqual({f for f in lost if not re.search(r"\.attrs\.", f[0])}, set())

    def test_its_artifact_takes_new_weights_and_its_baseline_is_compared(self):
        self.old("anec", self.release / "examples/first.gir", "-o", "model.mil")
        save_safetensors("new.safetensors", {"down": normal("f16", [64, 256], scale=0.1)})
        run = ["run", "model.mil", "--random", "--weights=new.safetensors", "--output-dir"]
        self.old("anert", *run, "expected")
        self.call("anert", *run, "got")
        self.assert_same_outputs("expected", "got", 0.002)

        bench = ["bench", "model.mil", "--backend=cpu", "--runs=1", "--peak=0"]
        self.old("anert", *bench, "--save-baseline=baseline.json")
        command = ["anert", *bench, "--baseline=baseline.json"]
        done = subprocess.run(command, capture_output=True, text=True, check=False)
        self.assertIn("against", done.stderr)

    def test_its_runs_resume_and_its_adapters_load(self):
        tiny_models.make("m", "llama", num_hidden_layers=1)
        Path("data.txt").write_text(story(300))
        train = "train m --data data.txt --seq 8 --lr 0.01 --backend cpu --steps 3 --warmup 6"
        for name, flags in ("whole", []), ("adapter", ["--lora", "2"]):
            self.old("anelm", *train.split(), *flags, "--out", name)
            shutil.copytree(name, f"{name}-old")
            self.old("anelm", "train", "--resume", "--out", f"{name}-old", "--steps", "6")
            self.call("anelm", "train", "--resume", "--out", name, "--steps", "6")
            logs = (Path(run, "log.jsonl").read_text() for run in (f"{name}-old", name))
            old, new = ([record["loss"] for record in parse_stream(log)] for log in logs)
            self.assertEqual(len(new), 6)
            self.assert_near(new, old, 0.002)

        self.old("anelm", "merge", "m", "adapter-old", "-o", "expected")
        self.call("anelm", "merge", "m", "adapter-old", "-o", "got")
        old, new = (load_safetensors(f"{f}/model.safetensors") for f in ("expected", "got"))
        self.assertEqual(old, new)
        score = "perplexity m data.txt --adapter adapter-old --backend cpu --json"
        old, new = self.old("anelm", *score.split()), self.call("anelm", *score.split())
        self.assert_near([json.loads(new)["perplexity"]], [json.loads(old)["perplexity"]], 0.005)


def supply_unbound_weights(manifest):
    """Returns the flags that give seeded values to the weights which have none."""
    cycle = normal("f16", [1009], scale=0.05).values
    tensors = {}
    for op in json.loads(Path(manifest).read_text())["derivation"]:
        if op["op"] == "weight" and op["attrs"]["init"] == "none":
            shape = op["attrs"]["type"]["shape"]
            values = itertools.islice(itertools.cycle(cycle), math.prod(shape))
            tensors[op["attrs"]["name"]] = Tensor("f16", shape, list(values))
    save_safetensors("unbound.safetensors", tensors)
    return ["--weights=unbound.safetensors"] if tensors else []


def parse_stream(text):
    """One JSON value or several, as a list."""
    values = []
    while text := text.lstrip():
        value, end = json.JSONDecoder().raw_decode(text)
        values.append(value)
        text = text[end:]
    return values


for line in Path(__file__).with_name("releases.txt").read_text().splitlines():
    version = line.split()[0]
    folder = ROOT / "build/releases" / version
    if not (folder / "built").exists():
        print(f"skipped: release {version} was not built, as it cannot be without git's history")
        sys.exit(77)
    globals()[version] = type(version, (Promises, Workshop), {"release": folder})

unittest.main()
