"""GPT-2 124M and SmolLM2 135M through `anelm`, against transformers in fp32."""

import math
from pydoc_data.topics import topics

import pytest
import torch
from transformers import AutoModelForCausalLM, AutoTokenizer

from toolchain import BIN, STAND_INS, Toolchain

PROMPTS = [
    "The meaning of life is",
    "Hello",
    "In a shocking finding, scientists discovered a herd of unicorns living in a remote valley.",
    "def fibonacci(n):\n    ",
    "1, 1, 2, 3, 5, 8,",
    "Q: What is the capital of Australia?\nA:",
    " Der schnelle braune Fuchs springt über",
    "東京は日本の 😀",
    "The end.<|endoftext|>Once upon a time",
    topics["assignment"][:1500],
]
# Prose and code that come with Python: a whole window and a short one.
TEXT, WINDOW = topics["execmodel"][:4800], 1024

# How far below the best logit a chosen token may lie. The KV cache is fp16 on every back end.
NEAR_TIE = 0.02


class Pair:
    """One folder in anelm, with a cache that the tests share, and in transformers."""

    def __init__(self, name, folder, work):
        self.name, self.folder, self.toolchain = name, folder, Toolchain(work)
        self.tokenizer = AutoTokenizer.from_pretrained(folder)
        self.model = AutoModelForCausalLM.from_pretrained(folder, dtype=torch.float32)

    def anelm(self, command, backend, *flags, stdin):
        (result,) = self.toolchain.anelm(command, self.folder, *flags, backend=backend, stdin=stdin)
        return result

    def logits(self, tokens):
        with torch.no_grad():
            return self.model(torch.tensor([tokens])).logits[0]

    def shortfalls(self, reply):
        """How far each new token is from the greedy one, given the tokens before it."""
        prompt, new = reply["prompt_tokens"], reply["tokens"]
        logits = self.logits(prompt + new)[len(prompt) - 1 : -1]
        return logits.max(1).values - logits[range(len(new)), new]


@pytest.fixture(scope="module", params=["gpt2", "smollm2"])
def pair(request, tmp_path_factory):
    folder = request.getfixturevalue(f"{request.param}_folder")
    pair = Pair(request.param, folder, tmp_path_factory.mktemp(request.param))
    yield pair
    pair.toolchain.call(BIN / "anelm", "cache", "clear")


def test_greedy_tokens(pair):
    shortfalls = []
    for prompt in PROMPTS:
        reply = pair.anelm("generate", "cpu", "-n", 64, "--ignore-eos", stdin=prompt)
        assert reply["prompt_tokens"] == pair.tokenizer(prompt)["input_ids"]
        assert len(reply["tokens"]) == 64
        assert reply["text"] == pair.tokenizer.decode(
            reply["tokens"], skip_special_tokens=True, clean_up_tokenization_spaces=False
        )
        shortfalls += pair.shortfalls(reply).tolist()
    print(f"{pair.name}: {shortfalls.count(0)} of 640 are greedy; worst gap {max(shortfalls):.4f}")
    assert max(shortfalls) < NEAR_TIE


@pytest.mark.parametrize(("backend", "bound"), [("cpu", 0.001), ("sim", 0.01)])
def test_perplexity(pair, backend, bound):
    losses = []
    for window in torch.tensor(pair.tokenizer(TEXT)["input_ids"]).split(WINDOW):
        logits = pair.logits(window.tolist())[:-1]
        losses += torch.nn.functional.cross_entropy(logits, window[1:], reduction="none").tolist()
    expected = math.exp(sum(losses) / len(losses))
    result = pair.anelm("perplexity", backend, "-", "--ctx", WINDOW, stdin=TEXT)
    error = abs(result["perplexity"] / expected - 1)
    print(f"{pair.name} on {backend}: {result}; transformers {expected:.4f}; off by {error:.4%}")
    assert result["tokens"] == len(losses)
    assert error < bound
    assert "overflow" not in pair.toolchain.stderr


@pytest.mark.parametrize("backend", STAND_INS)
def test_gpt2_through_a_stand_in(gpt2_folder, backend, tmp_path):
    pair = Pair("gpt2", gpt2_folder, tmp_path)
    reply = pair.anelm("generate", backend, "-n", 8, "--no-cache", stdin=PROMPTS[0])
    assert (reply["backend"], reply["prefill_backend"]) == ("ane", "ane")
    assert pair.shortfalls(reply).tolist() == [0] * 8
    assert reply["dispatches_per_token"] == 2
