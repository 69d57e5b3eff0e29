"""What a production gains from a second worker, and what each file costs it.

Usage: TCVN_TEST_DATA=FOLDER python -m benchmarks production [workers | files]
"""

from __future__ import annotations

import tempfile
from pathlib import Path

from benchmarks.support.commands import TCVN_RUN, compile_package, cost_of, merge, training_files
from benchmarks.support.workloads import race
from tcvn_reco.io import EXAMPLE_FILE

SMALL_FILES = 1000


def compare(name: str, inputs: list[Path], scratch: Path, rounds: int) -> None:
    def run(workers: int) -> None:
        output = scratch / f"j{workers}" / "%ifb.tcvn.root"
        cost_of(*TCVN_RUN, "--model", "demo", *inputs, "-o", output, "-j", workers)

    one, two = race({"one": (run, [1]), "two": (run, [2])}, rounds).values()
    each = 1000 / len(inputs)
    print(
        f"| {len(inputs):,} {name} | {one:.1f} | {two:.1f} | {one / two:.2f}× "
        f"| {one * each:.0f} | {two * each:.0f} |",
        flush=True,
    )


def small_files(scratch: Path) -> list[Path]:
    contents = merge([EXAMPLE_FILE], scratch / "small.root", 1).read_bytes()
    paths = [scratch / f"small_{index}.root" for index in range(SMALL_FILES)]
    for path in paths:
        path.write_bytes(contents)
    return paths


def report(scratch: Path, parts: list[str]) -> None:
    compile_package()
    print("| Inputs | `-j 1`, s | `-j 2`, s | Gain | ms a file, `-j 1` | ms a file, `-j 2` |")
    print("|---|---|---|---|---|---|")
    if "workers" in parts:
        compare("training files", training_files(scratch), scratch, rounds=3)
    if "files" in parts:
        compare("files of one slice", small_files(scratch), scratch, rounds=1)


def main(arguments: list[str]) -> None:
    with tempfile.TemporaryDirectory() as folder:
        report(Path(folder), arguments or ["workers", "files"])
