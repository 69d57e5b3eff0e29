"""Scores beside the truth: from a model, or as an earlier job stored them."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tcvn_reco.analysis.csr import to_csr
from tcvn_reco.analysis.geometry import MEV_PER_COUNT, VIEWS
from tcvn_reco.analysis.inputs import Inputs, Progress, measured
from tcvn_reco.classes import DUNE_EVENT, DUNE_PRONG, NOVA_EVENT, NOVA_PRONG, Classes
from tcvn_reco.errors import InputError
from tcvn_reco.io import Chunk, Labels, Reader, ReadError
from tcvn_reco.maps import SparseMaps
from tcvn_reco.scoring.classifier import Classifier
from tcvn_reco.selection import NOT_FILLED, Status, is_scored, spread

_CHUNK = 2000
_SUM_TOLERANCE = 0.01


@dataclass(frozen=True, eq=False)
class Outcomes:
    """One head's entries, slices or prongs. Unscored ones hold `NOT_FILLED`."""

    classes: Classes
    status: NDArray[np.integer]
    coarse: NDArray[np.floating]
    fine: NDArray[np.floating]
    truth: Labels
    slices: NDArray[np.int64]
    """Each entry's slice, counted through all files."""
    true_energy: NDArray[np.float64]
    energy: NDArray[np.float64]
    """Reconstructed. Both are in GeV, and NaN where unknown."""

    @classmethod
    def concatenate(cls, parts: Sequence[Outcomes]) -> Outcomes:
        def joined(name: str) -> NDArray:
            return np.concatenate([getattr(part, name) for part in parts])

        truth = Labels(*np.hstack([(part.truth.fine, part.truth.coarse) for part in parts]))
        arrays = ("status", "coarse", "fine", "slices", "true_energy", "energy")
        return cls(parts[0].classes, truth=truth, **{name: joined(name) for name in arrays})


@dataclass(frozen=True, eq=False)
class _Scores:
    classes: Classes
    status: NDArray[np.integer]
    coarse: NDArray[np.floating]
    fine: NDArray[np.floating]


@dataclass(eq=False)
class Scorer:
    """A model, or the stored scores of one, with the files that it is judged on."""

    name: str
    source: Classifier | str
    """The model, or the label of its stored scores."""
    sha256: list[str]
    readers: list[Reader]
    event: list[Outcomes] = field(default_factory=list)
    prong: list[Outcomes] = field(default_factory=list)
    slices: int = 0
    not_read: int = 0
    """Slices that the job which wrote the file never read. They are no part of the sample."""

    def add(self, chunk: Chunk, inputs: Inputs) -> None:
        event, prong = (
            _stored(chunk, self.source)
            if isinstance(self.source, str)
            else _computed(chunk, self.source)
        )
        read = event.status != Status.NOT_READ
        numbers = self.slices + np.cumsum(read) - 1
        self.slices += int(read.sum())
        self.not_read += int((~read).sum())
        true_energy = measured(chunk.get("true_energy"), len(chunk))
        columns = numbers, true_energy, measured(_visible_energies(chunk), len(chunk))
        _append(self.event, event, inputs.event_labels(chunk, event.classes), columns, read)
        if prong is not None:
            owners = np.repeat(np.arange(len(chunk)), chunk.prong_counts)
            true_energy = measured(chunk.per_prong("prong_true_energy"), len(owners))
            energy = chunk.per_prong("prong_energy")
            if energy is None and _has_nova_maps(chunk.reader):
                energy = _map_energies(chunk.maps().prongs)
            columns = numbers[owners], true_energy, measured(energy, len(owners))
            labels = inputs.prong_labels(chunk, prong.classes)
            _append(self.prong, prong, labels, columns, read[owners])


def collect(
    inputs: Inputs,
    models: Mapping[str, Classifier],
    labels: Sequence[str] = (),
    progress: Progress | None = None,
) -> list[Scorer]:
    """Without `models` or `labels`, every set of scores that the files hold is collected."""
    for reader in inputs.readers:
        if not (reader.has_truth or inputs.event_truth):
            raise ReadError(f"{reader.path}: it holds no truth to evaluate against")
        for model in models.values():
            reader.require_maps(model.info.map_shape)
    scorers = [Scorer(name, m, [m.info.sha256], inputs.readers) for name, m in models.items()]
    if labels or not models:
        scorers += _stored_scorers(inputs, labels, set(models))
    for chunk in inputs.chunks(_CHUNK):
        for scorer in scorers:
            if chunk.reader in scorer.readers:
                scorer.add(chunk, inputs)
        if progress:
            progress(len(chunk))
    return scorers


def _append(
    parts: list[Outcomes],
    scores: _Scores,
    truth: Labels,
    columns: tuple[NDArray, NDArray, NDArray],
    keep: NDArray[np.bool_],
) -> None:
    if parts and parts[0].classes != scores.classes:
        raise InputError("the files' scores have different classes; evaluate them separately")
    kept = scores.status[keep], scores.coarse[keep], scores.fine[keep], truth[keep]
    parts.append(Outcomes(scores.classes, *kept, *(column[keep] for column in columns)))


def _stored_scorers(inputs: Inputs, labels: Sequence[str], taken: set[str]) -> list[Scorer]:
    """Files that different models scored under one label are kept apart."""
    if inputs.event_truth or inputs.prong_truth:
        raise InputError("a column of truth needs --model, whose class lists give it its meaning")
    groups: dict[tuple[str, tuple], list[Reader]] = {}
    for reader in inputs.readers:
        if not (labels or reader.score_labels):
            raise ReadError(f"{reader.path}: it holds no scores; give --model, or use tcvn run")
        for label in dict.fromkeys(labels or reader.score_labels):
            reader.score_fields(label)
            groups.setdefault((label, _made_by(reader, label)), []).append(reader)
    scorers = []
    for (label, makers), readers in groups.items():
        names = [label] if sum(other == label for other, _ in groups) == 1 else []
        names += [f"{label} in {readers[0].path.name}", f"{label} in {readers[0].path}"]
        name = next((name for name in names if name not in taken), names[-1])
        taken = taken | {name}
        scorers.append(Scorer(name, label, sorted({sha256 for sha256, *_ in makers}), readers))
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


def _computed(chunk: Chunk, model: Classifier) -> tuple[_Scores, _Scores]:
    chosen = chunk.select(model.info.map_shape)
    scores = model.predict(chosen.batch)
    event = (spread(each, chosen.slices) for each in (scores.event, scores.event_fine))
    prong = (spread(each, chosen.prongs) for each in (scores.prongs_coarse, scores.prongs))
    return (
        _Scores(model.info.event, chosen.slice_status, *event),
        _Scores(model.info.prong, chosen.prong_status, *prong),
    )


def _stored(chunk: Chunk, label: str) -> tuple[_Scores, _Scores | None]:
    stored, where = chunk.scores(label), f"{chunk.reader.path}: the scores {label}"
    event = _from_fields(stored.slices, (NOVA_EVENT, DUNE_EVENT), where)
    if "status" not in stored.prongs:
        return event, None
    if len(stored.prongs["status"]) != chunk.prong_counts.sum():
        raise ReadError(f"{where} are not one for each prong")
    return event, _from_fields(stored.prongs, (NOVA_PRONG, DUNE_PRONG), f"{where}_prong")


def _from_fields(fields: Mapping[str, Any], known: Sequence[Classes], where: str) -> _Scores:
    """A file does not say how other fine classes reduce, so only its coarse ones are used."""
    fine = {name.removeprefix("fine_") for name in fields if name.startswith("fine_")}
    coarse = [name[:-2] for name in fields if name.endswith("id") and not name.startswith("fine_")]
    if "status" not in fields or not coarse:
        raise ReadError(f"{where} lack their status or their classes")
    alike = [classes for classes in known if set(classes.coarse) == set(coarse)]
    classes = next((each for each in alike if set(each.fine) == fine), None)
    classes = classes or Classes.flat(alike[0].coarse if alike else sorted(coarse))
    status = fields["status"]

    def table(names: Sequence[str]) -> NDArray[np.floating]:
        scores = np.stack([fields[name] for name in names], 1)
        if not (np.abs(scores[is_scored(status)].sum(1) - 1) < _SUM_TOLERANCE).all():
            raise ReadError(f"{where} do not sum to 1; a column was dropped or changed")
        return np.where(is_scored(status)[:, None], scores, NOT_FILLED)

    scores = table([f"{name}id" for name in classes.coarse])
    flat = classes.fine == classes.coarse
    return _Scores(classes, status, scores, scores if flat else table(_fine_fields(classes)))


def _fine_fields(classes: Classes) -> list[str]:
    return [f"fine_{name}" for name in classes.fine]


def _visible_energies(chunk: Chunk) -> NDArray | None:
    """The sum of each slice's hits, or failing that of its map."""
    if chunk.reader.has_hits:
        owners = np.repeat(np.arange(len(chunk)), chunk.list_lengths("hit_energy"))
        return np.bincount(owners, chunk.flat("hit_energy"), len(chunk))
    return _map_energies(chunk.maps().slices) if _has_nova_maps(chunk.reader) else None


def _has_nova_maps(reader: Reader) -> bool:
    """Only these have a known energy scale."""
    return reader.has_hits or (reader.map_shape is not None and reader.map_shape[0] == VIEWS)


def _map_energies(maps: SparseMaps) -> NDArray[np.float64]:
    return to_csr(maps).sum(1) * MEV_PER_COUNT / 1000
