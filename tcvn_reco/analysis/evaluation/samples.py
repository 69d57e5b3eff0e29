"""Samples side by side: data against simulation, or a systematic shift against the nominal."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from tcvn_reco.analysis.evaluation.collection import Collection, collect
from tcvn_reco.analysis.evaluation.cut_flow import prong_cut_notes
from tcvn_reco.analysis.evaluation.scorers import Models, OtherScores, choose_scorers, load_models
from tcvn_reco.analysis.evaluation.weighting import Expressions, Weighting, check_options, listed
from tcvn_reco.analysis.evaluation.yields import OutputComparison, OutputInSamples, Pairs
from tcvn_reco.analysis.identity import digest, shared
from tcvn_reco.analysis.inputs import Files, Inputs, Progress, is_demo
from tcvn_reco.analysis.report import STAND_IN, amount, number
from tcvn_reco.errors import InputError, did_you_mean

_CLEAR_CORRELATION = 0.5
_SIGMAS = 4


@dataclass(frozen=True)
class Sample:
    """What was read under one name."""

    name: str
    inputs: list[dict[str, object]]
    weights: tuple[str, ...]
    slices: int
    slices_filtered_out: int
    slices_shared_with_first: int
    pot_of_files: float | None
    scale: float
    """The factor that takes it to the common exposure."""


@dataclass(frozen=True, eq=False)
class Comparison:
    """What `compare` gives."""

    samples: list[Sample]
    cuts: tuple[str, ...]
    pot: float | None
    """The exposure of all yields; None if not every file records its own."""
    min_score: float | None
    sha256: list[str]
    classifiers: dict[str, dict[str, OutputComparison]]
    """By the name of the classifier, and then of its output."""
    remarks: list[str]

    @property
    def is_absolute(self) -> bool:
        """Whether the samples are of one size, by their exposure or by holding the same slices."""
        sizes = [sample.slices + sample.slices_filtered_out for sample in self.samples]
        are_paired = all(sample.slices_shared_with_first for sample in self.samples)
        # A shift loses a few slices. A small part of a sample is paired too, but is not its size.
        return bool(self.pot) or (are_paired and 2 * min(sizes) > max(sizes))

    def notes(self) -> list[str]:
        """What changes how the figures must be read."""
        found = [STAND_IN] if any(map(is_demo, self.sha256)) else []
        if not self.is_absolute:
            found.append(
                "Not every sample records its POT, so yields are not scaled, and their changes "
                "include the samples' sizes. The pictures scale each sample to the first's area."
            )
        for sample in self.samples:
            if removed := sample.slices_filtered_out:
                found.append(f"{sample.name}: a filter had removed {removed:,} slices.")
        outputs = (output for each in self.classifiers.values() for output in each.values())
        flows = [flow for o in outputs if o.per == "slice" for flow in o.cut_flow.values()]
        return found + prong_cut_notes(self.cuts, flows) + self.remarks

    def __repr__(self) -> str:
        lines = []
        for classifier, outputs in self.classifiers.items():
            for name, output in outputs.items():
                for sample, each in list(output.selected.items())[1:]:
                    ratios = map(number, each.ratio, each.ratio_error)
                    shown = ", ".join(map(" ".join, zip(output.selections, ratios, strict=True)))
                    lines.append(
                        f"{classifier}, {name}, {sample} / {self.samples[0].name}: {shown}"
                    )
        exposure = [f"Yields are for {amount(self.pot)} POT."] if self.pot else []
        return "\n".join(lines + exposure + self.notes())


def compare(
    samples: Mapping[str, Files],
    models: Models = (),
    *,
    preset: str | None = None,
    labels: Sequence[str] = (),
    scores: OtherScores | None = None,
    weight: Expressions | Mapping[str, Expressions] = (),
    cuts: Expressions = (),
    pot: float | None = None,
    min_score: float | None = None,
    threads: int = 1,
    progress: Progress | None = None,
) -> Comparison:
    """Set the scores and selected yields of some samples against the first's. None needs truth.

    Args:
        samples: Two or more, by name: paths, or an `Inputs`.
        models: As for `evaluate`, like every argument that is not listed here.
        weight: For every sample, or by the names of those that have one.
        pot: The exposure to scale to. The default is the first sample's, if all record theirs.
        min_score: Select a class from this score up, and not where it is the likeliest.
    """
    if len(samples) < 2:
        raise InputError(f"a comparison needs two or more samples, got {len(samples)}")
    check_options(pot, min_score)
    weights = weight if isinstance(weight, Mapping) else dict.fromkeys(samples, weight)
    for name in weights.keys() - samples.keys():
        raise InputError(f'there is no sample "{name}" to weight; {did_you_mean(name, samples)}')
    loaded, plans = load_models(models, threads, preset), {}
    for name, files in samples.items():
        inputs, weighting = Inputs.of(files), Weighting(listed(weights.get(name, ())), listed(cuts))
        inputs.require([*weighting.weights, *weighting.cuts])
        plans[name] = inputs, choose_scorers(inputs, loaded, labels, scores or {}), weighting
    names = [[scorer.name for scorer in scorers] for _, scorers, _ in plans.values()]
    if any(set(each) != set(names[0]) for each in names):
        held = "; ".join(f"{s} has {', '.join(n)}" for s, n in zip(samples, names, strict=True))
        raise InputError(f"the samples' scores differ: {held}; choose with --label or --model")
    read = {
        name: {each.scorer.name: each for each in collect(*plan, progress=progress)}
        for name, plan in plans.items()
    }
    classifiers, remarks, described = {}, [], []
    for classifier in names[0]:
        collections = {name: each[classifier] for name, each in read.items()}
        common, found, pairs = _describe(collections, pot)
        described.append((common, found))
        classifiers[classifier] = _compare_outputs(collections, found, pairs, min_score)
        if len({tuple(each.scorer.sha256) for each in collections.values()}) > 1:
            remarks.append(f"{classifier}: different models scored the samples.")
    hashes = {h for each in read.values() for one in each.values() for h in one.scorer.sha256}
    (common, found), *_ = described
    return Comparison(found, listed(cuts), common, min_score, sorted(hashes), classifiers, remarks)


def _describe(
    collections: Mapping[str, Collection], pot: float | None
) -> tuple[float | None, list[Sample], list[Pairs]]:
    """The common exposure, the samples, and the slices that each shares with the first."""
    pots: Sequence[float | None] = [None] * len(collections)
    if pot is not None or all(each.records_pot for each in collections.values()):
        pots = [each.pot() for each in collections.values()]
    common, first = pot or pots[0], next(iter(collections.values()))
    pairs = [_pairs(first, each) for each in collections.values()]
    samples = [
        Sample(
            name=name,
            inputs=each.inputs.describe(),
            weights=each.weighting.weights,
            slices=each.slices,
            slices_filtered_out=each.rejected,
            slices_shared_with_first=len(same),
            pot_of_files=own,
            scale=common / own if common and own else 1.0,
        )
        for (name, each), own, (same, _) in zip(collections.items(), pots, pairs, strict=True)
    ]
    return common, samples, pairs


def _pairs(first: Collection, other: Collection) -> Pairs:
    """By key, and by true energy where both have one. Unrelated samples can share keys by chance,
    so nothing is paired unless half of the smaller sample is.
    """
    keys = [np.concatenate(each.keys) for each in (first, other)]
    energies = [np.concatenate(each.true_energies) for each in (first, other)]
    have_truth = [each.any() for each in energies]
    paths, other_paths = ([str(reader.path) for reader in each.used] for each in (first, other))
    have_keys = all("event" in reader for each in (first, other) for reader in each.used)
    if all(have_truth):
        keys = [digest(columns) for columns in zip(keys, energies, strict=True)]
    pairs, none = shared(*keys), np.empty(0, np.intp)
    recognisable = have_keys or all(have_truth) or paths == other_paths
    if not recognisable or 2 * len(pairs[0]) < min(map(len, keys)):
        return none, none
    # Simulation reuses the keys of data, and has no true energy in common with it to tell by.
    is_chance = have_truth[0] != have_truth[1] and _are_unrelated(first, other, pairs)
    return (none, none) if is_chance else pairs


def _are_unrelated(first: Collection, other: Collection, pairs: Pairs) -> bool:
    """Whether the answers for the slices of each pair are no more alike than those of any two."""
    answered = first.outcomes(), other.outcomes()
    name = next((name for name in answered[0] if name in answered[1]), None)
    if name is None:
        return True
    centred = []
    for collection, outcomes, rows in zip((first, other), answered, pairs, strict=True):
        entries = outcomes[name]
        sums = np.zeros((collection.slices, entries.answer.shape[1]))
        np.add.at(sums, entries.slices, np.nan_to_num(entries.answer))
        centred.append(sums[rows] - sums[rows].mean(0))
    a, b = centred
    least = min(_CLEAR_CORRELATION, _SIGMAS / np.sqrt(len(a)))
    needed = least * np.linalg.norm(a) * np.linalg.norm(b)
    return a.shape != b.shape or bool(np.vdot(a, b) < needed)


def _compare_outputs(
    collections: Mapping[str, Collection],
    samples: Sequence[Sample],
    pairs: Sequence[Pairs],
    min_score: float | None,
) -> dict[str, OutputComparison]:
    answered = {s.name: collections[s.name].outcomes(s.scale) for s in samples}
    compared = {}
    for name in answered[samples[0].name]:
        if all(name in each for each in answered.values()):
            cut = {s: collections[s].cut_flow(each[name]) for s, each in answered.items()}
            if all(np.isnan(kept.answer).all() for _, kept in cut.values()):
                continue
            output = OutputInSamples(
                {s.name: s.slices for s in samples}, pairs, [kept for _, kept in cut.values()]
            )
            compared[name] = output.compared({s: flow for s, (flow, _) in cut.items()}, min_score)
    if not compared:
        raise InputError("no output has scores in every sample, for entries that pass the cuts")
    return compared
