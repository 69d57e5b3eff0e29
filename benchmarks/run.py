"""What a whole `tcvn run` costs: start-up, threads, the framework's share, and memory.

Usage: TCVN_TEST_DATA=FOLDER python -m benchmarks run
"""

from __future__ import annotations

import re
import sys
import tempfile
from pathlib import Path

from benchmarks.support.commands import (
    TCVN_RUN,
    Cost,
    compile_package,
    cost_of,
    merge,
    training_files,
)

SAVE_PAPER = """
import sys
from tcvn_reco.model import TransformerCVN
TransformerCVN.from_preset("paper").save(sys.argv[1])
"""

# The default job's reading, scoring and writing, with no framework, FHiCL or command line.
BARE_LOOP = """
from tcvn_reco.startup import tune_process
tune_process()
import sys
import numpy as np
from tcvn_reco import Classifier, io
from tcvn_reco.selection import spread

source, output, slices = sys.argv[1:]
classifier, reader = Classifier("demo"), io.open_reader(source)
columns = []
for classes, per_prong in ((classifier.info.event, False), (classifier.info.prong, True)):
    fields = [name + "id" for name in classes.coarse] + ["fine_" + name for name in classes.fine]
    columns += [io.Column("tcvn", field, per_prong=per_prong) for field in fields]
    columns.append(io.Column("tcvn", "status", "int32", per_prong))
with io.open_writer(output, [reader], columns) as writer:
    for chunk in reader.chunks(1000, 0, int(slices)):
        chosen = chunk.select()
        scores = classifier.predict(chosen.batch)
        values = [
            *spread(np.hstack([scores.event, scores.event_fine]), chosen.slices).T,
            chosen.slice_status,
            *spread(np.hstack([scores.prongs_coarse, scores.prongs]), chosen.prongs).T,
            chosen.prong_status,
        ]
        writer.write(chunk, {column.name: each for column, each in zip(columns, values)})
    writer.finish({})
"""

SLICES = 10_000


def module_seconds(cost: Cost) -> dict[str, float]:
    rows = re.findall(r"TimeReport +([\d.]+) +\S+ +\d+ (\w+)\n", cost.output)
    return {label: float(seconds) for seconds, label in rows}


def loop_seconds(cost: Cost) -> float:
    """From the first record to the closed output. Opening the input is mostly imports."""
    return float(re.findall(r"Real = ([\d.]+)", cost.output)[0]) - module_seconds(cost)["source"]


def report(scratch: Path) -> None:
    compile_package()
    files, output, paper = training_files(scratch), scratch / "out.root", scratch / "paper"
    short, long = (
        merge(files[:2], scratch / "short.root", SLICES),
        merge(files, scratch / "long.root"),
    )
    cost_of(sys.executable, "-c", SAVE_PAPER, paper)

    def run(source: Path, model: object, *options: object) -> Cost:
        return cost_of(*TCVN_RUN, source, "-o", output, "--timing", "--model", model, *options)

    def row(name: str, cost: Cost) -> Cost:
        network = module_seconds(cost)["tcvn"]
        peak = float(re.findall(r"VmHWM = ([\d.]+)", cost.output)[0])
        print(f"| {name} | {cost.seconds:.2f} | {network:.2f} | {peak:.0f} |", flush=True)
        return cost

    print("| Job | Whole command, s | Network, s | Peak memory, MB |\n|---|---|---|---|")
    starts = [
        (run(short, "demo", "-n", 1), cost_of(sys.executable, "-c", BARE_LOOP, short, output, 1))
        for _ in range(5)
    ]
    start, bare_start = (min(costs) for costs in zip(*starts, strict=True))
    row("`demo`, 1 slice", start)
    row("`paper`, 1 slice", min(run(short, paper, "-n", 1) for _ in range(3)))
    default = row("`demo`, 10,000 slices", min(run(short, "demo") for _ in range(2)))
    row("`demo`, int8, 10,000 slices", run(short, "demo", "--precision", "int8"))
    row("`demo`, int8, all training slices in one file", run(long, "demo", "--precision", "int8"))
    one = row("`paper`, 10,000 slices", run(short, paper))
    row("`paper`, int8, 10,000 slices", run(short, paper, "--precision", "int8"))
    two = row("`paper`, 2 threads, 10,000 slices", run(short, paper, "--nthreads", 2))

    print(f"\nTwo threads, start-up excluded: {loop_seconds(one) / loop_seconds(two):.2f}×")
    at_start = start.cpu_seconds - bare_start.cpu_seconds
    modules = module_seconds(default)
    in_loop = loop_seconds(default) - sum(modules.values()) + modules["source"]
    print("\n| The framework's share | ms | Of `demo` on 10,000 slices | Of `paper` |")
    print("|---|---|---|---|")
    for name, seconds in (("In the loop", in_loop), ("At start-up", at_start)):
        shares = " | ".join(f"{seconds / job.seconds:.1%}" for job in (default, one))
        print(f"| {name} | {1000 * seconds:.0f} | {shares} |")


def main(arguments: list[str]) -> None:
    with tempfile.TemporaryDirectory() as folder:
        report(Path(folder))
