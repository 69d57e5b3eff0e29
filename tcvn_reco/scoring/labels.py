"""The truth of a model's outputs, and mean per-class recall: one rule for training and reports."""

from __future__ import annotations

import numpy as np
from numpy.typing import NDArray

from tcvn_reco.classes import NO_CLASS, NOVA_PRONG, Labels
from tcvn_reco.detectors.truth import TRUE_EVENT, event_truth, prong_truth
from tcvn_reco.io import SliceRange
from tcvn_reco.scoring.outputs import OutputSpec


def truth_of(chunk: SliceRange, spec: OutputSpec) -> Labels | NDArray[np.float64]:
    """An output's truth, for every slice or prong: `classes_of` it, or `numbers_of` it."""
    return classes_of(chunk, spec) if spec.classes else numbers_of(chunk, spec)


def classes_of(chunk: SliceRange, spec: OutputSpec) -> Labels:
    """From the output's own `truth`, or else from the file's standard truth, matched by name."""
    classes = spec.classes
    assert classes is not None
    if spec.truth:
        codes = _column(chunk, spec, spec.truth)
        known = np.isin(codes, np.arange(len(classes.fine)))
        labels = Labels.from_fine(np.where(known, codes, NO_CLASS).astype(np.int64), classes)
    elif spec.per_prong:
        labels = prong_truth(chunk).renamed(NOVA_PRONG, classes)
    else:
        # DUNE's last class has the code that NOvA gives to cosmic rays.
        as_other = "cosmic" not in classes.fine and "nc" in classes.fine
        names = {"cosmic": "other"} if as_other else {}
        labels = event_truth(chunk).renamed(TRUE_EVENT, classes, names)
    applies = _applies(chunk, spec)
    return Labels(*(np.where(applies, each, NO_CLASS) for each in (labels.fine, labels.coarse)))


def numbers_of(chunk: SliceRange, spec: OutputSpec) -> NDArray[np.float64]:
    """NaN where the output does not apply, or has no value that its scale can hold."""
    assert spec.number is not None
    if not spec.truth:
        return np.full(chunk.prong_counts.sum() if spec.per_prong else len(chunk), np.nan)
    values = _column(chunk, spec, spec.truth)
    usable = np.isfinite(values) & ((values > 0) | (not spec.number.logarithmic))
    return np.where(usable & _applies(chunk, spec), values, np.nan)


def recall_counts(
    true: NDArray[np.integer], scores: NDArray, scored: NDArray[np.bool_] | bool = True
) -> NDArray[np.int64]:
    """(2, classes): the entries whose largest score is their true class's, and all entries.

    An entry without a class does not count, and one that was not scored counts as wrong.
    Counts of several chunks add up.
    """
    counted = true != NO_CLASS
    right = counted & scored & (scores.argmax(1) == true)
    return np.stack([np.bincount(true[it], minlength=scores.shape[1]) for it in (right, counted)])


def mean_recall(counts: NDArray) -> float:
    """From `recall_counts`, over the classes that occur; NaN if none does."""
    right, entries = counts[:, counts[1] > 0]
    return float((right / entries).mean()) if len(entries) else float("nan")


def _applies(chunk: SliceRange, spec: OutputSpec) -> NDArray[np.bool_] | bool:
    return np.nan_to_num(_column(chunk, spec, spec.where)) != 0 if spec.where else True


def _column(chunk: SliceRange, spec: OutputSpec, text: str) -> NDArray[np.float64]:
    chunk.reader.require(text)
    values = chunk.per_prong(text) if spec.per_prong else chunk.per_slice(text)
    return np.asarray(values, np.float64)
