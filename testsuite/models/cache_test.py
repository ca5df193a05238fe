# RUN: %python %s
"""The disk cache of compiled models, and the temporary folder that stands in for it."""

import json
import os
import shutil
import signal
import subprocess
import unittest
from pathlib import Path

import tiny_models
from model_runs import ModelRuns

PIPES = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}


def entries():
    return sorted(Path("cache").iterdir())


def give_a_later_format(path):
    path.write_text(json.dumps(json.loads(path.read_text()) | {"format": 2}))


class Cache(ModelRuns):
    def setUp(self):
        super().setUp()
        self.config, self.weights = tiny_models.make("m", "llama", num_hidden_layers=1)

    def start_chat(self, *flags):
        """Returns when the model has been loaded."""
        command = ["anelm", "chat", "m", "--backend=cpu", "--template=plain", "-n1", *flags]
        chat = self.enter(subprocess.Popen(command, **PIPES))
        self.assertIn(b"back end cpu", chat.stderr.readline())
        return chat

    def enter(self, process):
        self.addCleanup(process.__exit__, None, None, None)
        return process

    def test_a_long_context_is_tiled_for_the_engine_alone(self):
        tiny_models.save("m", self.config | {"max_position_embeddings": 32768}, self.weights)
        expected = self.generate()["tokens"]
        for backend in "cpu", "sim":
            reply = self.generate("--ctx", 32768, "--backend", backend, "-n", 1)
            self.assertEqual((reply["tokens"], reply["compiled"]), (expected[:1], True))

    def test_contexts_share_one_entry(self):
        tiny_models.save("m", self.config | {"max_position_embeddings": 32768}, self.weights)
        compiled = [self.generate("--ctx", size)["compiled"] for size in [512, 2048, 16384]]
        self.assertEqual((compiled, len(entries())), ([True, False, False], 1))

    def test_list_and_clear(self):
        self.assertRegex(self.call("anelm", "cache", "list"), r"^0 entries, 0.0 MiB, in .*cache\n$")
        first, second = self.generate(), self.generate("--backend", "sim", "--ctx", 64)
        self.assertEqual([first["compiled"], second["compiled"]], [True, False])
        self.assertRegex(self.call("anelm", "cache", "list"), r"  128  /.*/m\n1 entry, ")
        Path("cache/notes.txt").touch()
        self.assertIn("removed 1 entry", self.call("anelm", "cache", "clear"))
        self.assertEqual(entries(), [Path("cache/notes.txt")])
        self.assertTrue(self.generate()["compiled"])

    def test_a_changed_model_replaces_its_entry(self):
        replies = [self.generate()]
        file = Path("m/model.safetensors")
        before = file.stat()
        tiny_models.make("m", "llama", num_hidden_layers=1, seed=1)
        os.utime(file, ns=(before.st_atime_ns, before.st_mtime_ns))
        replies.append(self.generate())
        Path("m/config.json").write_text(json.dumps(self.config | {"rms_norm_eps": 1}))
        replies.append(self.generate())
        self.assertEqual([reply["compiled"] for reply in replies], [True] * 3)
        self.assertEqual(len({reply["activation_peak"] for reply in replies}), 3)
        self.assertEqual(len(entries()), 1)

    def test_the_entry_of_a_deleted_model_goes(self):
        for name in ["kept", "deleted"]:
            tiny_models.save(name, self.config, self.weights)
            self.generate(model=name)
        shutil.rmtree("deleted")
        self.generate()
        self.assertEqual(len(entries()), 2)
        self.assertFalse(self.generate(model="kept")["compiled"])

    def test_a_damaged_entry_is_compiled_again(self):
        expected = self.generate()["tokens"]
        for pattern, damage in [
            ("*.bin", lambda path: os.truncate(path, 100)),
            ("*.bin", lambda path: path.write_bytes(path.read_bytes()[:-999] + bytes(999))),
            ("step-128.mil", Path.unlink),
            ("head.json", lambda path: path.write_text("{")),
            ("entry.json", lambda path: path.write_text("[]")),
            ("entry.json", Path.unlink),
            ("entry.json", give_a_later_format),
        ]:
            (path,) = Path("cache").rglob(pattern)
            damage(path)
            self.assertIn("(unfinished or damaged)", self.call("anelm", "cache", "list"))
            reply = self.generate()
            self.assertEqual((reply["compiled"], reply["tokens"]), (True, expected))

    def test_damage_that_leaves_no_trace_costs_one_run(self):
        self.generate()
        (path,) = Path("cache").rglob("cpu-step-128.mil")
        before = path.stat()
        path.write_bytes(bytes(before.st_size))
        os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))
        self.assertIn("the next run will compile afresh", self.refusal())
        self.assertTrue(self.generate()["compiled"])

    def test_processes_that_start_together_compile_once(self):
        processes = [self.enter(subprocess.Popen(self.command(), **PIPES)) for _ in range(4)]
        replies = [json.loads(process.communicate()[0]) for process in processes]
        self.assertEqual(sum(reply["compiled"] for reply in replies), 1)
        self.assertEqual(len({str(reply["tokens"]) for reply in replies}), 1)

    def test_an_entry_in_use_is_shared_and_kept(self):
        chat = self.start_chat()
        self.assertFalse(self.generate()["compiled"])
        self.assertIn("kept 1 entry", self.call("anelm", "cache", "clear"))
        chat.communicate(b"hello\n")
        self.assertEqual(chat.returncode, 0)

    def test_a_cache_that_cannot_be_used_is_a_warning(self):
        Path("cache").touch()
        self.assertTrue(self.generate()["compiled"])
        self.assertIn("warning: compiling without the cache", self.stderr)
        self.assertEqual(os.listdir("tmp"), [])

    def test_a_full_disk_is_a_warning(self):
        self.require("unshare")
        os.mkdir("cache")
        script = 'mount -t tmpfs -o size=16k tmpfs cache && "$@" && ls cache'
        on_a_small_disk = ["unshare", "-rm", "sh", "-c", script, "sh"]
        if subprocess.run([*on_a_small_disk, "true"], capture_output=True).returncode:
            self.skipTest("this user may not mount a tmpfs")
        (reply,) = self.lines([*on_a_small_disk, *self.command()])
        self.assertRegex(self.stderr, "warning: compiling without the cache: .*No space")
        self.assertEqual(reply["tokens"], self.generate()["tokens"])

    def test_no_cache_leaves_nothing_however_it_ends(self):
        self.generate("--no-cache")
        self.assertEqual(sorted(os.listdir()) + os.listdir("tmp"), ["m", "tmp"])
        chat = self.start_chat("--no-cache")
        self.assertEqual(len(os.listdir("tmp")), 1)
        chat.send_signal(signal.SIGKILL)
        chat.communicate()  # What removes the folder holds these pipes until it is done.
        self.assertEqual(os.listdir("tmp"), [])


if __name__ == "__main__":
    unittest.main()
