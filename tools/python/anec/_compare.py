"""Runs a model in fp32 and in the engine's arithmetic, and finds the modules where the two part.
Values are judged as `anert compare` judges them."""

from __future__ import annotations

import dataclasses
import math
import tempfile
from collections import defaultdict, deque
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Callable

import numpy as np

from . import _headers as h
from ._c import decode, libanert
from ._diagnostics import Diagnostic, hide
from ._notebook import table
from ._session import Array, LoadOptions, Session

TOLERANCE = 0.02
F16_MIN_NORMAL = 2.0**-14
SHOWN_ROWS = 12


@dataclass(frozen=True)
class Loss:
    """One value against fp32. `error` is the length of the difference over that of the fp32 value,
    and `largest` the largest magnitude in fp32. `kind` is "overflow", "undefined result",
    "underflow", "large loss", or None within the tolerance."""

    module: str | None
    place: str
    op: str
    error: float
    largest: float
    kind: str | None

    @property
    def name(self) -> str:
        return self.module or self.place


@dataclass(frozen=True, repr=False)
class Comparison:
    """`first` is the first value that goes wrong, if any does. `modules` has each module's first
    such value, or else its worst, in the order of the run. `outputs` has each output's error."""

    first: Loss | None
    modules: dict[str, Loss]
    outputs: dict[str, float]

    def _summary(self) -> list[str]:
        lines = [f"output '{n}' is {100 * e:.3g}% from fp32" for n, e in self.outputs.items()]
        if not (loss := self.first):
            return [*lines, "no overflow, underflow or large loss in any value"]
        found = f"first {loss.kind} in {loss.name} ({loss.op}); fp32 reaches {loss.largest:.4g}"
        return [*lines, found, *([f"  {loss.place}"] if loss.module else [])]

    def _rows(self) -> list[tuple[str, ...]]:
        """The modules round the first that goes wrong, or else the worst."""
        losses = list(self.modules.values())
        if self.first:
            start = max(0, losses.index(self.first) - SHOWN_ROWS // 3)
            shown = losses[start : start + SHOWN_ROWS]
        else:
            shown = sorted(losses, key=lambda loss: -loss.error)[:SHOWN_ROWS]
        rows = [
            (x.name, x.op, f"{100 * x.error:.3g}%", f"{x.largest:.4g}", x.kind or "") for x in shown
        ]
        rest = [(f"and {len(losses) - len(shown)} more", "", "", "", "")] * (
            len(losses) > len(shown)
        )
        return [("module", "op", "error", "largest", ""), *rows, *rest]

    def __repr__(self) -> str:
        rows = self._rows()
        widths = [max(map(len, column)) for column in zip(*rows)]
        lines = ["  ".join(map(str.ljust, row, widths)).rstrip() for row in rows]
        return "\n".join(["sim against fp32, both on the CPU", *self._summary(), "", *lines])

    def _repr_html_(self) -> str:
        summary = [("sim against fp32, both on the CPU",), *((line,) for line in self._summary())]
        return table(summary) + table(self._rows())


def length(array: Array) -> float:
    return math.sqrt(np.einsum("i,i", array, array, dtype=np.float64))


def measure(value: Array, reference: Array) -> tuple[float, float, str | None]:
    """The error, the largest magnitude, and the kind of loss. A -inf alone is a "mask"."""
    value, reference = (np.asarray(x, np.float32).ravel() for x in (value, reference))
    kind = None
    if not (finite := np.isfinite(reference)).all():
        if (np.isnan(reference) & ~np.isnan(value)).any():
            kind = "undefined result"
        elif (np.isinf(reference) & (value != reference)).any():
            kind = "large loss"
        value, reference = value[finite], reference[finite]
    largest = float(np.abs(reference).max(initial=0))
    if not np.isfinite(value).all():
        return math.inf, largest, "mask" if value.max() < math.inf else "overflow"
    if kind:
        return math.inf, largest, kind
    difference, size = value - reference, length(reference)
    error = length(difference) / size if size else math.inf if difference.any() else 0.0
    if error <= TOLERANCE:
        return error, largest, None
    is_tiny = np.maximum(np.abs(value), np.abs(reference)) < F16_MIN_NORMAL
    underflows = size and length(difference[is_tiny]) / size > TOLERANCE
    return error, largest, "underflow" if underflows else "large loss"


def observe(
    session: Session, visit: Callable[[Any, Array], None], inputs: tuple[Any, Any]
) -> dict[str, Array]:
    failures: list[BaseException] = []

    def receive(user: object, pointer: Any) -> None:
        try:
            value = pointer.contents
            count = math.prod(value.type.dims[: value.type.rank])
            if not failures:
                visit(value, np.ctypeslib.as_array(value.data, (count,)))
        except BaseException as failure:  # It cannot pass through C.
            failures.append(failure)

    observer = h.Observer(receive)
    try:
        libanert.anert_model_observe(session.handle.pointer, observer, None)
        outputs = session.run(*inputs)
    finally:
        session.handle.close()
    if failures:
        raise failures[0]
    return outputs


def judged(losses: Sequence[Loss]) -> Iterator[Loss]:
    """One op of the source can become many, whose small terms are meant to vanish. So only the last
    of them counts, unless another is infinite."""
    for loss, after in zip(losses, [*losses[1:], None]):
        if loss.kind == "mask":
            if not (after and after.op == "softmax"):
                yield dataclasses.replace(loss, kind="overflow")
        elif (
            loss.kind in ("overflow", "undefined result") or not after or after.place != loss.place
        ):
            yield loss


def compare(
    path: str, options: LoadOptions, by_position: Sequence[Any], by_name: Mapping[str, Any]
) -> Comparison:
    offsets: dict[tuple[bytes, bytes], deque[int]] = defaultdict(deque)
    losses: list[Loss] = []

    def record(value: Any, array: Array) -> None:
        offsets[value.function, value.name].append(spool.tell())
        spool.write(array.data)

    def hold_against(value: Any, array: Array) -> None:
        # Rounding can tip a bool, so the values that it chooses are judged instead.
        if value.type.dtype == h.ANERT_BOOL or not offsets[value.function, value.name]:
            return
        spool.seek(offsets[value.function, value.name].popleft())
        reference = np.frombuffer(spool.read(array.nbytes), np.float32)
        file = hide(options.private_folder, decode(value.file))
        at = Diagnostic.at("note", "", "", file, value.line, value.column)
        losses.append(Loss(at.module, at.place or "", decode(value.op), *measure(array, reference)))

    inputs = by_position, by_name
    # A large model's values would not fit in memory.
    with tempfile.TemporaryFile() as spool:
        expected = observe(Session(path, options, "sim", exact=True), record, inputs)
        sim = Session(path, options, "sim")
        sim.handle.is_quiet = True  # The comparison says the same, and more.
        found = observe(sim, hold_against, inputs)

    modules: dict[str, Loss] = {}
    first = None
    for loss in judged(losses):
        known = modules.setdefault(loss.name, loss)
        if not known.kind and (loss.kind or loss.error > known.error):
            modules[loss.name] = loss
        first = first or (loss if loss.kind else None)
    return Comparison(first, modules, {n: measure(found[n], expected[n])[0] for n in expected})
