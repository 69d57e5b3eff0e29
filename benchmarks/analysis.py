"""CPU time and peak memory of the analysis commands, start-up and pictures included.

Usage: TCVN_TEST_DATA=FOLDER python -m benchmarks analysis
"""

import os
import tempfile
from pathlib import Path

from benchmarks.support.commands import TCVN, cost_of
from tcvn_reco.io import EXAMPLE_FILE, open_reader


def measure(name, file, *options):
    with tempfile.TemporaryDirectory() as folder:
        output = Path(folder, "out.png")
        cost = cost_of(*TCVN, name, file, "--model", "demo", *options, "-o", output)
    return f"{cost.cpu_seconds:.1f} | {cost.peak_megabytes:.0f}"


def main(arguments: list[str]) -> None:
    data = os.environ.get("TCVN_TEST_DATA")
    file = Path(data, "sample", "test.root") if data else EXAMPLE_FILE
    slices = len(open_reader(file))
    print("| Command | Slices | CPU time (s) | Peak memory (MB) |\n|---|---|---|---|")
    print(f"| `evaluate` | {slices:,} | {measure('evaluate', file)} |")
    print(f"| `display` | 1 | {measure('display', file, '--entry', '0')} |")
    for count in (100, min(slices, 2000)):
        print(f"| `explain` | {count:,} | {measure('explain', file, '-n', str(count))} |")
