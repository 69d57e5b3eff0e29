"""Write a training file from arrays."""

from __future__ import annotations

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tcvn_reco.errors import InputError
from tcvn_reco.io.errors import ReadError, reading, writing
from tcvn_reco.io.names import ASSOCIATIONS
from tcvn_reco.maps import SliceBatch, as_numbers
from tcvn_reco.storage import atomic, provenance
from tcvn_reco.values import Values

_BASKET_ENTRIES = 5000


def write_training_file(
    path: str | os.PathLike[str], slices: Any, labels: Mapping[str, Any] | None = None
) -> Path:
    """Write slices and their labels to a file that every command reads.

    Args:
        path: The file. Its name ends in `.h5` for maps, and in `.root` for hits.
        slices: A `SliceBatch`, or hits as `Job.process` takes them: a mapping of columns under our
            names, or an awkward array of records. All their columns are written.
        labels: Further columns of numbers, under any names. One has a row for each slice, unless
            it is a list for each slice, or its name starts with `prong_`. Then it has a value for
            each prong, in such lists or flat.

    Returns:
        The path.

    Raises:
        InputError: The hits lack a column, or a label does not fit the slices.
        WriteError: The file cannot be written, or would replace one that is not ours.
    """
    path, has_maps = Path(path), isinstance(slices, SliceBatch)
    if path.suffix.lower() in ((".root",) if has_maps else (".h5", ".hdf5")):
        what, suffix = ("maps", ".h5") if has_maps else ("hits", ".root")
        raise InputError(f"{path}: the name of a file of {what} ends in {suffix}")
    arrays, prong_counts = ({}, slices.prong_counts) if has_maps else _hit_columns(slices)
    columns = {name: _label(name, given, prong_counts) for name, given in (labels or {}).items()}
    record = provenance.encode({"made_by": "write_training_file"}, complete=True)
    with writing(path), atomic.replacing(path) as temporary:
        if has_maps:
            from tcvn_reco.io.hdf5.sparse_writer import write_sparse

            write_sparse(temporary, slices, columns, record)
        else:
            for name in sorted(arrays.keys() & columns.keys()):
                raise InputError(f"{name} is both a column of the hits and a label")
            _write_tree(temporary, arrays | columns, len(prong_counts), record)
    return path


def _hit_columns(hits: Any) -> tuple[dict[str, Values], NDArray[np.int64]]:
    """The columns, with prongs' hits as pairs if they came as lists, and the prong counts."""
    from tcvn_reco.io.arrays import ArrayReader

    try:
        with reading(ArrayReader.PATH):
            reader = ArrayReader(hits, {})
        reader.require_maps()
        names = [name for name in reader.columns if name != "prong_hits"]
        names += ASSOCIATIONS if "prong_hits" in reader else ()
        chunk = reader.read()
        columns, prong_counts = {name: chunk.values(name) for name in names}, chunk.prong_counts
    except ReadError as error:
        raise InputError(str(error)) from error
    for name, (data, _) in columns.items():
        as_numbers(data, name)
    return columns, prong_counts


def _label(name: str, given: Any, prong_counts: NDArray[np.int64]) -> Values:
    """A label with a row for each slice, or with `counts` if it is of prongs."""
    import awkward as ak

    if not name.isidentifier():
        raise InputError(f'a label\'s name has letters, digits and _, unlike "{name}"')
    slices, prongs = len(prong_counts), int(prong_counts.sum())
    try:
        array = ak.Array(given if isinstance(given, ak.Array | list) else np.asarray(given))
        is_nested = isinstance(array.type.content, ak.types.ListType)
        flat = ak.to_numpy(ak.flatten(array) if is_nested else array, allow_missing=False)
    except (TypeError, ValueError) as error:
        raise InputError(f"{name} must be an array of numbers, or of lists of them") from error
    data = as_numbers(flat, name)
    if is_nested and not np.array_equal(ak.to_numpy(ak.num(array)), prong_counts):
        raise InputError(f"{name} holds lists, which must have a value for each prong of a slice")
    per_prong = is_nested or name.startswith("prong_")
    if len(data) != (prongs if per_prong else slices):
        raise InputError(
            f"{name} has {len(data)} values, for {slices} slices and {prongs} prongs; the name of "
            "a flat column of prongs starts with prong_"
        )
    return Values(data, prong_counts if per_prong else None)


def _write_tree(path: Path, columns: Mapping[str, Values], entries: int, record: str) -> None:
    import awkward as ak
    import uproot

    arrays = {name: ak.Array(values.to_array()) for name, values in columns.items()}
    with path.open("r+b") as stream, uproot.recreate(stream, compression=uproot.ZLIB(1)) as file:
        tree = file.mktree("slices", {name: array.type.content for name, array in arrays.items()})
        for start in range(0, entries, _BASKET_ENTRIES):
            tree.extend({name: a[start : start + _BASKET_ENTRIES] for name, a in arrays.items()})
        file[provenance.NAME] = record
