"""What a notebook shows."""

from __future__ import annotations

import shutil
import subprocess
from collections.abc import Sequence
from html import escape

# Graphviz takes long over a larger graph, so that is drawn only on request.
MOST_LINES_UNASKED = 1500

FILLS = {"data": "#fff2cc", "kernel": "#deebf7", "host": "#e2f0d9"}
BOX_HEIGHT, BOX_STEP, LETTER_WIDTH = 28, 48, 7.5


def table(rows: Sequence[Sequence[str]]) -> str:
    def cells(tag: str, row: Sequence[str]) -> str:
        return "".join(f'<{tag} style="text-align:left">{escape(cell)}</{tag}>' for cell in row)

    lines = (f"<tr>{cells('td' if i else 'th', row)}</tr>" for i, row in enumerate(rows))
    return f"<table>{''.join(lines)}</table>"


def outline(steps: Sequence[tuple[str, str]]) -> str:
    """A box for each step, from the top down, as SVG. A step is a key of FILLS and a label."""
    width = LETTER_WIDTH * max(len(label) for _, label in steps) + 24
    parts = []
    for i, (kind, label) in enumerate(steps):
        top = 1 + i * BOX_STEP
        if i:
            start = f"M{width / 2 + 1} {top - BOX_STEP + BOX_HEIGHT}"
            parts.append(f'<path d="{start} V{top} l-4 -7 m8 0 l-4 7" fill="none" stroke="gray"/>')
        parts.append(
            f'<rect x="1" y="{top}" width="{width}" height="{BOX_HEIGHT}" rx="6" '
            f'fill="{FILLS[kind]}" stroke="gray"/>'
            f'<text x="{width / 2 + 1}" y="{top + 18}" text-anchor="middle" fill="black" '
            f'font-family="monospace" font-size="12">{escape(label)}</text>'
        )
    size = f'width="{width + 2}" height="{(len(steps) - 1) * BOX_STEP + BOX_HEIGHT + 2}"'
    return f'<svg xmlns="http://www.w3.org/2000/svg" {size}>{"".join(parts)}</svg>'


class Picture:
    """A model's ops, as Graphviz draws them. Without Graphviz, or without one graph to draw, it is
    the outline: the inputs, the programs in the order in which they run, and the outputs."""

    def __init__(self, dot: str | None, outline: str) -> None:
        self.dot, self.outline = dot, outline

    @property
    def svg(self) -> str:
        if not self.dot or not shutil.which("dot"):
            return self.outline
        command = ["dot", "-Tsvg"]
        text = subprocess.check_output(command, input=self.dot, encoding="utf-8")
        return text[text.index("<svg") :]

    def _repr_svg_(self) -> str:
        return self.svg


def overview(title: str, report: str, picture: Picture) -> str:
    is_small = (picture.dot or "").count("\n") <= MOST_LINES_UNASKED
    svg = picture.svg if is_small else picture.outline
    return (
        f"<p><b>{escape(title)}</b></p><pre>{escape(report)}</pre>"
        f'<div style="max-height:40em;overflow:auto">{svg}</div>'
    )
