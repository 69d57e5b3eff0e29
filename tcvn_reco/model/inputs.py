"""The network's input, and its first stage: from pixels to sites and features."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from tcvn_reco.maps import SliceBatch, SparseMaps
from tcvn_reco.model.config import ModelConfig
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
        counts = torch.tensor(batch.prong_counts, dtype=torch.int64)
        return cls(*_tensors(batch.slices), *_tensors(batch.prongs), counts)


def _tensors(maps: SparseMaps) -> tuple[Tensor, Tensor, Tensor]:
    return (
        torch.from_numpy(maps.pixels.astype(np.int64)),
        torch.from_numpy(maps.values.astype(np.float32)),
        torch.from_numpy(maps.sizes),
    )


class PixelFeatures(nn.Module):
    """The views become the channels of one image, or each an image of its own."""

    def __init__(self, config: ModelConfig) -> None:
        super().__init__()
        self.views, self.rows, self.columns = config.map_shape
        self.split_views = config.split_views
        self.logarithm = config.log_pixels
        self.scale = config.pixel_scale
        self.position = config.position
        self.images_per_map = self.views if self.split_views else 1
        self.channels = self.views // self.images_per_map + self.position * (2 + self.split_views)

    def forward(self, pixels: Tensor, values: Tensor, sizes: Tensor) -> SparseTensor:
        hit = values != 0  # as in a dense map, zero means no hit
        owner, pixels, values = torch.repeat_interleave(sizes)[hit], pixels[hit].long(), values[hit]
        values = (values.log1p() if self.logarithm else values) * self.scale
        line, column = pixels // self.columns, pixels % self.columns
        view, row = line // self.rows, line % self.rows
        if self.split_views:
            keys, features = make_keys(owner * self.views + view, row, column), values[:, None]
        else:
            keys, site = torch.unique(make_keys(owner, row, column), return_inverse=True)
            features = values.new_zeros(keys.size(0), self.views).index_put((site, view), values)
        sites = Sites(keys, sizes.size(0) * self.images_per_map, (self.rows, self.columns))
        if self.position:
            place = [sites.rows / self.rows, sites.columns / self.columns - 0.5]
            place += [view.to(place[0].dtype)] if self.split_views else []
            features = torch.cat([features, torch.stack(place, 1).to(features.dtype)], 1)
        return SparseTensor(features, sites)
