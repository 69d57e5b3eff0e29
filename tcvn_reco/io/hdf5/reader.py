"""What the HDF5 layouts share, and what the writer needs to know of each."""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Collection, Mapping, Sequence
from enum import Enum, auto
from functools import cached_property, partial
from pathlib import Path
from typing import Any

import h5py
import numpy as np
from numpy.typing import NDArray

from tcvn_reco import provenance
from tcvn_reco.errors import InputError
from tcvn_reco.io import stored_maps
from tcvn_reco.io.chunk import Chunk
from tcvn_reco.io.columns import Column
from tcvn_reco.io.hdf5.rows import Ranges, Rows
from tcvn_reco.io.reader import Reader
from tcvn_reco.maps import SparseMaps

Added = Sequence[tuple[Column, NDArray]]


class Role(Enum):
    """What filtering and merging do to a dataset."""

    SLICES = auto()  # its rows belong to slices: they follow a filter, and inputs are appended
    EXPOSURE = auto()  # kept whole; appended, or summed if it is a single number
    TABLE = auto()  # kept whole, and appended
    FIXED = auto()  # kept whole, and must be the same in all inputs


def open_file(path: Path) -> Any:
    # `Rows` reads whole chunks and keeps what it needs, so HDF5's own cache would only add memory.
    return h5py.File(path if isinstance(path, Path) else path.open("rb"), "r", rdcc_nbytes=0)


def provenance_of(file: Any) -> dict[str, Any] | None:
    return provenance.decode(file.attrs.get(provenance.NAME))


def is_dataset(file: Any, name: str) -> bool:
    return bool(name) and name in file and file.get(name, getclass=True) is h5py.Dataset


class Hdf5Reader(Reader):
    _open = staticmethod(open_file)

    def __init__(self, path: Path, file: Any) -> None:
        super().__init__(path, file)
        self.provenance = provenance_of(file)
        self.aliases = {}

    @classmethod
    @abstractmethod
    def recognises(cls, file: Any, branches: Mapping[str, str]) -> bool: ...

    @cached_property
    def columns(self) -> Collection[str]:
        found: list[str] = []
        self.file.visititems(
            lambda name, item: found.append(name) if isinstance(item, h5py.Dataset) else None
        )
        return found

    @abstractmethod
    def role(self, name: str, dataset: Any) -> Role: ...

    @abstractmethod
    def kept_rows(self, name: str, kept: NDArray[np.bool_]) -> Ranges:
        """The rows of a `SLICES` dataset that belong to the kept slices."""

    @abstractmethod
    def added_name(self, column: Column) -> str:
        """The dataset that holds an added column."""

    @abstractmethod
    def added_rows(
        self, chunk: Chunk, added: Added, kept: NDArray[np.bool_], with_keys: bool
    ) -> dict[str, NDArray]:
        """The rows to append to each dataset for a chunk. `added` covers only the kept slices."""

    def can_extend(self, group: str) -> bool:
        """Whether a group came from an earlier job, and has the rows that `added_rows` gives."""
        columns = (
            Column(label, "", per_prong=p) for label in self.added_labels for p in (False, True)
        )
        return group in self.file and any(
            self.added_name(c).startswith(f"{group}/") for c in columns
        )

    def holds_positions(self, name: str) -> bool:
        """Whether a dataset holds row numbers, which filtering and merging change."""
        return False

    def renumber(
        self,
        name: str,
        data: NDArray,
        rows: NDArray[np.int64],
        kept: NDArray[np.bool_],
        earlier: Mapping[str, int],
    ) -> NDArray:
        """Such a dataset's `rows` for an output in which each dataset has `earlier` rows.

        `earlier[""]` is the number of slices.
        """
        return data

    def is_key(self, name: str) -> bool:
        """Whether a dataset only joins its group to others, so lives as long as the group."""
        return False

    def is_essential(self, name: str) -> bool:
        """Whether a key stays even if the rest of its group is dropped."""
        return False

    def may_lack(self, name: str) -> bool:
        """Whether this file can be merged with one that has rows in the dataset `name`."""
        return not len(self)

    def identities(self) -> dict[str, NDArray]:
        """The slices' keys, if they must stay unique in a merged file."""
        return {}

    def _has_column(self, own_name: str) -> bool:
        return is_dataset(self.file, own_name)

    def _take(self, name: str, rows: NDArray[np.int64] | Ranges) -> NDArray:
        if name not in self.cache:
            self.cache[name] = Rows(self.file[name])
        return self.cache[name].take(rows)

    def _take_column(self, name: str, rows: NDArray[np.int64]) -> NDArray:
        """Like `_take`, with NOvA's shape (N, 1) made (N,)."""
        data = self._take(name, rows)
        return data[:, 0] if data.shape[1:] == (1,) else data

    def _take_maps(self, name: str, rows: NDArray[np.int64]) -> SparseMaps:
        """Blank where a row is -1."""
        if (name, "maps") not in self.cache:
            assert self.map_shape
            decode = partial(stored_maps.sparsify, shape=self.map_shape)
            self.cache[name, "maps"] = Rows(self.file[name], decode)
        maps = self.cache[name, "maps"].take(rows[rows >= 0])
        stored_maps.check_pixels(name, maps.values)  # only now: a bad map must not fail its block
        return stored_maps.with_blanks(maps, rows >= 0)

    def _inspect_maps(self, *names: str) -> None:
        try:
            shapes = {stored_maps.shape_of(name, self.file[name].shape) for name in names}
            if len(shapes) > 1:
                raise InputError(f"the maps in {' and '.join(names)} differ in shape")
            (self.map_shape,) = shapes
        except InputError as error:
            self._no_maps = str(error)
