"""Runs a command, and prints its time, peak memory and output as JSON.

A child's peak memory starts from its parent's, so a benchmark that has loaded PyTorch cannot
measure one itself. Through this small process the floor is about 10 MiB.
"""

import json
import resource
import subprocess
import sys
import time


def main() -> int:
    start = time.perf_counter()
    result = subprocess.run(sys.argv[1:], stdout=subprocess.PIPE, check=False)
    seconds = time.perf_counter() - start
    units_per_mib = 2**20 if sys.platform == "darwin" else 2**10
    peak_mib = resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss / units_per_mib
    stdout = result.stdout.decode(errors="replace")
    json.dump({"seconds": seconds, "peak_mib": peak_mib, "stdout": stdout}, sys.stdout)
    return result.returncode


if __name__ == "__main__":
    sys.exit(main())
