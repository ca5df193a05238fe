"""`anelm train` beside PyTorch, from the same weights and batches; its result in transformers."""

import json
import math
from pydoc_data.topics import topics

import numpy as np
import pytest
import torch
from safetensors.torch import load_file
from transformers import AutoModelForCausalLM, PreTrainedTokenizerFast

import tiny_models
from toolchain import BIN, cosine

PROMPT, COMPLETION = "the cat sat", " in a hat"
BOUNDS = {"cpu": 0.01, "sim": 0.03}
WARMUP = 5


def train(toolchain, model, data, out, *flags):
    out = toolchain.folder / out
    toolchain.call(BIN / "anelm", "train", model, "--data", data, "--out", out, *flags)
    return [json.loads(line) for line in (out / "log.jsonl").read_text().splitlines()]


def order_of(toolchain, count):
    """The order in which a run takes `count` windows, found from examples of each length."""
    model, data = toolchain.folder / "counter", toolchain.folder / "lengths.jsonl"
    tiny_models.make(model, "llama", num_hidden_layers=1)
    records = ({"prompt": "Q", "completion": "A" * i} for i in range(count))
    data.write_text("\n".join(map(json.dumps, records)))
    flags = ["--steps", count, "--holdout", 0, "--backend", "cpu"]
    return [record["tokens"] - 1 for record in train(toolchain, model, data, "order", *flags)]


def train_in_pytorch(folder, batches, rate):
    """With anelm's documented defaults. Returns the losses, the norms and the weights."""
    model = AutoModelForCausalLM.from_pretrained(folder, dtype=torch.float32).eval()
    matrices = [tensor for tensor in model.parameters() if tensor.dim() > 1]
    vectors = [tensor for tensor in model.parameters() if tensor.dim() == 1]
    groups = [{"params": matrices, "weight_decay": 0.1}, {"params": vectors, "weight_decay": 0}]
    optimizer = torch.optim.AdamW(groups, betas=(0.9, 0.95))
    losses, norms = [], []
    for done, batch in enumerate(batches):
        share = (done + 1) / WARMUP
        if done >= WARMUP:
            share = 0.55 + 0.45 * math.cos(math.pi * (done - WARMUP) / (len(batches) - WARMUP))
        for group in optimizer.param_groups:
            group["lr"] = rate * share
        logits = model(batch[:, :-1]).logits
        loss = torch.nn.functional.cross_entropy(logits.flatten(0, 1), batch[:, 1:].flatten())
        optimizer.zero_grad()
        loss.backward()
        norms.append(torch.nn.utils.clip_grad_norm_(model.parameters(), 1).item())
        losses.append(loss.item())
        optimizer.step()
    return losses, norms, model.state_dict()


def compare(toolchain, model, backend, steps, batch, seq, rate):
    """Returns anelm's log, and PyTorch's weights."""
    ids = PreTrainedTokenizerFast.from_pretrained(model).encode(
        topics["assignment"] + topics["class"]
    )
    ids = ids[: steps * batch * seq + 1]
    data = toolchain.folder / "ids.bin"
    np.array(ids, "<u2").tofile(data)
    flags = ["--steps", steps, "--batch", batch, "--seq", seq, "--lr", rate, "--warmup", WARMUP]
    log = train(toolchain, model, data, "run", *flags, "--holdout", 0, "--backend", backend)
    windows = torch.tensor(ids).unfold(0, seq + 1, seq)[order_of(toolchain, steps * batch)]
    losses, norms, weights = train_in_pytorch(model, windows.split(batch), rate)

    worst = max(abs(record["loss"] / loss - 1) for record, loss in zip(log, losses, strict=True))
    print(f"loss {losses[0]:.3f} to {losses[-1]:.3f}, at worst {worst:.4%} from PyTorch's")
    assert worst < BOUNDS[backend]
    assert log[0]["grad_norm"] == pytest.approx(norms[0], rel=BOUNDS[backend])
    assert not any(record["skipped"] or record["compiles"] for record in log)
    return log, weights


@pytest.mark.parametrize("backend", BOUNDS)
@pytest.mark.parametrize("family", tiny_models.FAMILIES)
def test_fifty_steps_follow_pytorch(toolchain, tmp_path, family, backend):
    model = tmp_path / "model"
    tiny_models.make(model, family)
    log, expected = compare(toolchain, model, backend, steps=50, batch=2, seq=33, rate=5e-3)
    assert log[-1]["loss"] < 0.7 * log[0]["loss"]
    assert log[0]["dispatches"] <= 3 * 2 * 2  # Layers, and windows.
    before = load_file(model / "model.safetensors")
    after = load_file(tmp_path / "run" / "model.safetensors")
    for name, start in before.items():
        moved, theirs = after[name] - start, expected[name] - start
        if name.endswith("c_attn.bias"):
            # The keys' bias has no true gradient, and Adam blows rounding up to full steps.
            moved, theirs = (change.view(3, -1)[::2] for change in (moved, theirs))
        assert cosine(moved, theirs) > 0.99, name


@pytest.mark.parametrize("backend", BOUNDS)
@pytest.mark.parametrize("name", ["gpt2", "smollm2"])
def test_real_models_follow_pytorch(toolchain, request, name, backend):
    model = request.getfixturevalue(f"{name}_folder")
    compare(toolchain, model, backend, steps=8, batch=1, seq=32, rate=5e-5)
    toolchain.call(
        BIN / "anelm", "generate", toolchain.folder / "run", "-p", PROMPT, "--max-tokens", 2
    )


@pytest.mark.parametrize("scratch", [[], ["--scratch"]], ids=["tuned", "scratch"])
@pytest.mark.parametrize("family", tiny_models.FAMILIES)
def test_transformers_opens_the_result(toolchain, tmp_path, family, scratch):
    model, data, run = tmp_path / "model", tmp_path / "data.jsonl", tmp_path / "run"
    tiny_models.make(model, family, dtype="bf16", torch_dtype="bfloat16")
    data.write_text(json.dumps({"prompt": PROMPT, "completion": COMPLETION}))
    flags = ["--eval-data", data, "--seq", 24, "--steps", 12, "--lr", 5e-3, "--backend", "cpu"]
    log = train(toolchain, model, data, "run", *flags, *scratch)

    trained, notes = AutoModelForCausalLM.from_pretrained(run, output_loading_info=True)
    assert not any(notes.values()), notes
    assert trained.dtype == torch.float32
    encode = PreTrainedTokenizerFast.from_pretrained(run).encode
    prompt, completion = encode(PROMPT), [*encode(COMPLETION), tiny_models.END_ID]
    labels = torch.tensor([[-100] * len(prompt) + completion])
    loss = trained(torch.tensor([prompt + completion]), labels=labels).loss.item()
    assert loss == pytest.approx(log[-1]["eval_loss"], rel=2e-3)
    assert loss < log[0]["loss"] - 0.3
