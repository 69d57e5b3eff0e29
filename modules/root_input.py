"""The source of slices."""

from __future__ import annotations

from collections.abc import Collection
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tcvn_reco import io
from tcvn_reco.framework import Source
from tcvn_reco.io.description import Description
from tcvn_reco.storage.urls import Url


class RootInput(Source):
    """Reads slices from ROOT and HDF5 files. A file's content tells its format."""

    class Config(Description):
        pass

    config: Config
    item = "prong"

    def open(self, path: Path | Url) -> io.Reader:
        return self.config.open(path)

    def wrap(self, arrays: Any) -> io.Reader:
        return self.config.wrap(arrays)

    def count_items(self, records: io.SliceRange) -> NDArray[np.int64]:
        return records.prong_counts

    def boundary(self, input_: io.Reader, position: int) -> int:
        return input_.boundary(position)

    def arrange(self, records: io.SliceRange, products: Any, per_item: Collection[str]) -> Any:
        from tcvn_reco.io.arrays import by_entry

        return by_entry(records, products, per_item)
