"""Find the objects in HDF5 files."""

from __future__ import annotations

from collections.abc import Collection, Iterator
from typing import Any

import h5py
import numpy as np


def walk(file: Any, but: Collection[str]) -> Iterator[tuple[str, Any]]:
    """Every object with its path. A link gives the link; a second hard link, the first's path."""
    seen = {file["/"].id: "/"}

    def below(group: Any, prefix: str) -> Iterator[tuple[str, Any]]:
        for key in group:
            if (name := prefix + key) in but:
                continue
            if not isinstance(link := group.get(key, getlink=True), h5py.HardLink):
                yield name, link
                continue
            item = group[key]
            if h5py.h5o.get_info(item.id).rc > 1 and seen.setdefault(item.id, name) != name:
                yield name, seen[item.id]
                continue
            yield name, item
            if isinstance(item, h5py.Group):
                yield from below(item, f"{name}/")

    return below(file, "")


def empty_columns(file: Any, name: str) -> list[str] | None:
    """The paths in a group that holds only datasets without rows; None for anything else.

    An h5caf has some 15,000 of them, which is why this keeps to h5py's low-level calls.
    """
    group = _plain(file.id, name.encode())
    if not isinstance(group, h5py.h5g.GroupID):
        return None
    for key in (keys := list(group)):
        item = _plain(group, key)
        if not isinstance(item, h5py.h5d.DatasetID) or (item.shape or ())[:1] != (0,):
            return None
    return [f"{name}/{key.decode()}" for key in keys]


def _plain(parent: Any, key: bytes) -> Any:
    """An object, if it has no attributes and no other name."""
    if parent.links.get_info(key).type != h5py.h5l.TYPE_HARD:
        return None
    item = h5py.h5o.open(parent, key)
    info = h5py.h5o.get_info(item)
    return item if info.rc == 1 and not info.num_attrs else None


def holds_references(dtype: np.dtype) -> bool:
    """Whether a type is, or has anywhere in it, a reference to an object of its file."""
    if dtype.names:
        return any(holds_references(dtype[name].base) for name in dtype.names)
    element = h5py.check_vlen_dtype(dtype.base)
    if isinstance(element, np.dtype):
        return holds_references(element)
    return h5py.check_ref_dtype(dtype.base) is not None
