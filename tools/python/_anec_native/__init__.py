"""Where the wheel keeps anec's libraries and programs, and the commands that start the programs.
It stands apart from the package `anec` so that a command does not wait for NumPy."""

import os
import shutil
import signal
import sys
import sysconfig
from pathlib import Path
from typing import NoReturn

FOLDER = Path(os.environ.get("ANEC_BUILD") or Path(__file__).parent).absolute()


def library(name: str) -> Path:
    for pattern in f"lib{name}.so.*", f"lib{name}.*.dylib":
        for path in sorted(FOLDER.glob(f"lib/{pattern}"), reverse=True):
            return path
    raise ImportError(f"{FOLDER}/lib has no lib{name}; install anec with pip, or set ANEC_BUILD")


def offer_hub_client() -> None:
    """libanelm runs `hf` from PATH, which lacks an environment that has not been activated."""
    scripts = sysconfig.get_path("scripts")
    if not shutil.which("hf") and shutil.which("hf", path=scripts):
        os.environ["PATH"] = os.environ.get("PATH", os.defpath) + os.pathsep + scripts


def become(name: str) -> NoReturn:
    for ignored_by_python in signal.SIGPIPE, signal.SIGXFSZ:
        signal.signal(ignored_by_python, signal.SIG_DFL)
    os.execv(FOLDER / "bin" / name, [name, *sys.argv[1:]])


def anec() -> NoReturn:
    become("anec")


def anert() -> NoReturn:
    become("anert")


def anelm() -> NoReturn:
    offer_hub_client()
    become("anelm")
