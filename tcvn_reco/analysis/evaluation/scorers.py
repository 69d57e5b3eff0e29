"""The classifiers that an evaluation sets side by side, each with its files."""

from __future__ import annotations

import os
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from tcvn_reco.analysis.evaluation.sources import ColumnSource, LiveSource, Source, StoredSource
from tcvn_reco.analysis.inputs import Inputs, plain_declaration
from tcvn_reco.errors import InputError
from tcvn_reco.io import Reader, ReadError
from tcvn_reco.scoring.classifier import Classifier

Model = str | os.PathLike[str] | Classifier
Models = Model | Iterable[Model] | Mapping[str, Model]
OtherScores = Mapping[str, Mapping[str, str]]
"""For each further classifier's name, an expression for some classes or numbers."""


@dataclass(frozen=True, eq=False)
class Scorer:
    name: str
    source: Source
    sha256: list[str]
    readers: list[Reader]


def choose_scorers(
    inputs: Inputs, models: Mapping[str, Classifier], labels: Sequence[str], others: OtherScores
) -> list[Scorer]:
    """Without `models` or `labels`, every set of scores that the files hold is taken."""
    for model in models.values():
        inputs.check_fit(model.info)
    scorers = [
        Scorer(name, LiveSource(model), [model.info.sha256], inputs.readers)
        for name, model in models.items()
    ]
    only_others = others and not any(reader.score_labels for reader in inputs.readers)
    if labels or not (models or only_others):
        scorers += _stored_scorers(inputs, labels, {*models, *others})
    # They are judged against the same classes and truth as the first, on its files.
    readers = scorers[0].readers if scorers else inputs.readers
    outputs = (scorers[0].source if scorers else plain_declaration(readers[0])).outputs
    for name, given in others.items():
        if name in models:
            raise InputError(f"a model and a set of scores are both named {name}")
        inputs.require(given.values())
        source = ColumnSource.of(name, given, outputs, readers[0].read(0, 1))
        scorers.append(Scorer(name, source, [], readers))
    return scorers


def load_models(models: Models, threads: int, preset: str | None) -> dict[str, Classifier]:
    """Each model, ready to score, by its name."""

    def loaded(model: Model) -> Classifier:
        return model if isinstance(model, Classifier) else Classifier(model, threads, preset=preset)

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


def _stored_scorers(inputs: Inputs, labels: Sequence[str], taken: set[str]) -> list[Scorer]:
    """Files that different models scored under one label are kept apart."""
    groups: dict[tuple[str, tuple, tuple], list[Reader]] = {}
    for reader in inputs.readers:
        if not (labels or reader.score_labels):
            raise ReadError(f"{reader.path}: it holds no scores; give --model, or use tcvn run")
        for label in dict.fromkeys(labels or reader.score_labels):
            kind = label, _made_by(reader, label), tuple(StoredSource(reader, label).outputs)
            groups.setdefault(kind, []).append(reader)
    scorers = []
    for (label, makers, _), readers in groups.items():
        names = [label] if sum(other == label for other, *_ in groups) == 1 else []
        names += [f"{label} in {readers[0].path.name}", f"{label} in {readers[0].path}"]
        name = next((name for name in names if name not in taken), names[-1])
        taken, hashes = taken | {name}, sorted({sha256 for sha256, *_ in makers})
        scorers.append(Scorer(name, StoredSource(readers[0], label), hashes, readers))
    return scorers


def _made_by(reader: Reader, label: str) -> tuple[tuple[str, str, str], ...]:
    """The model and the settings with which each job wrote the label's scores."""
    makers = set()
    for job in (reader.provenance or {}).get("history", ()):
        if "model_sha256" in (module := job["modules"].get(label, {})):
            settings = job["configuration"]["physics"].get("producers", {}).get(label, {})
            limit = str(settings.get("maxProngs"))
            makers.add((module["model_sha256"], str(module.get("precision")), limit))
    return tuple(sorted(makers))
