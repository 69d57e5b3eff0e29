"""The headline: the `paper` preset on one thread, against the fastest peer of each precision."""

from __future__ import annotations

import argparse
import copy
import tempfile
import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch

from benchmarks.support import portable, spconv_peer
from benchmarks.support.floor import Floor
from benchmarks.support.outside_peers import OutsidePeers
from benchmarks.support.workloads import Work, race, sample_slices, split
from tcvn_reco import Classifier, sparse
from tcvn_reco.maps import SliceBatch
from tcvn_reco.model import MapTensors, TransformerCVN

SLICES = 256
SIZES = {"one": 1, "batch": SLICES, "training": 64}
TITLES = {"one": "One slice a call", "batch": f"Batch of {SLICES}", "training": "Training step"}
OURS = ("float32", "int8", "bfloat16")


class Row(NamedTuple):
    """One of our precisions, against the fastest peer that it has to beat."""

    work: str
    ours: float
    peer: float
    peer_name: str


def scoring(model: TransformerCVN, slices: SliceBatch, size: int) -> dict[str, Work]:
    calls = slices.to_dense() if size == 1 else split(slices, size)
    with tempfile.TemporaryDirectory() as folder:
        model.save(path := Path(folder, "paper.safetensors"))
        ours = {name: (Classifier(path, precision=name).predict, calls) for name in OURS[:2]}
    stock = portable.one_slice(model, slices) if size == 1 else portable.batches(model, slices)
    on_spconv = spconv_peer.on_spconv(model).eval()
    score = torch.inference_mode()(sparse.use_portable()(lambda maps: on_spconv(maps)))
    tensors = [*map(MapTensors.of, split(slices, size))]
    return ours | {"Our portable form": stock, "spconv": (score, tensors)}


def training(model: TransformerCVN, slices: SliceBatch, size: int) -> dict[str, Work]:
    calls = [*map(MapTensors.of, split(slices, size))]
    reduced = copy.deepcopy(model)
    under_autocast = torch.autocast("cpu", torch.bfloat16)(reduced.forward)
    on_spconv = portable.training_step(spconv_peer.on_spconv(model))
    return {
        "float32": (portable.training_step(copy.deepcopy(model)), calls),
        "bfloat16": (portable.training_step(reduced, under_autocast), calls),
        "Our portable form": portable.training(model, slices, size),
        "spconv": (sparse.use_portable()(on_spconv), calls),
    }


def comparisons(work: str, times: dict[str, float]) -> Iterator[Row]:
    """float32 meets the float32 peers, and a reduced precision meets all."""
    peers = {name: time for name, time in times.items() if name not in OURS}
    exact = {name: time for name, time in peers.items() if not name.endswith(OURS[1:])}
    for precision in filter(times.__contains__, OURS):
        rivals = exact if precision == "float32" else peers
        best = min(rivals, key=rivals.__getitem__)
        yield Row(f"{TITLES[work]}, {precision}", times[precision], rivals[best], best)


def print_tables(times: dict[str, dict[str, float]], rows: list[Row], floor: Floor) -> None:
    print("| ms a slice | Ours | Fastest peer | Ratio |\n|---|---|---|---|")
    for work, ours, peer, name in rows:
        print(f"| {work} | {ours:.2f} | {peer:.2f} ({name}) | **{peer / ours:.1f}×** |")
    print("\n| ms a slice |", " | ".join(TITLES[work] for work in times), "|")
    print("|---" * (1 + len(times)) + "|")
    for name in dict.fromkeys(name for each in times.values() for name in each if name not in OURS):
        cells = (f"{each[name]:.2f}" if name in each else "" for each in times.values())
        print(f"| {name} |", " | ".join(cells), "|")
    least = (floor.seconds_a_slice(SIZES[work], 3 if work == "training" else 1) for work in times)
    print("| The floor, in float32 |", " | ".join(f"{1e3 * time:.2f}" for time in least), "|")


def plot(rows: list[Row], path: Path) -> None:
    from matplotlib.figure import Figure

    figure = Figure((8, 4), layout="constrained")
    axes = figure.subplots()
    places = np.arange(len(rows))
    bars = axes.barh(places - 0.2, [row.peer for row in rows], 0.38, color="#999999")
    axes.bar_label(bars, [f" {row.peer:.2f}  {row.peer_name}" for row in rows])
    ours = axes.barh(places + 0.2, [row.ours for row in rows], 0.38, color="#0072b2")
    axes.bar_label(ours, [f" {row.ours:.2f}  ({row.peer / row.ours:.1f}×)" for row in rows])
    axes.set_yticks(places, [row.work for row in rows])
    axes.set(xlabel="ms a slice, on one thread (shorter is faster)", xmargin=0.45)
    axes.invert_yaxis()
    axes.legend([bars, ours], ["fastest peer", "tcvn-reco"], loc="center right", frameon=False)
    figure.savefig(path, dpi=100)


def main(arguments: list[str]) -> None:
    parser = argparse.ArgumentParser("speed", description=__doc__)
    parser.add_argument("--work", nargs="+", choices=SIZES, default=list(SIZES))
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--plot", type=Path, help="also draw the first table into this file")
    options = parser.parse_args(arguments)
    warnings.simplefilter("ignore")  # the peers' exporters have many
    torch.set_num_threads(1)
    torch.manual_seed(0)
    model, slices = TransformerCVN.from_preset("paper"), sample_slices(SLICES)
    floor, outside = Floor.of(model, slices), OutsidePeers.find(slices)
    print(f"{sparse.instruction_set()}: {floor}")
    if not outside:
        print("Without TCVN_TEST_DATA the fastest peers are missing, so the ratios are too high.")
    print(flush=True)
    times = {}
    for work in options.work:
        size, trains = SIZES[work], work == "training"
        entries = (training if trains else scoring)(model, slices, size)
        if outside:
            entries |= outside.training(size) if trains else outside.scoring(size)
        seconds = race(entries, options.rounds)
        times[work] = {name: 1e3 * total / SLICES for name, total in seconds.items()}
    rows = [row for work, each in times.items() for row in comparisons(work, each)]
    print_tables(times, rows, floor)
    if options.plot:
        plot(rows, options.plot)
