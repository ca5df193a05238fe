# RUN: %python %s
"""The forms that a .npy input can take, and the faults that it can have."""

import struct
import unittest
from pathlib import Path

from workshop import Workshop

ROWS = [1, 2, 3, 4, 5, 6]
COLUMNS = [1, 4, 2, 5, 3, 6]


def npy(descr, code, values, shape=(2, 3), fortran=False, version=1):
    header = repr({"descr": descr, "fortran_order": fortran, "shape": shape}).encode() + b"\n"
    length = struct.pack("<H" if version == 1 else "<I", len(header))
    data = struct.pack(f"{descr[0].replace('|', '<')}{len(values)}{code}", *values)
    return b"\x93NUMPY" + bytes([version, 0]) + length + header + data


class Npy(Workshop):
    def feed(self, data, status=0):
        Path("x.npy").write_bytes(data)
        return self.run_model("--input", "x=x.npy", status=status)

    def test_forms(self):
        self.compile("graph main(x: f16[2, 3]) { return y = x + 1 }")
        forms = [
            npy("<f2", "e", ROWS),
            npy(">f2", "e", ROWS, version=2),
            npy(">f4", "f", ROWS, version=3),
            npy("<f8", "d", ROWS),
            npy(">f8", "d", COLUMNS, fortran=True),
            npy("<f4", "f", COLUMNS, fortran=True),
            npy(">i2", "h", ROWS),
            npy("|u1", "B", ROWS),
        ]
        for data in forms:
            self.assertEqual(self.feed(data)["y"], [2, 3, 4, 5, 6, 7], data)

    def test_faults(self):
        self.compile("graph main(x: f16[2, 3]) { return y = x + 1 }")
        good = npy("<f4", "f", ROWS)
        cases = [
            (npy("<f4", "f", ROWS, shape=(3, 2)), "expected shape [2, 3], found [3, 2]"),
            (npy("<c8", "d", ROWS), "'<c8' is not supported"),
            (npy("<f4", "f", ROWS, shape=(2**40, 2**40)), "no valid 'shape'"),
            (npy("<f4", "f", ROWS, version=4), "version 4"),
            (good[:-1], "needs 24 bytes of data, and it has 23"),
            (good[:30], "cut off inside its header"),
            (b"1, 2, 3", "not a .npy file"),
        ]
        for data, cause in cases:
            message = self.feed(data, status=1)
            self.assertIn("x.npy", message)
            self.assertIn(cause, message)

    def test_integers_must_fit(self):
        self.compile("graph main(x: i32[2, 3]) { host h { y = x + 1 }\n return y }")
        self.assertEqual(self.feed(npy(">i8", "q", [-(2**31)] * 6))["y"], [1 - 2**31] * 6)
        self.assertIn("out of i32's range", self.feed(npy("<i8", "q", [2**31] * 6), status=1))
        self.assertIn("whole number", self.feed(npy("<f4", "f", [0.5] * 6), status=1))


unittest.main()
