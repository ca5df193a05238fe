# RUN: %python %s
"""A compile that runs out of room, or is killed, leaves the earlier output whole."""

import random
import resource
import subprocess
import time
import unittest
from pathlib import Path

import tensors
from workshop import Workshop

SOURCE = """param GAIN = 1
graph main(x: f16[1, 512, 1, 1]) {
  return y = conv(x, weight("w", f16[512, 512], init=ones) * GAIN) + GAIN
}"""
X = tensors.Tensor("f32", [1, 512, 1, 1], [1] + [0] * 511)


def compile_with(gain):
    return ["anec", "m.gir", "-o", "out/m.mil", f"-DGAIN={gain}"]


class Writes(Workshop):
    def setUp(self):
        super().setUp()
        self.compile(SOURCE)

    def test_no_room(self):
        """A limit on the size of files fails a write as a full disk does."""
        before = self.snapshot()
        for size in sorted(map(len, before.values())):

            def limit(size=size):
                resource.setrlimit(resource.RLIMIT_FSIZE, (size // 2, size // 2))

            result = subprocess.run(
                compile_with(2), capture_output=True, text=True, preexec_fn=limit, check=False
            )
            self.assertEqual(result.returncode, 1, result.stderr)
            self.assertRegex(result.stderr, "out/.*cannot write")
            self.assertEqual(self.snapshot(), before)

    def test_a_full_stdout(self):
        if not Path("/dev/full").exists():
            self.skipTest("this system has no /dev/full")
        self.assertIn("No space", self.call("sh", "-c", "anec m.gir >/dev/full", status=1))

    def test_interruptions(self):
        start = time.perf_counter()
        self.call(*compile_with(1))
        seconds, moments, gain = time.perf_counter() - start, random.Random(0), 1
        for attempt in range(2, 42):
            with subprocess.Popen(compile_with(attempt)) as process:
                time.sleep(moments.uniform(0, seconds))
                process.terminate()
            y = self.run_model(x=X, backend="cpu")["y"]
            self.assertIn(y, [[2 * gain] * 512, [2 * attempt] * 512])
            gain = y[0] / 2
        self.call(*compile_with(1))
        self.assertEqual(len(self.snapshot()), 3, list(self.snapshot()))


unittest.main()
