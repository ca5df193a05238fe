"""A base for tests of `anelm train`, with a tiny model in m/ and a text in data.txt."""

import json
import os
import random
import struct
import subprocess
import time
from pathlib import Path

import tiny_models
from workshop import Workshop

WORDS = [
    "the",
    "cat",
    "sat",
    "in",
    "a",
    "hat",
    "and",
    "then",
    "ran",
    "to",
    "the",
    "mat",
    "with",
    "nine",
    "fish",
]
TIMING_KEYS = {"ms", "compiles", "dispatches"}


def story(word_count, seed=0):
    return " ".join(random.Random(seed).choices(WORDS, k=word_count))


def write_ids(path, ids):
    Path(path).write_bytes(struct.pack(f"<{len(ids)}H", *ids))


def write_records(path, records):
    Path(path).write_text("".join(json.dumps(record) + "\n" for record in records))


class TrainingRuns(Workshop):
    backend = "cpu"

    def setUp(self):
        super().setUp()
        tiny_models.make("m", "llama", num_hidden_layers=1)
        Path("data.txt").write_text(story(300))

    def command(self, *flags, out="run", model="m", data="data.txt", program="anelm"):
        """Later flags replace earlier ones."""
        usual = ["--seq", "8", "--lr", "0.01", "--backend", self.backend, "--threads", "1"]
        return [program, "train", model, "--data", data, "--out", out, *usual, *map(str, flags)]

    def train(self, *flags, status=0, **places):
        """Returns stderr."""
        return self.stderr_of(self.command(*flags, **places), status)

    def resume(self, *flags, out="run", status=0):
        return self.stderr_of(
            ["anelm", "train", "--resume", "--out", out, *map(str, flags)], status
        )

    def stderr_of(self, command, status=0, **options):
        result = subprocess.run(command, capture_output=True, text=True, check=False, **options)
        self.assertEqual(result.returncode, status, result.stderr)
        return result.stderr

    def start(self, command):
        process = subprocess.Popen(
            command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True
        )
        self.addCleanup(process.communicate)
        self.addCleanup(process.kill)
        return process

    def wait_for_step(self, process, step, out="run"):
        log = Path(out, "log.jsonl")
        while not log.exists() or log.read_bytes().count(b"\n") < step:
            if process.poll() is not None:
                self.fail(process.stderr.read())
            time.sleep(0.001)

    def log(self, out="run"):
        return [json.loads(line) for line in Path(out, "log.jsonl").read_text().splitlines()]

    def column(self, key, out="run"):
        return [record.get(key) for record in self.log(out)]

    def assert_same_run(self, first, second, ignore=()):
        def history(out):
            skipped = TIMING_KEYS | set(ignore)
            return [{k: v for k, v in line.items() if k not in skipped} for line in self.log(out)]

        def weights(out):
            (path,) = Path(out).glob("*.safetensors")
            return path.read_bytes()

        self.assertEqual(history(first), history(second))
        self.assertTrue(weights(first) == weights(second), "the weights differ")
        self.assertEqual(sorted(os.listdir(first)), sorted(os.listdir(second)))
