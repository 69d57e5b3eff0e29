"""One-dimensional histograms that add up, and the ROOT file that holds them."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from tcvn_reco.framework.errors import LogicError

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


def write_histograms(
    path: Path, histograms: Mapping[str, Histogram], record: Mapping[str, Any], complete: bool
) -> None:
    import uproot

    from tcvn_reco import provenance
    from tcvn_reco.atomic import replacing

    with replacing(path) as temporary, uproot.recreate(temporary) as file:
        for name, histogram in histograms.items():
            file[name] = _as_th1(histogram)
        file[provenance.NAME] = provenance.encode(record, complete=complete, notes=[])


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
