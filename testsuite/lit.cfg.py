"""Tells lit what a test can use. Run the suite with `make test` or `testsuite/run`."""

import os
import platform
import shlex
import sys
from pathlib import Path

suite = Path(__file__).resolve().parent
root = suite.parent
sys.path.insert(0, str(suite / "support"))

from lit_format import ShellTest  # noqa: E402

variant = lit_config.params.get("variant", "release")
backend = lit_config.params.get("backend", "sim")
out = root / "build" / variant
programs = root / "build" / "bin" if variant == "release" else out / "bin"
mil_samples = Path(os.environ.get("MIL_SAMPLES") or root.parent / "shared/mil-samples")

config.name = "anec"
config.test_source_root = str(suite)
config.test_exec_root = str(out / "lit")
config.test_format = ShellTest(out / "test")
config.excludes = ["Inputs", "oracle", "release", "support", "tools"]

search_path = [programs, out / "test" / "tools", lit_config.params["llvm_bin"], os.environ["PATH"]]
config.environment.update(
    PATH=os.pathsep.join(map(str, search_path)),
    PYTHONPATH=str(suite / "support"),
    # Whatever the programs keep under the user's folders stays under build/.
    HOME=str(out / "lit"),
    XDG_CACHE_HOME=str(out / "lit" / "cache"),
    # A sanitizer's report must not pass for the exit status 1 that `not` expects.
    ASAN_OPTIONS="abort_on_error=1",
    UBSAN_OPTIONS="abort_on_error=1:print_stacktrace=1",
    TSAN_OPTIONS="abort_on_error=1:halt_on_error=1",
)
config.environment["ANEC_TEST_BACKEND"] = backend
if backend == "ane":
    config.environment["ANERT_ROUTE"] = os.environ.get("ANERT_ROUTE", "")
else:
    config.environment["ANEC_STANDIN_LIBRARY"] = str(out / "test" / "libstandin.so")

config.substitutions += [
    ("%python", shlex.quote(sys.executable) + " -B -S"),
    ("%backend", backend),
    ("%build", shlex.quote(str(out))),
    ("%examples", shlex.quote(str(root / "examples"))),
    ("%root", shlex.quote(str(root))),
]

config.available_features |= {variant, "backend-" + backend, platform.system().lower()}
if variant == "arm64":
    config.available_features.add("qemu")
if mil_samples.is_dir():
    config.available_features.add("mil-samples")
    config.substitutions.append(("%mil-samples", shlex.quote(os.path.abspath(mil_samples))))
