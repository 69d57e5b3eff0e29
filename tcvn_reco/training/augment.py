"""Random changes to the maps. A slice and its prongs always change together."""

from __future__ import annotations

import math

import numpy as np
from numpy.typing import NDArray

from tcvn_reco.maps import SliceBatch, SparseMaps
from tcvn_reco.training.config import Augmentation
from tcvn_reco.training.examples import Examples

_FLUCTUATIONS = 1 << 14


def augment(
    examples: Examples,
    is_cosmic: NDArray[np.bool_],
    settings: Augmentation,
    max_pixel: float | None,
    random: np.random.Generator,
) -> Examples:
    withheld = random.random(len(examples)) < settings.withholdProngs
    examples = examples.keep_prongs(~withheld[examples.maps.prong_owners])
    maps, change = examples.maps, _Change(examples.maps, is_cosmic, settings, max_pixel, random)
    slices = change.apply(maps.slices, np.arange(len(maps)), change.noise())
    prongs = change.apply(maps.prongs, maps.prong_owners)
    return Examples(SliceBatch(slices, prongs, maps.prong_counts), examples.event, examples.prongs)


class _Change:
    """What was drawn for each slice of a batch."""

    def __init__(
        self,
        maps: SliceBatch,
        is_cosmic: NDArray[np.bool_],
        settings: Augmentation,
        max_pixel: float | None,
        random: np.random.Generator,
    ) -> None:
        self._settings, self._random, self._max_pixel = settings, random, max_pixel
        self._count = count = len(maps)
        self._shape = views, _, _ = maps.shape
        self._whole_numbers = bool((maps.slices.values == np.rint(maps.slices.values)).all())

        mirror_x, mirror_y, swap = random.random((3, count)) < 0.5
        self._mirrored = np.zeros((count, views), bool)
        self._mirrored[:, 0] = mirror_x & settings.mirrorX
        # Cosmic rays come from above, so only beam slices are the same upside down or sideways.
        self._mirrored[:, 1:2] = (mirror_y & ~is_cosmic & settings.mirrorY)[:, None]
        self._swapped = swap & ~is_cosmic & settings.swapViews
        rows, columns = settings.shift
        self._row_shift = random.integers(0, rows + 1, count)  # a map starts at the vertex: keep it
        self._column_shift = random.integers(-columns, columns + 1, (count, views))

        self._gain = random.lognormal(0, settings.gain, count)
        self._smear = random.uniform(0, settings.smear, count)
        self._threshold = random.uniform(0, settings.threshold, count)
        # Looked up by slice and pixel, so that a hit fluctuates alike in every map that holds it.
        self._fluctuations = random.standard_normal(_FLUCTUATIONS, np.float32)
        self._phase = random.integers(_FLUCTUATIONS, size=count)

    def noise(self) -> tuple[NDArray[np.int64], NDArray[np.float64]]:
        """Hits anywhere in the slices' maps, as positions in the flattened batch and values."""
        hits = self._random.poisson(self._settings.noiseHits * self._count)
        places = self._random.integers(max(1, self._count * math.prod(self._shape)), size=hits)
        return places, self._random.gamma(4, self._settings.noiseValue / 4, hits)

    def apply(
        self, maps: SparseMaps, owners: NDArray[np.int64], noise: tuple[NDArray, ...] | None = None
    ) -> SparseMaps:
        views, rows, columns = self._shape
        area = views * rows * columns
        image = np.repeat(np.arange(len(maps)), maps.sizes)
        owner = owners[image]

        fluctuation = self._fluctuations[(maps.pixels + self._phase[owner]) & _FLUCTUATIONS - 1]
        values = maps.values + self._smear[owner] * np.sqrt(maps.values) * fluctuation
        values *= self._gain[owner]

        line = maps.pixels // columns
        view, column = line // rows, maps.pixels - line * columns
        row, side = line - view * rows + self._row_shift[owner], owner * views + view
        # The mirror lies on the middle column, where the mapper puts the median cell.
        column = np.where(self._mirrored.ravel()[side], columns // 2 * 2 - column, column)
        column = column + self._column_shift.ravel()[side]
        view = view ^ (self._swapped[owner] & (view < 2) & (views > 1))
        inside = (row >= 0) & (row < rows) & (column >= 0) & (column < columns)
        kept = inside & (values > self._threshold[owner])
        places, values = (image * area + (view * rows + row) * columns + column)[kept], values[kept]

        if noise is not None:
            places, values = np.concatenate([places, noise[0]]), np.concatenate([values, noise[1]])
        places, merged = np.unique(places, return_inverse=True)
        values = np.bincount(merged, values)
        if self._whole_numbers:
            values = np.maximum(np.rint(values), 1)
        values = np.clip(values, 0, self._max_pixel).astype(np.float32)
        offsets = np.searchsorted(places, np.arange(len(maps) + 1) * area)
        return SparseMaps(maps.shape, offsets, (places % area).astype(np.int32), values)
