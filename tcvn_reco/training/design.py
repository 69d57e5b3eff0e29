"""A job's model: first what is known before the data are read, and then what they add."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from tcvn_reco.classes import Classes
from tcvn_reco.errors import Configuration, InputError
from tcvn_reco.io import Reader, ReadError
from tcvn_reco.model import PRESETS, ModelConfig, TransformerCVN
from tcvn_reco.scoring.declaration import Declaration, Number, OutputSpec, PixelSpread
from tcvn_reco.training.config import Output, Training
from tcvn_reco.training.start import carry_over, freeze, layers_of
from tcvn_reco.training.survey import Survey, unit_of


class Design:
    """Builds the network that a job trains.

    Args:
        job: The job.
        readers: Its files, the training files first.
        version: The format in which the run began. Version 1 took pixels as they are, and took
            no outputs or labels from the starting model.

    Attributes:
        config: Until `build`, it has the starting model's record, and numbers have no scale.
        outputs: The further outputs: the job's, or the starting model's that the files can train.
        remarks: Lines for the user.
        config_at_start: After `build`, the declaration that suits the starting weights. None if
            there are none, or only some.
    """

    def __init__(self, job: Training, readers: Sequence[Reader], version: int) -> None:
        self._job, self._version = job, version
        self._start = TransformerCVN.load(job.model.start) if job.model.start else None
        if job.model.freeze and not self._start:
            raise Configuration("this job freezes layers, so it needs --start MODEL")
        self.remarks: list[str] = []
        self.config_at_start: ModelConfig | None = None
        self.outputs = self._further_outputs(readers)
        try:
            self.config = self._first_config(readers[0])
        except InputError as error:
            raise Configuration(f"the job's model cannot be built: {error}") from None

    @property
    def declaration(self) -> Declaration:
        """What decides the examples, and nothing else, so that prepared data can be shared."""
        config = self.config
        outputs = tuple(replace(spec, prior=None) for spec in config.outputs)
        choice = replace(config.prong_choice, alone=False)
        return Declaration(
            config.map_shape, config.max_pixel, config.map_rule, choice, outputs=outputs
        )

    def build(self, survey: Survey, class_weights: Mapping[str, NDArray]) -> TransformerCVN:
        """The network at step 0, whose declaration records the training data."""
        job, planned = self._job, self.config
        context, spread = job.model.context, PixelSpread.of(survey.pixels)
        self.config = planned.replace(
            {
                "outputs": [*self._measured_outputs(survey, class_weights)],
                "prong_choice": replace(
                    planned.prong_choice,
                    limit=planned.prong_choice.limit * self._job.model.trains("prong"),
                ),
                "saw_prongs": survey.has_prongs and context != "event_only",
                "pixel_spread": spread,
                "pixel_unit": self._pixel_unit(spread),
            }
        )
        with torch.random.fork_rng(devices=[]):
            torch.manual_seed(job.seed)
            network = TransformerCVN(self.config)
        fresh = self._take_start(network, self._start) if self._start else []
        # DDP waits for a gradient of every parameter that can have one.
        unused = [
            f"{spec.name}_head"
            for spec in self.config.outputs
            if not self._job.model.trains(spec.per)
        ]
        freeze(network, unused + ["prong_cnn"] * (context == "event_only"), ())
        freeze(network, job.model.freeze, fresh)
        return network

    def _further_outputs(self, readers: Sequence[Reader]) -> dict[str, Output]:
        outputs = dict(self._job.outputs or {})
        for name, output in outputs.items():
            if not self._job.model.trains(output.per):
                raise Configuration(f"outputs.{name}: this baseline trains no {output.per} output")
        if self._start and self._job.outputs is None and self._version > 1:
            recorded = self._start.notes.get("training", {}).get("outputs") or {}
            for spec in self._start.config.outputs[2:]:
                if self._job.model.trains(spec.per) and all(_has_truth(it, spec) for it in readers):
                    outputs[spec.name] = _output_of(spec, recorded.get(spec.name, {}))
        return outputs

    def _first_config(self, reader: Reader) -> ModelConfig:
        job, config = self._job, PRESETS[self._job.model.preset]
        if self._start:  # its layers; and its declaration, unless the preset is another detector's
            usual = Declaration().declared()
            own = {name: it for name, it in config.declared().items() if it != usual[name]}
            config = self._start.config.replace(own if self._version > 1 else {})
        if reader.map_shape:
            config = config.replace({"map_shape": reader.map_shape})
        config = config.replace(job.model.settings)

        labels = job.data.eventLabel, job.data.prongLabel
        outputs = [
            replace(spec, truth=label, where=None) if label or self._version == 1 else spec
            for spec, label in zip(config.outputs, labels, strict=False)
        ]
        for name, it in self.outputs.items():
            # The starting model's classes may have a coarse list, which a job cannot give.
            known = {spec.classes.fine: spec.classes for spec in config.outputs[2:] if spec.classes}
            classes = known.get(it.classes) or Classes.flat(it.classes) if it.classes else None
            number = None if it.classes else Number()
            outputs.append(OutputSpec(name, it.per, classes, number, it.truth, it.where))
        usual_limit = (config if self._version > 1 else Declaration()).prong_choice.limit
        limit = usual_limit if job.data.maxProngs is None else job.data.maxProngs
        choice = replace(config.prong_choice, limit=limit, alone=not job.model.trains("slice"))
        return config.replace({"outputs": outputs, "prong_choice": choice})

    @property
    def expected_input(self) -> Declaration:
        """With the starting model's record of its pixels, if it is to see the same kind of maps."""
        start, config = self._start and self._start.config, self.config
        same = start and all(
            getattr(start, name) == getattr(config, name)
            for name in ("map_shape", "max_pixel", "map_rule", "pixel_unit")
        )
        return replace(self.declaration, pixel_spread=config.pixel_spread if same else None)

    def _pixel_unit(self, spread: PixelSpread | None) -> float:
        unit = self.config.pixel_unit
        if spread is None or self._version == 1 or "pixel_unit" in self._job.model.settings:
            return unit
        if not self._start:
            factor = unit_of(spread.median)
        else:  # its weights suit the values that it saw; without a record, take them to be these
            factor = unit_of(spread.median, (self._start.config.pixel_spread or spread).median)
        if factor != 1:
            self.remarks.append(
                f"the median pixel is {spread.median:.3g}, so the model's input is scaled: "
                f"its pixel_unit is {unit * factor:.3g}"
            )
        return unit * factor

    def _measured_outputs(
        self, survey: Survey, class_weights: Mapping[str, NDArray]
    ) -> Iterator[OutputSpec]:
        for spec in self.config.outputs:
            if spec.classes:
                if spec.name not in self.outputs or class_weights[spec.name].any():
                    yield replace(spec, prior=self._prior(spec, class_weights[spec.name]))
                elif self._job.outputs:
                    raise Configuration(
                        f"outputs.{spec.name} has nothing to learn: no training {spec.per} is in "
                        "one of its classes; check its where, and that its truth gives a position "
                        f"in them, from 0 to {len(spec.classes.fine) - 1}"
                    )
            elif self._job.outputs or survey.varies(spec.name):
                yield replace(spec, number=self._number(spec.name, survey))

    def _prior(self, spec: OutputSpec, weights: NDArray) -> dict[str, float]:
        assert spec.classes is not None
        shares = (weights > 0 if self._job.loss.balance else weights) * self._job.model.trains(
            spec.per
        )
        prior = dict(zip(spec.classes.coarse, shares / (shares.sum() or 1), strict=True))
        if self._job.model.trains(spec.per) and (
            absent := [name for name in prior if not prior[name]]
        ):
            self.remarks.append(
                f"no training {spec.name} is of the class {', '.join(absent)}: ignore such scores"
            )
        return {name: float(f"{share:.6g}") for name, share in prior.items()}

    def _number(self, name: str, survey: Survey) -> Number:
        """The starting model's scale, where it is close enough for its head to be of use."""
        output = self.outputs[name]
        number = survey.number(name, output.unit, output.logarithmic)
        lost = np.mean(survey.numbers[name][0] <= 0) if number.logarithmic else 0
        self.remarks.append(
            f"{name} is learned on a {'logarithmic' if number.logarithmic else 'linear'} scale"
            + (f", without the {lost:.1%} of its truth that is not positive" if lost else "")
        )
        for spec in self._start.config.outputs if self._start else ():
            if spec.name == name and (old := spec.number):
                alike = (old.unit, old.logarithmic) == (number.unit, number.logarithmic)
                if alike and abs(old.centre - number.centre) < 3 * old.spread:
                    return old
        return number

    def _take_start(self, network: TransformerCVN, start: TransformerCVN) -> list[str]:
        fresh = carry_over(start, network)
        if len(fresh) == len(network.state_dict()):
            raise Configuration("model.settings leaves none of the layers of model.start")
        before = {spec.name: spec for spec in start.config.outputs}
        if dropped := [
            it for it in before if it not in {spec.name for spec in self.config.outputs}
        ]:
            inherits = self._job.outputs is None and self._version > 1
            why = "there is no truth for them" if inherits else "the job's outputs lack them"
            self.remarks.append(f"outputs that are dropped, since {why}: {', '.join(dropped)}")
        if fresh:
            self.remarks.append(f"layers that start afresh: {', '.join(layers_of(fresh))}")
            return fresh
        outputs = [
            replace(spec, prior=before[spec.name].prior)
            if spec.classes == before[spec.name].classes
            else spec
            for spec in self.config.outputs
        ]
        record: dict[str, Any] = {"outputs": outputs, "saw_prongs": start.config.saw_prongs}
        self.config_at_start = self.config.replace(record)
        return fresh


def _has_truth(reader: Reader, spec: OutputSpec) -> bool:
    try:
        for text in filter(None, (spec.truth, spec.where)):
            reader.require(text)
    except ReadError:
        return False
    return bool(spec.truth or spec.classes)


def _output_of(spec: OutputSpec, recipe: Mapping[str, Any]) -> Output:
    """A starting model's output as a job would list it. `recipe` is from the model's notes."""
    fields = {name: recipe[name] for name in ("share", "flatten", "symmetric") if name in recipe}
    if spec.number:
        fields |= {"unit": spec.number.unit, "logarithmic": spec.number.logarithmic}
    elif spec.classes:
        fields["classes"] = spec.classes.fine
    return Output(per=spec.per, truth=spec.truth, where=spec.where, **fields)
