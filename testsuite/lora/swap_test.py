"""Adapters as inputs: their results, and switching between them."""
# RUN: %python %s

import os
import unittest

import tiny_adapters
import tiny_models
from tiny_adapters import distance, make_model, matrices, matrix_name

TOLERANCES = {"cpu": 3e-3, "sim": 1e-2}


class Swapping(tiny_adapters.AdapterWorkshop):
    def two_adapters(self):
        model = make_model("model", "llama")
        tiny_adapters.save("p", matrices(model, 1), r=1)
        tiny_adapters.save("q", matrices(model, 4, seed=1), r=4)
        return model

    def check_against_merged(self, folder, model, weights):
        tiny_adapters.save(f"{folder}-a", weights)
        tiny_models.save(f"{folder}-m", *tiny_adapters.merged(model, weights, 2))
        (expected,) = self.swap("off", model=f"{folder}-m")
        for backend, tolerance in TOLERANCES.items():
            with self.subTest(model=folder, backend=backend):
                on, off = self.swap(
                    f"--adapter=a={folder}-a", "a", "off", model=folder, backend=backend
                )
                self.assertLess(distance(on, expected), tolerance)
                self.assertGreater(distance(off, expected), 0.1)

    def test_every_projection_of_every_family(self):
        for family in tiny_models.FAMILIES:
            model = make_model(family, family)
            self.check_against_merged(family, model, matrices(model, 2))

    def test_sizes_with_no_common_factor(self):
        sizes = {"hidden_size": 13, "head_dim": 6, "intermediate_size": 33, "mlp_bias": True}
        model = make_model("odd", "llama", num_hidden_layers=1, **sizes)
        self.check_against_merged("odd", model, matrices(model, 2))

    def test_a_model_whose_stream_is_rescaled(self):
        model = make_model("m", "llama", num_hidden_layers=1)
        weights = matrices(model, 2)
        for module in "model.layers.0.mlp.up_proj", "model.layers.0.mlp.down_proj":
            for tensor in model.weights[f"{module}.weight"], weights[matrix_name(module, "B")]:
                tensor.values = [300 * value for value in tensor.values]
        tiny_models.save("m", *model)
        self.assertLess(self.generate("--max-rank=16")["stream_scale"], 0.1)
        self.check_against_merged("m", model, weights)

    def test_off_leaves_no_trace_and_swaps_are_free(self):
        """A graph with no room for adapters is rewritten differently, so its rounding differs."""
        self.two_adapters()
        for backend, tolerance in TOLERANCES.items():
            (base,) = self.swap("off", backend=backend)
            (never_adapted,) = self.swap("--max-rank=16", "off", backend=backend)
            arguments = "--adapter=p", "--adapter=q/", "p", "q", "p", "off", "off"
            p, q, p_again, off, _ = results = self.swap(*arguments, backend=backend)
            self.assertGreater(distance(p, q), 0.1)
            self.assertEqual(distance(p_again, p), 0)
            self.assertEqual(distance(off, never_adapted), 0)
            self.assertLess(distance(off, base), tolerance)
            self.assertEqual(off["compiles"], p["compiles"])
            self.assertEqual([r["position"] for r in results], [0, 0, 0, 0, 6])

    def test_a_failed_swap_changes_nothing(self):
        model = self.two_adapters()
        tiny_adapters.save("dora", matrices(model, 2), use_dora=True)
        tiny_adapters.save("wide", matrices(model, 5), r=5)
        late = matrices(model, 2)
        late[matrix_name("model.layers.1.mlp.down_proj", "B")].values[0] = 1e9
        tiny_adapters.save("huge", late)
        failures = {
            "dora": "DoRA is not implemented",
            "wide": "wide has rank 5, but the model takes at most 4; use --max-rank 5",
            "huge": "the update of model.layers.1.mlp.down_proj is beyond fp16's range",
            "typo": "no adapter or folder is called 'typo'; the choices are off, p",
            "p=q": "the adapter name 'p' is taken",
        }
        p, *failed, q = self.swap("--adapter=p", "--max-rank=4", "p", *failures, "q")
        for result, message in zip(failed, failures.values()):
            self.assertIn(message, result["error"])
            self.assertEqual((result["selected"], result["position"]), ("p", 6))
            self.assertEqual(distance(result, p), 0)
        self.assertEqual((q["selected"], q["error"], q["compiles"]), ("q", None, p["compiles"]))
        self.assertIn("no room for an adapter", self.swap("p")[0]["error"])

    def test_the_scale_is_shared_out_to_suit_fp16(self):
        """Each adapter has the same update, and a matrix or a scale that fp16 cannot hold."""
        model = make_model("model", "gpt2")
        cases = {"plain": (1, 1), "large-a": (1e7, 1e-7), "large-b": (1e-8, 1e8)}
        cases |= {"large-alpha": (1e-5, 1e-6), "small-alpha": (1e4, 1e6)}
        for name, (a, b) in cases.items():
            weights = matrices(model, 2, a_scale=0.15 * a, b_scale=0.1 * b)
            tiny_adapters.save(name, weights, lora_alpha=4 / a / b)
        plain, *others = self.swap("--max-rank=2", *cases, backend="sim")
        for result in others:
            self.assertIsNone(result["error"])
            self.assertLess(distance(result, plain), TOLERANCES["sim"], result["selected"])

    def test_adapter_scale_and_a_rank_above_the_default(self):
        model = make_model("model", "llama", num_hidden_layers=1)
        weights = tiny_adapters.save("a", matrices(model, 20), r=20, lora_alpha=20)
        tiny_models.save("merged", *tiny_adapters.merged(model, weights, -0.5))
        (scaled,) = self.swap("--adapter=a", "--adapter-scale=-0.5", "a")
        self.assertLess(distance(scaled, self.swap("off", model="merged")[0]), TOLERANCES["cpu"])
        zero, off = self.swap("--adapter=a", "--adapter-scale=0", "a", "off")
        self.assertEqual(distance(zero, off), 0)

    def test_an_input_of_more_rows_than_the_engine_allows_an_axis(self):
        model = make_model("model", "llama", num_hidden_layers=1)
        tiny_adapters.save("a", matrices(model, 2))
        (expected,) = self.swap("--adapter=a", "a")
        (found,) = self.swap("--adapter=a", "--max-rank=512", "a", backend="sim")
        self.assertLess(distance(found, expected), TOLERANCES["sim"])

    def test_prefill_and_decode_on_different_back_ends(self):
        self.two_adapters()
        arguments = "--adapter=p", "--adapter=q", "p", "q", "off"
        mixed = self.swap("--prefill-backend=sim", *arguments)
        for found, expected in zip(mixed, self.swap(*arguments)):
            self.assertLess(distance(found, expected), TOLERANCES["sim"])

    def test_a_thousand_swaps_through_each_stand_in(self):
        if "ANEC_STANDIN_LIBRARY" not in os.environ:
            self.skipTest("the suite is running on a real engine")
        os.environ["GLIBC_TUNABLES"] = "glibc.malloc.tcache_count=0"
        model = make_model("model", "gpt2", n_layer=1)
        tiny_adapters.save("p", matrices(model, 1), r=1)
        tiny_adapters.save("q", matrices(model, 2, seed=1))
        for route in "e5rt", "in-memory":
            flags = "--adapter=p", "--adapter=q", "--max-rank=2", "--often=1000", f"--route={route}"
            p, q, _, end = self.swap(*flags, "p", "q", "off", backend="ane")
            self.assertGreater(distance(p, q), 0.1)
            self.assertEqual((end["swaps"], end["compiles"]), (1000, p["compiles"]))
            self.assertLess(end["heap_growth"], 4096)


if __name__ == "__main__":
    unittest.main()
