"""HDF5 files: h5cafs, files trimmed to their maps, the sparse training layout, and n-nbar's."""

from __future__ import annotations

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from tcvn_reco.errors import InputError
from tcvn_reco.io.hdf5.h5caf import H5cafReader
from tcvn_reco.io.hdf5.pixel_lists import NnbarReader, PixelListReader
from tcvn_reco.io.hdf5.reader import Hdf5Reader, open_file, provenance_of
from tcvn_reco.io.hdf5.sparse import SparseReader
from tcvn_reco.io.hdf5.trimmed import TrimmedReader
from tcvn_reco.io.hdf5.writer import Hdf5Writer as open_writer
from tcvn_reco.io.renaming import remembered

__all__ = ["open_reader", "open_writer", "read_provenance"]


def open_reader(path: Path, tree: str | None, branches: Mapping[str, str]) -> Hdf5Reader:
    file = open_file(path)
    try:
        earlier = remembered(provenance_of(file))
        tree = tree or earlier.get("tree")
        still_there = {k: v for k, v in earlier.get("branches", {}).items() if v and v in file}
        for layout in (SparseReader, H5cafReader, NnbarReader, PixelListReader, TrimmedReader):
            if layout.recognises(file, {**still_there, **branches}):
                return layout(path, file, tree, branches)
        if provenance_of(file):
            raise InputError("it is an output that holds scores but no slices; read its input")
        raise InputError(
            "it is an HDF5 file of no known layout: it needs NOvA's tables (rec.hdr), a dataset "
            "cvnmap or cvnmap_index, or the sparse training layout (event_pixels_values)"
        )
    except BaseException:
        file.close()
        raise


def read_provenance(path: Path) -> dict[str, Any] | None:
    with open_file(path) as file:
        return provenance_of(file)
