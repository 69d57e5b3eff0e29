"""One output's histograms and selected yields in several samples, with paired errors."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array

from tcvn_reco.analysis.brief import Brief
from tcvn_reco.analysis.evaluation.binning import by_class, score_edges
from tcvn_reco.analysis.evaluation.cut_flow import Kept
from tcvn_reco.analysis.evaluation.outcomes import Outcomes
from tcvn_reco.analysis.statistics import Floats, ratio
from tcvn_reco.errors import InputError

ALL = "all"
"""The selection that takes every entry that passes the cuts."""

_BINS = 20

Pairs = tuple[NDArray[np.intp], NDArray[np.intp]]
"""The slices of the first sample, and of another, that are the same."""


@dataclass(frozen=True, eq=False, repr=False)
class Yields(Brief):
    """One sample's sums of weights in some bins or selections, set against the first sample's.

    The errors of `difference` and `ratio` allow for the slices that both samples hold.
    """

    value: Floats
    error: Floats
    difference: Floats
    difference_error: Floats
    ratio: Floats
    ratio_error: Floats

    @classmethod
    def of(cls, ours: csr_array, first: csr_array, pairs: Pairs) -> Yields:
        """From (slices, bins): what each slice adds to each bin, in this sample and the first."""
        (b, bb), (a, aa) = ((each.sum(0), each.power(2).sum(0)) for each in (ours, first))
        ab, r = first[pairs[0]].multiply(ours[pairs[1]]).sum(0), ratio(b, a)
        errors = (np.sqrt((bb - 2 * k * ab + k**2 * aa).clip(0)) for k in (1, r))
        return cls(b, np.sqrt(bb), b - a, next(errors), r, ratio(next(errors), a))


@dataclass(frozen=True, eq=False, repr=False)
class Distribution(Brief):
    """The histogram of one score or number, for each sample."""

    edges: Floats
    samples: dict[str, Yields]
    first_by_class: Floats | None
    """(true classes, bins): the first sample's, if it has truth."""


@dataclass(frozen=True, eq=False, repr=False)
class OutputComparison(Brief):
    """One output of one classifier, across the samples."""

    per: str
    unit: str | None
    """None for an output of classes."""
    classes: tuple[str, ...]
    cut_flow: dict[str, list[Kept]]
    selections: tuple[str, ...]
    """`ALL`, then each class that is selected."""
    selected: dict[str, Yields]
    """For each sample, with a value for each of the `selections`."""
    distributions: dict[str, Distribution]
    """By the name of the class, or of the number."""


@dataclass(frozen=True)
class OutputInSamples:
    """One output's entries that pass the cuts, in each sample."""

    slices: Mapping[str, int]
    """How many each sample has."""
    pairs: Sequence[Pairs]
    entries: Sequence[Outcomes]

    def compared(self, flows: dict[str, list[Kept]], min_score: float | None) -> OutputComparison:
        spec, classes = self.entries[0].spec, self.entries[0].classes.coarse
        if any(
            (each.classes.coarse, each.spec.per) != (classes, spec.per) for each in self.entries
        ):
            raise InputError(f"the samples' scores for {spec.name} have different classes")
        names = classes if spec.classes else (spec.name,)
        has_score = ~np.isnan(np.concatenate([each.answer for each in self.entries])).all(0)
        selectable = has_score & (spec.number is None) & (has_score.all() or min_score is not None)
        chosen = (
            np.insert(each.selected(min_score)[:, selectable], 0, True, 1) for each in self.entries
        )
        return OutputComparison(
            per=spec.per,
            unit=spec.number.unit if spec.number else None,
            classes=classes,
            cut_flow=flows,
            selections=(ALL, *(names[at] for at in np.flatnonzero(selectable))),
            selected=self._yields([np.nonzero(each) for each in chosen], 1 + selectable.sum()),
            distributions={
                names[at]: self._distribution(at) for at in np.flatnonzero(has_score).tolist()
            },
        )

    def _distribution(self, column: int) -> Distribution:
        first, values = self.entries[0], [each.answer[:, column] for each in self.entries]
        edges = score_edges(pooled := np.concatenate(values), _BINS)
        if first.spec.number:
            edges = np.histogram_bin_edges(np.nanquantile(pooled, (0.005, 0.995)), _BINS)
        scored = [np.flatnonzero(~np.isnan(each)) for each in values]
        cells = [
            (rows, edges[1:-1].searchsorted(each[rows], "right"))
            for rows, each in zip(scored, values, strict=True)
        ]
        known, stack = scored[0][first.true_class[scored[0]] >= 0], None
        if len(known):
            columns = first.true_class[known], values[0][known], first.weights[known]
            stack = by_class(*columns, len(first.classes.coarse), edges).values()
        return Distribution(edges, self._yields(cells, _BINS), stack)

    def _yields(self, cells: Sequence[tuple[NDArray, ...]], bins: int) -> dict[str, Yields]:
        """`cells` has, for each sample, some of its entries and the bin that each adds to."""
        tables = [
            csr_array((each.weights[rows], (each.slices[rows], columns)), (count, bins))
            for count, each, (rows, columns) in zip(
                self.slices.values(), self.entries, cells, strict=True
            )
        ]
        return {
            name: Yields.of(table, tables[0], pairs)
            for name, table, pairs in zip(self.slices, tables, self.pairs, strict=True)
        }
