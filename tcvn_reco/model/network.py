"""TransformerCVN: two sparse CNNs, a transformer encoder and two heads."""

from __future__ import annotations

import json
import os
from dataclasses import asdict
from pathlib import Path
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn

from tcvn_reco.atomic import replacing
from tcvn_reco.errors import InputError, ModelError
from tcvn_reco.maps import SliceBatch
from tcvn_reco.model.attention import Padding
from tcvn_reco.model.cnn import make_cnn
from tcvn_reco.model.config import PRESETS, ModelConfig
from tcvn_reco.model.encoder import Encoder
from tcvn_reco.model.head import Head
from tcvn_reco.model.inputs import MapTensors, PixelFeatures
from tcvn_reco.model.operators import Operators
from tcvn_reco.modelfile import ModelFile, ModelSource, serialise

# The engine reads these from the top of a file's description; the rest only rebuilds the module.
_INTERFACE = ("map_shape", "max_pixel", "event_classes", "prong_classes")


class Output(NamedTuple):
    event_logits: Tensor
    """(slices, fine classes). `model.event_head.coarse` reduces them."""
    prong_logits: Tensor
    """(prongs, fine classes), in the order given. `model.prong_head.coarse` reduces them."""
    event_embedding: Tensor
    prong_embeddings: Tensor
    attention: list[Tensor]
    """For each layer (slices, heads, queries, keys): the slice's token, its prongs, padding.
    A padding key has no weight, and a padding query's row means nothing."""


class TransformerCVN(nn.Module):
    """Classifies slices and their prongs at once. `notes` is saved with it, and is yours."""

    def __init__(self, config: ModelConfig) -> None:
        super().__init__()
        self.config = config
        self.notes: dict[str, Any] = {}
        self.pixels = PixelFeatures(config)
        self.slice_cnn = make_cnn(config, self.pixels)
        self.prong_cnn = make_cnn(config, self.pixels)
        self.encoder = Encoder(config)
        self.event_head = Head(config.width, config.event_classes)
        self.prong_head = Head(config.width, config.prong_classes)

    @classmethod
    def from_preset(cls, name: str, **changes: Any) -> TransformerCVN:
        """An untrained network. `changes` are fields of `ModelConfig`."""
        if name not in PRESETS:
            raise InputError(f"unknown preset {name!r}; expected one of {', '.join(PRESETS)}")
        return cls(PRESETS[name].replace(changes))

    def forward(self, maps: MapTensors | SliceBatch) -> Output:
        if torch.compiler.is_compiling():
            # Every size depends on the data, so the compiler would start again at each layer.
            return torch.compiler.disable(self.forward)(maps)
        if isinstance(maps, SliceBatch):
            maps = self.tensors_of(maps)
        elif not hasattr(maps, "prong_counts"):
            raise InputError(
                f"expected a SliceBatch or MapTensors, got {type(maps).__name__}; for one slice's "
                "dense maps, pass SliceBatch.from_dense([maps])"
            )
        return self.classify(*self.embed(maps), maps.prong_counts)

    def tensors_of(self, batch: SliceBatch) -> MapTensors:
        """The batch on this model's device."""
        if tuple(batch.shape) != self.config.map_shape:
            raise InputError(f"the model takes maps {self.config.map_shape}, got {batch.shape}")
        weight = self.event_head.weight
        return MapTensors._make(
            field.to(weight if field.is_floating_point() else weight.device)
            for field in MapTensors.of(batch)
        )

    def embed(self, maps: MapTensors) -> tuple[Tensor, Tensor]:
        """One token for each slice, and one for each prong, from its own map alone."""
        return (
            self.slice_cnn(self.pixels(maps.slice_pixels, maps.slice_values, maps.slice_sizes)),
            self.prong_cnn(self.pixels(maps.prong_pixels, maps.prong_values, maps.prong_sizes)),
        )

    def classify(self, slices: Tensor, prongs: Tensor, prong_counts: Tensor) -> Output:
        """From the tokens that `embed` gives, or any selection of them."""
        count = int(prong_counts.size(0))
        padding = None if count == 1 else Padding.of(prong_counts)
        encoded, attention = self.encoder(torch.cat([slices, prongs]), padding)
        slices, prongs = encoded[:count], encoded[count:]
        return Output(self.event_head(slices), self.prong_head(prongs), slices, prongs, attention)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write a model file, for `Classifier`, `tcvn run`, C++ hosts and `load`."""
        config = asdict(self.config)
        description = {
            **{key: config.pop(key) for key in _INTERFACE},
            "parameters": sum(parameter.numel() for parameter in self.parameters()),
            "config": config,
            "notes": self.notes,
            "network": self._describe(),
        }
        state = {key: value.float().numpy(force=True) for key, value in self.state_dict().items()}
        contents = serialise(description, state)
        with replacing(Path(path)) as temporary:
            temporary.write_bytes(contents)

    @classmethod
    def load(cls, model: ModelSource) -> TransformerCVN:
        """Read a model file, or "demo". The module is on the CPU, in eval mode."""
        file = ModelFile.read(model)
        info = file.info
        interface = (info.map_shape, info.max_pixel, info.event, info.prong)
        state = {key: torch.tensor(value) for key, value in file.tensors().items()}
        try:
            settings = {**info.config, **dict(zip(_INTERFACE, interface, strict=True))}
            with torch.device("meta"):  # draws no random numbers, and allocates nothing
                network = cls(ModelConfig().replace(settings))
            network.load_state_dict(state, assign=True)
        except (InputError, RuntimeError, TypeError) as error:
            raise ModelError(f"{info.path}: its tensors do not fit its settings: {error}") from None
        if json.loads(json.dumps(network._describe())) != file.network:
            raise ModelError(
                f"{info.path}: its layers were changed from those that its settings give; "
                "Classifier can run it, but the module cannot be rebuilt"
            )
        network.notes = info.notes
        return network.eval()

    def _describe(self) -> dict[str, Any]:
        """The network as the engine reads it."""
        operators, pixels = Operators(self), self.pixels
        options = ("split_views", "logarithm", "scale", "position")
        chains = {name: part for name, part in self.named_children() if part is not pixels}
        return {
            **{name: operators.of(part) for name, part in chains.items()},
            "pixels": {option: getattr(pixels, option) for option in options},
        }
