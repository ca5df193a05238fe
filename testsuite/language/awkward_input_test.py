# RUN: %python %s %t %S/Inputs/every-op.gir
"""Files that are oddly encoded, very deep, very long or damaged."""

import random
import subprocess
import sys
from pathlib import Path

PLAIN = b"graph main(x: f16[4]) {\n\ty = relu(x) // note\n\treturn y\n}\n"


def anec(text, *flags):
    flags = flags or ("--passes=", "--emit=gir")
    result = subprocess.run(["anec", "-", *flags], input=text, capture_output=True, check=False)
    assert result.returncode in (0, 1), (result.returncode, text[:2000], result.stderr[-2000:])
    return result


def fails(text, message):
    result = anec(text)
    assert result.returncode == 1 and message.encode() in result.stderr, result.stderr[:2000]
    assert not result.stdout and len(result.stderr) < 20000
    return result.stderr.decode()


def graph(body):
    return f"graph main(x: f16[4]) {{\n{body}\n}}\n".encode()


expected = anec(PLAIN).stdout
assert b"relu(x)" in expected
fails(b"\xef\xbb\xbfgraph 1\r\n", "<stdin>:1:7: error: expected a name or a string, found '1'")
fails(b"\x10\0\0\0\0\0\0\0{}", "stray byte 0x10")
fails(b"// A comment.\r" + PLAIN.replace(b"\n", b"\r"), "a carriage return alone")
fails(b"", "this file has no graph")
fails(PLAIN + b"\0", "stray byte 0x00")
fails(b'import "a', "this string has no closing")
assert "\x1b" not in fails(PLAIN + b"\x1b[2J", "stray byte 0x1b")

assert anec(graph("return y = x" + " + x" * 50000)).stdout.count(b"add(") == 50000
assert anec(graph("return y = " + "relu(" * 1000 + "x" + ")" * 1000)).returncode == 0
assert anec(b"// " + b"x" * 3_000_000 + b"\n" + PLAIN).stdout == expected
fails(graph("return y = " + "(" * 50000 + "x" + ")" * 50000), "nested too deeply")
fails(graph("return y = " + "-" * 5000 + "x"), "nested more than 2000 deep")
fails(graph("return y = x" + "[0]" * 50000), "nested more than 2000 deep")
fails(graph("if 1 {\n" * 2200 + "}\n" * 2200), "nested")
assert "...x + x" in fails(graph("return y = x" + " + x" * 5000 + " + oops"), "'oops'")
assert fails(graph("y = $\n" * 500), "stopping after 50 errors").count("stray") == 50
fails(b"func f(x) { return f(x) }\n" + graph("return y = f(x)"), "calls are not shown")

folder = Path(sys.argv[1])
folder.mkdir(parents=True, exist_ok=True)
for i in range(102):
    (folder / f"{i}.gir").write_text(f'import "{i + 1}.gir"\n')
fails(f'import "{folder}/0.gir"\n'.encode(), "imports are nested more than 100 deep")

# Damage of any kind must end in a diagnostic. Each part is compiled as a file of its own.
choose = random.Random(0)
source = Path(sys.argv[2]).read_bytes()
pieces = [b"", b"(", b")", b"[", b"]", b"{", b"}", b'"', b",", b"\n", b"-", b"0", b"x", b"=", b"\\"]
parts = []
for _ in range(300):
    at = choose.randrange(len(source))
    parts.append(source[:at] + choose.choice(pieces) + source[at + choose.randrange(4) :])
assert anec(b"// -----\n".join(parts), "--split-input-file", "--syntax-only").returncode == 1
