"""The network's input, and its first stage: from pixels to sites and features."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from tcvn_reco.maps import SliceBatch, SparseMaps
from tcvn_reco.model.config import ModelConfig
from tcvn_reco.sparse import native
from tcvn_reco.sparse.backend import backend_for
from tcvn_reco.sparse.portable.levels import NO_SITE, distinct
from tcvn_reco.sparse.tensor import Sites, SparseTensor, make_keys


class MapTensors(NamedTuple):
    """A `SliceBatch` as tensors. The model takes any object with these attributes.

    Batches join by concatenating each field, which is what torch-geometric's `Batch` does. Pixels
    are positions in the flattened map, ascending within each; sizes count each map's pixels.
    """

    slice_pixels: Tensor
    slice_values: Tensor
    slice_sizes: Tensor
    prong_pixels: Tensor
    prong_values: Tensor
    prong_sizes: Tensor
    prong_counts: Tensor

    @classmethod
    def of(cls, batch: SliceBatch) -> MapTensors:
        """The batch's arrays as tensors on the CPU."""
        counts = torch.tensor(batch.prong_counts, dtype=torch.int64)
        return cls(*_tensors(batch.slices), *_tensors(batch.prongs), counts)


def _tensors(maps: SparseMaps) -> tuple[Tensor, Tensor, Tensor]:
    return (
        torch.from_numpy(maps.pixels.astype(np.int64)),
        torch.from_numpy(maps.values.astype(np.float32)),
        torch.from_numpy(maps.sizes),
    )


class _Pixels(NamedTuple):
    keys: Tensor
    views: Tensor
    values: Tensor
    """As the network's input."""
    hit: Tensor


class PixelFeatures(nn.Module):
    """The views become the channels of one image, or each an image of its own."""

    def __init__(self, config: ModelConfig) -> None:
        super().__init__()
        self.views, self.rows, self.columns = config.map_shape
        self.split_views = config.split_views
        self.logarithm = config.log_pixels
        self.unit = config.pixel_unit
        self.scale = config.pixel_scale
        self.position = config.position
        self.images_per_map = self.views if self.split_views else 1
        self.channels = self.views // self.images_per_map + self.position * (2 + self.split_views)

    def forward(self, pixels: Tensor, values: Tensor, sizes: Tensor) -> SparseTensor:
        """The images of some maps, from their fields in `MapTensors`.

        As in a dense map, zero means no hit. So does a negative value.
        """
        return self.together((pixels, values, sizes))[0]

    def together(self, *groups: tuple[Tensor, Tensor, Tensor]) -> list[SparseTensor]:
        """As a call for each group of maps, but the host waits for a GPU only once."""
        located = [self._locate(*group) for group in groups]
        if torch.jit.is_tracing() or backend_for(located[0].values) is native:
            merged = [*map(self._merge, located)]
        else:
            keys = [each.keys.masked_fill(~each.hit, NO_SITE) for each in located]
            longest = max(map(len, keys))
            rows = [F.pad(row, (0, longest - len(row)), value=NO_SITE) for row in keys]
            sites, places = distinct(torch.stack(rows))
            merged = [*map(self._spread, located, sites, places)]
        shape, counts = (self.rows, self.columns), (sizes.size(0) for *_, sizes in groups)
        return [
            self._with_position(features, Sites(keys, maps * self.images_per_map, shape))
            for (keys, features), maps in zip(merged, counts, strict=True)
        ]

    def _locate(self, pixels: Tensor, values: Tensor, sizes: Tensor) -> _Pixels:
        owner = torch.repeat_interleave(sizes, output_size=pixels.size(0))
        line = pixels.long().div(self.columns, rounding_mode="trunc")
        view = line.div(self.rows, rounding_mode="trunc")
        row, column = line.sub(view, alpha=self.rows), pixels.sub(line, alpha=self.columns)
        image = view.add(owner, alpha=self.views) if self.split_views else owner
        values = values.clamp(min=0)
        scaled = values if self.unit == 1 else values / self.unit
        inputs = (scaled.log1p() if self.logarithm else scaled) * self.scale
        return _Pixels(make_keys(image, row, column), view, inputs, values != 0)

    def _merge(self, pixels: _Pixels) -> tuple[Tensor, Tensor]:
        """The sites' keys, and their features."""
        hits = pixels.hit.nonzero()[:, 0]
        keys, values = pixels.keys.take(hits), pixels.values.index_select(0, hits)
        if self.split_views:
            return keys, values[:, None]
        keys, places = keys.unique(return_inverse=True)
        return self._spread(
            pixels._replace(views=pixels.views.take(hits), values=values), keys, places
        )

    def _spread(self, pixels: _Pixels, keys: Tensor, places: Tensor) -> tuple[Tensor, Tensor]:
        """The same, given each pixel's site. One that is no hit has the place after the last."""
        places, channels = places[: pixels.values.size(0)], self.views // self.images_per_map
        cells = places if self.split_views else pixels.views.add(places, alpha=channels)
        features = pixels.values.new_zeros((keys.size(0) + 1) * channels)
        return keys, features.index_add(0, cells, pixels.values).view(-1, channels)[:-1]

    def _with_position(self, features: Tensor, sites: Sites) -> SparseTensor:
        if self.position:
            place = [sites.rows / self.rows, sites.columns / self.columns - 0.5]
            place += [(sites.images % self.views).to(place[0].dtype)] if self.split_views else []
            features = torch.cat([features, torch.stack(place, 1).to(features.dtype)], 1)
        return SparseTensor(features, sites)
