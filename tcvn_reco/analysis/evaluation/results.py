"""What `evaluate` gives."""

from __future__ import annotations

import math
from dataclasses import dataclass, field

from tcvn_reco.analysis.evaluation.classification import HeadResult
from tcvn_reco.analysis.evaluation.cut_flow import prong_cut_notes
from tcvn_reco.analysis.evaluation.regression import NumberResult
from tcvn_reco.analysis.report import STAND_IN, number
from tcvn_reco.analysis.style import class_name

_HEADLINES = ("recall", "precision", "auc", "bias", "resolution", "coverage")


@dataclass(eq=False)
class ModelResult:
    """One classifier's figures."""

    name: str
    sha256: list[str]
    is_demo: bool
    files: list[str]
    slices: int
    slices_not_read: int
    """By the job that stored the scores. They are no part of the sample."""
    slices_filtered_out: int
    """Before the files were written. If there are any, every efficiency is NaN."""
    slices_without_weight: int
    """Those that the cuts remove and that have no valid weight; the cut flow counts them as 0."""
    pot_of_files: float | None
    """The exposure that the weights were scaled from, if they were."""
    outputs: dict[str, HeadResult | NumberResult]
    not_judged: list[str]
    """The outputs for which no entry has both an answer and a truth."""
    event: HeadResult | None = field(init=False)
    prong: HeadResult | None = field(init=False)
    """Short for those two `outputs`."""

    def __post_init__(self) -> None:
        for name in ("event", "prong"):
            setattr(self, name, self.outputs.get(name))

    def __repr__(self) -> str:
        lines = [f"{self.name}, on {self.slices:,} slices"]
        for name, result in self.outputs.items():
            known = {m: e for m, e in result.metrics.items() if math.isfinite(e.value)}
            shown = [m for m in _HEADLINES if m in known] or known
            figures = ", ".join(f"{m} {number(known[m].value, known[m].error)}" for m in shown)
            lines.append(f"  {name}: {figures or 'only yields and purities'}")
        return "\n".join(lines)


@dataclass(frozen=True, eq=False)
class Evaluation:
    """The settings that `evaluate` was given, and each classifier's figures."""

    inputs: list[dict[str, object]]
    weights: tuple[str, ...]
    cuts: tuple[str, ...]
    pot: float | None
    against: tuple[str, ...]
    min_score: float | None
    replicas: int
    seed: int
    models: list[ModelResult]

    def __repr__(self) -> str:
        return "\n".join([*map(repr, self.models), *self.notes()])

    def by_output(self) -> dict[str, dict[str, HeadResult | NumberResult]]:
        """For each output's name, the results of the models that have it."""
        found: dict[str, dict[str, HeadResult | NumberResult]] = {}
        for model in self.models:
            for name, result in model.outputs.items():
                key = name
                # Two models may use one name for classes and for a number.
                if any(type(other) is not type(result) for other in found.get(name, {}).values()):
                    key = f"{name}_{len(found)}"
                found.setdefault(key, {})[model.name] = result
        return found

    def notes(self) -> list[str]:
        """What changes how the figures must be read."""
        found = [STAND_IN] if any(model.is_demo for model in self.models) else []
        if any(model.files != self.models[0].files for model in self.models):
            found.append("The files were scored by different models, so each is judged on its own.")
        results = [result for model in self.models for result in model.outputs.values()]
        found += prong_cut_notes(self.cuts, [r.cut_flow for r in results if r.per == "slice"])
        drawn = {name for r in results if isinstance(r, HeadResult) for name in r.against}
        found += [
            f"Nothing is drawn against {name}: it has no values, or it needs --min-score."
            for name in self.against
            if name not in drawn
        ]
        for model in self.models:
            found += [f"{model.name}: {note}." for note in _notes_on(model)]
        return found


def _notes_on(model: ModelResult) -> list[str]:
    notes = {
        f"the files merge the scores of {len(model.sha256)} models": len(model.sha256) > 1,
        f"{model.slices_not_read:,} slices that the job never read are left out": (
            model.slices_not_read
        ),
        f"a filter removed {model.slices_filtered_out:,} slices before the files were written, so "
        "no efficiency, recall, ROC curve or calibration is given, and yields and purities are "
        "those after the filter. For efficiencies, evaluate the unfiltered files with --cut": (
            model.slices_filtered_out
        ),
        f"{model.slices_without_weight:,} slices that the cuts remove have no valid weight, and "
        "count as 0 in the cut flow": model.slices_without_weight,
        f"no entry has both an answer and a truth for {', '.join(model.not_judged)}": (
            model.not_judged
        ),
    }
    for name, head in model.outputs.items():
        if isinstance(head, HeadResult) and head.coarse:
            totals = zip(head.classes, head.coarse.counts.sum(1), strict=True)
            absent = " or ".join(class_name(each) for each, total in totals if not total)
            notes[f"no {name} is truly {absent}; the averages are over the other classes"] = absent
    return [note for note, applies in notes.items() if applies]
