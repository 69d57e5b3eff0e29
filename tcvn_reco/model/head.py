"""From encoded tokens to class logits."""

from __future__ import annotations

import torch
from torch import Tensor

from tcvn_reco.classes import Classes
from tcvn_reco.model.linear import Linear


class Head(Linear):
    """Gives the logits of the fine classes."""

    def __init__(self, width: int, classes: Classes) -> None:
        super().__init__(width, len(classes.fine))
        self._exclusions = [
            [0.0 if name == coarse else -torch.inf for name in classes.coarse_of]
            for coarse in classes.coarse
        ]

    def coarse(self, logits: Tensor) -> Tensor:
        """The coarse classes' logits: their softmax is the renormalised sum of fine scores."""
        exclusions = torch.tensor(self._exclusions, dtype=logits.dtype, device=logits.device)
        return (logits.unsqueeze(-2) + exclusions).logsumexp(-1)
