"""Slices in a TTree or an RNTuple: with hits, or a flat CAF with stored maps."""

from __future__ import annotations

from collections.abc import Collection, Mapping
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tcvn_reco import provenance
from tcvn_reco.errors import InputError
from tcvn_reco.io import names, stored_maps
from tcvn_reco.io.chunk import Chunk
from tcvn_reco.io.reader import Reader
from tcvn_reco.io.root.trees import TREE_CLASSES, Tree, class_names, open_file
from tcvn_reco.io.values import Values, pick
from tcvn_reco.maps import NOVA_SHAPE, SliceBatch, SparseMaps, offsets_of

_USUAL_TREES = ("slices", "recTree")
_NEEDED = (
    f"scoring needs a flat tree with the hits ({', '.join(names.HITS)}) or with pixel maps "
    f"({names.SLICE_MAP_TABLE}.cvnmap), or an h5caf with maps"
)
# A CAF keeps these in vectors. The suffix names a vector's first element.
_FIRST = "[0]"
_CAF_VECTORS = ("rec.mc.nu.", "rec.training.")


def open_reader(path: Path, tree: str | None, branches: Mapping[str, str]) -> RootReader:
    file = open_file(path)
    try:
        return RootReader(path, file, tree, branches)
    except BaseException:
        file.close()
        raise


def read_provenance(path: Path) -> dict[str, Any] | None:
    with open_file(path) as file:
        _refuse_truncated(path, file)
        return _provenance(file)


def _refuse_truncated(path: Path, file: Any) -> None:
    size, expected = path.stat().st_size, file.file.fEND
    if size < expected:
        raise InputError(f"the file is truncated: it has {size:,} of its {expected:,} bytes")


def _provenance(file: Any) -> dict[str, Any] | None:
    return provenance.decode(str(file[provenance.NAME]) if provenance.NAME in file else None)


class RootReader(Reader):
    _open = staticmethod(open_file)

    def __init__(
        self, path: Path, file: Any, tree: str | None, branches: Mapping[str, str]
    ) -> None:
        super().__init__(path, file)
        _refuse_truncated(path, file)
        self.provenance = _provenance(file)
        self.tree_name = _choose_tree(file, tree, branches.get("hit_plane", "hit_plane"))
        self.format, self.entries = self.tree.format, self.tree.entries
        self._columns = dict.fromkeys(self.tree.branches)
        self.aliases = self._caf_aliases() | {name: name for name in self._columns}
        self._rename(branches, names.OURS)
        lists = (
            *names.PRONG_LISTS,
            *(name for name in self.aliases if name.endswith("_prong_status")),
        )
        self._prong_list = next((name for name in lists if name in self), None)
        self.lists_prongs = self._prong_list is not None
        self.has_hits = all(name in self for name in names.HITS)
        if self.has_hits:
            self._inspect_associations()
        elif "map" in self:
            self.map_shape, self.has_prong_maps = NOVA_SHAPE, "prong_map" in self
        else:
            self._no_maps = self._missing(names.HITS)

    @property
    def tree(self) -> Tree:
        if "tree" not in self.cache:
            self.cache["tree"] = Tree(self.file, self.tree_name)
        return self.cache["tree"]

    @property
    def columns(self) -> Collection[str]:
        return self._columns.keys()

    @property
    def prong_list(self) -> str | None:
        """A branch with one value for each prong."""
        return self.aliases[self._prong_list] if self._prong_list else None

    def read_column(self, own_name: str, start: int, stop: int) -> Values:
        if own_name in self._columns:
            return self.tree.read(own_name, start, stop)
        values = self.tree.read(own_name.removesuffix(_FIRST), start, stop)
        if values.counts is None:
            return values
        return Values(pick(values.data, np.where(values.counts, values.offsets[:-1], -1)))

    def count_prongs(self, chunk: Chunk) -> NDArray[np.int64]:
        if self._prong_list:
            return chunk.list_lengths(self._prong_list)
        if "nprong" in self:
            return chunk.flat("nprong").astype(np.int64)
        return np.zeros(len(chunk), np.int64)

    def read_maps(self, chunk: Chunk) -> SliceBatch:
        maps, in_slice = self._dense_maps(chunk, "map")
        slices, counts = _first_of_each(maps, in_slice), chunk.prong_counts
        if not self.has_prong_maps:
            return SliceBatch(slices, SparseMaps.blank(int(counts.sum()), NOVA_SHAPE), counts)
        maps, in_slice = self._dense_maps(chunk, "prong_map")
        in_prong = chunk.per_prong("prong_map_count")
        if in_prong is None:
            in_prong = np.ones(counts.sum(), np.int64)
        if (np.diff(offsets_of(in_prong)[offsets_of(counts)]) != in_slice).any():
            raise InputError(f"{self.aliases['prong_map']} does not hold a map for each prong")
        return SliceBatch(slices, _first_of_each(maps, in_prong), counts)

    def _dense_maps(self, chunk: Chunk, name: str) -> tuple[SparseMaps, NDArray[np.int64]]:
        """All the maps in a column, and how many each slice has."""
        data, counts = chunk.values(name)
        rows = np.ones(len(chunk), np.int64) if counts is None else counts
        sizes = rows * int(np.prod(data.shape[1:]))
        maps, rest = np.divmod(sizes, stored_maps.NOVA_PIXELS)
        if rest.any():
            raise InputError(
                f"{self.aliases[name]} has {sizes[rest > 0][0]} values in an entry, but a map has "
                f"{stored_maps.NOVA_PIXELS}"
            )
        sparse = stored_maps.sparsify(data, NOVA_SHAPE)
        stored_maps.check_pixels(self.aliases[name], sparse.values)
        return sparse, maps

    def _caf_aliases(self) -> dict[str, str]:
        def has(vertex: str, member: str) -> bool:
            return f"{vertex}.fuzzyk.png.{member}" in self._columns

        vertex = max(
            names.VERTEX_PREFIXES, key=lambda v: (has(v, "cvnmaps.cvnmap"), has(v, "calE"))
        )
        aliases = {}
        for ours, candidates in names.nova_names(vertex).items():
            found = [n for own in candidates if (n := own.replace("/", ".")) in self._columns]
            if found and ours != "prong_true_label3d":
                first = found[0].startswith(_CAF_VECTORS) and ours != "map"
                aliases[ours] = found[0] + _FIRST * first
        if has(vertex, "cvnmaps..length"):
            aliases["prong_map_count"] = f"{vertex}.fuzzyk.png.cvnmaps..length"
        return aliases

    def _inspect_associations(self) -> None:
        self.has_prong_maps = all(name in self for name in names.ASSOCIATIONS)
        counted = bool(self._prong_list) or "nprong" in self
        if self.has_prong_maps and not counted:
            self._no_maps = self._missing(["prong_energy"])
        elif not self.has_prong_maps and (counted or any(n in self for n in names.ASSOCIATIONS)):
            self._no_maps = self._missing(names.ASSOCIATIONS)

    def _missing(self, needed: Collection[str]) -> str:
        if "rec" in self._columns or "rec.hdr.run" in self._columns:
            return f"it is a CAF without hits or pixel maps; {_NEEDED}"
        missing = [name for name in needed if name not in self]
        return (
            f"the tree {self.tree_name} has no branch {', '.join(missing)}; if the file uses other "
            f'names, map them in the source, as in branches: {{ {missing[0]}: "its_name" }}'
        )


def _first_of_each(maps: SparseMaps, counts: NDArray[np.integer]) -> SparseMaps:
    return stored_maps.with_blanks(maps.take(offsets_of(counts)[:-1][counts > 0]), counts > 0)


def _choose_tree(file: Any, wanted: str | None, hit_branch: str) -> str:
    classes = class_names(file)
    trees = [name for name, class_ in classes.items() if class_ in TREE_CLASSES]
    if "Events" in trees and ("MetaData" in trees or "RootFileDB" in classes):
        raise InputError(f"it is an art file, which only art can read; {_NEEDED}")
    if not trees:
        raise InputError("it holds no TTree or RNTuple")
    if wanted:
        if wanted.strip("/") not in trees:
            raise InputError(f"it has no tree {wanted}; its trees: {', '.join(trees)}")
        return wanted.strip("/")
    if len(trees) == 1:
        return trees[0]
    found = [name for name in trees if name in _USUAL_TREES]
    found = found or [name for name in trees if hit_branch in file[name].keys()]  # noqa: SIM118
    if len(found) != 1:
        raise InputError(
            f"it has several trees ({', '.join(trees)}); name one in the source, as in "
            f'tree: "{trees[0]}"'
        )
    return found[0]
