# RUN: %python %s
# The sanitizers reserve more address space than the cap allows.
# UNSUPPORTED: asan, tsan, qemu
"""An input past each limit of docs/limits.md is refused by name, in 4 GiB of address space.

The seconds are printed for `testsuite/run limits --show-all`, and not asserted.
"""

import os
import resource
import struct
import subprocess
import sys
import time
import unittest
from pathlib import Path

from workshop import Workshop

CAP_BYTES = 4 << 30
MIL = 'program(1.3)\n[buildInfo = dict<string, string>({{"a", "b"}})]\n{\n'
MAIN = MIL + "func main<ios18>(tensor<fp16, [1, 1, 1, 32]> x) {\n"


def cap():
    if sys.platform == "linux":
        resource.setrlimit(resource.RLIMIT_AS, (CAP_BYTES, CAP_BYTES))


def graph(body, x="f16[1, 1, 1, 32]"):
    return f"graph main(x: {x}) {{\n{body}\nreturn y = x\n}}\n"


def sparse(path, size, start=b""):
    Path(path).write_bytes(start)
    os.truncate(path, size)


class Refusals(Workshop):
    def refuses(self, command, message, **options):
        start = time.perf_counter()
        result = subprocess.run(
            command, capture_output=True, preexec_fn=cap, check=False, text=True, **options
        )
        print(f"{time.perf_counter() - start:5.2f} s  {message}")
        self.assertEqual(result.returncode, 1, result.stderr[:2000])
        self.assertIn(message, result.stderr[:20000])
        self.assertFalse(Path("out").exists())

    def refuses_source(self, text, message, name="m.gir"):
        Path(name).write_text(text)
        with self.subTest(text[:200]):
            self.refuses(["anec", name, "-o", "out/m.mil"], message)

    def test_file_sizes(self):
        sparse("big.gir", 5 << 30)
        self.refuses(["anec", "big.gir"], "big.gir: this is larger than the limit of 256 MiB")
        self.refuses_source('import "big.gir"\n' + graph(""), "limit of 256 MiB")
        sparse("big.mil", 5 << 30)
        self.refuses(["anec", "big.mil", "--check"], "limit of 1024 MiB")
        self.refuses(["anert", "run", "big.mil", "--random"], "limit of 1024 MiB")
        sparse("big.safetensors", 1 << 30, struct.pack("<Q", 1 << 29) + b"{")
        self.refuses_source('weights "big.safetensors"\n' + graph(""), "limit of 256 MiB")
        os.mkdir("model")
        sparse("model/config.json", 5 << 30)
        self.refuses(["anelm", "generate", "model", "-p", "a"], "limit of 256 MiB")

    def test_endless_input(self):
        self.refuses(["anec", "/dev/zero"], "limit of 16 MiB")
        self.refuses_source('import "/dev/zero"\n' + graph(""), "/dev/zero")
        with subprocess.Popen(["yes"], stdout=subprocess.PIPE) as endless:
            self.refuses(["anec", "-"], "limit of 256 MiB", stdin=endless.stdout)
            endless.kill()

    def test_nesting(self):
        self.refuses_source(graph("x = " + "(" * 10**6 + "x" + ")" * 10**6), "nested too deeply")
        self.refuses_source(MAIN + "list<" * 10**6, "nested more than 64 deep", "m.mil")
        header = b'{"a":' + b"[" * 10**6
        Path("w.safetensors").write_bytes(struct.pack("<Q", len(header)) + header)
        self.refuses_source('weights "w.safetensors"\n' + graph(""), "depth")

    def test_inlining(self):
        self.refuses_source("func f(x) { return f(x) }\n" + graph("x = f(x)"), "256")
        doubling = "".join(f"func f{i}(x) {{ return f{i + 1}(f{i + 1}(x)) }}\n" for i in range(60))
        for last, message in ("x", "30000000 steps"), ("relu(x)", "more than"):
            source = f"{doubling}func f60(x) {{ return {last} }}\n{graph('x = f0(x)')}"
            self.refuses_source(source, message)

    def test_loops(self):
        self.refuses_source(graph("for i in 0..1e15 {}"), "30000000 steps")
        self.refuses_source(graph("for i in 0..1e5 { for j in 0..1e5 {} }"), "30000000 steps")
        self.refuses_source(graph("for i in 0..1e9 { x = x + x * x - x / x }"), "4000000 ops")
        self.refuses_source(graph("for i in 0..1e9 { x = x + i }"), "more than")
        self.refuses_source(graph('for i in 0..1e9 { w = weight("w{i}", f16[1]) }'), "more than")
        self.refuses_source(graph('for i in 0..1e9 { kernel "k{i}" { x = -x } }'), "more than")
        self.refuses_source(graph('for i in 0..1e9 { output "o{i}" = x }'), "more than")
        self.refuses_source(graph('s = "ab"\nfor i in 0..99 { s = "{s}{s}" }'), "more than")

    def test_tensor_sizes(self):
        self.refuses_source(graph("", "f16[3000000000]"), "2147483647")
        self.refuses_source(graph("", "f16[1000000, 1000000]"), "elements")
        self.refuses_source(graph("", "f16[1, 1, 1, 1, 1, 1, 1]"), "6")
        self.refuses_source(graph("x = tile(x, reps=[1, 1e6, 1e6, 1])"), "elements")
        self.refuses_source(
            MAIN.replace("1, 1, 1, 32", "9999999, 9999999") + "} -> (x);}", "", "m.mil"
        )

    def test_what_the_passes_would_make(self):
        tiled = graph("for i in 0..999 { x = tanh(x) }", "f16[2000000000, 32]")
        self.refuses_source(tiled, "m.gir:2:23: error: 'tanh' of f16[2000000000, 32] takes 122071")
        expanded = graph("for i in 0..20 { x = softmax(x, axis=0) }", "f16[2000000000, 32]")
        self.refuses_source(expanded, "m.gir:1:7: error: the graph grows to more than 4000000 ops")
        weight = 'weight("w{i}", f16[16000, 16000], init=normal(1))'
        self.refuses_source(
            graph(f"for i in 0..999 {{ x = conv(x, {weight}) }}", "f16[1, 16000, 1, 32]"), "limit"
        )
        weight = 'weight("w", f16[16000, 16000], init=ones)'
        body = f"w = {weight}\nweights {{ for i in 0..99 {{ w = matmul(w, w) }} }}\nx = conv(x, w)"
        self.refuses_source(graph(body, "f16[1, 16000, 1, 32]"), "limit")

    def test_a_run_beyond_memory(self):
        if sys.platform != "linux":
            self.skipTest("only Linux enforces a cap on address space")
        Path("m.gir").write_text(graph("x = relu(x)", "f16[16, 16000, 1, 16000]"))
        self.call("anec", "m.gir", "-o", "big/m.mil")
        for backend in "cpu", "sim":
            self.refuses(["anert", "run", "big/m.mil", "--random", "--backend", backend], "memory")


unittest.main()
