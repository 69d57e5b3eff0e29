"""Finds splits that share slices, whatever their files' formats, keys and order."""

from __future__ import annotations

from collections.abc import Mapping
from itertools import combinations

import numpy as np
from numpy.typing import NDArray

from tcvn_reco.maps import SparseMaps
from tcvn_reco.training.store import Block, Store, mix

_DISTINCTIVE_PIXELS = 8  # different slices with fewer can have the same map by chance


def describe_overlap(splits: Mapping[str, Store]) -> str | None:
    """A message that names both files, if a slice's map is in two of the splits."""
    prints = {
        name: [_fingerprints(store.load(block).maps.slices) for block in store.blocks]
        for name, store in splits.items()
    }
    for first, second in combinations(splits, 2):
        earlier = np.concatenate([marks for marks, _ in prints[first]])
        order = earlier.argsort()
        for block, (marks, distinctive) in zip(splits[second].blocks, prints[second], strict=True):
            found = order[np.searchsorted(earlier, marks, sorter=order) % len(order)]
            shared = earlier[found] == marks
            if (shared & distinctive).any() or (shared.all() and shared.sum() > 20):
                other = _block_at(splits[first], found[shared & distinctive | shared.all()][0])
                return (
                    f"the {second} data, in {block.source}, hold some of the same slices as the "
                    f"{first} data, in {other.source}; its figures would be too good"
                )
    return None


def _fingerprints(maps: SparseMaps) -> tuple[NDArray[np.uint64], NDArray[np.bool_]]:
    """A 64-bit hash of each map, and whether the map is large enough to identify a slice."""
    pixels = maps.pixels.astype(np.uint64) << np.uint64(32) | maps.values.view(np.uint32)
    sums = np.concatenate([np.zeros(1, np.uint64), mix(pixels).cumsum()])
    return np.diff(sums[maps.offsets]), maps.sizes >= _DISTINCTIVE_PIXELS


def _block_at(store: Store, position: int) -> Block:
    ends = np.cumsum([block.slices for block in store.blocks])
    return store.blocks[int(np.searchsorted(ends, position, side="right"))]
