"""Time and peak memory of the analysis commands, start-up and pictures included.

Usage: python -m benchmarks analysis [THREADS]
"""

import tempfile
from pathlib import Path

from benchmarks.support.commands import SAMPLE, TCVN, compile_package, cost_of

TEST = SAMPLE / "test.root"


def main(arguments: list[str]) -> None:
    compile_package()
    threads, demo = ("--threads", *arguments[:1]) if arguments else (), ("--model", "demo")
    with tempfile.TemporaryDirectory() as folder:
        scored = Path(folder, "scored.root")
        cost_of(*TCVN, "run", TEST, *demo, "-o", scored)
        commands = {
            "`evaluate`, 9,705 stored scores": ("evaluate", scored, *threads),
            "`explain -n 500`": ("explain", TEST, *demo, "-n", 500, *threads),
            "`display`": ("display", TEST, *demo, "--entry", 0),
        }
        print("| Command | Time (s) | CPU time (s) | Peak memory (MB) |\n|---|---|---|---|")
        for name, command in commands.items():
            cost = cost_of(*TCVN, *command, "-o", Path(folder, f"{command[0]}.png"))
            times = f"{cost.seconds:.1f} | {cost.cpu_seconds:.1f}"
            print(f"| {name} | {times} | {cost.peak_megabytes:.0f} |")
