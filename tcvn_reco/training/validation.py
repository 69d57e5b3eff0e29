"""A network's figures on held-out data, and the calibration of its numbers there."""

from __future__ import annotations

import math
from collections.abc import Iterable, Sequence
from statistics import fmean
from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from tcvn_reco.classes import NO_CLASS
from tcvn_reco.model import TransformerCVN
from tcvn_reco.scoring.labels import mean_recall
from tcvn_reco.training.batches import Batch
from tcvn_reco.training.checkpoint import Row
from tcvn_reco.training.loss import COVERAGE, NumberLoss
from tcvn_reco.training.objective import Objective, Term
from tcvn_reco.training.store import Store

_FEWEST_TO_CALIBRATE = 50


class Answers(NamedTuple):
    """One term's logits, truth and weights, with a row for each entry."""

    logits: Tensor
    truth: Tensor
    weights: Tensor

    @classmethod
    def join(cls, parts: Iterable[Answers]) -> Answers:
        return cls(*map(torch.cat, zip(*parts, strict=True)))


@torch.no_grad()
def answer(objective: Objective, network: TransformerCVN, batch: Batch) -> list[Answers]:
    """For each term, on the CPU. It runs in float32, as the saved model will."""
    logits = objective.logits(network, batch.maps)
    return [
        Answers(logits[it.name].cpu(), batch.truth[name].cpu(), batch.weights[name].cpu())
        for it in objective.terms
        for name in [it.spec.name]
    ]


@torch.no_grad()
def calibrate(
    objective: Objective, network: TransformerCVN, answers: Sequence[Answers], cautious: bool
) -> None:
    """Shift each number's head so that its median miss is 0, and its error covers 68%.

    A network fits its training data better than new data, so its own errors are too small.
    `answers` change along with the network. A `cautious` calibration, for a network that was
    calibrated before, makes only the changes that chance does not explain.
    """
    for term, loss, own in zip(objective.terms, objective.losses, answers, strict=True):
        if not isinstance(loss, NumberLoss) or term.alone:
            continue
        target = loss.standardise(own.truth)
        known = target.isfinite()
        if known.sum() < _FEWEST_TO_CALIBRATE:
            continue
        weights, shift = own.weights[known].numpy(), torch.zeros(2)
        residuals = (target - own.logits[:, 0])[known].numpy()
        if not (cautious and _within_chance(residuals < 0, weights, 0.5)):
            shift[0] = _quantiles(residuals, weights, 0.5).item()
        value, error = _estimates(network, term, own.logits[known] + shift)
        misses = np.abs(value - own.truth[known].numpy()) / error
        if not (cautious and _within_chance(misses < 1, weights, COVERAGE)):
            shift[1] = float(np.log(np.maximum(_quantiles(misses, weights, COVERAGE), 1e-6)))
        *_, bias = network.head(term.spec.name).parameters()
        bias.add_(shift.to(bias.device))
        for other, others in zip(objective.terms, answers, strict=True):
            if other.spec.name == term.spec.name:
                others.logits.add_(shift)


@torch.no_grad()
def figures_of(
    objective: Objective, network: TransformerCVN, answers: Sequence[Answers], store: Store
) -> Row:
    """Each term's weighted loss, and its recall, or its resolution and coverage."""
    figures = {}
    for term, loss, own in zip(objective.terms, objective.losses, answers, strict=True):
        device = next(loss.buffers()).device
        each, known = (it.cpu() for it in loss(own.logits.to(device), own.truth.to(device)))
        own = Answers(*(field[known] for field in own))
        if known.any():
            weights = own.weights.double()
            figures[f"{term.name}_loss"] = float(each[known].double() @ weights / weights.sum())
        measure = _class_figures if term.spec.classes else _number_figures
        figures |= {f"{term.name}_{k}": v for k, v in measure(network, term, own, store).items()}
    return figures


def score_of(figures: Row) -> float:
    """What chooses the best model: the outputs' mean of recall, or of 1 − a number's loss."""
    scores = []
    for name, value in figures.items():
        term, _, figure = name.rpartition("_")
        if term.partition("_")[0] != "alone" and figure in ("recall", "resolution"):
            scores.append(value if figure == "recall" else 1 - figures[f"{term}_loss"])
    return fmean(scores or [0])


def improves(figures: Row, best: Row) -> bool:
    """Whether a pass replaces the best so far.

    Its losses must be lower too in a tie, and to replace a starting model: on few slices, some
    pass will have a higher recall by chance.
    """
    losses = [name for name in best if name.endswith("_loss")]
    lower = sum(figures.get(name, math.inf) - best[name] for name in losses) < 0
    close = not best["pass"] or score_of(figures) == score_of(best)
    return score_of(figures) >= score_of(best) and (lower or not close)


def _within_chance(hits: NDArray[np.bool_], weights: NDArray, expected: float) -> bool:
    """Whether the weighted share of `hits` is within two standard errors of `expected`."""
    shares = weights / weights.sum()
    return (hits @ shares - expected) ** 2 < 4 * expected * (1 - expected) * (shares @ shares)


def _class_figures(network: TransformerCVN, term: Term, own: Answers, store: Store) -> Row:
    """An entry that scoring would not select counts as wrong."""
    guess = network.head(term.spec.name).tables(own.logits)[0].argmax(1).numpy()
    true, weights = own.truth[:, 1].numpy(), own.weights.double().numpy()
    unscored = store.class_weights(term.spec, unscored=True) / store.mean_weight
    right, entries = (
        np.bincount(true[which], weights[which], len(unscored))
        for which in (true == guess, true != NO_CLASS)
    )
    counts = np.stack([right, entries + unscored])
    return {"recall": mean_recall(counts)} if counts.any() else {}


def _number_figures(network: TransformerCVN, term: Term, own: Answers, _store: Store) -> Row:
    """Resolution is half the central 68% width: of estimate / truth over its median for a
    logarithmic number, and otherwise of estimate − truth."""
    if not len(own.truth):
        return {}
    assert term.spec.number is not None
    value, error = _estimates(network, term, own.logits)
    truth, weights, relative = own.truth.numpy(), own.weights.numpy(), term.spec.number.logarithmic
    central = (1 - COVERAGE) / 2, 0.5, (1 + COVERAGE) / 2
    low, median, high = _quantiles(value / truth if relative else value - truth, weights, central)
    return {
        "resolution": float((high - low) / 2 / (median if relative else 1)),
        "coverage": float(np.average(np.abs(value - truth) <= error, weights=weights)),
    }


def _estimates(network: TransformerCVN, term: Term, logits: Tensor) -> list[NDArray]:
    """A number's values and errors, as scoring gives them."""
    tables = network.head(term.spec.name).tables(logits)
    return [table.double().numpy() for table in tables]


def _quantiles(values: NDArray, weights: NDArray, shares: float | Sequence[float]) -> NDArray:
    order = values.argsort()
    weights = weights[order].astype(np.float64)
    return np.asarray(
        np.interp(shares, (weights.cumsum() - weights / 2) / weights.sum(), values[order])
    )
