# RUN: %python %s
"""The arithmetic of a step. oracle/test_training.py follows whole runs beside PyTorch."""

import json
import math
import re
import struct
import unittest
from pathlib import Path

import reference_model
import tensors
import tiny_models
from training_runs import TrainingRuns, write_ids

BACKENDS = ["cpu", "sim"]


def first_moments(out):
    """Read from a checkpoint as docs/training.md lays it out."""
    data = Path(out, "checkpoint.anelm").read_bytes()
    (length,) = struct.unpack_from("<I", data, 12)
    at, moments = 16 + length + 32, {}
    for tensor in json.loads(data[16 : 16 + length])["tensors"]:
        count = math.prod(tensor["shape"])
        moments[tensor["name"]] = struct.unpack_from(f"<{count}f", data, at + 4 * count)
        at += 12 * count
    return moments


def reference_loss(config, weights, ids):
    rows = reference_model.logits(config, weights, ids[:-1])
    chances = [reference_model.softmax(row)[target] for row, target in zip(rows, ids[1:])]
    return -sum(map(math.log, chances)) / len(chances)


class Numbers(TrainingRuns):
    def check_steps(self, name, config, weights, seq):
        """On one window: the first loss is the reference's, and every tensor has a gradient."""
        tiny_models.save(name, config, weights)
        ids = [(7 + 31 * i) % config["vocab_size"] for i in range(seq + 1)]
        write_ids("d.bin", ids)
        expected = reference_loss(config, weights, ids)
        for backend in BACKENDS:
            out = f"{name}-{backend}"
            flags = ["--seq", seq, "--steps", 3, "--lr", 1e-3, "--warmup", 0, "--backend", backend]
            self.train(*flags, model=name, data="d.bin", out=out)
            losses = self.column("loss", out)
            self.assertAlmostEqual(losses[0], expected, delta=0.005 * expected, msg=out)
            self.assertLess(losses[2], losses[0], out)
            still = [name for name, values in first_moments(out).items() if not any(values)]
            # A lone token attends to itself, whatever its query and key.
            unused = [name for name in weights if seq == 1 and re.search("[qk]_proj", name)]
            self.assertCountEqual(still, unused)
            self.assertEqual(self.column("dispatches", out), [6] * 3)  # For two layers.

    def test_each_family_at_awkward_sizes(self):
        cases = [("gpt2", 33, 257), ("llama", 1, 264), ("qwen2", 5, 3), ("qwen3", 8, 600)]
        cases += [(family, 11, 40) for family in ["mistral", "gemma3_text", "phi3", "smollm3"]]
        for family, seq, vocabulary in cases:
            config = tiny_models.make_config(family, vocab_size=vocabulary)
            self.check_steps(family, config, tiny_models.make_weights(config), seq)

    def test_a_family_that_scales_its_embeddings(self):
        """Gemma 3's `embed` alone says so. The gradient is the reference's, by differences."""
        config, weights = tiny_models.make("m", "gemma3_text", tie_word_embeddings=False)
        ids, step = [5, 9, 5, 30, 2], 1e-4
        write_ids("d.bin", ids)
        self.train("--seq", 4, "--steps", 1, "--beta1", 0, "--clip", 0, data="d.bin")
        name, dim = "model.embed_tokens.weight", config["hidden_size"]
        gradient, loss = first_moments("run")[name], reference_loss(config, weights, ids)
        for index in [5 * dim, 5 * dim + 7, 30 * dim + 1]:
            weights[name].values[index] += step
            slope = (reference_loss(config, weights, ids) - loss) / step
            weights[name].values[index] -= step
            self.assertGreater(abs(slope), 0.01)
            self.assertAlmostEqual(gradient[index], slope, delta=0.02 * abs(slope))

    def test_the_padding_token_gets_no_gradient_where_transformers_gives_none(self):
        write_ids("d.bin", [0, 1, 2])
        for family, table, moved in [
            ("llama", "model.embed_tokens.weight", [True, False]),
            ("gpt2", "transformer.wte.weight", [True, True]),
        ]:
            tiny_models.make(family, family, pad_token_id=1, tie_word_embeddings=False)
            self.train("--seq", 2, "--steps", 1, model=family, data="d.bin", out=f"{family}-run")
            rows = first_moments(f"{family}-run")[table]
            self.assertEqual([any(rows[:24]), any(rows[24:48])], moved)

    def test_a_stream_beyond_fp16_is_rescaled(self):
        config = tiny_models.make_config("llama")
        weights = tiny_models.make_weights(config)
        for part in "up", "down":
            tensor = weights[f"model.layers.0.mlp.{part}_proj.weight"]
            tensor.values = [300 * value for value in tensor.values]
        self.check_steps("large", config, weights, 8)
        self.train("--steps", 4, model="large", out="whole")
        self.train("--steps", 2, model="large")
        self.resume("--steps", 4)
        self.assert_same_run("whole", "run", ignore=["eval_loss"])

    def test_a_weight_beyond_fp16_is_named(self):
        config, weights = tiny_models.make("m", "llama", "bf16")
        weights["lm_head.weight"].values[5] = 65536
        tiny_models.save("m", config, weights)
        self.assertIn("'lm_head.weight' holds 65536, which is out of fp16", self.train(status=1))

    def test_a_gradient_of_1e_6_arrives_through_a_weight_of_a_hundredth(self):
        """The layer adds nothing, and every token is as likely. So the head hands 1e-6 to channel 0
        of the final norm, whose gain is 0.01, and whose input has an RMS of 1 and 0 there."""
        config, weights = tiny_models.make("m", "llama", num_hidden_layers=1)
        size, dim = config["vocab_size"], config["hidden_size"]
        for tensor in weights.values():
            tensor.values = [0.0] * len(tensor.values)
        weights["model.embed_tokens.weight"].values[1:dim] = [(dim / (dim - 1)) ** 0.5] * (dim - 1)
        weights["model.norm.weight"].values = [0.01] * dim
        weights["lm_head.weight"].values[0] = 1e-6 * size
        tiny_models.save("m", config, weights)
        write_ids("d.bin", [0, 1])
        for backend in BACKENDS:
            for name, flags, expected in ("scaled", [], 1e-8), ("plain", ["--loss-scale", 1], 0):
                flags += ["--seq", 1, "--steps", 1, "--beta1", 0, "--backend", backend]
                self.train(*flags, data="d.bin", out=name + backend)
                gradient = first_moments(name + backend)["model.embed_tokens.weight"][0]
                self.assertAlmostEqual(gradient, expected, delta=3e-10)

    def test_an_overflow_is_skipped_and_counted(self):
        before = tensors.load_safetensors("m/model.safetensors")
        for backend in BACKENDS:
            flags = ["--steps", 2, "--loss-scale", 2**18, "--backend", backend]
            self.assertIn("skipped (2 so far)", self.train(*flags, out=backend))
            after = tensors.load_safetensors(f"{backend}/model.safetensors")
            self.assertTrue(all(after[name].values == before[name].values for name in before))
            self.resume("--steps", 12, out=backend)
            log = self.log(backend)
            for record, following in zip(log, log[1:]):
                self.assertEqual(record["grad_norm"] is None, record["skipped"])
                factor = 0.5 if record["skipped"] else 1
                self.assertEqual(following["loss_scale"], factor * record["loss_scale"])
            self.assertFalse(log[-1]["skipped"])

    def test_the_scale_grows_after_200_clean_steps(self):
        self.train("--steps", 201, "--lr", 1e-4, "--save-every", 0)
        self.assertEqual(self.column("loss_scale"), [256] * 200 + [512])

    def test_a_run_that_diverges_says_so(self):
        message = self.train("--lr", 1e4, "--warmup", 0, "--backend", "sim", status=1)
        self.assertIn("try a lower learning rate", message)


unittest.main()
