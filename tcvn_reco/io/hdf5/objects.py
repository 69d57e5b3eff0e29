"""Find the objects in HDF5 files."""

from __future__ import annotations

import posixpath
from collections.abc import Collection, Iterator
from enum import Enum, auto
from typing import Any

import h5py
import numpy as np

from tcvn_reco.errors import InputError


class Role(Enum):
    """What filtering and merging do to a dataset."""

    SLICES = auto()  # its rows belong to slices: they follow a filter, and inputs are appended
    SHAPE = auto()  # a shape that starts with the number of slices
    TOTAL = auto()  # one number of exposure: kept whole, and summed
    EXPOSURE = auto()  # rows of exposure, such as one for each spill: kept whole, and appended
    TABLE = auto()  # other rows: kept whole, and appended
    FIXED = auto()  # kept whole, and must be the same in all inputs


EXPOSURE_ROLES = Role.TOTAL, Role.EXPOSURE


def find(file: Any, name: str) -> Any:
    """The object at a path, or None. A link to a missing file on the way is an `InputError`."""
    item, keys = file, [key for key in name.split("/") if key not in ("", ".")]
    for key in keys:
        if not isinstance(item, h5py.Group) or not item.id.links.exists(key.encode()):
            return None
        group, item = item, _follow(item, key)
        if item is None and isinstance(link := group.get(key, getlink=True), h5py.ExternalLink):
            raise InputError(f"{key} is a link to {link.path} in {link.filename}, which is missing")
    return item if keys else None


def is_dataset(file: Any, name: str) -> bool:
    """Whether there is a dataset at a path."""
    return isinstance(find(file, name), h5py.Dataset)


def is_numeric(item: Any) -> bool:
    """Whether a dataset or an attribute holds plain numbers."""
    plain = item.dtype.kind in "iuf" and h5py.check_enum_dtype(item.dtype) is None
    return plain and item.shape is not None


def is_streamed(item: Any) -> bool:
    """Whether an object's file comes from a server. HDF5 would take it for any file it names."""
    return item.file.driver == "fileobj"


def group_of(name: str) -> str:
    """The path of the group that holds an object; empty for the root."""
    return name.rpartition("/")[0]


def walk(file: Any, but: Collection[str] = ()) -> Iterator[tuple[str, Any]]:
    """Every object with its path, those behind external links included.

    A soft link, and an external one whose target is missing, gives the link. An object that was
    met before gives its first path.
    """
    seen = {file["/"].id: "/"}

    def below(group: Any, prefix: str, outside: bool) -> Iterator[tuple[str, Any]]:
        for key in group:
            if (name := prefix + key) in but:
                continue
            link = group.get(key, getlink=True)
            leaves = outside or isinstance(link, h5py.ExternalLink)
            # A soft link in another file names a path in that file, so it cannot be kept.
            is_hard = isinstance(link, h5py.HardLink)
            if (item := group[key] if is_hard else _follow(group, key) if leaves else None) is None:
                yield name, link
                continue
            may_recur = leaves or isinstance(item, h5py.Group) or h5py.h5o.get_info(item.id).rc > 1
            if may_recur and seen.setdefault(item.id, name) != name:
                yield name, seen[item.id]
                continue
            yield name, item
            if isinstance(item, h5py.Group):
                yield from below(item, f"{name}/", leaves)

    return below(file, "", False)


def target_of(name: str, link: Any) -> str:
    """The path behind a soft link or a second name, as `walk` gives them."""
    target = link if isinstance(link, str) else posixpath.join("/", group_of(name), link.path)
    return posixpath.normpath(target).lstrip("/")


def _follow(group: Any, key: str) -> Any:
    """What a name in a group stands for; None if it is a link to nothing."""
    kind = group.id.links.get_info(key.encode()).type
    if kind == h5py.h5l.TYPE_HARD:
        return group[key]
    if kind == h5py.h5l.TYPE_EXTERNAL and is_streamed(group):
        return None
    try:
        return group[key]
    except (KeyError, OSError, RuntimeError):
        return None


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
