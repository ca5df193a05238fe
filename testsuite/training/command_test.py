# RUN: %python %s
"""The flags of `anelm train`, what it shows, and what it leaves."""

import json
import os
import pty
import shutil
import subprocess
import unittest
from pathlib import Path
from xml.etree import ElementTree

import tensors
import tiny_models
from training_runs import TrainingRuns, write_ids


class Flags(TrainingRuns):
    def test_wrong_usage(self):
        cases = {
            "--steps 0": "--steps must be 1 or more",
            "--batch 0": "--batch must be",
            "--lr -1": "--lr must be",
            "--holdout 1": "--holdout must be",
            "--alpha 4": "need --lora",
            "--lora 2 --scratch": "cannot go with --scratch",
            "--schedule constant --decay-steps 5": "need --schedule cosine",
            "--data more.txt": "--data takes one file",
        }
        for flags, expected in cases.items():
            self.assertIn(expected, self.train(*flags.split(), status=2))
        self.assertIn("--out", self.call("anelm", "train", "m", "--data", "data.txt", status=2))
        self.assertIn("--data", self.call("anelm", "train", "m", "--out", "run", status=2))

    def test_a_failed_start_leaves_nothing(self):
        self.assertIn("context of 128", self.train("--seq", 129, out="a/b", status=1))
        self.assertIn(
            "nothing", self.train("--lora", 1, "--targets", "nothing", out="a/b", status=1)
        )
        self.assertIn("missing.txt", self.train(data="missing.txt", out="a/b", status=1))
        self.assertFalse(os.path.exists("a"))

    def test_schedules(self):
        flags = ["--steps", 8, "--lr", 0.04, "--warmup", 2]
        self.train(*flags, "--schedule", "constant", out="constant")
        self.train(*flags, "--decay-steps", 6, "--decay-to", 0.25)
        self.assertEqual(self.column("lr", "constant"), [0.02] + [0.04] * 7)
        rates = tensors.Tensor("f32", [8], self.column("lr"))
        tensors.assert_close(rates, [0.02, 0.04, 0.04, 0.035607, 0.025, 0.014393, 0.01, 0.01], 1e-4)

    def test_batches_and_accumulation_are_alike(self):
        self.train("--steps", 3, "--batch", 4)
        self.train("--steps", 3, "--batch", 2, "--accumulate", 2, out="accumulated")
        self.assertEqual(self.column("tokens"), [32] * 3)
        self.assert_same_run("run", "accumulated")

    def test_each_setting_of_the_optimizer_reaches_it(self):
        changes = ["--seed=0", "--weight-decay=0", "--clip=0", "--beta1=0.5", "--beta2=0.5"]
        changes += ["--epsilon=0.1"]
        for change in changes:
            self.train("--steps", 3, "--warmup", 0, change, out=change[2:])
        self.assertEqual(len({self.column("loss", c[2:])[-1] for c in changes}), len(changes))


class Scratch(TrainingRuns):
    def setUp(self):
        super().setUp()
        os.mkdir("bare")
        shutil.copy("m/config.json", "bare")

    def test_with_a_tokenizer_from_elsewhere(self):
        self.assertIn("give --tokenizer", self.train("--scratch", model="bare", status=1))
        self.train("--scratch", "--tokenizer", "m", "--steps", 60, "--batch", 2, model="bare")
        losses = self.column("loss")
        self.assertAlmostEqual(losses[0], 5.58, delta=0.1)
        self.assertLess(sum(losses[-10:]) / 10, 3)
        self.call("anelm", "generate", "run", "-p", "the", "--max-tokens", "2")

    def test_the_config_gains_the_key_heads_that_it_left_out(self):
        tiny_models.make("q", "qwen2", num_key_value_heads=None)
        self.train("--scratch", "--steps", 1, model="q")
        self.assertEqual(json.loads(Path("run/config.json").read_text())["num_key_value_heads"], 6)

    def test_with_no_tokenizer(self):
        write_ids("d.bin", range(50))
        flags = ["--scratch", "--steps", 1, "--sample-every", 1, "--sample-tokens", 2]
        self.train(*flags, model="bare/config.json", data="d.bin")
        self.assertRegex(self.log()[0]["sample"], r"^0 \d+ \d+$")
        self.train("--steps", 1, model="run", data="d.bin", out="again")


class Reports(TrainingRuns):
    def test_looking_changes_nothing(self):
        self.train("--steps", 5, "--eval-every", 0, out="quiet")
        prompt = 'a "cat"\x1b\x85\x9b\u2028\u2029 that is longer than a window'
        flags = ["--eval-every", 2, "--sample-every", 4, "--sample-prompt", prompt]
        message = self.train("--steps", 5, *flags)
        self.assert_same_run("quiet", "run", ignore=["eval_loss", "sample"])
        self.assertEqual([line["step"] for line in self.log() if "eval_loss" in line], [2, 4, 5])
        self.assertEqual([line["step"] for line in self.log() if "sample" in line], [4, 5])
        self.assertTrue(self.log()[-1]["sample"].startswith(prompt))
        self.assertIn(r'sample "a \"cat\"\u001B\u0085\u009B\u2028\u2029 that', message)
        self.assertIn("step 0: held-out loss", message)
        self.assertRegex(message, r"step 5/5 +loss \S+ +norm \S+ +scale \d+ +\d+ tokens/s +0:00:00")
        self.assertNotIn("\x1b", message)

    def test_a_terminal_has_one_progress_line(self):
        ours, theirs = pty.openpty()
        command = self.command("--steps", 3, "--eval-every", 0)
        environment = {**os.environ, "TERM": "xterm"}
        subprocess.run(command, stdout=subprocess.PIPE, stderr=theirs, env=environment, check=True)
        os.write(theirs, b"END")
        shown = b""
        while not shown.endswith(b"END"):
            shown += os.read(ours, 4096)
        self.assertRegex(shown, rb"step 1/3[^\n]*\r\x1b\[Kstep 3/3[^\n]*\nEND")

    def test_the_curve_follows_the_log(self):
        self.train("--steps", 12, "--eval-every", 4)
        lines = ElementTree.parse("run/loss.svg").findall("{*}polyline")
        for line, key in zip(lines, ["loss", "eval_loss"]):
            depths = [float(point.split(",")[1]) for point in line.get("points").split()]
            losses = [loss for loss in self.column(key) if loss]
            self.assertEqual(len(depths), len(losses))
            self.assertEqual(depths.index(max(depths)), losses.index(min(losses)))
        self.assertEqual(len(lines), 2)

    def test_the_result_is_a_model_folder(self):
        _, before = tiny_models.make("half", "gpt2", "f16", shards=2, torch_dtype="float16")
        self.train("--steps", 2, model="half")
        after = tensors.load_safetensors("run/model.safetensors")
        self.assertEqual(
            {n: t.shape for n, t in after.items()}, {n: t.shape for n, t in before.items()}
        )
        self.assertEqual(json.loads(Path("run/config.json").read_text())["torch_dtype"], "float32")
        self.assertEqual(
            Path("run/tokenizer.json").read_text(), Path("m/tokenizer.json").read_text()
        )


class Bench(TrainingRuns):
    def bench(self, *flags, model="m"):
        return self.call("anelm", "bench", "training", model, "--seq", "9", *flags)

    def test_the_parts_make_up_the_step(self):
        flags = ["--backend", "sim", "--batch", "2", "--runs", "1", "--json"]
        report = json.loads(self.bench(*flags, model="m/config.json"))
        parts = sum(
            report[f"{part}_ms"] for part in ["kernels", "host", "optimizer", "swap", "other"]
        )
        self.assertGreaterEqual(parts - report["overlapped_ms"], 0.999 * report["step_ms"])
        self.assertAlmostEqual(report["tokens_per_s"] * report["step_ms"], 18000, delta=1)
        self.assertEqual([report[key] for key in ("dispatches", "compiles", "skipped")], [8, 0, 0])

    def test_it_keeps_within_the_compile_budget(self):
        table = self.bench("--backend", "sim", "--weights-mode", "recompile", "--runs", "999")
        self.assertIn("a model of the Neural Engine", table)
        self.assertRegex(table, r"medians of \d\d steps")


unittest.main()
