"""What can be checked on a page without running it. Each check yields (line, complaint)."""

import functools
import re
import subprocess
from pathlib import Path

import page

ROOT = Path(__file__).resolve().parents[2]
PROGRAM = r"(?:\S*/)?(anec|anert|anelm)"
TOOLS = "make|cc|python3?|pip|brew|git|sudo|bash|export|cd|tar|hf"
# "anert run: warning: ..." is output.
COMMAND = rf"(?:\$ |(?:[A-Z_]+=\S* )*(?:{PROGRAM}|{TOOLS}) (?![a-z ]*: |\d| |= ))"
MAKE = re.compile(r"\s*(?:sudo )?make\b((?: +[^\s#&|;]+)*)")


def links(path, text):
    prose = re.sub(r"`[^`\n]*`", "", page.prose(text))
    for link in re.finditer(r"\]\((?!\w+:)([^)#]*)(?:#([^)]*))?\)", prose):
        target = path.parent / link[1] if link[1] else path
        line = page.line_at(prose, link.start())
        if not target.exists():
            yield line, f"the link to {link[1]} leads nowhere"
        elif link[2] and link[2] not in page.anchors(target.read_text()):
            yield line, f"{target.name} has no heading for #{link[2]}"


def stray_commands(text):
    complaint = "a command belongs in an sh or console block"
    for block in page.blocks(text):
        if block.language not in ("sh", "console"):
            for found in re.finditer(rf"^ *{COMMAND}", block.text, re.MULTILINE):
                yield block.line + page.line_at(block.text, found.start()) - 1, complaint
        elif not list(page.commands(block)):
            yield block.line, "this block has no command"
    prose = page.prose(text)
    for found in re.finditer(rf"\n\n {{4,}}{COMMAND}", prose):
        yield page.line_at(prose, found.end()), complaint


@functools.cache
def help_of(*words):
    done = subprocess.run([*words, "--help"], capture_output=True, text=True, check=False)
    return done.stdout


def unknown_words(command):
    """The commands and flags of our programs in it that their help does not list."""
    unquoted = re.sub(r"\"[^\"]*\"|'[^']*'| #.*", "", command).replace("\\\n", " ")
    for call in re.finditer(rf"(?:^|[|;&] |=\S+ ){PROGRAM} ([^|;&]*)", unquoted):
        path, words = [call[1]], call[2].split()
        while (
            words and words[0].isalpha() and words[0].islower() and "\nCommands:" in help_of(*path)
        ):
            path.append(words.pop(0))
        if not help_of(*path):
            yield " ".join(path)
        elif "\nCommands:" not in help_of(*path):
            known = re.findall(r"^  (?:-\w, )?(--[\w-]+)", help_of(*path), re.MULTILINE)
            flags = [word.split("=")[0] for word in words if re.match(r"--\w", word)]
            yield from (f"{' '.join(path)} {flag}" for flag in flags if flag not in known)


def make_targets(command):
    call = MAKE.match(re.sub(r"\"[^\"]*\"|'[^']*'", "", command))
    return [word for word in call[1].split() if re.fullmatch(r"\w[\w-]*", word)] if call else []


def names(line, command):
    for words in unknown_words(command):
        yield line, f"there is no '{words}'"
    rules = re.findall(r"^([\w -]+):(?!=)", (ROOT / "Makefile").read_text(), re.MULTILINE)
    for target in set(make_targets(command)) - set(" ".join(rules).split()):
        yield line, f"there is no 'make {target}'"


def is_made_elsewhere(target):
    """A test cannot run `make test`, so a page may show what CI or the install tests run."""
    files = [ROOT / ".ci/run", *ROOT.glob(".github/workflows/*")]
    files += ROOT.glob("testsuite/install/*.test")
    call = re.compile(rf"^ *(?:step |- run: |RUN: )make\b.* {target}(?: |$)", re.MULTILINE)
    return any(call.search(file.read_text()) for file in files if file.exists())


def commands(text):
    prose = page.prose(text)
    for span in re.finditer(r"`([^`]+)`", prose):
        yield from names(page.line_at(prose, span.start()), " ".join(span[1].split()))
    for block in page.blocks(text):
        for command in page.commands(block) if block.language in ("sh", "console") else ():
            yield from names(command.line, command.text)
            for target in make_targets(command.text):
                if not command.marked and not is_made_elsewhere(target):
                    yield command.line, f"nothing runs 'make {target}', and it is not marked"


def graphs(text):
    for block in page.blocks(text):
        if block.language == "gir" and not block.file_name and "graph main" in block.text:
            command = ["anec", "--syntax-only", "-"]
            done = subprocess.run(
                command, input=block.text, capture_output=True, text=True, check=False
            )
            if done.returncode != 0:
                yield block.line, f"this graph does not compile:\n{done.stderr}"


def proofread(path, text):
    return [*links(path, text), *stray_commands(text), *commands(text), *graphs(text)]
