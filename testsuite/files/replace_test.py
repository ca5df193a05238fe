# RUN: %python %s
"""A model that is being compiled again loads as the old one or the new, whenever the compiler dies.

    replace_test.py --kills 500 --folder PATH

is the long form, for a folder on a real disk."""

import argparse
import os
import random
import shutil
import signal
import subprocess
import sys
import tempfile
import time
import unittest
from pathlib import Path

from tensors import Tensor
from workshop import Workshop

parser = argparse.ArgumentParser()
parser.add_argument("--kills", type=int, default=30)
parser.add_argument("--folder")
OPTIONS, REST = parser.parse_known_args()
tempfile.tempdir = OPTIONS.folder and os.path.abspath(OPTIONS.folder)

SOURCE = """param V = 1
graph main(x: f16[16]) {
    table = const(V, f16[256, 16]) * weight("w", f16[256, 16], init=ones)
    return y = reduce_max(x * table, axes=[0], keep_dims=false) + V
}"""


def command(version, output="out/m.mil"):
    return ["anec", "m.gir", "-D", f"V={version}", "-o", output]


class Replacing(Workshop):
    def setUp(self):
        super().setUp()
        Path("m.gir").write_text(SOURCE)
        self.call(*command(1))

    def version(self, model="out/m.mil"):
        """The MIL holds the number once and the blob once, so a mixture of two compiles shows."""
        (total,) = set(
            self.run_model(model=model, backend="cpu", x=Tensor("f16", [16], [1024] * 16))["y"]
        )
        self.assertAlmostEqual(total / 1025, round(total / 1025), delta=0.02)
        return round(total / 1025)

    def assert_tidy(self):
        self.call(*command(7))
        self.assertEqual(self.version(), 7)
        names = sorted(self.snapshot())
        self.assertEqual((names[:2], len(names)), (["m.json", "m.mil"], 3), names)

    def stop_after(self, version, step):
        """Leaves the files as a compile does that is killed after that step of publish.c."""
        self.call(*command(version)[:-1], "staged/m.mil")
        shutil.copytree("staged/weights", "out/weights", dirs_exist_ok=True)
        for source, target in [("m.json", "m.json.new"), ("m.mil", "m.mil")][: step - 1]:
            shutil.copy(Path("staged", source), Path("out", target))

    def test_each_step(self):
        for step, expected in (1, 1), (2, 1), (3, 2):
            self.call(*command(1))
            self.stop_after(2, step)
            self.assertEqual(self.version(), expected)
            self.assert_tidy()

    def test_a_first_compile(self):
        shutil.rmtree("out")
        self.stop_after(2, 3)
        self.assertEqual(self.version(), 2)
        self.assert_tidy()

    def test_kills(self):
        """Most of a compile changes nothing, so every other kill waits for a new blob."""
        chance = random.Random(0)
        start = time.perf_counter()
        self.call(*command(1))
        duration = time.perf_counter() - start
        current, replaced, midway = 1, 0, 0
        for i in range(OPTIONS.kills):
            new = current % 9 + 1
            before = set(os.listdir("out/weights"))
            with subprocess.Popen(command(new)) as compiler:
                while i % 2 and compiler.poll() is None:
                    if any(n[0] == "m" for n in set(os.listdir("out/weights")) - before):
                        break
                time.sleep(chance.uniform(0, duration / 4 if i % 2 else duration))
                compiler.send_signal(signal.SIGKILL)
            midway += Path("out/m.json.new").exists()
            found = self.version()
            self.assertIn(found, (current, new))
            replaced += found == new
            current = found
        print(f"{OPTIONS.kills} kills: {replaced} left the new model, {midway} a pending manifest")
        self.assert_tidy()

    def test_runs_during_compiles(self):
        for model in "out/m.mil", "m.mlpackage":
            self.call(*command(1, model))
            both = " && ".join(" ".join(command(version, model)) for version in (2, 1))
            loop = f"until [ -e stop ]; do {both} || exit; done; rm stop"
            with subprocess.Popen(["sh", "-c", loop]) as compiler:
                try:
                    found = {self.version(model) for _ in range(OPTIONS.kills)}
                finally:
                    Path("stop").touch()
            self.assertEqual(compiler.returncode, 0)
            self.assertLessEqual(found, {1, 2})

    def test_kills_of_a_package(self):
        chance = random.Random(0)
        start = time.perf_counter()
        self.call(*command(1, "p/m.mlpackage"))
        duration, current = time.perf_counter() - start, 1
        for _ in range(OPTIONS.kills):
            new = current % 9 + 1
            with subprocess.Popen(command(new, "p/m.mlpackage")) as compiler:
                time.sleep(chance.uniform(0, duration))
                compiler.kill()
            found = self.version("p/m.mlpackage")
            self.assertIn(found, (current, new))
            current = found
        self.call(*command(1, "p/m.mlpackage"))
        self.assertEqual(os.listdir("p"), ["m.mlpackage"])


unittest.main(argv=sys.argv[:1] + REST)
