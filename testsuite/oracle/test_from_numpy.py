"""examples/from_numpy.py, against an installation that it finds through pkg-config."""

import os
import runpy
import subprocess
import sys

import pytest

from toolchain import EXAMPLES, ROOT

EXAMPLE = EXAMPLES / "from_numpy.py"


@pytest.fixture(scope="module")
def libraries(tmp_path_factory):
    prefix = tmp_path_factory.mktemp("install") / "my prefix"
    subprocess.run(["make", "-s", "-C", ROOT, "install", f"PREFIX={prefix}"], check=True)
    return prefix / "lib"


def test_agrees_with_numpy(libraries):
    environment = {**os.environ, "PKG_CONFIG_PATH": str(libraries / "pkgconfig")}
    text = subprocess.check_output([sys.executable, EXAMPLE], env=environment, text=True)
    assert 0 < float(text.split(":")[1]) < 2e-3


def test_errors_become_exceptions(libraries, tmp_path):
    example = runpy.run_path(str(EXAMPLE))
    anec, anert = (example["load_library"](libraries, name) for name in ("anec", "anert"))
    with pytest.raises(ValueError, match=r"graph\.gir:1:36: error: unknown name 'z'"):
        example["compile_graph"](anec, "graph main(x: f16[4]) { return y = z }", tmp_path / "m.mil")
    with pytest.raises(RuntimeError, match=r"m\.mil: cannot open"):
        example["run_graph"](anert, tmp_path / "m.mil", {}, {})
