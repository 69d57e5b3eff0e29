"""The model's linear layer."""

from __future__ import annotations

from torch import Tensor, nn

from tcvn_reco.sparse import native
from tcvn_reco.sparse.backend import backend_for


class Linear(nn.Linear):
    """Runs on our kernels, which are quicker than torch's."""

    def forward(self, x: Tensor) -> Tensor:
        if backend_for(x) is native and x.dim() == 2:
            return native.linear(x, self.weight, self.bias)
        return super().forward(x)
