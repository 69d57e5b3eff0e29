"""Slices with the truth of each output, chosen as `tcvn run` chooses them."""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from tcvn_reco.classes import NO_CLASS, Labels
from tcvn_reco.io import Reader, ReadError, SliceRange
from tcvn_reco.maps import SliceBatch
from tcvn_reco.scoring.declaration import Declaration, OutputSpec
from tcvn_reco.scoring.labels import truth_of
from tcvn_reco.selection import Selection
from tcvn_reco.values import items_of, offsets_of

Columns = Mapping[str, NDArray]
WEIGHT = "#weight"  # no output can have this name


@dataclass(frozen=True, eq=False)
class Examples:
    """Maps, and columns that stay aligned with them.

    An output's column has its name. For classes it is (entries, 2), fine and coarse, with
    `NO_CLASS` for no truth. For a number it is (entries,), with NaN.
    """

    maps: SliceBatch
    slices: Columns
    prongs: Columns

    @classmethod
    def concatenate(cls, parts: Sequence[Examples]) -> Examples:
        def joined(tables: list[Columns]) -> Columns:
            return {name: np.concatenate([table[name] for table in tables]) for name in tables[0]}

        return cls(
            SliceBatch.concatenate([part.maps for part in parts]),
            joined([part.slices for part in parts]),
            joined([part.prongs for part in parts]),
        )

    def __len__(self) -> int:
        return len(self.maps)

    def take(self, slices: NDArray[np.integer]) -> Examples:
        prongs = items_of(offsets_of(self.maps.prong_counts), slices)
        return Examples(
            self.maps.take(slices), rows(self.slices, slices), rows(self.prongs, prongs)
        )

    def keep_prongs(self, keep: NDArray[np.bool_]) -> Examples:
        return Examples(self.maps.keep_prongs(keep), self.slices, rows(self.prongs, keep))

    def without_truth(self, outputs: Collection[str], slices: NDArray[np.bool_]) -> Examples:
        """The same, with no truth for these outputs in these slices and their prongs."""

        def erased(table: Columns, where: NDArray[np.bool_]) -> Columns:
            return {**table, **{it: _erase(table[it], where) for it in table if it in outputs}}

        prongs = slices[self.maps.prong_owners]
        return Examples(self.maps, erased(self.slices, slices), erased(self.prongs, prongs))

    def truth(self, spec: OutputSpec) -> NDArray:
        return (self.slices if spec.per == "slice" else self.prongs)[spec.name]

    def weights(self, spec: OutputSpec) -> NDArray[np.float64]:
        """For each row of `truth(spec)`. A prong has its slice's weight."""
        weights = self.slices.get(WEIGHT, np.ones(len(self)))
        return weights if spec.per == "slice" else weights[self.maps.prong_owners]


def rows(table: Columns, which: NDArray) -> Columns:
    return {name: column[which] for name, column in table.items()}


def has_truth(column: NDArray) -> NDArray[np.bool_]:
    return (column != NO_CLASS).any(1) if column.ndim == 2 else np.isfinite(column)


def _erase(column: NDArray, where: NDArray[np.bool_]) -> NDArray:
    column = column.copy()
    column[where] = NO_CLASS if column.ndim == 2 else np.nan
    return column


def is_cosmic(examples: Examples, declaration: Declaration) -> NDArray[np.bool_]:
    cosmic = np.array([name == "cosmic" for name in (*declaration.event_classes.fine, "")])
    return cosmic[examples.slices["event"][:, 0]]


@dataclass(frozen=True, eq=False)
class Labelled:
    """A chunk's selection, and columns for all of its slices and prongs."""

    selection: Selection
    slices: Columns
    prongs: Columns
    passed: NDArray[np.bool_]
    """The slices that pass the cut, and whose weight is not zero."""
    known: NDArray[np.bool_]
    """The slices that have the truth of at least one output for slices."""

    def examples(self, wanted: NDArray[np.bool_] | bool = True) -> Examples:
        """The selected slices that are fit to use. A prong without truth stays, as context."""
        batch, slices, prongs = self.selection.batch, self.selection.slices, self.selection.prongs
        selected = Examples(batch, rows(self.slices, slices), rows(self.prongs, prongs))
        return selected.take(np.flatnonzero((self.passed & self.known & wanted)[slices]))


@dataclass(frozen=True)
class Labelling:
    """What training takes from a file: the model's maps and truth, and the job's cut and weight."""

    declaration: Declaration
    cut: str | None = None
    weight: str | None = None

    def check(self, reader: Reader) -> None:
        """Stop with the cause if the file lacks something that `read` needs."""
        outputs = self.declaration.outputs
        texts = [text for spec in outputs for text in (spec.truth, spec.where)]
        for text in filter(None, (self.cut, self.weight, *texts)):
            reader.require(text)
        if not (reader.has_truth or any(spec.truth for spec in outputs if spec.per == "slice")):
            raise ReadError(f"{reader.path}: it holds no truth to train on")

    def read(self, chunk: SliceRange) -> Labelled:
        tables: dict[str, dict[str, NDArray]] = {"slice": {}, "prong": {}}
        for spec in self.declaration.outputs:
            tables[spec.per][spec.name] = _as_column(truth_of(chunk, spec))
        slices = tables["slice"]
        known = np.any([has_truth(column) for column in slices.values()], 0)
        passed = np.ones(len(chunk), bool)
        if self.cut:
            passed = np.nan_to_num(chunk.per_slice(self.cut)) != 0
        if self.weight:
            slices[WEIGHT] = _weights(chunk, self.weight, passed & known)
            passed &= slices[WEIGHT] != 0
        return Labelled(chunk.select(self.declaration), slices, tables["prong"], passed, known)


def _as_column(truth: Labels | NDArray) -> NDArray:
    if isinstance(truth, Labels):
        return np.stack([truth.fine, truth.coarse], 1)
    return truth.astype(np.float64)


def _weights(chunk: SliceRange, text: str, used: NDArray[np.bool_]) -> NDArray[np.float64]:
    weights = chunk.per_slice(text).astype(np.float64)
    for bad in np.flatnonzero(used & ~(np.isfinite(weights) & (weights >= 0)))[:1]:
        raise ReadError(
            f"{chunk.reader.path}: {chunk.reader.place(chunk.start + bad)}: the weight {text} is "
            f"{weights[bad]:g}; a loss needs finite weights that are not negative, so mend it or "
            "leave such slices out with data.cut"
        )
    return weights
