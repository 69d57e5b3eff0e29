"""Reading and writing each format: against uproot or h5py alone, and through `tcvn run`.

The slices come from `sample/test.root` under TCVN_TEST_DATA, or else repeat the example file.
Name formats on the command line to measure only those.
"""

from __future__ import annotations

import os
import re
import shutil
import sys
import tempfile
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

import awkward as ak
import h5py
import numpy as np
import uproot

from benchmarks.support.commands import TCVN_RUN, cost_of
from benchmarks.support.workloads import race
from tcvn_reco import io
from tcvn_reco.io.names import ASSOCIATIONS, HITS
from tcvn_reco.startup import tune_process

sys.path.append(str(Path(__file__).parents[1] / "tests"))
from support import files  # the tests' writers, which use uproot and h5py alone

DISTINCT, SHORT, LONG = 2_500, 5_000, 15_000
CHUNK, BASKET = 1_000, 5_000
PNG = "rec.vtx.elastic.fuzzyk.png"
SCORES = [
    io.Column("tcvn", f"score{number}", per_prong=per_prong)
    for per_prong in (False, True)
    for number in range(15)
]
NOISE = np.random.default_rng(0).random(10 * BASKET + len(SCORES) * 10**5, np.float32)


def write_h5caf(path: Path, slices: Any) -> None:
    files.write_tables(path, files.h5caf_tables(slices))


def write_trimmed(path: Path, slices: Any) -> None:
    with h5py.File(path, "w") as file:
        maps = slices.slice_maps.reshape(len(slices), -1)
        file.create_dataset("cvnmap", data=maps, chunks=(128, maps.shape[1]), compression=1)


# How to write each format, and the columns that scoring reads from it.
FORMATS: dict[str, tuple[Any, str]] = {
    "TTree": (
        partial(files.write_ttree, step=BASKET),
        "|".join([*HITS, *ASSOCIATIONS, "prong_energy"]),
    ),
    "RNTuple": (
        partial(files.write_rntuple, step=BASKET),
        "|".join([*HITS, *ASSOCIATIONS, "prong_energy"]),
    ),
    "flat CAF": (files.write_flat_caf, r".*(cvnmap|length|calE)"),
    "h5caf": (write_h5caf, rf"(rec\.hdr|.*cvnmaps|{PNG})/.*"),
    "trimmed HDF5": (write_trimmed, "cvnmap"),
    "sparse HDF5": (files.write_sparse, r".*_pixels_.*|.*_index|prong_mask"),
}


def repeated(slices: Any, count: int) -> Any:
    """`count` slices with distinct keys, made by repeating `slices`."""
    entries = np.arange(count) % len(slices)
    arrays = {name: ak.to_packed(array[entries]) for name, array in slices.arrays.items()}
    arrays["event"] = ak.Array(np.arange(count, dtype=np.uint32))
    prongs = np.arange(slices.prong_counts[entries].sum()) % len(slices.prong_maps)
    return files.Sample(arrays, slices.slice_maps[entries], slices.prong_maps[prongs])


def scores(slices: int, prongs: int) -> dict[str, Any]:
    return {
        column.name: NOISE[number * 10**5 :][: prongs if column.per_prong else slices]
        for number, column in enumerate(SCORES)
    }


def our_chunks(reader: io.Reader) -> Iterator[io.Chunk]:
    """Chunks with all that scoring needs. Making maps from hits is the pixel mapper's work."""
    for chunk in reader.chunks(CHUNK):
        _ = chunk.hits if reader.has_hits else chunk.maps(), chunk.prong_energies
        yield chunk


def our_read(path: Path) -> None:
    with io.open_reader(path) as reader:
        for _ in our_chunks(reader):
            pass


def our_copy(path: Path) -> None:
    with (
        io.open_reader(path) as reader,
        io.open_writer(path.with_stem("ours"), [reader], SCORES) as writer,
    ):
        for chunk in our_chunks(reader):
            writer.write(chunk, scores(len(chunk), chunk.prong_counts.sum()))
        writer.finish({})


def tree_of(file: Any) -> Any:
    return file["recTree" if "recTree" in file else "slices"]


def uproot_steps(tree: Any, columns: str) -> Iterator[dict[str, Any]]:
    """One basket or cluster at a time, which is uproot's fastest."""
    is_caf = "rec.hdr.run" in tree.keys()  # noqa: SIM118
    for arrays in tree.iterate(filter_name=f"/^({columns})$/", step_size=[BASKET, CHUNK][is_caf]):
        yield {name: arrays[name] for name in arrays.fields}


def uproot_read(columns: str, path: Path) -> None:
    with uproot.open(path) as file:
        for _ in uproot_steps(tree_of(file), columns):
            pass


def uproot_copy(path: Path) -> None:
    output = path.with_stem("bare")
    with uproot.open(path) as file, uproot.recreate(output, compression=uproot.ZSTD(1)) as new:
        tree = tree_of(file)
        make = new.mktree if isinstance(tree, uproot.TTree) else new.mkrntuple
        copy = None
        for arrays in uproot_steps(tree, "(?!n).*"):  # uproot makes the counters anew
            counts = ak.num(arrays.get("prong_energy", arrays.get(f"{PNG}.calE")))
            for name, values in scores(len(counts), ak.sum(counts)).items():
                arrays[name] = ak.unflatten(values, counts) if "prong" in name else values
            if copy is None:
                copy = make("slices", arrays)
            else:
                copy.extend(arrays)
    flush(output)


def h5py_read(columns: list[str], path: Path) -> None:
    with h5py.File(path) as file:
        for name in columns:
            dataset = file[name]
            step = 128 if name.endswith("cvnmap") else 1 << 18
            for start in range(0, len(dataset), step):
                dataset[start : start + step]


def h5py_copy(columns: list[str], added: dict[str, Any], path: Path) -> None:
    h5py_read(columns, path)
    output = shutil.copyfile(path, path.with_stem("bare"))
    with h5py.File(output, "r+") as file:
        for name, (data, compression) in added.items():
            file.create_dataset(name, data=data, compression=compression)
    flush(output)


def flush(path: Path) -> None:
    with path.open("rb+") as file:
        os.fsync(file.fileno())


def bare_functions(path: Path, columns: str) -> tuple[Any, Any]:
    if path.suffix == ".root":
        return partial(uproot_read, columns), uproot_copy
    our_copy(path)
    with io.open_reader(path) as before, io.open_reader(path.with_stem("ours")) as after:
        read = [name for name in before.columns if re.fullmatch(columns, name)]
        new = (after.file[name] for name in after.columns if name not in before.columns)
        added = {dataset.name: (dataset[:], dataset.compression_opts) for dataset in new}
    return partial(h5py_read, read), partial(h5py_copy, read, added)


def job(path: Path) -> tuple[float, float]:
    """The seconds and the peak resident megabytes of the default job."""
    cost = cost_of(*TCVN_RUN, path, "--model", "demo", "-o", path.with_stem("job"))
    return cost.seconds, float(cost.output.partition("VmHWM = ")[2].split()[0])


def measure(name: str, short: Any, long: Any, folder: Path) -> str:
    write, columns = FORMATS[name]
    path = folder / ("in.h5" if "5" in name else "in.root")
    write(path, short)
    bare_read, bare_copy = bare_functions(path, columns)
    functions = {"read": our_read, "bare read": bare_read, "copy": our_copy, "bare copy": bare_copy}
    times = race({what: (function, [path]) for what, function in functions.items()}, rounds=2)
    cells = [
        f"{1e6 * times[what] / SHORT:.1f} ({times[what] / times[f'bare {what}']:.2f}×)"
        for what in ("read", "copy")
    ]
    seconds, short_peak = job(path)
    write(path, long)
    cells += [f"{seconds:.1f}", f"{short_peak:.0f}", f"{job(path)[1]:.0f}"]
    return f"| {name} | {' | '.join(cells)} |"


def main(arguments: list[str]) -> None:
    tune_process()
    data = os.environ.get("TCVN_TEST_DATA")
    slices = files.sample(0, DISTINCT, Path(data, "sample/test.root") if data else io.EXAMPLE_FILE)
    short, long = repeated(slices, SHORT), repeated(slices, LONG)
    print(
        "| Format | Read, µs a slice (to the library alone) | Read and copy, likewise | "
        f"`tcvn run` on {SHORT:,} slices, s | Its peak MB | Peak MB on {LONG:,} |"
    )
    print("|---|---|---|---|---|---|")
    for name in arguments or FORMATS:
        with tempfile.TemporaryDirectory() as folder:
            print(measure(name, short, long, Path(folder)), flush=True)
