"""What `Classifier` runs on a GPU: the PyTorch module, behind the C++ engine's interface."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Any, cast

import numpy as np
import torch
from numpy.typing import NDArray

from tcvn_reco.errors import InputError
from tcvn_reco.maps import SliceBatch
from tcvn_reco.model import TransformerCVN
from tcvn_reco.modelfile import ModelFile

Table = NDArray[np.float32]
Tables = tuple[Table, Table, Table, Table, Table, Table]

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
        return cast(Tables, tuple(map(np.concatenate, zip(*parts, strict=True))))

    def _score(self, batch: SliceBatch, embeddings: bool) -> list[Table]:
        network = self._network
        out = network(batch)
        if not (out.event_logits.isfinite().all() & out.prong_logits.isfinite().all()):
            raise InputError(
                "the network overflowed: the pixel values are far larger than this model can take"
            )
        logits = (
            network.event_head.coarse(out.event_logits),
            out.event_logits,
            out.prong_logits,
            network.prong_head.coarse(out.prong_logits),
        )
        columns = slice(None if embeddings else 0)
        tokens = out.event_embedding[:, columns], out.prong_embeddings[:, columns]
        return [table.numpy(force=True) for table in (*(x.softmax(1) for x in logits), *tokens)]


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
