"""The optimizers, and the learning rate at each step."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import torch
from torch import Tensor

from tcvn_reco import _core
from tcvn_reco.model import TransformerCVN
from tcvn_reco.sparse import native
from tcvn_reco.sparse.backend import backend_for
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
    network: TransformerCVN, settings: Optimizer, bfloat16: bool = False, processes: int = 1
) -> torch.optim.Optimizer:
    """The job's optimizer, with three groups: hidden matrices, the heads' last ones, and vectors.

    Args:
        network: Whose parameters it moves.
        settings: The job's `optimizer` table.
        bfloat16: For Muon's matrix products, whose result is approximate anyway.
        processes: Those of `torch.distributed` that step together, with equal gradients.
    """
    heads = [
        [*head.parameters()][-2]  # the last matrix
        for name, head in network.named_children()
        if name.endswith("_head")
    ]
    others = [each for each in network.parameters() if all(each is not head for head in heads)]
    groups: list[dict[str, Any]] = [
        {"params": [each for each in others if each.dim() > 1], "bfloat16": bfloat16},
        {"params": heads},
        {"params": [each for each in others if each.dim() == 1], "weight_decay": 0.0},
    ]
    kind = partial(Muon, processes=processes) if settings.type == "Muon" else torch.optim.AdamW
    return kind(groups, lr=settings.learningRate, weight_decay=settings.weightDecay, fused=True)


class Muon(torch.optim.AdamW):
    """Orthogonalised momentum for the first group, the hidden weights, and AdamW for the others.

    `torch.optim.Muon` takes no convolution kernels, and would need a second optimizer beside it.
    """

    def __init__(self, groups: list[dict[str, Any]], processes: int = 1, **settings: Any) -> None:
        super().__init__(groups, **settings)
        self._processes = processes
        # Fused AdamW would take scaled float16 gradients; the first group cannot.
        self._step_supports_amp_scaling = False

    @torch.no_grad()
    def step(self, closure: Callable[[], Any] | None = None) -> Any:
        with torch.enable_grad():
            loss = closure() if closure else None
        hidden = self.param_groups[0]
        if weights := [weight for weight in hidden["params"] if weight.grad is not None]:
            self._update(weights, hidden["lr"], hidden["weight_decay"], hidden["bfloat16"])
        super().step()
        return loss

    def _update(self, weights: list[Tensor], rate: float, decay: float, bfloat16: bool) -> None:
        gradients: list[Any] = [weight.grad for weight in weights]
        for weight in weights:
            weight.grad = None  # so that AdamW passes over it
            if not self.state[weight]:
                self.state[weight].update(step=torch.zeros(()), momentum=torch.zeros_like(weight))
        momenta = [self.state[weight]["momentum"] for weight in weights]
        torch._foreach_lerp_(momenta, gradients, 1 - _MOMENTUM)
        torch._foreach_lerp_(gradients, momenta, _MOMENTUM)
        matrices = [ahead.flatten(0, -2) for ahead in gradients]
        # A GPU's time goes in launches, which sharing would not save.
        shared = 1 < self._processes <= len(matrices) and matrices[0].is_cpu
        directions = (_orthogonalise_together if shared else orthogonalise)(matrices, bfloat16)
        torch._foreach_mul_(directions, [_ADAM_RMS * max(d.shape) ** 0.5 for d in directions])
        torch._foreach_mul_(weights, 1 - rate * decay)
        steps = [d.reshape(weight.shape) for d, weight in zip(directions, weights, strict=True)]
        torch._foreach_sub_(weights, steps, alpha=rate)


def orthogonalise(matrices: Sequence[Tensor], bfloat16: bool = False) -> list[Tensor]:
    """The matrices with their singular values moved close to 1. It may overwrite them.

    Args:
        matrices: Of any shapes, on one device.
        bfloat16: Whether the products may round their operands.
    """
    wide = [matrix.size(0) < matrix.size(1) for matrix in matrices]
    tall = [each.T if turn else each for each, turn in zip(matrices, wide, strict=True)]
    if backend_for(tall[0]) is native:
        tall = [matrix.contiguous() for matrix in tall]
        arrays = [matrix.numpy() for matrix in tall]
        _core.orthogonalise(arrays, _NEWTON_SCHULZ, _ITERATIONS, bfloat16, native.threads())
    else:
        of_shape = defaultdict(list)
        for index, matrix in enumerate(tall):
            of_shape[matrix.shape].append(index)
        for indices in of_shape.values():
            stack = torch.stack([tall[index] for index in indices])
            results = _newton_schulz(stack.bfloat16() if bfloat16 else stack).to(stack.dtype)
            for index, result in zip(indices, results, strict=True):
                tall[index] = result
    return [each.T if turn else each for each, turn in zip(tall, wide, strict=True)]


def _orthogonalise_together(matrices: Sequence[Tensor], bfloat16: bool = False) -> list[Tensor]:
    """Each process takes a share of the matrices, and sends its results to the others."""
    rank, processes = torch.distributed.get_rank(), torch.distributed.get_world_size()
    by_cost = sorted(matrices, key=lambda matrix: -matrix.numel() * min(matrix.shape))
    shares = [by_cost[owner::processes] for owner in range(processes)]
    sizes = [[matrix.numel() for matrix in share] for share in shares]
    flat = [matrices[0].new_empty(sum(each)) for each in sizes]
    torch.cat([each.flatten() for each in orthogonalise(shares[rank], bfloat16)], out=flat[rank])
    sending = [torch.distributed.broadcast(flat[i], i, async_op=True) for i in range(processes)]
    results: dict[Tensor, Tensor] = {}
    for owner, work in enumerate(sending):
        work.wait()
        results.update(zip(shares[owner], flat[owner].split(sizes[owner]), strict=True))
    return [results[matrix].view_as(matrix) for matrix in matrices]


def _newton_schulz(stack: Tensor) -> Tensor:
    a, b, c = _NEWTON_SCHULZ
    x = stack / stack.norm(dim=(1, 2), keepdim=True).clamp(min=1e-12)
    for _ in range(_ITERATIONS):
        gram = x.mT.bmm(x)
        x = x.baddbmm(x, gram.baddbmm(gram, gram, beta=b, alpha=c), beta=a)
    return x
