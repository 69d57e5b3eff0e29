"""True classes, from the codes that the formats store. Every format gives the same indices."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from tcvn_reco.classes import NOVA_EVENT, NOVA_PRONG, Classes

NO_CLASS = -1

_CC_CODES = dict(enumerate(NOVA_EVENT.fine[:8]))
# NOvA's codes 8-11 (ντ CC) and 12 (ν-e elastic) have no class; the paper's authors reuse 8 and 9.
_INTERACTIONS = _CC_CODES | {13: "nc", 14: "cosmic", 15: "cosmic"}
_EVENT_TARGETS = _CC_CODES | {8: "nc", 13: "nc", 9: "cosmic", 15: "cosmic"}
_LABELS_3D = {0: "electron", 1: "muon", 2: "proton", 4: "pion"} | dict.fromkeys((3, 5, 7), "other")
_LABEL_3D_PHOTON = 6
_PARTICLES = {11: "electron", 13: "muon", 2212: "proton", 211: "pion", 22: "photon_other"}
_PHOTON_MOTHERS = {2112: "photon_neutron", 111: "photon_pi0"}
_FLAVOURS = {14: "numu_qe", 12: "nue_qe"}
_LOWEST_PDG = 11  # below it are only the markers for "no match", 0 and -5
_ELECTRON_SCATTERING_MODE = 5


@dataclass(frozen=True, eq=False)
class Labels:
    """Positions in a head's fine and coarse class lists, or `NO_CLASS`."""

    fine: NDArray[np.int64]
    coarse: NDArray[np.int64]

    @classmethod
    def from_fine(cls, fine: NDArray[np.int64], classes: Classes) -> Labels:
        return cls(fine, np.where(fine == NO_CLASS, NO_CLASS, classes.coarse_index[fine]))

    @classmethod
    def unknown(cls, count: int) -> Labels:
        return cls(np.full(count, NO_CLASS), np.full(count, NO_CLASS))

    @property
    def coarse_only(self) -> NDArray[np.bool_]:
        """Where the file tells the coarse class but not the fine one."""
        return (self.fine == NO_CLASS) & (self.coarse != NO_CLASS)

    def __getitem__(self, which: NDArray | slice) -> Labels:
        return Labels(self.fine[which], self.coarse[which])

    def coarsened(self, where: NDArray[np.bool_]) -> Labels:
        return Labels(np.where(where, NO_CLASS, self.fine), self.coarse)

    def otherwise(self, other: Labels, where: NDArray[np.bool_]) -> Labels:
        """These labels, completed from `other` where they have no class and `where` is true."""
        use = where & (self.fine == NO_CLASS) & (self.coarse == NO_CLASS)
        return Labels(
            np.where(use, other.fine, self.fine), np.where(use, other.coarse, self.coarse)
        )


@dataclass(frozen=True, eq=False)
class Truth:
    """The slices' classes in `NOVA_EVENT`, and the prongs' in `NOVA_PRONG`."""

    event: Labels
    prongs: Labels


def from_neutrino(pdg: NDArray, is_cc: NDArray, mode: NDArray | None) -> Labels:
    """`pdg` 0 is a cosmic ray. Modes 0, 1 and 2 are QE, resonant and DIS."""
    flavour = np.abs(pdg.astype(np.int64))
    fine = _look_up(flavour, _FLAVOURS, NOVA_EVENT)
    if mode is not None:
        within_flavour = np.where((mode >= 0) & (mode <= 2), mode, 3).astype(np.int64)
        fine = np.where(fine == NO_CLASS, NO_CLASS, fine + within_flavour)
    fine[(is_cc == 0) & np.isin(flavour, (12, 14, 16))] = NOVA_EVENT.fine.index("nc")
    if mode is not None:
        fine[mode == _ELECTRON_SCATTERING_MODE] = NO_CLASS
    fine[flavour == 0] = NOVA_EVENT.fine.index("cosmic")
    labels = Labels.from_fine(fine, NOVA_EVENT)
    return labels.coarsened(fine < len(_CC_CODES)) if mode is None else labels


def from_interaction(codes: NDArray) -> Labels:
    """From NOvA's `trainingdata.interaction`."""
    return Labels.from_fine(_look_up(codes, _INTERACTIONS, NOVA_EVENT), NOVA_EVENT)


def from_event_target(codes: NDArray) -> Labels:
    """From the sparse training layout."""
    return Labels.from_fine(_look_up(codes, _EVENT_TARGETS, NOVA_EVENT), NOVA_EVENT)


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


def with_cosmic_prongs(event: Labels, prongs: Labels, prong_counts: NDArray[np.int64]) -> Truth:
    """As in the paper, every prong of a cosmic slice has the fine class `cosmic`.

    Its coarse class remains its particle's, if the file tells that.
    """
    in_cosmic = np.repeat(event.fine == NOVA_EVENT.fine.index("cosmic"), prong_counts)
    fine = np.where(in_cosmic, NOVA_PRONG.fine.index("cosmic"), prongs.fine)
    return Truth(event, Labels(fine, prongs.coarse))


def _look_up(codes: NDArray, names: Mapping[int, str], classes: Classes) -> NDArray[np.int64]:
    fine = np.full(len(codes), NO_CLASS)
    for code, name in names.items():
        fine[codes == code] = classes.fine.index(name)
    return fine
