"""Class lists, and how the network's fine classes reduce to the coarse ones used in analyses."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tcvn_reco.errors import InputError
from tcvn_reco.settings import expect, list_of

MAX_CLASSES = 1024
NO_CLASS = -1


@dataclass(frozen=True)
class Classes:
    """The classes of one head.

    A coarse score is the sum of its fine classes' probabilities, renormalised over the coarse
    classes. `coarse_of` gives each fine class's coarse one, or None if it has none.
    """

    fine: tuple[str, ...]
    coarse: tuple[str, ...]
    coarse_of: tuple[str | None, ...]

    def __post_init__(self) -> None:
        for field, names in vars(self).items():
            object.__setattr__(self, field, tuple(names))
        for names in (self.fine, self.coarse):
            # The names become parts of branch names.
            usable = all(isinstance(n, str) and n.isascii() and n.isidentifier() for n in names)
            if not names or not usable or len(set(names)) != len(names):
                raise InputError(f"class names must be distinct identifiers, got {names}")
            if len(names) > MAX_CLASSES:
                raise InputError(f"a head has at most {MAX_CLASSES} classes, got {len(names)}")
        used = set(self.coarse_of) - {None}
        if len(self.coarse_of) != len(self.fine) or used != set(self.coarse):
            raise InputError(
                f"coarse_of needs an entry for each of {self.fine}, and must use exactly the "
                f"classes {self.coarse}; got {self.coarse_of}"
            )

    @classmethod
    def flat(cls, names: Sequence[str]) -> Classes:
        """Classes whose coarse and fine lists are the same."""
        return cls(tuple(names), tuple(names), tuple(names))

    @classmethod
    def read(cls, value: Any) -> Classes:
        """From a `Classes`, a table of its three lists, or a list of names."""
        if isinstance(value, cls):
            return value
        names, keys = list_of(lambda name: name, 1, MAX_CLASSES), ("fine", "coarse", "coarse_of")
        if not isinstance(value, Mapping):
            return cls.flat(names(value))
        expect(value.keys() == set(keys), f"the lists {keys}", value)
        return cls(*(names(value[key]) for key in keys))

    @property
    def coarse_index(self) -> NDArray[np.int64]:
        """Each fine class's position in `coarse`, or -1."""
        return np.array([self.coarse.index(name) if name else -1 for name in self.coarse_of])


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

    def renamed(self, source: Classes, target: Classes, names: Mapping[str, str] = {}) -> Labels:
        """The same labels in another list, matched by name. One that it lacks has no class."""

        def positions(ours: Sequence[str], among: Sequence[str]) -> NDArray[np.int64]:
            wanted = [names.get(name, name) for name in ours]
            found = [among.index(name) if name in among else NO_CLASS for name in wanted]
            return np.array([*found, NO_CLASS])  # the last is what NO_CLASS indexes

        fine = positions(source.fine, target.fine)[self.fine]
        fine = np.where(fine == NO_CLASS, positions(source.coarse, target.fine)[self.coarse], fine)
        implied = Labels.from_fine(fine, target).coarse
        coarse = positions(source.coarse, target.coarse)[self.coarse]
        return Labels(fine, np.where(implied == NO_CLASS, coarse, implied))


MODES = ("qe", "res", "dis", "other")

NOVA_EVENT = Classes(
    fine=(*(f"{flavour}_{mode}" for flavour in ("numu", "nue") for mode in MODES), "nc", "cosmic"),
    coarse=("numu", "nue", "nc", "cosmic"),
    coarse_of=("numu",) * 4 + ("nue",) * 4 + ("nc", "cosmic"),
)

_PRONG_COARSE_OF = {
    "electron": "electron",
    "muon": "muon",
    "proton": "proton",
    "photon_neutron": "photon",
    "pion": "pion",
    "photon_pi0": "photon",
    "photon_other": "photon",
    "other": None,
    "cosmic": None,
}

NOVA_PRONG = Classes(
    fine=tuple(_PRONG_COARSE_OF),
    coarse=("electron", "muon", "proton", "photon", "pion"),
    coarse_of=tuple(_PRONG_COARSE_OF.values()),
)

DUNE_EVENT = Classes.flat(("numu", "nue", "nc", "other"))
DUNE_PRONG = Classes(NOVA_PRONG.fine[:-1], NOVA_PRONG.coarse, NOVA_PRONG.coarse_of[:-1])
