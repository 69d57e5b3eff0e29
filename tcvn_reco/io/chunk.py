"""A range of a file's slices, as columns that are read when first used and then kept."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from tcvn_reco.errors import InputError
from tcvn_reco.io import truth
from tcvn_reco.io.errors import ReadError, reading
from tcvn_reco.io.names import HITS, PRONG_LISTS, WINDOW
from tcvn_reco.io.truth import Labels, Truth
from tcvn_reco.maps import NOVA_SHAPE, MapShape, SliceBatch
from tcvn_reco.selection import MAX_SCORED_PRONGS, NOT_FILLED, Selection, select
from tcvn_reco.values import Values

if TYPE_CHECKING:
    from tcvn_reco.io.reader import Reader

MAX_HITS = 1_000_000
MAX_PRONGS = 1_000
MAX_ASSOCIATIONS = 10_000_000


class Keys(NamedTuple):
    """What identifies a slice. A file without keys gives `event` = entry, and zeros."""

    run: NDArray[np.int64]
    subrun: NDArray[np.int64]
    event: NDArray[np.int64]
    slice: NDArray[np.int64]


class Hits(NamedTuple):
    """Flat hits and prong-hit associations: the arguments of `make_maps`."""

    hit_counts: NDArray[np.int64]
    plane: NDArray
    cell: NDArray
    view: NDArray
    energy: NDArray
    prong_counts: NDArray[np.int64]
    assn_counts: NDArray[np.int64]
    assn_prong: NDArray
    assn_hit: NDArray


@dataclass(frozen=True, eq=False)
class StoredScores:
    """One label's columns by field (`numuid`, `fine_nc`, `status`); prongs are flat."""

    slices: dict[str, NDArray]
    prongs: dict[str, NDArray]


class Chunk:
    """Entries `start` to `stop` of a reader.

    A column goes by our name, by the file's own, or by an expression over those.
    """

    def __init__(self, reader: Reader, start: int, stop: int) -> None:
        self.reader, self.start, self.stop = reader, start, stop
        self._values: dict[str, Values] = {}
        self._made: dict[MapShape, tuple[SliceBatch, NDArray[np.int32]]] = {}

    def __len__(self) -> int:
        return self.stop - self.start

    def __contains__(self, name: str) -> bool:
        return name in self.reader

    def __getitem__(self, name: str) -> Any:
        """A numpy array for a column with a value a slice; an awkward array for lists."""
        return self.values(name).to_array()

    def flat(self, name: str) -> NDArray:
        """A column as a numpy array, with the slices' lists joined."""
        return self.values(name).data

    def get(self, name: str) -> NDArray | None:
        """Like `flat`, but None if the file lacks the column."""
        return self.flat(name) if name in self else None

    def values(self, name: str) -> Values:
        """A column as flat data, with the lengths of the slices' lists if it holds any."""
        if name in self:
            return self.own_values(self.reader.own_name(name))
        if name not in self._values:
            with reading(self.reader.path):
                self._values[name] = self.reader.expression(name).evaluate(self.values, len(self))
        return self._values[name]

    def own_values(self, own: str) -> Values:
        """Like `values`, but a name that the user mapped to another column is not followed."""
        if own not in self._values:
            with reading(self.reader.path):
                self._values[own] = self.reader.column(self, own)
        return self._values[own]

    @cached_property
    def keys(self) -> Keys:
        def key(name: str) -> NDArray[np.int64]:
            if name in self:
                return self._numbers(name, None).astype(np.int64)
            entries = np.arange(self.start, self.stop)
            return entries if name == "event" else np.zeros_like(entries)

        return Keys(*map(key, Keys._fields))

    @cached_property
    def prong_counts(self) -> NDArray[np.int64]:
        """A slice beyond the limit is refused only by `maps`, so that a job can skip it."""
        counts = self._stated_prongs
        if self.reader.lists_prongs:
            return counts
        # A bare number with no data behind it must not decide the size of any array.
        return np.where((counts < 0) | (counts > MAX_PRONGS), 0, counts)

    @cached_property
    def prong_energies(self) -> NDArray[np.floating] | None:
        """In GeV, flat; None if the file has none."""
        energies = self.per_prong("prong_energy")
        if energies is not None and not np.isfinite(energies).all():
            prong = np.flatnonzero(~np.isfinite(energies))[0]
            entry = np.searchsorted(np.cumsum(self.prong_counts), prong, side="right")
            raise self._error(entry, f"a prong's energy is {energies[prong]}")
        return energies

    def per_prong(self, name: str) -> NDArray | None:
        """A number for each prong, or None if `name` is a plain name that the file lacks.

        A column with one number for each slice gives that to all the slice's prongs.
        """
        if name.isidentifier() and name not in self:
            return None
        if self.values(name).counts is None and name not in PRONG_LISTS:
            return np.repeat(self.per_slice(name), self.prong_counts)
        return self._numbers(name, self.prong_counts)

    def per_slice(self, name: str) -> NDArray:
        """A column that must hold one number for each slice."""
        return self._numbers(name, None)

    @cached_property
    def hits(self) -> Hits:
        self.reader.require_maps()
        self._limited(self._stated_prongs, MAX_PRONGS, "prongs")
        hit_counts = self._limited(self.list_lengths(HITS[0]), MAX_HITS, "hits")
        columns = [self._numbers(name, hit_counts) for name in HITS]
        if self.reader.has_prong_maps:
            counts = self.list_lengths("assn_prong")
            self._limited(counts, MAX_ASSOCIATIONS, "associations")
            prong, hit = self._numbers("assn_prong", counts), self._numbers("assn_hit", counts)
        else:
            counts, prong, hit = np.zeros_like(hit_counts), np.empty(0, int), np.empty(0, int)
        plane, cell, view, energy = columns
        return Hits(hit_counts, plane, cell, view, energy, self.prong_counts, counts, prong, hit)

    def maps(self, shape: MapShape | None = None) -> SliceBatch:
        """A map for every slice and prong, blank where there is none: stored, or made from hits.

        `shape` is the one needed. The default is the stored shape, or NOvA's for hits.
        """
        self.reader.require_maps(shape)
        return self._make_maps(shape)[0] if self.reader.has_hits else self._stored_maps

    def windows(self, shape: MapShape | None = None) -> NDArray[np.int32] | None:
        """Each map's first plane, and first cell in views 0 and 1; None if the file lacks them."""
        if self.reader.has_hits:
            return self._make_maps(shape)[1]
        if not all(name in self for name in WINDOW):
            return None
        # NOvA stores them unsigned, so a window that starts before cell 0 has wrapped round.
        columns = [self._numbers(name, None).astype(np.int64) for name in WINDOW]
        return np.stack(columns, axis=1).astype(np.int32)

    def select(
        self, shape: MapShape | None = None, max_prongs: int = MAX_SCORED_PRONGS
    ) -> Selection:
        """The maps that are scored or trained on, and every slice's and prong's status."""
        return select(
            self.maps(shape),
            self.prong_energies,
            max_prongs=max_prongs,
            has_prong_maps=self.reader.has_prong_maps,
        )

    @cached_property
    def truth(self) -> Truth:
        """True classes; all are `NO_CLASS` in a file without truth."""
        with reading(self.reader.path):
            return truth.with_cosmic_prongs(
                self._event_labels(), self._prong_labels(), self.prong_counts
            )

    def scores(self, label: str) -> StoredScores:
        """What the module `label` of an earlier job wrote."""
        slices, prongs = self.reader.score_fields(label)
        return StoredScores(
            {field: self.flat(f"{label}_{field}") for field in slices},
            {field: self.flat(f"{label}_prong_{field}") for field in prongs},
        )

    def list_lengths(self, name: str) -> NDArray[np.int64]:
        counts = self.values(name).counts
        if counts is None:
            own = self.reader.aliases.get(name, name)
            raise ReadError(f"{self.reader.path}: {own} must hold a list for each slice")
        return counts

    def _event_labels(self) -> Labels:
        if "true_event_target" in self:
            return truth.from_event_target(self.flat("true_event_target"))
        labels, open_ = Labels.unknown(len(self)), np.ones(len(self), bool)
        if "true_interaction" in self:
            codes = self.flat("true_interaction")
            labels, open_ = truth.from_interaction(codes), codes < 0
        if "true_pdg" in self and "true_iscc" in self:
            pdg = self._numbers("true_pdg", None)
            if "true_ncosmic" in self:
                pdg = np.where((np.abs(pdg) < 12) & (self.flat("true_ncosmic") > 0), 0, pdg)
            neutrino = truth.from_neutrino(pdg, self.flat("true_iscc"), self.get("true_mode"))
            labels = labels.otherwise(neutrino, open_)
        return labels

    def _prong_labels(self) -> Labels:
        if (targets := self.per_prong("prong_true_target")) is not None:
            return truth.from_prong_target(targets)
        labels = Labels.unknown(int(self.prong_counts.sum()))
        if (pdg := self.per_prong("prong_true_pdg")) is not None:
            labels = truth.from_particle(pdg, self.per_prong("prong_true_mother_pdg"))
        if (codes := self.per_prong("prong_true_label3d")) is not None:
            no_row = np.ones(len(codes), bool) if pdg is None else pdg == NOT_FILLED
            labels = labels.otherwise(truth.from_label3d(codes), no_row)
        return labels

    @cached_property
    def _stated_prongs(self) -> NDArray[np.int64]:
        with reading(self.reader.path):
            return self.reader.count_prongs(self)

    @cached_property
    def _stored_maps(self) -> SliceBatch:
        self._limited(self._stated_prongs, MAX_PRONGS, "prongs")
        with reading(self.reader.path):
            return self.reader.stored_maps(self)

    def _make_maps(self, shape: MapShape | None) -> tuple[SliceBatch, NDArray[np.int32]]:
        from tcvn_reco.pixelmap import make_maps

        shape = shape or NOVA_SHAPE
        if shape not in self._made:
            try:
                self._made[shape] = make_maps(**self.hits._asdict(), shape=shape)
            except InputError as error:
                # The mapper counts slices from the start of what it was given.
                where, _, cause = str(error).partition(": ")
                position = where.removeprefix("slice ")
                if position.isdecimal():
                    raise self._error(int(position), cause) from error
                raise ReadError(f"{self.reader.path}: {error}") from error
        return self._made[shape]

    def _numbers(self, name: str, counts: NDArray[np.int64] | None) -> NDArray:
        """A column that must hold plain numbers: one a slice, or `counts` of them."""
        values, own = self.values(name), self.reader.aliases.get(name, name)
        plain = isinstance(values.data, np.ndarray) and values.data.dtype.kind in "biuf"
        if not plain or values.data.ndim != 1 or (counts is None) != (values.counts is None):
            expected = "one number" if counts is None else "a list of numbers"
            raise ReadError(f"{self.reader.path}: {own} must hold {expected} for each slice")
        if counts is not None and values.counts is not None and (values.counts != counts).any():
            at = np.flatnonzero(values.counts != counts)[0]
            raise self._error(at, f"{own} has {values.counts[at]} values, expected {counts[at]}")
        return values.data

    def _limited(self, counts: NDArray[np.int64], limit: int, what: str) -> NDArray[np.int64]:
        outside = np.flatnonzero((counts < 0) | (counts > limit))
        if len(outside):
            raise self._error(outside[0], f"{counts[outside[0]]} {what}; the limit is {limit:,}")
        return counts

    def _error(self, position: int | np.integer, cause: str) -> ReadError:
        return ReadError(f"{self.reader.path}: {self.reader.place(self.start + position)}: {cause}")
