"""Small random models that transformers makes and saves, of every family, against their logits."""

import copy
import json

import pytest
import torch
from transformers import AutoConfig, AutoModelForCausalLM

import reference_model
import tiny_models
from toolchain import STAND_INS, largest_error

BOUNDS = {"cpu": 0.004, "sim": 0.015}
ROTARY = {
    "vocab_size": 301,
    "hidden_size": 96,
    "intermediate_size": 160,
    "num_hidden_layers": 3,
    "num_attention_heads": 6,
    "num_key_value_heads": 2,
    "max_position_embeddings": 512,
}
GPT2 = {"vocab_size": 301, "n_embd": 96, "n_layer": 3, "n_head": 4, "n_positions": 300}
LLAMA3 = {"rope_type": "llama3", "rope_theta": 500000.0, "factor": 32.0}
LLAMA3 |= {"low_freq_factor": 1.0, "high_freq_factor": 4.0, "original_max_position_embeddings": 256}
LINEAR = {"rope_type": "linear", "rope_theta": 10000.0, "factor": 4.0}
YARN = {"rope_type": "yarn", "rope_theta": 10000.0, "factor": 4.0}
YARN |= {"original_max_position_embeddings": 128}
ODD_YARN = {**YARN, "beta_fast": 8, "beta_slow": 2, "truncate": False}
ODD_YARN |= {"mscale": 2.0, "mscale_all_dim": 0.5}
LONGROPE = {"rope_type": "longrope", "rope_theta": 10000.0, "partial_rotary_factor": 0.75}
LONGROPE |= {"short_factor": [1, 1.5, 2, 2.5, 3, 4], "long_factor": [9] * 6}
GEMMA = {"head_dim": 24, "sliding_window": 37, "query_pre_attn_scalar": 40}
GEMMA |= {"layer_types": ["sliding_attention", "full_attention", "sliding_attention"]}
GEMMA_ROPE = {"full_attention": LINEAR, "sliding_attention": {"rope_theta": 300.0}}
GEMMA_ROPE["sliding_attention"]["rope_type"] = "default"
SLIDING = {"use_sliding_window": True, "sliding_window": 50}
AWKWARD = {"hidden_size": 50, "intermediate_size": 77, "vocab_size": 1031}
AWKWARD |= {"num_attention_heads": 5, "num_key_value_heads": 1}

# The family, its settings, and how it is saved.
CASES = {
    "gpt2": ("gpt2", {}, {}),
    "gpt2-untied-f16": ("gpt2", {"tie_word_embeddings": False}, {"dtype": torch.float16}),
    "gpt2-awkward": ("gpt2", {"n_embd": 45, "n_head": 5, "n_inner": 67, "vocab_size": 17001}, {}),
    "gpt2-by-layer": ("gpt2", {"scale_attn_by_inverse_layer_idx": True}, {}),
    "gpt2-unscaled": ("gpt2", {"scale_attn_weights": False, "n_head": 24}, {}),
    "gpt2-relu": ("gpt2", {"activation_function": "relu", "layer_norm_epsilon": 0.1}, {}),
    "gpt2-gelu": ("gpt2", {"activation_function": "gelu"}, {}),
    "llama": ("llama", {"num_key_value_heads": 6}, {}),
    "llama-tied-bf16": ("llama", {"tie_word_embeddings": True}, {"dtype": torch.bfloat16}),
    "llama-sharded": ("llama", {}, {"shard": "100KB", "dtype": torch.float16}),
    "llama-biases": ("llama", {"attention_bias": True, "mlp_bias": True}, {}),
    "llama-linear": ("llama", {"rope_parameters": LINEAR}, {}),
    "llama-linear-old": ("llama", {"rope_parameters": LINEAR}, {"old": True}),
    "llama3": ("llama", {"rope_parameters": LLAMA3}, {}),
    "llama3-old": ("llama", {"rope_parameters": LLAMA3}, {"old": True}),
    "llama-head-dim": ("llama", {"head_dim": 22, "hidden_act": "gelu_pytorch_tanh"}, {}),
    "llama-awkward": ("llama", AWKWARD, {}),
    "qwen2": ("qwen2", {}, {}),
    "qwen2-tied-old": ("qwen2", {**AWKWARD, "tie_word_embeddings": True}, {"old": True}),
    "qwen3": ("qwen3", {}, {"dtype": torch.bfloat16, "shard": "300KB"}),
    "qwen3-awkward": ("qwen3", {**AWKWARD, "head_dim": 14, "attention_bias": True}, {}),
    "qwen3-tied": ("qwen3", {"head_dim": 32, "tie_word_embeddings": True}, {}),
    "qwen2-yarn": ("qwen2", {"rope_parameters": YARN}, {"old": True}),
    "qwen2-sliding": ("qwen2", {**SLIDING, "max_window_layers": 1}, {"old": True}),
    "qwen3-yarn": ("qwen3", {"rope_parameters": ODD_YARN, "head_dim": 32}, {}),
    "mistral": ("mistral", {"sliding_window": 100}, {}),
    "mistral-narrow": ("mistral", {"sliding_window": 2, "head_dim": 10}, {}),
    "mistral-full": ("mistral", {"sliding_window": None}, {"old": True}),
    "gemma3_text": ("gemma3_text", GEMMA, {"dtype": torch.bfloat16}),
    "gemma3-linear": ("gemma3_text", {**GEMMA, "rope_parameters": GEMMA_ROPE}, {}),
    "phi3": ("phi3", {"sliding_window": 130}, {}),
    "phi3-longrope": (
        "phi3",
        {"rope_parameters": LONGROPE, "original_max_position_embeddings": 300},
        {},
    ),
    "smollm3": ("smollm3", {"no_rope_layer_interval": 2}, {}),
    "smollm3-sliding": (
        "smollm3",
        {**SLIDING, "no_rope_layers": [0, 1, 1], "rope_parameters": YARN},
        {"old": True},
    ),
}


def as_transformers_4(config):
    rope = config.pop("rope_parameters")
    config["rope_theta"] = rope.pop("rope_theta")
    if rope["rope_type"] == "linear":
        rope["type"] = rope.pop("rope_type")
    config["rope_scaling"] = None if rope.get("rope_type") == "default" else rope
    config["torch_dtype"] = config.pop("dtype")
    for newer in ["head_dim", "layer_types", "mlp_bias"]:
        config.pop(newer, None)
    return config


def save_random(folder, family, settings, dtype=torch.float32, shard="1GB", old=False):
    sizes = GPT2 if family == "gpt2" else ROTARY
    ids = {"bos_token_id": 0, "eos_token_id": 0, "pad_token_id": None}
    config = AutoConfig.for_model(family, **(ids | sizes | copy.deepcopy(settings)))
    model = AutoModelForCausalLM.from_config(config)
    # transformers starts with zero biases, unit gains and attention that is nearly even.
    for name, parameter in model.named_parameters():
        parameter.data.normal_(parameter.dim() == 1 and name.endswith("weight"), 0.1)
    model.to(dtype).save_pretrained(folder, max_shard_size=shard)
    assert (folder / "model.safetensors.index.json").exists() == (shard != "1GB")
    if old:
        path = folder / "config.json"
        path.write_text(json.dumps(as_transformers_4(json.loads(path.read_text()))))


def transformers_logits(folder, tokens):
    model = AutoModelForCausalLM.from_pretrained(folder, dtype=torch.float32)
    with torch.no_grad():
        return model(torch.tensor([tokens])).logits[0]


@pytest.mark.parametrize("name", CASES)
def test_logits(name, toolchain, tmp_path):
    """A prefill of more than the largest bucket, some decoding, and a second prefill."""
    family, settings, saving = CASES[name]
    folder = tmp_path / "model"
    save_random(folder, family, settings, **saving)
    tokens = torch.randint(301, [290]).tolist()
    expected = transformers_logits(folder, tokens)[259:]
    steps = [{"feed": tokens[:260]}, *({"feed": [token]} for token in tokens[260:265])]
    steps.append({"score": tokens[265:]})
    for backend in ["cpu", "sim", *(STAND_INS if name in tiny_models.FAMILIES else [])]:
        error = largest_error(toolchain.logits(folder, backend, steps), expected)
        print(f"{name} on {backend}: largest error {error:.3%}")
        assert error < BOUNDS.get(backend, BOUNDS["sim"])


@pytest.mark.parametrize("family", tiny_models.FAMILIES)
def test_the_reference_of_make_test(family, tmp_path):
    scaling = {key: value for key, value in LLAMA3.items() if key != "rope_theta"}
    llama = {"rope_scaling": scaling, "attention_bias": True, "mlp_bias": True, "head_dim": 8}
    llama["max_position_embeddings"] = 512
    settings = {"llama": llama, "qwen3": {"rope_scaling": YARN, "max_position_embeddings": 512}}
    config, weights = tiny_models.make(tmp_path, family, **settings.get(family, {}))
    tokens = torch.randint(256, [40]).tolist()
    ours = torch.tensor(reference_model.logits(config, weights, tokens))
    assert largest_error(ours, transformers_logits(tmp_path, tokens)) < 1e-5
