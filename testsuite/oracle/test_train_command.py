"""transformers opens what `anelm train` leaves, and finds the loss that it logged."""

import json
import sys

import pytest
import torch
from transformers import AutoModelForCausalLM, AutoTokenizer

from toolchain import BIN, ROOT

sys.path.append(str(ROOT / "testsuite" / "support"))
import tiny_models

PROMPT, COMPLETION = "the cat sat", " in a hat"


@pytest.mark.parametrize("scratch", [[], ["--scratch"]], ids=["tuned", "scratch"])
@pytest.mark.parametrize("family", tiny_models.FAMILIES)
def test_transformers_opens_the_result(toolchain, tmp_path, family, scratch):
    model, data, run = tmp_path / "model", tmp_path / "data.jsonl", tmp_path / "run"
    tiny_models.make(model, family, dtype="bf16", torch_dtype="bfloat16")
    data.write_text(json.dumps({"prompt": PROMPT, "completion": COMPLETION}))
    flags = ["--data", data, "--eval-data", data, "--out", run, "--backend", "cpu", *scratch]
    toolchain.call(BIN / "anelm", "train", model, *flags, "--seq", 24, "--steps", 12, "--lr", 5e-3)
    log = [json.loads(line) for line in (run / "log.jsonl").read_text().splitlines()]

    trained, notes = AutoModelForCausalLM.from_pretrained(run, output_loading_info=True)
    assert not any(notes.values()), notes
    assert trained.dtype == torch.float32
    encode = AutoTokenizer.from_pretrained(run).encode
    prompt, completion = encode(PROMPT), [*encode(COMPLETION), tiny_models.END_ID]
    labels = torch.tensor([[-100] * len(prompt) + completion])
    loss = trained(torch.tensor([prompt + completion]), labels=labels).loss.item()
    assert loss == pytest.approx(log[-1]["eval_loss"], rel=2e-3)
    assert loss < log[0]["loss"] - 0.3
