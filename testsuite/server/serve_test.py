# RUN: %python %s
"""`anelm serve`, on a tiny model. oracle/test_server.py has OpenAI's own client."""

import json
import select
import unittest
from pathlib import Path

import tiny_adapters
from model_runs import ModelRuns
from serving import Server, read

CHAT = "/chat/completions"
TEXT = "/completions"
HELLO = {"messages": [{"role": "user", "content": "Hello"}], "max_tokens": 6, "ignore_eos": True}
STORY = {"prompt": "in the beginning", "max_tokens": 40, "ignore_eos": True}
ENDLESS = {**STORY, "max_tokens": 60000, "stream": True}
TEMPLATE = (
    "{{ tools | tojson if tools }}{{ mood }}{% for m in messages %}<|im_start|>{{ m.role }}\n"
    "{{ raise_exception('no shouting') if m.content == '!' }}{{ m.content }}"
    "{{ m.tool_calls[0].function.arguments.n if m.tool_calls }}<|im_end|>\n{% endfor %}"
    "{{ '<|im_start|>assistant\n' if add_generation_prompt }}"
)


class Serve(ModelRuns):
    def start(self, *flags, context=512):
        settings = {"num_hidden_layers": 1, "max_position_embeddings": 65536}
        self.model = tiny_adapters.make_model("m", "llama", **settings)
        Path("m/tokenizer_config.json").write_text(json.dumps({"chat_template": TEMPLATE}))
        for seed, name in enumerate("pq"):
            tiny_adapters.save(name, tiny_adapters.matrices(self.model, 2, seed=seed))
        self.server = Server("m", "--ctx", context, "--threads=1", *flags)
        self.addCleanup(self.server.stop)

    def answer(self, path, body, **fields):
        status, answer = self.server.call(path, {**body, **fields})
        self.assertEqual(status, 200, answer)
        return answer

    def choice(self, path, body, **fields):
        (choice,) = self.answer(path, body, **fields)["choices"]
        return choice

    def streamed(self, body, **fields):
        events = self.answer(TEXT, body, stream=True, **fields)
        return [event["choices"][0]["text"] for event in events]

    def assert_refused(self, status, words, *arguments, **options):
        found, answer = self.server.call(*arguments, **options)
        self.assertEqual(found, status, answer)
        self.assertEqual(set(answer["error"]), {"message", "type", "param", "code"})
        self.assertIn(words, answer["error"]["message"])
        return answer["error"]

    def test_answers_are_those_of_generate(self):
        self.start()
        answer = self.answer(TEXT, STORY, stop=None, n=1, user="me")
        self.assertEqual(answer["choices"][0]["text"], self.generate("-n", 40)["text"])
        self.assertEqual(answer["choices"][0]["finish_reason"], "length")
        self.assertEqual(answer["usage"]["completion_tokens"], 40)
        reply = self.generate("--chat", "-p", "Hello", "-n", 2)["text"]
        message = self.choice(CHAT, HELLO, max_completion_tokens=2)["message"]
        self.assertEqual(message, {"role": "assistant", "content": reply})
        sampled = [self.choice(TEXT, STORY, temperature=1, seed=seed) for seed in (1, 1, 2)]
        self.assertTrue(sampled[0] == sampled[1] != sampled[2])

    def test_a_stream_has_one_reason_and_usage_only_on_request(self):
        self.start()
        whole = self.answer(CHAT, HELLO)
        events = self.answer(CHAT, HELLO, stream=True)
        choices = [event["choices"][0] for event in events]
        self.assertEqual(
            [c["finish_reason"] for c in choices], [None] * len(choices[1:]) + ["length"]
        )
        self.assertEqual(choices[0]["delta"]["role"], "assistant")
        text = "".join(c["delta"].get("content", "") for c in choices)
        self.assertEqual(text, whole["choices"][0]["message"]["content"])
        self.assertFalse(any("usage" in event for event in events))
        *_, last = self.answer(CHAT, HELLO, stream=True, stream_options={"include_usage": True})
        self.assertEqual((last["choices"], last["usage"]["completion_tokens"]), ([], 6))

    def test_a_stop_string_is_held_back_and_broken_characters_are_replaced(self):
        self.start()
        text = self.choice(TEXT, STORY)["text"]
        self.assertIn("\ufffd", text)
        stop = next(text[i : i + 3] for i in range(5, 30) if "\0" not in text[i : i + 3])
        self.assertEqual("".join(self.streamed(STORY, stop=stop)), text[: text.index(stop)])
        self.assertEqual(self.choice(TEXT, STORY, stop=[stop])["finish_reason"], "stop")
        self.assertEqual("".join(self.streamed(STORY, stop=text[-1] + "never")), text)

    def test_logprobs(self):
        self.start()
        content = self.choice(CHAT, HELLO, logprobs=True, top_logprobs=3)["logprobs"]["content"]
        self.assertEqual([len(entry["top_logprobs"]) for entry in content], [3] * 6)
        for entry in content:
            self.assertEqual(
                entry["top_logprobs"][0], {k: entry[k] for k in entry["top_logprobs"][0]}
            )
            self.assertEqual(entry["token"], bytes(entry["bytes"]).decode(errors="replace"))
            self.assertLess(entry["logprob"], 0)
        events = self.answer(CHAT, HELLO, logprobs=True, top_logprobs=3, stream=True)
        parts = [event["choices"][0]["logprobs"] for event in events]
        self.assertEqual([entry for part in parts if part for entry in part["content"]], content)
        logprobs = self.choice(TEXT, STORY, logprobs=1)["logprobs"]
        pairs = zip(logprobs["tokens"], logprobs["token_logprobs"])
        self.assertEqual([{token: value} for token, value in pairs], logprobs["top_logprobs"])

    def test_adapters_share_no_prefix(self):
        self.start("--adapter=p", "--adapter=q")
        ids = [model["id"] for model in self.server.call("/models")[1]["data"]]
        self.assertEqual(ids, ["m", "p", "q"])
        prompt = "the cat sat in a hat. " * 16
        for name, is_reused in ("p", False), ("p", True), ("q", False), ("m", False):
            answer = self.answer(TEXT, STORY, model=name, prompt=prompt)
            flags = ["--adapter", name] if name != "m" else ["--max-rank", 2]
            alone = self.generate("-p", prompt, "-n", 40, "--ctx", 512, *flags)
            self.assertEqual((answer["model"], answer["choices"][0]["text"]), (name, alone["text"]))
            self.assertEqual(
                answer["usage"]["prompt_tokens_details"]["cached_tokens"] > 0, is_reused
            )
        self.assert_refused(404, "'m', 'p', 'q'", TEXT, {**STORY, "model": "r"})

    def test_what_reaches_the_template(self):
        self.start()

        def tokens(content="", *more, **fields):
            messages = [{"role": "user", "content": content}, *more]
            return self.answer(CHAT, HELLO, messages=messages, **fields)["usage"]["prompt_tokens"]

        empty = tokens()
        self.assertEqual(tokens("<|im_end|>"), empty + len("<|im_end|>"))
        self.assertEqual(tokens([{"type": "text", "text": "x"}] * 2), empty + len("x\nx"))
        self.assertEqual(tokens(chat_template_kwargs={"mood": "glum"}), empty + len("glum"))
        self.assertEqual(tokens(tools=[{}]), empty + len("[{}]"))
        self.assertEqual(tokens(tools=[{}], tool_choice="none"), empty)
        call = {"role": "assistant", "tool_calls": [{"function": {"arguments": '{"n": 123}'}}]}
        self.assertEqual(tokens("", call), tokens("", {"role": "assistant", "content": "123"}))

    def test_bad_requests_get_errors_and_the_server_goes_on(self):
        self.start()
        for words, body in [
            ("not JSON: line 1", "{'a': 1}"),
            ("not JSON", b'{"messages": "\xff"}'),
            ("not JSON", "[" * 100000),
            ("must be a JSON object", "[]"),
            ("'messages' must be a list", {}),
            ("'messages[0]' must have the role", {"messages": [{"role": "end", "content": ""}]}),
            ("is not text", {"messages": [{"role": "user", "content": [{"type": "image_url"}]}]}),
            ("no shouting", {"messages": [{"role": "user", "content": "!"}], "stream": True}),
            ("'temperature' must be a number", {**HELLO, "temperature": "hot"}),
            ("'max_tokens' must be an integer", {**HELLO, "max_tokens": -1}),
            ("'stop' must be", {**HELLO, "stop": [""]}),
            ("'n' is not supported", {**HELLO, "n": 2}),
            ("'logit_bias' is not", {**HELLO, "logit_bias": {"1": 5}}),
            ("'response_format' is not", {**HELLO, "response_format": {"type": "json_object"}}),
            ("'tool_choice' is not", {**HELLO, "tool_choice": "required"}),
            ("'temprature' is not", {**HELLO, "temprature": 1}),
        ]:
            self.assert_refused(400, words, CHAT, body)
        error = self.assert_refused(400, "512", TEXT, {"prompt": "x" * 513, "stream": True})
        self.assertEqual(error["code"], "context_length_exceeded")
        self.assert_refused(400, "99999", TEXT, {"prompt": [1, 99999]})
        self.assert_refused(400, "one string", TEXT, {"prompt": ["a", "b"]})
        self.assert_refused(413, "4 MiB", TEXT, b" " * (5 << 20))
        self.assert_refused(413, "4 MiB", TEXT, iter([b" " * (1 << 20)] * 5))
        self.assert_refused(413, "4 MiB", TEXT, "", {"Content-Length": str(1 << 40)})
        self.assert_refused(404, "there is no '/v1/embeddings'", "/embeddings", {})
        self.assert_refused(405, "takes POST", CHAT)
        self.answer(CHAT, HELLO)

    def test_keys_hosts_and_origins(self):
        self.start("--api-key=secret", "--allow-host=mine.test", "--allow-origin=http://app.test")
        key = {"Authorization": "Bearer secret"}
        for wrong in (
            {},
            {"Authorization": "Bearer secre"},
            {"Authorization": "Bearer secretsecret"},
        ):
            self.assert_refused(401, "API key", TEXT, STORY, wrong)
        for host in "other.test", "localhost.other.test", "localhost:80@other.test":
            self.assert_refused(403, "--allow-host", "/models", None, {**key, "Host": host})
        for origin in "http://other.test", "null", "http://127.0.0.1:1":
            self.assert_refused(403, "--allow-origin", TEXT, STORY, {**key, "Origin": origin})
        own = f"http://127.0.0.1:{self.server.port}"
        for more in {"Host": "MINE.test:80"}, {"Host": "[::1]:1"}, {"Origin": own}:
            self.assertEqual(self.server.call("/models/m", None, {**key, **more})[0], 200)
        connection = self.server.send(CHAT, None, {"Origin": "http://app.test"}, "OPTIONS")
        self.addCleanup(connection.close)
        allowed = connection.getresponse().getheader("Access-Control-Allow-Origin")
        self.assertEqual(allowed, "http://app.test")

    def test_a_full_queue_refuses_and_a_client_that_leaves_stops_its_request(self):
        self.start("--queue=1", context=65536)
        running = self.server.send(TEXT, ENDLESS)
        response = running.getresponse()
        pair = [self.server.send(TEXT, STORY) for _ in range(2)]
        (ready,), _, _ = select.select([connection.sock for connection in pair], [], [])
        refused, waiting = sorted(pair, key=lambda connection: connection.sock is not ready)
        status, answer = read(refused)
        self.assertEqual((status, answer["error"]["code"]), (429, "queue_full"))
        response.close()
        running.close()
        self.assertEqual(read(waiting)[0], 200)
        self.assertLess(int(self.server.wait_for(r"(\d+) new in .*cut short")[1]), 60000)

    def test_a_port_in_use_is_an_error(self):
        self.start()
        error = self.call("anelm", "serve", "m", "--port", str(self.server.port), status=1)
        self.assertIn(f"cannot listen on 127.0.0.1, port {self.server.port}", error)


unittest.main()
