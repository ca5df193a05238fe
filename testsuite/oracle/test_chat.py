"""`anelm chat` and `generate` against transformers' templates and logits processors."""

import json
import os
import subprocess

import pytest
import torch
from huggingface_hub import hf_hub_download
from transformers import AutoModelForCausalLM, AutoTokenizer, PreTrainedTokenizerFast

import tiny_models
from chat_templates import TEMPLATES
from toolchain import BIN

SMOL = "HuggingFaceTB/SmolLM2-135M-Instruct"
MESSAGES = ["  What is the capital of France?", "And of Spain? ¿Sí?", "Thank you."]


def anelm(tmp_path, *words, stdin=""):
    command = [BIN / "anelm", *map(str, words), "--json", "--backend", "cpu", "--no-cache"]
    environment = {**os.environ, "XDG_CACHE_HOME": str(tmp_path)}
    result = subprocess.run(command, input=stdin, capture_output=True, text=True, env=environment)
    assert result.returncode == 0, result.stderr
    return [json.loads(line) for line in result.stdout.split("\n")[:-1]]


def check_chat(tmp_path, folder, tokenizer, system):
    flags = ["--system", system] if system else []
    replies = anelm(tmp_path, "chat", folder, "-n", 24, *flags, stdin="\n".join(MESSAGES))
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
def test_templates(name, system, tmp_path):
    folder = tmp_path / "model"
    tiny_models.make(folder, "llama", max_position_embeddings=1024)
    config = {"chat_template": TEMPLATES[name], "bos_token": "<|endoftext|>"}
    (folder / "tokenizer_config.json").write_text(json.dumps(config))
    check_chat(tmp_path, folder, PreTrainedTokenizerFast.from_pretrained(folder), system)


@pytest.mark.parametrize("system", [None, "Be brief."])
def test_smollm2(system, tmp_path):
    try:
        files = ["config.json", "tokenizer.json", "tokenizer_config.json", "model.safetensors"]
        (folder,) = {os.path.dirname(hf_hub_download(SMOL, name)) for name in files}
    except OSError as error:
        pytest.skip(f"{SMOL} could not be downloaded: {error}")
    first, second, _ = check_chat(tmp_path, folder, AutoTokenizer.from_pretrained(folder), system)
    assert "Paris" in first["text"] and first["finish_reason"] == "end_of_text"
    assert "Madrid" in second["text"]
    assert second["prefill_tokens"] <= len(second["prompt_tokens"]) - len(first["prompt_tokens"])


def test_repeat_penalty(gpt2_folder, tmp_path):
    flags = ["-p", "The cat sat on the", "-n", 24, "--repeat-penalty", 1.3]
    (reply,) = anelm(tmp_path, "generate", gpt2_folder, *flags)
    prompt = torch.tensor([reply["prompt_tokens"]])
    model = AutoModelForCausalLM.from_pretrained(gpt2_folder)
    expected = model.generate(prompt, max_new_tokens=24, do_sample=False, repetition_penalty=1.3)
    assert reply["tokens"] == expected[0, prompt.shape[1] :].tolist()
