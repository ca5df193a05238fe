# RUN: %python %s
"""`anelm --compress` on small models. oracle/test_compressed_models.py has a real one."""

import json
import os
import random
import unittest
from pathlib import Path
from string import ascii_uppercase

import tensors
import tiny_adapters
import tiny_models
from model_runs import ModelRuns

DIM, CONTEXT = 64, 32
ROTARY = {"hidden_size": DIM, "intermediate_size": 48, "num_hidden_layers": 1}
ROTARY |= {"num_attention_heads": 4, "head_dim": 16, "max_position_embeddings": CONTEXT}
GPT2 = {"n_embd": DIM, "n_inner": 48, "n_layer": 1, "n_head": 4, "n_positions": CONTEXT}
LETTERS = "bcdfgjklmpqr"  # No two of them merge.


def make(family="llama", **settings):
    sizes = GPT2 if family == "gpt2" else ROTARY
    return tiny_adapters.make_model("m", family, **sizes | settings)


def write_text(path, letters, count=CONTEXT * 4):
    Path(path).write_text("".join(random.Random(letters).choices(letters, k=count)))


class Compression(ModelRuns):
    def setUp(self):
        super().setUp()
        write_text("text.txt", LETTERS)

    def score(self, *flags, backend="cpu"):
        command = ["anelm", "perplexity", "m", "text.txt", "--json", "--backend", backend]
        return self.lines([*command, "--threads=1", *flags])[0]

    def loss(self, *flags, **settings):
        return self.score(*flags, **settings)["loss"]

    def test_fewer_bits_take_fewer_bytes(self):
        make(intermediate_size=512)
        forms = ["none", "int8", "lut6", "lut4"]
        scores = [self.score("--compress", form) for form in forms]
        sizes = [score["weight_bytes"] for score in scores]
        self.assertEqual(sizes, sorted(set(sizes), reverse=True))
        self.assertLess(sizes[1], 0.6 * sizes[0])
        self.assertEqual(scores[0]["loss"], self.loss())
        for score, bound in zip(scores[1:], [0.01, 0.03, 0.1]):
            self.assertAlmostEqual(score["loss"] / scores[0]["loss"], 1, delta=bound)
        mixed = self.score("--compress=lut4", "--compress=none=*.down_proj.*")["weight_bytes"]
        self.assertAlmostEqual(mixed - sizes[3], 1.5 * DIM * 512, delta=4096)

    def test_sim_agrees_with_cpu(self):
        for family in ["gpt2", "gemma3_text"]:
            make(family)
            losses = [self.loss("--compress=lut4", backend=backend) for backend in ["cpu", "sim"]]
            self.assertAlmostEqual(losses[0] / losses[1], 1, delta=2e-3)

    def test_a_tied_table_of_several_tiles_is_stored_once(self):
        vocabulary, dim = 16384 + 200, 12
        settings = {"hidden_size": dim, "vocab_size": vocabulary, "tie_word_embeddings": True}
        make(**settings)
        words = json.loads(Path("m/tokenizer.json").read_text())
        for letter, id_ in zip(LETTERS, [16383, 16384, vocabulary - 1]):
            words["model"]["vocab"][letter] = id_
        Path("m/tokenizer.json").write_text(json.dumps(words))
        score = self.score("--compress=int8")
        self.assertLess(score["weight_bytes"], 1.5 * vocabulary * dim)
        self.assertAlmostEqual(score["loss"] / self.loss(), 1, delta=2e-3)

    def test_calibration_suits_the_text(self):
        """A text of few letters spans few directions, and rounding can spare those."""
        make()
        write_text("other.txt", "0123456789,.", 1024)
        write_text("alike.txt", LETTERS[::-1], 1024)
        exact = self.logits([{"score": list(LETTERS.encode())}])
        errors = []
        for text in ["alike.txt", "other.txt"]:
            settings = {"compress": ["lut4"], "calibration": text}
            rows = self.logits([{"score": list(LETTERS.encode())}], **settings)
            errors.append(sum((a - b) ** 2 for r, e in zip(rows, exact) for a, b in zip(r, e)))
        self.assertLess(errors[0], 0.7 * errors[1])

    def test_the_model_samples_its_own_text(self):
        """With a head that leaves no doubt, every window is the text that `generate` gives."""
        for family in ["gpt2", "mistral"]:
            config, weights = make(family, tie_word_embeddings=False)
            head = weights["lm_head.weight"]
            values = [
                value * 2000 * (chr(i // DIM) in LETTERS + ascii_uppercase)
                for i, value in enumerate(head.values)
            ]
            weights["lm_head.weight"] = tensors.Tensor("f32", head.shape, values)
            tiny_models.save("m", config, weights)
            text = self.generate("-p", "", "-n", CONTEXT - 1)["text"]
            self.assertGreater(len(set(text)), 3, family)
            Path("own.txt").write_text(("<|endoftext|>" + text) * 32)
            steps = [{"feed": list(b"bcd")}]
            own = self.logits(steps, compress=["lut4"])
            self.assertEqual(own, self.logits(steps, compress=["lut4"], calibration="own.txt"))
            self.assertNotEqual(own, self.logits(steps, compress=["lut4"], calibration="text.txt"))

    def test_progress_and_the_cache(self):
        make()
        first = self.score("--compress=lut4")
        self.assertRegex(self.stderr, r"sampling text.*\n(.*\n)*.*calibrating, \d+%")
        again = self.score("--compress=lut4")
        self.assertNotIn("calibrat", self.stderr)
        self.assertEqual((again["compiled"], again["loss"]), (False, first["loss"]))
        self.assertEqual(self.loss("--compress=lut4", "--no-cache", "--threads=3"), first["loss"])
        self.assertEqual(list(Path("cache").rglob("calibration*")) + os.listdir("tmp"), [])
        self.assertRegex(self.call("anelm", "cache", "list"), r"/m  lut4\n")
        for letters, compiled in [("ab", True), ("ab", False), ("cd", True)]:
            write_text("sample.txt", letters)
            score = self.score("--compress=lut4", "--calibrate=sample.txt")
            self.assertEqual(score["compiled"], compiled)
            self.assertIn("sample.txt has only", self.stderr)

    def test_mistakes_are_named_before_any_work(self):
        make(tie_word_embeddings=True)
        Path("empty.txt").touch()
        for flags, words in [
            (["--compress=q4_0"], "'q4_0'; the forms are int8, lut8"),
            (["--compress=lut4=down_proj"], "'lut4=down_proj' matches none"),
            (["--compress=int8=lm_head.weight"], "such as 'model.embed_tokens.weight'"),
            (["--compress=lut4", "--calibrate=gone.txt"], "gone.txt: cannot open"),
            (["--compress=lut4", "--calibrate=empty.txt"], "empty.txt: there is no text"),
        ]:
            self.assertIn(words, self.call(*self.command(*flags), status=1))
        self.assertFalse(Path("cache").exists())
        self.score("--compress=int8", "--calibrate=text.txt")
        self.assertIn("warning: text.txt is not used", self.stderr)

    def test_adapters_swap_over_a_compressed_base(self):
        model = make()
        for seed, name in enumerate("pq"):
            tiny_adapters.save(name, tiny_adapters.matrices(model, 2, seed=seed))
        scores = [self.score("--compress=int8", "--adapter", name) for name in "pq"]
        self.assertFalse(scores[1]["compiled"])
        self.assertNotAlmostEqual(scores[0]["loss"], scores[1]["loss"], delta=0.03)
        self.assertAlmostEqual(scores[1]["loss"], self.loss("--adapter=q"), delta=0.01)
        (report,) = self.lines(
            ["anelm", "bench", "swap", "m", "--compress=int8", "--runs=1", "--json"]
        )
        self.assertEqual((report["compiles"], report["copied_bytes"]), (0, 0))

    def test_an_adapter_trains_over_the_weights_that_inference_has(self):
        make()
        write_text("text.txt", LETTERS[:3], CONTEXT)
        compress = ["--compress=lut4", "--compress=none=*embed*", "--calibrate=sample.txt"]
        write_text("sample.txt", "0123456789")
        train = ["anelm", "train", "m", "--data=text.txt", "--seq", str(CONTEXT - 1), "--lr=0.01"]
        error = self.call(*train, "--out=run", *compress, status=2)
        self.assertIn("--compress needs --lora", error)
        train += ["--lora=4", "--schedule=constant", "--threads=1", *compress]
        start = self.loss(*compress)
        self.assertNotAlmostEqual(start, self.loss(), delta=0.01)
        for backend in ["sim", "cpu"]:
            self.call(*train, "--out", backend, "--backend", backend, "--steps=12")
            log = [json.loads(line) for line in Path(backend, "log.jsonl").read_text().splitlines()]
            self.assertAlmostEqual(log[0]["loss"], start, delta=0.004)
            self.assertLess(self.loss(*compress, "--adapter", backend), start - 1)

        self.call(*train, "--out=halves", "--backend=cpu", "--steps=6")
        resume = ["anelm", "train", "halves", "--resume", "--steps=12"]
        self.assertIn("--compress int8 conflicts", self.call(*resume, "--compress=int8", status=1))
        write_text("other.txt", "xy")
        self.assertIn("another text", self.call(*resume, "--calibrate=other.txt", status=1))
        self.call(*resume)
        adapters = [Path(run, "adapter_model.safetensors") for run in ["halves", "cpu"]]
        self.assertEqual(adapters[0].read_bytes(), adapters[1].read_bytes())


unittest.main()
