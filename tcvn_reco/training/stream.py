"""The order of the examples. Every batch is a function of the seed and the step."""

from __future__ import annotations

from enum import IntEnum
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from tcvn_reco.training.config import Schedule
from tcvn_reco.training.examples import Examples, is_cosmic
from tcvn_reco.training.store import Store
from tcvn_reco.values import offsets_of


class Purpose(IntEnum):
    BLOCKS = 0
    BUFFER = 1
    AUGMENTATION = 2
    DROPOUT = 3
    SEARCH = 4


def generator(seed: int, purpose: Purpose, *place: int) -> np.random.Generator:
    """Random numbers that owe nothing to earlier draws, so a run can start at any step."""
    return np.random.default_rng(np.random.SeedSequence(seed, spawn_key=(purpose, *place)))


class _Buffer(NamedTuple):
    key: tuple[int, int]
    examples: Examples
    order: NDArray[np.int64]


class Shuffle:
    """A new order for each pass, with one buffer of examples in memory.

    The blocks of all files are shuffled and grouped into buffers, and then each buffer's examples.
    Each pass draws its own cosmic slices, as many as `cosmic_fraction` allows.
    """

    def __init__(
        self, store: Store, seed: int, buffer_size: int, cosmic_fraction: float, schedule: Schedule
    ) -> None:
        self._store, self._seed, self._buffer_size = store, seed, buffer_size
        slices, cosmics = np.array([(block.slices, block.cosmics) for block in store.blocks]).T
        present = self.cosmics = int(cosmics.sum())
        if cosmic_fraction < 1:
            allowed = (len(store) - present) * cosmic_fraction / (1 - cosmic_fraction)
            self.cosmics = min(present, int(allowed + 1e-9))
        self.surplus_cosmics = present - self.cosmics
        self._others, self._cosmics = slices - cosmics, cosmics
        self._buffer: _Buffer | None = None
        self._planned = -1
        slices_per_pass = min(len(self), schedule.slicesPerPass or len(self))
        self.batch_size = min(slices_per_pass, schedule.batchSize)
        self.steps_per_pass = slices_per_pass // max(1, self.batch_size)

    def __len__(self) -> int:
        return len(self._store) - self.surplus_cosmics

    def take(self, pass_: int, positions: NDArray[np.int64]) -> Examples:
        """The examples at these ascending positions of a pass."""
        self._plan(pass_)
        buffers = np.searchsorted(self._starts, positions, side="right") - 1
        parts = []
        for index in np.unique(buffers).tolist() or [0]:
            _, examples, order = self._load(pass_, index)
            parts.append(examples.take(order[positions[buffers == index] - self._starts[index]]))
        return Examples.concatenate(parts)

    def _plan(self, pass_: int) -> None:
        if self._planned == pass_:
            return
        random = generator(self._seed, Purpose.BLOCKS, pass_)
        order = random.permutation(len(self._others))
        self._quotas = random.multivariate_hypergeometric(self._cosmics, self.cosmics)
        starts = offsets_of((self._others + self._quotas)[order])
        # Buffers are equally full: a small last one would be poorly mixed.
        size = -(-len(self) // -(-len(self) // self._buffer_size))
        firsts = np.flatnonzero(np.diff(starts[:-1] // size, prepend=-1))
        self._groups, self._starts = np.split(order, firsts[1:]), starts[firsts]
        self._planned = pass_

    def _load(self, pass_: int, index: int) -> _Buffer:
        if self._buffer is None or self._buffer.key != (pass_, index):
            self._buffer = None  # frees it before the next is read
            random, parts = generator(self._seed, Purpose.BUFFER, pass_, index), []
            for block in self._groups[index]:
                examples = self._store.load(self._store.blocks[block])
                cosmic = is_cosmic(examples, self._store.labelling.declaration)
                drawn = random.choice(np.flatnonzero(cosmic), self._quotas[block], replace=False)
                parts.append(examples.take(np.concatenate([np.flatnonzero(~cosmic), drawn])))
            examples = Examples.concatenate(parts)
            self._buffer = _Buffer((pass_, index), examples, random.permutation(len(examples)))
        return self._buffer
