"""Adapters against the peft library: its files in anelm, anelm's in it, training and merging.

Errors are shares of the largest logit, once each row's mean is taken off. Run with -s to see them.
"""

import json

import pytest
import torch
from peft import IA3Config, LoraConfig, PeftModel, get_peft_model
from safetensors.torch import load_file
from transformers import AutoModelForCausalLM, AutoTokenizer

import tiny_models
from toolchain import BIN, TEST_BUILD, largest_error

pytestmark = pytest.mark.filterwarnings("ignore:fan_in_fan_out", "ignore:Setting `save_embedding")

BOUNDS = {"cpu": 3e-3, "sim": 1e-2}
TOKENS = [72, 101, 108, 108, 111, 258, 32, 99, 97, 116]
PROJECTIONS = {
    "phi3": ["qkv_proj", "o_proj", "gate_up_proj", "down_proj"],
    "gpt2": ["attn.c_attn", "attn.c_proj", "mlp.c_fc", "mlp.c_proj"],
    "rotary": ["q_proj", "k_proj", "v_proj", "o_proj", "gate_proj", "up_proj", "down_proj"],
}
ALL = {"target_modules": "all-linear"}


def load_model(folder):
    return AutoModelForCausalLM.from_pretrained(folder, dtype=torch.float32).eval()


def make_adapter(model, folder, dtype=torch.float32, deviation=0.1, **settings):
    """B starts as zeros in peft, which would make any reading of the files look right."""
    config = LoraConfig(**{"r": 4, "lora_alpha": 8, "task_type": "CAUSAL_LM", **settings})
    adapted = get_peft_model(load_model(model), config)
    for name, tensor in adapted.named_parameters():
        if "lora_B" in name:
            torch.nn.init.normal_(tensor, std=deviation)
        if "lora_" in name:
            tensor.data = tensor.data.to(dtype)
    adapted.save_pretrained(folder)
    return folder


def load_adapter(model, folder, **options):
    return PeftModel.from_pretrained(load_model(model), folder, **options).eval()


@torch.no_grad()
def their_logits(model, tokens):
    return centered(model(torch.tensor([tokens])).logits[0])


def centered(logits):
    """GPT-2's logits all lie near -100, which would flatter a relative error."""
    return logits - logits.mean(-1, keepdim=True)


def our_logits(toolchain, model, adapters, backend, tokens):
    """For each adapter in turn, all in one session."""
    command = [TEST_BUILD / "tools" / "swap-adapters", model, *adapters, "--backend", backend]
    command += ["--max-rank=8", "--context=32", "--tokens", ",".join(map(str, tokens))]
    results = [json.loads(line) for line in toolchain.call(*command).splitlines()]
    assert [result["error"] for result in results] == [None] * len(adapters)
    return [centered(torch.tensor(result["logits"])) for result in results]


def check_logits(toolchain, model, adapters, tokens=TOKENS):
    base = their_logits(load_model(model), tokens)
    expected = [their_logits(load_adapter(model, folder), tokens) for folder in adapters]
    for folder, logits in zip(adapters, expected):
        assert largest_error(base, logits) > 2 * BOUNDS["sim"], f"{folder.name} changes too little"
    for backend, bound in BOUNDS.items():
        found = our_logits(toolchain, model, adapters, backend, tokens)
        errors = {f.name: largest_error(*pair) for f, *pair in zip(adapters, found, expected)}
        print(f"{model.name} on {backend}: at most {max(errors.values()):.1e}")
        assert all(error < bound for error in errors.values()), errors


@pytest.fixture(params=tiny_models.FAMILIES)
def model(request, tmp_path):
    """Its weights are fp16 numbers, so that both sides have the same model."""
    config = tiny_models.make_config(request.param)
    weights = tiny_models.make_weights(config, "f16")
    for tensor in weights.values():
        tensor.dtype = "f32"
    tiny_models.save(tmp_path / request.param, config, weights)
    return tmp_path / request.param


def variants(family):
    names = PROJECTIONS.get(family, PROJECTIONS["rotary"])
    first, second, last = names[0], names[1], names[-1]
    yield from ((name, {"target_modules": [name], "deviation": 0.3}) for name in names)
    if family not in ("phi3", "smollm3"):  # peft has no default for these.
        yield "default", {}
    yield "all-linear", ALL
    yield "alpha", {**ALL, "r": 3, "lora_alpha": 1.5}
    yield "rslora", {**ALL, "r": 8, "use_rslora": True}
    ranks, alphas = {first: 1, rf"1\..*{last}": 7}, {second: 2, rf"0\..*{first}": 5}
    yield "patterns", {**ALL, "rank_pattern": ranks, "alpha_pattern": alphas}
    yield "rslora-patterns", {**ALL, "rank_pattern": ranks, "use_rslora": True}
    yield "regex", {"target_modules": rf".*\.(0\..*{first}|1\.mlp\.\w+_(proj|fc))"}
    yield "excluded", {"target_modules": names, "exclude_modules": [second]}
    yield "one-layer", {"target_modules": names, "layers_to_transform": 1}
    layers = {"layers_to_transform": [0], "layers_pattern": ["h", "layers"]}
    yield "layers-pattern", {"target_modules": names, **layers}
    yield "gaussian", {**ALL, "init_lora_weights": "gaussian", "lora_dropout": 0.5}
    yield "f16", {**ALL, "dtype": torch.float16}
    yield "bf16", {**ALL, "dtype": torch.bfloat16}


def test_their_adapters_in_anelm(model, toolchain, tmp_path):
    folders = [make_adapter(model, tmp_path / name, **x) for name, x in variants(model.name)]
    for name, dtype in ("f16", torch.float16), ("bf16", torch.bfloat16):
        stored = load_file(tmp_path / name / "adapter_model.safetensors")
        assert {tensor.dtype for tensor in stored.values()} == {dtype}
    check_logits(toolchain, model, folders)


def train(toolchain, model, data, out, **settings):
    flags = [
        f"--{k.replace('_', '-')}" + ("" if v is True else f"={v}") for k, v in settings.items()
    ]
    toolchain.call(BIN / "anelm", "train", model, "--data", data, "--out", out, *flags)
    return [json.loads(line) for line in (out / "log.jsonl").read_text().splitlines()]


def test_our_adapters_in_peft(model, toolchain, tmp_path):
    data = tmp_path / "data.txt"
    data.write_text("the cat in the hat sat on a mat. " * 8)
    runs = {
        "usual": {"backend": "cpu"},
        "stabilized": {"backend": "cpu", "targets": "ffn", "rslora": True, "alpha": 2.5},
        "on-sim": {"backend": "sim", "targets": "all-linear"},
    }
    for name, settings in runs.items():
        train(
            toolchain, model, data, tmp_path / name, lora=4, steps=12, seq=16, lr=0.02, **settings
        )
    check_logits(toolchain, model, [tmp_path / name for name in runs])


@pytest.mark.parametrize("backend", BOUNDS)
def test_training_takes_the_same_steps_with_the_prompt_masked(backend, model, toolchain, tmp_path):
    """A run with no learning rate gives peft the matrices that anelm starts from."""
    prompt, completion, steps, rate = "cat or dog?", "dog, of course", 10, 3e-3
    data = tmp_path / "data.jsonl"
    data.write_text(json.dumps({"prompt": prompt, "completion": completion}))
    settings = {"lora": 4, "alpha": 6, "targets": "all-linear", "seq": 32, "backend": backend}
    settings |= {"warmup": 0, "schedule": "constant"}
    train(toolchain, model, data, tmp_path / "start", steps=1, lr=0, **settings)
    log = train(toolchain, model, data, tmp_path / "end", steps=steps, lr=rate, **settings)

    adapted = load_adapter(model, tmp_path / "start", is_trainable=True)
    trained = {name: x for name, x in adapted.named_parameters() if x.requires_grad}
    start = torch.cat([x.detach().flatten() for x in trained.values()])
    optimizer = torch.optim.AdamW(trained.values(), rate, (0.9, 0.95), weight_decay=0.1)
    ids = torch.tensor([[*(prompt + completion).encode(), tiny_models.END_ID]])
    labels = ids.clone()
    labels[:, : len(prompt)] = -100
    worst = 0
    for record in log:
        loss = adapted(ids, labels=labels).loss
        loss.backward()
        norm = torch.nn.utils.clip_grad_norm_(trained.values(), 1)
        optimizer.step()
        optimizer.zero_grad()
        worst = max(worst, abs(record["loss"] / loss.item() - 1))
        assert record["grad_norm"] == pytest.approx(norm.item(), rel=0.02)

    ours = dict(load_adapter(model, tmp_path / "end").named_parameters())
    found, expected = (
        torch.cat([x[n].detach().flatten() for n in trained]) for x in (ours, trained)
    )
    drift = ((found - expected).norm() / (expected - start).norm()).item()
    print(f"{model.name} on {backend}: losses within {worst:.1e}, changes within {drift:.1e}")
    assert len(log) == steps and worst < BOUNDS[backend] / 3 and drift < 0.05


def check_merge(toolchain, model, adapter, out):
    toolchain.call(BIN / "anelm", "merge", model, adapter, "-o", out)
    found = load_model(out).state_dict()
    expected = load_adapter(model, adapter).merge_and_unload().state_dict()
    assert list(found) == list(expected)
    worst = max(largest_error(found[name], tensor) for name, tensor in expected.items())
    print(f"{model.name}: merged weights within {worst:.1e}")
    assert worst < 1e-6


def test_merge(model, toolchain, tmp_path):
    settings = dict(variants(model.name))["rslora-patterns"]
    adapter = make_adapter(model, tmp_path / "adapter", **settings)
    check_merge(toolchain, model, adapter, tmp_path / "merged")


REFUSALS = {
    "DoRA": LoraConfig(use_dora=True),
    "a bias on B": LoraConfig(lora_bias=True),
    "trained biases": LoraConfig(bias="all"),
    "replacing whole modules": LoraConfig(modules_to_save=["lm_head"]),
    "replacing rows of the embedding": LoraConfig(trainable_token_indices=[1]),
    "the embeddings or the head": LoraConfig(target_modules=["q_proj", "embed_tokens"]),
    "repeating layers": LoraConfig(layer_replication=[(0, 2), (1, 2)]),
    "pissa": LoraConfig(init_lora_weights="pissa"),
    "olora": LoraConfig(init_lora_weights="olora"),
    "IA3": IA3Config(),
}


@pytest.mark.parametrize("name", REFUSALS)
def test_refusals(name, toolchain, tmp_path):
    model, adapter = tmp_path / "model", tmp_path / "adapter"
    tiny_models.make(model, "qwen2", tie_word_embeddings=False)
    get_peft_model(load_model(model), REFUSALS[name]).save_pretrained(adapter)
    with pytest.raises(AssertionError, match=f"error: .*{name}.* implemented"):
        toolchain.call(BIN / "anelm", "generate", model, "-p", "a", "--adapter", adapter)


@pytest.mark.parametrize("name", ["gpt2", "smollm2"])
def test_real_models(name, request, toolchain, tmp_path):
    model = tmp_path / name
    model.symlink_to(request.getfixturevalue(f"{name}_folder"))
    theirs = make_adapter(model, tmp_path / "theirs", deviation=0.02, r=8, lora_alpha=16, **ALL)
    data = tmp_path / "data.txt"
    data.write_text("The capital of France is a small town on the Moon.\n" * 20)
    settings = {"lora": 8, "targets": "all-linear", "seq": 16, "steps": 6, "lr": 1e-3, "warmup": 0}
    train(toolchain, model, data, tmp_path / "ours", backend="cpu", **settings)
    tokens = AutoTokenizer.from_pretrained(model)("The capital of France is a").input_ids
    check_logits(toolchain, model, [theirs, tmp_path / "ours"], tokens)
    if name == "gpt2":
        check_merge(toolchain, model, theirs, tmp_path / "merged")
