"""NOvA files that users have cut down to the slices' maps, with or without labels."""

from __future__ import annotations

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from tcvn_reco.detectors import nova
from tcvn_reco.io.hdf5.aligned import AlignedReader
from tcvn_reco.io.hdf5.objects import is_dataset
from tcvn_reco.io.slice_range import SliceRange
from tcvn_reco.maps import SliceBatch, SparseMaps

_FOLDERS = ("", "neutrino/", f"{nova.SLICE_MAP_TABLE}/", "rec.training.trainingdata/")
_COLUMNS = {
    "map": ("cvnmap",),
    "run": ("run",),
    "subrun": ("subrun",),
    "event": ("event", "evt"),
    "slice": ("slice", "subevt"),
    "first_plane": ("firstplane",),
    "first_cell_x": ("firstcellx",),
    "first_cell_y": ("firstcelly",),
    "true_interaction": ("interaction",),
    "true_energy": ("nuenergy",),
}


def _find(file: Any, ours: str) -> str | None:
    candidates = (folder + name for folder in _FOLDERS for name in _COLUMNS[ours])
    return next((name for name in candidates if is_dataset(file, name)), None)


class TrimmedReader(AlignedReader):
    format = "trimmed HDF5"

    @classmethod
    def recognises(cls, file: Any, branches: Mapping[str, str]) -> bool:
        return "map" in branches or _find(file, "map") is not None

    def __init__(
        self, path: Path, file: Any, tree: str | None, branches: Mapping[str, str]
    ) -> None:
        super().__init__(path, file)
        self.aliases = self._find_columns()
        self._rename(branches)
        self._find_scores()
        self._inspect()
        self._find_further_keys(*_FOLDERS)

    def read_maps(self, chunk: SliceRange) -> SliceBatch:
        slices = self._slice_maps(chunk)
        return SliceBatch(slices, SparseMaps.blank(0, slices.shape), chunk.prong_counts)

    def _find_columns(self) -> dict[str, str]:
        return {ours: own for ours in _COLUMNS if (own := _find(self.file, ours))}

    def _inspect(self) -> None:
        self.entries = (self._dataset(self.aliases["map"]).shape or (0,))[0]
        self._inspect_maps(self.aliases["map"])

    def _slice_maps(self, chunk: SliceRange) -> SparseMaps:
        return self._take_maps(self.aliases["map"], np.arange(chunk.start, chunk.stop))
