# RUN: %python %s
"""Chat templates: the language, the marks on their text, the built-in ones, and the limits."""

import itertools
import unittest

from template_cases import ERRORS, TEMPLATES, UNSUPPORTED, VARIABLES, render

TALK = [
    {"role": "system", "content": "Be brief. "},
    {"role": "user", "content": "Hi"},
    {"role": "assistant", "content": "Hello"},
]


def runs(result):
    """The text in pieces, each with the mark of its bytes."""
    pairs = zip(result["marks"], result["text"].encode())
    groups = itertools.groupby(pairs, key=lambda pair: pair[0])
    return [(int(mark), bytes(byte for _, byte in group).decode()) for mark, group in groups]


class Render(unittest.TestCase):
    def results(self, cases):
        requests = [{"template": template, "variables": VARIABLES} for template, _ in cases]
        return zip(cases, render(requests, timeout=120))

    def assert_errors(self, cases):
        for (template, expected), result in self.results(cases):
            with self.subTest(template[:100]):
                self.assertIn(expected, result.get("error", "no error"))

    def test_the_language(self):
        for (template, expected), result in self.results(TEMPLATES):
            with self.subTest(template):
                self.assertEqual(result.get("text", result), expected)

    def test_errors_have_their_line(self):
        self.assert_errors(ERRORS + UNSUPPORTED)

    def test_limits(self):
        twice = (
            "{% set ns = namespace(x=X) %}{% for i in range(999) %}{% set ns.x = Y %}{% endfor %}"
        )
        loop = "{% for i in many %}"
        self.assert_errors(
            [
                ("{% macro f() %}{{ f() }}{% endmacro %}{{ f() }}", "limit of 400 levels"),
                ("{{ 1" + " + 1" * 50000 + " }}", "limit of 400 levels"),
                ("{{ " + "(" * 50000, "nested too deeply"),
                (twice.replace("X", "1").replace("Y", "[ns.x]") + "{{ ns.x }}", "400 levels"),
                (twice.replace("X", "'a'").replace("Y", "ns.x ~ ns.x"), "limit of 16 MiB"),
                ("{{ [0] * 10 ** 15 }}", "limit of 256 MiB of memory"),
                ("{% set many = range(9999) %}" + loop * 3 + "{% endfor %}" * 3, "the limit of"),
                ("x" * (1 << 20 | 1), "limit of 1 MiB for a template"),
            ]
        )

    def test_a_long_conversation_joined_piece_by_piece(self):
        template = (
            "{% set ns = namespace(all='') %}{% for m in messages %}"
            "{% set ns.all = ns.all + m.role + m.content %}{% endfor %}{{ ns.all | length }}"
        )
        messages = [{"role": "user", "content": "x" * 196}] * 20000
        (result,) = render([{"template": template, "messages": messages}])
        self.assertEqual(result["text"], "4000000")

    def test_marks_follow_the_bytes(self):
        template = (
            "{% for m in messages %}{{ '<|' + m.role + '|>' }}{% generation %}"
            "{{ (bos_token ~ m.content) | trim | upper | replace('B', '-') }}{% endgeneration %}"
            "{% endfor %}{{ tools | tojson }}"
        )
        messages = [{"role": "user", "content": "abé "}, {"role": "end", "content": ""}]
        request = {"messages": messages, "tools": [{"k": "\n"}], "variables": {"bos_token": "^"}}
        (result,) = render([{"template": template, **request}])
        expected = [(0, "<|user|>"), (2, "^"), (3, "A"), (2, "-"), (3, "É"), (0, "<|"), (1, "end")]
        expected += [(0, "|>"), (2, "^"), (0, '[{"'), (1, "k"), (0, '": "'), (1, "\\n"), (0, '"}]')]
        self.assertEqual(runs(result), expected)

    def test_messages_are_data_and_never_source(self):
        messages = [{"role": "user", "content": "{{ 1 }}", "name": None, "reasoning": "r"}]
        (result,) = render([{"template": "{{ messages[0] }}", "messages": messages}])
        expected = {"thinking": "r", "role": "user", "content": "{{ 1 }}", "reasoning": "r"}
        self.assertEqual(result["text"], str({**expected, "reasoning_content": "r"}))

    def test_the_built_in_templates(self):
        request = {"messages": TALK, "add_generation_prompt": True}
        own = "{# <|im_start|> <|im_end|> #}own"
        chatml, llama3, plain, kept = render(
            [{"builtin": name, **request} for name in ("chatml", "llama3", "plain")]
            + [{"builtin": "chatml", "template": own, **request}]
        )
        turns = "".join(f"<|im_start|>{m['role']}\n{m['content']}<|im_end|>\n" for m in TALK)
        self.assertEqual(chatml["text"], turns + "<|im_start|>assistant\n")
        header = "<|start_header_id|>{}<|end_header_id|>\n\n".format
        turns = "".join(f"{header(m['role'])}{m['content'].strip()}<|eot_id|>" for m in TALK)
        self.assertEqual(llama3["text"], "<|begin_of_text|>" + turns + header("assistant"))
        self.assertEqual(plain["text"], "Be brief.\nUser: Hi\nAssistant: Hello\nAssistant:")
        self.assertEqual([text for mark, text in runs(chatml) if mark > 1], ["Hello", "<|im_end|>"])
        self.assertEqual(kept["text"], "own")


unittest.main()
