"""Compiling, checking and loading, and the model that results."""

from __future__ import annotations

import functools
import json
import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from . import _headers as h
from ._c import StrPath
from ._compare import Comparison, compare
from ._diagnostics import Diagnostic
from ._export import split_example
from ._notebook import Picture, outline, overview
from ._session import Array, Device, LoadOptions, Session, TensorSpec
from ._source import Options, Source, Views

if TYPE_CHECKING:
    from typing_extensions import Unpack


class Model:
    """What compile() and load() give. Threads that share one take turns."""

    def __init__(self, source: Source, path: str, options: LoadOptions, session: Session) -> None:
        self._source, self._path, self._options, self._session = source, path, options, session

    def __call__(self, /, *inputs: Any, **named: Any) -> Any:
        """Takes arrays or tensors, in order or by name. Gives an array, or a tuple of several."""
        outputs = tuple(self.run(*inputs, **named).values())
        return outputs[0] if len(outputs) == 1 else outputs

    def run(self, /, *inputs: Any, **named: Any) -> dict[str, Array]:
        """The same, with the outputs by name."""
        return self._session.run(*self._flatten(inputs, named))

    def _flatten(
        self, inputs: Sequence[Any], named: Mapping[str, Any]
    ) -> tuple[Sequence[Any], Mapping[str, Any]]:
        """A call in the terms of the module's `forward` becomes one in the model's own."""
        if arguments := self._source.arguments:
            tensors = (
                None if named and self._source.names_inputs else arguments.tensors(inputs, named)
            )
            if tensors is not None:
                return tensors, {}
        return inputs, named

    def reset(self) -> None:
        """Sets every state back to zeros."""
        self._session.reset()

    def compare(self, /, *inputs: Any, **named: Any) -> Comparison:
        """Finds where the engine's fp16 loses the numbers, on a model of the engine."""
        if self._path == self._source.path:
            self._source.require_unchanged()
        return compare(self._path, self._options, *self._flatten(inputs, named))

    def save(self, path: StrPath) -> None:
        """Writes a Core ML package (.mlpackage) or an artifact (.mil)."""
        if Path(path).suffix not in (".mlpackage", ".mil"):
            raise ValueError(f"{os.fspath(path)}: the name must end in .mlpackage or .mil")
        if self._is_loaded_artifact:
            raise ValueError(
                f"{self._path} is compiled already; compile its source to save it anew"
            )
        self._source.write(path)

    @property
    def inputs(self) -> tuple[TensorSpec, ...]:
        return self._session.specs(h.ANERT_INPUT)

    @property
    def outputs(self) -> tuple[TensorSpec, ...]:
        return tuple(spec for spec in self._session.specs(h.ANERT_OUTPUT) if not spec.is_state)

    @property
    def device(self) -> Device:
        return self._session.device()

    @property
    def report(self) -> str:
        """What `anec --report` prints. Its times are estimates."""
        return self._views.report

    @property
    def picture(self) -> Picture:
        def box(specs: Sequence[TensorSpec]) -> tuple[str, str]:
            more = [f"{len(specs) - 2} more"] * (len(specs) > 2)
            return "data", ", ".join([*map(str, specs[:2]), *more]) or "nothing"

        programs = self._schedule or [("kernel", Path(self._path).name)]
        return Picture(self._views.dot, outline([box(self.inputs), *programs, box(self.outputs)]))

    @functools.cached_property
    def _is_loaded_artifact(self) -> bool:
        return self._path == self._source.path and bool(self._schedule)

    @functools.cached_property
    def _views(self) -> Views:
        if self._is_loaded_artifact:
            return Views("An artifact has no report; compile its source for one.\n", None)
        return self._source.build(suffix=".mil" if self._path.endswith(".mil") else ".mlpackage")

    @functools.cached_property
    def _schedule(self) -> list[tuple[str, str]]:
        """The kind and the label of each program in turn, if the model has a manifest."""
        file = Path(self._path).with_suffix(".json")
        if not self._session.has_manifest() or not file.exists():
            return []
        manifest = json.loads(file.read_bytes())
        size = manifest.get("sizes", [manifest])[0]
        runs = [size["programs"][s["program"]] for s in size["schedule"] if s["step"] == "run"]
        kinds = ["host" if program["device"] == "host" else "kernel" for program in runs]
        return [(kind, f"{kind} {p.get('name', p['function'])}") for kind, p in zip(kinds, runs)]

    def close(self) -> None:
        """Frees the device now, rather than when the model is collected."""
        self._session.handle.close()

    def __enter__(self) -> Model:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def __repr__(self) -> str:
        if self._session.handle.closed:
            return "<anec.Model, closed>"
        inputs, outputs = (", ".join(map(str, specs)) for specs in (self.inputs, self.outputs))
        return f"<anec.Model ({inputs}) -> ({outputs}) on {self.device}>"

    def _repr_html_(self) -> str:
        return overview(repr(self)[1:-1], self.report, self.picture)


def source_of(model: Any, example: Any, options: Mapping[str, Any]) -> Source:
    if isinstance(model, (str, os.PathLike)) and isinstance(example, Mapping):
        shapes = {name: np.shape(value) for name, value in example.items() if np.shape(value)}
        options = {**options, "shapes": {**shapes, **(options.get("shapes") or {})}}
    return Source(model, example, options)


def compile(
    model: Any,
    example: Any = None,
    *,
    backend: str = "auto",
    threads: int = 0,
    **options: Unpack[Options],
) -> Model:
    """Compiles a torch module, or a .onnx, .mlpackage, .mlmodelc, .gir or .mil file, and loads it.

    `example` holds the module's inputs, as a tuple or by name. `backend` is "auto", "ane", "sim" or
    "cpu". The other keywords, such as `compress` and `target`, are those of `Options`.
    """
    source = source_of(model, example, options)
    artifact = os.path.join(source.scratch, Path(source.path).stem + ".mil")
    views = source.build(artifact)
    reading = LoadOptions(private_folder=source.scratch)
    compiled = Model(source, artifact, reading, Session(artifact, reading, backend, None, threads))
    compiled._views = views
    if source.arguments and source.arguments.count != len(compiled.inputs):
        source.arguments = None  # The exporter has looked into objects that we do not.
    if example is not None and isinstance(model, (str, os.PathLike)):
        compiled._session.bind(*split_example(example))
    return compiled


def check(model: Any, example: Any = None, **options: Unpack[Options]) -> list[Diagnostic]:
    """What `anec --check` finds, such as the ops that would leave the engine. Takes what compile()
    takes. Faults of the model are findings, and raise nothing."""
    return source_of(model, example, options).check()


def load(
    path: StrPath,
    *,
    backend: str = "auto",
    route: str | None = None,
    threads: int = 0,
    target: str | None = None,
    allow: str | Sequence[str] | None = None,
    weights: StrPath | None = None,
    shapes: Mapping[str, Sequence[int]] | None = None,
) -> Model:
    """Loads a .mlpackage, .mlmodelc or .mil as it is, like `anert run`."""
    settings = {"target": target, "allow": allow, "weights": weights, "shapes": shapes}
    source = Source(path, None, settings)
    options = LoadOptions(target, allow, os.path.abspath(weights) if weights else None, shapes)
    return Model(
        source, source.path, options, Session(source.path, options, backend, route, threads)
    )
