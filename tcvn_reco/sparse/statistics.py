"""The state of a batch norm with PReLU, which every backend reads and updates."""

from __future__ import annotations

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn


class Normalisation(nn.Module):
    running_mean: Tensor
    running_var: Tensor

    def __init__(self, channels: int, eps: float = 1e-5, momentum: float = 0.1) -> None:
        super().__init__()
        self.eps = eps
        self.momentum = momentum
        self.weight = nn.Parameter(torch.ones(channels))
        self.bias = nn.Parameter(torch.zeros(channels))
        self.slope = nn.Parameter(torch.full((channels,), 0.25))
        self.register_buffer("running_mean", torch.zeros(channels))
        self.register_buffer("running_var", torch.ones(channels))

    def extra_repr(self) -> str:
        return str(len(self.weight))

    def uses_batch(self, rows: int) -> bool:
        """Fewer than two rows have no variance, so even in training they use the running one."""
        return self.training and rows > 1

    def track(self, mean: NDArray[np.float32], variance: NDArray[np.float32], rows: int) -> None:
        """Move the running statistics towards a batch's, as `torch.nn.BatchNorm1d` does."""
        unbiased = variance * np.float32(rows / (rows - 1))
        for running, value in ((self.running_mean, mean), (self.running_var, unbiased)):
            running.lerp_(torch.from_numpy(value), self.momentum)
