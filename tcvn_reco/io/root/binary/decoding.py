"""What only uproot's decoding can tell of an object's bytes."""

from __future__ import annotations

from typing import Any

import uproot
from uproot.deserialization import read_object_any
from uproot.source.cursor import Cursor

from tcvn_reco.errors import InputError
from tcvn_reco.io.root.binary.keys import Key

UNDECODABLE = (uproot.DeserializationError, NotImplementedError, ValueError)
"""What uproot raises for a class that it cannot read."""

_FIRST_TREE_WITH_EXTRAS = 16


def decode(directory: Any, key: Key) -> Any:
    """uproot's model of the object behind a key of the file that `directory` has open."""
    file = directory.file
    chunk = file.source.chunk(key.seek, key.seek + key.key_length)
    found = uproot.reading.ReadOnlyKey(chunk, Cursor(key.seek), {}, file, directory, True)
    return found.get()


def tree_extras(tree: Any, cursor: Cursor | None = None) -> dict[str, Any]:
    """The objects after a TTree's leaves, which uproot skips, by what they are."""
    if tree_base(tree).instance_version < _FIRST_TREE_WITH_EXTRAS:
        return {}
    leaves = tree.member("fLeaves")
    cursor = leaves.cursor.copy() if cursor is None else cursor
    cursor.move_to(leaves.cursor.index + leaves.num_bytes)
    where = tree_base(tree).chunk, cursor, {"breadcrumbs": ()}, tree.file, tree.file, tree
    extras = {"aliases": read_object_any(*where)}
    for old_index in ("TArrayD", "TArrayI"):
        tree.file.class_named(old_index).read(*where)
    names = "index", "friends", "user info", "table of references"
    return extras | {name: read_object_any(*where) for name in names}


def tree_base(tree: Any) -> Any:
    """The part of a `TNtuple` that is a `TTree`; or the tree itself."""
    return tree if tree.classname == "TTree" else tree_base(tree.bases[0])


def pointer_positions(directory: Any, key: Key, data: bytes) -> set[int]:
    """Where an object's buffer refers to objects in it."""
    file, references = directory.file, _WatchedReferences()
    cursor = references.cursor = Cursor(0, origin=-key.key_length, refs=references)
    chunk = uproot.source.chunk.Chunk.wrap(file.source, data)
    try:
        model = file.class_named(key.class_name)
        model = model.read(chunk, cursor, {"breadcrumbs": ()}, file, file, directory)
        if isinstance(model, uproot.TTree):
            tree_extras(model, cursor)
    except UNDECODABLE as error:
        raise InputError("uproot cannot decode it, and its parts refer to each other") from error
    return references.positions


class _WatchedReferences(dict[int, Any]):
    """uproot looks a reference up just after it has read it."""

    cursor: Cursor

    def __init__(self) -> None:
        super().__init__()
        self.positions: set[int] = set()

    def __contains__(self, tag: object) -> bool:
        self.positions.add(self.cursor.index - 4)
        return super().__contains__(tag)
