"""CPU time and peak memory of the analysis commands, start-up and pictures included.

Usage: TCVN_TEST_DATA=FOLDER python benchmarks/analysis_speed.py
"""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

from tcvn_reco.io import EXAMPLE_FILE, open_reader


def measure(name, file, *options):
    with tempfile.TemporaryDirectory() as folder:
        command = [sys.executable, "-m", "tcvn_reco", name, file, "--model", "demo", *options]
        quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
        process = subprocess.Popen([*command, "-o", Path(folder, "out.png")], **quiet)
        _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit(f"tcvn {name} failed")
    return f"{usage.ru_utime + usage.ru_stime:.1f} | {usage.ru_maxrss / 1024:.0f}"


if __name__ == "__main__":
    data = os.environ.get("TCVN_TEST_DATA")
    file = Path(data, "sample", "test.root") if data else EXAMPLE_FILE
    slices = len(open_reader(file))
    print("| Command | Slices | CPU time (s) | Peak memory (MB) |\n|---|---|---|---|")
    print(f"| `evaluate` | {slices:,} | {measure('evaluate', file)} |")
    print(f"| `display` | 1 | {measure('display', file, '--entry', '0')} |")
    for count in (100, min(slices, 2000)):
        print(f"| `explain` | {count:,} | {measure('explain', file, '-n', str(count))} |")
