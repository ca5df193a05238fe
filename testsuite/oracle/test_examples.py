"""The examples against PyTorch and transformers."""

import json
from pathlib import Path

import pytest
import torch
import torch.nn.functional as F
import transformers

from toolchain import EXAMPLES, STAND_INS, channel_first, cosine, largest_error

TEXT = (
    "A compiler reads a program in one language and writes it in another. Between the two it "
    "checks what it was given, and says exactly where that is wrong. "
) * 10


@pytest.mark.parametrize("backend", ["cpu", "sim"])
def test_first(toolchain, backend):
    x = torch.randn(1, 32, 64).half().float()
    up, down = torch.randn(256, 64) * 0.1, torch.randn(64, 256) * 0.1
    y = x + F.gelu(F.rms_norm(x, [64], eps=1e-5) @ up.T, approximate="tanh") @ down.T
    model = toolchain.compile(EXAMPLES / "first.gir", weights={"up": up, "down": down})
    result = toolchain.run(model, backend, x=channel_first(x))["y"]
    assert largest_error(result, channel_first(y)) <= 2e-3


@pytest.fixture(scope="module")
def gpt2_states(gpt2_folder):
    """What enters each block of GPT-2 for 256 tokens of text."""
    ids = transformers.AutoTokenizer.from_pretrained(gpt2_folder)(TEXT).input_ids[:256]
    with torch.no_grad():
        model = transformers.GPT2Model.from_pretrained(gpt2_folder)
        return model(torch.tensor([ids]), output_hidden_states=True).hidden_states


@pytest.mark.parametrize("backend", ["cpu", "sim", *STAND_INS])
@pytest.mark.parametrize(("layer", "tokens"), [(0, 256), (0, 7), (2, 64), (10, 64)])
def test_gpt2_block(toolchain, gpt2_folder, gpt2_states, layer, tokens, backend):
    x, y = (channel_first(state[:, :tokens]) for state in gpt2_states[layer : layer + 2])
    checkpoint = Path(gpt2_folder) / "model.safetensors"
    model = toolchain.compile(
        EXAMPLES / "gpt2_block.gir", weights=checkpoint, LAYER=layer, S=tokens
    )
    result = toolchain.run(model, backend, x=x)["y"]
    assert cosine(result, y) >= 0.9999
    # From block 2 on the first token is so large that it would hide errors in the others.
    assert torch.cosine_similarity(result.float(), y, dim=1).min() >= 0.9999


def llama_layer(size, hidden, heads):
    """A one-layer Llama of transformers, with weights that fp16 holds exactly."""
    config = transformers.LlamaConfig(
        vocab_size=8,
        hidden_size=size,
        intermediate_size=hidden,
        num_attention_heads=heads,
        num_hidden_layers=1,
        rms_norm_eps=1e-5,
    )
    model = transformers.LlamaModel(config)
    model.norm = torch.nn.Identity()
    for weight in model.layers.parameters():
        noise = torch.randn_like(weight)
        values = 1 + 0.2 * noise if weight.dim() == 1 else noise * weight.shape[1] ** -0.5
        weight.data = values.half().float()
    return model


def autograd_results(model, x, dy):
    x = x.clone().requires_grad_()
    y = model(inputs_embeds=x).last_hidden_state
    y.backward(dy)

    def gradient(*names):
        return torch.cat([model.layers[0].get_submodule(name).weight.grad for name in names])

    return {
        "y": channel_first(y),
        "dx": channel_first(x.grad),
        "dattention_gain": gradient("input_layernorm"),
        "dw_qkv": gradient("self_attn.q_proj", "self_attn.k_proj", "self_attn.v_proj"),
        "dwo": gradient("self_attn.o_proj"),
        "dffn_gain": gradient("post_attention_layernorm"),
        "dw_gate_up": gradient("mlp.gate_proj", "mlp.up_proj"),
        "dw_down": gradient("mlp.down_proj"),
    }


SMALL = {"D": 96, "HIDDEN": 160, "H": 3, "S": 20}
FULL = {"D": 768, "HIDDEN": 2048, "H": 12, "S": 256}


@pytest.mark.parametrize(("backend", "tolerance"), [("cpu", 2e-3), ("sim", 1e-2)])
@pytest.mark.parametrize(
    ("sizes", "scale", "flags", "programs"),
    [
        pytest.param(FULL, 1, [], 6, id="full"),
        pytest.param(SMALL, 1, [], 6, id="small"),
        pytest.param(SMALL, 300, [], 6, id="squares-overflow"),
        pytest.param(SMALL, 1, ["--disable-pass=wot-fuse"], 7, id="unfused"),
    ],
)
def test_llama_train_layer(toolchain, sizes, scale, flags, programs, backend, tolerance):
    reference = llama_layer(sizes["D"], sizes["HIDDEN"], sizes["H"])
    x, dy = torch.randn(2, 1, sizes["S"], sizes["D"])
    x, dy = (x * scale).half().float(), dy.half().float()
    weights = reference.layers.state_dict(prefix="model.layers.")
    model = toolchain.compile(EXAMPLES / "llama_train_layer.gir", *flags, weights=weights, **sizes)
    assert len(json.loads(model.with_suffix(".json").read_text())["programs"]) == programs

    results = toolchain.run(model, backend, x=channel_first(x), dy=channel_first(dy))
    expected = autograd_results(reference, x, dy)
    assert results.keys() == expected.keys()
    for name, tensor in expected.items():
        assert largest_error(results[name], tensor) <= tolerance, name
