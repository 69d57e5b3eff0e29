"""The producer of pixel maps."""

from __future__ import annotations

import math

import numpy as np
import pydantic
from numpy.typing import NDArray

from tcvn_reco import io
from tcvn_reco.errors import InputError
from tcvn_reco.framework import Chunk, Field, Parameters, Producer
from tcvn_reco.maps import NOVA_SHAPE, MapShape, SliceBatch, SparseMaps


class PixelMapper(Producer):
    """Makes a pixel map of each slice and prong by NOvA's rule, or takes those that a file holds.

    The field `maps` is a SliceBatch. An output writes `map` and `prong_map`, the flattened
    8-bit maps, only if a rule names them, as "keep pixelmap_*" does.
    """

    class Config(Parameters):
        shape: tuple[pydantic.PositiveInt, pydantic.PositiveInt, pydantic.PositiveInt] = (
            pydantic.Field(NOVA_SHAPE, description="Views, planes and cells of maps made from hits")
        )

    config: Config

    def setup(self) -> None:
        dense = Field("uint8", math.prod(self.config.shape), on_request=True)
        self.produces(maps=SliceBatch, map=dense)
        self.produces("prong", map=dense)

    def check_input(self, input_: io.Reader) -> None:
        input_.require_maps()

    def produce(self, chunk: Chunk) -> None:
        batch = _maps(chunk, chunk.input.map_shape or self.config.shape)
        chunk.put(maps=batch, map=lambda: self._as_bytes(batch.slices))
        chunk.put("prong", map=lambda: self._as_bytes(batch.prongs))

    def _as_bytes(self, maps: SparseMaps) -> NDArray[np.uint8]:
        counts = maps.values.astype(np.uint8)
        if maps.shape != self.config.shape or (counts != maps.values).any():
            raise InputError(
                f'"{self.label}" can write only 8-bit maps of shape {self.config.shape}; a full '
                "copy keeps the input's own maps anyway"
            )
        dense = np.zeros((len(maps), math.prod(maps.shape)), np.uint8)
        dense[np.repeat(np.arange(len(maps)), maps.sizes), maps.pixels] = counts
        return dense


def _maps(chunk: Chunk, shape: MapShape) -> SliceBatch:
    try:
        batch = chunk.records.maps(shape)
    except io.ReadError:
        if chunk.rows.all():
            raise
        # The bad slice may be one that this call was not given: read around the gaps.
        edges = np.flatnonzero(np.diff(chunk.rows, prepend=False, append=False))
        stretches = (chunk.records.start + edges).reshape(-1, 2).tolist()
        return SliceBatch.concatenate([chunk.input.read(*each).maps(shape) for each in stretches])
    return batch if chunk.rows.all() else batch.take(chunk.rows)
