"""Batches as tensors, for one process of a run."""

from __future__ import annotations

import signal
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.utils.data import DataLoader, Dataset

from tcvn_reco.maps import SliceBatch
from tcvn_reco.model import MapTensors
from tcvn_reco.scoring.declaration import Declaration
from tcvn_reco.training.cluster import STOP_SIGNALS
from tcvn_reco.training.config import Machine, Training
from tcvn_reco.training.examples import Examples
from tcvn_reco.training.inputs import Inputs
from tcvn_reco.training.store import Store
from tcvn_reco.training.stream import Purpose, generator


class Batch(NamedTuple):
    """Maps, and by each output's name its truth and its weights, whose mean is about 1."""

    maps: MapTensors
    truth: dict[str, Tensor]
    weights: dict[str, Tensor]

    @classmethod
    def of(cls, examples: Examples, declaration: Declaration, mean_weight: float = 1) -> Batch:
        specs = declaration.outputs
        return cls(
            MapTensors.of(examples.maps),
            {spec.name: torch.tensor(examples.truth(spec)) for spec in specs},
            {
                spec.name: torch.tensor(examples.weights(spec) / mean_weight).float()
                for spec in specs
            },
        )


class Rank(NamedTuple):
    """A process's place among those of a run."""

    number: int = 0
    processes: int = 1


class TrainingBatches(Dataset[Batch]):
    """Item `i` is this process's part of step `i`, counted from the start of the run."""

    def __init__(self, job: Training, inputs: Inputs, rank: Rank) -> None:
        self._job, self._rank = job, rank
        self._shuffle, self._augment = inputs.shuffle, inputs.augment
        self._mean_weight = inputs.train.mean_weight
        self.batch_size, self.steps_per_pass = (
            inputs.shuffle.batch_size,
            inputs.shuffle.steps_per_pass,
        )

    def __len__(self) -> int:
        return self.steps_per_pass * self._job.schedule.passes

    def __getitem__(self, step: int) -> Batch:
        pass_, index = divmod(step, self.steps_per_pass)
        examples = self._shuffle.take(pass_, index * self.batch_size + np.arange(self.batch_size))
        if self._rank.processes > 1:
            examples = examples.take(_dealt(examples.maps, self._rank))
        random = generator(self._job.seed, Purpose.AUGMENTATION, step, self._rank.number)
        return Batch.of(
            self._augment(examples, random), self._augment.declaration, self._mean_weight
        )


def _dealt(maps: SliceBatch, rank: Rank) -> NDArray[np.int64]:
    """A rank's slices. They are dealt by size, back and forth, so that all have equal work."""
    pixels = maps.slices.sizes + np.bincount(maps.prong_owners, maps.prongs.sizes, len(maps))
    turn = np.arange(len(maps)) % (2 * rank.processes)
    takers = np.minimum(turn, 2 * rank.processes - 1 - turn)
    return np.argsort(-pixels, kind="stable")[takers == rank.number]


class PlainBatches(Dataset[Batch]):
    """Every example once, unchanged. All processes have the same number of batches."""

    def __init__(self, store: Store, rank: Rank, batch_size: int = 256) -> None:
        self._store, self._rank, self._size = store, rank, batch_size
        self._mean_weight = store.mean_weight
        self._batches = [
            (block, first) for block in store.blocks for first in range(0, block.slices, batch_size)
        ]

    def __len__(self) -> int:
        return len(self._batches)

    def __getitem__(self, index: int) -> Batch:
        block, first = self._batches[index]
        end = min(first + self._size, block.slices)
        own = np.arange(first + self._rank.number, end, self._rank.processes)
        examples = self._store.load(block).take(own)
        return Batch.of(examples, self._store.labelling.declaration, self._mean_weight)


@contextmanager
def loading(batches: Dataset[Batch], indices: range, machine: Machine) -> Iterator[Iterator[Batch]]:
    """These batches in order, made by `machine.loaders` processes or else by this one.

    A batch system signals every process of a job. Loaders inherit a mask that hides those signals,
    since torch answers a loader's death by raising in the middle of the step.
    """
    pin = machine.device == "cuda"
    loader = DataLoader(batches, None, sampler=indices, num_workers=machine.loaders, pin_memory=pin)
    mask = signal.pthread_sigmask(signal.SIG_BLOCK, STOP_SIGNALS)
    try:
        iterator: Any = iter(loader)
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, mask)
    try:
        yield iterator
    finally:
        if machine.loaders:  # at exit they would be sent SIGTERM, and waited for
            iterator._shutdown_workers()
