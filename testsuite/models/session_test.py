# RUN: %python %s
"""However a text is cut into runs, kernels and back ends, its logits are the same."""

import json
import subprocess
import unittest

import reference_model
import tiny_models
from model_runs import ModelRuns, some_tokens

SMALL = {"hidden_size": 8, "num_attention_heads": 2, "intermediate_size": 12}


class Session(ModelRuns):
    def test_runs_round_each_bucket_up_to_a_full_context(self):
        context = 290
        model = tiny_models.make("m", "llama", max_position_embeddings=context, **SMALL)
        tokens = some_tokens(context)
        expected = reference_model.logits(*model, tokens)
        # Each first run leaves its padding, and the last round's keys, beyond the position.
        steps, wanted = [], []
        for first in [context - 1, 257, 256, 255, 129, 128, 127, 33, 32, 31, 9, 8, 7, 2, 1]:
            steps += [{"rewind": 0}, {"feed": tokens[:first]}, {"feed": [tokens[first]]}]
            wanted += expected[first - 1 : first + 1]
        steps.append({"score": tokens[2:]})
        for backend in ["cpu", "sim"]:
            self.assert_rows(self.logits(steps, backend=backend), wanted + expected[2:], backend)

    def test_a_cache_that_grows_keeps_its_keys(self):
        model = tiny_models.make("m", "gpt2", n_layer=1, n_embd=4, n_head=1, n_positions=300)
        tokens = some_tokens(270)
        steps = [{"feed": tokens[:255]}, *({"feed": [token]} for token in tokens[255:258])]
        steps.append({"score": tokens[258:]})
        expected = reference_model.logits(*model, tokens)[254:]
        for backend, prefill in [("cpu", "cpu"), ("sim", "cpu")]:
            rows = self.logits(steps, backend=backend, prefill_backend=prefill)
            self.assert_rows(rows, expected, backend)

    def test_a_rewind_forgets(self):
        model = tiny_models.make("m", "gpt2")
        tokens = some_tokens(8)
        steps = [{"feed": tokens[:5] + some_tokens(40)}, {"rewind": 5}, {"score": tokens[5:]}]
        expected = reference_model.logits(*model, tokens)
        for backend in ["cpu", "sim"]:
            self.assert_rows(self.logits(steps, backend=backend)[1:], expected[5:], backend)

    def test_layers_in_several_kernels(self):
        model = tiny_models.make("m", "qwen3", num_hidden_layers=3)
        self.check_model(*model, params={"LAYERS_PER_KERNEL": "2"})

    def test_a_context_beyond_the_longest_axis(self):
        model = tiny_models.make("m", "qwen2", max_position_embeddings=32768, **SMALL)
        self.check_model(*model, backends=["cpu"], context=20000)

    def test_one_back_end_decodes_what_another_prefilled(self):
        model = tiny_models.make("m", "llama")
        self.check_model(*model, backends=["sim"], prefill_backend="cpu")
        tokens = some_tokens(12)
        steps = [{"feed": tokens[:6]}, {"feed": tokens[6:7]}, {"feed": tokens[7:]}]
        expected = reference_model.logits(*model, tokens)
        rows = self.logits(steps, backend="cpu", prefill_backend="sim")
        self.assert_rows(rows, [expected[5], expected[6], expected[11]], "sim")
        self.assertNotEqual(rows, self.logits(steps, backend="cpu"))

    def test_one_token_is_scored_by_the_prefill_back_end(self):
        tiny_models.make("m", "llama")
        steps = [{"score": [1]}]
        on_sim = self.logits(steps, backend="sim")
        self.assertEqual(self.logits(steps, backend="cpu", prefill_backend="sim"), on_sim)
        self.assertNotEqual(self.logits(steps, backend="cpu"), on_sim)

    def test_refusals(self):
        tiny_models.make("m", "llama")
        for tokens, message in [
            ([], "there are no tokens"),
            ([1] * 129, "129 tokens do not fit in a context of 128"),
            ([tiny_models.VOCABULARY], "outside the model's vocabulary"),
        ]:
            script = json.dumps({"backend": "cpu", "steps": [{"feed": tokens}]}).encode()
            result = subprocess.run(["lm-logits", "m"], input=script, capture_output=True)
            self.assertEqual(result.returncode, 1)
            self.assertIn(message, result.stderr.decode())


if __name__ == "__main__":
    unittest.main()
