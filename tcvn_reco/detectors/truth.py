"""True classes, from PDG codes or from NOvA's own. Every format gives the same classes."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from tcvn_reco.classes import MODES, NO_CLASS, NOVA_EVENT, NOVA_PRONG, Classes, Labels
from tcvn_reco.detectors.columns import Columns
from tcvn_reco.selection import NOT_FILLED

_NUTAU = tuple(f"nutau_{mode}" for mode in MODES)
TRUE_EVENT = Classes(
    (*NOVA_EVENT.fine, *_NUTAU),
    (*NOVA_EVENT.coarse, "nutau"),
    (*NOVA_EVENT.coarse_of, *["nutau"] * len(_NUTAU)),
)
"""Every event class that a file's truth can tell."""

_CC_CODES = dict(enumerate(NOVA_EVENT.fine[:8]))
# NOvA's code 12 (ν-e elastic) has no class; the paper's authors reuse 8 and 9.
_INTERACTIONS = _CC_CODES | dict(enumerate(_NUTAU, 8)) | {13: "nc", 14: "cosmic", 15: "cosmic"}
_EVENT_TARGETS = _CC_CODES | {8: "nc", 13: "nc", 9: "cosmic", 15: "cosmic"}
_LABELS_3D = {0: "electron", 1: "muon", 2: "proton", 4: "pion"} | dict.fromkeys((3, 5, 7), "other")
_LABEL_3D_PHOTON = 6
_PARTICLES = {11: "electron", 13: "muon", 2212: "proton", 211: "pion", 22: "photon_other"}
_PHOTON_MOTHERS = {2112: "photon_neutron", 111: "photon_pi0"}
_FLAVOURS = {14: "numu_qe", 12: "nue_qe", 16: "nutau_qe"}
_LOWEST_PDG = 11  # below it are only the markers for "no match", 0 and -5
_ELECTRON_SCATTERING_MODE = 5


@dataclass(frozen=True, eq=False)
class Truth:
    """The slices' classes in `NOVA_EVENT`, and the prongs' in `NOVA_PRONG`."""

    event: Labels
    prongs: Labels

    @classmethod
    def of(cls, columns: Columns) -> Truth:
        return cls(event_truth(columns).renamed(TRUE_EVENT, NOVA_EVENT), prong_truth(columns))


def event_truth(columns: Columns) -> Labels:
    """The slices' classes in `TRUE_EVENT`."""
    if "true_event_target" in columns:
        return from_event_target(columns.flat("true_event_target"))
    labels, open_ = Labels.unknown(len(columns)), np.ones(len(columns), bool)
    if "true_interaction" in columns:
        codes = columns.flat("true_interaction")
        labels, open_ = from_interaction(codes), codes < 0
    if "true_pdg" in columns and "true_iscc" in columns:
        pdg = columns.per_slice("true_pdg")
        if "true_ncosmic" in columns:
            pdg = np.where((np.abs(pdg) < 12) & (columns.per_slice("true_ncosmic") > 0), 0, pdg)
        mode = columns.per_slice("true_mode") if "true_mode" in columns else None
        labels = labels.otherwise(from_neutrino(pdg, columns.per_slice("true_iscc"), mode), open_)
    return labels


def prong_truth(columns: Columns) -> Labels:
    """The prongs' classes in `NOVA_PRONG`.

    As in the paper, every prong of a cosmic slice has the fine class `cosmic`. Its coarse class
    remains its particle's, if the file tells that.
    """
    particles = _particles(columns)
    cosmic = event_truth(columns).fine == TRUE_EVENT.fine.index("cosmic")
    in_cosmic = np.repeat(cosmic, columns.prong_counts)
    fine = np.where(in_cosmic, NOVA_PRONG.fine.index("cosmic"), particles.fine)
    return Labels(fine, particles.coarse)


def _particles(columns: Columns) -> Labels:
    if (targets := columns.per_prong("prong_true_target")) is not None:
        return from_prong_target(targets)
    labels = Labels.unknown(int(columns.prong_counts.sum()))
    if (pdg := columns.per_prong("prong_true_pdg")) is not None:
        labels = from_particle(pdg, columns.per_prong("prong_true_mother_pdg"))
    if (codes := columns.per_prong("prong_true_label3d")) is not None:
        no_row = np.ones(len(codes), bool) if pdg is None else pdg == NOT_FILLED
        labels = labels.otherwise(from_label3d(codes), no_row)
    return labels


def from_neutrino(pdg: NDArray, is_cc: NDArray, mode: NDArray | None) -> Labels:
    """`pdg` 0 is a cosmic ray. Modes 0, 1 and 2 are QE, resonant and DIS."""
    flavour = np.abs(pdg.astype(np.int64))
    fine = _look_up(flavour, _FLAVOURS, TRUE_EVENT)
    if mode is not None:
        within_flavour = np.where((mode >= 0) & (mode <= 2), mode, 3).astype(np.int64)
        fine = np.where(fine == NO_CLASS, NO_CLASS, fine + within_flavour)
    fine[(is_cc == 0) & np.isin(flavour, (12, 14, 16))] = TRUE_EVENT.fine.index("nc")
    if mode is not None:
        fine[mode == _ELECTRON_SCATTERING_MODE] = NO_CLASS
    fine[flavour == 0] = TRUE_EVENT.fine.index("cosmic")
    labels = Labels.from_fine(fine, TRUE_EVENT)
    return (
        labels.coarsened(np.isin(fine, [*_CC_CODES, TRUE_EVENT.fine.index("nutau_qe")]))
        if mode is None
        else labels
    )


def from_interaction(codes: NDArray) -> Labels:
    """From NOvA's `trainingdata.interaction`."""
    return Labels.from_fine(_look_up(codes, _INTERACTIONS, TRUE_EVENT), TRUE_EVENT)


def from_event_target(codes: NDArray) -> Labels:
    """From the sparse training layout."""
    return Labels.from_fine(_look_up(codes, _EVENT_TARGETS, TRUE_EVENT), TRUE_EVENT)


def from_particle(pdg: NDArray, mother_pdg: NDArray | None) -> Labels:
    particle = np.abs(pdg.astype(np.int64))
    fine = _look_up(particle, _PARTICLES, NOVA_PRONG)
    fine[(fine == NO_CLASS) & (particle >= _LOWEST_PDG)] = NOVA_PRONG.fine.index("other")
    if mother_pdg is None:
        return Labels.from_fine(fine, NOVA_PRONG).coarsened(particle == 22)
    by_mother = _look_up(np.abs(mother_pdg.astype(np.int64)), _PHOTON_MOTHERS, NOVA_PRONG)
    fine = np.where((particle == 22) & (by_mother != NO_CLASS), by_mother, fine)
    return Labels.from_fine(fine, NOVA_PRONG)


def from_label3d(codes: NDArray) -> Labels:
    """From NOvA's `prongtrainingdata.label3d`, which does not tell a photon's origin."""
    fine = _look_up(codes, _LABELS_3D | {_LABEL_3D_PHOTON: "photon_other"}, NOVA_PRONG)
    return Labels.from_fine(fine, NOVA_PRONG).coarsened(codes == _LABEL_3D_PHOTON)


def from_prong_target(codes: NDArray) -> Labels:
    """From the sparse training layout."""
    fine = _look_up(codes, dict(enumerate(NOVA_PRONG.fine)), NOVA_PRONG)
    return Labels.from_fine(fine, NOVA_PRONG)


def _look_up(codes: NDArray, names: Mapping[int, str], classes: Classes) -> NDArray[np.int64]:
    fine = np.full(len(codes), NO_CLASS)
    for code, name in names.items():
        fine[codes == code] = classes.fine.index(name)
    return fine
