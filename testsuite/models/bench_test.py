# RUN: %python %s
"""anelm bench kernels and inference: what they run and report, but never how fast."""

import os
import unittest

import tiny_models
from model_runs import ModelRuns


class Bench(ModelRuns):
    def setUp(self):
        super().setUp()
        tiny_models.make("m", "gpt2")

    def command_for(self, name, *flags, backend="cpu"):
        return ["anelm", "bench", name, "m", "--runs=1", f"--backend={backend}", *flags]

    def report(self, name, *flags, **settings):
        (report,) = self.lines(self.command_for(name, "--json", *flags, **settings))
        return report

    def test_inference(self):
        report = self.report("inference", "--prompt-tokens=40", "--tokens=3", "--depth=125")
        facts = ["backend", "prompt_tokens", "tokens", "depth", "dispatches_per_token", "compiled"]
        self.assertEqual([report[name] for name in facts], ["cpu", 40, 3, 125, 2, True])
        self.assertGreater(report["prefill_tokens_per_s"], 0)
        self.assertGreater(report["read_gb_per_s"], 0)
        weight_bytes = 2 * (2 * 12 * 24 * 24 + tiny_models.VOCABULARY * 24)
        per_token = report["decode_gb_per_s"] * 1e9 / report["decode_tokens_per_s"]
        self.assertAlmostEqual(per_token, weight_bytes, delta=1)

    def test_defaults_fit_a_short_context(self):
        self.assertRegex(
            self.call(*self.command_for("inference")),
            r"prefill .* 128 tokens on cpu\ndecode .* 64 tokens after 0 on cpu, 2 dispatches each",
        )

    def test_only_cpu_is_set_beside_a_plain_read(self):
        flags = ["--prefill-backend=cpu", "--route=auto", "--tokens=1"]
        report = self.report("inference", *flags, backend="sim")
        self.assertEqual((report["prefill_backend"], report["backend"]), ("cpu", "sim"))
        self.assertNotIn("read_gb_per_s", report)

    def test_kernels(self):
        kernels = self.report("kernels")["kernels"]
        shapes = [(kernel["name"], kernel["tokens"]) for kernel in kernels]
        self.assertEqual(
            shapes[:2] + shapes[-2:], [("layer", 1), ("layer", 8), ("head", 1), ("head", 64)]
        )
        for kernel in kernels:
            weights = 12 * 24 * 24 if kernel["name"] == "layer" else tiny_models.VOCABULARY * 24
            self.assertGreaterEqual(kernel["flops"], 2 * weights * kernel["tokens"])
            self.assertGreater(kernel["run_ms"], 0)
        self.assertRegex(self.call(*self.command_for("kernels")), r"GFLOP/s\nlayer +1 ")
        self.assertEqual(os.listdir("tmp"), [])

    def test_refusals(self):
        for flag, status, message in [
            ("--runs=0", 2, "--runs must be at least 1"),
            ("--backend=gpu", 2, "auto|ane|sim|cpu"),
            ("--depth=65", 1, "64 tokens after 65 are beyond the model's context of 128"),
            ("--prompt-tokens=129", 1, "129 tokens is beyond the model's 128"),
        ]:
            self.assertIn(message, self.call(*self.command_for("inference", flag), status=status))


if __name__ == "__main__":
    unittest.main()
