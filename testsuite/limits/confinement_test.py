# RUN: %python %s
"""The name of a blob or a shard cannot lead out of its model's folder."""

import json
import os
import shutil
import unittest
from pathlib import Path

import tensors
from workshop import Workshop

SOURCE = 'graph main(x: f16[1, 4, 1, 4]) { return y = conv(x, weight("w", f16[4, 4])) }'


class Confinement(Workshop):
    def setUp(self):
        super().setUp()
        Path("model").mkdir()
        tensors.save_safetensors("away.safetensors", {"w": tensors.Tensor("f32", [4, 4], [1] * 16)})

    def compile_shard(self, name, status):
        index = {"weight_map": {"w": name}}
        Path("model/model.safetensors.index.json").write_text(json.dumps(index))
        return self.compile(SOURCE, "--weights", "model", status=status)

    def test_shard_names(self):
        Path("model/inner").mkdir()
        ways = ["../", "inner/../../", f"{os.getcwd()}/"]
        for name in (way + "away.safetensors" for way in ways):
            self.assertIn("model.safetensors.index.json", self.compile_shard(name, status=1))

    def test_linked_shards(self):
        os.symlink("../away.safetensors", "model/1.safetensors")
        self.assertIn("leads out of the model's folder", self.compile_shard("1.safetensors", 1))
        os.mkfifo("model/2.safetensors")
        self.assertIn("a device or a pipe", self.compile_shard("2.safetensors", 1))
        shutil.copy("away.safetensors", "model/copy")
        os.symlink("copy", "model/3.safetensors")
        self.compile_shard("3.safetensors", 0)

    def test_the_links_of_a_hub_cache(self):
        snapshot, blobs = Path("models--a--b/snapshots/1"), Path("models--a--b/blobs")
        snapshot.mkdir(parents=True)
        blobs.mkdir()
        shutil.copy("away.safetensors", blobs / "shard")
        (blobs / "index").write_text(json.dumps({"weight_map": {"w": "1.safetensors"}}))
        (snapshot / "1.safetensors").symlink_to("../../blobs/shard")
        (snapshot / "model.safetensors.index.json").symlink_to("../../blobs/index")
        self.compile(SOURCE, "--weights", snapshot)

    def move_the_blob_away(self):
        self.compile(SOURCE, "--weights", "away.safetensors")
        (blob,) = Path("out/weights").iterdir()
        blob.rename("away.bin")
        return blob

    def check_refused(self, cause):
        self.assertIn(cause, self.run_model("--random", status=1))
        Path("out/m.json").unlink(missing_ok=True)
        self.assertIn(cause, self.run_model("--random", status=1))
        self.assertIn(cause, self.call("anec", "out/m.mil", "-o", "fixed/m.mil", status=1))

    def test_a_linked_blob(self):
        self.move_the_blob_away().symlink_to("../../away.bin")
        self.check_refused("leads out of the model's folder")

    def test_a_blob_in_the_manifest(self):
        name = str(self.move_the_blob_away().relative_to("out"))
        manifest = Path("out/m.json").read_text()
        for way in "../away.bin", os.path.abspath("away.bin"):
            Path("out/m.json").write_text(manifest.replace(name, way))
            self.assertRegex(self.run_model("--random", status=1), "m.json.*folder")

    def test_a_blob_in_the_text(self):
        name = f"@model_path/{self.move_the_blob_away().relative_to('out')}"
        text = Path("out/m.mil").read_text()
        Path("out/m.json").unlink()
        for way in "@model_path/../away.bin", os.path.abspath("away.bin"):
            Path("out/m.mil").write_text(text.replace(name, way))
            self.check_refused("away.bin")


unittest.main()
