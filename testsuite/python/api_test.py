# RUN: env ANEC_BUILD=%root/build PYTHONPATH=%root/tools/python:$PYTHONPATH python3 -B %s
# REQUIRES: release
"""The Python package, as far as NumPy alone takes it. oracle/test_python.py runs this file again on
an installed wheel, and tests the rest."""

import gc
import importlib.util
import json
import os
import pickle
import subprocess
import sys
import tempfile
import threading
import time
import unittest
import warnings
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from xml.etree import ElementTree

import onnx_files
import tiny_models
from workshop import Workshop

if not importlib.util.find_spec("numpy"):
    print("skipped: python3 lacks NumPy; make test-oracle runs this file too")
    sys.exit(77)

import numpy as np
from numpy.testing import assert_array_equal

import anec

PAIR = "graph main(a: f16[2], b: f32[2]) { return sum = cast(a, dtype=f32) + b, twice = a * 2 }"
SQUARE = "graph main(x: f16[4]) {\n  return y = x * x\n}"
TOTAL = """graph main(x: f16[2]) {
    total = input("total", f16[2], state=true) + x
    output "total" = total
    return y = total * 2
}"""


class Package(Workshop):
    def setUp(self):
        super().setUp()
        warnings.simplefilter("error", anec.AnecWarning)

    def build(self, source, backend="cpu", **options):
        Path("m.gir").write_text(source)
        return anec.compile("m.gir", backend=backend, **options)


class Calls(Package):
    def test_inputs_in_order_and_by_name(self):
        model = self.build(PAIR)
        a, b = np.float16([1, 2]), [10, 20]
        for total, twice in model(a, b), model(b=b, a=a), model(a, b=np.float64(b)):
            assert_array_equal([total, twice], [[11, 22], [2, 4]])
        self.assertEqual([*model.run(a, b)], ["sum", "twice"])
        self.assertEqual({y.dtype.name for y in model(a, b)}, {"float32"})
        self.assertEqual([*map(str, model.inputs)], ["a: float16[2]", "b: float32[2]"])
        self.assertEqual(model.device.backend, "cpu")

    def test_any_layout_of_an_array(self):
        model = self.build("graph main(x: f32[2, 3]) { return y = x + 1 }")
        x = np.arange(6, dtype=np.float32).reshape(2, 3)
        views = [np.asfortranarray(x), x.astype(">f4"), x.astype(">f2"), x[::-1, ::-1]]
        for view in [*views, np.broadcast_to(x[0], (2, 3))]:
            assert_array_equal(model(view), view + 1)

    def test_wrong_calls(self):
        model = self.build(PAIR)
        for inputs, named, words in [
            ([[1, 2]], {}, r"'b' is missing; the model takes a: float16\[2\], b"),
            ([[1, 2]] * 3, {}, "3 inputs were given"),
            ([[1, 2]] * 2, {"a": [1, 2]}, "'a' is given twice"),
            ([[1, 2]], {"c": [1, 2]}, "no input 'c'"),
            ([[1, 2], ["x", "y"]], {}, "'b' is float32, but was given <U1"),
            ([[1, 2], [1j, 2]], {}, "was given complex"),
        ]:
            self.assertRaisesRegex(TypeError, words, model, *inputs, **named)
        self.assertRaisesRegex(anec.RunError, r"'a' \[1, 2\]", model, [[1, 2]], [1, 2])

    def test_no_integer_changes_on_the_way_in(self):
        model = self.build("graph main(n: i32[2], k: bool[2]) { return y = select(k, n, 0), k }")
        y, k = model(np.int64([2**31 - 1, 7]), [1, 0])
        self.assertEqual((y.tolist(), k.tolist()), ([2**31 - 1, 0], [True, False]))
        self.assertRaisesRegex(ValueError, "cannot hold 2147483648", model, [2**31, 0], [1, 0])
        self.assertRaisesRegex(ValueError, "cannot hold 2", model, [1, 0], [2, 0])
        self.assertRaisesRegex(TypeError, "given float64", model, [1.5, 0], [1, 0])

    def test_states(self):
        model = self.build(TOTAL)
        self.assertEqual([model([1, 2]).tolist() for _ in range(2)], [[2, 4], [4, 8]])
        assert_array_equal(model([1, 2], total=[10, 10]), [22, 24])
        model.reset()
        assert_array_equal(model([1, 2]), [2, 4])

    def test_sizes_shapes_and_params(self):
        source = """param S = 1
        param SCALES = [1, 1]
        param NEGATE = false
        graph main(x: f16[1, S]) { if NEGATE { x = -x }\n return y = x * SCALES[1] }"""
        model = self.build(source, sizes={"S": [2, 3]}, defines={"SCALES": [0, 3], "NEGATE": True})
        assert_array_equal(model([[1, 2, 3]]), [[-3, -6, -9]])
        assert_array_equal(model([[1, 2]]), [[-3, -6]])
        self.assertRaisesRegex(anec.RunError, "no size for", model, [[1]])
        self.assertIn("kernel", model.picture.svg)
        self.assertEqual(self.build(source, shapes={"x": (1, 5)}).outputs[0].shape, (1, 5))
        self.assertEqual(anec.compile("m.gir", {"x": np.ones((1, 7))}).outputs[0].shape, (1, 7))
        self.assertRaises(anec.RunError, anec.compile, "m.gir", (np.ones((2, 7)),))
        self.assertRaisesRegex(TypeError, "unknown keyword 'size'", self.build, source, size={})

    def test_threads_take_turns(self):
        model = self.build(SQUARE)
        with ThreadPoolExecutor(4) as pool:
            found = list(pool.map(lambda n: model([n % 30] * 4)[0], range(200)))
        self.assertEqual(found, [(n % 30) ** 2 for n in range(200)])

    def test_other_threads_run_during_a_call(self):
        """The compiler waits at a pipe, which only a Python thread will fill."""
        os.mkfifo("pipe.gir")

        def feed():
            time.sleep(0.05)
            Path("pipe.gir").write_text(SQUARE)

        threading.Thread(target=feed).start()
        assert_array_equal(anec.compile("pipe.gir", backend="cpu")([1, 2, 3, 4]), [1, 4, 9, 16])

    def test_lifetime(self):
        os.mkdir("tmp")
        self.addCleanup(setattr, tempfile, "tempdir", None)
        tempfile.tempdir = os.path.abspath("tmp")
        with self.build(SQUARE) as model:
            self.assertTrue(os.listdir("tmp"))
        self.assertRaisesRegex(ValueError, "closed", model, [1, 2, 3, 4])
        model.close()
        del model
        gc.collect()
        self.assertEqual(os.listdir("tmp"), [])


class Files(Package):
    def test_save_and_load(self):
        model = self.build(PAIR)
        os.mkdir("elsewhere")
        os.chdir("elsewhere")
        for path in Path("né t.mlpackage"), "out/net.mil":
            model.save(path)
            loaded = anec.load(path, backend="sim")
            assert_array_equal(loaded(b=[10, 20], a=[1, 2]), [[11, 22], [2, 4]])
            self.assertIn(
                "no report" if path == "out/net.mil" else "estimate", loaded._repr_html_()
            )
            self.assertIsNone(loaded.compare([1, 2], [3, 4]).first)
        self.assertRaisesRegex(ValueError, "compiled already", loaded.save, "again.mlpackage")
        self.assertRaisesRegex(ValueError, "must end in", model.save, "net.onnx")

    def test_compression(self):
        source = """graph main(x: f16[1, 64, 1, 32]) {
            return y = conv(x, weight("w", f16[128, 64], init=normal(0.1)))
        }"""
        random = np.random.default_rng(0)
        # With channels so alike, calibration has much to go on.
        samples = random.normal(size=(9, 1, 1, 1, 32)) + random.normal(size=(9, 1, 64, 1, 32)) / 9
        exact, errors = self.build(source)(samples[0]), []
        for calibrate in None, samples[1:], {"x": samples[1:]}:
            model = self.build(source, compress="lut4", calibrate=calibrate)
            errors.append(np.linalg.norm(model(samples[0]) - exact) / np.linalg.norm(exact))
        self.assertTrue(0 < errors[2] == errors[1] < errors[0] / 2 < 0.1, errors)
        model.save("m.mlpackage")
        self.assertLess(next(Path().rglob("weight.bin")).stat().st_size, 128 * 64)
        found = anec.load("m.mlpackage", backend="cpu")(samples[0])
        np.testing.assert_allclose(found, model(samples[0]), atol=0.01)
        self.assertRaisesRegex(anec.CompileError, "int3", self.build, source, compress="int3")

    def test_same_package_as_the_command(self):
        self.build(PAIR).save("ours/m.mlpackage")
        self.call("anec", "m.gir", "-o", "theirs/m.mlpackage")
        self.assertEqual(self.snapshot("ours"), self.snapshot("theirs"))

    def test_a_source_that_has_changed_is_not_saved(self):
        model = self.build(SQUARE)
        Path("m.gir").write_text(PAIR)
        self.assertRaisesRegex(anec.CompileError, "m.gir has changed", model.save, "m.mlpackage")
        assert_array_equal(model([1, 2, 3, 4]), [1, 4, 9, 16])

    def test_missing_and_damaged(self):
        for function in anec.compile, anec.load, anec.check:
            self.assertRaises(FileNotFoundError, function, "absent.onnx")
        Path("empty.onnx").write_bytes(b"\x08")
        self.assertRaisesRegex(anec.CompileError, "empty.onnx", anec.compile, "empty.onnx")
        self.assertRaisesRegex(anec.RunError, "empty.onnx", anec.load, "empty.onnx")
        self.assertRaisesRegex(TypeError, "not int", anec.compile, 3)


class Diagnostics(Package):
    def test_errors_keep_their_place(self):
        with self.assertRaises(anec.CompileError) as caught:
            self.build("func f(x) { return z }\ngraph main(x: f16[4]) { return y = f(x) }")
        for error in caught.exception, pickle.loads(pickle.dumps(caught.exception)):
            self.assertEqual((Path(error.path).name, error.line, error.column), ("m.gir", 1, 20))
            self.assertIn("unknown name 'z'", error.message)
            self.assertEqual(error.diagnostics[0].notes[0].line, 2)
            self.assertRegex(str(error), r"(?s)m.gir:1:20: error: .*\^.*called here")
        self.assertRaisesRegex(anec.CompileError, "m99", self.build, SQUARE, target="m99")
        self.assertRaisesRegex(anec.RunError, "unknown back end", self.build, SQUARE, "gpu")

    def test_warnings_keep_their_place_and_rule(self):
        with self.assertWarnsRegex(anec.AnecWarning, "m.gir:2:") as caught:
            self.build(SQUARE.replace("x * x", "x * 1e9"))
        self.assertEqual((caught.filename, caught.warning.line), (__file__, 2))
        model = self.build(SQUARE, "sim")
        with self.assertWarns(anec.AnecWarning) as caught:
            self.assertEqual(model([1, 2, 3, 300])[3], np.inf)
        warning = caught.warning
        self.assertEqual((warning.line, warning.column, warning.rule), (2, 16, "fp16-range"))
        self.assertRaisesRegex(anec.AnecWarning, "input 'x' overflows", model, [1, 2, 3, 1e5])

    def test_check_and_compare_name_the_module(self):
        def node(op, inputs, output, module, **attributes):
            scopes = {"pkg.torch.onnx.name_scopes": f"['', '{module}', 'op']"}
            return onnx_files.node(op, inputs, output, output, metadata=scopes, **attributes)

        def save(*nodes):
            Path("m.onnx").write_bytes(onnx_files.model(nodes, {"x": onnx_files.f32([0] * 4)}))

        save(node("Relu", "x", "a", "stem"), node("Exp", "a", "y", "head.<gate>"))
        self.assertEqual(anec.check("m.onnx", target="m1"), [])
        model = anec.compile("m.onnx", backend="sim")
        self.assertIsNone(model.compare([1, 2, 3, 4]).first)
        found = model.compare([1, 2, 3, 12])
        self.assertEqual((found.first.module, found.first.kind), ("head.<gate>", "overflow"))
        self.assertEqual((found.modules["stem"].error, found.outputs), (0, {"y": np.inf}))
        self.assertIn("first overflow in head.<gate> (exp); fp32 reaches 1.628e+05", str(found))
        self.assertIn("head.&lt;gate&gt;", found._repr_html_())
        with self.assertWarns(anec.AnecWarning) as caught:
            model([1, 2, 3, 12])
        self.assertEqual(caught.warning.module, "head.<gate>")

        save(node("Relu", "x", "a", "stem"), node("Unheard", "a", "y", "head"))
        (finding,) = anec.check("m.onnx")
        self.assertEqual((finding.severity, finding.module), ("error", "head"))
        self.assertEqual(Path(finding.path).name, "m.onnx")

    def test_check_predicts_what_would_leave_the_engine(self):
        Path("m.gir").write_text("graph main(x: f16[4]) {\n  return y = cumsum(x, axis=0)\n}")
        (finding,) = anec.check("m.gir")
        self.assertEqual((Path(finding.path).name, finding.line), ("m.gir", 2))
        self.assertRegex(finding.message, "^1 cumsum predicted to leave .*: stays on the host")
        self.assertIn(finding.rule, self.call("anec", "--explain", finding.rule))

    def test_a_package_takes_large_numbers_that_fp16_never_sees(self):
        self.build("""graph main(n: i32[1], wide: f32[1], narrow: f32[1]) {
            host h { m = n + 1
                     a = wide * 3 }
            kernel k { b = tanh(cast(narrow, dtype=f16)) }
            return m, a, b
        }""").save("m.mlpackage")
        np.save("n.npy", np.int32([70000]))
        command = ["anert", "run", "m.mlpackage", "--backend=cpu", "--random", "--input=n=n.npy"]
        self.assertNotIn(b"warning", subprocess.run(command, capture_output=True).stderr)
        model = anec.load("m.mlpackage", backend="cpu")
        assert_array_equal(model([70000], [1e5], [0]), [[70001], [3e5], [0]])
        self.assertRaisesRegex(anec.AnecWarning, "'narrow' overflows", model, [0], [0], [1e5])

    def test_kinds_of_loss(self):
        model = self.build(SQUARE)
        self.assertEqual(model.compare([2e-4] * 4).first.kind, "underflow")
        model = self.build("graph main(x: f16[4]) { return y = sqrt(x) }")
        self.assertEqual(model.compare([1, 1, 1, -1]).first.kind, "undefined result")
        model = self.build("graph main(x: f16[1], b: f16[1]) { return y = x + b - b }")
        self.assertEqual(model.compare([0.3], [2048]).first.kind, "large loss")

    def test_notebook(self):
        model = self.build("""graph main(x: f16[4]) {
            kernel first { a = relu(x) }
            host between { b = cumsum(a, axis=0) }
            output "<y>" = b
        }""")
        labels = [*ElementTree.fromstring(model.picture.outline).itertext()]
        self.assertEqual(
            labels, ["x: float16[4]", "kernel first", "host between", "<y>: float16[4]"]
        )
        self.assertIn("cumsum", model.picture.dot)
        self.assertRegex(model._repr_html_(), r"(?s)on cpu.*<pre>kernel first.*estimates.*<svg")
        self.assertNotIn("<y>", model._repr_html_())


class Language(Package):
    def setUp(self):
        super().setUp()
        tiny_models.make("tiny", "llama")
        self.lm = anec.LanguageModel("tiny", backend="cpu", chat_template="plain", cache=False)

    def test_same_as_the_command(self):
        flags = ["--backend=cpu", "--no-cache", "--json", "-n", "6", "--seed=3", "--top-k=20"]
        expected = json.loads(self.call("anelm", "generate", "tiny", "-p", "the é", *flags))
        options = {"max_tokens": 6, "seed": 3, "top_k": 20}
        reply = self.lm.generate("the é", **options)
        self.assertEqual((reply, reply.tokens), (expected["text"], expected["tokens"]))
        self.assertEqual((reply.finish, reply.seed), ("max tokens", 3))
        self.assertEqual("".join(self.lm.stream(np.array(reply.prompt_tokens), **options)), reply)
        self.assertEqual(self.lm.device.backend, "cpu")

    def test_tokens_and_scores(self):
        text = "a\0é the"
        self.assertEqual(self.lm.detokenize(self.lm.tokenize(text)), text)
        start = self.lm.tokenize("the")
        best = self.lm.generate(start, max_tokens=1).tokens[0]
        scores = [self.lm.score([*start, token])[-1] for token in range(tiny_models.VOCABULARY)]
        self.assertEqual(np.argmax(scores), best)
        self.assertAlmostEqual(np.exp(scores).sum(), 1, 3)

    def test_compression(self):
        tiny_models.make("wide", "llama", hidden_size=64, intermediate_size=128)
        plain, small = (
            anec.LanguageModel("wide", backend="cpu", compress=form, cache=False).score("the cat")
            for form in (None, "int8")
        )
        self.assertTrue(0 < np.abs(small - plain).max() < 0.2, small - plain)

    def test_chat(self):
        reply = self.lm.chat("Hello", system="Be brief", max_tokens=2)
        self.assertRegex(self.lm.detokenize(reply.prompt_tokens), "(?s)Be brief.*Hello")

    def test_a_stream_that_is_left_is_cancelled(self):
        pieces = self.lm.stream("the", ignore_eos=True, max_tokens=None)
        next(pieces)
        pieces.close()
        self.assertEqual(len(self.lm.generate("the", max_tokens=3, ignore_eos=True).tokens), 3)

    def test_refusals(self):
        self.assertRaisesRegex(anec.RunError, "context", self.lm.generate, [1] * 5000)
        self.assertRaisesRegex(anec.RunError, "temperature", self.lm.generate, "a", temperature=-1)
        self.assertRaisesRegex(anec.RunError, "99999", self.lm.generate, [99999])
        self.assertRaisesRegex(TypeError, "'temprature'", self.lm.generate, "a", temprature=1)
        os.mkdir("empty")
        self.assertRaisesRegex(anec.RunError, "config.json", anec.LanguageModel, "./empty")

    def test_exit_with_a_stream_under_way(self):
        script = "import anec; lm = anec.LanguageModel('tiny', backend='cpu', cache=False)\n"
        script += "pieces = lm.stream('the', ignore_eos=True, max_tokens=None); next(pieces)"
        done = subprocess.run([sys.executable, "-B", "-c", script], capture_output=True, timeout=60)
        self.assertEqual((done.returncode, done.stderr), (0, b""))


unittest.main()
