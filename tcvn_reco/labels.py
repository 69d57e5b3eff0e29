"""True classes in a model's lists, and mean per-class recall: one rule for training and reports."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from tcvn_reco.classes import NOVA_EVENT, NOVA_PRONG, Classes
from tcvn_reco.io import NO_CLASS, Chunk, Labels, ReadError


def event_labels(chunk: Chunk, classes: Classes, column: str | None = None) -> Labels:
    """From the file's truth, matched by name, or from a column of positions in `classes.fine`."""
    if column:
        return _from_column(chunk, column, len(chunk), classes)
    # DUNE's last class has the code that NOvA gives to cosmic rays.
    renamed = {"cosmic": "other"} if "cosmic" not in classes.fine and "nc" in classes.fine else {}
    return _by_name(chunk.truth.event, NOVA_EVENT, classes, renamed)


def prong_labels(chunk: Chunk, classes: Classes, column: str | None = None) -> Labels:
    """Like `event_labels`, for all prongs."""
    if column:
        chunk.per_prong(column)
        return _from_column(chunk, column, int(chunk.prong_counts.sum()), classes)
    return _by_name(chunk.truth.prongs, NOVA_PRONG, classes, {})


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


def _by_name(labels: Labels, source: Classes, target: Classes, renamed: dict[str, str]) -> Labels:
    """A label whose names the target lacks has no class there."""

    def positions(names: Sequence[str], among: Sequence[str]) -> NDArray[np.int64]:
        names = [renamed.get(name, name) for name in names]
        found = [among.index(name) if name in among else NO_CLASS for name in names]
        return np.array([*found, NO_CLASS])  # the last is what NO_CLASS indexes

    fine = positions(source.fine, target.fine)[labels.fine]
    fine = np.where(fine == NO_CLASS, positions(source.coarse, target.fine)[labels.coarse], fine)
    implied = Labels.from_fine(fine, target).coarse
    coarse = positions(source.coarse, target.coarse)[labels.coarse]
    return Labels(fine, np.where(implied == NO_CLASS, coarse, implied))


def _from_column(chunk: Chunk, name: str, count: int, classes: Classes) -> Labels:
    codes = np.asarray(chunk.flat(name))
    if codes.shape != (count,) or codes.dtype.kind not in "biuf":
        raise ReadError(f"{chunk.reader.path}: the label {name} must be one number each")
    known = np.isin(codes, np.arange(len(classes.fine)))
    return Labels.from_fine(np.where(known, codes.astype(float), NO_CLASS).astype(int), classes)
