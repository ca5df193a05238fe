"""How pip builds the wheel: make compiles, hatchling packs, and auditwheel or delocate copies in
the system's libraries that ours need."""

from __future__ import annotations

import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any, NoReturn

import hatchling.build
from hatchling.builders.hooks.plugin.interface import BuildHookInterface
from packaging.tags import platform_tags

ROOT = Path(__file__).resolve().parents[2]
IS_MAC = sys.platform == "darwin"


def make() -> None:
    # pip has no terminal on which sudo could ask for a password.
    install = ["--install"] if IS_MAC or os.geteuid() == 0 else []
    jobs = f"-j{os.cpu_count() or 1}"
    for command in ["tools/setup/require", *install, "build"], ["make", "-s", jobs, "all"]:
        if subprocess.run(command, cwd=ROOT, check=False).returncode != 0:
            sys.exit(f"anec could not be built: `{' '.join(command)}` failed, as shown above")


class NativeFiles(BuildHookInterface):  # type: ignore[misc]
    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        make()
        release = self.metadata.version
        major = release.split(".")[0]
        files = {ROOT / "LICENSE": "LICENSE"}
        for name in "anec", "anert", "anelm":
            # A wheel holds no links, so a library goes under the name by which others ask for it.
            wanted = f"lib{name}.{major}.dylib" if IS_MAC else f"lib{name}.so.{major}"
            built = wanted if IS_MAC else f"lib{name}.so.{release}"
            files[ROOT / "build/lib" / built] = f"lib/{wanted}"
            files[ROOT / "build/bin" / name] = f"bin/{name}"
        for source, target in files.items():
            build_data["force_include"][str(source)] = f"_anec_native/{target}"
        # The tools below put the true platform in its place.
        build_data.update(pure_python=False, tag=f"py3-none-{next(iter(platform_tags()))}")


def build_wheel(
    wheel_directory: str, config_settings: object = None, metadata_directory: object = None
) -> str:
    with tempfile.TemporaryDirectory() as scratch:
        bare, whole = Path(scratch, hatchling.build.build_wheel(scratch)), Path(scratch, "whole")
        repair = ["delocate-wheel"] if IS_MAC else ["auditwheel", "repair"]
        subprocess.run([*repair, "-w", str(whole), str(bare)], check=True)
        (wheel,) = whole.iterdir()
        shutil.copy(wheel, wheel_directory)
        return wheel.name


def build_sdist(sdist_directory: str, config_settings: object = None) -> NoReturn:
    sys.exit("The package needs all of anec's source: use `make dist`, or build a wheel.")
