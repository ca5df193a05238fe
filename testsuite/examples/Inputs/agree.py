"""Checks that two folders hold the same tensors, to 1% of each one's largest, and lists them."""

import sys
from pathlib import Path

from tensors import assert_close, load_npy

actual_folder, expected_folder = map(Path, sys.argv[1:])
for path in sorted(expected_folder.glob("*.npy")):
    expected = load_npy(path)
    largest = max(map(abs, expected.values))
    assert 0 < largest < float("inf"), path
    assert_close(load_npy(actual_folder / path.name), expected, atol=0.01 * largest)
    print(path.stem, expected.shape)
