"""Read branches of plain numbers straight from their baskets.

uproot's own `array` costs a third of a millisecond whatever the size, which decides the time of a
job on many small files.
"""

from __future__ import annotations

from bisect import bisect_left
from typing import Any

import numpy as np
import uproot
from numpy.typing import NDArray

from tcvn_reco.values import Values


def read_plain(branch: Any, start: int, stop: int) -> Values | None:
    """A branch of numbers, arrays or `std::vector`s of them; None for any other.

    Args:
        branch: uproot's `TBranch`.
        start: An entry at which a basket starts.
        stop: A later entry at which one ends.
    """
    kind = branch.interpretation
    is_list = type(kind) is uproot.AsJagged
    number = kind.content if is_list else kind
    edges = branch.entry_offsets
    if type(number) is not uproot.AsDtype or number.from_dtype.base.names or stop not in edges:
        return None
    stored, parts, counts = number.from_dtype, [], []
    for index in range(bisect_left(edges, start), bisect_left(edges, stop)):
        basket, entries = branch.basket(index), edges[index + 1] - edges[index]
        data, rows = basket.data, entries
        if is_list:
            if basket.byte_offsets is None or len(basket.byte_offsets) != entries + 1:
                return None
            sizes = np.diff(basket.byte_offsets).astype(np.int64) - kind.header_bytes
            if (sizes < 0).any() or (sizes % stored.itemsize).any():
                return None
            data = _without_headers(data, basket.byte_offsets[:-1], kind.header_bytes)
            counts.append(sizes // stored.itemsize)
            rows = int(counts[-1].sum())
        if len(data) != rows * stored.itemsize:
            return None  # uproot tells what is wrong with it
        parts.append(np.frombuffer(data, stored))
    numbers = np.concatenate(parts, dtype=number.to_dtype.base, casting="unsafe")
    return Values(numbers, np.concatenate(counts) if is_list else None)


def _without_headers(data: NDArray, starts: NDArray, size: int) -> NDArray:
    """A `std::vector` starts each entry with its length and version."""
    if not size:
        return data
    keep = np.ones(len(data), bool)
    keep[starts[:, None] + np.arange(size)] = False
    return data[keep]
