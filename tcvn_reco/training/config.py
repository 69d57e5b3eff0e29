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

from tcvn_reco.classes import Classes
from tcvn_reco.errors import did_you_mean
from tcvn_reco.io.description import Description
from tcvn_reco.model import PRESETS
from tcvn_reco.parameters import Parameters
from tcvn_reco.settings import Settings

FileName = Annotated[str, AfterValidator(os.path.expanduser)]
Context = Literal["full", "event_only", "single_prong"]
_NO_EFFECT = "checkInput", "exposure", "notExposure"


class _Table(Parameters):
    model_config = ConfigDict(allow_inf_nan=False)


class Data(Description, _Table):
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
    maxProngs: int | None = Field(None, ge=0, description="Prongs a slice; by default the model's")
    cut: str | None = Field(None, description="An expression: only slices that pass are used")
    weight: str | None = Field(
        None, description="An expression: the weight of a slice and its prongs, in loss and figures"
    )
    shuffleBuffer: int = Field(100_000, ge=1, description="Slices in memory at once")
    cache: FileName | None = Field(None, description="Keep the prepared data here, for other runs")
    eventLabel: str | None = Field(
        None, description="An expression: positions in the fine classes, in place of the truth"
    )
    prongLabel: str | None = Field(None, description="The same for prongs")


class Model(_Table):
    preset: str = Field("paper", description='"paper", "compact" or "dune"')
    settings: dict[str, Any] = Field({}, description="Changes to it: fields of ModelConfig")
    start: FileName | None = Field(None, description="A model file to start from, or demo")
    freeze: tuple[str, ...] = Field(
        (), description='Layers that keep the weights of `start`, as "slice_cnn" or "*_cnn.0"'
    )
    context: Context = Field("full", description='Or a baseline: "event_only", "single_prong"')

    def trains(self, per: str) -> bool:
        """Whether outputs for each "slice" or "prong" are trained: a baseline has only one kind."""
        return self.context != {"slice": "single_prong", "prong": "event_only"}[per]

    @field_validator("preset")
    @classmethod
    def _known(cls, preset: str) -> str:
        if preset not in PRESETS:
            raise ValueError(f'unknown preset "{preset}"; {did_you_mean(preset, PRESETS)}')
        return preset

    @field_validator("settings")
    @classmethod
    def _plain(cls, settings: dict[str, Any], info: ValidationInfo) -> dict[str, Any]:
        if "outputs" in settings:
            raise ValueError("outputs belong at the top of the job")
        config = PRESETS[info.data.get("preset", "paper")].replace(settings)
        values: dict[str, Any] = {name: getattr(config, name) for name in sorted(settings)}
        return {
            name: asdict(it) if isinstance(it, Settings | Classes) else it
            for name, it in values.items()
        }


class Output(_Table):
    """A further output of the model: classes if `classes` is given, and otherwise a number."""

    per: Literal["slice", "prong"] = Field("slice", description='"slice" or "prong"')
    truth: str | None = Field(
        None, description="An expression: the number, or a position in `classes` (default: by name)"
    )
    where: str | None = Field(None, description="An expression: the entries that it applies to")
    share: float = Field(0.5, gt=0, description="Its loss's weight, beside the event loss's 1")
    classes: tuple[str, ...] | None = Field(None, min_length=2, description="Their names")
    unit: str = Field("", description="A number's unit, as a label")
    logarithmic: bool | None = Field(
        None, description="A number's errors are relative; by default, if all truth is positive"
    )
    flatten: float = Field(
        0, ge=0, le=1, description="1 weights a number's loss as if its spectrum were flat"
    )
    symmetric: bool = Field(
        False, description="Its truth is the same in a mirrored, swapped or shifted map"
    )

    @model_validator(mode="after")
    def _one_kind(self) -> Output:
        if self.classes:
            Classes.flat(self.classes)
            if self.unit or self.flatten or self.logarithmic is not None:
                raise ValueError("unit, logarithmic and flatten are for numbers, not for classes")
        elif not self.truth:
            raise ValueError("a number needs a truth")
        return self


class Augmentation(_Table):
    """Pixel values are in NOvA's counts. For other maps they scale with the median pixel."""

    mirrorX: bool = Field(False, description="Reverse view 0's cells in half of the slices")
    mirrorY: bool = Field(False, description="Likewise view 1's, but not in cosmic slices")
    swapViews: bool = Field(False, description="Exchange x and y in half of the non-cosmic slices")
    shift: tuple[int, int] = Field((0, 0), description="The most rows downstream, and columns")
    gain: float = Field(0, ge=0, le=1, description="The spread of a slice's log energy scale")
    smear: float = Field(0, ge=0, description="A pixel v moves by up to smear × √v, as an r.m.s.")
    threshold: float = Field(0, ge=0, description="The highest threshold, in pixel values")
    noiseHits: float = Field(0, ge=0, le=1000, description="Mean hits added to a slice's map")
    noiseValue: float = Field(3, gt=0, description="Their mean pixel value")
    lostHits: float = Field(0, ge=0, lt=1, description="The highest share of a slice's pixels lost")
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
    clip: float | None = Field(None, gt=0, description="The largest norm of a step's gradient")
    averageSteps: int = Field(
        0, ge=0, description="The model is a moving average of about this many steps' weights"
    )


class Schedule(_Table):
    passes: int = Field(1024, ge=1)
    patience: int | None = Field(None, ge=1, description="Stop after so many passes with no gain")
    slicesPerPass: int | None = Field(None, ge=1, description="Cuts each pass short")
    batchSize: int = Field(2048, ge=1, description="Slices a step, over all processes")
    shape: Literal["cosine", "linear"] = Field("cosine", description='"cosine" or "linear" decay')
    cycles: int = Field(16, ge=1, description="Equal cycles, with a warm restart between two")
    hold: float = Field(0, ge=0, lt=1, description="The share of a cycle before its decay starts")
    fixedNorms: float = Field(
        0, ge=0, lt=1, description="The last share of the run, in which batch statistics are fixed"
    )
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
    outputs: dict[str, Output] | None = Field(
        None, description="Further outputs, by name; by default those of model.start"
    )
    augment: Augmentation = Field(default_factory=Augmentation.model_construct)
    loss: Loss = Field(default_factory=Loss.model_construct)
    optimizer: Optimizer = Field(default_factory=Optimizer.model_construct)
    schedule: Schedule = Field(default_factory=Schedule.model_construct)
    machine: Machine = Field(default_factory=Machine.model_construct)

    @field_validator("outputs")
    @classmethod
    def _in_order(cls, outputs: dict[str, Output] | None) -> dict[str, Output] | None:
        """A FHiCL table has no order, so the names give one."""
        for name in outputs or ():
            # `alone_NAME` is the loss of the output NAME without the prongs.
            if name in ("event", "prong") or name.partition("_")[0] == "alone":
                raise ValueError(f'"{name}" is a standard name; choose another for this output')
        return outputs and dict(sorted(outputs.items()))

    def recipe(self) -> dict[str, Any]:
        """What decides the result, apart from the files' contents. It holds no path."""
        incidental = {
            "data": {"train", "validation", "test", "cache", *_NO_EFFECT},
            "model": {"start"},
        }
        tables = {*Training.model_fields} - {"machine"}
        return self.model_dump(mode="json", include=tables, exclude=incidental)
