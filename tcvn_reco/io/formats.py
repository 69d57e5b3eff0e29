"""Tell a file's format by its content, and open it for reading or writing."""

from __future__ import annotations

import math
import os
from collections.abc import Sequence
from functools import partial
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING, Any

from tcvn_reco.errors import InputError
from tcvn_reco.io.columns import Column, KeepRules
from tcvn_reco.io.errors import ReadError, WriteError, reading
from tcvn_reco.io.reader import Reader
from tcvn_reco.io.renaming import Branches, remembered
from tcvn_reco.io.writer import Writer
from tcvn_reco.storage.containers import container_of
from tcvn_reco.storage.urls import Url, locate

if TYPE_CHECKING:
    from tcvn_reco.io.split_writer import SplitWriter

EXAMPLE_FILE = Path(__file__).parents[1] / "data" / "example.root"
"""300 slices of a stand-in simulation, with hits, prongs and truth."""

_SUFFIXES = {".root": "root", ".h5": "hdf5", ".hdf5": "hdf5"}


def open_reader(
    path: str | os.PathLike[str] | Url,
    *,
    tree: str | None = None,
    branches: Branches | None = None,
    map_scale: float | None = None,
) -> Reader:
    """Open an event file of any format. An output of ours remembers the last three arguments.

    Args:
        path: The file, or its `root://` or `https://` URL.
        tree: Chooses among several ROOT trees, or among an h5caf's vertex prefixes.
        branches: Our names, each with the file's column or an expression over its columns, as in
            `{"hit_energy": "hitE / 1000"}`. None hides a name.
        map_scale: What stored maps are multiplied by.

    Raises:
        ReadError: The file is missing, damaged or foreign, or does not fit the description.
    """
    path = _located(path)
    with reading(path):
        reader: Reader = _backend(_container(path)).open_reader(path, tree, branches or {})
        try:
            earlier = remembered(reader.provenance)
            if map_scale is not None and (reader.has_hits or not 0 < map_scale < math.inf):
                raise InputError(
                    "mapScale is a positive factor for stored maps; scale hits with an "
                    'expression, as in hit_energy: "hit_energy / 1000"'
                )
            tree, map_scale = tree or earlier.get("tree"), map_scale or earlier.get("mapScale")
            reader.description |= {k: v for k, v in (("tree", tree), ("mapScale", map_scale)) if v}
            return reader.by_slice()
        except BaseException:
            reader.close()
            raise


def read_provenance(path: str | os.PathLike[str] | Url) -> dict[str, Any] | None:
    """The record in an output of ours; None for any other ROOT or HDF5 file."""
    path = _located(path)
    with reading(path):
        return _backend(_container(path)).read_provenance(path)


def open_writer(
    path: str | os.PathLike[str],
    inputs: Sequence[Reader],
    columns: Sequence[Column] = (),
    *,
    rules: Sequence[str] = (),
    scores_only: bool = False,
    filtered: bool = False,
) -> Writer | SplitWriter:
    """Start an output that merges `inputs`, in their format, and adds `columns`.

    Whatever a full copy would lose is refused here. `rules` are those of `KeepRules`. A
    scores-only output has keys and added columns for every input entry; if its name ends in
    `.root`, it is a ROOT file whatever the inputs are. If the inputs have several slices in an
    entry, `filtered` says that entries with no slice are left out.
    """
    path = Path(path)
    first = inputs[0]
    container = "root" if first.format in ("TTree", "RNTuple") else "hdf5"
    named = _SUFFIXES.get(path.suffix.lower(), container)
    if scores_only and named == "root":
        container = named
    elif named != container:
        suffix = ".root" if container == "root" else ".h5"
        raise WriteError(
            f"{path}: an output has its input's format, and {first.path} is {first.format}; "
            f"end the name in {suffix}"
        )
    elif other := next((reader for reader in inputs if reader.format != first.format), None):
        raise WriteError(
            f"{path}: cannot merge {first.path} ({first.format}) with {other.path} "
            f"({other.format}); write one output for each input"
        )
    open_ = partial(
        _backend(container).open_writer, path, rules=KeepRules(rules), scores_only=scores_only
    )
    if all(getattr(reader, "whole", None) is None for reader in inputs):
        return open_(inputs, columns)
    from tcvn_reco.io.split_writer import SplitWriter

    return SplitWriter(open_, inputs, columns, filtered)


def _located(name: str | os.PathLike[str] | Url) -> Any:
    """A `Url` has what the formats use of a `Path`."""
    return locate(name)


def _backend(container: str) -> Any:
    return import_module(f"{__package__}.{container}")


def _container(path: Path) -> str:
    try:
        if path.exists() and not path.is_file():
            raise ReadError(f"{path}: it is not a regular file")
        if container := container_of(path):
            return container
        is_empty = not path.stat().st_size
    except OSError as error:
        raise ReadError(f"{path}: {error.strerror}") from error
    cause = "the file is empty" if is_empty else "it is neither a ROOT nor an HDF5 file"
    raise ReadError(f"{path}: {cause}")
