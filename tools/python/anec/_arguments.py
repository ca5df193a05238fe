"""Lets a compiled module be called as the module was. Its inputs are the tensors of the example,
taken out of their lists and dicts. Whatever else the example held was compiled in."""

from __future__ import annotations

import inspect
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

TENSOR = object()


class Mismatch(Exception):
    """The arguments are not arranged as the example's were."""


def pattern_of(value: Any) -> Any:
    if isinstance(value, Mapping):
        return {key: pattern_of(item) for key, item in value.items()}
    if isinstance(value, (list, tuple)):
        return [pattern_of(item) for item in value]
    return TENSOR if hasattr(value, "detach") else value


def pairs(pattern: Any, value: Any) -> Iterator[tuple[Any, Any]]:
    """Each leaf of the pattern, with what stands in its place."""
    if isinstance(pattern, dict):
        if not isinstance(value, Mapping) or pattern.keys() != value.keys():
            raise Mismatch
        for key in pattern:
            yield from pairs(pattern[key], value[key])
    elif isinstance(pattern, list):
        if not isinstance(value, (list, tuple)) or len(pattern) != len(value):
            raise Mismatch
        for inner, item in zip(pattern, value):
            yield from pairs(inner, item)
    else:
        yield pattern, value


class Arguments:
    def __init__(
        self, forward: Any, by_position: Sequence[Any], by_name: Mapping[str, Any]
    ) -> None:
        self.signature = inspect.signature(forward)
        self.pattern = pattern_of(self.signature.bind(*by_position, **by_name).arguments)
        self.count = sum(leaf is TENSOR for leaf, _ in pairs(self.pattern, self.pattern))

    def tensors(self, by_position: Sequence[Any], by_name: Mapping[str, Any]) -> list[Any] | None:
        """None for a call that is not like the example."""
        try:
            leaves = list(
                pairs(self.pattern, self.signature.bind(*by_position, **by_name).arguments)
            )
        except (TypeError, Mismatch):
            return None
        for fixed, given in leaves:
            if fixed is not TENSOR and (type(fixed) is not type(given) or fixed != given):
                raise ValueError(f"the model was compiled for {fixed!r} in the place of {given!r}")
        return [given for fixed, given in leaves if fixed is TENSOR]
