"""The attributes of several HDF5 inputs, combined."""

from __future__ import annotations

import math
import re
from collections import defaultdict
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tcvn_reco.io.errors import cannot_carry
from tcvn_reco.io.hdf5.exposure import counted_attributes
from tcvn_reco.io.hdf5.objects import holds_references
from tcvn_reco.io.reader import Reader
from tcvn_reco.storage import provenance

_CYCLE = re.compile(r";\d+$")


def same(first: Any, second: Any) -> bool:
    """Whether two values are equal, NaN included."""
    numeric = all(np.asarray(value).dtype.kind == "f" for value in (first, second))
    return np.array_equal(first, second, equal_nan=numeric)


def add_up(numbers: Sequence[Any]) -> NDArray:
    """The sum of single numbers, in the first one's shape, and in their type if it holds it."""
    dtype, values = np.result_type(*map(np.asarray, numbers)), [np.ravel(n)[0] for n in numbers]
    if dtype.kind != "f" and (total := sum(map(int, values))) <= np.iinfo(dtype).max:
        return np.full(np.shape(numbers[0]), total, dtype)
    wide = np.full(np.shape(numbers[0]), math.fsum(map(float, values)))
    with np.errstate(over="ignore"):
        return wide.astype(dtype) if dtype.kind == "f" and wide.astype(dtype) == wide else wide


class Attributes:
    """Exposure is summed. Other values that differ are all kept, as `name`, `name;2` and so on."""

    def __init__(self) -> None:
        self._values: dict[tuple[str, str], list[tuple[Any, np.dtype]]] = defaultdict(list)
        self._exposure: dict[tuple[str, str], dict[Reader, Any]] = defaultdict(dict)

    def add(self, reader: Reader, path: str, item: Any) -> None:
        """Take in the attributes of `item`, the group or dataset at `path` in an input."""
        if not len(item.attrs):
            return
        counted = counted_attributes(item, path, reader.exposure_rule)
        for name in item.attrs:
            if (path, name) == ("/", provenance.NAME):
                continue
            dtype = item.attrs.get_id(name).dtype
            if holds_references(dtype):
                cause = "its object references would point nowhere"
                raise cannot_carry(reader.path, f"the attribute {name} of {path}", cause)
            if name in counted:
                self._exposure[path, name][reader] = counted[name]
                continue
            value, values = item.attrs[name], self._values[path, _CYCLE.sub("", name)]
            if not any(same(value, other) for other, _ in values):
                values.append((value, dtype))

    def leave_out_exposure(self, inputs: set[Any], with_exposure: bool) -> list[str]:
        """Forget exposure unless it is wanted and all of `inputs` give it. Return its names."""
        gone = [
            key
            for key, held in self._exposure.items()
            if not (with_exposure and inputs <= held.keys())
        ]
        for key in gone:
            del self._exposure[key]
        return [f"the attribute {name}" for _, name in gone]

    def write(self, output: Any) -> None:
        """Give each object that the output has its attributes."""
        for path, name in {**self._values, **self._exposure}:
            values = self._values.get((path, name), [])
            if held := list(self._exposure.get((path, name), {}).values()):
                total = _joined(held)
                values = [(total, total.dtype), *values]
            for cycle, (value, dtype) in enumerate(values if path in output else (), 1):
                output[path].attrs.create(
                    name if cycle == 1 else f"{name};{cycle}", value, dtype=dtype
                )


def _joined(values: Sequence[Any]) -> NDArray:
    """Single numbers are summed, and lists of them, such as one for each subrun, appended."""
    if len(values) == 1:
        return np.asarray(values[0])
    if all(np.size(value) == 1 for value in values):
        return add_up(values)
    return np.concatenate([np.ravel(value) for value in values])
