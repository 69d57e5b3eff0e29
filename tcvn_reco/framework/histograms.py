"""One-dimensional histograms that add up, and the ROOT file that holds them."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from tcvn_reco.errors import Error
from tcvn_reco.framework.errors import LogicError
from tcvn_reco.framework.file_names import partial_name
from tcvn_reco.framework.inputs import Input
from tcvn_reco.storage import atomic, exposure, provenance
from tcvn_reco.storage.lineage import refuse_repeats
from tcvn_reco.storage.written import Written

Floats = NDArray[np.float64]


@dataclass(eq=False)
class Histogram:
    """Bins hold their lower edge, and the last holds its upper edge too, as in numpy."""

    title: str
    edges: Floats
    sums: Floats
    """Rows of weights and of squared weights, each with underflow first and overflow last."""
    entries: int = 0

    @classmethod
    def empty(cls, title: str, edges: ArrayLike) -> Histogram:
        edges = np.array(edges, np.float64)
        if edges.ndim != 1 or len(edges) < 2 or not (np.diff(edges) > 0).all():
            raise LogicError("a histogram needs two or more ascending bin edges")
        return cls(title, edges, np.zeros((2, len(edges) + 1)))

    def of(self, values: Floats, weights: Floats | None) -> Histogram:
        """A histogram with the same bins that holds just these values."""
        bins = np.searchsorted(self.edges, values, side="right") - (values == self.edges[-1])
        weights = np.ones(len(values)) if weights is None else weights
        sums = [np.bincount(bins, w, len(self.edges) + 1) for w in (weights, weights**2)]
        return replace(self, sums=np.array(sums), entries=len(values))

    def add(self, other: Histogram) -> None:
        self.sums += other.sums
        self.entries += other.entries

    def clear(self) -> None:
        self.sums[:], self.entries = 0, 0


class HistogramFile:
    """The histograms of all modules and the inputs' exposure, opened and closed like an output."""

    def __init__(self, histograms: Mapping[str, Histogram]) -> None:
        self._histograms = histograms

    def open(self, path: Path, inputs: Sequence[Input], *_: object) -> None:
        """Start afresh. What would stop `close` is refused now, not after the last record."""
        refuse_repeats(inputs, Error)
        atomic.discard(atomic.temporary_beside(path))
        self._path, self._inputs = path, inputs
        self.discard()

    def close(self, record: Mapping[str, Any], complete: bool) -> Written:
        """Write the file, with `.partial` appended to its name unless it is `complete`."""
        import uproot

        path = self._path if complete else partial_name(self._path)
        reads = [each["read"] for each in record["history"][-1]["inputs"]]
        used, cut = exposure.sources_of(list(zip(self._inputs, reads, strict=True)))
        totals, left_out = exposure.summed(used, whole=not cut)
        notes = exposure.notes_on(used, cut, left_out)
        with (
            atomic.replacing(path) as temporary,
            temporary.open("r+b") as stream,  # uproot would take some names for URLs
            uproot.recreate(stream, compression=uproot.ZLIB(1)) as file,
        ):
            file.update(exposure.as_histograms(totals))
            file.update({name: _as_th1(histogram) for name, histogram in self._histograms.items()})
            file[provenance.NAME] = provenance.encode(record, complete=complete, notes=notes)
        return Written(path, None, notes)

    def discard(self) -> None:
        """Empty the histograms."""
        for histogram in self._histograms.values():
            histogram.clear()


def _as_th1(histogram: Histogram) -> Any:
    from uproot.writing.identify import to_TAxis, to_TH1x

    edges, (weights, squares) = histogram.edges, histogram.sums
    inside, centres = weights[1:-1], (edges[1:] + edges[:-1]) / 2
    return to_TH1x(
        fName=None,
        fTitle=histogram.title,
        data=weights,
        fEntries=float(histogram.entries),
        fTsumw=inside.sum(),
        fTsumw2=squares[1:-1].sum(),
        fTsumwx=inside @ centres,
        fTsumwx2=inside @ centres**2,
        fSumw2=squares,
        fXaxis=to_TAxis("xaxis", "", len(inside), edges[0], edges[-1], fXbins=edges),
    )
