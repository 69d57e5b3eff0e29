"""Random changes to the maps. A slice and its prongs always change together."""

from __future__ import annotations

import math
from collections.abc import Collection
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from tcvn_reco.maps import SliceBatch, SparseMaps
from tcvn_reco.scoring.declaration import Declaration
from tcvn_reco.training.config import Augmentation
from tcvn_reco.training.examples import Examples, is_cosmic

_TABLE_SIZE = 1 << 14


@dataclass(frozen=True)
class Augmenter:
    """Applies a job's augmentation without making any output's truth false.

    A changed gain would blur a number's scale, and a mirror would reverse a direction. So where
    the model has such outputs, half of the slices are spared those changes, and the outputs learn
    from that half alone.

    Attributes:
        settings: The job's `augment` table.
        declaration: The model's, for its outputs and its pixel cap.
        unit: The pixel value that stands for one of the counts in `settings`.
        oriented: The outputs whose truth may change when a map is mirrored, swapped or shifted.
    """

    settings: Augmentation
    declaration: Declaration
    unit: float = 1
    oriented: Collection[str] = ()

    def __call__(self, examples: Examples, random: np.random.Generator) -> Examples:
        settings = self.settings
        withheld = random.random(len(examples)) < settings.withholdProngs
        examples = examples.keep_prongs(~withheld[examples.maps.prong_owners])

        moves = settings.mirrorX or settings.mirrorY or settings.swapViews or any(settings.shift)
        in_place = {*self.oriented} if moves else set()
        numbers = {spec.name for spec in self.declaration.outputs if spec.number}
        fragile = in_place | (numbers if settings.gain or settings.lostHits else set())
        spared = random.random(len(examples)) < 0.5 if fragile else np.zeros(len(examples), bool)

        maps, cosmic = examples.maps, is_cosmic(examples, self.declaration)
        change = _Change(self, maps, cosmic, spared, spared & bool(in_place), random)
        slices = change.apply(maps.slices, np.arange(len(maps)), change.noise())
        prongs = change.apply(maps.prongs, maps.prong_owners)
        changed = replace(examples, maps=SliceBatch(slices, prongs, maps.prong_counts))
        return changed.without_truth(fragile, ~spared)


class _Change:
    """What was drawn for each slice of a batch."""

    def __init__(
        self,
        augmenter: Augmenter,
        maps: SliceBatch,
        cosmic: NDArray[np.bool_],
        calibrated: NDArray[np.bool_],
        in_place: NDArray[np.bool_],
        random: np.random.Generator,
    ) -> None:
        self._settings = settings = augmenter.settings
        self._random, self._max_pixel = random, augmenter.declaration.max_pixel
        self._unit = unit = augmenter.unit
        self._count = count = len(maps)
        self._shape = views, _, _ = maps.shape
        self._whole_numbers = bool((maps.slices.values == np.rint(maps.slices.values)).all())

        mirror_x, mirror_y, swap = (random.random((3, count)) < 0.5) & ~in_place
        self._mirrored = np.zeros((count, views), bool)
        self._mirrored[:, 0] = mirror_x & settings.mirrorX
        # Cosmic rays come from above, so only beam slices are the same upside down or sideways.
        self._mirrored[:, 1:2] = (mirror_y & ~cosmic & settings.mirrorY)[:, None]
        self._swapped = swap & ~cosmic & settings.swapViews
        rows, columns = settings.shift
        self._row_shift = random.integers(0, rows + 1, count)  # a map starts at the vertex: keep it
        self._column_shift = random.integers(-columns, columns + 1, (count, views))
        self._row_shift[in_place] = self._column_shift[in_place] = 0

        self._gain = np.where(calibrated, 1, random.lognormal(0, settings.gain, count))
        self._smear = random.uniform(0, settings.smear, count) * math.sqrt(unit)
        self._threshold = random.uniform(0, settings.threshold, count) * unit
        # Looked up by slice and pixel, so that a hit fluctuates alike in every map that holds it.
        self._fluctuations = random.standard_normal(_TABLE_SIZE, np.float32)
        self._phase = random.integers(_TABLE_SIZE, size=count)
        if settings.lostHits:
            self._lost = random.uniform(0, settings.lostHits, count) * ~calibrated
            self._luck = random.random(_TABLE_SIZE, np.float32)

    def noise(self) -> tuple[NDArray[np.int64], NDArray[np.float64]]:
        """Hits anywhere in the slices' maps, as positions in the flattened batch and values."""
        hits = self._random.poisson(self._settings.noiseHits * self._count)
        places = self._random.integers(max(1, self._count * math.prod(self._shape)), size=hits)
        return places, self._random.gamma(4, self._settings.noiseValue / 4, hits) * self._unit

    def apply(
        self, maps: SparseMaps, owners: NDArray[np.int64], noise: tuple[NDArray, ...] | None = None
    ) -> SparseMaps:
        views, rows, columns = self._shape
        area = views * rows * columns
        image = np.repeat(np.arange(len(maps)), maps.sizes)
        owner = owners[image]

        draw = (maps.pixels + self._phase[owner]) & _TABLE_SIZE - 1
        spread = self._smear[owner] * np.sqrt(np.maximum(maps.values, 0))  # a negative is no hit
        values = (maps.values + spread * self._fluctuations[draw]) * self._gain[owner]

        line = maps.pixels // columns
        view, column = line // rows, maps.pixels - line * columns
        row, side = line - view * rows + self._row_shift[owner], owner * views + view
        # The mirror lies on the middle column, where the mapper puts the median cell.
        column = np.where(self._mirrored.ravel()[side], columns // 2 * 2 - column, column)
        column = column + self._column_shift.ravel()[side]
        view = view ^ (self._swapped[owner] & (view < 2) & (views > 1))
        inside = (row >= 0) & (row < rows) & (column >= 0) & (column < columns)
        kept = inside & (values > self._threshold[owner])
        if self._settings.lostHits:
            kept &= self._luck[draw] >= self._lost[owner]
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
