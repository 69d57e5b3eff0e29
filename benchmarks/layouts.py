"""The default job on the same slices in each layout of a tree, and its memory on ten times more."""

from __future__ import annotations

import re
import tempfile
from pathlib import Path

import awkward as ak
import numpy as np
import uproot

from benchmarks.support.commands import TCVN_RUN, Cost, compile_package, cost_of

SAMPLE = Path(__file__).parents[1] / "sample" / "train_00.root"
SLICES, SLICES_IN_ENTRY, ROUNDS = 5000, 4, 3
DESCRIPTION = ("--branch", "hit_energy=hitE / 1000", "--branch", "hit_view=1 - hit_plane % 2")

Columns = dict[str, ak.Array]


def without(columns: Columns, *prefixes: str) -> Columns:
    return {name: column for name, column in columns.items() if not name.startswith(prefixes)}


def described(plain: Columns) -> Columns:
    return without(plain, "hit_energy", "hit_view") | {"hitE": 1000 * plain["hit_energy"]}


def rows_of(plain: Columns, kind: str, counts: np.ndarray) -> np.ndarray:
    """Each association's hit or prong, as a position among those of all slices."""
    return ak.to_numpy(ak.flatten(plain[f"assn_{kind}"] + (np.cumsum(counts) - counts)))


def hit_prong(plain: Columns) -> Columns:
    hits = ak.to_numpy(ak.num(plain["hit_plane"]))
    prongs = np.full(hits.sum(), -1, np.int16)
    prongs[rows_of(plain, "hit", hits)] = ak.flatten(plain["assn_prong"])
    return without(plain, "assn_") | {"hit_prong": ak.unflatten(prongs, hits)}


def prong_hits(plain: Columns) -> Columns:
    prongs = ak.to_numpy(ak.num(plain["prong_energy"]))
    owners = rows_of(plain, "prong", prongs)
    hits = ak.to_numpy(ak.flatten(plain["assn_hit"]))[np.argsort(owners, kind="stable")]
    lists = ak.unflatten(hits, np.bincount(owners, minlength=prongs.sum()))
    return without(plain, "assn_") | {"prong_hits": ak.unflatten(lists, prongs)}


def events(plain: Columns) -> Columns:
    counts = np.full(SLICES // SLICES_IN_ENTRY, SLICES_IN_ENTRY)
    grouped = {name: ak.unflatten(column, counts) for name, column in plain.items()}
    for kind, name in (("hit", "hit_plane"), ("prong", "prong_energy")):
        sizes = ak.to_numpy(ak.num(plain[name])).reshape(-1, SLICES_IN_ENTRY)
        positions = grouped[f"assn_{kind}"] + ak.from_regular(np.cumsum(sizes, axis=1) - sizes)
        numbers = ak.broadcast_arrays(ak.local_index(grouped[name], axis=1), grouped[name])[0]
        grouped[f"assn_{kind}"] = ak.values_astype(positions, np.uint16)
        grouped[f"{kind}_slice"] = ak.values_astype(numbers, np.int16)
    keys = {name: grouped[name][:, 0] for name in ("run", "subrun", "event")}
    return {name: ak.flatten(c, axis=2) if c.ndim > 2 else c for name, c in grouped.items()} | keys


def write(path: Path, columns: Columns, rntuple: bool, times: int) -> Path:
    records = ak.Array(columns)
    with uproot.recreate(path, compression=uproot.ZSTD(1)) as file:
        if rntuple:
            tree = file.mkrntuple("slices", records.layout.form)
        else:
            tree = file.mktree("slices", {name: c.type.content for name, c in columns.items()})
        for _ in range(times):
            tree.extend(records if rntuple else columns)
    return path


def megabytes(cost: Cost) -> str:
    return re.findall(r"VmHWM = (\d+)", cost.output)[0]


def main(arguments: list[str]) -> None:
    """With the argument `memory`, measure that and not the time."""
    compile_package()
    with uproot.open(SAMPLE) as file:
        plain = without(file["slices"].arrays(entry_stop=SLICES, how=dict), "n")
    # uproot writes lists of lists only in an RNTuple.
    layouts = {
        "TTree": (plain, ()),
        "TTree, two expressions": (described(plain), DESCRIPTION),
        "TTree, `hit_prong`": (hit_prong(plain), ()),
        f"TTree, {SLICES_IN_ENTRY} slices an entry": (events(plain), ()),
        "RNTuple": (plain, ()),
        "RNTuple, `prong_hits`": (prong_hits(plain), ()),
    }
    with tempfile.TemporaryDirectory() as folder:

        def job(name: str, times: int) -> tuple[object, ...]:
            columns, options = layouts[name]
            path = write(Path(folder, f"{name} {times}"), columns, "RNTuple" in name, times)
            return *TCVN_RUN, "--model", "demo", path, "-o", Path(folder, "out.root"), *options

        if "memory" in arguments:
            print(f"| Layout | MB, {SLICES:,} slices | MB, {10 * SLICES:,} |\n|---|---|---|")
            for name in layouts:
                peaks = (megabytes(cost_of(*job(name, times))) for times in (1, 10))
                print(f"| {name} | {' | '.join(peaks)} |", flush=True)
            return
        jobs = {name: job(name, 1) for name in layouts}
        rounds = [{name: cost_of(*jobs[name]).seconds for name in jobs} for _ in range(ROUNDS)]
    best = {name: min(each[name] for each in rounds) for name in jobs}
    print(f"| Layout | Seconds for {SLICES:,} slices | To the plain layout |\n|---|---|---|")
    for name, seconds in best.items():
        print(f"| {name} | {seconds:.2f} | {seconds / best[name.partition(',')[0]]:.2f}× |")
