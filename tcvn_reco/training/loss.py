"""The focal loss of one head."""

from __future__ import annotations

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from tcvn_reco.classes import Classes
from tcvn_reco.io import NO_CLASS


class FocalLoss(nn.Module):
    """The mean of −(1 − p)^γ log p over the entries that have a class.

    p is the true fine class's probability, or the sum over a coarse class where a file tells only
    that. `counts`, the training examples of each coarse class, balances the classes by logit
    adjustment: the loss supplies their frequencies, so the network learns scores without them.
    """

    members: Tensor
    offsets: Tensor

    def __init__(self, classes: Classes, gamma: float, counts: NDArray | None = None) -> None:
        super().__init__()
        self.gamma = gamma
        coarse_of = classes.coarse_index
        members = coarse_of == np.arange(len(classes.coarse))[:, None]
        offsets = np.zeros(len(coarse_of), np.float32)
        if counts is not None and counts.any():
            # A class without examples keeps no offset, so that the network learns its absence.
            relative = np.where(counts > 0, counts / counts[counts > 0].mean(), 1)
            offsets[coarse_of != NO_CLASS] = np.log(relative)[coarse_of[coarse_of != NO_CLASS]]
        self.register_buffer("members", torch.from_numpy(members), persistent=False)
        self.register_buffer("offsets", torch.from_numpy(offsets), persistent=False)

    def forward(self, logits: Tensor, labels: Tensor) -> Tensor:
        total, count = self.summed(logits, labels)
        return total / count.clamp(min=1)

    def summed(self, logits: Tensor, labels: Tensor) -> tuple[Tensor, Tensor]:
        """The sum of the losses, and their number. `labels` is (2, entries): fine and coarse."""
        fine, coarse = labels[:, :, None]
        classes = torch.arange(logits.size(1), device=logits.device)
        is_true = torch.where(fine == NO_CLASS, self.members[coarse[:, 0]], fine == classes)
        log_scores = (logits.float() + self.offsets).log_softmax(1)
        log_p = log_scores.masked_fill(~is_true, -torch.inf).logsumexp(1)
        # Below γ = 1 the factor's gradient is infinite at p = 1.
        factor = (-log_p.expm1()).clamp(min=1e-7) ** self.gamma
        has_class = (labels != NO_CLASS).any(0)
        return -(factor * log_p * has_class).sum(), has_class.sum()
