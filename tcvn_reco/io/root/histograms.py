"""Add ROOT histograms and profiles, with their errors and statistics, as hadd does."""

from __future__ import annotations

import struct
from collections.abc import Iterator
from typing import Any

import numpy as np
import uproot
from numpy.typing import NDArray

from tcvn_reco.errors import InputError
from tcvn_reco.io.root.binary import buffers
from tcvn_reco.io.root.binary.buffers import Edit
from tcvn_reco.io.root.binary.keys import Key

Floats = NDArray[np.float64]

_CONTENTS = "contents"
_ARRAYS = ("fSumw2", "fBinEntries", "fBinSumw2")
_BAR_STYLE_BYTES = 4


def narrowed(values: NDArray, dtype: np.dtype) -> NDArray:
    """Sums in the type that they are stored in, which must hold them."""
    if dtype.kind == "i" and len(values) and np.abs(values).max() > np.iinfo(dtype).max:
        raise InputError("the sum overflows its integers")
    return values.astype(dtype)


class HistogramSum:
    """The numbers of a histogram that add up, and where its bytes hold them.

    Args:
        model: The histogram as uproot read it.
        key: Its key.
        data: Its bytes.
    """

    def __init__(self, model: Any, key: Key, data: bytes) -> None:
        self._edges = [_edges(axis) for axis in model.axes]
        self._labels = [_labels(axis) for axis in model.axes]
        self._is_profile = model.has_member("fBinEntries")
        parts = list(_with_bases(model))
        stored = {name: model.member(name) for name in _ARRAYS if model.has_member(name)}
        stored[_CONTENTS] = model.base(uproot.models.TArray.Model_TArray)[0]
        self._dtypes = {name: np.asarray(array).dtype for name, array in stored.items()}
        self._arrays = {name: np.array(array, np.float64) for name, array in stored.items()}
        self._places = {}
        for name, array in stored.items():
            start = buffers.span(array, key.key_length)[0]
            self._places[name] = start, start + 4 + np.asarray(array).nbytes
        self._enclosing = [buffers.span(p, key.key_length)[0] for p in parts if p.num_bytes]
        self._statistics = {n: float(model.member(n)) for p in parts for n in _statistics_of(p)}
        self._statistics_at = list(self._find_statistics(parts, key.key_length, data))
        self._buffer_edits: list[Edit] = []
        waiting = model.member("fBuffer", none_if_missing=True)
        if waiting is not None and len(waiting):
            self._empty_buffer(np.array(waiting, np.float64), model, key.key_length, data)
        if not self._is_profile and not self._statistics["fTsumw"]:
            self._take_statistics_from_bins()

    def add(self, other: HistogramSum) -> None:
        same_edges = all(map(np.array_equal, self._edges, other._edges))
        if not same_edges or self._labels != other._labels:
            raise InputError("its bins differ between the inputs")
        if len(self._arrays.get(self._squares, ())) or len(other._arrays.get(self._squares, ())):
            self._store_squares()
            other._store_squares()
        if (self._arrays.keys(), self._statistics.keys()) != (
            other._arrays.keys(),
            other._statistics.keys(),
        ):
            raise InputError("the inputs hold different versions of its class")
        for name, array in self._arrays.items():
            array += other._arrays[name]
        for name in self._statistics:
            self._statistics[name] += other._statistics[name]
        narrowed(self._arrays[_CONTENTS], self._dtypes[_CONTENTS])

    def edits(self) -> tuple[list[Edit], list[int]]:
        """What makes the first histogram's bytes the sum's, and the objects around those places."""
        edits = list(self._buffer_edits)
        for name, (start, stop) in self._places.items():
            array = narrowed(self._arrays[name], self._dtypes[name])
            edits.append(Edit(start, stop, struct.pack(">i", len(array)) + array.tobytes()))
        for start, names in self._statistics_at:
            packed = self._packed(names)
            edits.append(Edit(start, start + len(packed), packed))
        return sorted(edits), self._enclosing

    @property
    def _squares(self) -> str:
        """The array of squared weights, which is empty while every weight is 1."""
        return "fBinSumw2" if self._is_profile else "fSumw2"

    def _store_squares(self) -> None:
        if self._squares not in self._arrays:
            raise InputError("the inputs hold different versions of its class")
        if not len(self._arrays[self._squares]):
            weights = self._arrays["fBinEntries" if self._is_profile else _CONTENTS]
            self._arrays[self._squares] = np.abs(weights)

    def _packed(self, names: list[str]) -> bytes:
        return np.array([self._statistics[name] for name in names], ">f8").tobytes()

    def _find_statistics(
        self, parts: list[Any], key_length: int, data: bytes
    ) -> Iterator[tuple[int, list[str]]]:
        """TH1 keeps them after its axes, and each derived class as its last plain numbers."""
        for part in parts:
            if not (names := _statistics_of(part)):
                continue
            packed = self._packed(names)
            if "fZaxis" in part.members:
                start = buffers.span(part.member("fZaxis"), key_length)[1] + _BAR_STYLE_BYTES
            elif "fBinEntries" not in part.members:  # Geant4 gives a TH2 no byte count
                start = self._places[_CONTENTS][0] - len(packed)
            elif "fBinSumw2" in part.members:
                start = self._places["fBinSumw2"][0] - len(packed)
            else:
                start = buffers.span(part, key_length)[1] - len(packed)
            if not data.startswith(packed, start):
                raise InputError("its class is of a version that is not known here")
            yield start, names

    def _empty_buffer(self, buffer: Floats, model: Any, key_length: int, data: bytes) -> None:
        """A buffer is a count, negative once the bins have them too, and every fill so far."""
        start = buffers.span(model.member("fFunctions"), key_length)[1]
        if buffers.word(data, start) != len(buffer):
            raise InputError("its class is of a version that is not known here")
        self._buffer_edits = [Edit(start, start + 5 + buffer.nbytes, bytes(5))]
        if any(edges[0] >= edges[-1] for edges in self._edges):
            raise InputError("its range is not fixed yet")
        if buffer[0] > 0:
            width = 1 + len(self._edges) + self._is_profile
            weights, *coordinates = buffer[1 : 1 + width * int(buffer[0])].reshape(-1, width).T
            self._fill(weights, coordinates)

    def _fill(self, weights: Floats, coordinates: list[Floats]) -> None:
        shape = [len(edges) + 1 for edges in self._edges]
        on_axes = zip(self._edges, coordinates, strict=False)  # a profile has one more
        indices = np.array([np.searchsorted(edges, x, side="right") for edges, x in on_axes])
        bins = np.ravel_multi_index(tuple(indices), shape, order="F")
        if (weights != 1).any():
            self._store_squares()
        terms = {_CONTENTS: weights, "fSumw2": weights**2}
        if self._is_profile:
            value = coordinates[-1]
            terms = {_CONTENTS: weights * value, "fSumw2": weights * value**2}
            terms |= {"fBinEntries": weights, "fBinSumw2": weights**2}
        for name, array in self._arrays.items():
            if len(array):
                array += np.bincount(bins, terms[name], len(array))
        inside = ((indices > 0) & (indices < np.array(shape)[:, None] - 1)).all(axis=0)
        self._statistics["fEntries"] += len(weights)
        self._add_moments(weights[inside], weights[inside] ** 2, [x[inside] for x in coordinates])

    def _take_statistics_from_bins(self) -> None:
        """As ROOT does for a histogram whose bins were set and not filled."""
        shape = [len(edges) + 1 for edges in self._edges]
        inside = (slice(1, -1),) * len(shape)
        weights, squares = self._arrays[_CONTENTS], self._arrays["fSumw2"]
        squares = squares if len(squares) else np.abs(weights)
        weights, squares = (a.reshape(shape, order="F")[inside] for a in (weights, squares))
        centres = np.ix_(*((edges[1:] + edges[:-1]) / 2 for edges in self._edges))
        self._statistics |= {name: 0.0 for name in self._statistics if name != "fEntries"}
        self._add_moments(weights, squares, list(centres))

    def _add_moments(self, weights: Floats, squares: Floats, coordinates: list[Floats]) -> None:
        """A name tells its sum: `fTsumwxy` is that of w x y, and `fTsumwx2` that of w x x."""
        by_letter = dict(zip("xyzt", coordinates, strict=False))
        for name in self._statistics.keys() - {"fEntries"}:
            letters = name.removeprefix("fTsumw")
            terms = squares if letters == "2" else weights
            for letter in letters.replace("2", letters[:1]).strip("2"):
                terms = terms * by_letter[letter]
            self._statistics[name] += float(terms.sum())


def _edges(axis: Any) -> Floats:
    uneven = np.array(axis.member("fXbins"), np.float64)
    bounds = axis.member("fXmin"), axis.member("fXmax")
    return uneven if len(uneven) else np.linspace(*bounds, axis.member("fNbins") + 1)


def _labels(axis: Any) -> list[tuple[int, str]]:
    labels = axis.member("fLabels", none_if_missing=True) or ()
    return sorted((label.member("@fUniqueID"), str(label)) for label in labels)


def _statistics_of(part: Any) -> list[str]:
    return [name for name in part.members if name == "fEntries" or name.startswith("fTsumw")]


def _with_bases(model: Any) -> Iterator[Any]:
    yield model
    for base in model.bases:
        yield from _with_bases(base)
