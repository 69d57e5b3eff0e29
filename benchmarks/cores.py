"""A pass of the default training job on one core, on several threads, and in several processes.

Usage: python -m benchmarks cores [CORES]
"""

from __future__ import annotations

import subprocess
import tempfile
import time
from pathlib import Path

import numpy as np

from benchmarks.support.commands import TCVN

FILES = sorted(Path(__file__).parents[1].glob("sample/train_*.root"))
PASSES = 3


def seconds_a_pass(*options: str) -> float:
    """The quickest after the first, with its validation and its checkpoint."""
    with tempfile.TemporaryDirectory() as folder:
        command = [*TCVN, "train", *FILES, "-o", folder, "--set", f"schedule.passes: {PASSES}"]
        with subprocess.Popen([*command, *options], stdout=subprocess.PIPE, text=True) as process:
            assert process.stdout
            ends = [time.perf_counter() for line in process.stdout if line.startswith("pass ")]
    if process.returncode:
        raise SystemExit(process.returncode)
    return float(np.diff(ends).min())


def main(arguments: list[str]) -> None:
    cores = arguments[0] if arguments else "2"
    one = seconds_a_pass()
    print(f"| Option | Seconds a pass | Speed |\n|---|---|---|\n| None | {one:.2f} | 1× |")
    for option in ("--nthreads", "--devices"):
        seconds = seconds_a_pass(option, cores)
        print(f"| `{option} {cores}` | {seconds:.2f} | {one / seconds:.2f}× |", flush=True)
