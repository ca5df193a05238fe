"""From a PyTorch module to an ONNX file, by PyTorch's own exporter."""

from __future__ import annotations

import importlib.util
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from ._arguments import Arguments
from ._diagnostics import Diagnostic, warn

# The options of compile() and check() that are torch.onnx.export's.
EXPORT_OPTIONS = ("input_names", "output_names", "dynamic_shapes")


def split_example(example: Any) -> tuple[tuple[Any, ...], dict[str, Any]]:
    """The arguments by position and by name."""
    if isinstance(example, Mapping):
        return (), dict(example)
    return tuple(example) if isinstance(example, (tuple, list)) else (example,), {}


def export(
    module: Any, example: Any, folder: Path, options: Mapping[str, Any]
) -> tuple[Path, Arguments | None]:
    if not any(kind.__module__.startswith("torch.") for kind in type(module).__mro__):
        raise TypeError(f"expected a torch module or a path, not {type(module).__name__}")
    for package in "onnx", "onnxscript":
        if not importlib.util.find_spec(package):
            raise ImportError(f"exporting a torch module needs {package}; install anec[torch]")
    import torch

    is_module = isinstance(module, torch.nn.Module)
    if example is None and is_module:
        raise TypeError("a torch module needs example inputs, as in compile(module, (x,))")

    def to_torch(value: Any) -> Any:
        return torch.tensor(value.copy()) if isinstance(value, np.ndarray) else value

    by_position, by_name = split_example(() if example is None else example)
    by_position = tuple(map(to_torch, by_position))
    by_name = {name: to_torch(value) for name, value in by_name.items()}
    arguments = Arguments(module.forward, by_position, by_name) if is_module else None
    if arguments:
        # The exporter would order the model's inputs as the mapping has them.
        order = [name for name in arguments.signature.parameters if name in by_name]
        by_name = {name: by_name[name] for name in [*order, *by_name]}
    path = folder / (re.sub(r"\W", "_", type(module).__name__) + ".onnx")
    training = [part for part in module.modules() if part.training] if is_module else []
    try:
        for part in training:
            part.training = False
        program: Any = torch.onnx.export(
            module,
            by_position,
            path,
            kwargs=by_name,
            dynamo=True,  # Only this exporter records each node's module.
            verbose=False,
            **{name: options[name] for name in EXPORT_OPTIONS if name in options},
        )
    finally:
        for part in training:
            part.training = True
    for buffer in program.exported_program.graph_signature.buffers_to_mutate.values():
        message = f"the module changes its buffer '{buffer}', but every call of the compiled model"
        warn(Diagnostic.parse("warning", f"{message} starts from the value that it has now"))
    return path, arguments
