"""What defines a TransformerCVN, and the presets."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from decimal import Decimal
from numbers import Real
from typing import Any

from tcvn_reco._core import MAX_EXTENT
from tcvn_reco.classes import MAX_CLASSES, NOVA_EVENT, NOVA_PRONG, Classes
from tcvn_reco.errors import InputError
from tcvn_reco.maps import NOVA_SHAPE, MapShape, as_shape
from tcvn_reco.sparse.layers import REDUCTIONS

# The engine's limits, so that a network is refused before training and not after it.
MAX_WIDTH = 4096
MAX_WINDOW = 31
MAX_VIEWS = 64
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
        for name, value in vars(self).items():
            try:
                object.__setattr__(self, name, _READERS[name](value))
            except InputError as error:
                raise InputError(f"{name}: {error}") from None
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
        if unknown := changes.keys() - _READERS.keys():
            raise InputError(f"unknown model settings: {', '.join(sorted(unknown))}")
        return dataclasses.replace(self, **changes)


# Each checks a value and gives it its plain type. They are not pydantic's, so that the model
# imports wherever torch, numpy and safetensors do, as in a GPU container.
_Reader = Callable[[Any], Any]


def _expect(condition: bool, what: str, value: Any) -> Any:
    if not condition:
        raise InputError(f"expected {what}, got {value!r}")
    return value


def _number(kind: type, lowest: float, highest: float) -> _Reader:
    def read(value: Any) -> Any:
        valid = isinstance(value, Real | Decimal)
        valid = valid and lowest <= value <= highest and (kind is float or value == int(value))
        return kind(_expect(valid, f"{kind.__name__} from {lowest} to {highest}", value))

    return read


def _list_of(item: _Reader, fewest: int, most: int) -> _Reader:
    def read(value: Any) -> tuple[Any, ...]:
        valid = isinstance(value, Sequence) and not isinstance(value, str)
        _expect(valid and fewest <= len(value) <= most, f"a list of {fewest}-{most} items", value)
        return tuple(map(item, value))

    return read


def _optional(reader: _Reader) -> _Reader:
    return lambda value: None if value is None else reader(value)


def _flag(value: Any) -> bool:
    return _expect(isinstance(value, bool), "true or false, without quotes", value)


def _reduction(value: Any) -> str:
    return _expect(value in REDUCTIONS, f"one of {REDUCTIONS}", value)


def _classes(value: Any) -> Classes:
    if isinstance(value, Classes):
        return value
    keys = [field.name for field in dataclasses.fields(Classes)]
    _expect(isinstance(value, Mapping) and value.keys() == set(keys), f"the lists {keys}", value)
    return Classes(*(_list_of(lambda name: name, 1, MAX_CLASSES)(value[key]) for key in keys))


_width = _number(int, 1, MAX_WIDTH)
_layers = _number(int, 0, MAX_LAYERS)
_positive = _number(float, 1e-30, 1e30)
_READERS: dict[str, _Reader] = {
    **dict.fromkeys(("event_classes", "prong_classes"), _classes),
    **dict.fromkeys(("split_views", "log_pixels", "position", "stem_pool"), _flag),
    **dict.fromkeys(("stem_kernel", "stem_stride"), _number(int, 1, MAX_WINDOW)),
    **dict.fromkeys(("stem_channels", "growth", "embedding", "type_embedding"), _width),
    **dict.fromkeys(("width", "heads", "feed_forward"), _width),
    "map_shape": as_shape,
    "max_pixel": _optional(_positive),
    "pixel_scale": _positive,
    "blocks": _list_of(_layers, 1, 20),
    "bottleneck": _optional(_width),
    "transitions": _optional(_list_of(_width, 0, 19)),
    "pooling": _list_of(_reduction, 1, len(REDUCTIONS)),
    "encoder_layers": _layers,
    "dropout": _number(float, 0, 0.99),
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
