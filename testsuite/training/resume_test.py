# RUN: %python %s
"""Checkpoints, and runs that go on from them."""

import os
import shutil
import subprocess
import unittest
from pathlib import Path
from unittest import mock

import tensors
import tiny_models
from training_runs import TrainingRuns, story

INPUTS = Path(__file__).resolve().parent / "Inputs"


class Exact(TrainingRuns):
    def check_halves(self, name, *flags, **places):
        self.train("--steps", 6, "--eval-every", 3, *flags, out=f"{name}-whole", **places)
        self.train("--steps", 3, "--eval-every", 3, *flags, out=name, **places)
        message = self.resume("--steps", 6, out=name)
        self.assert_same_run(f"{name}-whole", name)
        return message

    def test_three_steps_and_three_more_are_six(self):
        tiny_models.make("g", "gpt2", n_layer=1)
        Path("short.txt").write_text(story(12))
        self.check_halves("defaults")
        self.check_halves("sim", "--backend", "sim", "--warmup", 2, "--batch", 2, model="g")
        self.check_halves("epochs", "--schedule", "constant", "--warmup", 1, data="short.txt")
        self.check_halves("scratch", "--scratch", "--seed", 7, "--sample-every", 3)
        self.check_halves("lora", "--lora", 2, "--alpha", 3, "--targets", "up_proj,v_proj")

    def test_the_loss_scale_is_kept(self):
        self.check_halves("run", "--backend", "sim", "--loss-scale", 2**24)
        self.assertTrue(self.log()[0]["skipped"])

    def test_the_choice_of_cblas_is_kept(self):
        tiny_models.make(
            "w",
            "llama",
            num_hidden_layers=1,
            hidden_size=192,
            intermediate_size=600,
            max_position_embeddings=256,
        )
        flags = ["--seq", 256, "--holdout", 0]
        with mock.patch.dict(os.environ, ANERT_CBLAS="on"):
            command = self.command("--steps", 1, *flags, model="w")
            first = subprocess.run(command, capture_output=True, text=True, check=False)
        if "cannot be loaded" in first.stderr:
            self.skipTest("no CBLAS is installed")
        with mock.patch.dict(os.environ, ANERT_CBLAS="off"):
            self.resume("--steps", 2)
            self.train("--steps", 2, *flags, "--cblas", "on", model="w", out="on")
            self.train("--steps", 2, *flags, model="w", out="off")
        self.assert_same_run("run", "on")
        with self.assertRaises(AssertionError):
            self.assert_same_run("run", "off")

    def test_the_horizon(self):
        self.assertNotIn("note:", self.check_halves("held", "--warmup", 0, "--decay-steps", 6))
        self.train("--steps", 3, "--warmup", 0)
        self.assertIn("the cosine now ends at step 6, not 3", self.resume("--steps", 6))

    def test_the_first_command_with_resume_added(self):
        self.train("--steps", 6, out="whole")
        self.train("--steps", 3)
        self.train("--steps", 6, "--resume", "--threads", 2)
        self.assert_same_run("whole", "run", ignore=["eval_loss"])

    def test_from_another_folder(self):
        self.train("--steps", 1)
        os.chdir("m")
        self.call("anelm", "train", "../run", "--resume", "--steps", "2")
        self.assertEqual(self.column("step", "../run"), [1, 2])

    def test_a_finished_run_is_exported_again_with_no_compile(self):
        self.train("--steps", 2)
        before = self.snapshot("run")
        os.remove("run/model.safetensors")
        self.assertEqual(self.resume(), "")
        self.assertEqual(self.snapshot("run"), before)

    def test_the_log_is_cut_back_to_the_checkpoint(self):
        self.train("--steps", 2)
        with open("run/log.jsonl", "a") as log:
            log.write('{"step": 3, "loss": 0}\n{"step": 4, "lo')
        self.resume("--steps", 4)
        self.assertEqual(self.column("step"), [1, 2, 3, 4])
        self.assertNotIn(0, self.column("loss"))


class Refusals(TrainingRuns):
    def setUp(self):
        super().setUp()
        self.train("--steps", 2)

    def check_refused(self, expected, *flags):
        before = self.snapshot("run")
        message = self.resume("--steps", 4, *flags, status=1)
        self.assertIn(expected, message)
        self.assertNotIn("back end", message)
        self.assertEqual(self.snapshot("run"), before)

    def test_settings(self):
        self.check_refused(
            "--lr 0.5 conflicts with the run, which was started with 0.01", "--lr", 0.5
        )
        self.check_refused("--seq 4 conflicts", "--seq", 4)
        self.check_refused("--schedule constant conflicts", "--schedule", "constant")
        self.check_refused("--scratch conflicts", "--scratch")
        self.check_refused("--lora 2 conflicts", "--lora", 2)
        self.check_refused("at step 2, past --steps 1", "--steps", 1)

    def test_data_may_move_but_not_change(self):
        Path("data.txt").write_text(story(300, seed=1))
        self.check_refused("data.txt: the data or its tokenizer has changed")
        os.remove("data.txt")
        self.check_refused("give it with --data")
        Path("moved.txt").write_text(story(300))
        self.resume("--steps", 4, "--data", "moved.txt")

    def test_another_model(self):
        tiny_models.make("other", "llama", num_hidden_layers=1, seed=1)
        self.check_refused("other: this is not the model", "other")

    def test_damage(self):
        path = Path("run/checkpoint.anelm")
        whole = path.read_bytes()
        for place in 0, 13, 15, 100, len(whole) // 2, len(whole) - 1:
            path.write_bytes(whole[:place] + bytes([whole[place] ^ 16]) + whole[place + 1 :])
            self.check_refused("checkpoint.anelm: the checkpoint is damaged")
            path.write_bytes(whole[:place])
            self.check_refused("it ends too soon")
        path.write_bytes(whole[:8] + b"\2" + whole[9:])
        self.check_refused("format 1, found 2")

    def test_nothing_is_overwritten(self):
        before = self.snapshot(".")
        self.assertIn("already holds a run; add --resume", self.train(status=1))
        self.assertIn("m: is not empty", self.train(out="m", status=1))
        self.assertIn("data.txt", self.train(out="data.txt", status=1))
        self.assertIn("m: no checkpoint to resume", self.resume(out="m", status=1))
        self.assertIn("typo: no checkpoint to resume", self.resume(out="typo", status=1))
        self.assertEqual(self.snapshot("."), before)


class Format1(TrainingRuns):
    """Inputs/format-1 holds step 3 of a run, which must never be made again: users have such files.
    Its log goes on to step 6, as that of a killed run would."""

    def test_it_still_resumes(self):
        shutil.copytree(INPUTS / "format-1", "old")
        expected = self.column("loss", "old")
        self.resume("old/config.json", "--data", "old/data.bin", "--steps", 6, out="old")
        self.assertEqual(len(expected), 6)
        actual = tensors.Tensor("f32", [6], self.column("loss", "old"))
        tensors.assert_close(actual, expected, rtol=2e-3)


unittest.main()
