"""Slices in a TTree or an RNTuple: with hits, or a flat CAF with stored maps."""

from __future__ import annotations

import os
import re
import struct
from collections.abc import Collection
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tcvn_reco.detectors import nova
from tcvn_reco.errors import InputError
from tcvn_reco.io import names, stored_maps
from tcvn_reco.io.kept_open import PausingFile, may_keep
from tcvn_reco.io.ntuple import NtupleReader
from tcvn_reco.io.reader import pick
from tcvn_reco.io.renaming import Branches, SeveralTrees, remembered
from tcvn_reco.io.root import exposure
from tcvn_reco.io.root.trees import TREE_CLASSES, Tree, class_names, open_file
from tcvn_reco.io.slice_range import SliceRange
from tcvn_reco.maps import NOVA_SHAPE, SliceBatch, SparseMaps
from tcvn_reco.storage import provenance
from tcvn_reco.values import Values, offsets_of

# A file's fVersion, fEND and fSeekFree. Beyond 2 GB, positions take eight bytes.
_HEADER, _LARGE_HEADER = struct.Struct(">4xI4xII"), struct.Struct(">4xI4xQQ")
_LARGE_VERSIONS = 1_000_000
_BYTES_A_BRANCH = 11_000  # in uproot's decoded tree
_USUAL_TREES = ("slices", "recTree")
_NEEDED = (
    f"scoring needs a flat tree with the hits ({', '.join(names.HITS)}) or with pixel maps "
    f"({nova.SLICE_MAP_TABLE}.cvnmap), or an h5caf with maps"
)
# A CAF keeps these in vectors. The suffix names a vector's first element.
_FIRST = "[0]"
_CAF_VECTORS = ("rec.mc.nu.", "rec.training.")


def open_reader(path: Path, tree: str | None, branches: Branches) -> RootReader:
    _require_whole(path)
    stream = PausingFile(path)
    file = open_file(stream)
    try:
        reader = RootReader(path, file, tree, branches)
        reader.cache["stream"] = stream
        return reader
    except BaseException:
        file.close()
        raise


def read_provenance(path: Path) -> dict[str, Any] | None:
    _require_whole(path)
    with open_file(path) as file:
        return provenance.from_root(file)


def _require_whole(path: Path) -> None:
    """Judge by the header alone, since uproot would stumble over a directory that is cut off."""
    with path.open("rb") as stream:
        header = stream.read(_LARGE_HEADER.size).ljust(_LARGE_HEADER.size, b"\xff")
    version, end, free_list = _HEADER.unpack_from(header)
    if version >= _LARGE_VERSIONS:
        _, end, free_list = _LARGE_HEADER.unpack(header)
    if (size := path.stat().st_size) < max(end, _LARGE_HEADER.size):
        of = f" of its {end:,}" if size >= _LARGE_HEADER.size else ""
        raise InputError(f"the file is truncated: it has {size:,}{of} bytes")
    if not free_list:
        raise InputError(
            "it was never closed, so the job that wrote it is still running or has died; ROOT "
            'recovers what it can when it opens the file with TFile::Open(name, "UPDATE")'
        )


class RootReader(NtupleReader):
    _open = staticmethod(open_file)

    def __init__(self, path: Path, file: Any, tree: str | None, branches: Branches) -> None:
        super().__init__(path, file)
        self.provenance = provenance.from_root(file)
        tree = tree or remembered(self.provenance).get("tree")
        self.tree_name = _choose_tree(file, tree, branches, self.added_labels)
        self.description = {"tree": tree} if tree else {}
        self._columns = dict.fromkeys(self.tree.branches)
        self.format, self.entries = self.tree.format, self.tree.entries if self._columns else 0
        self._describe(branches if self._columns else {}, self._caf_aliases())
        if "map" in self and not self.has_hits:
            self.map_shape, self.has_prong_maps = NOVA_SHAPE, "prong_map" in self
        elif not self.has_hits and ("rec" in self._columns or "rec.hdr.run" in self._columns):
            self._no_maps = f"it is a CAF without hits or pixel maps; {_NEEDED}"
        elif self._columns:
            self._no_maps = self.lack_of(self._needed())

    @property
    def tree(self) -> Tree:
        if "tree" not in self.cache:
            self.cache["tree"] = Tree(self.file, self.tree_name)
        return self.cache["tree"]

    @property
    def columns(self) -> Collection[str]:
        return self._columns.keys()

    def close(self) -> None:
        stream = self._cache.get("stream") if self._process == os.getpid() else None
        if stream and may_keep(self, _BYTES_A_BRANCH * len(self._columns)):
            stream.pause()
            self.tree.forget_values()
        else:
            super().close()

    def read_column(self, own_name: str, start: int, stop: int) -> Values:
        if own_name in self._columns:
            return self.tree.read(own_name, start, stop)
        values = self.tree.read(own_name.removesuffix(_FIRST), start, stop)
        if values.counts is None:
            return values
        return Values(pick(values.data, np.where(values.counts, values.offsets[:-1], -1)))

    def read_maps(self, chunk: SliceRange) -> SliceBatch:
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

    def _read_exposure(self) -> dict[str, float]:
        return exposure.totals(self.file, self.tree_name, self.exposure_rule)

    def _dense_maps(self, chunk: SliceRange, name: str) -> tuple[SparseMaps, NDArray[np.int64]]:
        """All the maps in a column, and how many each slice has."""
        data, counts = chunk.values(name)
        rows = np.ones(len(chunk), np.int64) if counts is None else counts
        sizes = rows * int(np.prod(data.shape[1:]))
        maps, rest = np.divmod(sizes, nova.MAP_PIXELS)
        if rest.any():
            raise InputError(
                f"{self.aliases[name]} has {sizes[rest > 0][0]} values in an entry, but a map has "
                f"{nova.MAP_PIXELS}"
            )
        sparse = stored_maps.sparsify(data, NOVA_SHAPE)
        stored_maps.check_pixels(self.aliases[name], sparse.values)
        return sparse, maps

    def _caf_aliases(self) -> dict[str, str]:
        def has(vertex: str, member: str) -> bool:
            return f"{vertex}.fuzzyk.png.{member}" in self._columns

        vertex = max(nova.VERTEX_PREFIXES, key=lambda v: (has(v, "cvnmaps.cvnmap"), has(v, "calE")))
        aliases = {}
        for ours, candidates in nova.record_names(vertex).items():
            found = [n for own in candidates if (n := own.replace("/", ".")) in self._columns]
            if found and ours != "prong_true_label3d":
                first = found[0].startswith(_CAF_VECTORS) and ours != "map"
                aliases[ours] = found[0] + _FIRST * first
        if has(vertex, "cvnmaps..length"):
            aliases["prong_map_count"] = f"{vertex}.fuzzyk.png.cvnmaps..length"
        return aliases


def _first_of_each(maps: SparseMaps, counts: NDArray[np.integer]) -> SparseMaps:
    return stored_maps.with_blanks(maps.take(offsets_of(counts)[:-1][counts > 0]), counts > 0)


def _choose_tree(file: Any, wanted: str | None, branches: Branches, labels: list[str]) -> str:
    classes = class_names(file)
    trees = [name for name, class_ in classes.items() if class_ in TREE_CLASSES]
    if "Events" in trees and ("MetaData" in trees or "RootFileDB" in classes):
        raise InputError(f"it is an art file, which only art can read; {_NEEDED}")
    if not trees:
        raise InputError("it holds no TTree or RNTuple")
    if wanted:
        name = wanted.strip("/").partition(";")[0]
        found = [name] if name in trees else [t for t in trees if t.endswith(f"/{name}")]
        if len(found) != 1:
            raise InputError(f"it has no tree {wanted}; its trees: {', '.join(trees)}")
        return found[0]
    usual = [name for name in trees if name.rpartition("/")[2] in _USUAL_TREES]
    if len(trees) == 1 or (len(usual) == 1 and not branches):
        return (usual or trees)[0]
    hits = (branches.get(name) or name for kind in names.HIT_KINDS for name in kind)
    words = {*re.findall(r"[\w.]+", " ".join(hits))}
    added = tuple(f"{label}_" for label in labels)
    own = {name: file[name].keys() for name in trees}
    found = [name for name in trees if any(branch.startswith(added) for branch in own[name])]
    found = found or [name for name in trees if words.intersection(own[name])]
    found = [name for name in found if name in usual] or found or usual
    if len(found) != 1:
        raise SeveralTrees(trees)
    return found[0]
