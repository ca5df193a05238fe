"""Adapters in generate, perplexity, chat and bench swap."""
# RUN: %python %s

import fcntl
import gzip
import json
import os
import subprocess
import unittest
from pathlib import Path

import tiny_adapters
import tiny_models
from tiny_adapters import make_model, matrices

REPLY = "--backend=cpu", "--threads=1", "--max-tokens=6", "--ignore-eos", "--json"


class Commands(tiny_adapters.AdapterWorkshop):
    def setUp(self):
        super().setUp()
        self.model = make_model("model", "llama", num_hidden_layers=1)
        self.weights = {
            name: tiny_adapters.save(name, matrices(self.model, 2, seed=name, b_scale=0.3))
            for name in "pq"
        }

    def merge(self, name, scale=1):
        merged = tiny_adapters.merged(self.model, self.weights[name], 2 * scale)
        tiny_models.save(f"with-{name}", *merged)
        return f"with-{name}"

    def chat(self, lines, *flags, status=0):
        """Returns the replies, and stderr."""
        command = ["anelm", "chat", "model", "--template=chatml", *REPLY, *flags]
        result = subprocess.run(command, input="\n".join(lines), capture_output=True, text=True)
        self.assertEqual(result.returncode, status, result.stderr)
        objects = map(json.loads, result.stdout.split("\n")[:-1])
        return [each for each in objects if "text" in each], result.stderr

    def test_an_adapter_names_its_base(self):
        tiny_adapters.save("named", self.weights["p"], base_model_name_or_path="model")
        named, given = (
            json.loads(self.call("anelm", "generate", *model, "-p", "in the hat", *REPLY))["tokens"]
            for model in [["named"], ["model", "--adapter", "p"]]
        )
        self.assertEqual(named, given)
        Path("model").rename("moved")
        self.assertIn(
            "base model of the adapter named", self.call("anelm", "chat", "named", status=1)
        )

    def test_other_formats_are_named(self):
        Path("mlx").mkdir()
        for name in ["adapters.safetensors", "adapter_config.json"]:
            Path("mlx", name).write_text("{}")
        Path("m.gguf").write_bytes(b"GGUF\3\0\0\0")
        Path("m.pt").write_bytes(b"PK\3\4\0")
        Path("text.gz").write_bytes(gzip.compress(b"Some text"))
        for words, message in [
            (["chat", "model", "--adapter", "mlx"], "mlx: this is an mlx-lm adapter; "),
            (["merge", "model", "mlx", "-o", "out"], "mlx_lm.fuse"),
            (["chat", "m.gguf"], "m.gguf: this is a GGUF file; "),
            (["tokenize", "m.pt", "x"], "such as PyTorch saves; "),
            (["chat", "https://huggingface.co/owner/name/tree/main"], "the name 'owner/name'"),
            (["perplexity", "model", "text.gz"], "gzip; unpack"),
            (["train", "model", "--data", "text.gz", "-o", "out"], "gzip; unpack"),
        ]:
            self.assertIn(message, self.call("anelm", *words, status=1))

    def test_a_merge_removes_what_a_killed_one_left(self):
        for name in ["out.partial-1", "out.partial-2", "out.partial-notes", "other.partial-3"]:
            Path(name).mkdir()
            Path(name, "config.json").touch()
        running = os.open("out.partial-2", os.O_RDONLY)
        self.addCleanup(os.close, running)
        fcntl.flock(running, fcntl.LOCK_EX)
        self.call("anelm", "merge", "model", "p", "-o", "out")
        left = sorted(map(str, Path().glob("*.partial-*")))
        self.assertEqual(left, ["other.partial-3", "out.partial-2", "out.partial-notes"])

    def test_generate_and_perplexity(self):
        def results(*words):
            reply = self.call("anelm", "generate", *words, "-p", "in the hat", *REPLY)
            score = self.call("anelm", "perplexity", *words, "text", "--backend=cpu", "--json")
            return json.loads(reply)["tokens"], json.loads(score)["loss"]

        Path("text").write_text("the cat in the hat ran to a mat")
        tokens, loss = results("model", "--adapter=p", "--adapter=q", "--adapter-scale=0.5")
        expected_tokens, expected_loss = results(self.merge("p", 0.5))
        self.assertEqual(tokens, expected_tokens)
        self.assertAlmostEqual(loss, expected_loss, delta=2e-3)
        base_tokens, base_loss = results("model", "--adapter=p", "--adapter-scale=0")
        self.assertNotEqual(tokens, base_tokens)
        self.assertNotAlmostEqual(loss, base_loss, delta=2e-2)

    def test_chat_switches_and_survives_a_failed_swap(self):
        tiny_adapters.save("dora", self.weights["q"], use_dora=True)
        switches = ["second", "dora", "off", "nobody", "third=p", "p"]
        lines = ["hi"] + [x for name in switches for x in (f"/adapter {name}", "/reset", "hi")]
        replies, messages = self.chat(
            [*lines, "/adapter"], "--adapter=p", "--adapter=second=q", status=1
        )
        p, q, q_still, off, off_still, loaded_late, p_again = (r["tokens"] for r in replies)
        self.assertEqual(len({tuple(p), tuple(q), tuple(off)}), 3)
        self.assertEqual([q_still, off_still, loaded_late, p_again], [q, off, p, p])
        self.assertEqual(self.chat(["hi"], "--adapter=q")[0][0]["tokens"], q)
        self.assertEqual(self.chat(["hi"])[0][0]["tokens"], off)
        self.assertIn("dora/adapter_config.json: 'use_dora' is set", messages)
        self.assertIn("called 'nobody'; the choices are off, p, second\n", messages)
        self.assertIn("  off\n* p\n  second\n  third\n", messages)

    def test_a_swap_rebuilds_the_cache_from_the_history(self):
        lines = ["one", "two", "/adapter nobody", "three", "/adapter q", "four"]
        replies, _ = self.chat(lines, "--adapter=p", "--max-tokens=0", status=1)
        run_in_full = [r["prefill_tokens"] == len(r["prompt_tokens"]) for r in replies]
        self.assertEqual(run_in_full, [True, False, False, True])

        (_, late), _ = self.chat(["one", "/adapter q", "/reset", "one"], "--adapter=p")
        (fresh,), _ = self.chat(["one"], "--adapter=q")
        self.assertEqual(late["tokens"], fresh["tokens"])

    def test_errors_come_before_the_compile(self):
        failures = {
            "--adapter=p --max-rank=1": "p has rank 2, but the model takes at most 1",
            "--adapter=p --adapter=p=q": "the adapter name 'p' is taken",
            "--adapter=off=p": "the adapter name 'off' is taken",
            "--adapter=./absent": "./absent: no such folder",
            "--max-rank=5000": "a rank must be from 1 to 4096",
        }
        for flags, message in failures.items():
            text = self.call("anelm", "generate", "model", "-p", "a", *flags.split(), status=1)
            self.assertIn(message, text)
        self.assertIn("this is an adapter", self.call("anelm", "generate", "p", "-pa", status=1))
        self.assertFalse(Path("cache").exists())

    def test_bench_swap(self):
        command = "anelm", "bench", "swap", "model", "--backend=cpu", "--threads=1"
        result = json.loads(self.call(*command, "--json"))
        counts = {"adapters": 2, "max_rank": 8, "swaps": 1000, "compiles": 0, "copied_bytes": 0}
        self.assertEqual({key: result[key] for key in counts}, counts)
        self.assertLessEqual({"load_ms", "swap_ms", "token_ms", "first_token_ms"}, set(result))
        text = self.call(*command, "--adapter=p", "--max-rank=8", "--runs=1")
        self.assertIn("200 swaps made 0 compiles", text)


if __name__ == "__main__":
    unittest.main()
