"""anelm train --lora: what it writes, what it counts, and resuming."""
# RUN: %python %s

import json
import os
import unittest
from pathlib import Path

import tensors
import tiny_models
from tiny_adapters import AdapterWorkshop, matrix_name
from training_runs import TrainingRuns, write_records

PROMPT, COMPLETION = "cat:", "mouse"


class Tuning(TrainingRuns, AdapterWorkshop):
    def config(self, out="run"):
        return json.loads(Path(out, "adapter_config.json").read_text())

    def total_loss(self, text, *flags):
        Path("scored.txt").write_text(text)
        command = "anelm", "perplexity", "m", "scored.txt", "--backend=cpu", "--json", *flags
        score = json.loads(self.call(*command))
        return score["loss"] * score["tokens"]

    def test_the_prompt_is_masked_and_the_saved_adapter_is_the_trained_one(self):
        write_records("one.jsonl", [{"prompt": PROMPT, "completion": COMPLETION}])
        whole, counted = f"{PROMPT}{COMPLETION}<|endoftext|>", len(COMPLETION) + 1
        flags = "--lora=4", "--alpha=3", "--rslora", "--targets=all-linear", "--seq=16"
        flags += "--warmup=0", "--schedule=constant", "--lr=0.03"
        base = self.snapshot("m")

        def completion_loss(*flags):
            return (self.total_loss(whole, *flags) - self.total_loss(PROMPT, *flags)) / counted

        self.train(*flags, "--steps=8", data="one.jsonl")
        tuned = completion_loss("--adapter=run")
        self.resume("--steps=9")
        first, *_, last = self.column("loss")
        self.assertEqual(set(self.column("tokens")), {counted})
        self.assertAlmostEqual(first, completion_loss(), delta=5e-3)
        self.assertAlmostEqual(last, tuned, delta=5e-3)
        self.assertLess(last, first - 1)
        self.assertEqual(self.snapshot("m"), base)

        self.train(*flags, "--steps=1", "--train-prompts", data="one.jsonl", out="all")
        self.assertEqual(self.column("tokens", "all"), [counted + len(PROMPT) - 1])

    def test_targets(self):
        tiny_models.make("g", "gpt2", n_layer=1)
        cases = [
            ("m", None, "self_attn.q_proj self_attn.v_proj"),
            ("m", "ffn,k_proj", "self_attn.k_proj mlp.gate_proj mlp.up_proj mlp.down_proj"),
            ("g", None, "attn.c_attn"),
            ("g", "c_proj", "attn.c_proj mlp.c_proj"),
            ("g", "attention", "attn.c_attn attn.c_proj"),
        ]
        for index, (model, targets, expected) in enumerate(cases):
            out, flags = f"run{index}", [f"--targets={targets}"] if targets else []
            self.train("--lora=3", "--steps=2", *flags, model=model, out=out)
            config, layer = (
                self.config(out),
                "model.layers.0" if model == "m" else "transformer.h.0",
            )
            self.assertEqual(config["target_modules"], expected.split())
            self.assertEqual((config["r"], config["lora_alpha"]), (3, 6))
            self.assertEqual(config["fan_in_fan_out"], model == "g")
            self.assertTrue(Path(model).samefile(config["base_model_name_or_path"]))
            saved = tensors.load_safetensors(f"{out}/adapter_model.safetensors")
            names = {matrix_name(f"{layer}.{name}", x) for name in expected.split() for x in "AB"}
            self.assertEqual(set(saved), names)
            self.assertTrue(all(any(tensor.values) for tensor in saved.values()))
            self.assertFalse(Path(out, "model.safetensors").exists())

    def test_flags_that_are_refused(self):
        text = self.train("--lora=2", "--targets=q_proj,c_attn", status=1)
        self.assertIn("is called 'c_attn'; the targets are self_attn.q_proj,", text)
        self.assertIn("at least one projection", self.train("--lora=2", "--targets=,", status=1))
        self.assertIn("fp16's range", self.train("--lora=2", "--alpha=1e6", status=1))
        self.assertIn("from 1 to 4096", self.train("--lora=5000", status=1))
        self.assertIn("--lora", self.train("--lora=2", "--weights-mode=reload", status=2))
        self.assertFalse(Path("run").exists())

    def test_resuming_on_sim_gives_the_same_bits(self):
        flags = "--lora=2", "--targets=all-linear", "--warmup=2", "--decay-steps=6", "--backend=sim"
        flags += ("--eval-every=3",)
        self.train(*flags, "--steps=6", out="whole")
        self.train(*flags, "--steps=3")
        self.resume("--steps=6")
        self.assert_same_run("whole", "run")

    def test_the_engine_compiles_once(self):
        if "ANEC_STANDIN_LIBRARY" not in os.environ:
            self.skipTest("the suite is running on a real engine")
        flags = "--lora=2", "--targets=all-linear", "--steps=4", "--warmup=0"
        self.train(*flags)
        for route in "e5rt", "in-memory":
            self.train(
                *flags, "--backend=ane", "--route", route, out=route, program="anelm-standin"
            )
            self.assertEqual(self.column("compiles", route), [0] * 4)
            for found, expected in zip(self.column("loss", route), self.column("loss")):
                self.assertAlmostEqual(found, expected, delta=0.02)


if __name__ == "__main__":
    unittest.main()
