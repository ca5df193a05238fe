# RUN: %python %s
"""Folders as they are downloaded: what loads, and what is refused by name."""

import json
import math
import unittest
from pathlib import Path

import tiny_models
from model_runs import ModelRuns

TABLE, HEAD = "model.embed_tokens.weight", "lm_head.weight"
LLAMA3 = {"rope_type": "llama3", "factor": 8, "original_max_position_embeddings": 64}
LLAMA3 |= {"low_freq_factor": 1, "high_freq_factor": 4}


def without(weights, name):
    return {key: tensor for key, tensor in weights.items() if key != name}


class Loads(ModelRuns):
    def check(self, config, weights):
        self.check_model(config, weights, backends=["cpu"])

    def test_shards_and_number_formats(self):
        self.check(*tiny_models.make("m", "llama", dtype="bf16", shards=3))
        self.check(*tiny_models.make("m", "gpt2", dtype="f16"))

    def test_old_and_new_configs(self):
        config, weights = tiny_models.make("m", "llama", rope_theta=50.0, rope_scaling=LLAMA3)
        self.check(config, weights)
        old = self.logits([{"feed": [1, 2, 3]}], backend="cpu")
        new = {"rope_parameters": {**LLAMA3, "rope_theta": 50.0}, "dtype": "float32", "head_dim": 4}
        tiny_models.save("m", tiny_models.make_config("llama", rope_theta=None, **new), weights)
        self.assertEqual(self.logits([{"feed": [1, 2, 3]}], backend="cpu"), old)

    def test_numbers_that_only_python_writes(self):
        odd = {"limits": [0.0, math.inf, -math.inf, math.nan, 2**63, -(10**30)], 'a" NaN': "\\"}
        config, weights = tiny_models.make("m", "llama", **odd)
        for name in "generation_config.json", "tokenizer_config.json":
            Path("m", name).write_text(json.dumps(odd))
        self.check(config, weights)
        self.call("anelm", "generate", "m", "-p", "a", "-n", "1", "--backend", "cpu")

    def test_gpt2_without_its_prefix(self):
        config, weights = tiny_models.make("m", "gpt2")
        bare = {name.removeprefix("transformer."): tensor for name, tensor in weights.items()}
        tiny_models.save("m", config, bare)
        self.check(config, weights)

    def test_tied_embeddings_under_either_name_or_both(self):
        config, weights = tiny_models.make("m", "qwen2")
        both = {**weights, HEAD: weights[TABLE]}
        for stored in [weights, without(both, TABLE), both]:
            tiny_models.save("m", config, stored)
            self.check(config, weights)

    def test_a_different_head_is_not_tied(self):
        config, weights = tiny_models.make("m", "llama")
        tiny_models.save("m", {**config, "tie_word_embeddings": True}, weights)
        self.check(config, weights)


class Refusals(ModelRuns):
    def assert_refused(self, *parts):
        message = self.refusal()
        for part in parts:
            self.assertIn(part, message)
        self.assertEqual(message.count("\n"), 1, message)
        self.assertEqual(list(Path("cache").glob("*")), [])

    def test_settings(self):
        tiny_models.make("m", "llama")
        for family, settings, message in [
            ("llama", {"model_type": "mamba"}, 'model_type "mamba" is not implemented'),
            ("llama", {"model_type": None}, "'model_type' is missing"),
            ("llama", {"hidden_act": "mish"}, 'hidden_act "mish"'),
            ("llama", {"rope_scaling": {"type": "dynamic"}}, 'rope_scaling: type "dynamic"'),
            ("llama", {"rope_parameters": {"rope_type": "new"}}, 'rope_type "new"'),
            ("llama", {"rope_scaling": {"rope_type": "linear"}}, "'factor' is missing"),
            ("llama", {"partial_rotary_factor": 0.5}, "partial_rotary_factor 0.5"),
            ("llama", {"quantization_config": {"bits": 4}}, "quantization_config"),
            ("llama", {"architectures": ["LlamaForTokenClassification"]}, "architectures"),
            ("llama", {"hidden_size": None}, "'hidden_size' is missing"),
            ("llama", {"hidden_size": "24"}, "'hidden_size' must be a whole number"),
            ("llama", {"rms_norm_eps": math.nan}, "'rms_norm_eps' must be a number"),
            ("llama", {"num_key_value_heads": 4}, "must be a multiple of num_key_value_heads"),
            ("llama", {"head_dim": 5}, "even head_dim"),
            ("phi3", {"rope_scaling": {"type": "su"}}, "'short_factor' must be 2 numbers"),
            ("mistral", {"sliding_window": 0}, "'sliding_window' must be a whole number"),
            ("smollm3", {"no_rope_layers": [1]}, "'no_rope_layers' must have a 0 or a 1 for each"),
            ("gemma3_text", {"final_logit_softcapping": 30}, "final_logit_softcapping 30"),
            ("gemma3_text", {"layer_types": ["chunked_attention"]}, '"chunked_attention"'),
            ("qwen3", {"layer_types": ["sliding_attention"]}, '"sliding_attention"'),
            ("gpt2", {"add_cross_attention": True}, "add_cross_attention true"),
        ]:
            config = tiny_models.make_config(family) | settings
            Path("m/config.json").write_text(json.dumps(config))
            self.assert_refused("m/config.json: ", message)

    def test_weights_that_are_not_the_configs(self):
        config, weights = tiny_models.make("m", "llama")
        up = "model.layers.1.mlp.up_proj.weight"
        for settings, stored, message in [
            ({}, without(weights, HEAD), "no 'lm_head.weight'"),
            ({}, without(weights, up), up),
            ({"num_hidden_layers": 1}, weights, "counts 1 layers, but there is a tensor"),
            ({"num_hidden_layers": 3}, weights, "counts 3 layers, but there is no tensor"),
            ({"intermediate_size": 41}, weights, "shape [40, 24], but the weight is f16[41, 24]"),
        ]:
            tiny_models.save("m", config | settings, stored)
            self.assert_refused("m/model.safetensors: ", message)

    def test_a_missing_shard(self):
        tiny_models.make("m", "llama", shards=2)
        Path("m/model-00002-of-00002.safetensors").unlink()
        self.assert_refused("model-00002-of-00002.safetensors", "shard")

    def test_files_that_hold_no_weights(self):
        tiny_models.make("m", "llama")
        file = Path("m/model.safetensors")
        file.write_bytes(file.read_bytes()[:-100])
        self.assert_refused("m/model.safetensors: ", "cut")
        file.write_text(f"version https://git-lfs.github.com/spec/v1\noid sha256:{'0' * 64}\n")
        self.assert_refused("m/model.safetensors: ", "Git LFS pointer")
        file.rename("m/pytorch_model.bin")
        self.assert_refused("pytorch_model.bin is not implemented")

    def test_bf16_beyond_fp16(self):
        config, weights = tiny_models.make("m", "llama", dtype="bf16")
        name = "model.layers.0.self_attn.o_proj.weight"
        weights[name].values[0] = 1.0
        self.assertEqual(weights[name].to_bytes()[:2], b"\x80\x3f")
        tiny_models.save("m", config, weights)
        self.check_model(config, weights, backends=["cpu"])
        self.call("anelm", "cache", "clear")
        weights[name].values[0] = 65536.0
        self.assertEqual(weights[name].to_bytes()[:2], b"\x80\x47")
        tiny_models.save("m", config, weights)
        self.assert_refused(name, "65536", "fp16")


if __name__ == "__main__":
    unittest.main()
