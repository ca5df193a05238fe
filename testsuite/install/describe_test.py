"""The man pages and completions, against what --help says."""

# RUN: %python %s %root/tools/package/completion

import re
import shutil
import subprocess
import sys
import unittest
from pathlib import Path

from workshop import Workshop

SCRIPTS = Path(sys.argv.pop())
PRESS_TAB = Path(__file__).resolve().parent / "Inputs/press-tab.zsh"
PROGRAMS = ("anec", "anert", "anelm")


class Describe(Workshop):
    def complete(self, program, *words):
        lines = self.call(program, "--complete", *words).splitlines()
        return [line.split("\t")[0] for line in lines]

    def commands(self, *path):
        """Yields each command that does something, with its flags."""
        text = self.call(*path, "--help")
        if "\nCommands:\n" not in text:
            names = re.findall(r"^  (-[\w-]+)(?:, (--[\w-]+))?", text, re.MULTILINE)
            yield path, [name for pair in names for name in pair if name]
        for word in re.findall(r"^  ([a-z]+) ", text, re.MULTILINE):
            self.assertIn(word, self.complete(*path, ""))
            yield from self.commands(*path, word)

    def test_every_flag_is_in_the_page_and_completed(self):
        for program in PROGRAMS:
            page = self.call(program, "--help=man").replace("\\-", "-")
            for path, flags in self.commands(program):
                self.assertEqual(self.complete(program, *path[1:], "-"), flags)
                title = "OPTIONS" if path == ("anec",) else " ".join(path)
                section = page.split(f"\n.SH {title}\n")[1].split("\n.SH ")[0]
                for flag in flags[:-3]:
                    self.assertRegex(section, rf"\.TP\n\\fB(-., )?{flag}[,\\]")

    def test_values(self):
        self.assertEqual(self.complete("anec", "--emit", ""), ["mil", "gir", "json", "dot"])
        self.assertEqual(self.complete("anec", "--emit=g"), ["--emit=gir"])
        self.assertEqual(self.complete("anec", "-o", "--emit", "--opset", "ios18"), ["ios18"])
        self.assertEqual(self.complete("anelm", "bench", "ke"), ["kernels"])

    def test_names_of_chips_rules_and_passes(self):
        passes = [line.split()[0] for line in self.call("anec", "--list-passes").splitlines()]
        self.assertEqual(self.complete("anec", "--dump-after", ""), [*passes, "all"])
        self.assertEqual(self.complete("anec", "--passes=cse,wo"), ["--passes=cse,wot-fuse"])
        self.assertEqual(self.complete("anec", "--allow", "gelu,row-s"), ["gelu,row-stride"])
        self.assertIn("concat", self.complete("anec", "--explain", ""))
        chips = ["generic", *(f"m{n}" for n in range(1, 7)), *(f"a{n}" for n in range(14, 20))]
        self.assertEqual(self.complete("anert", "run", "--target", ""), chips)
        self.assertEqual(self.complete("anert", "doctor", "--probes", "gel"), ["gelu"])

    def test_files_are_left_to_the_shell(self):
        for words in ([""], ["-o", ""], ["-o", "-"], ["--emit=gir", "g"], ["--", "--e"]):
            self.assertEqual(self.complete("anec", *words), [])
        self.assertEqual(self.complete("anert", "unknown", "--"), [])

    def test_bash(self):
        script = """source "$0"; COMP_WORDS=("$@"); COMP_CWORD=$(($# - 1)); _anec "$1"
            echo "${COMPREPLY[@]}" """
        for words, expected in (
            (["anert", "r"], "run"),
            (["anert", "run", "--backend", "a"], "auto ane"),
            (["anert", "run", "--backend", "=", "a"], "auto ane"),
            (["anec", "--opset", "="], "ios18 ios17 ios16"),
            (["anec", "-D", "N", "=", "1", "--em"], "--emit"),
            (["anec", ""], ""),
        ):
            offered = self.call("bash", "-c", script, SCRIPTS / "anec.bash", *words)
            self.assertEqual(offered.strip(), expected)

    def test_zsh(self):
        self.require("zsh")
        shutil.copy(SCRIPTS / "anec.zsh", "_anec")
        Path("only.gir").touch()
        for typed, expected in (
            ("anert ru", "anert run"),
            ("anert run --backend s", "anert run --backend sim"),
            ("anec --passes=cse,wo", "anec --passes=cse,wot-fuse"),
            ("anec --weights=on", "anec --weights=only.gir"),
            ("anec on", "anec only.gir"),
        ):
            status = subprocess.call(["zsh", "-f", PRESS_TAB, typed], timeout=120)
            if status == 77:
                self.skipTest("no pseudo-terminal can be opened")
            self.assertEqual(Path("line").read_text().strip(), expected)

    def test_fish(self):
        self.require("fish")
        shutil.copy(SCRIPTS / "anec.fish", "anert.fish")
        for line, expected in (("anert run --backend s", "sim"), ("anert run an", "anert.fish")):
            offered = self.call("fish", "-c", f"source anert.fish; complete -C '{line}'")
            self.assertEqual(offered.split(), [expected])

    def test_pages_are_well_formed(self):
        self.require("mandoc")
        for program in PROGRAMS:
            page = self.call(program, "--help=man")
            done = subprocess.run(
                ["mandoc", "-Tlint", "-Wwarning"], input=page, capture_output=True, text=True
            )
            self.assertEqual([line for line in done.stdout.splitlines() if "date" not in line], [])


unittest.main()
