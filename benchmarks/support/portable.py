"""The portable form at its fastest, as the baseline of each comparison.

Each function returns a `Work` for `workloads.race`, and leaves the model that it is given alone.
"""

from __future__ import annotations

import copy
import tempfile
from pathlib import Path

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from benchmarks.support.workloads import Work, split
from tcvn_reco import export
from tcvn_reco.export.tracing import freeze, trace
from tcvn_reco.maps import SliceBatch
from tcvn_reco.model import MapTensors, TransformerCVN
from tcvn_reco.scoring.script_operators import quietly
from tcvn_reco.sparse import use_portable

# A larger batch is split, since its features would not stay in cache.
SLICES_AT_ONCE = 128


def one_slice(model: TransformerCVN, slices: SliceBatch) -> Work:
    """The exported file, with one slice's dense maps a call."""
    with tempfile.TemporaryDirectory() as folder:
        model.save(Path(folder, "model.safetensors"))
        export.export(Path(folder, "model.safetensors"), Path(folder, "model.torchscript"))
        module = export.load(Path(folder, "model.torchscript"))
    return torch.inference_mode()(module.forward), [*map(torch.from_numpy, slices.to_dense())]


class _Embed(nn.Module):
    def __init__(self, model: TransformerCVN) -> None:
        super().__init__()
        self.model = model

    def forward(self, *fields: Tensor) -> tuple[Tensor, Tensor]:
        return self.model.embed(MapTensors(*fields))


def batches(model: TransformerCVN, slices: SliceBatch, size: int = 256) -> Work:
    """Frozen CNNs, then the encoder. A call gives the logits of `size` slices and their prongs."""
    model = copy.deepcopy(model).eval()
    with quietly():
        embed = freeze(trace(_Embed(model), MapTensors.of(slices.take(slice(SLICES_AT_ONCE)))))

    @torch.inference_mode()
    def score(parts: list[MapTensors]) -> dict[str, Tensor]:
        tokens = map(torch.cat, zip(*(embed(*part) for part in parts), strict=True))
        with use_portable():
            return model.classify(*tokens, torch.cat([part.prong_counts for part in parts])).logits

    parted = (split(batch, SLICES_AT_ONCE) for batch in split(slices, size))
    return score, [[*map(MapTensors.of, parts)] for parts in parted]


def training(model: TransformerCVN, slices: SliceBatch, size: int = 64) -> Work:
    """A step of AdamW a call, on stock operators."""
    take_step = training_step(copy.deepcopy(model))

    def step(batch: MapTensors) -> None:
        with use_portable():
            take_step(batch)

    return step, [*map(MapTensors.of, split(slices, size))]


def training_step(model: nn.Module, call=None):
    """The step that every contestant takes. `call` stands in for `model.forward`."""
    optimiser = torch.optim.AdamW(model.train().parameters(), 1e-4, fused=True)

    def step(batch) -> None:
        optimiser.zero_grad()
        logits = (call or model)(batch).logits.values()
        sum(F.cross_entropy(y, torch.arange(len(y)) % y.size(1)) for y in logits).backward()
        optimiser.step()

    return step
