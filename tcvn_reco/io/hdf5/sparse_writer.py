"""Write maps and labels in the sparse training layout."""

from __future__ import annotations

from collections.abc import Mapping
from contextlib import closing
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from tcvn_reco.errors import InputError
from tcvn_reco.io.hdf5.aligned import PER_PRONG
from tcvn_reco.io.hdf5.output import OutputFile
from tcvn_reco.io.hdf5.storage import create
from tcvn_reco.maps import SliceBatch, SparseMaps
from tcvn_reco.storage import provenance
from tcvn_reco.values import Values, offsets_of


def write_sparse(path: Path, batch: SliceBatch, labels: Mapping[str, Values], record: str) -> None:
    """Fill the empty file at `path`. A label with `counts` is of prongs."""
    used = np.arange(batch.prong_counts.max(initial=1)) < batch.prong_counts[:, None]
    datasets = {"full_pixels_shape": np.array(batch.shape), "prong_mask": used}
    datasets |= _pixel_lists("event", batch.slices, np.ones((len(batch), 1), bool))
    datasets |= _pixel_lists("prong", batch.prongs, used)
    for name, (data, counts) in labels.items():
        if name in datasets:
            raise InputError(f"the layout itself needs the name {name}; give the label another")
        datasets[name] = data if counts is None else _in_slots(data, used)
    with closing(OutputFile(path, "w")) as output, output.access() as file:
        for name, data in datasets.items():
            create(file, name, data.shape, data.dtype, len(data))[...] = data
            if name in labels:
                file[name].attrs[PER_PRONG] = labels[name].counts is not None
        file.attrs[provenance.NAME] = record


def _pixel_lists(kind: str, maps: SparseMaps, used: NDArray[np.bool_]) -> dict[str, NDArray]:
    """A row for each place that is filled in any view. `used` marks the slots of the maps."""
    views, rows, columns = maps.shape
    view, places = np.divmod(maps.pixels, rows * columns)
    owners = np.repeat(np.arange(len(maps)), maps.sizes)
    keys, row_of_pixel = np.unique(owners * (rows * columns) + places, return_inverse=True)
    values = np.zeros((len(keys), views), np.float32)
    values[row_of_pixel, view] = maps.values
    owners, row, column = np.unravel_index(keys, (max(len(maps), 1), rows, columns))
    edges = np.searchsorted(owners, offsets_of(used.sum(axis=1)))
    slots = np.nonzero(used)[1][owners]
    return {
        f"{kind}_pixels_coordinates": np.stack([slots, row, column], axis=1).astype(np.int32),
        f"{kind}_pixels_values": values,
        f"{kind}_compressed_index": np.stack([edges[:-1], edges[1:]], axis=1),
    }


def _in_slots(data: NDArray, used: NDArray[np.bool_]) -> NDArray:
    """A column of prongs, with -1 in the unused slots if its type can hold that."""
    slots = np.full((*used.shape, *data.shape[1:]), -(data.dtype.kind in "if"), data.dtype)
    slots[used] = data
    return slots
