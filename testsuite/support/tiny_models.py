"""Makes small Hugging Face folders of each family, with seeded weights and a tokenizer.

    tiny_models.make("m", "llama", num_hidden_layers=1, dtype="bf16")
    python tiny_models.py FOLDER FAMILY [SETTING=JSON ...]

The tokenizer is byte-level: ids 0 to 255 are the bytes, then come MERGES and SPECIAL_TOKENS.
"""

import json
import sys
from pathlib import Path

import tensors

FAMILIES = ["gpt2", "llama", "qwen2", "qwen3", "mistral", "gemma3_text", "phi3", "smollm3"]
MERGES = [("t", "h"), ("th", "e"), ("Ġ", "the"), ("i", "n"), ("Ġ", "a")]
SPECIAL_TOKENS = ["<|endoftext|>", "<|im_start|>", "<|im_end|>"]
END_ID = 256 + len(MERGES)
VOCABULARY = END_ID + len(SPECIAL_TOKENS)

# Six heads over two, since four over two hides a wrong grouping.
ROTARY = {
    "hidden_size": 24,
    "intermediate_size": 40,
    "num_hidden_layers": 2,
    "num_attention_heads": 6,
    "num_key_value_heads": 2,
    "max_position_embeddings": 128,
    "rms_norm_eps": 1e-5,
    "rope_theta": 10000.0,
    "tie_word_embeddings": False,
}
CONFIGS = {
    "gpt2": {"n_embd": 24, "n_layer": 2, "n_head": 3, "n_positions": 128},
    "llama": ROTARY,
    "qwen2": {**ROTARY, "tie_word_embeddings": True},
    "qwen3": {**ROTARY, "head_dim": 8},
    "mistral": {**ROTARY, "sliding_window": 5},
    "gemma3_text": {
        **ROTARY,
        "head_dim": 8,
        "tie_word_embeddings": True,
        "query_pre_attn_scalar": 12,
        "sliding_window": 5,
        "sliding_window_pattern": 2,
        "rope_local_base_freq": 50.0,
    },
    "phi3": {**ROTARY, "sliding_window": 7, "pad_token_id": 0},
    "smollm3": {**ROTARY, "no_rope_layers": [1, 0], "pad_token_id": 0},
}


def make_config(family, **settings):
    """A setting of None is left out."""
    common = {"model_type": family, "vocab_size": VOCABULARY}
    config = {**common, "bos_token_id": END_ID, "eos_token_id": END_ID, **CONFIGS[family]}
    return {key: value for key, value in {**config, **settings}.items() if value is not None}


def gpt2_shapes(config):
    dim = config["n_embd"]
    hidden = config.get("n_inner", 4 * dim)
    yield "transformer.wte.weight", [config["vocab_size"], dim]
    yield "transformer.wpe.weight", [config["n_positions"], dim]
    modules = {"transformer.ln_f": [dim]}
    for i in range(config["n_layer"]):
        layer = {"ln_1": [dim], "attn.c_attn": [dim, 3 * dim], "attn.c_proj": [dim, dim]}
        layer |= {"ln_2": [dim], "mlp.c_fc": [dim, hidden], "mlp.c_proj": [hidden, dim]}
        modules |= {f"transformer.h.{i}.{name}": shape for name, shape in layer.items()}
    for name, shape in modules.items():
        yield f"{name}.weight", shape
        yield f"{name}.bias", shape[-1:]
    if not config.get("tie_word_embeddings", True):
        yield "lm_head.weight", [config["vocab_size"], dim]


def rotary_shapes(config):
    family, dim, hidden = config["model_type"], config["hidden_size"], config["intermediate_size"]
    heads = config["num_attention_heads"]
    size = config.get("head_dim", dim // heads)
    keys = config.get("num_key_value_heads", heads) * size
    attention_bias, mlp_bias = config.get("attention_bias"), config.get("mlp_bias")
    layer = [
        ("input_layernorm", [dim], False),
        ("post_attention_layernorm", [dim], False),
        ("self_attn.q_proj", [heads * size, dim], attention_bias or family == "qwen2"),
        ("self_attn.k_proj", [keys, dim], attention_bias or family == "qwen2"),
        ("self_attn.v_proj", [keys, dim], attention_bias or family == "qwen2"),
        ("self_attn.o_proj", [dim, heads * size], attention_bias),
        ("mlp.gate_proj", [hidden, dim], mlp_bias),
        ("mlp.up_proj", [hidden, dim], mlp_bias),
        ("mlp.down_proj", [dim, hidden], mlp_bias),
    ]
    if family == "phi3":
        layer = [
            row for row in layer if "norm" in row[0] or row[0].endswith(("o_proj", "down_proj"))
        ]
        layer += [("self_attn.qkv_proj", [heads * size + 2 * keys, dim], False)]
        layer += [("mlp.gate_up_proj", [2 * hidden, dim], False)]
    if family == "gemma3_text":
        layer += [(f"{side}_feedforward_layernorm", [dim], False) for side in ["pre", "post"]]
    if family in ["qwen3", "gemma3_text"]:
        layer += [("self_attn.q_norm", [size], False), ("self_attn.k_norm", [size], False)]
    yield "model.embed_tokens.weight", [config["vocab_size"], dim]
    yield "model.norm.weight", [dim]
    for i in range(config["num_hidden_layers"]):
        for name, shape, biased in layer:
            yield f"model.layers.{i}.{name}.weight", shape
            if biased:
                yield f"model.layers.{i}.{name}.bias", shape[:1]
    if not config.get("tie_word_embeddings"):
        yield "lm_head.weight", [config["vocab_size"], dim]


def make_weights(config, dtype="f32", seed=0):
    """Large enough that every weight matters to the logits. Gains lie round 1."""
    shapes = gpt2_shapes if config["model_type"] == "gpt2" else rotary_shapes
    weights = {}
    for index, (name, shape) in enumerate(shapes(config)):
        offset = len(shape) == 1 and name.endswith(".weight")
        offset &= config["model_type"] != "gemma3_text"  # Which stores its gains less 1.
        values = tensors.normal("f32", shape, seed * 1000 + index, 0.2).values
        exact = tensors.Tensor(dtype, shape, [value + offset for value in values]).to_bytes()
        weights[name] = tensors.Tensor.from_bytes(dtype, shape, exact)
    return weights


def byte_characters():
    """The printable character that stands for each byte in a byte-level vocabulary."""
    plain = {*range(33, 127), *range(161, 173), *range(174, 256)}
    moved = [byte for byte in range(256) if byte not in plain]
    return [chr(byte if byte in plain else 256 + moved.index(byte)) for byte in range(256)]


def make_tokenizer():
    pieces = byte_characters() + [left + right for left, right in MERGES]
    flags = dict.fromkeys(["single_word", "lstrip", "rstrip", "normalized"], False)
    level = {"type": "ByteLevel", "add_prefix_space": False, "trim_offsets": True}
    return {
        "version": "1.0",
        "added_tokens": [
            {"id": END_ID + i, "content": text, "special": True, **flags}
            for i, text in enumerate(SPECIAL_TOKENS)
        ],
        "normalizer": None,
        "pre_tokenizer": {**level, "use_regex": True},
        "post_processor": None,
        "decoder": {**level, "use_regex": True},
        "model": {
            "type": "BPE",
            "vocab": {piece: i for i, piece in enumerate(pieces)},
            "merges": [" ".join(pair) for pair in MERGES],
        },
    }


def save(folder, config, weights, shards=1):
    folder = Path(folder)
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "config.json").write_text(json.dumps(config, indent=2))
    (folder / "tokenizer.json").write_text(json.dumps(make_tokenizer()))
    if shards == 1:
        tensors.save_safetensors(folder / "model.safetensors", weights)
        return
    files = [f"model-{i + 1:05}-of-{shards:05}.safetensors" for i in range(shards)]
    places = {name: files[i % shards] for i, name in enumerate(weights)}
    for file in files:
        part = {name: tensor for name, tensor in weights.items() if places[name] == file}
        tensors.save_safetensors(folder / file, part)
    index = {"metadata": {}, "weight_map": places}
    (folder / "model.safetensors.index.json").write_text(json.dumps(index))


def make(folder, family, dtype="f32", seed=0, shards=1, **settings):
    """Writes a folder, and returns its config and its weights."""
    config = make_config(family, **settings)
    weights = make_weights(config, dtype, seed)
    save(folder, config, weights, shards)
    return config, weights


if __name__ == "__main__":
    pairs = (word.split("=", 1) for word in sys.argv[3:])
    make(sys.argv[1], sys.argv[2], **{key: json.loads(value) for key, value in pairs})
