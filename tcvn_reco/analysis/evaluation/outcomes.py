"""One output's results beside the truth, for every slice or prong of a sample."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from tcvn_reco.analysis.evaluation.metrics import predictions
from tcvn_reco.analysis.statistics import Floats
from tcvn_reco.classes import Classes
from tcvn_reco.scoring.declaration import OutputSpec
from tcvn_reco.selection import Status, is_scored


@dataclass(frozen=True, eq=False)
class Outcomes:
    """Each array has a row for each entry, a slice or a prong. An unknown number is NaN."""

    spec: OutputSpec
    classes: Classes
    """The output's own. For a number, those of `event` or `prong`, by which it is broken down."""
    status: NDArray[np.integer]
    answer: NDArray[np.floating]
    """(entries, coarse classes), or (entries, 1) for a number."""
    detail: NDArray[np.floating]
    """The fine scores, or the number's stated error."""
    true_class: NDArray[np.int64]
    true_fine_class: NDArray[np.int64]
    true_number: Floats
    slices: NDArray[np.int64]
    """Each entry's slice, counted through all files."""
    weights: Floats
    cuts_passed: NDArray[np.int64]
    true_energy: Floats
    """In GeV."""
    visible_energy: Floats
    """The calorimetric sum."""
    columns: Floats
    """(entries, columns): those that efficiency is drawn against."""

    @staticmethod
    def concatenate(parts: Sequence[Outcomes]) -> Outcomes:
        return parts[0]._with(lambda name: np.concatenate([getattr(part, name) for part in parts]))

    def take(self, which: NDArray) -> Outcomes:
        return self._with(lambda name: getattr(self, name)[which])

    def selected(self, min_score: float | None) -> NDArray[np.bool_]:
        """(entries, classes): where the score is at least `min_score`, or else is the largest."""
        if min_score is None:
            return predictions(self.answer)[:, None] == np.arange(self.answer.shape[1])
        return self.answer.astype(float) >= min_score

    def unscored(self) -> dict[str, int]:
        """How many entries have no answer, by status."""
        codes, counts = np.unique(self.status[~is_scored(self.status)], return_counts=True)
        names = {status.value: status.name.lower() for status in Status}
        return {names.get(c, f"status {c}"): int(n) for c, n in zip(codes, counts, strict=True)}

    def has_entries_of(self, other: Outcomes) -> bool:
        """Whether both are about the same entries, with the same truth."""
        names = ("slices", "true_class", "true_number", "true_energy")
        return self.classes.coarse == other.classes.coarse and all(
            np.array_equal(getattr(self, name), getattr(other, name), equal_nan=True)
            for name in names
        )

    def _with(self, array: Callable[[str], NDArray]) -> Outcomes:
        names = (name for name, value in vars(self).items() if isinstance(value, np.ndarray))
        return replace(self, **{name: array(name) for name in names})  # type: ignore[arg-type]
