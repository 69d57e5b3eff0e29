"""One slice a call, on inputs that the kernels were not tuned on, against the portable form.

The real NOvA and DUNE maps are found through TCVN_TEST_DATA, and left out without it.
"""

from __future__ import annotations

import os
import tempfile
import zlib
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import torch

from benchmarks.support import portable
from benchmarks.support.workloads import race, sample_slices
from tcvn_reco import Classifier
from tcvn_reco.maps import NOVA_SHAPE, SliceBatch
from tcvn_reco.model import TransformerCVN

SLICES = 32
DUNE_SHAPE = (3, 400, 280)


def dune_crop(path: Path) -> np.ndarray:
    image = np.frombuffer(zlib.decompress(path.read_bytes()), np.uint8).reshape(1, 3, 500, 500)
    return image[:, :, :400, 110:390]


def cases() -> Iterator[tuple[str, TransformerCVN, list[np.ndarray]]]:
    paper, dune = (
        TransformerCVN.from_preset("paper", map_shape=s) for s in (NOVA_SHAPE, DUNE_SHAPE)
    )
    sample = sample_slices(2048)
    typical = sample.take(slice(-SLICES, None)).to_dense()
    busy = sample.take(np.flatnonzero(sample.prong_counts >= 6)[:SLICES]).to_dense()
    yield "Ten prongs", paper, [maps[np.r_[0, 1 + np.arange(10) % 6]] for maps in busy]
    yield "One full map", paper, [np.ones((1, *NOVA_SHAPE), np.float32)]
    corner = [np.pad(maps, [(0, 0), (0, 1), (0, 300), (0, 200)]) for maps in typical]
    yield "NOvA-like slices in a corner of DUNE's 3×400×280", dune, corner
    if reference := os.environ.get("TCVN_TEST_DATA"):
        real = Path(reference, "formats", "real")
        maps = np.load(real / "nova" / "nova_nd_r11981_26maps.npz")["cvnmap"]
        yield "Real NOvA maps, no prongs", paper, list(maps.reshape(-1, 1, *NOVA_SHAPE))
        yield "Real DUNE maps, no prongs", dune, [*map(dune_crop, sorted(real.glob("dune/*.gz")))]


def main(arguments: list[str]) -> None:
    torch.set_num_threads(1)
    print("| ms a slice | Pixels hit | Portable | float32 | int8 |")
    print("|---" * 5 + "|")
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "model.safetensors")
        for name, model, maps in cases():
            model.save(path)
            slices = SliceBatch.from_dense(maps)
            dense = slices.to_dense()
            entries = {"portable": portable.one_slice(model, slices)}
            for precision in ("float32", "int8"):
                entries[precision] = Classifier(path, precision=precision).predict, dense
            peer, *ours = (seconds / len(maps) * 1e3 for seconds in race(entries, 5).values())
            pixels = np.mean([np.count_nonzero(one) for one in maps])
            cells = " | ".join(f"{time:.2f} ({peer / time:.1f}×)" for time in ours)
            print(f"| {name} | {pixels:,.0f} | {peer:.2f} | {cells} |", flush=True)
