"""Reads a page of the manual into its prose and its blocks, and a block into its commands."""

import re
from typing import NamedTuple, Optional

MARK = re.compile(r"#.*\bneeds (a Mac|a download)\b")
FENCE = re.compile(r"^( *)```(\w*)\n(.*?)^\1```$", re.DOTALL | re.MULTILINE)


class Block(NamedTuple):
    line: int
    language: str
    text: str
    file_name: Optional[str]


class Command(NamedTuple):
    line: int
    text: str
    marked: bool
    shown: Optional[list[str]]  # What it prints, where the page shows that.


def line_at(text, offset):
    return text.count("\n", 0, offset) + 1


def prose(page):
    """The page with its blocks left blank, so that lines keep their numbers."""
    return FENCE.sub(lambda fence: "\n" * fence[0].count("\n"), page)


def blocks(page):
    for fence in FENCE.finditer(page):
        name = re.search(r"`([\w./-]+\.\w+)`:\n+\Z", page[: fence.start()])
        text = re.sub(f"^{fence[1]}", "", fence[3], flags=re.MULTILINE)
        yield Block(line_at(page, fence.start(3)), fence[2], text, name and name[1])


def commands(block):
    """Those of an `sh` block, a line each, or of a `console` block, with what follows them."""
    heading = re.match(r"#.*\n", block.text)
    all_marked = bool(heading and MARK.search(heading[0]))
    line = r"((?:.*\\\n)*.*)\n"
    pattern = rf"^\$ {line}((?:(?!\$ ).*\n)*)" if block.language == "console" else f"^{line}"
    for found in re.finditer(pattern, block.text, re.MULTILINE):
        shown = found[2].rstrip("\n").splitlines() if block.language == "console" else None
        marked = all_marked or bool(MARK.search(found[1]))
        yield Command(block.line + line_at(block.text, found.start()) - 1, found[1], marked, shown)


def anchors(page):
    """The fragments that its headings get on GitHub."""
    headings = re.findall(r"^#+ (.*)", prose(page), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}
