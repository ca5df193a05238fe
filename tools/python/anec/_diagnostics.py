"""What the libraries have to say, as values, exceptions and warnings."""

from __future__ import annotations

import re
import sys
import warnings
from collections.abc import Sequence
from dataclasses import dataclass
from types import FrameType

RULE = re.compile(r"\[([a-z][a-z0-9]*(?:-[a-z0-9]+)*)\]$", re.MULTILINE)

# "net.onnx: node 'conv2d' (Conv) in layer1.0.conv1 at resnet.py:98"
NODE = r"(?:node|the node for) '.*?' \(\S*\)"
IN_ONNX = (
    rf"(?P<file>.*?): (?:{NODE}(?: under {NODE})?|\w+ '.*?')"
    r"(?: in (?P<module>.*?))?(?: at [^:]*:\d+)?"
)
PLACED = re.compile(
    rf"(?P<place>(?P<path>[^\n]*?):(?P<line>\d+):(?P<column>\d+)|(?=[^\n]*?: {NODE}){IN_ONNX}): "
)


def hide(folder: str, text: str) -> str:
    return text.replace(folder + "/", "") if folder else text


@dataclass(frozen=True)
class Diagnostic:
    """`place` is all that is known of where it arose; `path`, `line`, `column` and `module`, the
    PyTorch module, are parts of that. `rule` is a name for `anec --explain`."""

    severity: str
    message: str
    text: str
    place: str | None = None
    path: str | None = None
    line: int | None = None
    column: int | None = None
    module: str | None = None
    rule: str | None = None
    notes: tuple[Diagnostic, ...] = ()

    @classmethod
    def at(
        cls, severity: str, message: str, text: str, path: str, line: int = 0, column: int = 0
    ) -> Diagnostic:
        node, rule = re.fullmatch(IN_ONNX, path), RULE.search(message)
        place = ":".join(str(part) for part in (path, line, column) if part)
        return cls(
            severity,
            message,
            text.rstrip("\n"),
            place=place or None,
            path=node["file"] if node else path or None,
            line=line or None,
            column=column or None,
            module=node["module"] if node else None,
            rule=rule[1] if rule else None,
        )

    @classmethod
    def parse(cls, severity: str, text: str, private_folder: str = "") -> Diagnostic:
        """The runtime gives a place as the start of its message."""
        text = hide(private_folder, text)
        found = PLACED.match(text)
        if not found:
            return cls.at(severity, text, text, "")
        message, path = text[found.end() :], found["path"] or found["place"]
        line, column = int(found["line"] or 0), int(found["column"] or 0)
        return cls.at(severity, message, text, path, line, column)

    def __str__(self) -> str:
        return "\n".join([self.text, *map(str, self.notes)])

    def __repr__(self) -> str:
        return f"<Diagnostic {self.text.splitlines()[0]}>"


class Reported(Exception):
    """Has the diagnostics, and the first one's message, place and rule."""

    def __init__(self, diagnostics: Sequence[Diagnostic]) -> None:
        self.diagnostics = tuple(diagnostics)
        super().__init__(self.diagnostics)
        first = self.diagnostics[0]
        self.message, self.place, self.rule = first.message, first.place, first.rule
        self.path, self.line, self.column = first.path, first.line, first.column
        self.module = first.module

    def __str__(self) -> str:
        return "\n".join(map(str, self.diagnostics))


class Error(Reported):
    """A library refused, or failed."""


class CompileError(Error):
    """From the compiler, with every error that it found."""


class RunError(Error):
    """From loading or running a model."""


class AnecWarning(Reported, UserWarning):
    """The work went on."""


def warn(diagnostic: Diagnostic) -> None:
    """Blames the caller's line, however deep in the package this is."""
    frame: FrameType | None = sys._getframe()
    level = 1
    while frame and frame.f_globals.get("__name__", "").split(".")[0] in ("anec", "contextlib"):
        frame, level = frame.f_back, level + 1
    warnings.warn(AnecWarning([diagnostic]), stacklevel=level)
