"""What defines a TransformerCVN, and the presets."""

from __future__ import annotations

import dataclasses
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from tcvn_reco.classes import NOVA_EVENT, NOVA_PRONG, Classes
from tcvn_reco.errors import InputError
from tcvn_reco.maps import NOVA_SHAPE, MapShape

MAX_WIDTH = 8192
MAX_LAYERS = 256


@dataclass(frozen=True)
class ModelConfig:
    """The defaults are the paper's network. docs/model.md explains each field."""

    map_shape: MapShape = NOVA_SHAPE
    max_pixel: float | None = 255.0
    event_classes: Classes = NOVA_EVENT
    prong_classes: Classes = NOVA_PRONG

    split_views: bool = False
    log_pixels: bool = False
    pixel_scale: float = 1 / 255
    position: bool = False

    stem_kernel: int = 7
    stem_stride: int = 2
    stem_channels: int = 64
    stem_pool: bool = True
    blocks: tuple[int, ...] = (3, 6, 12, 6, 3)
    growth: int = 32
    bottleneck: int | None = 128
    transitions: tuple[int, ...] | None = None
    pooling: tuple[str, ...] = ("mean",)
    embedding: int = 512

    type_embedding: int = 32
    width: int = 256
    encoder_layers: int = 6
    heads: int = 8
    feed_forward: int = 1024
    dropout: float = 0.0

    def __post_init__(self) -> None:
        widths = ("stem_channels", "growth", "embedding", "type_embedding", "width", "feed_forward")
        for name in (*widths, "heads"):
            _check_range(name, getattr(self, name), 1, MAX_WIDTH)
        for width in (*(self.transitions or ()), 1 if self.bottleneck is None else self.bottleneck):
            _check_range("a transition or bottleneck", width, 1, MAX_WIDTH)
        for layers in (*self.blocks, sum(self.blocks), self.encoder_layers):
            _check_range("a number of layers", layers, 0, MAX_LAYERS)
        _check_range("the number of blocks", len(self.blocks), 1, 20)
        if len(self.map_shape) != 3 or min(self.map_shape) < 1:
            raise InputError(f"map_shape must be views, rows and columns, got {self.map_shape}")
        if self.transitions is not None and len(self.transitions) != len(self.blocks) - 1:
            raise InputError(f"{len(self.blocks)} blocks need one transition between each two")
        if self.width % self.heads:
            raise InputError(f"width {self.width} does not divide among {self.heads} heads")
        if not (self.pooling and 0 <= self.dropout < 1 and self.pixel_scale > 0):
            raise InputError("expected some pooling, a dropout in [0, 1) and pixel_scale above 0")

    def replace(self, changes: Mapping[str, Any]) -> ModelConfig:
        """With some fields changed. Values may be as JSON or FHiCL gives them."""
        unknown = changes.keys() - {field.name for field in dataclasses.fields(self)}
        if unknown:
            raise InputError(f"unknown model settings: {', '.join(sorted(unknown))}")
        return dataclasses.replace(self, **{key: _frozen(value) for key, value in changes.items()})


def _frozen(value: Any) -> Any:
    if isinstance(value, Mapping):
        return Classes(**{key: tuple(names) for key, names in value.items()})
    return tuple(value) if isinstance(value, list) else value


def _check_range(name: str, value: int, lowest: int, highest: int) -> None:
    if not isinstance(value, int) or not lowest <= value <= highest:
        raise InputError(f"{name} must be an integer of {lowest}-{highest}, got {value!r}")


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
