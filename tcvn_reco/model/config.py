"""What defines a TransformerCVN, and the presets."""

from __future__ import annotations

import dataclasses
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from tcvn_reco._core import MAX_EXTENT
from tcvn_reco.classes import Classes
from tcvn_reco.detectors import dune
from tcvn_reco.errors import InputError
from tcvn_reco.scoring.declaration import MAX_OUTPUTS, Declaration
from tcvn_reco.scoring.outputs import STANDARD, OutputSpec
from tcvn_reco.settings import flag, list_of, named, number, one_of, optional, positive, setting
from tcvn_reco.sparse.layers import REDUCTIONS

# The engine's limits, so that a network is refused before training and not after it.
MAX_WIDTH = 4096
MAX_WINDOW = 31
MAX_VIEWS = 64
MAX_LAYERS = 256

_width = number(int, 1, MAX_WIDTH)
_window = number(int, 1, MAX_WINDOW)
_layers = number(int, 0, MAX_LAYERS)


@dataclass(frozen=True, init=False)
class ModelConfig(Declaration):
    """A `Declaration`, and the network that serves it. The defaults are the paper's.

    Settings go by keyword. `event_classes` and `prong_classes` change the classes of the first
    two outputs, and `outputs` may list only the further ones.

    Attributes:
        split_views: Each view is an image of its own, through the same CNN, and not a channel.
        pixel_unit: Divides each pixel value first.
        log_pixels: Then take ln(1 + value).
        pixel_scale: Then multiplies it.
        position: Add each site's row, column and, with `split_views`, view as channels.
        stem_kernel: The first convolution's size, up to 31; odd if it has no stride.
        stem_stride: Its stride.
        stem_channels: Its output channels.
        stem_pool: Whether the stem ends with its pool.
        blocks: The layers in each dense block: at most 20 blocks and 256 layers.
        growth: The channels that each layer adds.
        bottleneck: The width of each layer's 1×1 convolution; None leaves it out.
        transitions: The channels after each transition; None halves them.
        pooling: The global reductions, side by side.
        embedding: The width of a CNN's output.
        type_embedding: The width of the type vector.
        width: The encoder's width; a multiple of `heads`.
        encoder_layers: Transformer layers; with 0, each map is classified alone.
        heads: Attention heads.
        feed_forward: The hidden width of an encoder layer.
        dropout: On the encoder's residual branches, in training.
    """

    split_views: bool = setting(flag, False)
    pixel_unit: float = setting(positive, 1.0)
    log_pixels: bool = setting(flag, False)
    pixel_scale: float = setting(positive, 1 / 255)
    position: bool = setting(flag, False)

    stem_kernel: int = setting(_window, 7)
    stem_stride: int = setting(_window, 2)
    stem_channels: int = setting(_width, 64)
    stem_pool: bool = setting(flag, True)
    blocks: tuple[int, ...] = setting(list_of(_layers, 1, 20), (3, 6, 12, 6, 3))
    growth: int = setting(_width, 32)
    bottleneck: int | None = setting(optional(_width), 128)
    transitions: tuple[int, ...] | None = setting(optional(list_of(_width, 0, 19)), None)
    pooling: tuple[str, ...] = setting(list_of(one_of(*REDUCTIONS), 1, len(REDUCTIONS)), ("mean",))
    embedding: int = setting(_width, 512)

    type_embedding: int = setting(_width, 32)
    width: int = setting(_width, 256)
    encoder_layers: int = setting(_layers, 6)
    heads: int = setting(_width, 8)
    feed_forward: int = setting(_width, 1024)
    dropout: float = setting(number(float, 0, 0.99), 0.0)

    def __init__(self, **settings: Any) -> None:
        defaults = {field.name: field.default for field in dataclasses.fields(self)}
        settings = defaults | settings
        outputs = _after_standard(Declaration.outputs, settings["outputs"])
        for position, name in enumerate(STANDARD):
            if (key := f"{name}_classes") in settings:
                classes = named(key, Classes.read, settings.pop(key))
                if classes != outputs[position].classes:
                    outputs[position] = OutputSpec(name, outputs[position].per, classes)
        if unknown := settings.keys() - defaults.keys():
            raise InputError(f"unknown model settings: {', '.join(sorted(unknown))}")
        vars(self).update(settings, outputs=outputs)
        self.__post_init__()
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
        outputs = _after_standard(self.outputs, changes.get("outputs", self.outputs))
        changed = dataclasses.replace(self, **{**changes, "outputs": outputs})
        if changes.get("map_rule") and not changed.map_rule:
            raise InputError(
                f"map_rule does not make the {changed.map_shape[0]} views of map_shape"
            )
        return changed


def _after_standard(standard: tuple[OutputSpec, ...], given: Any) -> list[OutputSpec]:
    """The outputs given, after those of `event` and `prong` that they lack."""
    outputs = named("outputs", list_of(OutputSpec.read, 0, MAX_OUTPUTS), given)
    names = {spec.name for spec in outputs}
    missing = [spec for spec in standard[: len(STANDARD)] if spec.name not in names]
    places = {name: place for place, name in enumerate(STANDARD)}
    return sorted([*missing, *outputs], key=lambda spec: places.get(spec.name, len(places)))


_COMPACT = ModelConfig(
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
)

PRESETS = {
    "paper": ModelConfig(),
    "compact": _COMPACT,
    "dune": _COMPACT.replace(dune.MODEL_SETTINGS),
}
