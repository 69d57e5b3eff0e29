"""The sliding window of a convolution or pooling layer."""

from __future__ import annotations

import operator
from typing import NamedTuple

from tcvn_reco import _core
from tcvn_reco.errors import InputError

Pair = tuple[int, int]


class Window(NamedTuple):
    """Each field holds the value for rows, then that for columns."""

    size: Pair
    stride: Pair
    dilation: Pair

    @classmethod
    def of(cls, size: int | Pair, stride: int | Pair = 1, dilation: int | Pair = 1) -> Window:
        try:
            window = cls(_pair(size), _pair(stride), _pair(dilation))
            _core.padding(window)  # checks it
        except TypeError:
            raise InputError(
                "kernel size, stride and dilation must be small integers or pairs of them, got "
                f"{size}, {stride} and {dilation}"
            ) from None
        return window

    @property
    def padding(self) -> Pair:
        """Output `i`'s window starts at `i * stride - padding`."""
        return _core.padding(self)

    @property
    def cell(self) -> Window:
        """The inputs that one output stands for."""
        return Window(self.stride, self.stride, (1, 1))

    @property
    def taps(self) -> int:
        return self.size[0] * self.size[1]

    @property
    def strided(self) -> bool:
        return self.stride != (1, 1)

    @property
    def pointwise(self) -> bool:
        return self.taps == 1 and not self.strided


def _pair(value: int | Pair) -> Pair:
    if isinstance(value, tuple | list) and len(value) == 2:
        return operator.index(value[0]), operator.index(value[1])
    return operator.index(value), operator.index(value)
