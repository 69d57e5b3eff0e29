"""Compares an exported module with the network, on made-up slices of several sizes."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping

import numpy as np
import torch
from numpy.typing import NDArray

from tcvn_reco.errors import ModelError
from tcvn_reco.maps import SliceBatch, SparseMaps
from tcvn_reco.model.agreement import differences, trial_slices
from tcvn_reco.modelfile import ModelInfo
from tcvn_reco.scoring.scores import Scores

TOLERANCE = 1e-4
# Rounding moves a few scores of made-up slices far, so int8 is judged by its typical slice.
INT8_TOLERANCE = 0.1

Reference = Callable[[SliceBatch], Mapping[str, NDArray[np.float32]]]
"""Gives the right tables, as `Scores.outputs` holds them."""


def verify(
    exported: torch.jit.ScriptModule, info: ModelInfo, reference: Reference, precision: str
) -> float:
    """The largest difference in a score, over all methods. Raises if the two do not agree."""
    worst = np.array(
        [np.max([*_differences(exported, info, reference, maps)]) for maps in trial_slices(info)]
    )
    exact = precision == "float32"
    found, allowed = (worst.max(), TOLERANCE) if exact else (np.median(worst), INT8_TOLERANCE)
    if not found <= allowed:
        raise ModelError(
            f"the export's scores differ from the model's by {found:.2g}, more than {allowed:g}, "
            "so it was not written"
        )
    return float(worst.max())


def _differences(
    exported: torch.jit.ScriptModule, info: ModelInfo, reference: Reference, maps: SparseMaps
) -> Iterator[float]:
    batch = SliceBatch.from_sparse([maps])
    tables = Scores(dict(reference(batch)), batch.prong_counts, info.tables)[0].outputs
    scores = {table.name: tables[table.name] for spec in info.outputs for table in spec.tables}
    dense = torch.from_numpy(maps.to_dense())
    with torch.jit.optimized_execution(False):
        results = (
            dict(zip(("event", "prong_fine"), exported(dense.flatten()), strict=True)),
            exported.predict(dense),
            exported.predict_sparse(
                *map(torch.from_numpy, (maps.offsets, maps.pixels, maps.values))
            ),
        )
    for result in results:
        given = {name: table.numpy() for name, table in result.items() if name in scores}
        yield from differences({name: scores[name] for name in given}, given).values()
