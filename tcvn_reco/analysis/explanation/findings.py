"""The findings of the paper's section 6, each as a rule that a model's numbers meet or do not."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from tcvn_reco.analysis.explanation import Explanation
from tcvn_reco.analysis.report import number
from tcvn_reco.analysis.saliency.by_class import NEAR, REACH, SaliencyByClass
from tcvn_reco.analysis.statistics import MIN_COUNT, Floats, Tally, ratio
from tcvn_reco.analysis.style import class_name

_TELLTALES = {
    "Electrons matter for νe": ("nue", "electron"),
    "Muons matter for νμ": ("numu", "muon"),
    "π0 photons matter for NC": ("nc", "photon_pi0"),
}
_GAP = "A photon starts after a gap"
_SIGMAS = 2


class Finding(NamedTuple):
    """A claim, and how one rule judges it."""

    claim: str
    rule: str
    measured: str
    lead: float
    """By how much the rule is met; negative if it is missed."""
    error: float
    """The standard error of `lead`."""

    @property
    def verdict(self) -> str:
        """`holds` or `does not hold`; within two standard errors, `undecided`."""
        if abs(self.lead) > _SIGMAS * self.error:
            return "holds" if self.lead > 0 else "does not hold"
        return "undecided"

    @property
    def margin(self) -> str:
        """The lead in standard errors, as text."""
        return f"{number(float(ratio(self.lead, self.error)), form='+.1f')} σ"


def findings(explanation: Explanation) -> list[Finding]:
    """Those that the files have the truth and enough prongs for."""
    if not (explanation.has_truth["event"] and explanation.has_truth["prong"]):
        return []
    found = list(_telltales(explanation))
    study = explanation.saliency
    variants = {"blurred": study.smoothed, "unblurred": study.plain}
    counts = dict(zip(study.plain.classes, study.plain.reach.count, strict=False))
    enough = {name for name, count in counts.items() if count >= MIN_COUNT}
    if {"electron", "photon"} <= enough and study.origin == "vertex":
        found.append(_first_hit(study.plain))
        found += [_gap(tables, name) for name, tables in variants.items()]
    if {"muon"} < enough:
        found += [
            one
            for rule in (_long, _flat)
            for name in variants
            for one in rule(variants[name], name)
        ]
    return found


def _contest(
    names: Sequence[str], ours: str, means: Floats, errors: Floats, sign: int = 1, form: str = ".3f"
) -> Iterator[tuple[str, float, float]]:
    """One class against the best of the others, unless either has too few entries."""
    first = names.index(ours)
    others = np.where(np.arange(len(names)) == first, np.nan, sign * means)
    if not (np.isnan(means[first]) or np.isnan(others).all()):
        pair = [first, int(np.nanargmax(others))]
        shown = (f"{class_name(names[at])} {number(means[at], errors[at], form)}" for at in pair)
        yield "; ".join(shown), sign * np.subtract(*means[pair]), np.hypot(*errors[pair])


def _telltales(explanation: Explanation) -> Iterator[Finding]:
    omitted = explanation.leave_one_out
    events, prongs = omitted.event_classes, omitted.prong_classes
    # Each rule has a table, which of its values it ranks, and whether high or low wins.
    rules: dict[str, tuple[Tally, int, int]] = {
        "Most attention (Figure 5a)": (explanation.attention.event, 0, 1),
        "Most attention with residuals, over an even share": (explanation.residual.event, 1, 1),
        "Largest fall in score when withheld": (omitted.changes, 0, -1),
    }
    for claim, (event, prong) in _TELLTALES.items():
        if event not in events or prong not in prongs:
            continue
        for rule, (tally, value, sign) in rules.items():
            cells = events.index(event), slice(-len(prongs), None), value
            for result in _contest(
                prongs, prong, tally.reliable_mean[cells], tally.error[cells], sign
            ):
                yield Finding(claim, rule, *result)


def _first_hit(tables: SaliencyByClass) -> Finding:
    names = "photon", "electron"
    pair, tally = list(map(tables.classes.index, names)), tables.first_hit
    (result,) = _contest(names, "photon", tally.mean[pair], tally.error[pair], form=".1f")
    return Finding(_GAP, "Its first hit is further from the vertex (cm; no model)", *result)


def _gap(tables: SaliencyByClass, variant: str) -> Finding:
    cell = -1, tables.classes.index("photon"), tables.classes.index("electron")
    difference, error = tables.near_origin.mean[cell], tables.near_origin.error[cell]
    rule = f"γ − e saliency is negative within {NEAR:g} cm, {variant}"
    return Finding(_GAP, rule, f"{_thousandths(difference, error)} × 10⁻³", -difference, error)


def _long(tables: SaliencyByClass, variant: str) -> Iterator[Finding]:
    rule = f"Furthest to reach {REACH:.0%} of a prong's saliency (cm), {variant}"
    means, errors = tables.reach.reliable_mean[:-1], tables.reach.error[:-1]
    for result in _contest(tables.classes, "muon", means, errors, form=".0f"):
        yield Finding("A muon's profile is long", rule, *result)


def _flat(tables: SaliencyByClass, variant: str) -> Iterator[Finding]:
    muon = tables.classes.index("muon")
    means, errors = tables.middle.mean[muon], tables.middle.error[muon]
    # Two numbers agree within a factor of 2 if each, less half the other, has the same sign.
    # The verdict is as certain as the less certain of those signs.
    weaker = 2 + np.nan_to_num(ratio(np.abs(means[2:]), errors[2:]), nan=np.inf).argmin()
    yield Finding(
        "A muon's profile is flat",
        f"The middle third's halves agree within a factor of 2, {variant}",
        " and ".join(map(_thousandths, means[:2], errors[:2])) + " × 10⁻³",
        np.sign(means[2] * means[3]) * abs(means[weaker]),
        errors[weaker],
    )


def _thousandths(value: float, error: float) -> str:
    return f"({number(1000 * value, 1000 * error, '.2f')})"
