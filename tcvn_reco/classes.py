"""Class lists, and how the network's fine classes reduce to the coarse ones used in analyses."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from tcvn_reco.errors import InputError

MAX_CLASSES = 1024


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

    @property
    def coarse_index(self) -> NDArray[np.int64]:
        """Each fine class's position in `coarse`, or -1."""
        return np.array([self.coarse.index(name) if name else -1 for name in self.coarse_of])


_MODES = ("qe", "res", "dis", "other")

NOVA_EVENT = Classes(
    fine=(*(f"{flavour}_{mode}" for flavour in ("numu", "nue") for mode in _MODES), "nc", "cosmic"),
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
