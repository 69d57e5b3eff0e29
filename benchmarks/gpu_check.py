"""Runs the GPU tests, compute-sanitizer and the GPU benchmark, in ten minutes at most.

Beside the built package it needs torch, torch-geometric and pytest. The exit status is 0 only
if every stage ran and passed.
"""

from __future__ import annotations

import argparse
import os
import shutil
import subprocess
import sys
import time
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from tcvn_reco.scoring.devices import check_device
from tcvn_reco.sparse.cuda import runtime

ROOT = Path(__file__).resolve().parents[1]
SECONDS = 590

# Between them these run every kernel in every type, and they are short enough for a sanitizer.
SANITIZED = "in_16_bits or test_windows_match or even_if_blank or without_sites"


class Stage(NamedTuple):
    name: str
    command: list[str]
    seconds: int
    """Its own limit, so that one that hangs leaves time for the others."""


def pytest_command() -> list[str]:
    """It leaves out what needs hypothesis: the property tests, and the suite's top conftest.py."""
    files = [path for name in ("sparse", "cuda") for path in ROOT.glob(f"tests/{name}/test_*.py")]
    plain = sorted(str(path) for path in files if b"from hypothesis" not in path.read_bytes())
    return [sys.executable, "-m", "pytest", "-q", "--confcutdir=tests/sparse", *plain]


def stages(on_gpu: bool) -> Iterator[Stage]:
    tests = [*pytest_command(), "-k"]

    yield Stage("tests", [*tests, "gpu" if on_gpu else "emulated"], 150)
    for tool in ("memcheck", "racecheck", "synccheck") if on_gpu else ():
        sanitizer = ["compute-sanitizer", f"--tool={tool}", "--error-exitcode=1"]
        sanitizer += ["--kernel-name", "kns=tcvn", "--report-api-errors=no"]
        yield Stage(tool, [*sanitizer, *tests, f"gpu-kernels and ({SANITIZED})"], 80)
    trial = [] if on_gpu else ["--device=cpu", "--batches=2", "--repeats=1", "--precisions=float32"]
    yield Stage("benchmark", [sys.executable, "-m", "benchmarks", "gpu", *trial], SECONDS)


def run(stage: Stage, seconds: float) -> str:
    program = stage.command[0]
    if not shutil.which(program):
        return f"not run: {program} is not on PATH"
    # Within the blocks that torch keeps for reuse, a sanitizer could not see an overrun.
    extra = {"PYTORCH_NO_CUDA_MEMORY_CACHING": "1"} if stage.name == "memcheck" else {}
    limited = ["timeout", "--kill-after=5", f"{max(seconds, 1):.0f}", *stage.command]
    done = subprocess.run(limited, cwd=ROOT, env=os.environ | extra, stdin=subprocess.DEVNULL)
    return {0: "passed", 124: "out of time"}.get(done.returncode, "FAILED")


def main(arguments: list[str]) -> int:
    deadline = time.monotonic() + SECONDS
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--rehearse",
        action="store_true",
        help="without a GPU: the tests on the CPU shim, no sanitizer, and a tiny benchmark",
    )
    on_gpu = not parser.parse_args(arguments).rehearse
    if on_gpu:  # or else the tests would skip, and seem to pass
        check_device("cuda")
        runtime.extension()
    rows = []
    for stage in stages(on_gpu):
        print(f"\n== {stage.name}", flush=True)
        start = time.monotonic()
        outcome = run(stage, min(stage.seconds, deadline - start))
        rows.append((stage.name, outcome, time.monotonic() - start))
    print("\n| Stage | Outcome | Seconds |\n|---|---|---|")
    for name, outcome, seconds in rows:
        print(f"| {name} | {outcome} | {seconds:.0f} |")
    return int(any(outcome != "passed" for _, outcome, _ in rows))
