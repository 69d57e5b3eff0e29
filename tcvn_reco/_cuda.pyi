"""The CUDA kernels; see csrc/cuda/operators.h. Only a build that found nvcc has this module."""

from torch import Tensor

from tcvn_reco.sparse.window import Window

class Launcher:
    """Queues kernels on a stream. All tensors must be contiguous, and on its device."""

    def __init__(self, device: int, stream: int, /) -> None: ...
    def coarsen(self, keys: Tensor, window: Window, depth: int, /) -> tuple[Tensor, Tensor]:
        """A row of keys for each level, and how much of each row is filled."""

    def connect(self, inputs: Tensor, outputs: Tensor, window: Window, /) -> tuple[Tensor, Tensor]:
        """For each output and tap the input, and for each input and tap the output; or -1."""

    def convolve(self, x: Tensor, table: Tensor, weight: Tensor, bias: Tensor | None, /) -> Tensor:
        """The weight is (taps × inputs, outputs), and the bias (1, outputs)."""

    def weight_gradient(self, x: Tensor, table: Tensor, gradient: Tensor, /) -> Tensor:
        """Flat, and in float32."""

    def pool(self, x: Tensor, forward: Tensor, reduction: str, /) -> Tensor:
        """`forward` is a table, or the offsets of runs of rows."""

    def pool_backward(
        self,
        gradient: Tensor,
        forward: Tensor,
        reverse: Tensor,
        reduction: str,
        x: Tensor | None,
        out: Tensor | None,
        /,
    ) -> Tensor: ...
