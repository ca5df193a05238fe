# RUN: %python %s
"""Tokenizers of both kinds, and the text that users give them."""

import json
import subprocess
import unittest
from pathlib import Path

import tiny_models
from workshop import Workshop

PIECES = ["<unk>", "<s>", "</s>", "▁", "a", "b", "ab", "▁ab", "aa", "\n"]
UNKNOWN, START, END, SPACE, A, B, AB, SPACE_AB, AA, NEWLINE = range(len(PIECES))
EMOJI = [len(PIECES) + byte for byte in "😀".encode()]
THE, SPACE_THE = 257, 258


def sentencepiece():
    pieces = PIECES + [f"<0x{byte:02X}>" for byte in range(256)]
    return {
        "added_tokens": [{"id": i, "content": pieces[i], "special": True} for i in range(3)],
        "normalizer": {
            "type": "Sequence",
            "normalizers": [
                {"type": "Prepend", "prepend": "▁"},
                {"type": "Replace", "pattern": {"String": " "}, "content": "▁"},
            ],
        },
        "post_processor": {
            "type": "TemplateProcessing",
            "single": [{"SpecialToken": {"id": "<s>"}}, {"Sequence": {"id": "A"}}],
            "special_tokens": {"<s>": {"ids": [START]}},
        },
        "decoder": {
            "type": "Sequence",
            "decoders": [
                {"type": "Replace", "pattern": {"String": "▁"}, "content": " "},
                {"type": "ByteFallback"},
                {"type": "Fuse"},
                {"type": "Strip", "content": " ", "start": 1, "stop": 0},
            ],
        },
        "model": {
            "type": "BPE",
            "unk_token": "<unk>",
            "fuse_unk": True,
            "byte_fallback": True,
            "vocab": {piece: i for i, piece in enumerate(pieces)},
            "merges": [["a", "b"], ["▁", "ab"], ["a", "a"]],
        },
    }


class Tokenize(Workshop):
    def use(self, tokenizer, model=(), **members):
        tokenizer["model"].update(model)
        Path("tokenizer.json").write_text(json.dumps({**tokenizer, **members}))

    def ids(self, text, *flags):
        return list(map(int, self.call("anelm", "tokenize", ".", text, *flags).split()))

    def text(self, ids, *flags):
        return self.call("anelm", "tokenize", ".", "--decode", str(ids), *flags)

    def pipe(self, data, status=0):
        result = subprocess.run(["anelm", "tokenize", ".", "-"], input=data, capture_output=True)
        self.assertEqual(result.returncode, status, result.stderr)
        return result.stderr.decode() if status else list(map(int, result.stdout.split()))

    def test_byte_level(self):
        self.use(tiny_models.make_tokenizer())
        text = " the\n\n😀<|endoftext|>the"
        ids = [SPACE_THE, 10, 10, *"😀".encode(), tiny_models.END_ID, THE]
        self.assertEqual(self.ids(text), ids)
        self.assertEqual(self.text(ids), text)
        self.assertEqual(self.ids(""), [])
        self.assertEqual(self.text([0xF0, 0x9F, 65, 0x80, 0xE2]), "\ufffdA\ufffd\ufffd")

    def test_a_text_may_start_with_a_dash(self):
        tiny_models.make("dash", "llama")
        for text in "- x", "-5":
            ids = self.call("anelm", "tokenize", "dash", text).split()
            self.assertEqual(bytes(map(int, ids)), text.encode())

    def test_sentencepiece(self):
        self.use(sentencepiece())
        ids = [START, SPACE_AB, SPACE, AA, A, *EMOJI, END, SPACE, B]
        self.assertEqual(self.ids("ab aaa😀</s>b"), ids)
        self.assertEqual(self.ids("ab", "--no-special"), [SPACE_AB])
        self.assertEqual(self.text(ids, "--no-special"), "ab aaa😀 b")

    def test_metaspace_marks_only_the_first_piece(self):
        step = {"type": "Metaspace", "replacement": "▁", "prepend_scheme": "first", "split": False}
        self.use(sentencepiece(), normalizer=None, pre_tokenizer=step)
        self.assertEqual(self.ids("ab</s>ab"), [START, SPACE_AB, END, AB])
        self.assertEqual(self.ids(" ab"), [START, SPACE_AB])

    def configure(self, **settings):
        Path("tokenizer_config.json").write_text(json.dumps(settings))

    def test_tokens_that_only_the_config_has(self):
        self.use(tiny_models.make_tokenizer())
        first = tiny_models.VOCABULARY
        listed = {first + 1: {"content": "<b>", "lstrip": True}, first: {"content": "<a>"}}
        self.configure(added_tokens_decoder=listed, pad_token="<pad>", eos_token="in")
        self.assertEqual(self.ids("<a> <b><pad>"), [first, first + 1, first + 2])
        self.assertEqual(self.text([first, first + 2, 259], "--no-special"), "<a>")

    def test_llamas_class_decides_the_spaces(self):
        self.use(sentencepiece())
        for settings, ids in [
            ({"legacy": False}, [START, SPACE_AB, END, AB]),
            ({"legacy": True}, [START, SPACE_AB, END, SPACE_AB]),
            ({"add_prefix_space": False}, [START, AB, END, AB]),
        ]:
            self.configure(tokenizer_class="LlamaTokenizer", **settings)
            self.assertEqual(self.ids("ab</s>ab"), ids)

    def test_llamas_class_leaves_a_byte_level_file_alone(self):
        tokenizer = tiny_models.make_tokenizer()
        step = tokenizer["pre_tokenizer"]
        self.configure(tokenizer_class="LlamaTokenizerFast")
        for steps in step, {"type": "Sequence", "pretokenizers": [step]}:
            self.use(tokenizer, {"byte_fallback": True}, pre_tokenizer=steps)
            self.assertEqual(self.ids("the the"), [THE, SPACE_THE])
            self.assertEqual(self.text([THE, SPACE_THE]), "the the")

    def test_cls_and_sep(self):
        for kind in "RobertaProcessing", "BertProcessing":
            frame = {"type": kind, "sep": ["</s>", END], "cls": ["<s>", START]}
            self.use(sentencepiece(), post_processor=frame)
            self.assertEqual(self.ids("ab"), [START, SPACE_AB, END])
            self.assertEqual(self.ids("ab", "--no-special"), [SPACE_AB])

    def test_unknown_characters(self):
        for fuse, count in [(True, 1), (False, 2)]:
            self.use(sentencepiece(), {"byte_fallback": False, "fuse_unk": fuse})
            self.assertEqual(self.ids("xya"), [START, SPACE, *[UNKNOWN] * count, A])

    def test_ignore_merges(self):
        self.use(tiny_models.make_tokenizer(), {"merges": [], "ignore_merges": True})
        self.assertEqual(self.ids("the then"), [THE, *b" then"])

    def test_added_tokens(self):
        added = [
            {"id": 300, "content": "<x>", "lstrip": True, "rstrip": True},
            {"id": 301, "content": "<x>y"},
            {"id": 302, "content": "CAT", "single_word": True, "normalized": True},
        ]
        self.use(tiny_models.make_tokenizer(), added_tokens=added, normalizer={"type": "Lowercase"})
        self.assertEqual(self.ids("b \u3000<x> b<x>y"), [98, 300, 98, 301])
        self.assertEqual(self.ids("Cat,cats"), [302, *b",cats"])

    def test_space_is_unicodes(self):
        split = {"type": "Split", "pattern": {"Regex": r"\s"}, "behavior": "Removed"}
        tokenizer = tiny_models.make_tokenizer()
        steps = {"type": "Sequence", "pretokenizers": [split, tokenizer["pre_tokenizer"]]}
        self.use(tokenizer, pre_tokenizer=steps)
        self.assertEqual(self.ids("\x85\u180e\u2028"), list("\u180e".encode()))

    def test_whitespace_parts_words_from_signs(self):
        vocab = {word: i for i, word in enumerate(["a_1é", "?!", "b"])}
        model = {"type": "BPE", "vocab": vocab, "merges": [], "ignore_merges": True}
        self.use({"model": model, "pre_tokenizer": {"type": "Whitespace"}})
        self.assertEqual(self.ids(" a_1é?!b\n b"), [0, 1, 2, 2])

    def test_one_huge_word(self):
        self.use(sentencepiece())
        self.assertTrue(self.pipe(b"a" * 600_001) == [START, SPACE, *[AA] * 300_000, A])

    def test_encodings(self):
        self.use(tiny_models.make_tokenizer())
        for text in "é\r\n😀", "\ufeffa", "\0", "a\0b":
            self.assertEqual(self.pipe(text.encode()), list(text.encode()))
        for data, message in [
            (b"ok\ncaf\xe9", "<stdin>: byte 0xE9 at line 2, column 4 is not UTF-8"),
            (b"\xed\xa0\x80", "byte 0xED"),
            (b"\xc0\x80", "byte 0xC0"),
            ("text".encode("utf-16"), "byte 0xFF"),
        ]:
            self.assertIn(message, self.pipe(data, status=1))

    def test_refusals(self):
        def split(regex):
            step = {"type": "Split", "pattern": {"Regex": regex}, "behavior": "Isolated"}
            return {"pre_tokenizer": step}

        self.assertIn("there is no tokenizer.json", self.pipe(b"a", status=1))
        for changes, message in [
            ({"model": {"type": "Unigram"}}, "model: the type 'Unigram' is not implemented"),
            ({"model": {"dropout": 0.1}}, "'dropout' is not implemented"),
            ({"model": {"end_of_word_suffix": "</w>"}}, "'end_of_word_suffix' is not"),
            ({"model": {"merges": ["a q"]}}, "merge 1, of 'a' and 'q', needs a token"),
            ({"model": {"merges": [["a"]]}}, "merge 1 is not a pair"),
            ({"model": {"vocab": {"a": -1}}}, "the id of 'a' must be"),
            ({"model": {"unk_token": "?"}}, "'unk_token' is '?'"),
            ({"normalizer": {"type": "Precompiled"}}, "normalizer: the type 'Precompiled'"),
            ({"post_processor": {"type": "Other"}}, "post_processor: the type 'Other' is not"),
            ({"post_processor": {"type": "BertProcessing"}}, "'cls' must be a token and its id"),
            ({"decoder": {"type": "CTC"}}, "decoder: the type 'CTC'"),
            (split(r"\w+"), r"'\w' in the regex"),
            (split(r"a{1,3}+"), "'{1,3}+' in the regex"),
            (split("(a"), "invalid regex"),
        ]:
            self.use(sentencepiece(), **changes)
            self.assertIn(message, self.pipe(b"a", status=1))
        self.use(sentencepiece())
        self.assertIn(
            "'999' is not an id", self.call("anelm", "tokenize", ".", "--decode", "999", status=1)
        )


if __name__ == "__main__":
    unittest.main()
