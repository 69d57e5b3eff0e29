"""What the framework needs of an input, whatever its format."""

from __future__ import annotations

from collections.abc import Collection
from pathlib import Path
from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray

Mask = NDArray[np.bool_]
Counts = NDArray[np.int64]


class Records(Protocol):
    """Consecutive records of an input, as columns."""

    start: int

    def __len__(self) -> int: ...

    @property
    def keys(self) -> Any:
        """A named tuple of the arrays that identify records, with `run` and `subrun` among them."""

    def values(self, name: str) -> tuple[Any, Counts | None]:
        """A column's flat data and, if each record holds a list, the lists' lengths."""


class Input(Protocol):
    """A file of records. It can still be read after `close`."""

    path: Path
    provenance: dict[str, Any] | None

    def __len__(self) -> int: ...

    def __contains__(self, column: str) -> bool: ...

    @property
    def columns(self) -> Collection[str]: ...

    def read(self, start: int, stop: int) -> Records: ...

    def close(self) -> None: ...


def history_of(input_: Input) -> list[dict[str, Any]]:
    """The processes that made an input, oldest first."""
    return (input_.provenance or {}).get("history", [])
