"""Chat templates against transformers: our own cases, and every template in the trl wheel."""

import importlib.util
import itertools
from pathlib import Path

import pytest
from tokenizers import Tokenizer, models
from transformers import PreTrainedTokenizerFast
from transformers.utils.chat_template_utils import render_jinja_template

from template_cases import ERRORS, TEMPLATES, UNSUPPORTED, VARIABLES, render

PROGRAM = Path(__file__).resolve().parents[2] / "build/release/test/tools/render-template"
TRL = Path(importlib.util.find_spec("trl").origin).parent / "chat_templates"
TOKENS = {"bos_token": "<s>", "eos_token": "</s>"}

WEATHER = {
    "name": "weather",
    "description": "Looks <it> up. Ça va?",
    "parameters": {
        "type": "object",
        "properties": {
            "city": {"type": "string", "description": 'A "name"', "enum": ["Köln", "Oslo"]},
            "days": {"type": "array", "items": {"type": "integer"}, "default": [1]},
            "More": {"type": "object", "properties": {"x": {"type": ["number", "null"]}}},
            "exact": {"type": "boolean", "description": "Or not", "nullable": True},
        },
        "required": ["city"],
    },
}
ARGUMENTS = {"city": "Köln", "days": [1, 2], "More": {"x": 0.5}, "exact": True}
CALL = {
    "id": "abcdefghi",
    "type": "function",
    "function": {"name": "weather", "arguments": ARGUMENTS},
}


def turn(role, content, **more):
    return {"role": role, "content": content, **more}


ASK = [turn("user", " What's 'new' in 東京?\n")]
CONVERSATIONS = [
    ASK,
    [*ASK, turn("assistant", "<think>\nHm.\n</think>\n\nLittle."), turn("user", "Why & how?")],
    [*ASK, turn("assistant", "A lot. ", reasoning_content="So."), *ASK, turn("assistant", "No.")],
    [
        *ASK,
        turn("assistant", "", tool_calls=[CALL]),
        turn("tool", '{"c": 20}', name="weather", tool_call_id=CALL["id"]),
        turn("assistant", "Mild."),
        *ASK,
    ],
    [*ASK, turn("assistant", None, tool_calls=[CALL, CALL])],
    [turn("user", [{"type": "text", "text": "Parts"}, {"type": "image"}])],
]
SETTINGS = [
    {"add_generation_prompt": True},
    {"add_generation_prompt": False},
    {"add_generation_prompt": True, "tools": [{"type": "function", "function": WEATHER}]},
    {"add_generation_prompt": True, "variables": {"enable_thinking": False}},
]


def by_jinja(template):
    return render_jinja_template([[]], chat_template=template, **VARIABLES)[0][0]


@pytest.mark.parametrize(("template", "expected"), TEMPLATES)
def test_jinja_gives_the_values_that_we_expect(template, expected):
    assert by_jinja(template) == expected


@pytest.mark.parametrize("template", [template for template, _ in ERRORS])
def test_jinja_refuses_what_we_expect(template):
    with pytest.raises(Exception):  # noqa: B017
        by_jinja(template)


@pytest.mark.parametrize("template", [template for template, _ in UNSUPPORTED])
def test_jinja_takes_what_we_lack(template):
    assert by_jinja(template)


@pytest.mark.parametrize("path", sorted(TRL.glob("*.jinja")), ids=lambda path: path.stem)
def test_a_real_template(path):
    """We give the same text where transformers gives one, and an error where it does not."""
    tokenizer = PreTrainedTokenizerFast(tokenizer_object=Tokenizer(models.BPE()), **TOKENS)
    tokenizer.chat_template = path.read_text()
    requests = [
        {
            **settings,
            "template": tokenizer.chat_template,
            "messages": system + messages,
            "variables": {**TOKENS, **settings.get("variables", {})},
        }
        for system, messages, settings in itertools.product(
            ([], [turn("system", "Be brief.")]), CONVERSATIONS, SETTINGS
        )
    ]
    texts = 0
    for request, ours in zip(requests, render(requests, PROGRAM)):
        flags = {"add_generation_prompt": request["add_generation_prompt"], **request["variables"]}
        try:
            theirs = tokenizer.apply_chat_template(
                request["messages"], tools=request.get("tools"), tokenize=False, **flags
            )
        except Exception:
            assert "error" in ours, request["messages"]
            continue
        assert ours.get("text", ours) == theirs
        texts += 1
    assert texts
