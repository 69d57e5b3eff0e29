"""The loss of one output, entry by entry."""

from __future__ import annotations

from typing import Protocol

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from tcvn_reco.classes import NO_CLASS, Classes
from tcvn_reco.scoring.declaration import Number

COVERAGE = 0.6827
"""The share of true values that lie within a number's stated error."""

_QUADRATIC_BELOW = 0.1  # in spreads of the truth
_SPECTRUM_BINS = 32
_RAREST = 0.02  # of the fullest bin: no entry's weight is without bound


class Loss(Protocol):
    def __call__(self, logits: Tensor, truth: Tensor) -> tuple[Tensor, Tensor]:
        """Each entry's loss, and whether it has truth. Without truth the loss is 0."""


class FocalLoss(nn.Module):
    """−(1 − p)^γ log p, for `truth` of (entries, 2): fine and coarse classes.

    p is the true fine class's probability, or the sum over a coarse class where a file tells only
    that. `counts`, the training weight of each coarse class, balances the classes by logit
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

    def forward(self, logits: Tensor, truth: Tensor) -> tuple[Tensor, Tensor]:
        fine, coarse = truth[:, :1], truth[:, 1]
        classes = torch.arange(logits.size(1), device=logits.device)
        is_true = torch.where(fine == NO_CLASS, self.members[coarse], fine == classes)
        log_scores = (logits.float() + self.offsets).log_softmax(1)
        log_p = log_scores.masked_fill(~is_true, -torch.inf).logsumexp(1)
        # Below γ = 1 the factor's gradient is infinite at p = 1.
        factor = (-log_p.expm1()).clamp(min=1e-7) ** self.gamma
        known = (truth != NO_CLASS).any(1)
        return -factor * log_p * known, known


class NumberLoss(nn.Module):
    """Huber's loss on the standardised value, and a quantile loss on its error.

    The value tends to the median of the truth, and the error to the distance that covers 68% of
    it. Unlike a likelihood's, the gradients have a bound, so outliers do no harm and the balance
    with other outputs holds as the errors shrink.

    Args:
        number: The output's scale.
        sample: (2, entries), training truth and its weights. Needed only to flatten.
        flatten: Entries are weighted by the truth's density to the power of minus this. A peaked
            spectrum would otherwise draw every estimate towards the peak.
    """

    edges: Tensor
    factors: Tensor

    def __init__(self, number: Number, sample: NDArray | None = None, flatten: float = 0) -> None:
        super().__init__()
        self.number = number
        edges, factors = np.empty(0), np.ones(1)
        if sample is not None and flatten:
            values = self.standardise(torch.from_numpy(sample[0])).numpy()
            values, weights = values[np.isfinite(values)], sample[1, np.isfinite(values)]
            ends = np.quantile(values, [0.002, 0.998])
            density, edges = np.histogram(values.clip(*ends), _SPECTRUM_BINS, weights=weights)
            factors = np.maximum(density / density.max(), _RAREST) ** -flatten
            edges, factors = edges[1:-1], factors / np.average(factors, weights=density)
        self.register_buffer("edges", torch.tensor(edges).float(), persistent=False)
        self.register_buffer("factors", torch.tensor(factors).float(), persistent=False)

    def standardise(self, truth: Tensor) -> Tensor:
        """On the head's scale. Not finite where there is no truth, or it has no logarithm."""
        values = truth.log() if self.number.logarithmic else truth
        return ((values - self.number.centre) / self.number.spread).float()

    def forward(self, logits: Tensor, truth: Tensor) -> tuple[Tensor, Tensor]:
        value, log_error = logits.float().unbind(1)
        target = self.standardise(truth)
        known = target.isfinite()
        target = target.where(known, 0)
        fit = nn.functional.smooth_l1_loss(value, target, reduction="none", beta=_QUADRATIC_BELOW)
        excess = (value.detach() - target).abs() - log_error.exp()
        coverage = torch.maximum(COVERAGE * excess, (COVERAGE - 1) * excess)
        factor = self.factors[torch.bucketize(target, self.edges)]
        return (factor * (fit + coverage)).where(known, 0), known
