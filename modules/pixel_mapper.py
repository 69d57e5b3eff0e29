"""The producer of pixel maps."""

from __future__ import annotations

import math

import numpy as np
import pydantic
from numpy.typing import NDArray

from tcvn_reco import io
from tcvn_reco.errors import InputError
from tcvn_reco.framework import Chunk, Field, Parameters, Producer
from tcvn_reco.maps import SliceBatch, SparseMaps
from tcvn_reco.scoring.declaration import Declaration
from tcvn_reco.scoring.inputs import usual_input

_Size = pydantic.PositiveInt


class PixelMapper(Producer):
    """Makes a pixel map of each slice and prong from hits, or takes those that a file holds.

    It follows the map rule of the model that reads its maps. The field `maps` is a SliceBatch.
    An output writes `map` and `prong_map`, the flattened 8-bit maps, only if a rule names them,
    as "keep pixelmap_*" does.
    """

    class Config(Parameters):
        shape: tuple[_Size, _Size, _Size] | None = pydantic.Field(
            None, description="Views, rows and columns, for a job with no model; @nil is NOvA's"
        )

    config: Config

    def setup(self) -> None:
        self._takes = Declaration(self.config.shape) if self.config.shape else None
        self._served: str | None = None
        self._declare()

    def serve(self, label: str, takes: Declaration) -> None:
        """Make the maps that the model of the producer `label` takes."""
        ours = self._takes or takes
        if ours.map_shape != takes.map_shape and not self._served:
            raise InputError(
                f'its model takes maps {takes.map_shape}, but "{self.label}" is set to make '
                f"{ours.map_shape}; remove that shape"
            )
        if self._served and (ours.map_shape, ours.map_rule) != (takes.map_shape, takes.map_rule):
            raise InputError(
                f'its model takes other maps than that of "{self._served}"; give it a PixelMapper '
                "of its own"
            )
        self._takes, self._served = takes, label
        self._declare()

    def check_input(self, input_: io.Reader) -> None:
        input_.require_maps()

    def produce(self, chunk: Chunk) -> None:
        stored = chunk.input.map_shape is not None
        batch = _maps(
            chunk, self._takes if self._takes and not stored else usual_input(chunk.input)
        )
        chunk.put(maps=batch, map=lambda: self._as_bytes(batch.slices))
        chunk.put("prong", map=lambda: self._as_bytes(batch.prongs))

    def _declare(self) -> None:
        self._shape = (self._takes or Declaration()).map_shape
        dense = Field("uint8", math.prod(self._shape), on_request=True)
        self.products.clear()
        self.produces(maps=SliceBatch, map=dense)
        self.produces("prong", map=dense)

    def _as_bytes(self, maps: SparseMaps) -> NDArray[np.uint8]:
        counts = maps.values.astype(np.uint8)
        if maps.shape != self._shape or (counts != maps.values).any():
            raise InputError(
                f'"{self.label}" can write only 8-bit maps of shape {self._shape}; a full '
                "copy keeps the input's own maps anyway"
            )
        dense = np.zeros((len(maps), math.prod(maps.shape)), np.uint8)
        dense[np.repeat(np.arange(len(maps)), maps.sizes), maps.pixels] = counts
        return dense


def _maps(chunk: Chunk, takes: Declaration) -> SliceBatch:
    try:
        batch = chunk.records.maps(takes)
    except io.ReadError:
        if chunk.rows.all():
            raise
        # The bad slice may be one that this call was not given: read around the gaps.
        edges = np.flatnonzero(np.diff(chunk.rows, prepend=False, append=False))
        stretches = (chunk.records.start + edges).reshape(-1, 2).tolist()
        return SliceBatch.concatenate([chunk.input.read(*each).maps(takes) for each in stretches])
    return batch if chunk.rows.all() else batch.take(chunk.rows)
