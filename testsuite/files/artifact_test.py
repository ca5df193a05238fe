# RUN: %python %s
"""What a compile writes, replaces and leaves alone, and how damage to its files is reported."""

import fcntl
import json
import shutil
import struct
import unittest
from pathlib import Path

from tensors import Tensor, save_safetensors
from workshop import Workshop

X = Tensor("f16", [16], [1.0] * 16)


def scale(init="init=ones"):
    return f'graph main(x: f16[16]) {{ return y = x * weight("w", f16[16], {init}) }}'


def blobs():
    return sorted(Path("out/weights").iterdir())


class Writing(Workshop):
    def test_records_follow_apples_layout(self):
        sizes = {"a": 13, "b": 33, "c": 10}
        inputs = ", ".join(f"{name}: f16[{size}]" for name, size in sizes.items())
        sums = (f"y{n} = {n} + const({list(range(s))}, f16[{s}])" for n, s in sizes.items())
        self.compile(f"graph main({inputs}) {{ return {', '.join(sums)} }}")
        data = blobs()[0].read_bytes()
        self.assertEqual(struct.unpack_from("<II", data), (3, 2))
        for offset, size in zip((64, 192, 384), sizes.values()):
            record = struct.unpack_from("<IIQQ", data, offset)
            self.assertEqual(record, (0xDEADBEEF, 1, 2 * size, offset + 64))
            self.assertEqual(struct.unpack_from(f"<{size}e", data, offset + 64), (*range(size),))
            self.assertIn(f"offset = uint64({offset})", Path("out/m.mil").read_text())
        self.assertEqual(len(data), 468)

    def test_same_bytes_every_time_and_on_stdout(self):
        self.compile(scale("init=normal(1)"), output="out/model.mil")
        self.compile(scale("init=normal(1)"), output="other/deep/model.mil")
        self.assertEqual(self.snapshot(), self.snapshot("other/deep"))
        self.assertEqual(self.call("anec", "m.gir", "-o", "-"), Path("out/model.mil").read_text())

    def test_failure_changes_nothing(self):
        save_safetensors("big.safetensors", {"w": Tensor("f32", [16], [1e6] * 16)})
        self.compile(scale(), "--weights", "big.safetensors", output="new/deep/m.mil", status=1)
        self.assertFalse(Path("new").exists())
        self.compile(scale())
        before = self.snapshot()
        self.compile(scale(), "--weights", "big.safetensors", status=1)
        self.assertEqual(self.snapshot(), before)

    def test_replaced_blob_goes_unless_another_model_uses_it(self):
        self.compile(scale())
        Path("out/weights/mine.bin").write_text("not the compiler's")
        self.compile(scale("init=zeros"))
        self.assertEqual(len(blobs()), 2)
        shutil.copy("out/m.mil", "out/copy.mil")
        shutil.copy("out/m.json", "out/copy.json")
        self.compile(scale())
        self.assertEqual(len(blobs()), 3)
        self.assertEqual(self.run_model(model="out/copy.mil", x=X)["y"], [0] * 16)
        self.assertEqual(self.run_model(x=X)["y"], [1] * 16)

    def test_temporaries_go_once_their_writer_is_gone(self):
        self.compile(scale())
        dead, busy = (Path(f"out/weights/.anec-tmp-{2**31 - 1}-{i}") for i in range(2))
        dead.touch()
        with busy.open("w") as file:
            fcntl.flock(file, fcntl.LOCK_EX)
            self.compile(scale())
        self.assertEqual((dead.exists(), busy.exists()), (False, True))

    def test_odd_output_names(self):
        for name in ('my "model".mil', "modèle\\1.mil", "no-suffix", ".mil"):
            self.compile(scale(), output=f"out/{name}")
            self.assertEqual(self.run_model(model=f"out/{name}", x=X)["y"], [1] * 16)

    def test_files_in_the_way(self):
        baseline = '{\n  "format": 1,\n  "backend": "cpu"\n}'
        for text in '{"n_layer": 12}', baseline, '[{"text": "a record"}]':
            Path("config.json").write_text(text)
            self.assertIn("config.json", self.compile(scale(), output="config.mil", status=1))
            self.assertEqual(Path("config.json").read_text(), text)
        Path("out/m.json").mkdir(parents=True)
        self.assertIn("out/m.json: cannot write", self.compile(scale(), status=1))
        self.assertEqual(list(Path("out").iterdir()), [Path("out/m.json")])

    def test_identical_kernels_share_a_function(self):
        self.compile("""graph main(x: f16[16]) {
            for i in 0..3 {
                kernel layer { x = relu(x) * 2 }
            }
            kernel last { x = relu(x) * 3 }
            return y = x
        }""")
        functions = [program["function"] for program in self.manifest()["programs"]]
        self.assertEqual((len(functions), len(set(functions))), (4, 2))
        self.assertEqual(Path("out/m.mil").read_text().count("func "), 2)
        self.assertEqual(self.run_model(x=X)["y"], [24] * 16)

    def test_ports_carry_the_callers_names(self):
        self.compile("graph main(x: f16[16]) { return both = concat(x + 1, x + 2, axis=0) }")
        (program,) = self.manifest()["programs"]
        ports = [(port["port"], port["value"]) for port in program["inputs"] + program["outputs"]]
        self.assertEqual(ports, [("i000", "x"), ("o000", "both"), ("o001", "both")])


class Formats(Workshop):
    SIZED = "param S = 1\n" + scale("init=normal(1)").replace("x: f16[16]", "x: f16[S, 16]")

    def test_sizes_share_one_copy_of_the_weights(self):
        self.compile(self.SIZED)
        row = self.run_model(x=Tensor("f16", [1, 16], [1] * 16))["y"]
        before = [blob.read_bytes() for blob in blobs()]
        self.compile(self.SIZED, "--sizes", "S=3,1,2")
        self.assertEqual([blob.read_bytes() for blob in blobs()], before)
        self.assertEqual([size["size"] for size in self.manifest()["sizes"]], ["S=3", "S=1", "S=2"])
        for size in 1, 2, 3:
            x = Tensor("f16", [size, 16], [1] * 16 * size)
            self.assertEqual(self.run_model(x=x)["y"], row * size)
        self.compile("graph main(x: f16[16]) { return y = -x }")
        self.assertEqual(sorted(self.snapshot()), ["m.json", "m.mil"])

    def test_format_2_only_where_it_is_needed(self):
        state = (
            'graph main(x: f16[4]) { output "s" = input("s", f16[4], state=true) + x\n return x }'
        )
        derived = """graph main(x: f16[1, 1, 4, 4]) {
            w = weight("w", f16[1, 1, 4, 4], init=ones)
            weights { v = DERIVED }
            return y = x * v
        }"""
        for source, flags, expected in [
            (self.SIZED, [], 1),
            (self.SIZED, ["--sizes", "S=1,2"], 2),
            (state, [], 2),
            (derived.replace("DERIVED", "sdpa(w, w, w)"), [], 1),
            (derived.replace("DERIVED", "sdpa(w, w, w, scale=2)"), [], 2),
        ]:
            self.compile(source, *flags)
            self.assertEqual(self.manifest()["format"], expected, source)

    def test_damaged_sizes_and_states(self):
        self.compile(self.SIZED, "--sizes", "S=1,2")
        good = Path("out/m.json").read_text()
        for edit, cause in [
            (lambda sizes: sizes.clear(), "'sizes' is empty"),
            (lambda sizes: sizes[1].update(mil_digest="0" * 32), "sizes[1]: its digest"),
            (lambda sizes: sizes[1]["inputs"][0].update(state=True), "needs an output of its name"),
        ]:
            manifest = json.loads(good)
            edit(manifest["sizes"])
            Path("out/m.json").write_text(json.dumps(manifest))
            self.assertIn(cause, self.run_model(x=X, status=1))


class Damage(Workshop):
    def setUp(self):
        super().setUp()
        self.compile(scale())

    def test_blob(self):
        (blob,) = blobs()
        good = blob.read_bytes()
        for data, cause in (
            (good[:-1], "cut off"),
            (good[:68] + b"\2" + good[69:], "dtype code 2"),
        ):
            blob.write_bytes(data)
            message = self.run_model(x=X, status=1)
            for part in (blob.name, "'w'", cause):
                self.assertIn(part, message)
        blob.unlink()
        self.assertIn(f"{blob.name}: cannot open", self.run_model(x=X, status=1))

    def test_files_of_two_compiles(self):
        old = Path("out/m.json").read_text()
        self.compile(scale("init=zeros"))
        Path("out/m.json").write_text(old)
        self.assertIn("different compiles", self.run_model(x=X, status=1))

    def test_manifest_fields(self):
        good = Path("out/m.json").read_text()
        cases = [
            (["format"], 3, "format 3, which is newer"),
            (["programs", 0, "device"], "gpu", "programs[0]: 'device' is 'gpu'"),
            (["programs", 0, "inputs", 0, "width"], 8, "cannot carry f16[16]"),
            (["programs", 0, "inputs", 0, "tensor"], 1, "tensor 1 is read before it is set"),
            (["programs", 0, "outputs", 0, "tensor"], 9, "'tensor' is 9, in a list of 2"),
            (["schedule"], [], "never sets tensor 1"),
            (["tensors", 0, "shape"], [-1], "tensors[0]"),
            (["blobs", 0, "path"], "../w.bin", "must stay inside the model's folder"),
            (["entries", 0, "offset"], 128, "reaches past the end"),
            (["derivation", 0, "op"], "wait", "no op named 'wait'"),
            (["weights"], [], "'weights' lacks 'w'"),
        ]
        for keys, value, cause in cases:
            parent = manifest = json.loads(good)
            for key in keys[:-1]:
                parent = parent[key]
            parent[keys[-1]] = value
            Path("out/m.json").write_text(json.dumps(manifest))
            message = self.run_model(x=X, status=1)
            self.assertIn("out/m.json", message)
            self.assertIn(cause, message)
        Path("out/m.json").write_text(good[:100])
        self.assertIn("invalid JSON", self.run_model(x=X, status=1))


unittest.main()
