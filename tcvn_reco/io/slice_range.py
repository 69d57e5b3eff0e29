"""A range of a file's slices, as columns that are read when first used and then kept."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from tcvn_reco.detectors.nova import NovaRule
from tcvn_reco.detectors.truth import Truth
from tcvn_reco.errors import SliceError
from tcvn_reco.io.errors import ReadError, reading
from tcvn_reco.io.names import PRONG_LISTS, WINDOW
from tcvn_reco.maps import SliceBatch
from tcvn_reco.scoring import inputs
from tcvn_reco.scoring.declaration import Declaration
from tcvn_reco.selection import Selection
from tcvn_reco.values import Values

if TYPE_CHECKING:
    from tcvn_reco.io.reader import Reader

MAX_PRONGS = 1_000


class Keys(NamedTuple):
    """What identifies a slice. A file without keys gives `event` = entry, and zeros."""

    run: NDArray[np.int64]
    subrun: NDArray[np.int64]
    event: NDArray[np.int64]
    slice: NDArray[np.int64]


@dataclass(frozen=True, eq=False)
class StoredScores:
    """One label's columns by field (`numuid`, `fine_nc`, `status`); prongs are flat."""

    slices: dict[str, NDArray]
    prongs: dict[str, NDArray]


class SliceRange:
    """The slices `start` to `stop` of a reader.

    A column goes by our name, by the file's own, or by an expression over those.
    """

    def __init__(self, reader: Reader, start: int, stop: int) -> None:
        self.reader, self.start, self.stop = reader, start, stop
        self._values: dict[str, Values] = {}
        self._made: dict[object, tuple[SliceBatch, NDArray[np.int32] | None]] = {}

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
        """The run, subrun, event and slice number of each slice."""

        def key(name: str) -> NDArray[np.int64]:
            if name in self:
                return self.numbers(name, None).astype(np.int64)
            entries = np.arange(self.start, self.stop)
            return entries if name == "event" else np.zeros_like(entries)

        return Keys(*map(key, Keys._fields))

    @cached_property
    def prong_counts(self) -> NDArray[np.int64]:
        """Each slice's number of prongs. Only `maps` refuses too many, so a job can skip them."""
        counts = self._stated_prongs
        if self.reader.lists_prongs:
            return counts
        # A bare number with no data behind it must not decide the size of any array.
        return np.where((counts < 0) | (counts > MAX_PRONGS), 0, counts)

    @cached_property
    def prong_energies(self) -> NDArray[np.floating] | None:
        """The energies of all prongs, in GeV; None if the file has none."""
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
        return self.numbers(name, self.prong_counts)

    def per_slice(self, name: str) -> NDArray:
        """A column that must hold one number for each slice."""
        return self.numbers(name, None)

    @cached_property
    def hits(self) -> inputs.Hits:
        """Flat hits and prong-hit associations: the arguments of `make_maps`."""
        self.reader.require_maps()
        with self._placing_errors():
            return inputs.hits_of(self, inputs.usual_input(self.reader).map_rule or NovaRule())

    def maps(self, takes: Declaration | None = None) -> SliceBatch:
        """A map for every slice and prong, blank where there is none: stored, or made from hits.

        Args:
            takes: A model's `info` or `config`, whose rule makes the maps. The default is the
                stored shape, or the rule of the detector whose hits these are.
        """
        return self._maps_and_windows(takes)[0]

    def windows(self, takes: Declaration | None = None) -> NDArray[np.int32] | None:
        """Where each of those maps starts, as from `make_maps`; None if the file does not say."""
        if self.reader.has_hits:
            return self._maps_and_windows(takes)[1]
        if not all(name in self for name in WINDOW):
            return None
        # NOvA stores them unsigned, so a window that starts before cell 0 has wrapped round.
        columns = [self.numbers(name, None).astype(np.int64) for name in WINDOW]
        return np.stack(columns, axis=1).astype(np.int32)

    def select(self, takes: Declaration | None = None) -> Selection:
        """Of those maps, the ones that the model is shown; and every slice's and prong's status."""
        with self._placing_errors():
            return inputs.selection_of(self, takes or inputs.usual_input(self.reader))

    @cached_property
    def truth(self) -> Truth:
        """True classes; all are `NO_CLASS` in a file without truth."""
        with reading(self.reader.path):
            return Truth.of(self)

    def scores(self, label: str) -> StoredScores:
        """What the module `label` of an earlier job wrote."""
        slices, prongs = self.reader.score_fields(label)
        return StoredScores(
            {field: self.flat(f"{label}_{field}") for field in slices},
            {field: self.flat(f"{label}_prong_{field}") for field in prongs},
        )

    def list_lengths(self, name: str) -> NDArray[np.int64]:
        """The length of each slice's list, in a column that must hold lists."""
        counts = self.values(name).counts
        if counts is None:
            own = self.reader.aliases.get(name, name)
            raise ReadError(f"{self.reader.path}: {own} must hold a list for each slice")
        return counts

    def checked_prong_counts(self) -> NDArray[np.int64]:
        """`prong_counts`, if none is beyond the limit."""
        return self.limited(self._stated_prongs, MAX_PRONGS, "prongs")

    @cached_property
    def _stated_prongs(self) -> NDArray[np.int64]:
        with reading(self.reader.path):
            return self.reader.count_prongs(self)

    def _maps_and_windows(self, takes: Declaration | None) -> tuple[SliceBatch, NDArray | None]:
        takes = takes or inputs.usual_input(self.reader)
        key = takes.map_shape, takes.map_rule
        if key not in self._made:
            with self._placing_errors():
                self._made[key] = inputs.maps_of(self, takes)
        return self._made[key]

    @contextmanager
    def _placing_errors(self) -> Iterator[None]:
        with reading(self.reader.path):
            try:
                yield
            except SliceError as error:
                raise self._error(error.position, error.cause) from error

    def numbers(self, name: str, counts: NDArray[np.int64] | None) -> NDArray:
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

    def limited(self, counts: NDArray[np.int64], limit: int, what: str) -> NDArray[np.int64]:
        """`counts`, if no slice has more than `limit` of `what`."""
        outside = np.flatnonzero((counts < 0) | (counts > limit))
        if len(outside):
            raise self._error(outside[0], f"{counts[outside[0]]} {what}; the limit is {limit:,}")
        return counts

    def _error(self, position: int | np.integer, cause: str) -> ReadError:
        return ReadError(f"{self.reader.path}: {self.reader.place(self.start + position)}: {cause}")
