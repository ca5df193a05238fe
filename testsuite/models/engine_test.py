# RUN: %python %s
# UNSUPPORTED: backend-ane
"""Generation on `ane` against the stand-ins, and what a token costs the engine."""

import os
import unittest
from pathlib import Path

import tiny_models
from model_runs import ModelRuns

ROUTES = ["e5rt", "in-memory"]


class Engine(ModelRuns):
    def setUp(self):
        super().setUp()
        os.environ["ANEC_STANDIN"] = "exit=audited"

    def on_stand_in(self, *flags):
        return self.generate(*flags, program="anelm-standin")

    def test_logits(self):
        for family in ["gpt2", "qwen2", "qwen3"]:
            model = tiny_models.make("m", family)
            for route in ROUTES:
                self.check_model(*model, backends=["ane"], route=route)

    def test_generation(self):
        tiny_models.make("m", "llama")
        expected = self.generate("--backend", "sim")["tokens"]
        for route in ROUTES:
            reply = self.on_stand_in("--backend", "ane", "--route", route)
            self.assertEqual((reply["backend"], reply["tokens"]), ("ane", expected))
            self.assertRegex(self.stderr, r"back end ane \(.*stand-in")
            reply = self.on_stand_in("--prefill-backend", "ane", "--route", route)
            self.assertEqual((reply["prefill_backend"], reply["backend"]), ("ane", "cpu"))
            self.assertEqual(reply["tokens"], expected)
        self.assertEqual(list(Path("tmp").iterdir()), [])

    def test_core_ml_is_not_called_the_engine(self):
        tiny_models.make("m", "llama", num_hidden_layers=1)
        os.environ["ANEC_STANDIN"] = "plan=cpu"
        reply = self.on_stand_in("--backend", "ane", "--route", "coreml")
        self.assertEqual((reply["backend"], reply["prefill_backend"]), ("coreml", "coreml"))
        self.assertIn("tokens/s on coreml", self.stderr)

    def test_compressed_weights(self):
        sizes = {"hidden_size": 48, "intermediate_size": 64, "max_position_embeddings": 32}
        tiny_models.make("m", "qwen2", num_hidden_layers=1, **sizes)
        for form in ["--compress=int8", "--compress=lut4"]:
            expected = self.generate(form, "--backend", "sim")["tokens"]
            for route in ROUTES:
                reply = self.on_stand_in(form, "--backend", "ane", "--route", route)
                self.assertEqual(reply["tokens"], expected)

    def test_the_cache_grows_in_steps(self):
        tiny_models.make("m", "gpt2", n_layer=1, n_positions=2048)
        for route in ROUTES:
            for tokens, capacity in [(4, 256), (10, 1024)]:
                flags = ["-p", "x" * 250, "-n", tokens]
                reply = self.on_stand_in(*flags, "--backend", "ane", "--route", route)
                self.assertEqual(reply["cache_capacity"], capacity)
                self.assertEqual(reply["tokens"], self.generate(*flags, "--backend=sim")["tokens"])

    def test_auto_says_why_it_chose_the_cpu(self):
        tiny_models.make("m", "llama")
        os.environ["ANEC_STANDIN"] = "machine=intel"
        reply = self.on_stand_in("--prefill-backend", "auto")
        self.assertEqual((reply["prefill_backend"], reply["backend"]), ("cpu", "cpu"))
        self.assertRegex(self.stderr, r"back end cpu \(.*\), because ")

    def test_a_gpt2_token_takes_two_dispatches(self):
        # GPT-2's layers and vocabulary, which needs tiling, but narrow.
        tiny_models.make("m", "gpt2", n_layer=12, n_embd=2, n_head=1, vocab_size=50257)
        reply = self.on_stand_in("--backend", "ane", "-n", 2)
        self.assertEqual(reply["dispatches_per_token"], 2)


if __name__ == "__main__":
    unittest.main()
