"""What each cut keeps."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from tcvn_reco.analysis.brief import Brief
from tcvn_reco.analysis.evaluation.outcomes import Outcomes
from tcvn_reco.analysis.statistics import Floats, ratio


@dataclass(frozen=True, repr=False)
class Kept(Brief):
    """The entries that pass a cut and all those before it."""

    cut: str | None
    """None for the start, before any cut."""
    entries: int
    total: float
    """The sum of their weights."""
    total_error: float
    by_class: dict[str, float]
    """The same for each true class."""
    efficiency: dict[str, float]
    """Each class's share of its weight at the start; NaN in a file that a filter has thinned."""


def cut_flow(outcomes: Outcomes, cuts: Mapping[int, str], is_filtered: bool) -> list[Kept]:
    """A row for the start, and one for each of the `cuts`, which go by their place among all."""
    classes = outcomes.classes.coarse

    def sums(entries: Outcomes) -> Floats:
        return np.bincount(entries.true_class + 1, entries.weights, len(classes) + 1)[1:]

    start = np.full(len(classes), np.nan) if is_filtered else sums(outcomes)
    rows = []
    for place, cut in [(-1, None), *cuts.items()]:
        kept = outcomes.take(outcomes.cuts_passed > place)
        by_slice = np.bincount(kept.slices, kept.weights)
        rows.append(
            Kept(
                cut=cut,
                entries=len(kept.weights),
                total=float(by_slice.sum()),
                total_error=float(np.sqrt(by_slice @ by_slice)),
                by_class=dict(zip(classes, sums(kept).tolist(), strict=True)),
                efficiency=dict(zip(classes, ratio(sums(kept), start).tolist(), strict=True)),
            )
        )
    return rows
