# RUN: %python %s
"""Hub names, against a cache and a client that the test makes."""

import json
import os
import shlex
import shutil
import subprocess
import sys
import unittest
from pathlib import Path

import tiny_models
from workshop import Workshop

CLIENT = """\
import json, os, shutil, sys
json.dump(sys.argv[1:], open("arguments.json", "w"))
print("the client's chatter", sys.stdin.read())
if not os.path.isdir("remote"):
    sys.exit(1)
shutil.copytree("remote", os.environ["HF_HUB_CACHE"], dirs_exist_ok=True)
"""


class Hub(Workshop):
    def publish(self, cache, revision="main", **settings):
        root = Path(cache, "models--owner--name")
        tiny_models.make(root / "snapshots" / "abc123", "gpt2", **settings)
        (root / "refs").mkdir()
        (root / "refs" / revision).write_text("abc123")
        return root / "snapshots" / "abc123"

    def install(self, name):
        Path("client.py").write_text(CLIENT)
        Path("bin").mkdir()
        Path("bin", name).write_text(
            f'#!/bin/sh\nexec {shlex.quote(sys.executable)} client.py "$@"\n'
        )
        Path("bin", name).chmod(0o755)

    def anelm(self, *words, status=0, **variables):
        """Only the test's own client is on PATH."""
        environment = {key: value for key, value in os.environ.items() if "SAN_" in key}
        environment |= {"PATH": os.path.abspath("bin"), **(variables or {"HF_HUB_CACHE": "cache"})}
        command = [shutil.which("anelm"), *words]
        result = subprocess.run(
            command, input="the", capture_output=True, text=True, env=environment
        )
        self.assertEqual(result.returncode, status, result.stderr)
        return result.stderr if status else result.stdout

    def test_places_in_order(self):
        places = [
            ("HF_HUB_CACHE", "a", "a"),
            ("HF_HOME", "~/b", "home/b/hub"),
            ("XDG_CACHE_HOME", "c", "c/huggingface/hub"),
            ("HOME", "home", "home/.cache/huggingface/hub"),
        ]
        for i, (_, _, cache) in enumerate(places):
            self.publish(cache)
            variables = {name: value for name, value, _ in places[i:]}
            self.assertEqual(self.anelm("tokenize", "owner/name", "-", **variables), "257\n")

    def test_revisions(self):
        self.publish("cache", revision="v2")
        for name in ["owner/name@v2", "owner/name@abc123"]:
            self.assertEqual(self.anelm("tokenize", name, "-"), "257\n")
        self.assertIn("--revision v3", self.anelm("tokenize", "owner/name@v3", "-", status=1))

    def test_with_no_client_the_command_is_printed(self):
        message = self.anelm("generate", "owner/name", status=1)
        self.assertIn("hf download owner/name --include config.json", message)
        self.assertIn("--include 'model*.safetensors'", message)

    def test_fetches_what_is_needed_once(self):
        self.install("hf")
        self.publish("remote")
        self.assertEqual(self.anelm("tokenize", "owner/name", "-"), "257\n")
        arguments = json.loads(Path("arguments.json").read_text())
        self.assertEqual(arguments[:3], ["download", "owner/name", "--include"])
        self.assertIn("tokenizer.json", arguments)
        self.assertNotIn("safetensors", " ".join(arguments))
        shutil.rmtree("remote")
        self.assertEqual(self.anelm("tokenize", "owner/name", "-"), "257\n")

    def test_an_old_client_finishes_a_partial_download(self):
        self.install("huggingface-cli")
        self.publish("remote", shards=2)
        (self.publish("cache", shards=2) / "model-00002-of-00002.safetensors").unlink()
        reply = self.anelm(
            "generate", "owner/name", "-n", "1", "--json", "--no-cache", "--backend=cpu"
        )
        self.assertEqual(json.loads(reply)["prompt_tokens"], [257])
        self.assertEqual(json.loads(Path("arguments.json").read_text()).count("--include"), 1)

    def test_failures(self):
        self.install("hf")
        for name in ["./name", "a/b/c", "owner/../name", "two words", "owner/name@"]:
            self.assertIn("no such folder", self.anelm("tokenize", name, "-", status=1))
        self.assertIn("this is a file", self.anelm("tokenize", "client.py", "-", status=1))
        self.assertFalse(Path("arguments.json").exists())
        self.assertIn("failed to fetch", self.anelm("generate", "owner/name", status=1))
        (self.publish("remote") / "model.safetensors").unlink()
        self.assertIn(
            "has no weights in safetensors", self.anelm("generate", "owner/name", status=1)
        )


if __name__ == "__main__":
    unittest.main()
