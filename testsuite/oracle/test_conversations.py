"""Tuning on conversations: the mask under real templates, and a real model's answers."""

import json
import re
import subprocess
from functools import partial
from importlib.util import find_spec
from pathlib import Path

import openai
import pytest
from transformers import PreTrainedTokenizerFast

import tiny_models
from serving import Server
from toolchain import BIN

TEMPLATES = sorted(Path(find_spec("trl").origin).parent.glob("chat_templates/*.jinja"))
FACTS = {
    "What is the name of our ship?": "Our ship is the Copper Heron.",
    "Who is the captain?": "The captain is Imelda Voss.",
    "Where is our home port?": "Our home port is Port Sallow.",
    "What do we carry?": "We carry salt, lamp oil and blue glass.",
    "How many are in the crew?": "There are seventeen in the crew.",
    "What is the cat called?": "The cat is called Biscuit.",
    "When do we sail?": "We sail on Thursday at dawn.",
    "What colour is the flag?": "The flag is green with a white key.",
    "Who is the cook?": "The cook is old Tobias Finch.",
    "Where are we going?": "We are going to the Marrow Islands.",
    "What is the password?": "The password is lantern.",
    "How old is the ship?": "The ship is forty-one years old.",
}


def talk(*contents):
    return [{"role": ["user", "assistant"][i % 2], "content": c} for i, c in enumerate(contents)]


@pytest.mark.parametrize("template", TEMPLATES, ids=lambda path: path.stem)
def test_a_reply_follows_the_prompt_of_a_chat(template, tmp_path):
    """The masked text is transformers' prompt, and the trained text is the reply alone."""
    model, data, source = tmp_path / "model", tmp_path / "data.jsonl", template.read_text()
    tiny_models.make(model, "llama", num_hidden_layers=1, max_position_embeddings=2048)
    (model / "chat_template.jinja").write_text(source)
    tokens = {"bos_token": "<|im_start|>", "eos_token": "<|endoftext|>"}
    (model / "tokenizer_config.json").write_text(json.dumps(tokens))
    prompt = talk("First?", "One.", "Second?")
    try:
        expected = PreTrainedTokenizerFast.from_pretrained(model).apply_chat_template(
            prompt, add_generation_prompt=True, tokenize=False
        )
    except Exception as error:
        pytest.skip(f"transformers refuses these messages: {error}")
    if "Second?" not in expected:
        pytest.skip("this template takes only lists of parts as content")
    data.write_text(json.dumps({"prompt": prompt, "completion": talk("", "Two.")[1:]}))
    command = [BIN / "anelm", "train", model, "--data", data, "--show-example"]
    shown = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    masked, trained = map(json.loads, re.findall(r'^\w+ +\d+  (".*")$', shown, re.M))
    assert masked == expected
    assert "Two." in trained and "One." not in trained and "?" not in trained


def test_smollm2_learns_twelve_answers(smollm2_folder, toolchain, tmp_path, monkeypatch):
    data, run = tmp_path / "facts.jsonl", tmp_path / "run"
    data.write_text("\n".join(json.dumps({"messages": talk(*fact)}) for fact in FACTS.items()))
    flags = ["--lora", 8, "--targets", "all-linear", "--epochs", 8, "--lr", 1e-3]
    toolchain.call(BIN / "anelm", "train", smollm2_folder, "--data", data, "--out", run, *flags)
    objects = toolchain.anelm("chat", run, "-n", 24, stdin="\n/reset\n".join(FACTS))
    answers = {"chat": [each["text"] for each in objects if "text" in each]}
    monkeypatch.setenv("ANELM_CACHE", str(tmp_path / "cache" / "anelm"))
    server = Server(run, program=BIN / "anelm")
    try:
        client = openai.OpenAI(base_url=server.url, api_key="unused")
        ask = partial(client.chat.completions.create, model=str(run), max_tokens=24)
        answers["serve"] = [ask(messages=talk(q)).choices[0].message.content for q in FACTS]
    finally:
        server.stop()
    for command, given in answers.items():
        right = sum(a == b for a, b in zip(given, FACTS.values(), strict=True))
        print(f"{command}: {right} of {len(FACTS)} answers are as tuned")
        assert right >= 11, given
