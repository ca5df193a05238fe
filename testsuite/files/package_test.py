# RUN: %python %s
"""Writing and reading .mlpackage. oracle/test_package.py has coremltools judge the same files."""

import json
import os
import resource
import shutil
import struct
import subprocess
import sys
import unittest
from pathlib import Path

import packages
from packages import array, block, feature, field, find, op, tensor_type, texts, value
from tensors import Tensor, save_safetensors
from workshop import Workshop

OUT = "out/m.mlpackage"
SCALE = 'graph main(x: f16[16]) { return y = x * weight("w", f16[16], init=normal(1)) }'
PAIR = tensor_type("fp16", [2])


class Packages(Workshop):
    def export(self, source, *flags, status=0):
        result = self.compile(source, *flags, output=OUT, status=status)
        return result if status else Path(OUT, packages.MODEL).read_bytes()

    def results(self, model=OUT, **inputs):
        shutil.rmtree("results", ignore_errors=True)
        return self.run_model(model=model, backend="cpu", **inputs)

    def ports(self, model, number):
        """The name, type and packed shape of each input (1) or output (10)."""
        return [
            (*texts(item, 1), *find(item, 3, 5, 2), list(*find(item, 3, 5, 1)))
            for item in find(model, 2, number)
        ]


class Writing(Packages):
    def test_the_callers_signature(self):
        model = self.export("""graph main(x: f32[2, 3], relu_1: f16[5]) {
            kernel one { a = relu(x) }
            host between { b = a * 2 }
            kernel two { c = concat(b, a, axis=1) }
            return c, relu_2 = relu(relu_1), again = c, same = x, fixed = const([1, 2], i32[2])
        }""")
        f16, f32, i32 = packages.FLOAT16, packages.FLOAT32, packages.INT32
        self.assertEqual(self.ports(model, 1), [("x", f32, [2, 3]), ("relu_1", f16, [5])])
        outputs = [("c", f32, [2, 6]), ("relu_2", f16, [5]), ("again", f32, [2, 6])]
        outputs += [("same", f32, [2, 3]), ("fixed", i32, [2])]
        self.assertEqual(self.ports(model, 10), outputs)
        self.assertEqual(texts(model, 502, 2, 1), ["main"])
        x, other = [1, -2, 3, 4, 5, -6], [1, -1, 2, -2, 3]
        c = [2, 0, 6, 1, 0, 3, 8, 10, 0, 4, 5, 0]
        self.assertEqual(
            self.results(x=Tensor("f32", [2, 3], x), relu_1=Tensor("f16", [5], other)),
            {"c": c, "again": c, "same": x, "relu_2": [1, 0, 2, 0, 3], "fixed": [1, 2]},
        )

    def test_scalars_and_bools_come_as_arrays(self):
        model = self.export("""graph main(n: i32[], keep: bool[2]) {
            host h { m = n + 1
                     big = select(keep, const([5, 6], i32[2]), m) > 5 }
            return m, big
        }""")
        i32 = packages.INT32
        self.assertEqual(self.ports(model, 1), [("n", i32, [1]), ("keep", i32, [2])])
        self.assertEqual(self.ports(model, 10), [("m", i32, [1]), ("big", i32, [2])])
        found = self.results(n=Tensor("i32", [1], [8]), keep=Tensor("i32", [2], [1, 0]))
        self.assertEqual(found, {"m": [9], "big": [0, 1]})

    def test_names_that_core_ml_refuses(self):
        source = """graph main(a_b: f16[2]) {
            output "state" = input("a.b", f16[2]) + input("0", f16[2]) + a_b
        }"""
        model = self.export(source)
        self.assertEqual([name for name, *_ in self.ports(model, 1)], ["a_b", "a_b_", "var_0"])
        self.assertEqual(texts(model, 2, 10, 1), ["state_"])
        self.assertIn("'a.b' is called 'a_b_'", self.export(source, "-Werror", status=1))

    def test_host_blocks_keep_fp32(self):
        model = self.export("""graph main(ids: i32[2]) {
            host h { x = gather(weight("t", f16[8, 2], init=ones), ids)
                     y = (x + 4096) - x * 4096 + cast(cast(x, dtype=f32) + 2048, dtype=f16) * 0.5 }
            return y
        }""")
        ops = packages.operations(model)
        self.assertEqual({t for kind, t, _ in ops if kind in ("add", "sub", "mul")}, {"fp32"})
        self.assertEqual([t for kind, t, _ in ops if kind == "gather"], ["fp16"])
        self.assertEqual(self.results(ids=Tensor("i32", [2], [0, 7]))["y"], [1025] * 4)

    def test_oldest_specification_that_will_do(self):
        self.assertEqual(find(self.export(SCALE), 1), [7])
        for opset, version in ("ios16", 7), ("ios17", 8), ("ios18", 9):
            model = self.export(SCALE, "--opset", opset)
            self.assertEqual(find(model, 1), [version])
            self.assertEqual(texts(model, 502, 2, 2, 2), [f"CoreML{version - 1}"])

    def test_parameters_that_core_ml_needs(self):
        source = """graph main(x: f16[1, 2, 4, 4], ids: i32[2]) {
            return y = gather(conv(x, weight("w", f16[2, 2, 3, 3], init=ones)), ids, axis=1)
        }"""
        ops = packages.operations(self.export(source, "--opset", "ios17"))
        parameters = {kind: names for kind, _, names in ops}
        self.assertIn("pad", parameters["conv"])
        self.assertIn("validate_indices", parameters["gather"])

    def test_integer_weights_before_ios18(self):
        save_safetensors("w.safetensors", {"w": Tensor("i32", [12], range(100000, 100012))})
        source = 'graph main(x: i32[12]) { host h { y = x + weight("w", i32[12]) }\n return y }'
        for opset, size in ("ios16", 64), ("ios18", 64 + 64 + 48):
            self.export(source, "--opset", opset, "--weights", "w.safetensors")
            self.assertEqual(Path(OUT, packages.WEIGHTS).stat().st_size, size)
            found = self.results(x=Tensor("i32", [12], [1] * 12))
            self.assertEqual(found["y"], list(range(100001, 100013)))

    def test_states(self):
        source = """graph main(x: T[4]) {
            total = input("total", T[4], state=true) + x
            output "total" = total
            return y = total * 2
        }"""
        model = self.export(source.replace("T", "f16"))
        self.assertEqual(find(model, 1), [9])
        names = [texts(model, 2, number, 1) for number in (1, 13, 10)]
        self.assertEqual(names, [["x"], ["total"], ["y"]])
        kinds = [kind for kind, *_ in packages.operations(model) if kind.endswith("_state")]
        self.assertEqual(kinds, ["read_state", "write_state"])
        self.assertEqual(self.results(x=Tensor("f16", [4], [1, 2, 3, 4]))["y"], [2, 4, 6, 8])
        self.assertIn("a state in fp16", self.export(source.replace("T", "f32"), status=1))
        message = self.export(source.replace("T", "f16"), "--opset", "ios17", status=1)
        self.assertIn("ios18", message)

    def test_sizes_are_functions_over_one_copy_of_the_weights(self):
        source = "param S = 1\n" + SCALE.replace("x: f16[16]", "x: f16[S, 16]")
        self.export(source)
        weights = Path(OUT, packages.WEIGHTS).read_bytes()
        model = self.export(source, "--sizes", "S=8,2")
        self.assertEqual(Path(OUT, packages.WEIGHTS).read_bytes(), weights)
        self.assertEqual(texts(model, 2, 20, 1), ["S_8", "S_2"])
        self.assertEqual((texts(model, 2, 21), find(model, 2, 1)), (["S_8"], []))
        self.assertEqual(len(self.results(x=Tensor("f16", [8, 16], [1] * 128))["y"]), 128)
        again = "anec", OUT, "-o", "again.mlpackage", "-Werror"
        self.assertIn("only the default, 'S_8', is read", self.call(*again, status=1))
        self.call(*again, "--graph", "S_2")

    def test_no_ports_but_the_callers(self):
        self.assertIn("is for an artifact", self.export(SCALE, "--weight-inputs", "w", status=1))
        self.compile(SCALE)
        self.assertIn("is an artifact", self.call("anec", "out/m.mil", "-o", OUT, status=1))
        self.assertFalse(Path(OUT).exists())

    def test_what_core_ml_cannot_load(self):
        source = """graph main(x: f32[64]) {
            host h { y = cumsum(reshape(x, shape=[2, 2, 2, 2, 2, 2]), axis=3) }
            return y
        }"""
        self.assertRegex(self.export(source, status=1), "m.gir:.*5 axes")
        unbound = SCALE.replace(", init=normal(1)", "")
        self.assertIn("weight 'w' has no values", self.export(unbound, status=1))
        self.assertFalse(Path("out").exists())

    def test_weights_that_come_at_run_time(self):
        source = """graph main(x: f16[1, 1, 5, 5], w: f16[1, 1, 2, 2]) {
            host h { y = OP }
            return y
        }"""
        transposed = source.replace("OP", "conv_transpose(x, w, strides=[2, 2])")
        self.assertEqual(find(self.export(transposed), 1), [8])
        message = self.export(transposed, "--opset", "ios16", status=1)
        self.assertRegex(message, "m.gir:2:.*'weight'.*a constant before ios17")
        dilated = source.replace("OP", "conv(x, w, dilations=[2, 2])")
        self.assertIn("since it has dilations", self.export(dilated, status=1))

    def test_same_bytes_and_nothing_left_over(self):
        self.export(SCALE)
        first = self.snapshot()
        Path(OUT, "stray").touch()
        Path(f"out/.anec-tmp-{2**31 - 1}-0/Data").mkdir(parents=True)
        self.compile(SCALE, output=OUT + "/")
        self.assertEqual((self.snapshot(), os.listdir("out")), (first, ["m.mlpackage"]))

    def test_failure_leaves_the_old_package(self):
        self.export(SCALE)
        before = self.snapshot()
        save_safetensors("big.safetensors", {"w": Tensor("f32", [16], [1e6] * 16)})
        self.assertIn("overflows", self.export(SCALE, "--weights", "big.safetensors", status=1))
        Path("m.gir").write_text(SCALE.replace("16]", "4096]"))
        full = f"trap '' XFSZ; ulimit -f 4; anec m.gir -o {OUT}"
        message = self.call("bash", "-c", full, status=1)
        self.assertIn(f"{OUT}/{packages.WEIGHTS}: cannot write", message)
        self.assertEqual((self.snapshot(), os.listdir("out")), (before, ["m.mlpackage"]))

    def test_only_a_package_is_replaced(self):
        Path(OUT).mkdir(parents=True)
        Path(OUT, "thesis.tex").write_text("mine")
        self.assertIn("which is not one", self.export(SCALE, status=1))
        self.assertEqual(self.snapshot(), {"m.mlpackage/thesis.tex": b"mine"})


def adding(constant, **more):
    ops = [op("add", {"y": PAIR}, x="x", y=constant)]
    return packages.model({"x": PAIR}, ops, ["y"], **more)


class Reading(Packages):
    def refusal(self, model, **more):
        """Under a cap on time, and in the release build on memory."""

        def cap():
            resource.setrlimit(resource.RLIMIT_CPU, (10, 10))
            if sys.platform == "linux" and "/build/bin/" in shutil.which("anec"):
                resource.setrlimit(resource.RLIMIT_AS, (2 << 30, 2 << 30))

        command = ["anec", packages.save("in.mlpackage", model, **more), "-o", "out/m.mil"]
        result = subprocess.run(command, capture_output=True, text=True, preexec_fn=cap)
        self.assertEqual(result.returncode, 1, result.stderr)
        self.assertIn("in.mlpackage", result.stderr)
        return result.stderr

    def test_an_immediate_in_bytes(self):
        model = packages.save("in.mlpackage", adding(value("fp16", [2], b"\x00\x3c\x00\xc0")))
        self.assertEqual(self.results(model, x=Tensor("f16", [2], [0, 0]))["y"], [1, -2])

    def test_default_shapes(self):
        flexible = tensor_type("fp32", [1, None])
        listed = field(21, field(1, field(1, 1, 5), field(1, 1, 7)))
        ranged = field(31, field(1, field(1, 1), field(1, 4) + field(2, 9)))
        for shape, more, size in ([1, 7], listed, 7), ([], listed, 5), ([], ranged, 4):
            description = field(1, feature("x", array(shape, more=more)))
            ops = [op("relu", {"y": flexible}, x="x")]
            packages.save("in.mlpackage", packages.model({"x": flexible}, ops, ["y"], description))
            self.call("anec", "in.mlpackage", "-o", "out/m.mil")
            self.assertEqual(self.manifest()["outputs"][0]["shape"], [1, size])

    def test_a_repaired_classifier_keeps_its_description(self):
        source = packages.classifier()
        self.call("anec", packages.save("in.mlpackage", source), "-o", OUT)
        model = Path(OUT, packages.MODEL).read_bytes()
        for path in [(1, 2), (1, 3, 4, 3), (1, 3, 4, 1), (10, 1), (10, 3), (11,), (12,), (100, 3)]:
            self.assertEqual(find(model, 2, *path), find(source, 2, *path), path)
        self.assertEqual(texts(model, 2, 100, 100, 1), ["generator", "trained"])
        self.assertEqual(texts(model, 502, 2, 2, 3, 2, 2), ["colour", "odds"])
        classify = find(model, 502, 2, 2, 3, 2, 3)[-1]
        self.assertEqual(texts(classify, 2, 2, 1, 2, 3, 3, 1, 3, 1, 4, 1), ["red", "green", "blue"])
        for package in "in.mlpackage", OUT:
            found = self.results(package, photo=Tensor("f32", [1, 3, 2, 2], range(12)))
            self.assertEqual(found, {"odds": [6, 22, 38]})

    def test_damage(self):
        good = adding(value("fp16", [2], bytes(4)))
        for model, cause in [
            (b"", "holds no ML Program"),
            (good[:-9], "damaged or cut off"),
            (b"version https://git-lfs.github.com/spec/v1\n", "Git LFS pointer"),
            (field(1, 4) + field(500, b""), "neural network of the older kind"),
            (field(1, 4) + field(202, b""), "pipeline"),
            (
                adding(value("fp16", [2], bytes(6))),
                "op 'y' (add): a constant of type tensor<fp16, [2]> has 3",
            ),
            (adding(value("fp16", [1 << 31, 4], bytes(4))), "has 2 elements"),
            (adding('x"); evil('), "is not a name that MIL allows"),
            (adding("nothing"), "'nothing'"),
            (adding("x", opset="Next"), "'Next' is not an opset"),
        ]:
            self.assertIn(cause, self.refusal(model))

    def test_depth(self):
        inner, nested = block([], ["x"]), PAIR
        for _ in range(3000):
            inner = block([op("cond", {"y": PAIR}, [inner], pred="x")], ["y"])
            nested = field(5, field(1, nested))
        deep = [op("cond", {"y": PAIR}, [inner], pred="x")]
        self.assertIn("more than 32 deep", self.refusal(packages.model({"x": PAIR}, deep, ["y"])))
        self.assertIn("more than 32 deep", self.refusal(packages.model({"x": nested}, [], ["x"])))

    def test_a_message_in_many_pieces(self):
        """Protobuf merges them, which copies all that came before each time."""
        self.refusal(field(2, field(1, b"")) * 500_000)

    def test_no_path_leaves_the_package(self):
        image = struct.pack("<II56xIIQQ40x2e", 1, 2, 0xDEADBEEF, 1, 4, 128, 1, 2)
        Path("outside.bin").write_bytes(image)
        Path("outside.mlmodel").write_bytes(adding("x"))
        for path in "../../outside.mlmodel", os.path.abspath("outside.mlmodel"):
            self.assertIn("must stay inside", self.refusal(adding("x"), model_path=path))
        os.symlink("../../outside.mlmodel", "in.mlpackage/Data/link")
        self.assertIn("leads out", self.refusal(adding("x"), model_path="link"))
        climbing = packages.blob("fp16", [2], "@model_path/../../../outside.bin")
        self.assertIn("must stay inside", self.refusal(adding(climbing)))
        os.symlink(os.path.abspath("outside.bin"), Path("in.mlpackage", packages.WEIGHTS))
        self.assertIn("leads out", self.refusal(adding(packages.blob("fp16", [2]))))

    def test_manifest(self):
        packages.save("in.mlpackage", adding("x"))
        Path("in.mlpackage/Manifest.json").write_text(json.dumps({"itemInfoEntries": []}))
        self.assertIn("names no root model", self.call("anec", "in.mlpackage", status=1))
        Path("in.mlpackage/Manifest.json").unlink()
        self.assertIn("holds Manifest.json", self.call("anec", "in.mlpackage", status=1))


unittest.main()
