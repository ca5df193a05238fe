# RUN: %python %s
"""What `anelm train` makes of its data."""

import json
import os
import re
import subprocess
import unittest
from pathlib import Path

import tiny_models
from training_runs import TrainingRuns, story, write_ids, write_records

STILL = ["--lr", 0, "--holdout", 0]  # With fixed weights, a loss identifies its window.


class Ids(TrainingRuns):
    def test_a_window_needs_one_token_more_than_its_length(self):
        for count in 0, 8:
            write_ids("d.bin", range(count))
            Path("d.txt").write_text("x" * count)
            for data in "d.bin", "d.txt":
                message = self.train(data=data, status=1)
                self.assertIn(f"{data}: too little data: {count} tokens", message)
                self.assertFalse(os.path.exists("run"))
        write_ids("d.bin", range(9))
        self.assertIn("1 to train on, 0 held out", self.train("--steps", 2, data="d.bin"))
        self.assertEqual(self.column("tokens"), [8, 8])

    def test_an_id_must_be_below_the_vocabulary_size(self):
        size = tiny_models.VOCABULARY
        write_ids("d.bin", [1] * 20 + [size])
        self.assertIn(
            f"d.bin: token 20 (byte 40) has id {size}", self.train(data="d.bin", status=1)
        )
        write_ids("d.bin", [size - 1] * 9)
        self.train("--steps", 1, data="d.bin")

    def test_files_of_other_widths(self):
        Path("d.bin").write_bytes(bytes(41))
        self.assertIn("41 bytes is an odd size", self.train(data="d.bin", status=1))
        write_ids("d.bin", [7, 0] * 20)
        self.assertIn("save them as uint16", self.train("--steps", 1, data="d.bin"))

    def test_a_tokenizer_that_is_too_large(self):
        tiny_models.make("small", "llama", vocab_size=100)
        self.assertIn("set vocab_size to 264", self.train(model="small", status=1))

    def test_text_trains_as_its_ids_do(self):
        write_ids("d.bin", [*map(int, self.call("anelm", "tokenize", "m", story(300)).split())])
        self.train("--steps", 3, out="text")
        self.train("--steps", 3, out="ids", data="d.bin")
        self.assert_same_run("text", "ids")


class Text(TrainingRuns):
    TEXT = "café au lait\n\n\tand toast\nfor 2 or 3 cats"

    def test_files_as_people_save_them(self):
        clean = self.TEXT + "\n"
        windows = clean.replace("\n", "\r\n")
        forms = {
            "clean": clean.encode(),
            "no last newline é": self.TEXT.encode(),
            "mark": clean.encode("utf-8-sig"),
            "windows": windows.encode(),
            "wide": windows.encode("utf-16"),
            "big-endian": ("\ufeff" + clean).encode("utf-16-be"),
        }
        counts = set()
        for name, content in forms.items():
            Path(f"{name}.txt").write_bytes(content)
            message = self.train("--steps", 5, data=f"{name}.txt", out=name)
            counts.add(re.search(r"data: (\d+) tokens", message)[1])
            self.assert_same_run("clean", name)
        self.assertEqual(len(counts), 1)

    def test_tables_and_records_are_not_taken_for_prose(self):
        lines = '{"prompt": "a question", "completion": "its answer"}\n' * 2
        for name, content, kind in [
            ("qa.csv", "a question,its answer\n", "CSV"),
            ("qa.txt", '"id","Question"\n1,"a question"\n', "CSV"),
            ("qa.jsonl.txt", lines, "JSON lines"),
        ]:
            Path(name).write_text(content)
            self.assertRegex(self.train(data=name, status=1), f"{name}: .*{kind}.*--data-format")
            self.train("--steps", 1, "--data-format", "text", data=name, out=f"run-{name}")
        self.assertIn(
            "<stdin>: this is JSON", self.stderr_of(self.command(data="-"), 1, input=lines)
        )
        Path("d.txt").write_text("{Sung} A question, and its answer,\nare text.\n")
        self.assertRegex(self.train("--steps", 1, data="d.txt"), "^format: running text\n")

    def test_other_encodings_are_named(self):
        for encoding in "utf-16-le", "utf-32", "latin-1":
            Path("d.txt").write_bytes(self.TEXT.encode(encoding))
            self.assertRegex(self.train(data="d.txt", status=1), "d.txt.*UTF-8")


class Order(TrainingRuns):
    def test_each_epoch_has_every_window_once_in_a_new_order(self):
        write_ids("d.bin", range(81))
        self.train("--steps", 20, *STILL, data="d.bin")
        self.train("--steps", 10, "--seed", 1, *STILL, data="d.bin", out="other")
        losses = self.column("loss")
        orders = [losses[:10], losses[10:], self.column("loss", "other")]
        self.assertEqual(len(set(losses)), 10)
        self.assertEqual(len({tuple(order) for order in orders}), 3)
        self.assertEqual(len({frozenset(order) for order in orders}), 1)

    def test_held_out_windows_are_never_trained_on(self):
        write_ids("d.bin", range(81))
        records = [{"prompt": "q", "completion": str(i)} for i in range(10)]
        write_records("d.jsonl", records)
        for data in "d.bin", "d.jsonl":
            self.train("--steps", 10, *STILL, data=data, out=f"all-{data}")
            self.train("--steps", 16, *STILL, "--holdout", 0.2, data=data, out=f"part-{data}")
            unseen = {*self.column("loss", f"all-{data}")} - {*self.column("loss", f"part-{data}")}
            self.assertEqual(len(unseen), 2)
            self.assertAlmostEqual(self.log(f"part-{data}")[-1]["eval_loss"], sum(unseen) / 2, 4)

    def test_a_file_of_held_out_data(self):
        write_ids("d.bin", range(9))
        self.train("--steps", 1, "--lr", 0, "--eval-data", "d.bin")
        self.train("--steps", 1, data="d.bin", out="direct")
        self.assertAlmostEqual(self.log()[0]["eval_loss"], self.log("direct")[0]["loss"], 4)


class Records(TrainingRuns):
    def test_texts_are_joined_by_the_end_token(self):
        odd = {"id": 10**30, "scores": [float("nan"), float("-inf")]}
        write_records("d.jsonl", [{"text": "ABCD", **odd}, {"text": ""}, {"text": "EFG"}])
        write_ids("d.bin", [*b"ABCD", tiny_models.END_ID, *b"EFG", tiny_models.END_ID])
        self.train("--steps", 1, data="d.jsonl", out="records")
        self.train("--steps", 1, data="d.bin", out="ids")
        self.assert_same_run("records", "ids")

    def test_only_the_completion_counts(self):
        def total(name, prompt, completion, *flags):
            write_records("d.jsonl", [{"prompt": prompt, "completion": completion}])
            self.train("--steps", 1, *flags, data="d.jsonl", out=name)
            record = self.log(name)[0]
            return record["tokens"], record["tokens"] * record["loss"]

        self.assertEqual(total("padded", "ABC", "DE")[0], 3)
        # Cut to "ABC", the example has just the targets that masking leaves out.
        head = total("head", "A", "BCDE", "--seq", 2)
        tail = total("tail", "ABC", "DE")
        whole = total("whole", "ABC", "DE", "--train-prompts")
        self.assertEqual(whole[0], head[0] + tail[0])
        self.assertAlmostEqual(whole[1], head[1] + tail[1], delta=0.01)

    def test_no_token_spans_the_prompt_and_its_completion(self):
        write_records("d.jsonl", [{"prompt": "Xt", "completion": "he"}])
        self.train("--steps", 1, data="d.jsonl")
        self.assertEqual(self.column("tokens"), [3])

    def test_examples_that_do_not_fit(self):
        long_prompt = {"prompt": "X" * 9, "completion": "Y"}
        write_records("d.jsonl", [long_prompt])
        self.assertIn("d.jsonl:1: ", self.train(data="d.jsonl", status=1))
        write_records("d.jsonl", [{"prompt": "X", "completion": "Y" * 20}, long_prompt])
        message = self.train("--steps", 1, data="d.jsonl")
        self.assertRegex(message, "warning: d.jsonl:1: .* cut short")
        self.assertRegex(message, "warning: d.jsonl:2: .* left out")

    def test_files_as_people_save_them(self):
        records = [{"text": "café au lait"}, {"prompt": "2+2=", "completion": "4", "text": None}]
        lines = [json.dumps(record, ensure_ascii=False) for record in records]
        write_records("plain.jsonl", records)
        self.train("--steps", 3, data="plain.jsonl", out="plain")
        forms = {
            "windows.JSONL": "\r\n\r\n".join(lines).encode("utf-8-sig"),
            "wide.ndjson": "\n".join(lines).encode("utf-16"),
            "joined.jsonl": b"".join((line + "\n").encode("utf-8-sig") for line in lines),
            "array.json": json.dumps(records, indent=2).encode(),
        }
        for name, content in forms.items():
            Path(name).write_bytes(content)
            self.train("--steps", 3, data=name, out=f"out-{name}")
            self.assert_same_run("plain", f"out-{name}")
        piped = self.command("--steps", 3, "--data-format", "jsonl", data="-")
        subprocess.run(piped, input="\n".join(lines).encode(), capture_output=True, check=True)
        self.assert_same_run("plain", "run")

    def test_errors_give_the_line(self):
        cases = {
            b'{"text": "open': "d.jsonl:3: invalid JSON",
            b'{"text": 5}': 'd.jsonl:3: "text" must be a string',
            b'{"text": NaN}': 'd.jsonl:3: "text" must be a string',
            b'{"prompt": "a"}': 'd.jsonl:3: "completion" is missing',
            b'{"chosen": []}': 'this one has "chosen"',
            b'{"messages": []}': "d.jsonl:3: the assistant has no reply",
            b'{"messages": [{"role": "user"}]}': '"messages": message 1: "content" is missing',
            b'{"conversations": [{"from": "bard"}]}': 'not "bard"',
            b'{"instruction": "a"}': 'd.jsonl:3: "output" is missing',
            b'"bare"': "d.jsonl:3: expected an object",
            b'{"text": "caf\xe9"}': "UTF-8",
        }
        for line, expected in cases.items():
            Path("d.jsonl").write_bytes(b'{"text": "fine"}\n\n' + line + b'\n{"text": "x"}\n')
            self.assertIn(expected, self.train(data="d.jsonl", status=1))


unittest.main()
