"""The `paper` preset, written and tuned for plain torch, ONNX Runtime and OpenVINO.

They are not part of the project, and are loaded from the folder `peers` under TCVN_TEST_DATA.
"""

from __future__ import annotations

import importlib
import os
import sys
from collections.abc import Callable
from functools import cache
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import numpy as np
import torch

from benchmarks.support.portable import training_step
from benchmarks.support.workloads import Work
from tcvn_reco.maps import SliceBatch

GRAPHS = {
    "ONNX Runtime": "ort",
    "OpenVINO": "ov",
    "ONNX Runtime, int8": "ort-int8",
    "OpenVINO, bfloat16": "ov-bf16",
}
TORCH = {"torch, gathering": "gather", "torch, summing bags": "bag"}


def _as_output(logits: tuple[torch.Tensor, ...]) -> SimpleNamespace:
    return SimpleNamespace(logits=dict(enumerate(logits)))


class OutsidePeers:
    """Each peer builds its own neighbour tables, within its time, from sparse coordinates."""

    def __init__(self, folder: Path, slices: SliceBatch) -> None:
        sys.path.append(str(folder))
        self._torch, self._graphs = map(importlib.import_module, ("peers", "graph_peers"))
        maps = np.concatenate(slices.to_dense()).transpose(0, 2, 3, 1)
        hit = maps.any(axis=3)
        owners = np.repeat(np.arange(len(slices)), 1 + slices.prong_counts)
        self._slices = len(slices)
        self._data = {
            "coords": np.argwhere(hit).astype(np.int32),
            "feats": maps[hit].astype(np.float32) / 255,
            "map_event": owners,
            "map_is_event": np.diff(owners, prepend=-1) > 0,
        }
        self._scorer = cache(self._build_scorer)

    @classmethod
    def find(cls, slices: SliceBatch) -> OutsidePeers | None:
        data = os.environ.get("TCVN_TEST_DATA")
        return cls(Path(data, "peers"), slices) if data else None

    def scoring(self, size: int) -> dict[str, Work]:
        return {name: (self._scorer(name), self._batches(size)) for name in TORCH | GRAPHS}

    def training(self, size: int) -> dict[str, Work]:
        def step(kind: str) -> Callable[[Any], object]:
            network = self._torch.sparse_net(kind, self._data)
            return training_step(network, lambda batch: _as_output(network(*batch)))

        return {name: (step(kind), self._batches(size)) for name, kind in TORCH.items()}

    def _batches(self, size: int) -> list[Any]:
        starts = range(0, self._slices, size)
        return [self._torch.batch(self._data, first, first + size) for first in starts]

    def _build_scorer(self, name: str) -> Callable[[Any], object]:
        if name in TORCH:
            frozen = self._torch.build(f"{TORCH[name]}-ts", self._data)[1]
            return torch.inference_mode()(lambda batch: frozen(*batch))
        graph = self._graphs.build(GRAPHS[name], self._data)
        return torch.inference_mode()(lambda batch: graph(*self._graphs.inputs(*batch)))
