"""anelm's tokenizers against the `tokenizers` library, on seeded strings of many scripts."""

import json
import random
import subprocess
import unicodedata

import pytest
from huggingface_hub import hf_hub_download
from tokenizers import (
    AddedToken,
    Regex,
    Tokenizer,
    decoders,
    models,
    processors,
    trainers,
)
from tokenizers import normalizers as norm
from tokenizers import pre_tokenizers as pre
from transformers import AutoTokenizer

from toolchain import ROOT, TEST_BUILD

SCRIPTS = [
    (0x00, 0x7F), (0x80, 0x24F), (0x300, 0x36F), (0x370, 0x3FF), (0x400, 0x4FF), (0x5D0, 0x5EA),
    (0x600, 0x6FF), (0x900, 0x97F), (0xE00, 0xE5B), (0x1100, 0x11FF), (0x1E00, 0x1FFF),
    (0x2000, 0x206F), (0x2150, 0x218B), (0x2460, 0x24FF), (0x3040, 0x30FF), (0x4E00, 0x4FFF),
    (0xAC00, 0xADFF), (0xFB00, 0xFB4F), (0xFF00, 0xFFEF), (0x1D400, 0x1D7FF), (0x1F600, 0x1F64F),
]  # fmt: skip
ODDITIES = [
    " ", "  ", "    ", "\n", "\n\n", "\r\n", "\t", " \n ", "\u00a0", "\u180e", "\u3000", "\x85",
    "\x1c", "\u200b", "\ufeff", "\ufffd", "'s", "'S", "'\u017f", "'ll", "'RE", "1", "2024", "3.14",
    "▁", "▁▁", "Ġ", "İ", "ΟΣ", "e\u0301", "👩‍👩‍👧", "<0x41>", "<s>", "</s>", "<|endoftext|>",
    "<|im_start|>", "<|im_", "<left>", "<right>", "<both>", "word", "Word", "wordy", "two words",
    "aaaaaaaaaaa", "...", "_",
]  # fmt: skip
WORDS = (ROOT / "LICENSE").read_text().split()
LLAMA3_SPLIT = (
    r"(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}{1,3}"
    r"| ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+"
)


def fragment(rng):
    kind = rng.random()
    if kind < 0.3:
        return " " + rng.choice(WORDS)
    if kind < 0.65:
        return rng.choice(ODDITIES)
    low, high = rng.choice(SCRIPTS)
    if rng.random() < 0.5:  # A few common characters, so that training finds merges.
        low = high - 8
    letters = (chr(rng.randint(low, high)) for _ in range(rng.randint(1, 6)))
    # The libraries know different versions of Unicode, so leave out what is recent.
    return "".join(
        c for c in letters if unicodedata.ucd_3_2_0.category(c) != "Cn" or c > "\U0001f5ff"
    )


def strings(seed, count):
    rng = random.Random(seed)
    return ["".join(fragment(rng) for _ in range(rng.randrange(12))) for _ in range(count)]


def train(pre_tokenizer, normalizer=None, alphabet=(), special=(), **settings):
    tokenizer = Tokenizer(models.BPE(**settings))
    tokenizer.normalizer, tokenizer.pre_tokenizer = normalizer, pre_tokenizer
    trainer = trainers.BpeTrainer(
        vocab_size=3000,
        initial_alphabet=list(alphabet),
        limit_alphabet=600,
        special_tokens=list(special),
        show_progress=False,
    )
    tokenizer.train_from_iterator((s.replace("\0", "") for s in strings(1, 2000)), trainer)
    return tokenizer


def byte_level(split, normalizer=None, **settings):
    steps = pre.Sequence([split, pre.ByteLevel(add_prefix_space=False, use_regex=False)])
    tokenizer = train(steps, normalizer, pre.ByteLevel.alphabet(), **settings)
    tokenizer.decoder = decoders.ByteLevel()
    tokenizer.add_special_tokens(["<s>", "<|im_start|>", "<|endoftext|>"])
    return tokenizer


def start_with_bos(tokenizer):
    bos = [("<s>", tokenizer.token_to_id("<s>"))]
    template = processors.TemplateProcessing(single="<s> $A", special_tokens=bos)
    tokenizer.post_processor = processors.Sequence([processors.ByteLevel(), template])
    return tokenizer


def edited(tokenizer, edit):
    source = json.loads(tokenizer.to_str())
    edit(source)
    return Tokenizer.from_str(json.dumps(source))


def llama3():
    def drop_merges(source):  # So that some tokens are reached only as whole words.
        del source["model"]["merges"][::7]

    tokenizer = byte_level(pre.Split(Regex(LLAMA3_SPLIT), "isolated"), ignore_merges=True)
    return start_with_bos(edited(tokenizer, drop_merges))


def qwen():
    return byte_level(pre.Split(Regex(LLAMA3_SPLIT.replace("{1,3}", "")), "isolated"), norm.NFC())


def sentencepiece(normalizer=None, pre_tokenizer=None, byte_count=256, fuse_unk=True):
    def make_bytes_ordinary(source):
        del source["added_tokens"][3:]

    special = ["<unk>", "<s>", "</s>", *(f"<0x{byte:02X}>" for byte in range(byte_count))]
    tokenizer = train(
        pre_tokenizer,
        normalizer,
        "▁",
        special,
        unk_token="<unk>",
        byte_fallback=True,
        fuse_unk=fuse_unk,
    )
    tokenizer.decoder = decoders.Sequence(
        [
            decoders.Replace("▁", " "),
            decoders.ByteFallback(),
            decoders.Fuse(),
            decoders.Strip(" ", 1, 0),
        ]
    )
    return start_with_bos(edited(tokenizer, make_bytes_ordinary))


def llama2(**settings):
    return sentencepiece(norm.Sequence([norm.Prepend("▁"), norm.Replace(" ", "▁")]), **settings)


def metaspace(scheme, split):
    tokenizer = sentencepiece(pre_tokenizer=pre.Metaspace(prepend_scheme=scheme, split=split))
    if split:
        tokenizer.decoder = decoders.Metaspace(prepend_scheme=scheme)
    return tokenizer


def with_added_tokens(tokenizer):
    tokenizer.add_tokens(
        [
            AddedToken("<left>", lstrip=True, normalized=False),
            AddedToken("<right>", rstrip=True, normalized=False),
            AddedToken("<both>", lstrip=True, rstrip=True, normalized=True),
            AddedToken("Word", single_word=True, normalized=True),
            AddedToken("two words", normalized=True),
            AddedToken("<|im_", normalized=False),
        ]
    )
    return tokenizer


def download(name):
    try:
        return Tokenizer.from_file(hf_hub_download(name, "tokenizer.json"))
    except OSError as error:
        pytest.skip(f"{name} could not be downloaded: {error}")


KINDS = {
    "gpt2": lambda: download("openai-community/gpt2"),
    "smollm2": lambda: download("HuggingFaceTB/SmolLM2-135M-Instruct"),
    "llama3": llama3,
    "qwen": qwen,
    "llama2": llama2,
    "metaspace-first": lambda: metaspace("first", split=False),
}
VARIANTS = {
    "metaspace-always": lambda: metaspace("always", split=True),
    "metaspace-never": lambda: metaspace("never", split=True),
    "fused-unknowns": lambda: llama2(byte_count=0xC8),
    "unknowns": lambda: llama2(byte_count=0, fuse_unk=False),
    "added-sentencepiece": lambda: with_added_tokens(llama2()),
    "added-lowercase": lambda: with_added_tokens(byte_level(pre.Digits(), norm.Lowercase())),
    "nfd-strip": lambda: byte_level(pre.Punctuation(), norm.Sequence([norm.NFD(), norm.Strip()])),
    "nfkc": lambda: byte_level(pre.WhitespaceSplit(), norm.NFKC()),
    "nfkd": lambda: byte_level(pre.Punctuation("contiguous"), norm.NFKD()),
    "regex-replace": lambda: byte_level(pre.Digits(True), norm.Replace(Regex(r"[\S]\s{2,}"), "_")),
    "prefix-space": lambda: train(pre.ByteLevel(), alphabet=pre.ByteLevel.alphabet()),
}
for behavior in ["removed", "isolated", "merged_with_previous", "merged_with_next", "contiguous"]:
    for invert in [False, True]:
        VARIANTS[f"{behavior}-{invert}"] = lambda behavior=behavior, invert=invert: byte_level(
            pre.Split(Regex(r"\s|[aeiou]|(?=t)"), behavior, invert)
        )


def ours(tokenizer, folder, items):
    tokenizer.save(str(folder / "tokenizer.json"))
    command = [TEST_BUILD / "tools" / "token-ids", folder]
    result = subprocess.run(command, input=json.dumps(items), capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
    return [json.loads(line) for line in result.stdout.splitlines()]


@pytest.mark.parametrize("name", [*KINDS, *VARIANTS])
def test_ids_and_text(name, tmp_path):
    tokenizer = {**KINDS, **VARIANTS}[name]()
    texts = strings(2, 10_000 if name in KINDS else 2_000)
    for text, (ids, decoded) in zip(texts, ours(tokenizer, tmp_path, texts), strict=True):
        assert ids == tokenizer.encode(text).ids, ascii(text)
        assert decoded == tokenizer.decode(ids, skip_special_tokens=False), ascii(text)


def spaced_by_marks():
    """With no ByteLevel step and no "Ġ", so that AutoTokenizer takes it for SentencePiece's."""

    def drop_byte_level(source):
        source["post_processor"] = source["post_processor"]["processors"][1]

    return Tokenizer.from_str(edited(llama2(), drop_byte_level).to_str().replace("Ġ", "ʘ"))


def llama3_with_byte_fallback():
    return edited(llama3(), lambda source: source["model"].update(byte_fallback=True))


LLAMA = {"tokenizer_class": "LlamaTokenizer", "bos_token": "<s>", "eos_token": "</s>"}
FAST = {"tokenizer_class": "PreTrainedTokenizerFast"}
LISTED = {
    "9001": {"content": "<left>", "lstrip": True, "special": False, "normalized": False},
    "9000": {"content": "<|im_start|>", "special": True, "normalized": False},
}
# The tokenizer, the model's type, and tokenizer_config.json.
SETTINGS = {
    "not-legacy": (
        spaced_by_marks,
        "llama",
        {**LLAMA, "legacy": False, "added_tokens_decoder": LISTED},
    ),
    "legacy": (spaced_by_marks, "llama", {**LLAMA, "legacy": True, "add_bos_token": False}),
    "no-prefix": (spaced_by_marks, "llama", {**LLAMA, "add_prefix_space": False}),
    "mistral": (spaced_by_marks, "mistral", {**LLAMA, "legacy": False}),
    "phi3": (spaced_by_marks, "phi3", {**LLAMA, "legacy": False, "added_tokens_decoder": LISTED}),
    "byte-level-llama": (llama3, "llama", {**LLAMA, "eos_token": "<s>", "unk_token": None}),
    "byte-level-fallback": (llama3_with_byte_fallback, "llama", {**LLAMA, "eos_token": "<s>"}),
    "byte-level-post-processor": (llama2, "llama", {**LLAMA, "legacy": False}),
    "named": (
        qwen,
        "llama",
        {**FAST, "pad_token": "<both>", "additional_special_tokens": ["word"]},
    ),
    "split": (qwen, "llama", {**FAST, "split_special_tokens": True}),
}


@pytest.mark.parametrize("name", SETTINGS)
def test_the_config_as_auto_tokenizer_obeys_it(name, tmp_path):
    make, family, settings = SETTINGS[name]
    (tmp_path / "config.json").write_text(json.dumps({"model_type": family}))
    (tmp_path / "tokenizer_config.json").write_text(json.dumps(settings))
    texts = strings(5, 1_000)
    results = ours(make(), tmp_path, texts)
    theirs = AutoTokenizer.from_pretrained(tmp_path)
    for text, (ids, _) in zip(texts, results, strict=True):
        assert ids == theirs.encode(text), ascii(text)


@pytest.mark.parametrize("name", KINDS)
def test_long_words(name, tmp_path):
    tokenizer = KINDS[name]()
    texts = ["a" * 200_000, " " * 200_000 + "x", "".join(WORDS) * 50, "".join(strings(3, 5_000))]
    for text, (ids, _) in zip(texts, ours(tokenizer, tmp_path, texts), strict=True):
        assert ids == tokenizer.encode(text).ids, ascii(text[:40])


def test_bytes_that_are_no_text(tmp_path):
    tokenizer = KINDS["gpt2"]()
    rng = random.Random(4)
    lists = [[rng.randrange(300) for _ in range(8)] for _ in range(10_000)]
    for ids, decoded in ours(tokenizer, tmp_path, lists):
        assert decoded == tokenizer.decode(ids), ids
