"""`anelm chat` and `generate` against transformers' templates and logits processors."""

import json

import pytest
import torch
from transformers import AutoModelForCausalLM, AutoTokenizer, PreTrainedTokenizerFast

import tiny_models
from chat_templates import TEMPLATES

MESSAGES = ["  What is the capital of France?", "And of Spain? ¿Sí?", "Thank you."]


def check_chat(toolchain, folder, tokenizer, system):
    flags = ["--system", system] if system else []
    replies = toolchain.anelm(
        "chat", folder, "--no-cache", "-n", 24, *flags, stdin="\n".join(MESSAGES)
    )
    history = [{"role": "system", "content": system}] if system else []
    for message, reply in zip(MESSAGES, replies, strict=True):
        history.append({"role": "user", "content": message})
        expected = tokenizer.apply_chat_template(history, add_generation_prompt=True)["input_ids"]
        assert tokenizer.decode(reply["prompt_tokens"]) == tokenizer.decode(expected)
        assert reply["prompt_tokens"] == expected
        history.append({"role": "assistant", "content": reply["text"]})
    return replies


@pytest.mark.parametrize("system", [None, " Be brief. "])
@pytest.mark.parametrize("name", TEMPLATES)
def test_templates(name, system, tmp_path, toolchain):
    folder = tmp_path / "model"
    tiny_models.make(folder, "llama", max_position_embeddings=1024)
    config = {"chat_template": TEMPLATES[name], "bos_token": "<|endoftext|>"}
    (folder / "tokenizer_config.json").write_text(json.dumps(config))
    check_chat(toolchain, folder, PreTrainedTokenizerFast.from_pretrained(folder), system)


@pytest.mark.parametrize("system", [None, "Be brief."])
def test_smollm2(system, smollm2_folder, toolchain):
    tokenizer = AutoTokenizer.from_pretrained(smollm2_folder)
    first, second, _ = check_chat(toolchain, smollm2_folder, tokenizer, system)
    assert "Paris" in first["text"] and first["finish_reason"] == "end_of_text"
    assert "Madrid" in second["text"]
    assert second["prefill_tokens"] <= len(second["prompt_tokens"]) - len(first["prompt_tokens"])


def test_repeat_penalty(gpt2_folder, toolchain):
    flags = ["-p", "The cat sat on the", "-n", 24, "--repeat-penalty", 1.3]
    (reply,) = toolchain.anelm("generate", gpt2_folder, "--no-cache", *flags)
    prompt = torch.tensor([reply["prompt_tokens"]])
    model = AutoModelForCausalLM.from_pretrained(gpt2_folder)
    expected = model.generate(prompt, max_new_tokens=24, do_sample=False, repetition_penalty=1.3)
    assert reply["tokens"] == expected[0, prompt.shape[1] :].tolist()
