"""Slices with their true classes, chosen as the producer chooses them."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from tcvn_reco.classes import NOVA_EVENT, NOVA_PRONG, Classes
from tcvn_reco.io import NO_CLASS, Chunk, Labels, Reader, ReadError
from tcvn_reco.labels import event_labels, prong_labels
from tcvn_reco.maps import MapShape, SliceBatch, items_of, offsets_of
from tcvn_reco.selection import MAX_SCORED_PRONGS, Selection


@dataclass(frozen=True, eq=False)
class Examples:
    maps: SliceBatch
    event: Labels
    prongs: Labels

    @classmethod
    def concatenate(cls, parts: Sequence[Examples]) -> Examples:
        def joined(labels: list[Labels]) -> Labels:
            return Labels(*np.hstack([(each.fine, each.coarse) for each in labels]))

        return cls(
            SliceBatch.concatenate([part.maps for part in parts]),
            joined([part.event for part in parts]),
            joined([part.prongs for part in parts]),
        )

    def __len__(self) -> int:
        return len(self.maps)

    def take(self, slices: NDArray[np.integer]) -> Examples:
        prongs = items_of(offsets_of(self.maps.prong_counts), slices)
        return Examples(self.maps.take(slices), self.event[slices], self.prongs[prongs])

    def keep_prongs(self, keep: NDArray[np.bool_]) -> Examples:
        return Examples(self.maps.keep_prongs(keep), self.event, self.prongs[keep])


def has_class(labels: Labels) -> NDArray[np.bool_]:
    return (labels.fine != NO_CLASS) | (labels.coarse != NO_CLASS)


@dataclass(frozen=True, eq=False)
class Labelled:
    """A chunk's selection, and the labels of all its slices and prongs."""

    selection: Selection
    event: Labels
    prongs: Labels

    def examples(self, wanted: NDArray[np.bool_] | bool = True) -> Examples:
        """The selected slices that have a class. A prong without one stays, as context."""
        slices, prongs = self.selection.slices, self.selection.prongs
        selected = Examples(self.selection.batch, self.event[slices], self.prongs[prongs])
        return selected.take(np.flatnonzero((has_class(self.event) & wanted)[slices]))


@dataclass(frozen=True)
class Layout:
    """The maps and labels that a model takes from a file."""

    map_shape: MapShape | None = None
    event_classes: Classes = NOVA_EVENT
    prong_classes: Classes = NOVA_PRONG
    max_prongs: int = MAX_SCORED_PRONGS
    event_label: str | None = None
    prong_label: str | None = None

    def check(self, reader: Reader) -> None:
        reader.require_maps(self.map_shape)
        for column in filter(None, (self.event_label, self.prong_label)):
            reader.own_name(column)
        if not (reader.has_truth or self.event_label):
            raise ReadError(f"{reader.path}: it holds no truth to train on")

    def read(self, chunk: Chunk) -> Labelled:
        event = event_labels(chunk, self.event_classes, self.event_label)
        prongs = prong_labels(chunk, self.prong_classes, self.prong_label)
        return Labelled(chunk.select(self.map_shape, self.max_prongs), event, prongs)

    def is_cosmic(self, event: Labels) -> NDArray[np.bool_]:
        return np.array([name == "cosmic" for name in (*self.event_classes.fine, "")])[event.fine]
