"""The attributes of several HDF5 inputs, combined."""

from __future__ import annotations

from collections import defaultdict
from typing import Any

import numpy as np

from tcvn_reco import provenance
from tcvn_reco.io.errors import cannot_carry
from tcvn_reco.io.hdf5.objects import holds_references
from tcvn_reco.io.names import is_exposure
from tcvn_reco.io.reader import Reader


def same(first: Any, second: Any) -> bool:
    numeric = all(np.asarray(value).dtype.kind == "f" for value in (first, second))
    return np.array_equal(first, second, equal_nan=numeric)


def summable(first: Any, second: Any) -> bool:
    numeric = all(np.asarray(value).dtype.kind in "iuf" for value in (first, second))
    return numeric and np.size(first) == np.size(second) == 1


class Attributes:
    """Exposure is summed. Other values that differ are all kept, as `name`, `name;2` and so on."""

    def __init__(self) -> None:
        self._values: dict[tuple[str, str], list[tuple[Any, np.dtype]]] = defaultdict(list)
        self._exposure: dict[tuple[str, str], set[Reader]] = defaultdict(set)

    def add(self, reader: Reader, path: str, item: Any) -> None:
        for name in item.attrs:
            if (path, name) == ("/", provenance.NAME):
                continue
            dtype = item.attrs.get_id(name).dtype
            if holds_references(dtype):
                cause = "its object references would point nowhere"
                raise cannot_carry(reader.path, f"the attribute {name} of {path}", cause)
            value, values = item.attrs[name], self._values[path, name]
            counts = is_exposure(name) and summable(value, value)
            if counts:
                self._exposure[path, name].add(reader)
            if counts and values and summable(values[0][0], value):
                total = values[0][0] + value
                values[0] = total, total.dtype
            elif not any(same(value, other) for other, _ in values):
                values.append((value, dtype))

    def leave_out_exposure(self, inputs: set[Any], with_exposure: bool) -> list[str]:
        """Forget exposure unless it is wanted and all of `inputs` give it. Return its names."""
        gone = [
            key for key, held in self._exposure.items() if not (with_exposure and inputs <= held)
        ]
        for key in gone:
            del self._values[key]
        return [f"the attribute {name}" for _, name in gone]

    def write(self, output: Any) -> None:
        for (path, name), values in self._values.items():
            for cycle, (value, dtype) in enumerate(values if path in output else (), 1):
                output[path].attrs.create(
                    name if cycle == 1 else f"{name};{cycle}", value, dtype=dtype
                )
