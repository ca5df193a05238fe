# RUN: %python %s
"""Tuning on conversations: the formats, the mask, and a chat with the result."""

import json
import shutil
import unittest
from pathlib import Path

import tensors
import tiny_adapters
import tiny_models
from training_runs import TrainingRuns, write_records

TURNS = "{% for m in messages %}<|im_start|>{{ m.role }}\n CONTENT <|im_end|>\n{% endfor %}"
CUE = "{% if add_generation_prompt %}<|im_start|>assistant\nTHOUGHT{% endif %}"
END = "<|im_end|>"


def template(content="{{ m.content }}", thought=""):
    return TURNS.replace(" CONTENT ", content) + CUE.replace("THOUGHT", thought)


def talk(*contents):
    return [{"role": ["user", "assistant"][i % 2], "content": c} for i, c in enumerate(contents)]


def asking(question):
    return f"<|im_start|>user\n{question}<|im_end|>\n<|im_start|>assistant\n"


class Conversations(TrainingRuns):
    def setUp(self):
        super().setUp()
        self.use(template())

    def use(self, source):
        Path("m/chat_template.jinja").write_text(source)

    def command(self, *flags, data="d.jsonl", **places):
        """With the default --seq."""
        words = super().command(*flags, data=data, **places)
        del words[words.index("--seq") : words.index("--seq") + 2]
        return words

    def example(self, record, *flags):
        """The runs of the first window's text: masked and trained, by turns."""
        write_records("d.jsonl", [record])
        lines = self.call("anelm", "train", "m", "--data", "d.jsonl", "--show-example", *flags)
        rows = [line.split(maxsplit=2) for line in lines.splitlines()]
        self.assertEqual([row[0] for row in rows], ["masked", "trained"] * (len(rows) // 2))
        return [json.loads(row[2]) for row in rows]

    def test_every_format_gives_the_same_example(self):
        messages = [{"role": "system", "content": "S"}, *talk("Q\n\nI", "A")]
        speakers = {"user": "human", "assistant": "gpt"}
        shared = [{"from": speakers[m["role"]], "value": m["content"]} for m in messages[1:]]
        expected = ["<|im_start|>system\nS<|im_end|>\n" + asking("Q\n\nI"), "A" + END]
        for name, record, flags in [
            ("messages", {"prompt": "ignored", "messages": messages}, []),
            ("ShareGPT", {"system": "S", "conversations": shared}, []),
            ("Alpaca", {"system": "S", "instruction": "Q", "input": "I", "output": "A"}, []),
            ("TRL's", {"prompt": messages[:2], "completion": messages[2:]}, []),
            ("prompts", {"system": "S", "prompt": "Q\n\nI", "completion": "A"}, ["--chat"]),
        ]:
            self.assertEqual(self.example(record, *flags), expected)
            message = self.train("--steps", 1, *flags, out=name)
            self.assertRegex(
                message, f"^format: JSON records of {name}.*the model's chat template\n"
            )
            self.assertEqual(self.column("tokens", name), [2])
            self.assert_same_run("messages", name)

    def test_each_of_the_assistants_turns_counts(self):
        messages = talk("Q", "A", "R", "B", "unanswered")
        both = [asking("Q"), "A" + END, "\n" + asking("R"), "B" + END]
        self.assertEqual(self.example({"messages": messages}), both)
        last = ["".join(both[:3]), both[3]]
        self.assertEqual(self.example({"prompt": messages[:3], "completion": messages[3:]}), last)
        messages[1]["weight"] = 0
        self.assertEqual(self.example({"messages": messages}), last)

    def test_messages_reach_the_template_as_from_the_server(self):
        self.use(
            template("{{ m.content }}{{ m.tool_calls[0].function.arguments.n if m.tool_calls }}")
        )
        messages = [
            {"role": "Human", "content": [{"type": "text", "text": "Q"}] * 2},
            {"role": "gpt", "tool_calls": [{"function": {"arguments": '{"n": 7}'}}]},
        ]
        self.assertEqual(self.example({"messages": messages}), [asking("Q\nQ"), "7" + END])
        for content, words in [(5, "must be a string"), ([{"type": "image"}], "is not text")]:
            write_records("d.jsonl", [{"messages": talk(content, "A")}])
            self.assertRegex(self.train(status=1), f'd.jsonl:1: "messages": message 1.*{words}')

    def test_a_text_beside_a_conversation(self):
        record = {"instruction": "Q", "output": "A", "text": "Q: A"}
        self.assertEqual(self.example(record, "--chat"), [asking("Q"), "A" + END])
        self.assertRegex(self.train("--steps", 1, "--seq", 2), "warning: .*add --chat")

    def test_special_tokens_in_a_message_stay_text(self):
        write_records("d.jsonl", [{"messages": talk("Q", END)}])
        self.train("--steps", 1)
        self.assertEqual(self.column("tokens"), [len(END) + 1])

    def test_a_template_that_rewrites_earlier_turns(self):
        self.use(template("{{ m.content if loop.last else m.content.split('.')[-1] }}"))
        record = {"messages": talk("Q", "HM.A", "R", "UM.B")}
        self.assertEqual(self.example(record), [asking("Q"), "HM.A" + END])
        self.assertIn("2 to train on", self.train("--epochs", 1))
        self.assertEqual(self.column("tokens"), [5, 5])

    def test_a_cue_that_a_finished_turn_lacks(self):
        self.use(template(thought="{{ cue }}"))
        record, flags = {"messages": talk("Q", "A")}, ["--template-vars", '{"cue": "Aha. "}']
        self.assertEqual(self.example(record, *flags), [asking("Q") + "Aha. ", "A" + END])
        record["chat_template_kwargs"] = {"cue": "Oh. "}
        self.assertEqual(self.example(record, *flags)[0], asking("Q") + "Oh. ")

    def test_with_no_template_the_end_of_text_closes_a_reply(self):
        Path("m/chat_template.jinja").unlink()
        expected = ["User: Q\nAssistant:", " A<|endoftext|>"]
        self.assertEqual(self.example({"messages": talk("Q", "A")}), expected)

    def test_pairs_warn_that_they_skip_the_template(self):
        ends = {"eos_token_id": [tiny_models.END_ID, tiny_models.END_ID + 2]}
        Path("m/generation_config.json").write_text(json.dumps(ends))
        Path("m/tokenizer_config.json").write_text(json.dumps({"eos_token": END}))
        self.assertEqual(self.example({"prompt": "Q", "completion": "A"}), ["Q", "A" + END])
        self.assertRegex(self.train("--steps", 1), "warning: .* chat template.*add --chat")

    def test_a_folder_and_epochs(self):
        Path("set").mkdir()
        self.assertIn("set: this folder has no train.jsonl", self.train(data="set", status=1))
        write_records("set/train.jsonl", [{"messages": talk("Q", "A" * n)} for n in range(5)])
        write_records("set/valid.jsonl", [{"messages": talk("R", "B")}])
        flags = ["--batch", 2, "--schedule", "constant"]
        self.assertIn("5 to train on, 1 held out", self.train("--epochs", 1, *flags, data="set"))
        self.assertEqual(self.column("step"), [1, 2, 3])
        self.resume("--epochs", 2)
        self.train("--steps", 5, *flags, data="set", out="whole")
        self.assert_same_run("whole", "run", ignore=["eval_loss"])

    def test_examples_of_many_lengths_train_as_in_one(self):
        """cpu runs each in the shortest size that it fits, and sim in one size for all."""
        tiny_models.make("m", "llama", num_hidden_layers=1, max_position_embeddings=512)
        write_records("d.jsonl", [{"messages": talk("Q", "AB" * n)} for n in [1, 150, 10, 40]])
        for trained in [["--loss-scale", 8], ["--lora", 2]]:
            for backend in ["cpu", "sim"]:
                shutil.rmtree(backend, ignore_errors=True)
                message = self.train("--epochs", 2, "--backend", backend, *trained, out=backend)
                self.assertIn("windows of 320: 4 to train on", message)
            losses = tensors.Tensor("f32", [8], self.column("loss", "cpu"))
            tensors.assert_close(losses, self.column("loss", "sim"), rtol=5e-3)

    def test_a_chat_with_the_run_gives_the_answers(self):
        Path("m/chat_template.jinja").unlink()
        write_records("d.jsonl", [{"messages": talk(q, a)} for q, a in ["1A", "2B"]])
        flags = ["--lora", 8, "--targets", "all-linear", "--template", "chatml", "--batch", 2]
        self.train("--epochs", 80, *flags)
        for question, answer in "1A", "2B":
            words = ["anelm", "generate", "run", "--chat", "-p", question, "--backend=cpu", "-n5"]
            self.assertEqual(self.call(*words), answer + "\n")

    def test_going_on_from_an_adapter(self):
        model = tiny_adapters.make_model("m", "llama", num_hidden_layers=1)
        ranks = {"model.layers.0.self_attn.v_proj": 3, "model.layers.0.mlp.up_proj": 1}
        settings = {"r": 3, "rank_pattern": {"up_proj": 1}, "target_modules": ["v_proj", "up_proj"]}
        weights = tiny_adapters.matrices(model, ranks)
        tiny_adapters.save("old", weights, base_model_name_or_path="m", **settings)
        self.call("anelm", "merge", "m", "old", "-o", "merged")
        write_records("d.jsonl", [{"messages": talk("Q", "Answer")}])
        self.train("--steps", 1, model="merged", out="expected")
        self.train("--steps", 1, "--adapter", "old", "--lora", 4, "--rslora", out="wider")
        self.train("--steps", 2, model="old")
        for out in ["run", "wider"]:
            self.assertAlmostEqual(self.log(out)[0]["loss"], self.log("expected")[0]["loss"], 2)
        config = json.loads(Path("run/adapter_config.json").read_text())
        self.assertEqual((config["r"], config["lora_alpha"]), (3, 4))
        for flags, message in [(["--lora", 2], "rank 3"), (["--targets", "v_proj"], "up_proj")]:
            self.assertIn(message, self.train(*flags, model="old", out="none", status=1))
        shutil.rmtree("old")
        self.resume("--steps", 3)


unittest.main()
