"""The columns that a job adds, and the rules that choose which columns are written."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase

import numpy as np
from numpy.typing import NDArray

from tcvn_reco.errors import InputError
from tcvn_reco.io.reader import Reader
from tcvn_reco.selection import NOT_FILLED, Status

KEY_COLUMNS = ("run", "subrun", "cycle", "batch", "event", "slice")
"""All that may identify a slice. A scores-only output holds those that its inputs have."""


@dataclass(frozen=True)
class Column:
    """A column added by the module `label`: a number, or `size` numbers, a slice or a prong.

    An `on_request` column, such as a pixel map, is written only if a keep rule other than
    `keep *` matches it. A field named `status` holds `Status` codes.
    """

    label: str
    field: str
    dtype: str = "float32"
    per_prong: bool = False
    size: int | None = None
    on_request: bool = False
    per_slice: bool = False
    """Whether it is a list for each entry of a file that has several slices in an entry."""

    @property
    def name(self) -> str:
        """Its ROOT branch, and its name in every format for reading and for `KeepRules`."""
        return f"{self.label}_{'prong_' if self.per_prong else ''}{self.field}"

    @property
    def row_shape(self) -> tuple[int, ...]:
        return () if self.size is None else (self.size,)

    def unfilled(self, rows: int, status: Status) -> NDArray:
        """Rows with no result: the status, or -5, or 0 if the type cannot hold -5."""
        blank = NOT_FILLED if np.dtype(self.dtype).kind in "fi" else 0
        value = status if self.field == "status" else blank
        return np.full((rows, *self.row_shape), value, self.dtype)


class KeepRules:
    """Rules `keep PATTERN` and `drop PATTERN`, with `*` and `?`. The last that matches decides."""

    def __init__(self, commands: Sequence[str] = ()) -> None:
        self._rules = []
        for command in commands:
            words = command.split()
            if len(words) != 2 or words[0] not in ("keep", "drop"):
                raise InputError(f'expected "keep PATTERN" or "drop PATTERN", got "{command}"')
            self._rules.append((words[0] == "keep", words[1].replace("[", "[[]")))

    @property
    def may_drop(self) -> bool:
        return not all(keep for keep, _ in self._rules)

    def keeps(self, *names: str, on_request: bool = False) -> bool:
        """Whether the column with any of these names is written. With no match, it is."""
        for keep, pattern in reversed(self._rules):
            if on_request and keep and pattern == "*":
                continue
            if any(fnmatchcase(name, pattern) for name in names):
                return keep
        return not on_request

    def copies(self, reader: Reader, own_name: str) -> bool:
        """Whether an input's column is written. A rule may use the file's name for it, or ours."""
        return not self.may_drop or self.keeps(own_name, *reader.our_names_for(own_name))
