"""Batches as tensors, for one process of a run."""

from __future__ import annotations

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.utils.data import Dataset

from tcvn_reco.model import MapTensors
from tcvn_reco.training.augment import augment
from tcvn_reco.training.config import Training
from tcvn_reco.training.examples import Examples
from tcvn_reco.training.store import Store
from tcvn_reco.training.stream import Purpose, Shuffle, generator


class Batch(NamedTuple):
    maps: MapTensors
    event: Tensor
    """(2, slices): the fine classes, and the coarse ones."""
    prongs: Tensor

    @classmethod
    def of(cls, examples: Examples) -> Batch:
        labels = (np.stack([each.fine, each.coarse]) for each in (examples.event, examples.prongs))
        return cls(MapTensors.of(examples.maps), *map(torch.from_numpy, labels))

    def labels(self, head: str) -> Tensor:
        return self.event if head == "event" else self.prongs


@dataclass(frozen=True)
class Share:
    """A process's place among those of a run."""

    rank: int = 0
    processes: int = 1


class TrainingBatches(Dataset[Batch]):
    """Item `i` is this process's part of step `i`, counted from the start of the run."""

    def __init__(self, store: Store, job: Training, max_pixel: float | None) -> None:
        self._layout, self._job, self._max_pixel = store.layout, job, max_pixel
        self.share = Share()
        self.shuffle = Shuffle(store, job.seed, job.data.shuffleBuffer, job.data.cosmicFraction)
        slices = min(len(self.shuffle), job.schedule.slicesPerPass or len(self.shuffle))
        self.batch_size = min(slices, job.schedule.batchSize)
        self.steps_per_pass = slices // max(1, self.batch_size)

    def __len__(self) -> int:
        return self.steps_per_pass * self._job.schedule.passes

    def __getitem__(self, step: int) -> Batch:
        pass_, index = divmod(step, self.steps_per_pass)
        own = np.arange(self.share.rank, self.batch_size, self.share.processes)
        examples = self.shuffle.take(pass_, index * self.batch_size + own)
        random = generator(self._job.seed, Purpose.AUGMENTATION, step, self.share.rank)
        is_cosmic = self._layout.is_cosmic(examples.event)
        return Batch.of(augment(examples, is_cosmic, self._job.augment, self._max_pixel, random))


class PlainBatches(Dataset[Batch]):
    """Every example once, unchanged. All processes have the same number of batches."""

    def __init__(self, store: Store, share: Share, batch_size: int) -> None:
        self._store, self._share, self._size = store, share, batch_size
        self._batches = [
            (block, first) for block in store.blocks for first in range(0, block.slices, batch_size)
        ]

    def __len__(self) -> int:
        return len(self._batches)

    def __getitem__(self, index: int) -> Batch:
        block, first = self._batches[index]
        end = min(first + self._size, block.slices)
        own = np.arange(first + self._share.rank, end, self._share.processes)
        return Batch.of(self._store.load(block).take(own))
