# RUN: %python %s
"""A file of a format that anec does not read is named, and so is one that is cut short in use."""

import contextlib
import gzip
import lzma
import os
import pickle
import subprocess
import time
import unittest
import zipfile
from pathlib import Path

from tensors import Tensor, save_npy, save_safetensors
from workshop import Workshop

SOURCE = 'graph main(x: f16[16]) { return y = x * weight("w", f16[16]) }'


class Foreign(Workshop):
    def test_each_command_names_the_format(self):
        with zipfile.ZipFile("model.pt", "w") as archive:
            archive.writestr("model/data.pkl", pickle.dumps({}))
        files = {
            "model.gguf": (b"GGUF\3\0\0\0" + bytes(16), "a GGUF file; use the model"),
            "model.pt": (Path("model.pt").read_bytes(), "such as PyTorch saves; export"),
            "model.bin": (pickle.dumps({"w": 1}, 2), "a Python pickle"),
            "model.tflite": (b"\x1c\0\0\0TFL3" + bytes(16), "a TensorFlow Lite model; convert"),
            "model.mlmodel": (b"\x08\x04\x12\0\xa2\x1f\0", "older kind"),
            "model.gir.gz": (gzip.compress(SOURCE.encode()), "gzip; unpack it first"),
            "model.xz": (lzma.compress(SOURCE.encode()), "xz; unpack it first"),
            "download": (b"<!DOCTYPE html>\n<html></html>", "a web page"),
        }
        causes = {"https://huggingface.co/org/name/tree/main": "'hf download org/name'"}
        for name, (data, causes[name]) in files.items():
            Path(name).write_bytes(data)
        Path("m.gir").write_text(SOURCE)
        for name, cause in causes.items():
            for command in ["anec"], ["anec", "m.gir", "--weights"], ["anert", "run"]:
                with self.subTest(name=name, command=command):
                    message = self.call(*command, name, status=1)
                    self.assertIn(f"{name}: ", message)
                    self.assertIn(cause, message)

    def test_folders(self):
        for file, cause in ("adapters.safetensors", "mlx-lm"), ("model.espresso.net", "older kind"):
            Path(file[:5]).mkdir()
            Path(file[:5], file).touch()
            self.assertIn(cause, self.call("anec", file[:5], status=1))


class CutShort(Workshop):
    def cut_while_waiting(self, command, victim, contents):
        """The command has mapped the victim by the time that it opens the pipe."""
        os.mkfifo("pipe")
        with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process:
            while process.poll() is None:
                with contextlib.suppress(OSError):
                    pipe = os.open("pipe", os.O_WRONLY | os.O_NONBLOCK)
                    os.truncate(victim, 0)
                    os.write(pipe, contents)
                    os.close(pipe)
                    break
                time.sleep(0.001)
            message = process.stderr.read()
        self.assertEqual(process.returncode, 1, message)
        self.assertIn(f"error: {victim}: the file was cut short", message)

    def test_a_checkpoint(self):
        """A second one comes from the pipe."""
        save_safetensors("w.safetensors", {"w": Tensor("f32", [16], [1] * 16)})
        save_safetensors("v.safetensors", {"v": Tensor("f32", [16], [1] * 16)})
        Path("m.gir").write_text(SOURCE)
        command = ["anec", "m.gir", "--weights=w.safetensors", "--weights=pipe", "-o", "out/m.mil"]
        self.cut_while_waiting(command, "w.safetensors", Path("v.safetensors").read_bytes())

    def test_a_blob(self):
        self.compile("""graph main(x: f16[1, 256]) {
            return y = matmul(x, weight("w", f16[256, 256], init=normal(1)))
        }""")
        save_npy("x.npy", Tensor("f16", [1, 256], [1] * 256))
        command = ["anert", "run", "out/m.mil", "--backend=cpu", "--input", "x=pipe"]
        (blob,) = Path("out/weights").iterdir()
        self.cut_while_waiting(command, blob, Path("x.npy").read_bytes())


unittest.main()
