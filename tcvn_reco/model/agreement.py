"""Checks that another form of a network computes what its module does."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING

import numpy as np
import torch
from numpy.typing import NDArray

from tcvn_reco.errors import InputError, ModelError
from tcvn_reco.maps import SliceBatch, SparseMaps
from tcvn_reco.model.inputs import MapTensors
from tcvn_reco.modelfile import ModelFile
from tcvn_reco.scoring.declaration import Declaration
from tcvn_reco.scoring.scores import Scores

if TYPE_CHECKING:
    from tcvn_reco.model.network import TransformerCVN

_TOLERANCE = 1e-3
# For each slice, the hits in each view of its own map, then of each prong's.
_HITS = ([0], [1], [60], [0, 20], [40, 0], [30, 20, 1], [200, 90, 0, 50, 7], [120, *range(20)])


def trial_slices(takes: Declaration) -> Iterator[SparseMaps]:
    """Made-up slices of several sizes: tracks that wander down the map and wrap round its edges."""
    random = np.random.default_rng(0)
    views, rows, columns = takes.map_shape
    largest = takes.pixel_spread.high if takes.pixel_spread else 100
    for hits in _HITS:
        image = np.repeat(np.arange(len(hits) * views), np.repeat(hits, views))
        row = random.integers(0, 2, len(image)).cumsum() % rows
        column = random.integers(-1, 2, len(image)).cumsum() % columns
        places = np.unique(np.stack([image // views, image % views, row, column], 1), axis=0)
        values = random.uniform(0, min(largest, takes.max_pixel or largest), len(places))
        yield SparseMaps.from_coordinates(places, values, len(hits), takes.map_shape)


def module_tables(module: TransformerCVN, batch: SliceBatch) -> dict[str, NDArray[np.float32]]:
    """What the module gives in eval mode, in float32 on the CPU. It is left as it was."""
    for spec in module.config.outputs:
        if not hasattr(head := module.head(spec.name), "tables"):
            raise ModelError(
                f"{spec.name}_head was replaced by a {type(head).__name__}, which does not say "
                "what its results are; change the model's classes or `outputs` instead"
            )
    state = {key: it.to("cpu", torch.float32) for key, it in module.state_dict().items()}
    modes = {part: part.training for part in module.modules()}
    try:
        with torch.no_grad(), torch.autocast("cpu", enabled=False):
            output = torch.func.functional_call(module.eval(), state, (MapTensors.of(batch),))
            return {name: table.numpy() for name, table in module.tables(output).items()}
    finally:
        for part, training in modes.items():
            part.training = training


def differences(ours: Mapping[str, NDArray], theirs: Mapping[str, NDArray]) -> dict[str, float]:
    """The largest difference in each table, relative to its largest value if that is over 1."""
    return {
        name: float(np.abs(table - theirs[name]).max(initial=0) / np.abs(table).max(initial=1))
        for name, table in ours.items()
    }


def require_agreement(module: TransformerCVN, file: ModelFile) -> None:
    for maps in trial_slices(file.info):
        batch = SliceBatch.from_sparse([maps])
        try:
            arrays = file.engine.predict_sparse(batch, True)
        except InputError as error:
            raise ModelError(f"the engine cannot run the model: {error}") from None
        engine = Scores.of(file.info.tables, arrays, batch.prong_counts).outputs
        for name, difference in differences(module_tables(module, batch), engine).items():
            if not difference <= _TOLERANCE:
                raise ModelError(
                    f"the engine's {name} differs from the module's by {difference:.2g}, so the "
                    "file would hold another network; a hook, or a changed forward, embed or "
                    "classify, cannot be saved"
                )
