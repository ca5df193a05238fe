"""What is made of an adapter's files, seen through `anelm merge`."""
# RUN: %python %s

import json
import math
import unittest
from pathlib import Path

import tensors
import tiny_adapters
import tiny_models
from tiny_adapters import make_model, matrices, matrix_name

Q0, V0, Q1, V1 = (f"model.layers.{i}.self_attn.{x}_proj" for i in (0, 1) for x in "qv")
UP1 = "model.layers.1.mlp.up_proj"
SMALL = {"hidden_size": 8, "intermediate_size": 12, "num_attention_heads": 4}


class Files(tiny_adapters.AdapterWorkshop):
    def setUp(self):
        super().setUp()
        self.model = make_model("model", "llama", **SMALL)
        self.count = 0

    def save(self, weights, **settings):
        self.count += 1
        tiny_adapters.save(f"a{self.count}", weights, **settings)
        return f"a{self.count}"

    def check_folder(self, folder, expected, rtol=1e-5):
        found = tensors.load_safetensors(f"{folder}/model.safetensors")
        self.assertEqual(set(found), set(expected.weights))
        for name, tensor in expected.weights.items():
            self.assertEqual(found[name].dtype, tensor.dtype)
            tensors.assert_close(found[name], tensor, rtol=rtol, atol=1e-6)

    def check(self, scales, ranks=2, dtype="f32", **settings):
        with self.subTest(dtype=dtype, **settings):
            weights = matrices(self.model, ranks, dtype)
            adapter = self.save(weights, **settings)
            self.call("anelm", "merge", "model", adapter, "-o", f"{adapter}-m")
            self.check_folder(f"{adapter}-m", tiny_adapters.merged(self.model, weights, scales))

    def refuse(self, message, weights=None, **settings):
        adapter = self.save(weights or matrices(self.model, 2), **settings)
        self.refuse_folder(message, adapter)

    def refuse_folder(self, message, adapter):
        text = self.call("anelm", "merge", "model", adapter, "-o", "out", status=1)
        self.assertIn(message, text)
        self.assertIn(adapter, text)
        self.assertFalse(list(Path().glob("out*")))

    def test_scales_and_storage(self):
        self.check(2)
        self.check(2, dtype="f16")
        self.check(2, dtype="bf16")
        self.check(0.25, lora_alpha=0.5)
        self.check(0, lora_alpha=0)
        self.check(4 / math.sqrt(2), use_rslora=True)
        self.check(2, fan_in_fan_out=True, lora_dropout=0.1, a_later_setting=None)

    def test_two_adapters_worked_by_hand(self):
        sizes = {"hidden_size": 2, "num_attention_heads": 1, "num_key_value_heads": 1}
        model = make_model("unit", "llama", num_hidden_layers=1, **sizes)
        model.weights[f"{Q0}.weight"].values = [1, 0, 0, 1]
        tiny_models.save("unit", *model)
        p, q = ([1, 0], [0, 1]), ([0, 1] * 4, [1] * 4 + [0] * 4)
        for (a, b), stabilized, expected in (
            (p, False, [1, 4]),
            (q, False, [5, 2]),
            (q, True, [9, 2]),
        ):
            rank = len(a) // 2
            weights = {
                matrix_name(Q0, "A"): tensors.Tensor("f32", [rank, 2], a),
                matrix_name(Q0, "B"): tensors.Tensor("f32", [2, rank], b),
            }
            settings = {"lora_alpha": 2, "use_rslora": stabilized, "target_modules": ["q_proj"]}
            adapter = self.save(weights, r=rank, **settings)
            self.call("anelm", "merge", "unit", adapter, "-o", f"{adapter}-m")
            w = tensors.load_safetensors(f"{adapter}-m/model.safetensors")[f"{Q0}.weight"].values
            self.assertEqual([w[0] + 2 * w[1], w[2] + 2 * w[3]], expected)

    def test_patterns_match_whole_parts_and_the_first_wins(self):
        self.check(
            {Q0: 4 / 3, V0: 5 / 2, Q1: 4 / 1, V1: 7 / 2},
            {Q0: 3, V0: 2, Q1: 1, V1: 2},
            target_modules=["q_proj", "v_proj"],
            rank_pattern={"proj": 9, r"1\.self_attn.q_proj": 1, "q_proj": 3},
            alpha_pattern={"^layers.0.self_attn.v_proj": 9, f"^{V0}": 5, "[kv]_proj": 7},
        )

    def test_targets(self):
        def check(modules, **settings):
            self.check(dict.fromkeys(modules, 2), **settings)

        check([Q0, V0, Q1, V1], target_modules=None)
        check([Q0, Q1, UP1], target_modules=["self_attn.q_proj", UP1, "proj", "query_key_value"])
        check([V0, UP1], target_modules=r".*\.(0\..*v|1\..*up)_proj|q_proj")
        check([Q1], target_modules=["q_proj"], layers_to_transform=1)
        check([Q0], target_modules=["q_proj"], layers_to_transform=0)
        check([Q0, Q1], target_modules=["q_proj"], layers_to_transform=[])
        check([Q1, V0], target_modules=["q_proj", V0], layers_to_transform=[1])
        check([Q1], target_modules=["q_proj"], layers_to_transform=[1], layers_pattern="layers")
        check([Q0, V0, V1], target_modules=None, exclude_modules=["1.self_attn.q_proj"])
        check([Q1, V1], target_modules=None, exclude_modules=r".*\.0\..*")

    def test_settings_that_are_refused(self):
        self.refuse("'use_dora' is set, and DoRA is not implemented", use_dora=True)
        self.refuse("'bias' is \"lora_only\"", bias="lora_only")
        self.refuse("'lora_bias' is set", lora_bias=True)
        self.refuse("'modules_to_save' is set", modules_to_save=["lm_head"])
        self.refuse("'a_later_setting' is set", a_later_setting={"size": 1})
        self.refuse("'peft_type' is IA3", peft_type="IA3")
        self.refuse("'init_lora_weights' is \"pissa\"", init_lora_weights="pissa")
        self.refuse("'r' must be a whole number", r=0)
        self.refuse("'lora_alpha' must be a number", lora_alpha="16")
        self.refuse("'rank_pattern' must be", rank_pattern={"q_proj": -1})
        self.refuse("'target_modules' must be", target_modules=[3])
        self.refuse('cannot use the regular expression "(q"', target_modules="(q")
        self.refuse("selects no projection", target_modules=["c_attn"])
        self.refuse("has rank 2, but adapter_config.json gives it 3", r=3)

    def test_tensors_that_are_refused(self):
        good = matrices(self.model, 2)
        extras = {
            "lm_head.lora_A.weight": "the embeddings or the head",
            "model.embed_tokens.lora_embedding_A": "the embeddings or the head",
            f"{Q0}.lora_magnitude_vector": "DoRA",
            f"{Q0}.base_layer.bias": "anything but the matrices",
        }
        for name, message in extras.items():
            self.refuse(message, good | {f"base_model.model.{name}": tensors.normal("f32", [2, 8])})
        name = matrix_name(Q0, "A")
        self.refuse("not finite", good | {name: tensors.Tensor("f32", [2, 8], [math.nan] * 16)})
        self.refuse("stored as I32", good | {name: tensors.Tensor("i32", [2, 8], [1] * 16)})

    def test_an_adapter_for_another_model(self):
        def llama(**changes):
            return make_model("other", "llama", **SMALL | changes)

        others = {
            "no projection for 'base_model.model.transformer": make_model("other", "gpt2"),
            "no projection for 'base_model.model.model.layers.2": llama(num_hidden_layers=3),
            "it lacks 'base_model.model.model.layers.1": llama(num_hidden_layers=1),
            "is [2, 16], but the projection has 8 inputs": llama(hidden_size=16),
        }
        for message, other in others.items():
            adapter = self.save(matrices(other, 2), base_model_name_or_path="some/model")
            self.refuse_folder("is for another model (some/model) than model", adapter)
            self.refuse_folder(message, adapter)

    def test_damaged_folders(self):
        self.refuse_folder("has no adapter_config.json", "model")
        adapter = self.save(matrices(self.model, 2))
        weights = Path(adapter, "adapter_model.safetensors")
        weights.write_bytes(weights.read_bytes()[:-10])
        self.refuse_folder("adapter_model.safetensors", adapter)
        weights.rename(weights.with_suffix(".bin"))
        self.refuse_folder("is a Python pickle", adapter)

    def test_merging_gpt2_keeps_its_names_types_and_companions(self):
        model = make_model("gpt2", "gpt2", dtype="f16")
        weights = tiny_adapters.save("a", matrices(model, 2))
        expected = tiny_adapters.merged(model, weights, 1)
        for each in model, expected:
            for name in list(each.weights):
                each.weights[name.removeprefix("transformer.")] = each.weights.pop(name)
            each.weights["h.0.attn.masked_bias"] = tensors.Tensor("f32", [], [-1e4])
        tiny_models.save("gpt2", *model)
        Path("gpt2/pytorch_model.bin").write_text("the old weights")
        self.call("anelm", "merge", "gpt2", "a", "--adapter-scale=0.5", "-o", "new/merged/")
        self.check_folder("new/merged", expected, rtol=2e-3)
        names = sorted(self.snapshot("new"))
        files = "config.json", "model.safetensors", "tokenizer.json"
        self.assertEqual(names, [f"merged/{name}" for name in files])
        self.assertEqual(json.loads(Path("new/merged/config.json").read_text()), model.config)

        text = self.call("anelm", "merge", "gpt2", "a", "--adapter-scale=1e8", "-ox/y", status=1)
        self.assertIn("beyond the range of F16", text)
        self.assertFalse(Path("x").exists())

    def test_merging_shards_of_bf16(self):
        model = make_model("sharded", "qwen2", dtype="bf16", shards=3)
        weights = tiny_adapters.save("a", matrices(model, 2))
        self.call("anelm", "merge", "sharded", "a", "-o", "merged")
        expected = tiny_adapters.merged(model, weights, 2)
        for name, tensor in expected.weights.items():
            if name.endswith("_proj.weight"):
                tensor.dtype = "f32"
        self.check_folder("merged", expected)
        self.assertFalse(list(Path("merged").glob("*.index.json")))

    def test_merge_overwrites_nothing(self):
        adapter = self.save(matrices(self.model, 2))
        before = self.snapshot(".")
        for target in "model", adapter, "model/config.json", ".":
            text = self.call("anelm", "merge", "model", adapter, "-o", target, status=1)
            self.assertIn("exists already", text)
        self.assertIn("-o DIR", self.call("anelm", "merge", "model", adapter, status=2))
        self.assertEqual(self.snapshot("."), before)
        Path("empty").mkdir()
        self.call("anelm", "merge", "model", adapter, "-o", "empty")
        self.assertTrue(Path("empty/model.safetensors").exists())


if __name__ == "__main__":
    unittest.main()
