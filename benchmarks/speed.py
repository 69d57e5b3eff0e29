"""The headline comparison: the `paper` preset on one thread, against the fastest peer.

Usage: python -m benchmarks speed [--plot FILE]
"""

from __future__ import annotations

import argparse
import copy
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch

from benchmarks.support import portable, spconv_peer
from benchmarks.support.commands import TCVN_RUN, compile_package, cost_of, merge
from benchmarks.support.floor import Floor
from benchmarks.support.workloads import Work, race, sample_slices, split
from tcvn_reco import Classifier, io, sparse
from tcvn_reco.maps import SliceBatch
from tcvn_reco.model import MapTensors, TransformerCVN

BATCH, TRAINING_BATCH, JOB_SLICES = 256, 64, 10_000
PRECISIONS = {"float32": "float32", "reduced": "int8"}


class Row(NamedTuple):
    """Seconds a slice."""

    work: str
    float32: float
    reduced: float
    portable: float
    spconv: float
    floor: float

    @property
    def peer(self) -> float:
        return min(self.portable, self.spconv)


def per_slice(entries: dict[str, Work], slices: int) -> dict[str, float]:
    return {name: seconds / slices for name, seconds in race(entries, rounds=4).items()}


def spconv_scoring(model: TransformerCVN, slices: SliceBatch, size: int) -> Work:
    peer = spconv_peer.on_spconv(model).eval()
    score = torch.inference_mode()(sparse.use_portable()(lambda maps: peer(maps)))
    return score, [*map(MapTensors.of, split(slices, size))]


def scoring(path: Path, calls: list[object]) -> dict[str, Work]:
    return {
        name: (Classifier(path, precision=precision).predict, calls)
        for name, precision in PRECISIONS.items()
    }


def training(model: TransformerCVN, slices: SliceBatch) -> dict[str, Work]:
    calls = [*map(MapTensors.of, split(slices, TRAINING_BATCH))]
    reduced = copy.deepcopy(model)
    under_autocast = torch.autocast("cpu", torch.bfloat16)(reduced.forward)
    on_spconv = portable.training_step(spconv_peer.on_spconv(model))
    return {
        "float32": (portable.training_step(copy.deepcopy(model)), calls),
        "reduced": (portable.training_step(reduced, under_autocast), calls),
        "portable": portable.training(model, slices, TRAINING_BATCH),
        "spconv": (sparse.use_portable()(on_spconv), calls),
    }


def jobs(path: Path) -> dict[str, Work]:
    """`tcvn run` on one file that repeats the example's slices."""
    compile_package()
    source = merge([io.EXAMPLE_FILE] * 34, path.with_name("in.root"), JOB_SLICES)
    command = (*TCVN_RUN, source, "--model", path, "-o", path.with_name("out.root"))

    def run(precision: str) -> None:
        cost_of(*command, "--precision", precision)

    return {name: (run, [precision]) for name, precision in PRECISIONS.items()}


def measure(model: TransformerCVN, path: Path, slices: SliceBatch, floor: Floor) -> Iterator[Row]:
    entries = scoring(path, slices.to_dense())
    entries["portable"] = portable.one_slice(model, slices)
    entries["spconv"] = spconv_scoring(model, slices, 1)
    yield Row("One slice a call", **per_slice(entries, BATCH), floor=floor.seconds_a_slice(1))

    entries = scoring(path, [slices])
    entries["portable"] = portable.batches(model, slices, BATCH)
    entries["spconv"] = spconv_scoring(model, slices, BATCH)
    batch = Row(
        f"Batch of {BATCH}", **per_slice(entries, BATCH), floor=floor.seconds_a_slice(BATCH)
    )
    yield batch

    # The peers run their network alone.
    yield batch._replace(work="Whole tcvn run", **per_slice(jobs(path), JOB_SLICES))

    least = floor.seconds_a_slice(TRAINING_BATCH, passes=3)
    yield Row("Training step", **per_slice(training(model, slices), BATCH), floor=least)


def plot(rows: list[Row], path: Path) -> None:
    from matplotlib.figure import Figure

    figure = Figure((8, 4), layout="constrained")
    axes = figure.subplots()
    bars = {
        "spconv": ("spconv", "#bbbbbb"),
        "portable": ("stock torch operators", "#777777"),
        "float32": ("tcvn-reco, float32", "#0072b2"),
        "reduced": ("tcvn-reco, reduced precision", "#e69f00"),
    }
    for offset, (field, (label, colour)) in enumerate(bars.items()):
        places = np.arange(len(rows)) + (offset - 1.5) / 5
        times = [getattr(row, field) * 1e3 for row in rows]
        axes.bar_label(axes.barh(places, times, 0.19, label=label, color=colour), fmt=" %.2f")
    axes.set_yticks(range(len(rows)), [row.work for row in rows])
    axes.set(xlabel="ms a slice, on one thread (shorter is faster)", xmargin=0.08)
    axes.invert_yaxis()
    axes.legend(loc="center right", frameon=False)
    figure.savefig(path, dpi=100)


def main(arguments: list[str]) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--plot", type=Path, help="also draw the table into this file")
    options = parser.parse_args(arguments)
    torch.set_num_threads(1)
    torch.manual_seed(0)
    model, slices = TransformerCVN.from_preset("paper"), sample_slices(BATCH)
    floor = Floor.of(model, slices)
    print(
        f"{sparse.instruction_set()}: {floor.multiply_adds_a_second / 1e9:.0f} G multiply-adds "
        f"and {floor.bytes_a_second / 1e9:.0f} GB a second. A slice takes "
        f"{floor.multiply_adds / 1e6:.1f} M multiply-adds and {floor.weight_bytes / 1e6:.0f} MB "
        "of weights.\n"
    )
    print("| ms a slice | Portable | spconv | float32 | Reduced | Floor, float32 |")
    print("|---" * 6 + "|")
    rows = []
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "paper.safetensors")
        model.save(path)
        for row in measure(model, path, slices, floor):
            peers = [f"{seconds * 1e3:.2f}" for seconds in (row.portable, row.spconv)]
            ours = [f"{t * 1e3:.2f} (**{row.peer / t:.1f}×**)" for t in (row.float32, row.reduced)]
            cells = [row.work, *peers, *ours, f"{row.floor * 1e3:.2f}"]
            print("|", " | ".join(cells), "|", flush=True)
            rows.append(row)
    if options.plot:
        plot(rows, options.plot)
