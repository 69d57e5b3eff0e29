"""What a whole `tcvn run` costs: start-up, precision, threads and memory."""

from __future__ import annotations

import re
import tempfile
from pathlib import Path

from benchmarks.support.commands import TCVN_RUN, compile_package, cost_of

SAMPLE = Path(__file__).parents[1] / "sample" / "train_00.root"
JOBS = {
    "1 slice": ("-n", 1),
    "The whole file": (),
    "The whole file, int8": ("--precision", "int8"),
    "The whole file, 2 threads": ("--nthreads", 2),
}


def main(arguments: list[str]) -> None:
    """The argument is a model file; the default is `demo`."""
    compile_package()
    model = arguments[0] if arguments else "demo"
    print("| Job | Whole command, s | Network, s | Peak memory, MB |\n|---|---|---|---|")
    with tempfile.TemporaryDirectory() as folder:
        command = *TCVN_RUN, SAMPLE, "-o", Path(folder, "out.root"), "--timing", "--model", model
        for name, options in JOBS.items():
            cost = min(cost_of(*command, *options) for _ in range(2))
            network = float(re.findall(r"TimeReport +([\d.]+) +\S+ +\d+ tcvn\n", cost.output)[0])
            peak = re.findall(r"VmHWM = (\d+)", cost.output)[0]
            print(f"| {name} | {cost.seconds:.2f} | {network:.2f} | {peak} |", flush=True)
