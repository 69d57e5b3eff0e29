"""Compares an exported module with the engine, on made-up slices of several sizes."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np
import torch
from numpy.typing import NDArray

from tcvn_reco.errors import ModelError
from tcvn_reco.maps import SparseMaps
from tcvn_reco.modelfile import ModelInfo
from tcvn_reco.scoring.classifier import Classifier

TOLERANCE = 1e-4

# For each slice, the hits in each view of its own map, then of each prong's.
_HITS = ([0], [1], [60], [0, 20], [40, 0], [30, 20, 1], [200, 90, 0, 50, 7], [120, *range(20)])
_PROBABILITIES = ("event", "event_fine", "prongs", "prongs_coarse")


def verify(module: torch.jit.ScriptModule, classifier: Classifier) -> float:
    """The largest difference in a score, over all methods. Raises if it is above the tolerance."""
    differences = []
    for maps in _slices(classifier.info):
        expected = classifier.predict(maps)
        dense, sparse = torch.from_numpy(maps), SparseMaps.from_dense(maps)
        fields = map(torch.from_numpy, (sparse.offsets, sparse.pixels, sparse.values))
        with torch.jit.optimized_execution(False):
            pairs = [*zip(("event", "prongs"), module(dense.flatten()), strict=True)]
            for scores in (module.predict(dense), module.predict_sparse(*fields)):
                pairs += [(name, scores[name]) for name in _PROBABILITIES]
        for name, actual in pairs:
            differences.append(np.abs(actual.numpy() - getattr(expected, name)).max(initial=0))
    worst = float(np.max(differences))
    if not worst <= TOLERANCE:
        raise ModelError(
            f"{classifier.info.path}: the export's scores differ from the model's by {worst:.2g}, "
            f"more than {TOLERANCE:g}, so it was not written"
        )
    return worst


def _slices(info: ModelInfo) -> Iterator[NDArray[np.float32]]:
    """Tracks that wander down the map, and wrap around its edges."""
    random = np.random.default_rng(0)
    views, rows, columns = info.map_shape
    largest = 100 if info.max_pixel is None else min(100, info.max_pixel)
    for hits in _HITS:
        maps = np.zeros((len(hits), views, rows, columns), np.float32)
        for image, count in zip(
            maps.reshape(-1, rows, columns), np.repeat(hits, views), strict=True
        ):
            row = random.integers(rows) + random.integers(0, 2, count).cumsum()
            column = random.integers(columns) + random.integers(-1, 2, count).cumsum()
            image[row % rows, column % columns] = random.uniform(0, largest, count)
        yield maps
