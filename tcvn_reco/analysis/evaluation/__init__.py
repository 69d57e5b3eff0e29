"""How well models classify: the numbers behind `tcvn evaluate`."""

from __future__ import annotations

import os
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from tcvn_reco.analysis.evaluation import curves
from tcvn_reco.analysis.evaluation.metrics import (
    METRICS,
    BalancedMetrics,
    bootstrap,
    confusion,
    predictions,
    spread_of,
)
from tcvn_reco.analysis.evaluation.outcomes import Outcomes, Scorer, collect
from tcvn_reco.analysis.inputs import File, Inputs, Progress, is_demo
from tcvn_reco.analysis.statistics import Floats, ratio
from tcvn_reco.errors import InputError
from tcvn_reco.io import NO_CLASS
from tcvn_reco.modelfile import ModelSource
from tcvn_reco.scoring.classifier import Classifier
from tcvn_reco.selection import Status, is_scored

Model = ModelSource | Classifier


@dataclass(frozen=True)
class Estimate:
    value: float
    error: float


@dataclass(frozen=True, eq=False)
class Matrices:
    """Rows are true classes and columns predicted ones; `counts` has one more, for unscored."""

    classes: tuple[str, ...]
    counts: NDArray[np.int64]
    efficiency: Floats
    purity: Floats

    @classmethod
    def of(cls, classes: tuple[str, ...], truth: NDArray[np.int64], scores: NDArray) -> Matrices:
        known = truth != NO_CLASS
        counts = confusion(truth[known], predictions(scores[known]), len(classes))
        scored = counts[:, :-1]
        efficiency = ratio(scored, counts.sum(1, keepdims=True))
        return cls(classes, counts, efficiency, ratio(scored, scored.sum(0)))


@dataclass(frozen=True, eq=False)
class HeadResult:
    """All but `fine` is about the coarse classes."""

    entries: int
    without_class: int
    """Entries whose truth is none of the classes. They are in no figure."""
    unscored: dict[str, int]
    """Those with a class but no scores, by status."""
    metrics: dict[str, Estimate]
    difference_from_first: dict[str, Estimate] | None
    """Given if the first model was judged on the same entries."""
    coarse: Matrices
    fine: Matrices | None
    selectivity: dict[str, curves.Selectivity]
    calibration: curves.Fractions
    against_energy: dict[str, dict[str, curves.Fractions]]
    """For `true` and `reconstructed` energy, `efficiency` and `purity`."""


@dataclass(frozen=True, eq=False)
class ModelResult:
    name: str
    sha256: list[str]
    is_demo: bool
    files: list[str]
    slices_not_read: int
    event: HeadResult
    prong: HeadResult | None
    """None if no prong with a true class was scored."""


@dataclass(frozen=True, eq=False)
class Evaluation:
    inputs: list[dict[str, object]]
    replicas: int
    seed: int
    models: list[ModelResult]


def evaluate(
    files: Inputs | File | Iterable[File],
    models: Model | Iterable[Model] | Mapping[str, Model] = (),
    *,
    labels: Sequence[str] = (),
    replicas: int = 200,
    seed: int = 0,
    threads: int = 1,
    progress: Progress | None = None,
) -> Evaluation:
    """Judge `models`, and the stored scores named by `labels`. With neither: all stored scores."""
    if replicas < 0 or seed < 0:
        raise InputError(f"replicas and seed cannot be negative, got {replicas} and {seed}")
    inputs = Inputs.of(files)
    scorers = collect(inputs, _load(models, threads), labels, progress)
    judged = [_judge(scorer, replicas, seed) for scorer in scorers]
    results = []
    for scorer, heads in zip(scorers, judged, strict=True):
        paired = heads is not judged[0]
        summaries = {
            name: head.summary(judged[0].get(name) if paired else None)
            for name, head in heads.items()
        }
        paths = [str(reader.path) for reader in scorer.readers]
        about = scorer.name, scorer.sha256, any(map(is_demo, scorer.sha256)), paths, scorer.not_read
        results.append(ModelResult(*about, summaries["event"], summaries.get("prong")))
    return Evaluation(inputs.describe(), replicas, seed, results)


@dataclass(frozen=True, eq=False)
class _Judged:
    outcomes: Outcomes
    values: Floats
    replicas: Floats

    def summary(self, first: _Judged | None) -> HeadResult:
        outcomes, classes = self.outcomes, self.outcomes.classes
        known = outcomes.truth.coarse != NO_CLASS
        truth, scores, status = (
            outcomes.truth.coarse[known],
            outcomes.coarse[known],
            outcomes.status,
        )
        codes, counts = np.unique(status[known & ~is_scored(status)], return_counts=True)
        difference = None
        if first and self._has_entries_of(first.outcomes):
            difference = _estimates(self.values - first.values, self.replicas - first.replicas)
        has_fine = classes.fine != classes.coarse and (outcomes.truth.fine != NO_CLASS).any()
        found = (curves.selectivity(truth, scores, c) for c in range(len(classes.coarse)))
        energies = {"true": outcomes.true_energy[known], "reconstructed": outcomes.energy[known]}
        return HeadResult(
            entries=len(known),
            without_class=int((~known).sum()),
            unscored={_status_name(code): int(n) for code, n in zip(codes, counts, strict=True)},
            metrics=_estimates(self.values, self.replicas),
            difference_from_first=difference,
            coarse=Matrices.of(classes.coarse, truth, scores),
            fine=Matrices.of(classes.fine, outcomes.truth.fine, outcomes.fine)
            if has_fine
            else None,
            selectivity={name: one for name, one in zip(classes.coarse, found, strict=True) if one},
            calibration=curves.calibration(truth, scores),
            against_energy={
                name: curves.against_energy(truth, scores, energy)
                for name, energy in energies.items()
                if (energy > 0).any()
            },
        )

    def _has_entries_of(self, other: Outcomes) -> bool:
        ours = self.outcomes
        return (
            ours.classes.coarse == other.classes.coarse
            and np.array_equal(ours.truth.coarse, other.truth.coarse)
            and np.array_equal(ours.slices, other.slices)
            and np.array_equal(ours.true_energy, other.true_energy, equal_nan=True)
        )


def _judge(scorer: Scorer, replicas: int, seed: int) -> dict[str, _Judged]:
    parts = {"event": scorer.event, "prong": scorer.prong}
    heads = {name: Outcomes.concatenate(part) for name, part in parts.items() if part}
    heads = {
        name: head
        for name, head in heads.items()
        if (is_scored(head.status) & (head.truth.coarse != NO_CLASS)).any()
    }
    if "event" not in heads:
        raise InputError(
            f"{scorer.name}: no scored slice has one of its classes as its truth; for classes of "
            "your own, give --model and --event-truth"
        )
    metrics = [BalancedMetrics(h.truth.coarse, h.coarse, h.slices) for h in heads.values()]
    drawn = bootstrap(metrics, scorer.slices, replicas, seed)
    return {
        name: _Judged(head, measure(np.ones(scorer.slices)), values)
        for (name, head), measure, values in zip(heads.items(), metrics, drawn, strict=True)
    }


def _estimates(values: Floats, replicas: Floats) -> dict[str, Estimate]:
    return dict(
        zip(METRICS, map(Estimate, values.tolist(), spread_of(replicas).tolist()), strict=True)
    )


def _status_name(code: int) -> str:
    return next((status.name.lower() for status in Status if status == code), f"status {code}")


def _load(
    models: Model | Iterable[Model] | Mapping[str, Model], threads: int
) -> dict[str, Classifier]:
    def loaded(model: Model) -> Classifier:
        return model if isinstance(model, Classifier) else Classifier(model, threads)

    if isinstance(models, Mapping):
        return {name: loaded(model) for name, model in models.items()}
    listed = [models] if isinstance(models, str | os.PathLike | Classifier) else list(models)
    paths = [str(m.info.path if isinstance(m, Classifier) else m) for m in listed]
    return dict(zip(model_names(paths), map(loaded, listed), strict=True))


def model_names(paths: Sequence[str]) -> list[str]:
    """Each file's stem; whole paths if those clash."""
    stems = [Path(path).stem for path in paths]
    if len(set(paths)) < len(paths):
        raise InputError("a model is given twice; give each a name of its own")
    return stems if len(set(stems)) == len(stems) else list(paths)
