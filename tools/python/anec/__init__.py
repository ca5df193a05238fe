"""Compiles models for the Apple Neural Engine, and runs them.

model = anec.compile(module, (example,))
y = model(x)
model.save("net.mlpackage")
"""

from ._c import libanec as _libanec
from ._compare import Comparison, Loss
from ._diagnostics import AnecWarning, CompileError, Diagnostic, Error, RunError
from ._language_model import LanguageModel, Reply
from ._model import Model, check, compile, load
from ._notebook import Picture
from ._session import Device, TensorSpec
from ._source import Options

__version__: str = _libanec.anec_version().decode()

__all__ = [
    "AnecWarning",
    "Comparison",
    "CompileError",
    "Device",
    "Diagnostic",
    "Error",
    "LanguageModel",
    "Loss",
    "Model",
    "Options",
    "Picture",
    "Reply",
    "RunError",
    "TensorSpec",
    "check",
    "compile",
    "load",
]
