"""The findings of the paper's section 6, each as a rule that a model's numbers meet or do not."""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from tcvn_reco.analysis.explanation import Explanation
from tcvn_reco.analysis.report import number
from tcvn_reco.analysis.saliency.alignment import ALONG, MAX_LENGTH, SaliencyByClass
from tcvn_reco.analysis.statistics import MIN_COUNT, Floats, Tally
from tcvn_reco.analysis.style import class_name

_TELLTALES = {
    "Electrons matter for νe": ("nue", "electron"),
    "Muons matter for νμ": ("numu", "muon"),
    "π0 photons matter for NC": ("nc", "photon_pi0"),
}
_SIGMAS = 2
_NEAR = 20.0  # cm
_LONG_MARGIN = 0.05


class Finding(NamedTuple):
    claim: str
    rule: str
    measured: str
    verdict: str
    """`holds`, `does not hold` or `undecided`."""


def findings(explanation: Explanation) -> list[Finding]:
    """Those that the files have the truth and enough prongs for."""
    if not all(explanation.has_truth.values()):
        return []
    found = list(_telltales(explanation))
    study = explanation.saliency
    variants = {"blurred": study.smoothed, "unblurred": study.plain}
    counts = dict(zip(study.plain.classes, study.plain.profiles.count, strict=False))
    enough = {name for name, count in counts.items() if count >= MIN_COUNT}
    if {"electron", "photon"} <= enough and study.origin == "vertex":
        found.append(_first_hit(study.plain))
        found += [_gap(tables, name) for name, tables in variants.items()]
    if {"muon"} < enough:
        found += [
            rule(tables, name) for rule in (_long, _flat) for name, tables in variants.items()
        ]
    return found


def _verdict(lead: float, doubt: float) -> str:
    return "holds" if lead > doubt else "does not hold" if lead < -doubt else "undecided"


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
            means, errors, ours = (
                tally.reliable_mean[cells],
                tally.error[cells],
                prongs.index(prong),
            )
            others = np.where(np.arange(len(prongs)) == ours, np.nan, sign * means)
            if np.isnan(means[ours]) or np.isnan(others).all():
                continue
            rival = int(np.nanargmax(others))
            shown = (
                f"{class_name(prongs[at])} {number(means[at], errors[at])}" for at in (ours, rival)
            )
            lead, error = sign * (means[ours] - means[rival]), np.hypot(errors[ours], errors[rival])
            yield Finding(claim, rule, "; ".join(shown), _verdict(lead, _SIGMAS * error))


def _first_hit(tables: SaliencyByClass) -> Finding:
    pair = [tables.classes.index(name) for name in ("photon", "electron")]
    means, errors = tables.first_hit.mean[pair], tables.first_hit.error[pair]
    photon, electron = (number(*each, ".1f") for each in zip(means, errors, strict=True))
    return Finding(
        "A photon starts after a gap",
        "Its first hit is further from the vertex (no model)",
        f"γ {photon} cm; e {electron} cm",
        _verdict(means[0] - means[1], _SIGMAS * np.hypot(*errors)),
    )


def _band(tables: SaliencyByClass, prongs: int, score: int, low: float, high: float) -> Floats:
    """A flat profile's mean over a range, and its error as if the bins were fully correlated."""
    cells = prongs, score, 0, (low <= ALONG) & (high > ALONG)
    return 1000 * np.array(
        [tables.profiles.mean[cells].mean(), tables.profiles.error[cells].mean()]
    )


def _gap(tables: SaliencyByClass, variant: str) -> Finding:
    scores = (tables.classes.index(name) for name in ("photon", "electron"))
    photon, electron = (_band(tables, -1, score, -_NEAR, _NEAR) for score in scores)
    difference, error = photon[0] - electron[0], photon[1] + electron[1]
    return Finding(
        "A photon starts after a gap",
        f"γ − e saliency is negative within {_NEAR:g} cm, {variant}",
        f"({number(difference, error, '.2f')}) × 10⁻³",
        _verdict(-difference, _SIGMAS * error),
    )


def _long(tables: SaliencyByClass, variant: str) -> Finding:
    each = np.flatnonzero(tables.profiles.count[:-1] >= MIN_COUNT)
    running = np.abs(tables.profiles.mean[each, each, 0]).cumsum(1)
    distances = ALONG[(running >= 0.9 * running[:, -1:]).argmax(1)]
    reach = {tables.classes[at]: distance for at, distance in zip(each, distances, strict=True)}
    muon = reach.pop("muon")
    rival = max(reach, key=reach.__getitem__)
    return Finding(
        "A muon's profile is long",
        f"Longest to reach 90% of its magnitude, {variant}",
        f"μ {muon:.0f} cm; {class_name(rival)} {reach[rival]:.0f} cm",
        _verdict(muon - reach[rival], _LONG_MARGIN * muon),
    )


def _flat(tables: SaliencyByClass, variant: str) -> Finding:
    muon, (start, middle, end) = tables.classes.index("muon"), MAX_LENGTH * np.array([2, 3, 4]) / 6
    near, far = _band(tables, muon, muon, start, middle), _band(tables, muon, muon, middle, end)
    alike = near[0] * far[0] > 0 and 0.5 <= near[0] / far[0] <= 2
    total, error = near + far
    return Finding(
        "A muon's profile is flat",
        f"The middle third's halves agree within a factor of 2, {variant}",
        " and ".join(f"({number(half[0], half[1], '.2f')})" for half in (near, far)) + " × 10⁻³",
        "undecided" if abs(total) <= _SIGMAS * error else "holds" if alike else "does not hold",
    )
