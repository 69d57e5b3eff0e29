"""Scores for all the slices and prongs that a selection was made from."""

from __future__ import annotations

from collections.abc import Iterable, Mapping

import numpy as np
from numpy.typing import NDArray

from tcvn_reco.scoring.classifier import Classifier
from tcvn_reco.scoring.outputs import OutputSpec
from tcvn_reco.selection import NOT_FILLED, Selection, spread


def score(
    classifier: Classifier, selection: Selection, embeddings: bool = False
) -> dict[str, NDArray[np.float32]]:
    """The tables of `Scores.outputs`, with a row for every slice or prong, scored or not.

    What was left out holds -5, and so does all of an output that was never trained.
    """
    outputs = classifier.predict(selection.batch, embeddings).outputs
    tables = {
        name: spread(outputs[name], selection.prongs if per_prong else selection.slices)
        for name, per_prong, _ in classifier.info.tables
    }
    for spec in classifier.info.outputs:
        for table in () if spec.trained else spec.tables:
            tables[table.name].fill(NOT_FILLED)
    return tables


def as_fields(tables: Mapping[str, NDArray], outputs: Iterable[OutputSpec]) -> dict[str, NDArray]:
    """The outputs' tables as the columns that an output file holds, by field."""
    return {
        name: tables[table] if column is None else tables[table][:, column]
        for spec in outputs
        for name, (table, column) in spec.fields.items()
    }
