"""What ROOT trees and arrays in memory share: columns of lists, with hits and prongs."""

from __future__ import annotations

from collections.abc import Collection
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tcvn_reco.errors import InputError
from tcvn_reco.io import names
from tcvn_reco.io.reader import Reader
from tcvn_reco.io.renaming import Branches
from tcvn_reco.io.slice_range import SliceRange
from tcvn_reco.maps import as_integers
from tcvn_reco.values import Values, offsets_of, positions_of

_OWNERSHIPS = (names.ASSOCIATIONS, ("prong_hits",), ("hit_prong",))


class NtupleReader(Reader):
    """A record for each entry. However its prongs own their hits, it gives them as pairs."""

    def by_slice(self) -> Reader:
        if not self._is_split():
            return self
        from tcvn_reco.io.split_reader import SplitReader

        return SplitReader(self)

    def statuses(self, listed: bool) -> list[str]:
        """Earlier jobs' columns of slice statuses that hold lists, or those that do not."""
        labels = dict.fromkeys([*self.added_labels, *self.score_labels])
        held = (name for label in labels if (name := f"{label}_status") in self)
        return [
            name for name in held if (self.read(0, 0).values(name).counts is not None) == listed
        ]

    @property
    def prong_list(self) -> str | None:
        """A branch with one value for each prong."""
        own = (self.aliases[name] for name in self._prong_lists)
        return next((name for name in own if name in self.columns), None)

    def count_prongs(self, chunk: SliceRange) -> NDArray[np.int64]:
        if self._prong_lists:
            return chunk.list_lengths(self._prong_lists[0])
        if self._ownership == ("prong_hits",):
            return self._hits_of_prongs(chunk)[0]
        if "nprong" in self:
            return as_integers(chunk.per_slice("nprong"), "nprong")
        return np.zeros(len(chunk), np.int64)

    def column(self, chunk: SliceRange, own_name: str) -> Values:
        if own_name not in self._pairs:
            return super().column(chunk, own_name)
        wants_hits = own_name == self.aliases["assn_hit"]
        if self._ownership == ("prong_hits",):
            prongs, sizes, hits = self._hits_of_prongs(chunk)
            counts = np.diff(offsets_of(sizes)[offsets_of(prongs)])
            return Values(hits if wants_hits else np.repeat(positions_of(prongs), sizes), counts)
        hits = chunk.list_lengths("hit_view")
        prong = as_integers(chunk.numbers("hit_prong", hits), "hit_prong")
        owned = np.flatnonzero(prong >= 0)
        starts = offsets_of(hits)
        counts = np.diff(np.searchsorted(owned, starts))
        data = owned - np.repeat(starts[:-1], counts) if wants_hits else prong[owned]
        return Values(data, counts)

    def _describe(self, branches: Branches, usual: dict[str, str]) -> None:
        """Find the columns, by the user's `branches` and then by the format's `usual` names."""
        self.aliases = usual | {name: name for name in self.columns}
        self._rename(branches)
        scored = (name for name in self.aliases if name.endswith("_prong_status"))
        self._prong_lists = [name for name in (*names.PRONG_LISTS, *scored) if name in self]
        self.has_hits = any(all(name in self for name in hits) for hits in names.HIT_KINDS)

        described = self.description.get("branches", {})
        found = [way for way in _OWNERSHIPS if all(name in self for name in way)]
        self._ownership = max(found, key=lambda way: way[0] in described, default=None)
        self._pairs: Collection[str] = ()
        if self.has_hits and self._ownership not in (None, names.ASSOCIATIONS):
            pairs = {name: f"{name}, from {self._ownership[0]}," for name in names.ASSOCIATIONS}
            self.aliases |= pairs
            self._pairs = list(pairs.values())
        self.lists_prongs = bool(self._prong_lists) or self._ownership == ("prong_hits",)
        self.has_prong_maps = self.has_hits and self._ownership is not None

    def _is_split(self) -> bool:
        """Stored scores tell, whatever a skim has dropped, unless the description does."""
        if "hit_slice" in self._hidden:
            return False
        if self.statuses(listed=True):
            return True
        if not ("hit_slice" in self if self.has_hits else "prong_slice" in self):
            return False
        if "hit_slice" in self.description.get("branches", {}) or not self.statuses(listed=False):
            return True
        self._no_maps = self._no_maps or (
            "its stored scores take each entry as one slice, though it has hit_slice; give "
            "--branch hit_slice=hit_slice to tell its slices apart"
        )
        return False

    def _needed(self) -> Collection[str]:
        """The columns without which the hits cannot be scored."""
        if not self.has_hits:
            return max(names.HIT_KINDS, key=lambda hits: sum(name in self for name in hits))
        if "prong_slice" in self and "hit_slice" not in self:
            return ("hit_slice",)
        if self.has_prong_maps:
            counter = "nprong" if "hit_wire" in self else "prong_energy"  # DUNE ranks no prongs
            return () if self.lists_prongs or "nprong" in self else (counter,)
        # Scores of prongs are no sign of them: a file with none has those too, as empty lists.
        signs = (*names.PRONG_LISTS, "nprong", *names.ASSOCIATIONS)
        found = [name for name in signs if name in self]
        if found == ["nprong"] and self.lists_prongs:  # the counter of those lists
            return ()
        return names.ASSOCIATIONS if found else ()

    def _hits_of_prongs(self, chunk: SliceRange) -> tuple[NDArray, NDArray, NDArray]:
        """The prongs in each entry, the hits in each prong, and the hits' positions."""
        import awkward as ak

        nested: Any = chunk["prong_hits"]
        own = self.aliases["prong_hits"]
        if not isinstance(nested, ak.Array) or nested.ndim != 3:
            raise InputError(f"{own} must hold a list of hits' positions for each prong")
        per_prong = ak.flatten(nested)
        prongs, sizes, hits = (
            ak.to_numpy(each, allow_missing=False)
            for each in (ak.num(nested), ak.num(per_prong), ak.flatten(per_prong))
        )
        if self._prong_lists:
            expected = chunk.list_lengths(self._prong_lists[0])
            if len(wrong := np.flatnonzero(prongs != expected)):
                at = wrong[0]
                raise InputError(
                    f"{self.place(chunk.start + at)}: {own} has {prongs[at]} lists, expected "
                    f"{expected[at]}"
                )
        return prongs, sizes, hits
