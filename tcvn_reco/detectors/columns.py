"""What a detector's code needs of some slices, whatever file they are from."""

from __future__ import annotations

from typing import Protocol

import numpy as np
from numpy.typing import NDArray


class Columns(Protocol):
    def __len__(self) -> int: ...

    def __contains__(self, name: str) -> bool: ...

    @property
    def prong_counts(self) -> NDArray[np.int64]: ...

    def flat(self, name: str) -> NDArray: ...

    def per_slice(self, name: str) -> NDArray: ...

    def per_prong(self, name: str) -> NDArray | None: ...
