"""What defines a TransformerCVN, and the presets."""

from __future__ import annotations

import dataclasses
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Annotated, Any, Literal, get_type_hints

from pydantic import AfterValidator, Field, TypeAdapter, ValidationError

from tcvn_reco._core import MAX_EXTENT
from tcvn_reco.classes import NOVA_EVENT, NOVA_PRONG, Classes
from tcvn_reco.errors import InputError
from tcvn_reco.maps import NOVA_SHAPE, MapShape, as_shape

# These are the engine's limits, so that a network is refused before training and not after it.
MAX_WIDTH = 4096
MAX_WINDOW = 31
MAX_VIEWS = 64
MAX_LAYERS = 256

Width = Annotated[int, Field(ge=1, le=MAX_WIDTH)]
Window = Annotated[int, Field(ge=1, le=MAX_WINDOW)]
Layers = Annotated[int, Field(ge=0, le=MAX_LAYERS)]
Positive = Annotated[float, Field(gt=0, allow_inf_nan=False)]
Reduction = Literal["mean", "sum", "max"]


@dataclass(frozen=True)
class ModelConfig:
    """The defaults are the paper's network. docs/model.md explains each field."""

    map_shape: Annotated[MapShape, AfterValidator(as_shape)] = NOVA_SHAPE
    max_pixel: Positive | None = 255.0
    event_classes: Classes = NOVA_EVENT
    prong_classes: Classes = NOVA_PRONG

    split_views: bool = False
    log_pixels: bool = False
    pixel_scale: Positive = 1 / 255
    position: bool = False

    stem_kernel: Window = 7
    stem_stride: Window = 2
    stem_channels: Width = 64
    stem_pool: bool = True
    blocks: Annotated[tuple[Layers, ...], Field(min_length=1, max_length=20)] = (3, 6, 12, 6, 3)
    growth: Width = 32
    bottleneck: Width | None = 128
    transitions: tuple[Width, ...] | None = None
    pooling: Annotated[tuple[Reduction, ...], Field(min_length=1, max_length=3)] = ("mean",)
    embedding: Width = 512

    type_embedding: Width = 32
    width: Width = 256
    encoder_layers: Layers = 6
    heads: Width = 8
    feed_forward: Width = 1024
    dropout: Annotated[float, Field(ge=0, lt=1)] = 0.0

    def __post_init__(self) -> None:
        for name, given in vars(self).items():
            value = dict(given) if isinstance(given, Mapping) else given
            try:
                object.__setattr__(self, name, _ADAPTERS[name].validate_python(value))
            except ValidationError as error:
                fault = error.errors()[0]
                where = "".join(f"[{part!r}]" for part in fault["loc"])
                raise InputError(f"{name}{where}: {fault['msg']}; got {value!r}") from None
        if self.map_shape[0] > MAX_VIEWS or max(self.map_shape) > MAX_EXTENT:
            raise InputError(f"map_shape is over {MAX_VIEWS} views or {MAX_EXTENT} rows or columns")
        if sum(self.blocks) > MAX_LAYERS:
            raise InputError(f"blocks add up to more than {MAX_LAYERS} layers")
        if self.transitions is not None and len(self.transitions) != len(self.blocks) - 1:
            raise InputError(f"{len(self.blocks)} blocks need {len(self.blocks) - 1} transitions")
        if self.width % self.heads:
            raise InputError(f"width {self.width} does not divide among {self.heads} heads")

    def replace(self, changes: Mapping[str, Any]) -> ModelConfig:
        """With some fields changed. Values may be as JSON or FHiCL gives them."""
        if unknown := changes.keys() - _ADAPTERS.keys():
            raise InputError(f"unknown model settings: {', '.join(sorted(unknown))}")
        return dataclasses.replace(self, **changes)


_ADAPTERS = {
    name: TypeAdapter(kind)
    for name, kind in get_type_hints(ModelConfig, include_extras=True).items()
}

PRESETS = {
    "paper": ModelConfig(),
    "compact": ModelConfig(
        split_views=True,
        log_pixels=True,
        pixel_scale=0.25,
        position=True,
        stem_kernel=5,
        stem_stride=1,
        stem_channels=32,
        stem_pool=False,
        blocks=(1, 2, 2, 2, 1),
        bottleneck=None,
        transitions=(32, 48, 64, 96),
        pooling=("mean", "sum", "max"),
        embedding=128,
        type_embedding=16,
        width=128,
        encoder_layers=2,
        heads=4,
        feed_forward=256,
    ),
}
