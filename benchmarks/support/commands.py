"""Time whole processes, for the benchmarks of the commands."""

from __future__ import annotations

import compileall
import os
import subprocess
import sys
import time
from pathlib import Path
from typing import NamedTuple

import tcvn_reco

SAMPLE = Path(__file__).parents[2] / "sample"
TCVN = (sys.executable, "-m", "tcvn_reco")
TCVN_RUN = (*TCVN, "run")


class Cost(NamedTuple):
    seconds: float
    cpu_seconds: float
    output: str
    peak_megabytes: float
    """At least that of the process which started it."""


def cost_of(*command: object) -> Cost:
    start = time.perf_counter()
    with subprocess.Popen(list(map(str, command)), stdout=subprocess.PIPE, text=True) as process:
        assert process.stdout is not None
        output = process.stdout.read()
        _, status, usage = os.wait4(process.pid, 0)
    if status:
        raise SystemExit(f"failed: {command}")
    seconds = time.perf_counter() - start
    return Cost(seconds, usage.ru_utime + usage.ru_stime, output, usage.ru_maxrss / 1024)


def compile_package() -> None:
    """As pip does on installing; a checkout may have no bytecode yet."""
    package = Path(tcvn_reco.__file__).parent
    for folder in (package, package / "modules"):
        compileall.compile_dir(folder, quiet=1)
