"""Slices as torch-geometric `Data`, for people who write their own training loop."""

from __future__ import annotations

import os
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from functools import cached_property
from itertools import islice
from typing import Any, NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch.utils.data import IterableDataset, get_worker_info
from torch_geometric.data import Data

from tcvn_reco.errors import InputError
from tcvn_reco.io import Keys, Reader, SliceRange, open_reader
from tcvn_reco.jobfiles import load_job
from tcvn_reco.model import MapTensors
from tcvn_reco.parameters import validate
from tcvn_reco.scoring.declaration import Declaration
from tcvn_reco.scoring.fit import check_fit
from tcvn_reco.training.augment import Augmenter
from tcvn_reco.training.config import Augmentation
from tcvn_reco.training.examples import Examples, Labelled, Labelling
from tcvn_reco.training.survey import unit_of

_CHUNK_SLICES = 1000
_COLUMN = "#column "  # keeps a column apart from an output of the same name


class SliceData(Data):
    """One slice. A batch joins each field as it is, whatever its name."""

    def __inc__(self, *_arguments: Any, **_options: Any) -> int:
        return 0  # torch-geometric would renumber a column named like `edge_index`

    def __cat_dim__(self, *_arguments: Any, **_options: Any) -> int:
        return 0


class _Piece(NamedTuple):
    """Some of the usable slices of one chunk."""

    reader: Reader
    start: int
    usable: slice = slice(None)


class SliceDataset(IterableDataset[Data]):
    """Streams the labelled slices of event files, chosen as `tcvn run` chooses them.

    The model takes a torch-geometric `Batch` of the items. Each has these fields:

    - those of `MapTensors`, and the key: `run`, `subrun`, `event` and `slice`;
    - `y` and `prong_y`, the fine classes, and `y_coarse` and `prong_y_coarse`; -1 is no class;
    - `y_NAME` for each further output of `config`: a fine class, or a number, with NaN for none;
    - each of `columns`, with a row for the slice or for each prong that was chosen.

    Under `torch.distributed` each rank streams its own part. The parts are equal, so that no rank
    waits for ever, and fewer slices than there are ranks may be left over. `len` is the part's;
    the first call reads the files through.

    Args:
        files: One name or several.
        config: The model's, for its maps, its choice of prongs and its outputs. The default is
            NOvA's, with the shape of stored maps.
        shuffle: How many slices are mixed in memory, drawn from all over the files. The order
            follows torch's seed.
        max_prongs: In place of the model's limit.
        columns: Names or expressions; or a mapping from a field's name to one.
        cut: An expression. Only the slices that pass are given.
        augment: True for the default job's augmentation, or a job's `augment` table. It follows
            torch's seed, and changes the maps but not `columns`.
        check_input: Whether to refuse files that do not fit `config`.
        **options: `open_reader`'s.
    """

    def __init__(
        self,
        files: str | os.PathLike[str] | Iterable[str | os.PathLike[str]],
        config: Declaration | None = None,
        *,
        shuffle: int = 0,
        max_prongs: int | None = None,
        columns: Iterable[str] | Mapping[str, str] = (),
        cut: str | None = None,
        augment: bool | Mapping[str, Any] = False,
        check_input: bool = True,
        **options: Any,
    ) -> None:
        readers = []
        for path in [files] if isinstance(files, str | os.PathLike) else files:
            with open_reader(path, **options) as reader:
                readers += [reader] if len(reader) else []
        self._labelling = Labelling(_declaration(config, readers, max_prongs), cut)
        names = [columns] if isinstance(columns, str) else columns
        self._columns = dict(columns) if isinstance(columns, Mapping) else {it: it for it in names}
        if taken := self._columns.keys() & _own_fields(self._labelling.declaration):
            raise InputError(f"the name {min(taken)} is taken; give columns as {{name: column}}")
        for reader in readers:
            reader.checks_fit = check_input
            with reader:
                check_fit(reader, self._labelling.declaration)
                self._labelling.check(reader)
                for text in self._columns.values():
                    reader.require(text)
        self._chunks = [_Piece(it, at) for it in readers for at in range(0, len(it), _CHUNK_SLICES)]
        if shuffle:  # the same in every rank, so that sorted files give each of them every kind
            order = np.random.default_rng(0).permutation(len(self._chunks))
            self._chunks = [self._chunks[index] for index in order]
        self._shuffle = shuffle
        self._augment = self._augmenter(augment) if augment else None
        self._rank, self._ranks = 0, 1
        self._find_rank()

    def __len__(self) -> int:
        self._find_rank()
        return sum(self._counts) // self._ranks

    def __iter__(self) -> Iterator[Data]:
        pieces = self._own_pieces()
        pending = (pieces[index] for index in self._order(len(pieces)))
        while group := list(islice(pending, max(1, -(-self._shuffle // _CHUNK_SLICES)))):
            items: list[Data] = []
            for piece in group:
                examples = self._read(piece)
                if self._augment and len(examples):
                    seed = int(torch.randint(2**62, ())), self._rank
                    examples = self._augment(examples, np.random.default_rng(seed))
                items += _as_data(examples)
            yield from (items[index] for index in self._order(len(items)))

    def _find_rank(self) -> None:
        """Remembered, since a loader's process may not be in the group."""
        if torch.distributed.is_available() and torch.distributed.is_initialized():
            self._rank, self._ranks = (
                torch.distributed.get_rank(),
                torch.distributed.get_world_size(),
            )
            _ = self._counts  # once, and not in each loader

    @cached_property
    def _counts(self) -> list[int]:
        return [len(self._read(chunk)) for chunk in self._chunks]

    def _own_pieces(self) -> list[_Piece]:
        worker = get_worker_info()
        index, workers = (worker.id, worker.num_workers) if worker else (0, 1)
        self._find_rank()
        if self._ranks == 1:
            return self._chunks[index::workers]
        size = len(self)
        first, end = (self._rank * size + size * at // workers for at in (index, index + 1))
        pieces, offset = [], 0
        for chunk, count in zip(self._chunks, self._counts, strict=True):
            if offset < end and offset + count > first:
                pieces.append(chunk._replace(usable=slice(max(0, first - offset), end - offset)))
            offset += count
        return pieces

    def _order(self, count: int) -> Iterable[int]:
        return torch.randperm(count).tolist() if self._shuffle else range(count)

    def _read(self, piece: _Piece) -> Examples:
        with piece.reader:
            chunk = piece.reader.read(piece.start, piece.start + _CHUNK_SLICES)
            examples = self._with_columns(self._labelling.read(chunk), chunk).examples()
        return examples.take(np.arange(len(examples))[piece.usable])

    def _with_columns(self, labelled: Labelled, chunk: SliceRange) -> Labelled:
        slices, prongs = dict(labelled.slices), dict(labelled.prongs)
        slices |= {_COLUMN + name: getattr(chunk.keys, name) for name in Keys._fields}
        for name, text in self._columns.items():
            if chunk.values(text).counts is None:
                slices[_COLUMN + name] = chunk.per_slice(text)
            else:
                prongs[_COLUMN + name] = np.asarray(chunk.per_prong(text))
        return replace(labelled, slices=slices, prongs=prongs)

    def _augmenter(self, table: bool | Mapping[str, Any]) -> Augmenter:
        settings = load_job("tcvn_train.fcl").to_dict()["augment"] if table is True else table
        maps = (self._read(chunk).maps.slices.values for chunk in self._chunks)
        pixels = next((values[values > 0] for values in maps if (values > 0).any()), None)
        unit = 1 if pixels is None else unit_of(float(np.median(pixels)))
        declaration = self._labelling.declaration
        further = [spec.name for spec in declaration.outputs[2:]]
        return Augmenter(validate(Augmentation, settings, "augment"), declaration, unit, further)


def _declaration(
    given: Declaration | None, readers: list[Reader], limit: int | None
) -> Declaration:
    if given is not None:
        declaration = Declaration(**given.declared())
    elif readers and readers[0].map_shape:
        declaration = Declaration(readers[0].map_shape, max_pixel=None)
    else:
        declaration = Declaration()
    choice = declaration.prong_choice
    choice = choice if limit is None else replace(choice, limit=limit)
    return replace(declaration, prong_choice=choice, saw_prongs=None)


def _own_fields(declaration: Declaration) -> set[str]:
    """The names that an item, or a batch of items, needs for itself."""
    labels = [_label_field(spec.name) for spec in declaration.outputs]
    coarse = [f"{name}_coarse" for name in labels]
    return {*MapTensors._fields, *labels, *coarse, "ptr", *dir(SliceData)}


def _label_field(output: str) -> str:
    return {"event": "y", "prong": "prong_y"}.get(output, f"y_{output}")


def _as_data(examples: Examples) -> Iterator[Data]:
    maps = MapTensors.of(examples.maps)
    prongs = maps.prong_counts.tolist()
    prong_pixels = [int(sizes.sum()) for sizes in maps.prong_sizes.split(prongs)]
    slice_pixels = maps.slice_sizes.tolist()
    lengths = slice_pixels, slice_pixels, 1, prong_pixels, prong_pixels, prongs, 1
    fields = {
        name: field.split(length)
        for name, field, length in zip(maps._fields, maps, lengths, strict=True)
    }
    for table, length in ((examples.slices, 1), (examples.prongs, prongs)):
        for name, column in table.items():
            fields |= {key: _tensor(it).split(length) for key, it in _named(name, column).items()}
    for index, count in enumerate(prongs):
        # Copies, or a worker would send the whole chunk with each item.
        own = {name: parts[index].clone() for name, parts in fields.items()}
        yield SliceData(**own, num_nodes=1 + count)


def _named(name: str, column: NDArray) -> dict[str, NDArray]:
    if name.startswith(_COLUMN):
        return {name.removeprefix(_COLUMN): column}
    field = _label_field(name)
    if column.ndim == 1:
        return {field: column.astype(np.float32)}
    return {field: column[:, 0], f"{field}_coarse": column[:, 1]}


def _tensor(column: NDArray) -> torch.Tensor:
    return torch.tensor(column.astype(np.int64) if column.dtype.kind in "iu" else column)
