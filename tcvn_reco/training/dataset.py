"""Slices as torch-geometric `Data`, for people who write their own training loop."""

from __future__ import annotations

import os
from collections.abc import Iterable, Iterator
from itertools import islice
from typing import Any

import torch
from torch.utils.data import IterableDataset, get_worker_info
from torch_geometric.data import Data

from tcvn_reco.io import open_reader
from tcvn_reco.model import MapTensors, ModelConfig
from tcvn_reco.selection import MAX_SCORED_PRONGS
from tcvn_reco.training.examples import Examples, Layout

_CHUNK_SLICES = 1000


class SliceDataset(IterableDataset[Data]):
    """Streams the labelled slices of event files, chosen as `tcvn run` chooses them.

    An item has the fields of `MapTensors`, so the model takes a `Batch` of them, and the labels
    `y`, `y_coarse`, `prong_y` and `prong_y_coarse`, where -1 is no class. `config` gives the map
    shape and the classes. `shuffle` is the number of slices mixed in memory, drawn from all over
    the files; the order follows torch's seed. `options` are `open_reader`'s.
    """

    def __init__(
        self,
        files: str | os.PathLike[str] | Iterable[str | os.PathLike[str]],
        config: ModelConfig | None = None,
        *,
        shuffle: int = 0,
        max_prongs: int = MAX_SCORED_PRONGS,
        **options: Any,
    ) -> None:
        classes = (config.map_shape, config.event_classes, config.prong_classes) if config else ()
        self._layout = Layout(*classes, max_prongs=max_prongs)  # type: ignore[misc]
        self._shuffle = shuffle
        self._chunks = []
        for path in [files] if isinstance(files, str | os.PathLike) else files:
            with open_reader(path, **options) as reader:
                self._layout.check(reader)
            self._chunks += [(reader, start) for start in range(0, len(reader), _CHUNK_SLICES)]

    def __iter__(self) -> Iterator[Data]:
        worker = get_worker_info()
        chunks = self._chunks[worker.id :: worker.num_workers] if worker else self._chunks
        pending = (chunks[index] for index in self._order(len(chunks)))
        while group := list(islice(pending, max(1, -(-self._shuffle // _CHUNK_SLICES)))):
            items: list[Data] = []
            for reader, start in group:
                with reader:
                    labelled = self._layout.read(reader.read(start, start + _CHUNK_SLICES))
                items += _as_data(labelled.examples())
            yield from (items[index] for index in self._order(len(items)))

    def _order(self, count: int) -> Iterable[int]:
        return torch.randperm(count).tolist() if self._shuffle else range(count)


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
    for name, labels, length in (("y", examples.event, 1), ("prong_y", examples.prongs, prongs)):
        fields[name] = torch.from_numpy(labels.fine).split(length)
        fields[f"{name}_coarse"] = torch.from_numpy(labels.coarse).split(length)
    for index, count in enumerate(prongs):
        # Copies, or a worker would send the whole chunk with each item.
        own = {name: parts[index].clone() for name, parts in fields.items()}
        yield Data(**own, num_nodes=1 + count)
