"""Linear layers for the handful of tokens that one slice has.

Their time goes in fetching the weights. BLAS first copies those into panels, where
`embedding_bag` reads them in place, and ahead.
"""

from __future__ import annotations

import torch
from torch import Tensor, nn

from tcvn_reco.sparse.portable.operators import weighted_sums

Bags = dict[int, tuple[Tensor, Tensor]]


def for_few_rows(module: nn.Module) -> None:
    """Replace its linear layers. Within one call of the module, all must get equally many rows."""
    bags: Bags = {}
    module.register_forward_pre_hook(lambda *_: bags.clear())
    for parent in [*module.modules()]:
        for name, layer in [*parent.named_children()]:
            if isinstance(layer, nn.Linear):
                setattr(parent, name, _Linear(layer, bags))


class _Linear(nn.Module):
    def __init__(self, layer: nn.Linear, bags: Bags) -> None:
        super().__init__()
        self.weight = nn.Parameter(layer.weight.detach().t().contiguous())
        self.bias, self._inputs, self._bags = layer.bias, layer.in_features, bags

    def forward(self, x: Tensor) -> Tensor:
        inputs, rows = self._inputs, x.size(0)
        if inputs not in self._bags:
            self._bags[inputs] = torch.arange(inputs).repeat(rows), torch.arange(rows) * inputs
        out = weighted_sums(self.weight, *self._bags[inputs], x.reshape(-1))
        return out if self.bias is None else out + self.bias
