"""A model on a device of libanert, with NumPy arrays going in and out."""

from __future__ import annotations

import ctypes
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from . import _headers as h
from ._c import Handle, StrPath, decode, encode, libanert, listed, text_array
from ._diagnostics import Diagnostic, warn

Array = np.ndarray[Any, Any]

DTYPES = {
    h.ANERT_F16: "float16",
    h.ANERT_F32: "float32",
    h.ANERT_I32: "int32",
    h.ANERT_BOOL: "bool",
}
CODES = {np.dtype(name): code for code, name in DTYPES.items()}
F16_OVERFLOW = 65520  # The least number that rounds to infinity.


@dataclass(frozen=True)
class TensorSpec:
    name: str
    dtype: str
    shape: tuple[int, ...]
    is_state: bool = False
    reaches_engine: bool = field(default=False, repr=False)

    def __str__(self) -> str:
        return f"{self.name}: {self.dtype}{list(self.shape)}"


@dataclass(frozen=True)
class Device:
    """Where kernels run. The counts are Core ML's, on that route alone."""

    backend: str
    description: str
    route: str | None = None
    engine_ops: int = 0
    cpu_ops: int = 0
    unplaced_ops: int = 0

    def __str__(self) -> str:
        route = f", by the {self.route} route" if self.route else ""
        return f"{self.backend} ({self.description}{route})"


def to_numpy(value: Any) -> Array:
    if hasattr(value, "detach"):
        value = value.detach().cpu()
        if str(value.dtype) == "torch.bfloat16":
            value = value.float()
        value = value.resolve_neg().numpy()
    array: Array = np.asarray(value)
    return array


def overflows_f16(array: Array) -> bool:
    if array.dtype == np.float16 or -F16_OVERFLOW < array.min() <= array.max() < F16_OVERFLOW:
        return False
    return bool((np.isfinite(array) & (np.abs(array) >= F16_OVERFLOW)).any())


def convert(array: Array, spec: TensorSpec) -> Array:
    """Dense, and of a type that the runtime takes. No integer changes its value."""
    is_float = spec.dtype.startswith("float")
    if array.dtype.kind not in ("biuf" if is_float else "biu"):
        raise TypeError(f"input '{spec.name}' is {spec.dtype}, but was given {array.dtype}")
    if is_float:
        dtype = np.float16 if array.dtype == np.float16 else np.float32
        converted: Array = np.require(array, dtype, ("C", "A"))
        if (spec.reaches_engine or spec.dtype == "float16") and overflows_f16(converted):
            message = f"input '{spec.name}' overflows fp16, whose largest number is 65504"
            warn(Diagnostic.parse("warning", f"{message} [fp16-range]"))
        return converted
    converted = np.require(array, spec.dtype, ("C", "A"))
    if converted.dtype != array.dtype and (changed := array[converted != array]).size:
        raise ValueError(f"input '{spec.name}' is {spec.dtype}, which cannot hold {changed[0]}")
    return converted


def shape_array(shapes: Mapping[str, Sequence[int]]) -> Any:
    for name, shape in shapes.items():
        if len(shape) > h.ANERT_MAX_RANK:
            raise ValueError(
                f"input '{name}' has {len(shape)} axes; the most is {h.ANERT_MAX_RANK}"
            )
    items = [h.Shape(encode(name), len(shape), h.Dims(*shape)) for name, shape in shapes.items()]
    return (h.Shape * len(items))(*items)


@dataclass(frozen=True)
class LoadOptions:
    """How a model's file is read, on any back end."""

    target: str | None = None
    allow: str | Sequence[str] | None = None
    weights: StrPath | None = None
    shapes: Mapping[str, Sequence[int]] | None = None
    private_folder: str = ""


class Session:
    def __init__(
        self,
        path: str,
        options: LoadOptions,
        backend: str,
        route: str | None = None,
        threads: int = 0,
        exact: bool = False,
    ) -> None:
        self.handle = handle = Handle(options.private_folder)
        allowed, shapes = text_array(listed(options.allow)), shape_array(options.shapes or {})
        model_options = h.ModelOptions(
            weights=h.Weights(encode(options.weights)),
            target=encode(options.target),
            allow=allowed,
            allow_count=len(allowed),
            check_weights=not exact,
            shapes=shapes,
            shape_count=len(shapes),
        )
        device = ctypes.c_void_p()
        device_options = h.DeviceOptions(
            encode(backend), encode(route), threads, exact=exact, warn=handle.warn
        )
        handle.own(libanert.anert_model_destroy)
        with handle.use() as model:
            try:
                handle.call(libanert.anert_device_open, device_options, device)
                handle.call(libanert.anert_model_load, device, encode(path), model_options, model)
            finally:
                libanert.anert_device_close(device)  # It lasts as long as the model.

    def specs(self, side: int) -> tuple[TensorSpec, ...]:
        with self.handle.hold() as model:
            count = libanert.anert_model_count(model, side)
            return tuple(
                TensorSpec(
                    decode(t.name),
                    DTYPES[t.type.dtype],
                    tuple(t.type.dims[: t.type.rank]),
                    t.is_state,
                    t.needs_f16_range,
                )
                for t in (libanert.anert_model_tensor(model, side, i)[0] for i in range(count))
            )

    def device(self) -> Device:
        with self.handle.hold() as model:
            info = libanert.anert_model_get_info(model)
            names = decode(info.backend), decode(info.description), decode(info.route) or None
            return Device(*names, info.engine_ops, info.cpu_ops, info.unplaced_ops)

    def has_manifest(self) -> bool:
        with self.handle.hold() as model:
            return bool(libanert.anert_model_get_info(model).has_manifest)

    def bind(self, by_position: Sequence[Any], by_name: Mapping[str, Any]) -> dict[str, Array]:
        """Names the arguments of a call, and selects the size that they fit."""
        specs = {spec.name: spec for spec in self.specs(h.ANERT_INPUT)}
        needed = [name for name, spec in specs.items() if not spec.is_state]
        given = dict(zip(needed, by_position))
        faults = [f"{len(by_position)} inputs were given"] * (len(by_position) > len(needed))
        faults += [f"there is no input '{name}'" for name in by_name if name not in specs]
        faults += [f"input '{name}' is given twice" for name in by_name if name in given]
        given.update(by_name)
        faults += [f"input '{name}' is missing" for name in needed if name not in given]
        if faults:
            takes = ", ".join(str(specs[name]) for name in needed)
            raise TypeError(f"{faults[0]}; the model takes {takes or 'none'}")

        arrays = {name: to_numpy(value) for name, value in given.items()}
        for name in (name for name, array in arrays.items() if array.dtype == object):
            raise TypeError(f"input '{name}' must be an array, not {type(given[name]).__name__}")
        # A package has an array of one element in place of a scalar.
        shapes = {n: a.shape or (1,) * len(specs[n].shape[:1]) for n, a in arrays.items()}
        with self.handle.hold() as model:
            self.handle.call(libanert.anert_model_fit, model, shape_array(shapes), len(shapes))
        return arrays

    def run(self, by_position: Sequence[Any], by_name: Mapping[str, Any]) -> dict[str, Array]:
        def copy(function: Any, name: str, array: Array) -> None:
            data = array.ctypes.data
            self.handle.call(function, model, encode(name), CODES[array.dtype], data, array.nbytes)

        with self.handle.use() as model:
            arrays = self.bind(by_position, by_name)
            specs = [spec for spec in self.specs(h.ANERT_INPUT) if spec.name in arrays]
            # All are converted first, so that a bad input leaves every state as it was.
            for name, array in {s.name: convert(arrays[s.name], s) for s in specs}.items():
                copy(libanert.anert_model_write, name, array)
            self.handle.call(libanert.anert_model_run, model)
            outputs: dict[str, Array] = {
                spec.name: np.empty(spec.shape, spec.dtype.replace("16", "32"))
                for spec in self.specs(h.ANERT_OUTPUT)
                if not spec.is_state
            }
            for name, array in outputs.items():
                copy(libanert.anert_model_read, name, array)
        return outputs

    def reset(self) -> None:
        with self.handle.use() as model:
            self.handle.call(libanert.anert_model_reset, model)
