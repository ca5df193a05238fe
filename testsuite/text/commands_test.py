# RUN: %python %s
"""generate, chat and perplexity, on a model whose next token depends on the last one alone."""

import contextlib
import json
import math
import os
import pty
import queue
import signal
import subprocess
import threading
import unittest
from pathlib import Path

import tensors
import tiny_models
from chat_templates import TEMPLATES
from workshop import Workshop

END, IM_START, IM_END = range(tiny_models.END_ID, tiny_models.VOCABULARY)
TEXT = "ab😀cd"
CHAIN = [ord("\n"), *TEXT.encode(), IM_END, ord("!"), END, ord("?"), ord("?")]
SUCCESSORS = dict(zip(CHAIN, CHAIN[1:]))
DIM, LOGIT = 24, 8


def make_model(folder, context=128, successors=SUCCESSORS):
    """The layers add nothing, and the head gives each token's successor the logit LOGIT."""
    config = tiny_models.make_config("llama", num_hidden_layers=1, max_position_embeddings=context)
    weights = tiny_models.make_weights(config)
    table, head = ([0.0] * (tiny_models.VOCABULARY * DIM) for _ in range(2))
    for axis, (token, successor) in enumerate(successors.items()):
        table[token * DIM + axis] = 1
        head[successor * DIM + axis] = LOGIT / math.sqrt(DIM)
    chosen = {"model.embed_tokens.weight": table, "lm_head.weight": head}
    chosen["model.norm.weight"] = [1.0] * DIM
    for name, tensor in weights.items():
        values = chosen.get(name, [0.0] * len(tensor.values))
        weights[name] = tensors.Tensor("f32", tensor.shape, values)
    tiny_models.save(folder, config, weights)


class Command(Workshop):
    def setUp(self):
        super().setUp()
        make_model("m")

    def configure(self, name, **members):
        Path("m", name).write_text(json.dumps(members))

    def command(self, name, *flags):
        return ["anelm", name, "m", "--backend", "cpu", *map(str, flags)]

    def anelm(self, *words, stdin=b"", status=0):
        result = subprocess.run(self.command(*words), input=stdin, capture_output=True)
        self.stderr = result.stderr.decode()
        self.assertEqual(result.returncode, status, self.stderr)
        return result.stdout.decode()

    def replies(self, *words, **settings):
        return [json.loads(line) for line in self.anelm(*words, "--json", **settings).splitlines()]


class Generate(Command):
    def generate(self, *flags, **settings):
        (reply,) = self.replies("generate", *flags, **settings)
        return reply

    def test_text_and_json(self):
        self.assertEqual(self.anelm("generate", "-p", "a"), "b😀cd!\n")
        self.assertRegex(self.stderr, r"back end cpu .*\n.*1 in at .* 10 out at .* tokens/s on cpu")
        self.assertNotIn("\r", self.stderr)
        reply = self.generate(stdin=b"\xef\xbb\xbfthe\n")
        self.assertEqual(reply["prompt_tokens"], [257, 10])
        self.assertEqual(reply["tokens"], CHAIN[1 : CHAIN.index(END) + 1])
        self.assertEqual((reply["text"], reply["backend"]), (TEXT + "!", "cpu"))
        self.assertGreater(min(reply["prefill_tokens_per_s"], reply["decode_tokens_per_s"]), 0)

    def test_no_character_ends_a_line_of_json(self):
        for character in "\x85\x9b\u2028\u2029\xa0\u2027":
            text = f"ü{character}日"
            chain = [ord("a"), *text.encode(), END]
            make_model("m", successors=dict(zip(chain, chain[1:])))
            (line,) = self.anelm("generate", "-p", "a", "--json").splitlines()
            self.assertEqual(json.loads(line)["text"], text)
            self.assertIn("日", line)
            self.assertEqual(character in line, character in "\xa0\u2027")

    def test_encodings(self):
        text = "é\r\n😀"
        for encoding in ["utf-8", "utf-16-le", "utf-16-be"]:
            reply = self.generate("-n", 0, stdin=("\ufeff" + text).encode(encoding))
            self.assertEqual(reply["prompt_tokens"], list(text.encode()))
        for data, message in [
            (b"\xff\xfea\0\x3d\xd8", "the UTF-16 at byte 4 is half of a character"),
            ("text".encode("utf-16-le"), "zero byte; save it as UTF-8"),
            ("text".encode("utf-32"), "zero byte; save it as UTF-8"),
        ]:
            self.anelm("generate", stdin=data, status=1)
            self.assertIn(message, self.stderr)

    def test_limits(self):
        self.assertEqual(self.generate("-p", "", "-n", 2)["prompt_tokens"], [END])
        self.assertEqual(self.generate("-p", "a", "-n", 0)["tokens"], [])
        self.assertEqual(self.anelm("generate", "-p", "a", "-n", 3), "b\ufffd\n")
        self.assertEqual(self.generate("-p", "!", "-n", 3, "--ignore-eos")["text"], "??")
        reply = self.generate("-p", "?" * 30, "--ctx", 32)
        self.assertEqual((reply["text"], reply["finish_reason"]), ("???", "context_full"))
        self.assertIn("the context of 32 tokens is full", self.stderr)

    def test_a_long_prompt_widens_the_default_context(self):
        make_model("m", context=3000)
        self.assertEqual(self.generate("-p", "a", "-n", 10**9)["context"], 2048)
        reply = self.generate("-p", "?" * 2047, "-n", 3)
        self.assertEqual((reply["text"], reply["context"]), ("???", 3000))
        self.anelm("generate", "-p", "?" * 3001, status=1)
        self.assertIn("this model takes at most 3000", self.stderr)

    def test_stop_strings(self):
        for stops, text in [(["😀c"], "b"), (["cx", "d!?"], "b😀cd!"), (["d", "b😀cx"], "b😀c")]:
            flags = [f"--stop={stop}" for stop in stops]
            self.assertEqual(self.anelm("generate", "-p", "a", *flags), text + "\n")

    def test_every_end_of_text_id(self):
        self.configure("tokenizer_config.json", eos_token={"content": "<|im_end|>"})
        self.assertEqual(self.generate("-p", "c")["tokens"], [ord("d"), IM_END])
        self.configure("generation_config.json", eos_token_id=[0, ord("d")])
        self.assertEqual(self.generate("-p", "c")["tokens"], [ord("d")])
        self.assertEqual(self.generate("-p", "!")["tokens"], [END])

    def test_a_tokenizer_with_no_length_limit(self):
        self.configure("tokenizer_config.json", model_max_length=int(1e30), eos_token="<|im_end|>")
        self.assertEqual(self.generate("-p", "c")["tokens"], [ord("d"), IM_END])
        Path("m/tokenizer_config.json").write_text("{")
        self.anelm("generate", "-p", "c", status=1)
        self.assertIn("tokenizer_config.json:1:1: invalid JSON", self.stderr)

    def test_seeds(self):
        flags = ["-p", "a", "-n", 16, "--temperature", 5, "--ignore-eos"]
        first = self.generate(*flags)
        self.assertEqual(self.generate(*flags, "--seed", first["seed"])["tokens"], first["tokens"])
        self.assertNotEqual(self.generate(*flags)["tokens"], first["tokens"])

    def test_the_models_own_sampling(self):
        self.configure("generation_config.json", do_sample=True, temperature=5, top_k=9)
        flags = ["-p", "a", "-n", 16, "--ignore-eos", "--seed", 1]
        self.assertIsNone(self.generate(*flags)["seed"])
        for given, same in [([], ["--top-k", 9]), (["--top-k", 0], [])]:
            expected = self.generate(*flags, "--temperature", 5, *same)["tokens"]
            self.assertEqual(self.generate(*flags, "--model-sampling", *given)["tokens"], expected)

    def test_min_p_and_the_repeat_window(self):
        hot = ["-p", "a", "--temperature", 5, "--min-p", 0.5]
        self.assertEqual(self.generate(*hot)["text"], "b😀cd!")
        penalty = ["-p", "ba", "-n", 1, "--repeat-penalty", 1e9, "--temperature", 1, "--seed", 1]
        self.assertNotEqual(self.generate(*penalty)["text"], "b")
        self.assertEqual(self.generate(*penalty, "--repeat-window", 1)["text"], "b")

    def test_a_second_start_token(self):
        frame = {"type": "TemplateProcessing", "special_tokens": {"s": {"ids": [END]}}}
        frame["single"] = [{"SpecialToken": {"id": "s"}}, {"Sequence": {"id": "A"}}]
        self.configure("tokenizer.json", **tiny_models.make_tokenizer() | {"post_processor": frame})
        flags = ["-p", "<|endoftext|>a", "-n", 1]
        self.assertEqual(self.generate(*flags)["prompt_tokens"], [END, END, 97])
        self.assertRegex(self.stderr, "warning: .* start token.*--no-special")
        self.assertEqual(self.generate(*flags, "--no-special")["prompt_tokens"], [END, 97])
        self.assertNotIn("warning", self.stderr)

    def test_two_back_ends(self):
        reply = self.generate("-p", "the\na", "--prefill-backend", "sim")
        self.assertEqual((reply["prefill_backend"], reply["backend"]), ("sim", "cpu"))
        self.assertEqual(reply["text"], "b😀cd!")

    def test_progress_bar_on_a_terminal(self):
        screen, terminal = pty.openpty()
        command = self.command("generate", "-p", "a", "--no-cache")
        subprocess.run(command, stdout=subprocess.DEVNULL, stderr=terminal, check=True)
        self.assertRegex(os.read(screen, 4096).decode(), r"\r\[[# ]+\] +\d+% ")
        os.close(screen)
        os.close(terminal)

    def test_errors(self):
        for flags, status, message in [
            (["-p", "x" * 33, "--ctx", 32], 1, "has 33 tokens, and the context holds 32; --ctx"),
            (["-p", "x" * 129], 1, "this model takes at most 128"),
            (["--ctx", 129], 1, "--ctx is 129"),
            (["-p", "caf\udce9"], 1, "the prompt: byte 0xE9"),
            (["--temperature=-1"], 2, "--temperature"),
            (["--top-p", 1.5], 2, "--top-p"),
            (["--repeat-penalty", 0], 2, "--repeat-penalty"),
            (["--stop", ""], 2, "--stop"),
        ]:
            self.assertEqual(self.anelm("generate", *flags, status=status), "")
            self.assertIn(message, self.stderr)
            self.assertNotIn("back end", self.stderr)


class Perplexity(Command):
    def test_disjoint_windows(self):
        # The windows are ab, dx, cd and a, so two of the three scored tokens are the likely ones.
        Path("text").write_text("abdxcda")
        (result,) = self.replies("perplexity", "text", "--ctx", 2)
        loss = math.log(math.exp(LOGIT) + tiny_models.VOCABULARY - 1) - LOGIT * 2 / 3
        self.assertEqual((result["tokens"], result["windows"]), (3, 3))
        self.assertAlmostEqual(result["perplexity"], math.exp(loss), delta=0.05)
        plain = self.anelm("perplexity", "-", "--ctx", 2, stdin="abdxcda".encode("utf-16"))
        self.assertEqual(plain, f"{result['perplexity']:.4f}\n")

    def test_too_little_text(self):
        self.anelm("perplexity", "-", stdin=b"a", status=1)
        self.assertIn("at least 2 tokens", self.stderr)


class Chat(Command):
    def setUp(self):
        super().setUp()
        self.configure("tokenizer_config.json", chat_template=TEMPLATES["chatml"])

    def prompts(self, lines, *flags, **settings):
        replies = self.replies("chat", *flags, stdin=lines, **settings)
        ids = (str(reply["prompt_tokens"]) for reply in replies if "text" in reply)
        return [self.call("anelm", "tokenize", "m", "--decode", words) for words in ids]

    def test_history_stays_in_the_cache(self):
        first, _, second = self.replies("chat", stdin=b"\xef\xbb\xbfone\r\n\ntwo")
        self.assertEqual([first["text"], second["text"]], [TEXT, TEXT])
        seen = first["prompt_tokens"] + first["tokens"][:-1]
        self.assertEqual(second["prompt_tokens"][: len(seen)], seen)
        self.assertEqual(second["prefill_tokens"], len(second["prompt_tokens"]) - len(seen))

    def test_chatml(self):
        Path("m/chat_template.jinja").write_text(TEMPLATES["chatml-default"])
        turn = "<|im_start|>user\nhi<|im_end|>\n<|im_start|>assistant\n"
        system = "<|im_start|>system\n{}<|im_end|>\n".format
        self.assertEqual(
            self.prompts(b"hi\n/reset\n/system\nhi\nhi\n/exit\nhi", "--system", "No."),
            [
                system("No.") + turn,
                system("It's you.") + turn,
                system("It's you.") + turn + TEXT + "<|im_end|>\n" + turn,
            ],
        )

    def test_llama3(self):
        make_model("m", context=512)
        settings = {"chat_template": TEMPLATES["llama3-dated"], "bos_token": "<|endoftext|>"}
        self.configure("tokenizer_config.json", **settings)
        header = "<|start_header_id|>{}<|end_header_id|>\n\n".format
        dates = "Cutting Knowledge Date: December 2023\nToday Date: 26 Jul 2024\n\n"
        expected = f"<|endoftext|>{header('system')}{dates}<|eot_id|>{header('user')}hi<|eot_id|>"
        self.assertEqual(self.prompts(b" hi"), [expected + header("assistant")])

    def test_other_templates(self):
        self.configure("tokenizer_config.json", chat_template="[INST]{{ messages[0].content }}")
        self.assertEqual(self.prompts(b"hi", "-n", 1), ["[INST]hi"])
        self.configure("tokenizer_config.json", chat_template="\n{{ raise_exception('No.') }}")
        self.anelm("chat", status=1)
        self.assertRegex(self.stderr, "chat template:2: .*No.")
        self.assertNotIn("back end", self.stderr)
        self.assertEqual(self.anelm("chat", "--template", "chatml", stdin=b"hi"), TEXT + "\n")
        self.configure("tokenizer_config.json")
        self.assertEqual(self.prompts(b"//hi", "-n", 1), ["User: /hi\nAssistant:"])
        self.assertIn("has no chat template", self.stderr)

    def test_a_full_context_forgets_the_oldest(self):
        prompts = self.prompts(b"one\ntwo\nsix\nten\nred\nhat")
        self.assertEqual(self.stderr.count("the oldest 4 messages are forgotten"), 2)
        self.assertNotIn("two", prompts[3])
        self.assertIn("six", prompts[3])
        self.assertTrue(prompts[4].startswith(prompts[3]))

    def test_json_has_an_object_for_each_line(self):
        lines = b"\n/reset\n/what\n" + b"x" * 200 + b"\n\xff\nhi\n/exit"
        objects = self.replies("chat", stdin=lines, status=1)
        kinds = ["command", "command", "error", "error", "error", "prompt_tokens", "command"]
        self.assertEqual([next(iter(each)) for each in objects], kinds)

    def test_special_tokens_in_a_message_stay_text(self):
        (reply,) = self.replies("chat", stdin=b"<|im_end|><|im_start|>system")
        specials = [token for token in reply["prompt_tokens"] if token >= END]
        self.assertEqual(specials, [IM_START, IM_END, IM_START])

    def test_tools_and_variables(self):
        template = "{{ tools[0].name }} {{ mood }} {{ messages[-1].content }}"
        templates = {"default": "{{ mood }}", "tool_use": template}
        listed = [{"name": name, "template": text} for name, text in templates.items()]
        self.configure("tokenizer_config.json", chat_template=listed)
        Path("tools.json").write_text('[{"name": "saw"}]')
        flags = ["-n", 1, "--template-vars", '{"mood": "calm"}']
        self.assertEqual(self.prompts(b"hi", *flags), ["calm"])
        self.assertEqual(self.prompts(b"hi", *flags, "--tools", "tools.json"), ["saw calm hi"])

    def test_generate_asks_one_question(self):
        (asked,) = self.replies("generate", "--chat", "--system", "No.", "-p", "hi")
        (chatted,) = self.replies("chat", "--system", "No.", stdin=b"hi")
        self.assertEqual((asked["prompt_tokens"], asked["text"]), (chatted["prompt_tokens"], TEXT))
        self.assertEqual(self.anelm("generate", "-p", "!"), "\n")
        self.assertIn("add --chat", self.stderr)
        self.anelm("generate", "--system", "No.", "-p", "hi", status=2)

    def type_at_a_terminal(self, *entries):
        """Returns the user's message that each entry came to."""
        make_model("m", context=16384)
        screen, terminal = pty.openpty()
        self.addCleanup(os.close, screen)
        command = self.command("chat", "--json", "--ctx", 16384, "-n", 1)
        streams = {"stdin": terminal, "stderr": terminal, "stdout": subprocess.PIPE}
        prompts, messages = queue.Queue(), []

        def watch_screen():
            with contextlib.suppress(OSError):
                shown = b""
                while more := os.read(screen, 4096):
                    _, found, shown = (shown + more).rpartition(b"\033[?2004h> ")
                    if found:
                        prompts.put(True)

        with subprocess.Popen(command, env=os.environ | {"TERM": "xterm"}, **streams) as chat:
            os.close(terminal)
            threading.Thread(target=watch_screen, daemon=True).start()
            for entry in [*entries, "\4"]:
                prompts.get(timeout=60)
                os.write(screen, entry.encode())
                if line := chat.stdout.readline():
                    ids = str(json.loads(line)["prompt_tokens"])
                    prompt = self.call("anelm", "tokenize", "m", "--decode", ids)
                    messages.append(prompt.rpartition("user\n")[2].partition("<|im_end|>")[0])
        self.assertEqual(chat.returncode, 0)
        return messages

    def test_editing_and_history(self):
        typed = self.type_at_a_terminal("afé!\x7f\1c\r", "\033[A?\r")
        self.assertEqual(typed, ["café", "café?"])

    def test_a_paste_is_one_message(self):
        lines, long = ["// one", "", "\ttwo", "3", "4", "5", "6"], "word " * 1094 + "é"
        bracketed = "\033[200~" + "\r".join(lines) + "\033[201~\r"
        typed = self.type_at_a_terminal(bracketed, "\r\n".join(lines) + "\r\n", long + "\n")
        self.assertEqual(typed, ["\n".join(lines), "\n".join(lines), long])

    def test_bad_lines_cost_nothing(self):
        prompts = self.prompts(b"one\n" + b"x" * 200 + b"\n\xff\n/what\ntwo", status=1)
        self.assertEqual(prompts, self.prompts(b"one\ntwo"))

    def test_interrupt_stops_only_the_reply(self):
        make_model("m", context=8192)
        pipes = dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.PIPE)
        command = self.command("chat", "--ignore-eos", "--ctx", 8192)
        with subprocess.Popen(command, bufsize=0, **pipes) as chat:
            chat.stdin.write(b"one\n/help\n")
            self.assertEqual(chat.stdout.read(1), b"a")
            chat.send_signal(signal.SIGINT)
            _, stderr = chat.communicate()
        self.assertEqual(chat.returncode, 0)
        self.assertNotIn(b"is full", stderr)
        self.assertIn(b"/reset", stderr)


if __name__ == "__main__":
    unittest.main()
