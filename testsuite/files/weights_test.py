# RUN: %python %s
"""Reading checkpoints, and binding weights when compiling and when loading."""

import json
import math
import struct
import subprocess
import unittest
from pathlib import Path

from tensors import Tensor, save_safetensors
from workshop import Workshop

X = Tensor("f16", [16], [1.0] * 16)
SCALE = 'graph main(x: f16[16]) { return y = x * weight("h.0.w", f16[16]) }'
FOLDED = """graph main(x: f16[16]) {
    weights { product = weight("a", f16[2, 16]) * weight("gain", f16[16]) }
    return y = x * product
}"""


def filled(value, shape=(16,), dtype="f32"):
    return Tensor(dtype, list(shape), [value] * math.prod(shape))


def checkpoint(tensors, path="w.safetensors"):
    save_safetensors(path, tensors)
    return "--weights", path


class Checkpoints(Workshop):
    def refusal(self, *flags):
        return self.compile(SCALE, *flags, status=1)

    def test_float_types_and_unit_axes(self):
        for dtype in ("f16", "bf16", "f32", "f64"):
            self.compile(SCALE, *checkpoint({"h.0.w": filled(1.5, (1, 16, 1), dtype)}))
            self.assertEqual(self.run_model(x=X)["y"], [1.5] * 16)

    def test_unaligned_data(self):
        self.compile(SCALE, *checkpoint({"odd": filled(True, (3,), "bool"), "h.0.w": filled(2)}))
        self.assertEqual(self.run_model(x=X)["y"], [2] * 16)

    def test_tensors_that_will_not_do(self):
        cases = [
            ({"transformer.h.0.w": filled(1)}, "did you mean 'transformer.h.0.w'?"),
            ({"h.0.w": filled(1, (4, 4))}, "has shape [4, 4], but the weight is f16[16]"),
            ({"h.0.w": filled(1, dtype="i64")}, "has dtype I64"),
            ({"h.0.w": filled(65536, dtype="bf16")}, "'h.0.w' holds 65536, which overflows fp16"),
            ({"h.0.w": filled(-1e9)}, "overflows fp16"),
            ({"h.0.w": filled(math.nan)}, "'h.0.w' holds NaN"),
        ]
        for tensors, cause in cases:
            message = self.refusal(*checkpoint(tensors))
            self.assertIn("m.gir:1:", message)
            self.assertIn(cause, message)

    def test_minus_infinity_is_a_mask(self):
        self.compile(SCALE, *checkpoint({"h.0.w": filled(-math.inf)}))
        self.assertEqual(self.run_model(x=X, backend="cpu")["y"], [-math.inf] * 16)

    def test_damaged_files(self):
        flags = checkpoint({"h.0.w": filled(1)})
        good = Path(flags[1]).read_bytes()
        cases = [
            (b"", "it is empty"),
            (b"version https://git-lfs.github.com/spec/v1\noid sha256:0\n", "Git LFS pointer"),
            (b"PK\3\4" + bytes(60), "zip archive"),
            (good[:20], "cut off"),
            (good[:-1], "tensor 'h.0.w': the file is cut off"),
            (struct.pack("<Q", 2) + b"{x", "not valid JSON"),
            (good.replace(b"[16]", b"[15]"), "64 bytes do not match dtype F32 and shape [15]"),
        ]
        for data, cause in cases:
            Path(flags[1]).write_bytes(data)
            message = self.refusal(*flags)
            self.assertIn("w.safetensors: ", message)
            self.assertIn(cause, message)

    def test_a_misspelt_weight_with_an_init(self):
        def source(name):
            product = f'weight("gain", f16[16]) * weight("{name}", f16[16], init=ones)'
            return f"graph main(x: f16[16]) {{ return y = x * {product} }}"

        names = ["gain", "fc.weight", "h.1.bias", "model.norm.scale"]
        flags = *checkpoint(dict.fromkeys(names, filled(2))), "-Werror"
        slips = {"fc.wieght": "fc.weight", "fc": "fc.weight", "norm.scale": "model.norm.scale"}
        for name, meant in (slips | {"FC.Weight": "fc.weight", "h_1_bias": "h.1.bias"}).items():
            message = self.compile(source(name), *flags, status=1)
            self.assertIn(
                f"'{name}', so the weight takes its init; did you mean '{meant}'?", message
            )
        for name in "h.2.bias", "h.12.bias", "fc.lora_A", "gains":
            self.compile(source(name), *flags)

    def test_values_that_fp16_loses(self):
        product = 'y = x / (abs(x) + weight("w", f32[16]))'
        for values, cause in (
            ([1e-8] * 16, "all are below"),
            (list(range(4090, 4106)), "above 2048"),
        ):
            flags = *checkpoint({"w": Tensor("f32", [16], values)}), "-Werror"
            source = "graph main(x: f32[16]) { %s\n return y }"
            self.assertIn(cause, self.compile(source % product, *flags, status=1))
            self.compile(source % f"host {{ {product} }}", *flags)
        noise = checkpoint({"w": Tensor("f32", [16], [1e-8, -1e-9] * 8)})
        self.compile(source % product, *noise, "-Werror")

    def test_remarks_list_unused_tensors(self):
        flags = checkpoint({"h.0.w": filled(1), "spare": filled(1), "extra": filled(1)})
        Path("m.gir").write_text(SCALE)
        command = ["anec", "m.gir", "-o", "out/m.mil", *flags]
        self.assertEqual(subprocess.run(command, capture_output=True, text=True).stderr, "")
        said = subprocess.run([*command, "--remarks"], capture_output=True, text=True).stderr
        self.assertIn("2 of the checkpoint's tensors are unused: 'spare', 'extra'", said)

    def test_shards(self):
        Path("hub").mkdir()
        self.assertIn("no safetensors file", self.refusal("--weights", "hub"))
        index = {"weight_map": {"other": "1.safetensors", "h.0.w": "2.safetensors"}}
        Path("hub/model.safetensors.index.json").write_text(json.dumps(index))
        checkpoint({"other": filled(1)}, "hub/1.safetensors")
        self.assertIn("a shard is missing or damaged: hub/2.", self.refusal("--weights", "hub"))
        checkpoint({"h.0.w": filled(4)}, "hub/2.safetensors")
        self.compile(SCALE, "--weights", "hub")
        self.assertEqual(self.run_model(x=X)["y"], [4] * 16)


class Binding(Workshop):
    def test_unbound_until_loaded(self):
        self.compile(SCALE)
        self.assertIn("weight 'h.0.w' has no values", self.run_model(x=X, status=1))
        before = self.snapshot()
        self.assertEqual(self.run_model(*checkpoint({"h.0.w": filled(3)}), x=X)["y"], [3] * 16)
        self.assertEqual(self.snapshot(), before)
        message = self.run_model(*checkpoint({"h.0.v": filled(3)}), x=X, status=1)
        self.assertIn("did you mean 'h.0.v'?", message)

    def test_weights_of_equal_value_stay_apart(self):
        self.compile("""graph main(x: f16[16]) {
            a = weight("a", f16[16], init=ones)
            b = weight("b", f16[16], init=ones)
            return y = x * a, z = x * b, again = x + reshape(a, shape=[1, 16])
        }""")
        self.assertEqual(len(self.manifest()["entries"]), 2)
        results = self.run_model(*checkpoint({"a": filled(5)}), x=X)
        self.assertEqual([results[name][0] for name in ("y", "z", "again")], [5, 1, 6])

    def test_some_of_a_derived_values_weights(self):
        self.compile(FOLDED, *checkpoint({"a": filled(2, (2, 16)), "gain": filled(3)}))
        self.assertEqual(self.run_model(x=X)["y"], [6] * 32)
        self.assertEqual(
            self.run_model(*checkpoint({"a": filled(4, (2, 16))}), x=X)["y"], [12] * 32
        )
        message = self.run_model(*checkpoint({"gain": filled(4)}), x=X, status=1)
        self.assertIn("cannot bind weight 'gain' without 'a'", message)

    def test_init_does_not_stand_in_for_a_checkpoints_values(self):
        source = FOLDED.replace("f16[2, 16]", "f16[2, 16], init=ones")
        self.compile(source, *checkpoint({"gain": filled(3)}))
        self.assertEqual(self.run_model(*checkpoint({"gain": filled(4)}), x=X)["y"], [4] * 32)
        self.compile(source, *checkpoint({"a": filled(2, (2, 16)), "gain": filled(3)}))
        self.run_model(*checkpoint({"gain": filled(4)}), x=X, status=1)

    def test_weight_returned_as_it_is(self):
        self.compile("""graph main(x: f16[16]) {
            return y = x + 1, ids = weight("ids", i32[16]), on = weight("on", bool[16])
        }""")
        flags = checkpoint(
            {"ids": filled(2**24 + 1, dtype="i64"), "on": filled(True, dtype="bool")}
        )
        results = self.run_model(*flags, x=X)
        self.assertEqual((results["ids"], results["on"]), ([2**24 + 1] * 16, [True] * 16))

    def test_long_chain_of_derived_weights(self):
        # Worked out from its start for each link, this chain would pass the limit on work.
        source = """graph main(x: f16[16]) {
            w = weight("w", f32[16])
            for i in 0..2500 {
                weights { w = w + 1 }
                x = minimum(x, cast(w, dtype=f16))
                if i % 500 == 15 { output "w{i}" = w }
            }
            return x
        }"""
        self.compile(source, *checkpoint({"w": filled(1)}))
        for first, flags in ((1, ()), (7, checkpoint({"w": filled(7)}, "new.safetensors"))):
            results = self.run_model(*flags, x=X)
            for i in range(15, 2500, 500):
                self.assertEqual(results[f"w{i}"], [first + i + 1] * 16)

    def test_seeded_values_depend_on_the_name_alone(self):
        self.compile("""graph main(x: f16[16]) {
            return y = x + 1, w = weight("w", f32[4096], init=normal(0.5))
        }""")
        values = self.run_model(x=X)["w"]
        self.assertAlmostEqual(math.sqrt(sum(v * v for v in values) / 4096), 0.5, delta=0.02)
        # Recorded on x86-64 Linux. Every platform, and every later version, must draw the same.
        recorded = [-0.443328857421875, 0.33403778076171875, -0.733612060546875]
        self.assertEqual(values[:2] + values[-1:], recorded)


unittest.main()
