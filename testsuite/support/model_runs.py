"""A base for tests that run the model in the folder `m`, each test with a cache of its own."""

import json
import os
import random
import subprocess
from unittest import mock

import reference_model
import tiny_models
from workshop import Workshop

# The largest error in a row of logits, as a share of the row's largest magnitude.
BOUNDS = {"cpu": 0.004, "sim": 0.015, "ane": 0.015}


def some_tokens(count, vocabulary=tiny_models.VOCABULARY):
    return random.Random(count).choices(range(vocabulary), k=count)


class ModelRuns(Workshop):
    def setUp(self):
        super().setUp()
        os.mkdir("tmp")
        folders = {"ANELM_CACHE": os.path.abspath("cache"), "TMPDIR": os.path.abspath("tmp")}
        environment = mock.patch.dict(os.environ, folders)
        environment.start()
        self.addCleanup(environment.stop)

    def lines(self, command, stdin=""):
        """The JSON on each line of stdout. Keeps stderr."""
        result = subprocess.run(command, input=stdin, capture_output=True, text=True, check=False)
        self.stderr = result.stderr
        self.assertEqual(result.returncode, 0, result.stderr)
        return [json.loads(line) for line in result.stdout.split("\n")[:-1]]

    def command(self, *flags, program="anelm", model="m"):
        usual = ["-p", "in the beginning", "-n", "4", "--ignore-eos", "--backend", "cpu", "--json"]
        return [program, "generate", model, *usual, *map(str, flags)]

    def generate(self, *flags, **settings):
        (reply,) = self.lines(self.command(*flags, **settings))
        return reply

    def refusal(self):
        return self.call(*self.command(), status=1)

    def logits(self, steps, **settings):
        """Takes the script of tools/lm-logits.c. An overflow on sim fails the test."""
        rows = self.lines(["lm-logits", "m"], json.dumps({"steps": steps, **settings}))
        self.assertEqual(self.stderr, "")
        return rows

    def assert_rows(self, rows, expected, backend):
        self.assertEqual(len(rows), len(expected))
        for index, (row, wanted) in enumerate(zip(rows, expected)):
            self.assertEqual(len(row), len(wanted))
            error = max(abs(a - b) for a, b in zip(row, wanted)) / max(map(abs, wanted))
            self.assertLess(error, BOUNDS[backend], f"row {index} on {backend}")

    def check_model(self, config, weights, backends=("cpu", "sim"), **settings):
        """A prefill of 10 tokens and 3 steps of decoding, against the reference."""
        tokens = some_tokens(13, config["vocab_size"])
        expected = reference_model.logits(config, weights, tokens)
        steps = [{"score": tokens[:10]}, *({"feed": [token]} for token in tokens[10:])]
        for backend in backends:
            self.assert_rows(self.logits(steps, backend=backend, **settings), expected, backend)
