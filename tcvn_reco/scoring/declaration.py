"""What a model takes and what it gives. Its file holds this, and every route obeys it."""

from __future__ import annotations

import dataclasses
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any, cast

import numpy as np
from numpy.typing import ArrayLike

from tcvn_reco.classes import NOVA_EVENT, NOVA_PRONG, Classes
from tcvn_reco.detectors import MapRule, read_map_rule
from tcvn_reco.detectors.nova import NovaRule
from tcvn_reco.errors import InputError, did_you_mean
from tcvn_reco.maps import NOVA_SHAPE, MapShape, as_shape
from tcvn_reco.scoring.outputs import (
    EMBEDDINGS,
    STANDARD,
    Number,
    OutputSpec,
    Table,
    require_distinct_names,
)
from tcvn_reco.selection import ProngChoice
from tcvn_reco.settings import Settings, flag, list_of, optional, positive, setting

__all__ = ["Declaration", "Number", "OutputSpec", "PixelSpread", "ProngChoice"]

MAX_OUTPUTS = 64

_NOVA_OUTPUTS = OutputSpec("event", "slice", NOVA_EVENT), OutputSpec("prong", "prong", NOVA_PRONG)


@dataclass(frozen=True)
class PixelSpread(Settings):
    """The 5th, 50th and 95th percentiles of the filled pixels in slices' maps."""

    low: float = setting(positive)
    median: float = setting(positive)
    high: float = setting(positive)

    @classmethod
    def of(cls, values: ArrayLike) -> PixelSpread | None:
        """From pixel values, such as `batch.slices.values`. None if none is positive."""
        filled = np.asarray(values)[np.asarray(values) > 0]
        return cls(*np.percentile(filled, (5, 50, 95)).tolist()) if len(filled) else None


@dataclass(frozen=True)
class Declaration(Settings):
    """A model's input and outputs. The defaults are NOvA's.

    Attributes:
        map_shape: Views, rows (along the beam) and columns.
        max_pixel: The largest pixel value that scoring accepts. With None it accepts any, and
            reads a negative one as no hit.
        map_rule: How maps are made from hits. With None the model takes only stored maps.
        prong_choice: Which of a slice's prongs are scored.
        saw_prongs: Whether training saw any prong. None if there is no record.
        pixel_spread: The pixel values that training saw. None if there is no record.
        outputs: `event`, `prong`, and then any others.
    """

    map_shape: MapShape = setting(as_shape, NOVA_SHAPE)
    max_pixel: float | None = setting(optional(positive), 255.0)
    map_rule: MapRule | None = setting(optional(read_map_rule), NovaRule())
    prong_choice: ProngChoice = setting(ProngChoice.read, ProngChoice())
    saw_prongs: bool | None = setting(optional(flag), None)
    pixel_spread: PixelSpread | None = setting(optional(PixelSpread.read), None)
    outputs: tuple[OutputSpec, ...] = setting(
        list_of(OutputSpec.read, 2, MAX_OUTPUTS), _NOVA_OUTPUTS
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        first = [(spec.name, spec.per) for spec in self.outputs[:2] if spec.classes]
        if first != list(STANDARD.items()):
            raise InputError("outputs must start with classes for the event and for prongs")
        require_distinct_names(self.outputs)
        if self.map_rule and self.map_rule.views != self.map_shape[0]:
            object.__setattr__(self, "map_rule", None)  # it cannot make such maps

    @property
    def event_classes(self) -> Classes:
        return cast(Classes, self.outputs[0].classes)

    @property
    def prong_classes(self) -> Classes:
        return cast(Classes, self.outputs[1].classes)

    @property
    def shown_prongs(self) -> ProngChoice:
        """`prong_choice`, with a limit of 0 if training saw none: they would only confuse it."""
        choice = self.prong_choice
        return dataclasses.replace(choice, limit=0) if self.saw_prongs is False else choice

    @cached_property
    def tables(self) -> tuple[Table, ...]:
        """Each output's two tables, then the embeddings, as the engine gives them."""
        return *(table for spec in self.outputs for table in spec.tables), *EMBEDDINGS

    def output(self, name: str) -> OutputSpec:
        """The output of that name."""
        by_name = {spec.name: spec for spec in self.outputs}
        if name not in by_name:
            raise InputError(f'the model has no output "{name}"; {did_you_mean(name, by_name)}')
        return by_name[name]

    def declared(self) -> Mapping[str, Any]:
        """These fields alone, without a subclass's, as JSON values."""
        whole = dataclasses.asdict(self)
        return {field.name: whole[field.name] for field in dataclasses.fields(Declaration)}
