"""How well models classify and estimate: the numbers behind `tcvn evaluate`.

`evaluate` sets scores against the truth. `samples.compare` sets samples against each other.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from tcvn_reco.analysis.evaluation.classification import HeadResult, Selections, judge_classes
from tcvn_reco.analysis.evaluation.collection import Collection, collect
from tcvn_reco.analysis.evaluation.metrics import Matrices
from tcvn_reco.analysis.evaluation.outcomes import Outcomes
from tcvn_reco.analysis.evaluation.regression import NumberResult, judge_number
from tcvn_reco.analysis.evaluation.results import Evaluation, ModelResult
from tcvn_reco.analysis.evaluation.scorers import Models, OtherScores, choose_scorers, load_models
from tcvn_reco.analysis.evaluation.weighting import (
    Expressions,
    Weighting,
    check_options,
    listed,
    pot_of,
)
from tcvn_reco.analysis.inputs import Files, Inputs, Progress, has_gev, is_demo, lacks_truth
from tcvn_reco.analysis.statistics import Bootstrap, Estimate, Resampled
from tcvn_reco.errors import InputError
from tcvn_reco.io import ReadError

__all__ = [
    "Estimate",
    "Evaluation",
    "HeadResult",
    "Matrices",
    "ModelResult",
    "NumberResult",
    "evaluate",
]

BACKGROUND_RATES = (1e-2, 1e-3)

_Firsts = dict[str, tuple[Outcomes, Resampled]]
"""For each output, what the first model that has it made of it."""


def evaluate(
    files: Files,
    models: Models = (),
    *,
    preset: str | None = None,
    labels: Sequence[str] = (),
    scores: OtherScores | None = None,
    weight: Expressions = (),
    cuts: Expressions = (),
    pot: float | None = None,
    background_rates: Sequence[float] = BACKGROUND_RATES,
    against: Expressions = (),
    min_score: float | None = None,
    replicas: int = 200,
    seed: int = 0,
    threads: int = 1,
    progress: Progress | None = None,
) -> Evaluation:
    """Judge every output of some classifiers against the truth.

    Args:
        files: One sample: paths, or an `Inputs`.
        models: Models to score with now: files, `"demo"` or `Classifier`s, by name if you wish.
        preset: For TorchScript that `tcvn export` did not write: whose input and classes it has.
        labels: Modules whose stored scores to judge. With no `models` either, all are judged.
        scores: Other classifiers' columns, as in `{"CVN": {"nue": "cvn_nueid"}}`. A key is a class,
            `OUTPUT.CLASS`, or the name of an output that is a number.
        weight: An expression for each slice's weight, or several to multiply.
        cuts: Expressions that entries must pass. One on prongs' columns removes only prongs.
        pot: Scale the weights to this many protons on target, from the files' own.
        background_rates: Find the cut on each score that lets these shares of background pass.
        against: Expressions to give efficiency and purity against, beside the energies.
        min_score: In those, select a class from this score up, and not where it is the likeliest.
        replicas: Of the bootstrap.
        seed: Of the bootstrap.
        threads: For scoring.
        progress: Called with each number of finished slices.

    Raises:
        InputError: An argument is invalid, a slice is given twice, or nothing can be judged.
    """
    if replicas < 0 or seed < 0:
        raise InputError(f"replicas and seed cannot be negative, got {replicas} and {seed}")
    if not all(0 < rate <= 1 for rate in background_rates):
        raise InputError(f"a background rate is above 0 and at most 1, got {background_rates}")
    check_options(pot, min_score)
    inputs, weighting = Inputs.of(files), Weighting(listed(weight), listed(cuts))
    asked = Selections(background_rates, min_score, listed(against))
    if pot is not None:
        pot_of(inputs.counts)  # to fail before the long part
    scorers = choose_scorers(inputs, load_models(models, threads, preset), labels, scores or {})
    for scorer in scorers:
        event = inputs.with_truth(scorer.source.outputs[0])
        for reader in scorer.readers if event.trained else ():
            if lacks_truth(reader, event):
                raise ReadError(
                    f"{reader.path}: it lacks {event.truth or event.where}, the truth that "
                    f"{scorer.name} was trained on; give --event-truth an expression, or standard"
                )
            if not (event.truth or reader.has_truth):
                raise ReadError(
                    f"{reader.path}: it holds no truth to evaluate against; --sample needs none"
                )
    firsts: _Firsts = {}
    results = [
        _judge(each, Bootstrap(each.slices, replicas, seed), asked, pot, firsts)
        for each in collect(inputs, scorers, weighting, asked.against, progress)
    ]
    settings = weighting.weights, weighting.cuts, pot, asked.against, min_score, replicas, seed
    return Evaluation(inputs.describe(), *settings, results)


def _judge(
    collection: Collection,
    bootstrap: Bootstrap,
    asked: Selections,
    pot: float | None,
    firsts: _Firsts,
) -> ModelResult:
    scorer, own_pot = collection.scorer, None if pot is None else collection.pot()
    results: dict[str, HeadResult | NumberResult] = {}
    is_whole, in_gev, any_passed = not collection.rejected, all(map(has_gev, scorer.readers)), False
    answered = collection.outcomes(pot / own_pot if pot and own_pot else 1)
    for name, outcomes in answered.items():
        flow, kept = collection.cut_flow(outcomes)
        any_passed |= flow[-1].total > 0
        judged = (
            judge_classes(kept, flow, bootstrap, asked, in_gev)
            if kept.spec.classes
            else judge_number(kept, flow, bootstrap)
        )
        if judged is None:
            continue
        result, resampled = judged
        first_outcomes, first = firsts.setdefault(name, (kept, resampled))
        if first is not resampled and kept.has_entries_of(first_outcomes):
            differences = dict(zip(result.metrics, (resampled - first).estimates, strict=True))
            result = replace(result, difference_from_first=differences)
        if isinstance(result, HeadResult) and not is_whole:
            result = result.without_efficiencies()
        results[name] = result
    if not results:
        weighting = collection.weighting
        raise InputError(
            "no slice passes the cuts with a weight above 0"
            if (weighting.cuts or weighting.weights) and not any_passed
            else f"{scorer.name}: no scored slice has one of its classes as its truth; for "
            "classes of your own, give --event-truth"
        )
    return ModelResult(
        name=scorer.name,
        sha256=scorer.sha256,
        is_demo=any(map(is_demo, scorer.sha256)),
        files=[str(reader.path) for reader in scorer.readers],
        slices=collection.slices,
        slices_not_read=collection.not_read,
        slices_filtered_out=collection.rejected,
        slices_without_weight=collection.without_weight,
        pot_of_files=own_pot,
        outputs=results,
        not_judged=[name for name in answered if name not in results],
    )
