"""What a `Classifier` returns."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray

from tcvn_reco.scoring.outputs import Table

Floats = NDArray[np.float32]


@dataclass(frozen=True, eq=False)
class Scores:
    """A model's results, with classes in the order of `Classifier.info`.

    For a batch, an array for slices has a row for each, and one for prongs holds all prongs,
    slice after slice. `scores[i]` then gives one slice's.

    Attributes:
        outputs: Every array, by name. An output of classes gives `NAME`, its coarse classes'
            probabilities, and `NAME_fine`. A number gives `NAME` and `NAME_error`.
        prong_counts: The prongs in each slice.
    """

    outputs: dict[str, Floats]
    prong_counts: NDArray[np.int64]
    tables: Sequence[Table] = field(repr=False)

    @classmethod
    def of(cls, tables: Sequence[Table], arrays: Sequence[Floats], counts: NDArray) -> Scores:
        """From an engine's arrays, which are in the order of `tables`."""
        pairs = zip(tables, arrays, strict=True)
        named = {
            table.name: array.reshape(-1) if table.is_number else array for table, array in pairs
        }
        return cls(named, counts, tables)

    @classmethod
    def concatenate(cls, parts: Sequence[Scores]) -> Scores:
        """The scores of several batches, as one."""
        tables = parts[0].tables
        arrays = [np.concatenate([part.outputs[each.name] for part in parts]) for each in tables]
        return cls.of(tables, arrays, np.concatenate([part.prong_counts for part in parts]))

    @property
    def event(self) -> Floats:
        """The event's coarse classes. For NOvA: νμ CC, νe CC, NC, cosmic."""
        return self.outputs["event"]

    @property
    def event_fine(self) -> Floats:
        """The event's fine classes."""
        return self.outputs["event_fine"]

    @property
    def prongs(self) -> Floats:
        """The prongs' fine classes."""
        return self.outputs["prong_fine"]

    @property
    def prongs_coarse(self) -> Floats:
        """For NOvA: e, μ, p, γ, π±. They sum to 1, so they assume one of the five."""
        return self.outputs["prong"]

    @property
    def event_embedding(self) -> Floats:
        """The encoder's output for the slice. It has no columns unless it was asked for."""
        return self.outputs["event_embedding"]

    @property
    def prong_embeddings(self) -> Floats:
        """The same for each prong."""
        return self.outputs["prong_embeddings"]

    def __getitem__(self, index: int) -> Scores:
        if self.event.ndim == 1:
            raise TypeError("these are already the scores of one slice")
        count = self.prong_counts[index]
        first = self.prong_counts[:index].sum() if index else 0
        prongs = slice(first, first + count)
        outputs = {
            name: self.outputs[name][prongs if per_prong else index]
            for name, per_prong, _ in self.tables
        }
        return Scores(outputs, np.array([count]), self.tables)
