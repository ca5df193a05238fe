# RUN: %python %s %root
# UNSUPPORTED: qemu
"""The Python package's structs, enumerators and functions are those of the C headers."""

import ctypes
import re
import runpy
import subprocess
import sys
from pathlib import Path

ROOT = Path(sys.argv[1])
HEADERS = [ROOT / "compiler/anec.h", ROOT / "runtime/anert.h", ROOT / "tools/lm/anelm.h"]

# Only the library makes these, so the package may leave out their last fields.
MAY_BE_LONGER = {
    "anec_diagnostic",
    "anert_tensor",
    "anert_value",
    "anelm_info",
    "anelm_piece",
    "anelm_reply",
}

python = runpy.run_path(ROOT / "tools/python/anec/_headers.py")
facts = [f"{name} == {value}" for name, value in python.items() if re.match(r"ANE\w+_", name)]
facts.append("sizeof(struct anelm_error) == sizeof(struct anert_error)")
for name, struct in python["STRUCTS"].items():
    if name not in MAY_BE_LONGER:
        facts.append(f"sizeof(struct {name}) == {ctypes.sizeof(struct)}")
    # A field that takes the place of reserved ones stays zero.
    for field in (field for field, _ in struct._fields_ if field != "reserved"):
        facts.append(f"offsetof(struct {name}, {field}) == {getattr(struct, field).offset}")
        facts.append(f"sizeof(((struct {name} *)0)->{field}) == {getattr(struct, field).size}")
assert len(facts) > 200

source = [f'#include "{header}"' for header in HEADERS]
source += [f'_Static_assert({fact}, "{fact}");' for fact in facts]
command = ["cc", "-std=c11", "-fsyntax-only", "-x", "c", "-"]
subprocess.run(command, input="\n".join(source), text=True, check=True)

declarations = re.sub(r"/\*.*?\*/", "", "".join(h.read_text() for h in HEADERS), flags=re.S)
for name, (_, *parameters) in (python["ANEC"] | python["ANERT"] | python["ANELM"]).items():
    (declared,) = re.findall(rf"\b{name}\((.*?)\);", declarations, re.S)
    assert len(parameters) == (declared != "void") + declared.count(","), name
