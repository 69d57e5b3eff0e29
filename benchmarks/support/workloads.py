"""The maps that the benchmarks run on, and the clock that times them."""

from __future__ import annotations

import time
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from tcvn_reco.maps import NOVA_SHAPE, SliceBatch, SparseMaps
from tcvn_reco.values import offsets_of

Work = tuple[Callable[[Any], object], Sequence[Any]]
"""A function, and the argument of each call to make."""


def sample_slices(count: int = 256) -> SliceBatch:
    """Slices of the stand-in simulation, as the producer selects them. They repeat after 2,048."""
    with np.load(Path(__file__).with_name("maps.npz")) as stored:
        slices, prongs = (
            SparseMaps(
                NOVA_SHAPE,
                offsets_of(stored[f"{kind}_sizes"]),
                stored[f"{kind}_pixels"].astype(np.int32),
                stored[f"{kind}_values"].astype(np.float32),
            )
            for kind in ("slice", "prong")
        )
        batch = SliceBatch(slices, prongs, stored["prong_counts"].astype(np.int64))
    return batch.take(np.arange(count) % len(batch))


def split(batch: SliceBatch, size: int) -> list[SliceBatch]:
    return [batch.take(slice(first, first + size)) for first in range(0, len(batch), size)]


def race(entries: Mapping[str, Work], rounds: int = 3) -> dict[str, float]:
    """Each entry's seconds: the sum of each call's fastest time.

    The entries take turns, so that a slow spell of the machine falls on all of them.
    """
    best = {name: np.full(len(calls), np.inf) for name, (_, calls) in entries.items()}
    for _ in range(rounds):
        for name, (function, calls) in entries.items():
            for index, argument in enumerate(calls):
                start = time.perf_counter()
                function(argument)
                best[name][index] = min(best[name][index], time.perf_counter() - start)
    return {name: float(times.sum()) for name, times in best.items()}
