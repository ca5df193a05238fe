# RUN: %python %s
"""Whatever stops a run, it goes on to the same bits as one that never stopped."""

import os
import random
import resource
import shlex
import signal
import subprocess
import time
import unittest
from pathlib import Path

from training_runs import TrainingRuns, write_ids

RESUME = ["anelm", "train", "--resume", "--out", "run"]
ENDLESS = ["--steps", 10**9, "--schedule", "constant"]


class Accidents(TrainingRuns):
    def finish_and_compare(self, *flags):
        steps = Path("run/log.jsonl").read_bytes().count(b"\n") + 2
        self.resume("--steps", steps)
        self.train(*flags, "--steps", steps, "--save-every", 0, out="unbroken")
        self.assert_same_run("unbroken", "run")

    def test_twenty_kills(self):
        """With a save at each step, most moments fall within one. Some fall within the start."""
        moments = random.Random(1)
        flags = [*ENDLESS, "--save-every", 1, "--eval-every", 4]
        process = self.start(self.command(*flags))
        for kill in range(20):
            if kill % 4 != 3:
                log = Path("run/log.jsonl")
                self.wait_for_step(process, log.read_bytes().count(b"\n") + 1 if kill else 0)
            time.sleep(moments.uniform(0, 0.02))
            process.kill()
            self.assertEqual(process.wait(), -signal.SIGKILL, process.stderr.read())
            process = self.start(RESUME) if kill < 19 else None
        self.finish_and_compare(*flags)

    def test_closed_streams_leave_the_log_whole(self):
        command = shlex.join(self.command("--steps", 3, "--eval-every", 1))
        subprocess.run(f"{command} <&- >&- 2>&-", shell=True)
        self.assertEqual(self.column("step"), [1, 2, 3])

    def cut_while_training(self, path, *flags, **places):
        """Returns stderr."""
        process = self.start(self.command(*ENDLESS, "--save-every", 0, *flags, **places))
        self.wait_for_step(process, 2)
        os.truncate(path, 0)
        self.assertEqual(process.wait(), 1)
        return process.stderr.read()

    def test_a_corpus_that_is_cut_short_is_named(self):
        write_ids("d.bin", [1, 2, 3] * 9000)
        self.assertRegex(self.cut_while_training("d.bin", data="d.bin"), "d.bin: .*cut short")

    def test_a_model_that_is_cut_short_is_named(self):
        message = self.cut_while_training("m/model.safetensors", "--lora", 1)
        self.assertRegex(message, "model.safetensors: .*cut short")

    def test_interrupts_save(self):
        flags = [*ENDLESS, "--save-every", 0, "--eval-every", 1, "--sample-every", 1]
        flags += ["--sample-tokens", 4]
        command, logged = self.command(*flags), 0
        for number in signal.SIGINT, signal.SIGTERM:
            process = self.start(command)
            self.wait_for_step(process, logged + 2)
            process.send_signal(number)
            self.assertEqual(process.wait(), 128 + number)
            command, logged = RESUME, len(self.log())
            # A step whose evaluation was cut short is saved, and logged by the next process.
            self.assertRegex(process.stderr.read(), f"checkpoint of step ({logged}|{logged + 1});")
            self.call("anelm", "generate", "run", "-p", "the", "--max-tokens", "1")
        self.finish_and_compare(*flags)

    def test_an_interrupt_saves_when_its_pipe_has_closed(self):
        process = self.start(self.command(*ENDLESS, "--save-every", 0, "--eval-every", 1))
        process.stderr.close()
        process.stderr = None
        self.wait_for_step(process, 3)
        process.terminate()
        self.assertEqual(process.wait(), 128 + signal.SIGTERM)
        self.assertTrue(Path("run/model.safetensors").exists())

    def test_a_full_disk(self):
        """It has room for one checkpoint and not for two, and only this test's shell sees it."""
        Path("disk").mkdir()
        mount = "mount -t tmpfs -o size=400k tmpfs disk"
        if subprocess.run(f"unshare -rm {mount}", shell=True, capture_output=True).returncode:
            self.skipTest("cannot mount a tmpfs in a namespace of its own")
        flags = [*ENDLESS, "--save-every", 2]
        train = shlex.join(self.command(*flags, out="disk/run"))
        message = self.stderr_of(
            ["unshare", "-rm", "sh", "-c", f"{mount}; {train}; cp -R disk/run ."]
        )
        self.assertIn("No space left on device", message)
        self.assertIn("checkpoint of step 2;", message)
        self.finish_and_compare(*flags)

    def test_a_limit_on_file_sizes(self):
        """First a checkpoint meets it, then the log."""
        flags = [*ENDLESS, "--eval-every", 0]
        self.train(*flags, "--steps", 2)
        checkpoint = Path("run/checkpoint.anelm").read_bytes()
        limit = len(checkpoint) - 1000
        for save_every, victim in ("1", "checkpoint.anelm"), ("0", "log.jsonl"):
            message = self.stderr_of(
                [*RESUME, "--steps", str(10**9), "--save-every", save_every],
                status=1,
                preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (limit, limit)),
            )
            self.assertIn(f"run/{victim}: cannot write", message)
            self.assertIn("checkpoint of step 2;", message)
            self.assertTrue(Path("run/checkpoint.anelm").read_bytes() == checkpoint)
        self.resume("--steps", 5)
        self.train(*flags, "--steps", 5, out="unbroken")
        self.assert_same_run("unbroken", "run")

    def test_two_trainers_cannot_share_a_folder(self):
        self.wait_for_step(self.start(self.command(*ENDLESS)), 1)
        self.assertIn("another anelm train is using", self.resume(status=1))
        self.assertIn("another anelm train is using", self.train(status=1))


unittest.main()
