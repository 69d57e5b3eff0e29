"""What each cut keeps."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from tcvn_reco.analysis.brief import Brief
from tcvn_reco.analysis.evaluation.outcomes import Outcomes
from tcvn_reco.analysis.statistics import ratio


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

    def sums(entries: Outcomes) -> np.ndarray:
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


def prong_cut_notes(cuts: Sequence[str], slice_flows: Sequence[list[Kept]]) -> list[str]:
    """A note for each cut that is in none of the flows of slices, since it is one on prongs."""
    applied = {kept.cut for flow in slice_flows for kept in flow}
    return [
        f"The cut {cut} is on prongs, and removes no slice. For that, write any({cut})."
        for cut in cuts
        if applied and cut not in applied
    ]
