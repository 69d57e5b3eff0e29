"""TransformerCVN: two sparse CNNs, a transformer encoder and a head for each output."""

from __future__ import annotations

import json
import os
from dataclasses import asdict
from pathlib import Path
from typing import Any, NamedTuple, cast

import torch
from torch import Tensor, nn

from tcvn_reco.errors import InputError, ModelError
from tcvn_reco.maps import SliceBatch
from tcvn_reco.model.agreement import require_agreement
from tcvn_reco.model.attention import Padding
from tcvn_reco.model.cnn import make_cnn
from tcvn_reco.model.config import PRESETS, ModelConfig
from tcvn_reco.model.encoder import Encoder
from tcvn_reco.model.head import ClassHead, Head, make_head
from tcvn_reco.model.inputs import MapTensors, PixelFeatures
from tcvn_reco.model.operators import Operators
from tcvn_reco.modelfile import ModelFile, ModelSource, serialise
from tcvn_reco.storage.atomic import replacing


class Output(NamedTuple):
    """What the network gives for a batch. `TransformerCVN.tables` makes scores of it."""

    logits: dict[str, Tensor]
    """For each output, a row for each slice or prong: the logits of its fine classes, or a
    number's standardised value and the logarithm of its error."""
    event_embedding: Tensor
    prong_embeddings: Tensor
    attention: list[Tensor]
    """For each layer (slices, heads, queries, keys): the slice's token, its prongs, padding.
    A padding key has no weight, and a padding query's row means nothing."""

    @property
    def event_logits(self) -> Tensor:
        """(slices, fine classes). `model.event_head.coarse` reduces them."""
        return self.logits["event"]

    @property
    def prong_logits(self) -> Tensor:
        """(prongs, fine classes), in the order given. `model.prong_head.coarse` reduces them."""
        return self.logits["prong"]


class TransformerCVN(nn.Module):
    """Classifies slices and their prongs at once. `notes` is saved with it, and is yours.

    Each output has a head, `NAME_head`.
    """

    event_head: ClassHead
    prong_head: ClassHead

    def __init__(self, config: ModelConfig) -> None:
        super().__init__()
        self.config = config
        self.notes: dict[str, Any] = {}
        self.pixels = PixelFeatures(config)
        self.slice_cnn = make_cnn(config, self.pixels)
        self.prong_cnn = make_cnn(config, self.pixels)
        self.encoder = Encoder(config)
        for spec in config.outputs:
            self.add_module(f"{spec.name}_head", make_head(config.width, spec))

    @classmethod
    def from_preset(cls, name: str, **changes: Any) -> TransformerCVN:
        """An untrained network. `changes` are fields of `ModelConfig`."""
        if name not in PRESETS:
            raise InputError(f"unknown preset {name!r}; expected one of {', '.join(PRESETS)}")
        return cls(PRESETS[name].replace(changes))

    def forward(self, maps: MapTensors | SliceBatch) -> Output:
        """The logits, embeddings and attention weights for a batch of slices."""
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
        weight = next(self.parameters())
        return MapTensors._make(
            field.to(weight if field.is_floating_point() else weight.device)
            for field in MapTensors.of(batch)
        )

    def embed(self, maps: MapTensors) -> tuple[Tensor, Tensor]:
        """One token for each slice, and one for each prong, from its own map alone."""
        slices, prongs = self.pixels.together(
            (maps.slice_pixels, maps.slice_values, maps.slice_sizes),
            (maps.prong_pixels, maps.prong_values, maps.prong_sizes),
        )
        return self.slice_cnn(slices), self.prong_cnn(prongs)

    def classify(self, slices: Tensor, prongs: Tensor, prong_counts: Tensor) -> Output:
        """From the tokens that `embed` gives, or any selection of them."""
        if self.config.prong_choice.alone:
            own = slices.repeat_interleave(prong_counts, 0, output_size=prongs.size(0))
            pairs, _ = self.encoder(torch.cat([own, prongs]), Padding.of_pairs(prongs))
            prongs = pairs[prongs.size(0) :]
            slices, _, attention = self._encode(slices, own[:0], torch.zeros_like(prong_counts))
        else:
            slices, prongs, attention = self._encode(slices, prongs, prong_counts)
        logits = {
            spec.name: self.head(spec.name)(prongs if spec.per_prong else slices)
            for spec in self.config.outputs
        }
        return Output(logits, slices, prongs, attention)

    def _encode(
        self, slices: Tensor, prongs: Tensor, prong_counts: Tensor
    ) -> tuple[Tensor, Tensor, list[Tensor]]:
        count = int(prong_counts.size(0))
        padding = None if count == 1 else Padding.of(prong_counts)
        encoded, attention = self.encoder(torch.cat([slices, prongs]), padding)
        return encoded[:count], encoded[count:], attention

    def head(self, name: str) -> Head:
        """The head of an output."""
        return cast(Head, self.get_submodule(f"{name}_head"))

    def tables(self, output: Output) -> dict[str, Tensor]:
        """What `Scores.outputs` holds for the same batch, in the order of `config.tables`."""
        tables = [
            table
            for spec in self.config.outputs
            for table in self.head(spec.name).tables(output.logits[spec.name])
        ]
        tables += output.event_embedding, output.prong_embeddings
        return {each.name: table for each, table in zip(self.config.tables, tables, strict=True)}

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write a model file, for `Classifier`, `tcvn run`, C++ hosts and `load`.

        Raises:
            ModelError: If the engine would not compute what this module does.
        """
        declared = self.config.declared()
        description = {
            "declaration": declared,
            "parameters": sum(parameter.numel() for parameter in self.parameters()),
            "config": {key: it for key, it in asdict(self.config).items() if key not in declared},
            "notes": self.notes,
            "network": self._describe(),
        }
        state = {key: value.float().numpy(force=True) for key, value in self.state_dict().items()}
        file = serialise(description, state)
        require_agreement(self, file)
        with replacing(Path(path)) as temporary:
            temporary.write_bytes(file.contents)

    @classmethod
    def load(cls, model: ModelSource) -> TransformerCVN:
        """Read a model file, or "demo". The module is on the CPU, in eval mode."""
        file = ModelFile.read(model)
        info = file.info
        state = {key: torch.tensor(value) for key, value in file.tensors().items()}
        try:
            with torch.device("meta"):  # draws no random numbers, and allocates nothing
                network = cls(ModelConfig(**info.config, **info.declared()))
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
        heads = (f"{spec.name}_head" for spec in self.config.outputs)
        chains = ("slice_cnn", "prong_cnn", "encoder", *heads)
        network: dict[str, Any] = {name: operators.of(self.get_submodule(name)) for name in chains}
        operators.require_all_used()
        options = ("split_views", "logarithm", "scale", "position")
        network["pixels"] = {option: getattr(pixels, option) for option in options}
        if self.config.pixel_unit != 1:
            network["pixels"]["unit"] = self.config.pixel_unit
        return network
