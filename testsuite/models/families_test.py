# RUN: %python %s
"""Each family's logits, on cpu and sim, against the reference in plain Python."""

import unittest

import reference_model
import tiny_models
from model_runs import ModelRuns, some_tokens


class Families(ModelRuns):
    def check(self, family, **settings):
        self.check_model(*tiny_models.make("m", family, **settings))

    def test_each_family(self):
        for family in tiny_models.FAMILIES:
            with self.subTest(family):
                # Gemma's norms of each head sharpen its attention, and with that any rounding
                # of the weights. Its checkpoints are BF16, which needs none.
                self.check(family, dtype="bf16" if family == "gemma3_text" else "f32")

    def test_gpt2_with_its_own_head(self):
        self.check("gpt2", tie_word_embeddings=False, n_inner=17)

    def test_biases(self):
        self.check("llama", attention_bias=True, mlp_bias=True)
        self.check("qwen3", attention_bias=True)

    def test_large_biases_on_pairs_that_hardly_turn(self):
        """As Qwen2.5 has. The second pair of each head turns by 1e-5 a position."""
        config, weights = tiny_models.make("m", "qwen2", dtype="f16", rope_theta=1e10)
        for name, tensor in weights.items():
            if name.endswith(("q_proj.bias", "k_proj.bias")):
                tensor.values[1::4] = [400.0 if "k_proj" in name else 20.0] * len(
                    tensor.values[::4]
                )
        tiny_models.save("m", config, weights)
        self.check_model(config, weights)

    def test_rope_scaling(self):
        # Of the four pairs, one is kept, one is blended and two are slowed.
        llama3 = {"rope_type": "llama3", "factor": 8, "original_max_position_embeddings": 128}
        llama3 |= {"low_freq_factor": 1, "high_freq_factor": 4}
        yarn = {"rope_type": "yarn", "factor": 4, "original_max_position_embeddings": 64}
        for scaling in [llama3, yarn, {"type": "linear", "factor": 4}]:
            self.check("llama", head_dim=8, rope_scaling=scaling)

    def test_a_window_spans_runs(self):
        model = tiny_models.make("m", "mistral", sliding_window=20, num_hidden_layers=1)
        tokens = some_tokens(70)
        steps = [{"score": tokens[:3]}, {"score": tokens[3:36]}, {"score": tokens[36:]}]
        expected = reference_model.logits(*model, tokens)
        for backend in ["cpu", "sim"]:
            self.assert_rows(self.logits(steps, backend=backend), expected, backend)

    def test_awkward_sizes(self):
        sizes = {"hidden_size": 13, "head_dim": 6, "intermediate_size": 33, "vocab_size": 271}
        self.check("llama", num_attention_heads=3, num_key_value_heads=1, **sizes)
        self.check("gpt2", n_embd=15, n_head=3, n_positions=13)

    def test_large_activations_are_rescaled(self):
        for family, growth in [
            ("llama", {"layers.0.mlp.up_proj": 300, "down_proj": 300}),
            ("gpt2", {"h.0.mlp.c_fc.weight": 300, "c_proj": 300}),
            ("gemma3_text", {"post_feedforward_layernorm": 6e4, "post_attention_layernorm": 6e4}),
        ]:
            config, weights = tiny_models.make("m", family)
            self.assertEqual(self.generate()["stream_scale"], 1)
            for name, tensor in weights.items():
                for part, factor in growth.items():
                    if part in name:
                        tensor.values = [value * factor for value in tensor.values]
            tiny_models.save("m", config, weights)
            reply = self.generate()
            self.assertGreater(reply["activation_peak"], 65504)
            self.assertLessEqual(reply["activation_peak"] * reply["stream_scale"], 4096)
            self.check_model(config, weights)


if __name__ == "__main__":
    unittest.main()
