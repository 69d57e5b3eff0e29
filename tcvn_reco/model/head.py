"""From encoded tokens to each output's tables."""

from __future__ import annotations

import torch
from torch import Tensor, nn

from tcvn_reco.classes import Classes
from tcvn_reco.model.linear import Linear
from tcvn_reco.scoring.outputs import Number, OutputSpec


class ClassHead(Linear):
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

    def tables(self, logits: Tensor) -> tuple[Tensor, Tensor]:
        """The probabilities of the coarse classes, and of the fine ones."""
        return self.coarse(logits).softmax(-1), logits.softmax(-1)


class NumberHead(nn.Module):
    """Gives a standardised value, and the logarithm of its error.

    It has a hidden layer because tokens are normalised, which hides their scale from a linear one.
    """

    def __init__(self, width: int, number: Number) -> None:
        super().__init__()
        self.layers = nn.Sequential(Linear(width, width), nn.GELU(), Linear(width, 2))
        self.number = number

    def forward(self, tokens: Tensor) -> Tensor:
        return self.layers(tokens)

    def tables(self, raw: Tensor) -> tuple[Tensor, Tensor]:
        """The value and its error, in the number's own unit."""
        value = self.number.centre + self.number.spread * raw[..., 0]
        error = self.number.spread * raw[..., 1].exp()
        return (value.exp(), error * value.exp()) if self.number.logarithmic else (value, error)


Head = ClassHead | NumberHead


def make_head(width: int, spec: OutputSpec) -> Head:
    if spec.classes:
        return ClassHead(width, spec.classes)
    assert spec.number is not None
    return NumberHead(width, spec.number)
