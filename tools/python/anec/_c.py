"""The three libraries, and what calling them takes. ctypes releases the GIL for each call."""

from __future__ import annotations

import contextlib
import ctypes
import os
import threading
import weakref
from collections.abc import Iterable, Iterator
from typing import Any, Callable, Union

import _anec_native

from . import _headers
from ._diagnostics import Diagnostic, RunError, warn

StrPath = Union[str, "os.PathLike[str]"]


def open_library(name: str, functions: dict[str, tuple[Any, ...]]) -> ctypes.CDLL:
    library = ctypes.CDLL(str(_anec_native.library(name)))
    for symbol, (result, *parameters) in functions.items():
        function = getattr(library, symbol)
        function.restype, function.argtypes = result, parameters
    return library


libanec = open_library("anec", _headers.ANEC)
libanert = open_library("anert", _headers.ANERT)
libanelm = open_library("anelm", _headers.ANELM)


def encode(text: StrPath | None) -> bytes | None:
    data = None if text is None else os.fsencode(text)
    if data and b"\0" in data:
        raise ValueError(f"{text!r} holds a zero byte")
    return data


def decode(data: bytes | None) -> str:
    return (data or b"").decode(errors="replace")


def listed(items: Any) -> list[Any]:
    """One string or path stands for a list of one."""
    if items is None:
        return []
    return list(items) if isinstance(items, Iterable) and not isinstance(items, str) else [items]


def text_array(items: Iterable[StrPath]) -> Any:
    encoded = [encode(item) for item in items]
    return (ctypes.c_char_p * len(encoded))(*encoded)


def release(destroy: Any, pointer: Any, lock: Any, owner: int, *kept: object) -> None:
    """A forked child lacks the library's threads, and at exit a daemon thread may be within it."""
    if os.getpid() == owner and lock.acquire(blocking=False):
        destroy(pointer)
        pointer.value = None
        lock.release()


class Handle:
    """Owns an object of libanert or libanelm, lets one thread use it at a time, and passes on what
    the library says about it. `private_folder` is left out of messages."""

    def __init__(self, private_folder: str = "") -> None:
        self.pointer = ctypes.c_void_p()
        self.private_folder = private_folder
        self.lock = threading.RLock()
        self.owner = os.getpid()
        self.closed = self.is_quiet = False
        self.warnings = warnings = list[str]()
        self.warn = _headers.Warn(lambda _, message: warnings.append(decode(message)))

    def own(self, destroy: Callable[[Any], None]) -> None:
        # The library calls `warn` to the last, so the finalizer keeps that alive.
        arguments = destroy, self.pointer, self.lock, self.owner, self.warn
        self.destroy = weakref.finalize(self, release, *arguments)

    def close(self) -> None:
        with self.lock:
            self.closed = True
            self.destroy()

    def call(self, function: Any, *arguments: object) -> None:
        """For the functions that return a status, and take an error last."""
        error = _headers.Message()
        if function(*arguments, error) != 0:
            raise RunError([Diagnostic.parse("error", decode(error.message), self.private_folder)])

    @contextlib.contextmanager
    def hold(self) -> Iterator[ctypes.c_void_p]:
        if os.getpid() != self.owner:
            raise RuntimeError("a model cannot be used after a fork; load it in this process")
        with self.lock:
            if self.closed:
                raise ValueError("the model is closed")
            yield self.pointer

    def pass_on_warnings(self) -> None:
        while self.warnings and not self.is_quiet:
            with contextlib.suppress(IndexError):  # Another thread took the last.
                warn(Diagnostic.parse("warning", self.warnings.pop(0), self.private_folder))

    @contextlib.contextmanager
    def use(self) -> Iterator[ctypes.c_void_p]:
        try:
            with self.hold() as pointer:
                yield pointer
        finally:
            self.pass_on_warnings()
