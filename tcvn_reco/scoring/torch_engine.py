"""What `Classifier` runs on a GPU: the PyTorch module, behind the C++ engine's interface."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from tcvn_reco.errors import InputError
from tcvn_reco.maps import SliceBatch
from tcvn_reco.model import TransformerCVN
from tcvn_reco.modelfile import ModelFile
from tcvn_reco.scoring.outputs import EMBEDDINGS

Tables = list[NDArray[np.float32]]

# A batch is halved until it is within these, so that the GPU's memory does not grow with it.
_PIXELS_AT_ONCE = 1 << 19
_MAPS_AT_ONCE = 1 << 15
_ATTENTION_AT_ONCE = 1 << 20  # pairs of tokens, with every slice padded to the longest


class TorchEngine:
    def __init__(self, file: ModelFile, device: str) -> None:
        self._info = file.info
        self._cpu_engine = file.engine
        self._network = TransformerCVN.load(file.info.path).to(device)
        self._device = torch.device(device)

    def predict_dense(self, slices: Sequence[NDArray[Any]], embeddings: bool) -> Tables:
        shape = self._info.map_shape
        if not slices or any(maps.shape[1:] != shape for maps in slices):
            # There is nothing to compute: this gives empty tables, or names the wrong shape.
            return self._cpu_engine.predict_dense(slices, embeddings)
        return self.predict_sparse(SliceBatch.from_dense(slices), embeddings)

    def predict_sparse(self, batch: SliceBatch, embeddings: bool) -> Tables:
        if not len(batch):
            return self._cpu_engine.predict_sparse(batch, embeddings)
        self._cpu_engine.check(batch)
        with torch.inference_mode(), torch.autocast(self._device.type, enabled=False):
            parts = [self._score(group, embeddings) for group in _groups(batch)]
        return list(map(np.concatenate, zip(*parts, strict=True)))

    def _score(self, batch: SliceBatch, embeddings: bool) -> Tables:
        out = self._network(batch)
        if not torch.stack([logits.isfinite().all() for logits in out.logits.values()]).all():
            raise InputError(
                "the network overflowed: the pixel values are far larger than this model can take"
            )
        tables = self._network.tables(out)
        if not embeddings:
            tables |= {each.name: tables[each.name][:, :0] for each in EMBEDDINGS}
        return [table.numpy(force=True) for table in tables.values()]


def _groups(batch: SliceBatch) -> Iterator[SliceBatch]:
    fits = (
        len(batch.slices.pixels) + len(batch.prongs.pixels) <= _PIXELS_AT_ONCE
        and len(batch) + len(batch.prongs) <= _MAPS_AT_ONCE
        and len(batch) * (1 + int(batch.prong_counts.max())) ** 2 <= _ATTENTION_AT_ONCE
    )
    if fits or len(batch) == 1:
        yield batch
    else:
        yield from _groups(batch.take(slice(len(batch) // 2)))
        yield from _groups(batch.take(slice(len(batch) // 2, None)))
