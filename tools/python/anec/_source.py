"""A model's file with its settings, and libanec's work on the two."""

from __future__ import annotations

import contextlib
import dataclasses
import errno
import os
import re
import shutil
import tempfile
import weakref
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple, NoReturn, TypedDict

import numpy as np

from . import _headers as h
from ._arguments import Arguments
from ._c import StrPath, decode, encode, libanec, libanert, listed
from ._diagnostics import CompileError, Diagnostic, hide, warn
from ._export import EXPORT_OPTIONS, export
from ._session import to_numpy

SEVERITIES = ("error", "warning", "remark", "note")
DEPARTURE = re.compile(
    r" *(?P<ops>\d+ \S+) \[(?P<rule>\S+)\]: (?P<outcome>.*?); (?:first )?at "
    r"(?P<place>(?P<path>.*?)(?:(?<!\.py):(?P<line>\d+)(?::(?P<column>\d+))?)?)"
)


class Options(TypedDict, total=False):
    """The keywords of compile() and check(). docs/python.md describes them."""

    target: str | None
    route: str | None
    opset: str | None
    graph: str | None
    compress: str | Sequence[str] | None
    calibrate: Any
    allow: str | Sequence[str] | None
    weights: StrPath | Sequence[StrPath] | None
    weight_inputs: str | Sequence[str] | None
    shapes: Mapping[str, Sequence[int | str]] | None
    sizes: Mapping[str, Sequence[int]] | None
    defines: Mapping[str, object] | None
    input_names: Sequence[str] | None
    output_names: Sequence[str] | None
    dynamic_shapes: Any


WORDS = {
    "target": h.ANEC_TARGET,
    "route": h.ANEC_ROUTE,
    "opset": h.ANEC_OPSET,
    "graph": h.ANEC_GRAPH,
    "compress": h.ANEC_COMPRESS,
    "allow": h.ANEC_ALLOW,
    "weight_inputs": h.ANEC_WEIGHT_INPUTS,
}
NUMBER_LISTS = {"shapes": (h.ANEC_SHAPE, "x"), "sizes": (h.ANEC_SIZES, ",")}


def settings_of(options: Mapping[str, Any]) -> Iterator[tuple[int, str]]:
    for name, value in options.items():
        if name in WORDS:
            yield from ((WORDS[name], word) for word in listed(value))
        elif name in NUMBER_LISTS:
            setting, mark = NUMBER_LISTS[name]
            yield from ((setting, f"{k}={mark.join(map(str, v))}") for k, v in value.items())


def sample_files(samples: Any, folder: str) -> Iterator[tuple[str, str]]:
    """The "NAME=", if any, and the path of each --calibrate. Arrays are saved in the folder."""
    parts = samples.items() if isinstance(samples, Mapping) else [("", samples)]
    for index, (name, part) in enumerate(parts):
        if not isinstance(part, (str, os.PathLike)):
            array, part = to_numpy(part), os.path.join(folder, f"samples{index}.npy")
            np.save(part, array, allow_pickle=False)
        yield name and f"{name}=", os.path.abspath(part)


def spell(value: object) -> str:
    """As -D takes it."""
    if isinstance(value, (list, tuple)):
        return f"[{', '.join(map(spell, value))}]"
    return str(value).lower() if isinstance(value, bool) else str(value)


def stamp(paths: Sequence[str]) -> list[tuple[Path, int, int]]:
    """Enough to tell that a file, or one in a folder, has been written since."""
    files = (file for path in map(Path, paths) for file in [path, *sorted(path.rglob("*"))])
    return [(f, f.stat().st_size, f.stat().st_mtime_ns) for f in files if f.is_file()]


def departures(line: str) -> Iterator[Diagnostic]:
    """The finding in a line of the prediction that ends a check, unless that line sums up."""
    if found := DEPARTURE.fullmatch(line):
        message = "{ops} predicted to leave the engine: {outcome} [{rule}]".format_map(found)
        text = f"{found['place']}: note: {message}"
        line_number, column = int(found["line"] or 0), int(found["column"] or 0)
        yield Diagnostic.at("note", message, text, found["path"], line_number, column)


class Views(NamedTuple):
    report: str
    dot: str | None  # A model of several sizes has no one graph.


class Compiler:
    """An anec_compiler, and what it has said."""

    def __init__(self, private_folder: str) -> None:
        self.private_folder = private_folder
        self.diagnostics: list[Diagnostic] = []
        self.is_predicting = False
        self.handler = h.Handler(self.receive)
        self.pointer = libanec.anec_create(self.handler, None)
        if not self.pointer:
            raise MemoryError

    def receive(self, user: object, pointer: Any) -> None:
        given = pointer.contents
        texts = (given.message, given.text, given.path)
        message, text, path = (hide(self.private_folder, decode(part)) for part in texts)
        severity = SEVERITIES[given.severity]
        diagnostic = Diagnostic.at(severity, message, text, path, given.line, given.column)
        self.is_predicting |= message.startswith("prediction from")
        if self.is_predicting:
            self.diagnostics += departures(message)
            return
        if severity == "note" and self.diagnostics and self.diagnostics[-1].severity != "note":
            owner = self.diagnostics.pop()
            diagnostic = dataclasses.replace(owner, notes=(*owner.notes, diagnostic))
        self.diagnostics.append(diagnostic)

    def fail(self) -> NoReturn:
        raise CompileError([found for found in self.diagnostics if found.severity == "error"])

    def require(self, result: Any) -> Any:
        return result or self.fail()

    def pass_on_warnings(self) -> None:
        for diagnostic in self.diagnostics:
            warn(diagnostic)


class Source:
    """Each form of output is compiled afresh from here, since the form decides the passes."""

    def __init__(self, model: Any, example: Any, options: Mapping[str, Any]) -> None:
        for name in options.keys() - Options.__annotations__.keys():
            raise TypeError(
                f"unknown keyword '{name}'; choose from {', '.join(Options.__annotations__)}"
            )
        options = {name: value for name, value in options.items() if value is not None}
        self.arguments: Arguments | None = None
        self.names_inputs = "input_names" in options
        self.scratch = tempfile.mkdtemp(prefix="anec-")
        weakref.finalize(self, remove_own, self.scratch, os.getpid())
        if isinstance(model, (str, os.PathLike)):
            for name in options.keys() & set(EXPORT_OPTIONS):
                raise TypeError(f"'{name}' is for a torch module, not for a file")
            self.path = os.path.abspath(model)
            if not os.path.exists(self.path):
                raise FileNotFoundError(errno.ENOENT, os.strerror(errno.ENOENT), os.fspath(model))
        else:
            path, self.arguments = export(model, example, Path(self.scratch), options)
            self.path = str(path)
        self.settings = list(settings_of(options))
        self.defines = {name: spell(value) for name, value in options.get("defines", {}).items()}
        self.files = [self.path, *map(os.path.abspath, listed(options.get("weights")))]
        self.settings += [(h.ANEC_WEIGHTS, path) for path in self.files[1:]]
        for prefix, file in sample_files(options.get("calibrate", {}), self.scratch):
            self.settings.append((h.ANEC_CALIBRATE, prefix + file))
            self.files.append(file)
        self.stamp = stamp(self.files)

    def require_unchanged(self) -> None:
        for path, *_ in set(stamp(self.files)) ^ set(self.stamp):
            message = "has changed since the model was made; compile it again"
            raise CompileError([Diagnostic.at("error", message, f"{path} {message}", str(path))])

    @contextlib.contextmanager
    def compiler(self, *defaults: tuple[int, str]) -> Iterator[Compiler]:
        self.require_unchanged()
        compiler = Compiler(self.scratch)
        try:
            for setting, value in [*defaults, *self.settings]:
                compiler.require(libanec.anec_set(compiler.pointer, setting, encode(value)))
            for name, value in self.defines.items():
                compiler.require(libanec.anec_define(compiler.pointer, encode(name), encode(value)))
            yield compiler
        finally:
            libanec.anec_destroy(compiler.pointer)

    def check(self) -> list[Diagnostic]:
        with self.compiler() as compiler:
            libanec.anec_check_file(compiler.pointer, encode(self.path), h.ANEC_RULES)
        return compiler.diagnostics

    def write(self, path: StrPath) -> None:
        with self.compiler() as compiler:
            compiler.require(
                libanec.anec_compile_file(compiler.pointer, encode(self.path), encode(path))
            )
        compiler.pass_on_warnings()

    def build(self, artifact: str | None = None, suffix: str = ".mil") -> Views:
        """Compiles for this machine, and writes the artifact if there is a path for it."""
        here = [(h.ANEC_OPSET, decode(libanert.anert_opset())), (h.ANEC_OUTPUT_SUFFIX, suffix)]
        with self.compiler(*here) as compiler:
            model = compiler.require(libanec.anec_load_file(compiler.pointer, encode(self.path)))
            try:
                compiler.require(libanec.anec_run_passes(model, None, None))
                if artifact:
                    compiler.require(libanec.anec_write(model, encode(artifact)))
                report = compiler.require(libanec.anec_print(model, h.ANEC_COST_REPORT))
                has_sizes = any(setting == h.ANEC_SIZES for setting, _ in self.settings)
                dot = None if has_sizes else libanec.anec_print(model, h.ANEC_DOT)
            finally:
                libanec.anec_unload(model)
        if artifact:
            compiler.pass_on_warnings()
        return Views(hide(self.scratch, decode(report)), decode(dot) or None)


def remove_own(folder: str, owner: int) -> None:
    """A forked child leaves its parent's files alone."""
    if os.getpid() == owner:
        shutil.rmtree(folder, ignore_errors=True)
