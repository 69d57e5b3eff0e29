"""Where and how a dataset is stored: whether it can be read, and how to store new ones."""

from __future__ import annotations

import math
import os
from collections.abc import Iterator
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any

import h5py
import numpy as np
from h5py import h5z

from tcvn_reco.errors import InputError
from tcvn_reco.io.hdf5.objects import find, is_streamed

_CHUNK_BYTES = 64 << 10
_DEEPEST_NESTING = 16
_FILTER_NAMES = {307: "bzip2", 32001: "Blosc", 32004: "LZ4", 32015: "Zstandard", 32026: "Blosc2"}


def row_bytes(dataset: Any) -> int:
    """The size of one row of a dataset or an array, and at least 1."""
    return max(1, dataset.dtype.itemsize * math.prod(dataset.shape[1:]))


def filters_of(dataset: Any) -> dict[int, str]:
    """The number and name of each filter that a dataset's chunks pass through, in order."""
    properties = dataset.id.get_create_plist()
    filters = map(properties.get_filter, range(properties.get_nfilters()))
    return {code: name.decode(errors="replace") for code, _, _, name in filters}


def is_stored_elsewhere(dataset: Any) -> bool:
    """Whether a dataset only points to its values: it is virtual, or they lie in a raw file."""
    return _points_elsewhere(dataset.id.get_create_plist())


def _points_elsewhere(properties: Any) -> bool:
    return properties.get_layout() == h5py.h5d.VIRTUAL or properties.get_external_count() > 0


def points_elsewhere(file: Any) -> bool:
    """Whether a file has an external link, or a dataset that `is_stored_elsewhere`."""

    def is_external(_: bytes, link: Any) -> bool | None:
        return link.type == h5py.h5l.TYPE_EXTERNAL or None  # anything else ends the visit

    def is_pointer(name: bytes, info: Any) -> bool | None:
        # Only such datasets have a heap, so the thousands in an h5caf need not be opened.
        has_heap = info.type == h5py.h5o.TYPE_DATASET and info.meta_size.obj.heap_size
        return (has_heap and is_stored_elsewhere(file[name])) or None

    visits = (file.id.links.visit, is_external), (partial(h5py.h5o.visit, file.id), is_pointer)
    return any(visit(test, info=True) for visit, test in visits)


def require_readable(dataset: Any, name: str, depth: int = 0) -> list[Path]:
    """Raise `InputError` if a filter or a part is missing. Return the files that hold the values.

    HDF5 reads a virtual dataset whose part is missing as zeros, without a word.
    """
    properties = dataset.id.get_create_plist()
    if properties.all_filters_avail() and not _points_elsewhere(properties):
        return [_path_of(dataset)]
    for code, title in filters_of(dataset).items():
        if not h5z.filter_avail(code):
            with suppress(ImportError):
                import hdf5plugin  # noqa: F401 (importing it registers its filters)
        if not h5z.filter_avail(code):
            raise InputError(
                f"{name} is compressed with {_FILTER_NAMES.get(code, title) or 'a plug-in'} (HDF5 "
                f"filter {code}), which is not installed; run: pip install hdf5plugin"
            )
    files = [_path_of(dataset)]
    for raw, _, _ in dataset.external or ():
        if not Path(raw).is_file():
            raise InputError(f"{name} has its values in {raw}, which is missing")
        files.append(Path(raw).absolute())
    if dataset.is_virtual and depth > _DEEPEST_NESTING:
        raise InputError(f"{name} is a virtual dataset nested over {_DEEPEST_NESTING} deep")
    for part, source_name, size in _mappings(dataset):
        if is_streamed(dataset):
            raise InputError(f"{name} is a virtual dataset, which must be read from a local file")
        path = files[0] if part == "." else _locate(part, files[0])
        if path is None:
            raise InputError(f"{name} is a virtual dataset, and its part {part} is missing")
        with h5py.File(path, "r") as file:
            source = find(file, source_name)
            if not isinstance(source, h5py.Dataset) or source.size < size:
                raise InputError(
                    f"{name} is a virtual dataset, and its part {part} lacks values of "
                    f"{source_name}"
                )
            files += require_readable(source, name, depth + 1)
    return files


def read(dataset: Any, selection: Any = ()) -> Any:
    """Values of a dataset that has passed `require_readable`, so that a failure is damage."""
    try:
        return dataset[selection]
    except OSError as error:
        if error.errno is not None or is_stored_elsewhere(dataset):
            raise
        raise InputError(f"the file is corrupt, in {dataset.name[1:]} ({error})") from error


def create(
    file: Any, name: str, shape: tuple[int, ...], dtype: np.dtype, rows: int, **options: Any
) -> Any:
    """A dataset that can grow, with a checksum on each chunk.

    Args:
        file: The output.
        name: The dataset's path.
        shape: Its first shape.
        dtype: Its type. HDF5 has no checksum for strings and lists of varying length.
        rows: How many rows it is expected to hold, which limits the size of its chunks.
        **options: For `create_dataset`.
    """
    row = np.empty((0, *shape[1:]), dtype)
    chunks = max(1, min(_CHUNK_BYTES // row_bytes(row), rows)), *np.maximum(shape[1:], 1)
    defaults = {"chunks": chunks, "maxshape": (None, *(size or None for size in shape[1:]))}
    checked = not np.dtype(dtype).hasobject
    return file.create_dataset(name, shape, dtype, fletcher32=checked, **defaults | options)


def options_like(source: Any) -> dict[str, Any]:
    """How to store a dataset's values again. Plug-in and lossy filters give way to zlib."""
    options = {"fillvalue": source.fillvalue} if source.dtype.kind in "biuf" else {}
    if source.chunks:
        options |= {"chunks": source.chunks, "maxshape": (None, *source.maxshape[1:])}
    if source.compression in ("gzip", "lzf"):
        keys = ("compression", "compression_opts", "shuffle")
        return options | {key: getattr(source, key) for key in keys}
    squeezed = filters_of(source).keys() - {h5z.FILTER_FLETCHER32, h5z.FILTER_SHUFFLE}
    return options | ({"compression": 1} if squeezed or source.is_virtual else {})


def _path_of(dataset: Any) -> Path:
    return Path(os.fsdecode(h5py.h5f.get_name(dataset.id))).absolute()


def _mappings(dataset: Any) -> Iterator[tuple[str, str, int]]:
    """Each part of a virtual dataset: its file, its dataset, and how many values it must give."""
    properties = dataset.id.get_create_plist()
    for index in range(properties.get_virtual_count() if dataset.is_virtual else 0):
        names = properties.get_virtual_filename(index), properties.get_virtual_dsetname(index)
        if any("%b" in name for name in names):  # numbered parts: those that exist give its size
            continue
        size = 0
        with suppress(RuntimeError, ValueError):  # a mapping without an end has no size
            size = properties.get_virtual_vspace(index).get_select_npoints()
        yield names[0].replace("%%", "%"), names[1].replace("%%", "%"), size


def _locate(part: str, parent: Path) -> Path | None:
    """The file that HDF5 takes for a part of a virtual dataset in `parent`."""
    path = Path(part)
    if path.is_absolute() and path.is_file():
        return path
    prefixes = os.environ.get("HDF5_VDS_PREFIX", "").replace("${ORIGIN}", str(parent.parent))
    folders = [*map(Path, filter(None, prefixes.split(":"))), parent.parent, Path()]
    folders.append(parent.resolve().parent)
    places = (Path(folder, path.name if path.is_absolute() else path) for folder in folders)
    return next((place.absolute() for place in places if place.is_file()), None)
