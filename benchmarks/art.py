"""The art producer's time beside the plain C++ host's, on the same slices.

Usage: TCVN_ART=FOLDERS python -m benchmarks art PREFIX PLAIN_HOST [MODEL...]

PREFIX is where the producer was installed. PLAIN_HOST is built from examples/cpp/plain.
"""

from __future__ import annotations

import sqlite3
import subprocess
import sys
import tempfile
from contextlib import closing
from pathlib import Path

import numpy as np
import uproot

from tcvn_reco import io
from tcvn_reco.modelfile import DEMO

SLICES, PASSES = 100, 5


def host_ms(host: Path, model: Path) -> float:
    with io.open_reader(io.EXAMPLE_FILE) as reader:
        dense = reader.read(0, SLICES).select().batch.to_dense()
    stream = b"".join(np.int64(m.size).tobytes() + m.astype(np.float32).tobytes() for m in dense)
    done = subprocess.run(
        [host, model, "/dev/stdin"], input=stream * PASSES, capture_output=True, check=True
    )
    times = [float(line.split()[0]) for line in done.stdout.splitlines()]
    return np.reshape(times, (PASSES, -1)).min(axis=0).sum() / SLICES


def module_ms(prefix: Path, model: Path, text: str) -> float:
    """For the events in `text`, by art's TimeTracker: with the tool, products and art's call."""
    from support.art import Art, example_job

    with tempfile.TemporaryDirectory() as scratch:
        slices, job, times = (Path(scratch, name) for name in ("slices", "job.fcl", "times.db"))
        slices.write_text(text * PASSES)
        job.write_text(example_job(f'physics.producers.tcvn.model: "{model}"  physics.report: []'))
        Art(prefix).run("art", "-c", job, "-s", slices, "--timing-db", times).check_returncode()
        with closing(sqlite3.connect(times)) as database:
            seconds = database.execute("SELECT Time FROM TimeModule WHERE ModuleLabel = 'tcvn'")
            return 1000 * np.reshape(seconds.fetchall(), (PASSES, -1)).min(axis=0).sum() / SLICES


def main(arguments: list[str]) -> None:
    sys.path.append(str(Path(__file__).parents[1] / "tests"))
    from support.art import slices_text

    prefix, host, *models = (Path(name).resolve() for name in arguments)
    with uproot.open(io.EXAMPLE_FILE) as file:
        slices = file["slices"].arrays(entry_stop=SLICES)
    print("| Model | Slices an event | Plain host, ms a slice | Module | Ratio | Net of art's |")
    print("|---|---|---|---|---|---|")
    per_call = module_ms(prefix, DEMO, "event\n" * SLICES)
    for model in models or [DEMO]:
        plain = host_ms(host, model)
        for per_event in (1, 10):
            ours = module_ms(prefix, model, slices_text(slices, per_event))
            ratios = f"{ours / plain:.2f} | {(ours - per_call / per_event) / plain:.2f}"
            print(f"| {model.stem} | {per_event} | {plain:.3f} | {ours:.3f} | {ratios} |")
    print(f"\nart's own time, that of an event with no slice, is {per_call:.3f} ms.")
