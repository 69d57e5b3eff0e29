"""What every input format offers."""

from __future__ import annotations

import os
from abc import ABC, abstractmethod
from collections.abc import Collection, Iterator
from dataclasses import replace
from difflib import get_close_matches
from functools import cached_property
from pathlib import Path
from typing import Any, BinaryIO, TypeVar

import numpy as np
from numpy.typing import NDArray

from tcvn_reco.errors import InputError
from tcvn_reco.expressions import Expression
from tcvn_reco.io import renaming
from tcvn_reco.io.errors import ReadError, reading
from tcvn_reco.io.renaming import Branches
from tcvn_reco.io.slice_range import SliceRange
from tcvn_reco.io.stored_outputs import stored_outputs
from tcvn_reco.maps import MapShape, SliceBatch
from tcvn_reco.scoring.outputs import OutputSpec
from tcvn_reco.selection import NOT_FILLED
from tcvn_reco.storage.exposure import ExposureRule
from tcvn_reco.storage.stamps import Stamp
from tcvn_reco.values import Values

ReaderT = TypeVar("ReaderT", bound="Reader")


class Reader(ABC):
    """The slices of one file, numbered from 0.

    A reader opens its file when it needs it, once in each process. It stays usable after
    `close`, a fork or pickling, so a job can hold readers for thousands of files.
    """

    format: str
    """`TTree`, `RNTuple`, `h5caf`, `trimmed HDF5` and so on."""
    entries: int
    """The number of slices."""
    aliases: dict[str, str]
    """Our names, and those of added columns, with the file's own name for each."""
    provenance: dict[str, Any] | None
    """The record of the job that wrote the file, if it was one of ours."""
    description: dict[str, Any]
    """The `tree`, `branches` and `mapScale` in force, whether given or remembered by the file."""
    checks_fit = True
    """False if the user accepts input that does not fit the model."""
    exposure_rule = ExposureRule()
    """Tells which of the file's numbers are exposure."""
    has_hits = False
    """Whether maps can be made, by the rule of some detector."""
    has_prong_maps = False
    """Whether prongs' maps are stored or can be made."""
    lists_prongs = True
    """False if the file only says how many prongs each slice has."""
    map_shape: MapShape | None = None
    """The shape of stored maps; None if there are none."""
    slice_offsets: NDArray[np.int64] | None = None
    """In the reader behind a `SplitReader`: each entry's first slice, followed by the total."""

    def __init__(self, path: Path, file: Any) -> None:
        self.path = path
        self.stamp = Stamp.of(path)
        self._exposure: dict[str, float] | None = None
        self._resolved = path.absolute()
        self._file, self._process = file, os.getpid()
        self._cache: dict[Any, Any] = {}
        self.description = {}
        self._formulas: dict[str, renaming.Formula] = {}
        self._hidden: Collection[str] = ()
        self._expressions: dict[str, Expression] = {}
        self._no_maps: str | None = None  # why the file cannot be scored

    def __len__(self) -> int:
        return self.entries

    def __bool__(self) -> bool:
        return True

    def __contains__(self, name: str) -> bool:
        return name in self.aliases or (name not in self._hidden and self._has_column(name))

    def __enter__(self: ReaderT) -> ReaderT:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def __getstate__(self) -> dict[str, Any]:
        return self.__dict__ | {"_file": None, "_cache": {}}

    @property
    @abstractmethod
    def columns(self) -> Collection[str]:
        """The file's own names for its columns: branches, fields or `group/dataset`."""

    @property
    def has_truth(self) -> bool:
        """Whether the slices' true classes can be told."""
        coded = "true_interaction" in self or "true_event_target" in self
        return coded or ("true_pdg" in self and "true_iscc" in self)

    @property
    def added_labels(self) -> list[str]:
        """The labels of all modules that added columns in earlier jobs."""
        return (self.provenance or {}).get("labels", [])

    @property
    def score_labels(self) -> list[str]:
        """The labels of the modules whose scores the file holds."""
        return list(self._outputs)

    @property
    def obstacle(self) -> str | None:
        """Why the file cannot be scored, or None if it has the hits or maps for that."""
        return self._no_maps

    def declared_outputs(self, label: str) -> tuple[OutputSpec, ...]:
        """The outputs, with their class lists, of the model that wrote a label's scores."""
        if label not in self._outputs:
            raise self._no_label(label)
        return self._outputs[label]

    def score_fields(self, label: str) -> tuple[list[str], list[str]]:
        """The names of a label's fields: those for slices, and those for prongs."""
        prefix = f"{label}_"
        fields = [name.removeprefix(prefix) for name in self.aliases if name.startswith(prefix)]
        if not fields:
            raise self._no_label(label)
        return (
            [field for field in fields if not field.startswith("prong_")],
            [field.removeprefix("prong_") for field in fields if field.startswith("prong_")],
        )

    def exposure(self) -> dict[str, float]:
        """The total of each number, histogram or column that is exposure, by its path."""
        if self._exposure is None:
            with reading(self.path):
                self._exposure = self._read_exposure()
        return self._exposure

    def require_maps(self, shape: MapShape | None = None) -> None:
        """Stop with the cause unless the file has hits, or maps of this shape."""
        if self._no_maps:
            raise ReadError(f"{self.path}: {self._no_maps}")
        if shape and self.map_shape and tuple(shape) != self.map_shape:
            raise ReadError(
                f"{self.path}: its maps have shape {self.map_shape}, but {tuple(shape)} is needed"
            )

    def require(self, text: str) -> None:
        """Stop with the cause unless `text` is a column, or an expression over the columns."""
        if text not in self and (len(self) or self.columns):
            self.expression(text)

    def require_columns(self, needed: Collection[str]) -> None:
        """Stop, with a description to start from, unless the file has each of our `needed`."""
        if (len(self) or self.columns) and (cause := self.lack_of(needed)):
            raise ReadError(f"{self.path}: {cause}")

    def lack_of(self, needed: Collection[str]) -> str | None:
        """Which of our columns the file lacks and what to do about it, or None if it has all."""
        if not (missing := [name for name in needed if name not in self]):
            return None
        from tcvn_reco.io.suggestions import advice

        return f"it has no branch {', '.join(missing)}. {advice(self, missing)}"

    def our_names_for(self, own_name: str) -> list[str]:
        """Our names that stand for a column of the file, or are worked out from it."""
        return [ours for ours, own in self.aliases.items() if own_name in self._sources(own)]

    def place(self, position: int | np.integer) -> str:
        """Where a slice is in the file, for a message."""
        return f"entry {position}"

    def expression(self, text: str) -> Expression:
        """`text` as an expression over our names and the file's own."""
        if text not in self._expressions:
            with reading(self.path):
                expression = Expression(text, self.__contains__)
            for name in expression.names:
                self.own_name(name)
            self._expressions[text] = expression
        return self._expressions[text]

    def own_name(self, name: str) -> str:
        """The file's name for a column that is given by our name or by that one."""
        if name not in self:
            hint = self._nearest(name)
            raise ReadError(f"{self.path}: it has no column {name}{hint}")
        return self.aliases.get(name, name)

    def read(self, start: int = 0, stop: int | None = None) -> SliceRange:
        """The slices from `start` up to `stop`, cut off at the end of the file."""
        start, stop, _ = slice(start, stop).indices(len(self))
        return SliceRange(self, start, max(start, stop))

    def chunks(
        self, size: int = 1000, start: int = 0, stop: int | None = None
    ) -> Iterator[SliceRange]:
        """Consecutive chunks. Read in order, no part of the file is decompressed twice."""
        whole = self.read(start, stop)
        for first in range(whole.start, whole.stop, size):
            yield SliceRange(self, first, min(first + size, whole.stop))

    def close(self) -> None:
        """Release the file and what was cached from it."""
        if self._file is not None and self._process == os.getpid():
            self._file.close()
        self._file, self._cache = None, {}

    # The rest is for `SliceRange`, the writers and the formats.

    @property
    def file(self) -> Any:
        if self._file is None or self._process != os.getpid():
            self.stamp.verify()
            with reading(self.path):
                self._file, self._process = self._open(self._resolved), os.getpid()
            self._cache = {}
        return self._file

    @property
    def cache(self) -> dict[Any, Any]:
        """Lives as long as the open file."""
        _ = self.file
        return self._cache

    def open_bytes(self) -> BinaryIO:
        """The file as a stream of the caller's own."""
        return self._resolved.open("rb")

    def by_slice(self) -> Reader:
        """A reader with a record for each slice: this one, unless its entries hold several."""
        return self

    def slice_counts(self, start: int, stop: int) -> NDArray[np.int64]:
        """How many slices each of these entries holds."""
        if self.slice_offsets is None:
            return np.ones(stop - start, np.int64)
        return np.diff(self.slice_offsets[start : stop + 1])

    def boundary(self, position: int) -> int:
        """The first slice, from this one on, that starts an entry; or the end of the file."""
        return position

    def column(self, chunk: SliceRange, own_name: str) -> Values:
        """A chunk's values of a stored column, or of one that the description works out."""
        if own_name not in self._formulas:
            return self.read_column(own_name, chunk.start, chunk.stop)
        expression, sources = self._formulas[own_name]
        return expression.evaluate(lambda name: chunk.own_values(sources[name]), len(chunk))

    def stored_maps(self, chunk: SliceRange) -> SliceBatch:
        """A chunk's stored maps, on the scale that the description gives."""
        batch, scale = self.read_maps(chunk), self.description.get("mapScale", 1)
        if scale == 1:
            return batch
        slices, prongs = (
            replace(maps, values=maps.values * np.float32(scale))
            for maps in (batch.slices, batch.prongs)
        )
        return replace(batch, slices=slices, prongs=prongs)

    @abstractmethod
    def read_column(self, own_name: str, start: int, stop: int) -> Values:
        """A stored column's values for the slices from `start` up to `stop`."""

    @abstractmethod
    def count_prongs(self, chunk: SliceRange) -> NDArray[np.int64]:
        """How many prongs each of the slices has."""

    @abstractmethod
    def read_maps(self, chunk: SliceRange) -> SliceBatch:
        """The stored maps of the slices and their prongs, blank where there is none."""

    @staticmethod
    @abstractmethod
    def _open(path: Path) -> Any: ...

    def _read_exposure(self) -> dict[str, float]:
        return {}

    def _has_column(self, own_name: str) -> bool:
        return own_name in self.columns

    @cached_property
    def _outputs(self) -> dict[str, tuple[OutputSpec, ...]]:
        with reading(self.path):
            return stored_outputs(self.provenance, self.aliases)

    def _sources(self, own_name: str) -> set[str]:
        if own_name not in self._formulas:
            return {own_name}
        return set().union(*map(self._sources, self._formulas[own_name].sources.values()))

    def _rename(self, branches: Branches) -> None:
        """Apply the user's description, on top of the one that the file remembers."""
        earlier = renaming.remembered(self.provenance).get("branches", {})
        naming = renaming.Naming(self.aliases, self._has_column)
        try:
            naming.apply(branches, earlier)
        except renaming.MissingColumn as error:
            raise InputError(f"{error}{self._nearest(error.name)}") from None
        self.aliases, self._formulas = naming.aliases, naming.formulas
        self._hidden = {ours for ours, text in naming.branches.items() if text is None}
        self.description |= {"branches": naming.branches} if naming.branches else {}

    def _no_label(self, label: str) -> ReadError:
        known = ", ".join(self.score_labels) or "none"
        return ReadError(f"{self.path}: no scores are labelled {label}; its labels: {known}")

    def _nearest(self, name: str) -> str:
        close = get_close_matches(name, [*self.aliases, *self.columns], n=1)
        return f"; did you mean {close[0]}?" if close else ""


def pick(data: NDArray, rows: NDArray[np.int64]) -> NDArray:
    """`data[rows]`, with NaN or -5 where a row is -1. Integers become int64, to hold -5."""
    floating = data.dtype.kind == "f"
    blank, dtype = (np.nan, data.dtype) if floating else (NOT_FILLED, np.dtype(np.int64))
    picked = np.full((len(rows), *data.shape[1:]), blank, dtype)
    picked[rows >= 0] = data[rows[rows >= 0]]
    return picked
