"""The slices and prongs that a model is most confidently wrong about."""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from tcvn_reco.analysis.display.slice_view import SliceView
from tcvn_reco.classes import NO_CLASS
from tcvn_reco.scoring.outputs import OutputSpec


class Case(NamedTuple):
    """A slice, or one of its prongs."""

    score: float
    """Of the predicted class."""
    predicted: str
    truth: str | None
    prong: int | None
    view: SliceView


def extended(
    cases: list[Case],
    size: int,
    spec: OutputSpec,
    scores: NDArray[np.floating],
    truth: NDArray[np.int64] | None,
    places: NDArray[np.int64],
    view: Callable[[int], SliceView],
) -> list[Case]:
    """The `size` most confident mistakes among `cases` and a chunk's entries.

    Args:
        cases: Those found so far.
        size: How many to keep.
        spec: The output.
        scores: Its coarse scores for the chunk.
        truth: Each entry's class. With None, the least confident answers are kept.
        places: Each entry's slice in the chunk and, for a prong, its position in that.
        view: Gives a slice of the chunk.
    """
    assert spec.classes
    names, predicted, top = spec.classes.coarse, scores.argmax(1), scores.max(1)
    wanted = np.arange(len(top))
    if truth is not None:
        wanted = wanted[(truth != NO_CLASS) & (predicted != truth)]
    confidence = np.concatenate([[case.score for case in cases], top[wanted]])

    def case(at: int) -> Case:
        true = None if truth is None else names[truth[at]]
        prong = int(places[at, 1]) if spec.per_prong else None
        return Case(float(top[at]), names[predicted[at]], true, prong, view(int(places[at, 0])))

    ranked = np.argsort(confidence if truth is None else -confidence, kind="stable")[:size]
    return [cases[at] if at < len(cases) else case(wanted[at - len(cases)]) for at in ranked]
