"""A moving average of a network's weights."""

from __future__ import annotations

from collections.abc import Iterable, Mapping

import torch
from torch import Tensor, nn

from tcvn_reco.model import MapTensors
from tcvn_reco.sparse.statistics import Normalisation


class Average:
    """An exponential average of the parameters that are trained.

    Args:
        network: The network that the optimizer changes.
        steps: About how many steps the average remembers.
        saved: `weights` from a checkpoint, or empty.
    """

    def __init__(self, network: nn.Module, steps: int, saved: Mapping[str, Tensor]) -> None:
        self._steps = steps
        self._live = {name: each for name, each in network.named_parameters() if each.requires_grad}
        self.weights = {
            name: saved.get(name, live).detach().to(live.device, copy=True)
            for name, live in self._live.items()
        }

    @torch.no_grad()
    def update(self, step: int) -> None:
        """Take in the weights after `step` steps. Early on it remembers only the last tenth."""
        share = 1 / min(self._steps, 1 + step / 10)
        torch._foreach_lerp_([*self.weights.values()], [*self._live.values()], share)


@torch.no_grad()
def measure_statistics(network: nn.Module, batches: Iterable[MapTensors]) -> None:
    """Give the trained batch norms the mean statistics of these batches.

    Averaged weights are smaller than those of any step, so no step's statistics fit them.
    """
    norms = [it for it in network.modules() if isinstance(it, Normalisation) and it.training]
    for count, maps in enumerate(batches if norms else (), 1):
        for norm in norms:
            norm.momentum = 1 / count
        network(maps)
