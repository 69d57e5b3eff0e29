"""The optimizers, and the learning rate at each step."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from tcvn_reco.model import TransformerCVN
from tcvn_reco.training.config import Optimizer, Schedule

_MOMENTUM = 0.95
_NEWTON_SCHULZ = 3.4445, -4.7750, 2.0315  # Jordan et al., 2024
_ITERATIONS = 5
_ADAM_RMS = 0.2  # an update as large as AdamW's lets the two share a learning rate


def rate_factor(schedule: Schedule, step: int, steps: int) -> float:
    """The learning rate at `step` of `steps`, as a share of its peak."""
    phase = step * schedule.cycles % steps / steps
    decayed = max(0, phase - schedule.hold) / (1 - schedule.hold)
    factor = 1 - decayed if schedule.shape == "linear" else (1 + math.cos(math.pi * decayed)) / 2
    return factor * min(1, (step + 1) / max(1, schedule.warmupSteps))


def make_optimizer(
    network: TransformerCVN, settings: Optimizer, bfloat16: bool = False
) -> torch.optim.Optimizer:
    """`bfloat16` is for Muon's matrix products, whose result is approximate anyway."""
    heads = [network.event_head.weight, network.prong_head.weight]
    others = [each for each in network.parameters() if all(each is not head for head in heads)]
    groups: list[dict[str, Any]] = [
        {"params": [each for each in others if each.dim() > 1], "bfloat16": bfloat16},
        {"params": heads},
        {"params": [each for each in others if each.dim() == 1], "weight_decay": 0.0},
    ]
    kind = Muon if settings.type == "Muon" else torch.optim.AdamW
    return kind(groups, lr=settings.learningRate, weight_decay=settings.weightDecay, fused=True)


class Muon(torch.optim.AdamW):
    """Orthogonalised momentum for the first group, the hidden weights, and AdamW for the others.

    `torch.optim.Muon` takes no convolution kernels, and would need a second optimizer beside it.
    """

    def __init__(self, groups: list[dict[str, Any]], **settings: Any) -> None:
        super().__init__(groups, **settings)
        # Fused AdamW would take scaled float16 gradients; the first group cannot.
        self._step_supports_amp_scaling = False

    @torch.no_grad()
    def step(self, closure: Callable[[], Any] | None = None) -> Any:
        with torch.enable_grad():
            loss = closure() if closure else None
        hidden = self.param_groups[0]
        for weight in hidden["params"]:
            if weight.grad is None:
                continue
            state = self.state[weight]
            if not state:
                state.update(step=torch.zeros(()), momentum=torch.zeros_like(weight))
            momentum = state["momentum"].lerp_(weight.grad, 1 - _MOMENTUM)
            ahead = weight.grad.lerp(momentum, _MOMENTUM).flatten(0, -2)
            direction = orthogonalise(ahead.bfloat16() if hidden["bfloat16"] else ahead)
            rate = hidden["lr"] * _ADAM_RMS * math.sqrt(max(direction.shape))
            weight.mul_(1 - hidden["lr"] * hidden["weight_decay"])
            weight.sub_(direction.reshape(weight.shape), alpha=rate)
            weight.grad = None  # so that AdamW passes over it
        super().step()
        return loss


def orthogonalise(matrix: Tensor) -> Tensor:
    """The matrix with its singular values moved close to 1."""
    if matrix.size(0) > matrix.size(1):
        return orthogonalise(matrix.T).T
    a, b, c = _NEWTON_SCHULZ
    x = matrix / matrix.norm().clamp(min=1e-12)
    for _ in range(_ITERATIONS):
        gram = x @ x.T
        x = torch.addmm(x, torch.addmm(gram, gram, gram, beta=b, alpha=c), x, beta=a)
    return x
