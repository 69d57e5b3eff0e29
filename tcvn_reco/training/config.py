"""A training job's parameters. The defaults are the paper's recipe."""

from __future__ import annotations

import os
from dataclasses import asdict
from typing import Annotated, Any, Literal

from pydantic import (
    AfterValidator,
    ConfigDict,
    Field,
    ValidationInfo,
    field_validator,
    model_validator,
)

from tcvn_reco.errors import did_you_mean
from tcvn_reco.model import PRESETS
from tcvn_reco.parameters import Parameters
from tcvn_reco.selection import MAX_SCORED_PRONGS

FileName = Annotated[str, AfterValidator(os.path.expanduser)]
Context = Literal["full", "event_only", "single_prong"]


class _Table(Parameters):
    model_config = ConfigDict(allow_inf_nan=False)


class Data(_Table):
    train: tuple[FileName, ...] = Field((), description="Files, or patterns such as train_*.root")
    validation: tuple[FileName, ...] = Field((), description="They choose the best model")
    test: tuple[FileName, ...] = Field(
        (), description="The best model is measured on them at the end"
    )
    validationFraction: float = Field(
        0.05, gt=0, lt=1, description="The share of events held out if `validation` is empty"
    )
    cosmicFraction: float = Field(
        0.1, ge=0, le=1, description="Cosmic slices are at most this share of a pass"
    )
    maxProngs: int = Field(MAX_SCORED_PRONGS, ge=0, description="The most energetic are kept")
    shuffleBuffer: int = Field(100_000, ge=1, description="Slices in memory at once")
    cache: FileName | None = Field(None, description="Keep the prepared data here, for other runs")
    tree: str | None = Field(None, description="The tree, if a ROOT file has several")
    branches: dict[str, str] = Field({}, description="Our name: the file's name")
    eventLabel: str | None = Field(
        None, description="A column of positions in the fine classes, in place of the truth"
    )
    prongLabel: str | None = Field(None, description="The same for prongs")


class Model(_Table):
    preset: str = Field("paper", description='"paper" or "compact"')
    settings: dict[str, Any] = Field({}, description="Changes to it: fields of ModelConfig")
    start: FileName | None = Field(None, description="A model file, which replaces the preset")
    context: Context = Field("full", description='Or a baseline: "event_only", "single_prong"')

    @field_validator("preset")
    @classmethod
    def _known(cls, preset: str) -> str:
        if preset not in PRESETS:
            raise ValueError(f'unknown preset "{preset}"; {did_you_mean(preset, PRESETS)}')
        return preset

    @field_validator("settings")
    @classmethod
    def _plain(cls, settings: dict[str, Any], info: ValidationInfo) -> dict[str, Any]:
        config = asdict(PRESETS[info.data.get("preset", "paper")].replace(settings))
        return {name: config[name] for name in sorted(settings)}


class Augmentation(_Table):
    mirrorX: bool = Field(False, description="Reverse view 0's cells in half of the slices")
    mirrorY: bool = Field(False, description="Likewise view 1's, but not in cosmic slices")
    swapViews: bool = Field(False, description="Exchange x and y in half of the non-cosmic slices")
    shift: tuple[int, int] = Field((0, 0), description="The most rows downstream, and columns")
    gain: float = Field(0, ge=0, le=1, description="The spread of a slice's log energy scale")
    smear: float = Field(0, ge=0, description="A pixel v moves by up to smear × √v, as an r.m.s.")
    threshold: float = Field(0, ge=0, description="The highest threshold, in pixel values")
    noiseHits: float = Field(0, ge=0, le=1000, description="Mean hits added to a slice's map")
    noiseValue: float = Field(3, gt=0, description="Their mean pixel value")
    withholdProngs: float = Field(0, ge=0, le=1, description="Slices that lose all their prongs")

    @model_validator(mode="after")
    def _shift_is_a_distance(self) -> Augmentation:
        if min(self.shift) < 0:
            raise ValueError(f"shift must not be negative, got {list(self.shift)}")
        return self


class Loss(_Table):
    gamma: float = Field(1, ge=0, description="Of the focal loss; 0 is cross-entropy")
    prongWeight: float = Field(1, ge=0, description="The prong loss's, beside the event loss's 1")
    aloneWeight: float = Field(0, ge=0, description="Of a second event loss, without the prongs")
    balance: bool = Field(False, description="Scores assume equally likely coarse classes")


class Optimizer(_Table):
    type: Literal["AdamW", "Muon"] = Field("AdamW", description='"AdamW" or "Muon"')
    learningRate: float = Field(1e-5, gt=0, description="At the schedule's peak")
    weightDecay: float = Field(2e-5, ge=0, description="Of matrices and kernels")


class Schedule(_Table):
    passes: int = Field(1024, ge=1)
    slicesPerPass: int | None = Field(None, ge=1, description="Cuts each pass short")
    batchSize: int = Field(2048, ge=1, description="Slices a step, over all processes")
    shape: Literal["cosine", "linear"] = Field("cosine", description='"cosine" or "linear" decay')
    cycles: int = Field(16, ge=1, description="Equal cycles, with a warm restart between two")
    hold: float = Field(0, ge=0, lt=1, description="The share of a cycle before its decay starts")
    warmupSteps: int = Field(0, ge=0, description="The rate rises linearly over these")


class Machine(_Table):
    device: Literal["cpu", "cuda"] = Field("cpu", description='"cpu" or "cuda"')
    devices: int = Field(1, ge=1, description="GPUs, or CPU processes, on each machine")
    nodes: int = Field(1, ge=1, description="Machines")
    precision: Literal["float32", "bfloat16", "float16"] = Field(
        "float32", description='"float32", or autocast to "bfloat16" or "float16"'
    )
    threads: int = Field(1, ge=1, description="Torch's threads in each process")
    loaders: int = Field(0, ge=0, description="Extra processes that make batches, for each device")
    checkpointSeconds: float = Field(300, ge=0, description="Also saved after every pass")


class Training(_Table):
    seed: int = Field(0, ge=0, lt=2**63)
    data: Data = Field(default_factory=Data.model_construct)
    model: Model = Field(default_factory=Model.model_construct)
    augment: Augmentation = Field(default_factory=Augmentation.model_construct)
    loss: Loss = Field(default_factory=Loss.model_construct)
    optimizer: Optimizer = Field(default_factory=Optimizer.model_construct)
    schedule: Schedule = Field(default_factory=Schedule.model_construct)
    machine: Machine = Field(default_factory=Machine.model_construct)

    def recipe(self) -> dict[str, Any]:
        """What decides the result, apart from the files' contents. It holds no path."""
        paths = {"data": {"train", "validation", "test", "cache"}, "model": {"start"}}
        tables = {*Training.model_fields} - {"machine"}
        return self.model_dump(mode="json", include=tables, exclude=paths)
