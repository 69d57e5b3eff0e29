"""The torch module as the studies use it."""

from __future__ import annotations

import copy
from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from tcvn_reco.maps import SliceBatch, SparseMaps
from tcvn_reco.model import Output, TransformerCVN
from tcvn_reco.modelfile import ModelSource
from tcvn_reco.values import items_of, offsets_of

Network = TransformerCVN | ModelSource


def frozen(model: Network) -> TransformerCVN:
    """On the CPU, in eval mode and with no gradients for its weights. Yours is left as it is."""
    if not isinstance(model, TransformerCVN):
        return TransformerCVN.load(model).requires_grad_(False)
    if model.training or any(p.requires_grad or not p.is_cpu for p in model.parameters()):
        return copy.deepcopy(model).cpu().eval().requires_grad_(False)
    return model


class Tokens(NamedTuple):
    """What the CNNs make of a batch. The encoder can then run on any changed set of them."""

    slices: Tensor
    prongs: Tensor
    prong_counts: NDArray[np.int64]

    @classmethod
    def of(cls, network: TransformerCVN, batch: SliceBatch) -> Tokens:
        return cls(*network.embed(network.tensors_of(batch)), batch.prong_counts)

    def classify(self, network: TransformerCVN) -> Output:
        return network.classify(self.slices, self.prongs, torch.tensor(self.prong_counts))

    def scores(self, network: TransformerCVN, output: str) -> Tensor:
        """The output's first table: its coarse classes' scores, or its number."""
        return network.head(output).tables(self.classify(network).logits[output])[0]

    def around(self, prongs: NDArray[np.int64]) -> tuple[Tokens, Tensor]:
        """A copy of each given prong's slice, and which of the copies' prongs are those given."""
        owners = np.repeat(np.arange(len(self.slices)), self.prong_counts)[prongs]
        members, counts = items_of(offsets_of(self.prong_counts), owners), self.prong_counts[owners]
        copies = Tokens(self.slices[owners], self.prongs[members], counts)
        return copies, torch.from_numpy(members == np.repeat(prongs, counts))


def map_tensors(network: TransformerCVN, maps: SparseMaps) -> tuple[Tensor, Tensor, Tensor]:
    """The arguments of `network.pixels`."""
    alone = SliceBatch(maps, SparseMaps.blank(0, maps.shape), np.zeros(len(maps), np.int64))
    return network.tensors_of(alone)[:3]
