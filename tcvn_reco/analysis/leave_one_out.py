"""How a slice's scores change without each of its prongs."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from tcvn_reco.analysis.brief import Brief
from tcvn_reco.analysis.csr import from_csr, to_csr
from tcvn_reco.analysis.network import Network, Tokens, frozen, map_tensors
from tcvn_reco.analysis.statistics import Tally
from tcvn_reco.maps import SliceBatch
from tcvn_reco.values import offsets_of


@dataclass(frozen=True, eq=False, repr=False)
class LeaveOneOut(Brief):
    """Changes are (prongs, coarse event classes): the score without the prong, less that with."""

    scores: NDArray[np.float32]
    """(slices, classes), with every prong."""
    withheld: NDArray[np.float32]
    """The prong's own map is withheld; its hits stay in the slice's. This checks attention."""
    erased: NDArray[np.float32]
    """Its counts are also taken out of the slice's map, as if the particle were not there."""
    prong_counts: NDArray[np.int64]


def leave_one_out(model: Network, batch: SliceBatch, embedded: Tokens | None = None) -> LeaveOneOut:
    """Score each slice again without each of its prongs. The arguments are those of `attention`."""
    network = frozen(model)

    def scores(tokens: Tokens) -> NDArray[np.float32]:
        return tokens.scores(network, "event").numpy()

    tokens, owners = embedded or Tokens.of(network, batch), batch.prong_owners
    copies, left_out = tokens.around(np.arange(len(owners)))
    withheld = Tokens(copies.slices, copies.prongs[~left_out], copies.prong_counts - 1)
    remains = (to_csr(batch.slices)[owners] - to_csr(batch.prongs)).maximum(0)
    remaining = network.pixels(*map_tensors(network, from_csr(remains, batch.shape)))
    erased = withheld._replace(slices=network.slice_cnn(remaining))
    whole = scores(tokens)
    changes = (scores(changed) - whole[owners] for changed in (withheld, erased))
    return LeaveOneOut(whole, next(changes), next(changes), batch.prong_counts)


class LeaveOneOutByClass(Brief):
    """The mean change in the score of the slice's own class, by event class and prong class."""

    def __init__(self, event_classes: Sequence[str], prong_classes: Sequence[str]) -> None:
        self.event_classes, self.prong_classes = tuple(event_classes), tuple(prong_classes)
        self.changes = Tally((len(self.event_classes), len(self.prong_classes)), (2,))
        """Withheld, and erased."""
        self.agreement = Tally((1,), (2,))
        """For slices with several prongs: whether the one that gets the most attention is the one
        whose withholding moves the scores most, and the chance of that at random."""

    def add(
        self,
        found: LeaveOneOut,
        attended: NDArray[np.floating],
        events: NDArray[np.int64],
        prongs: NDArray[np.int64],
    ) -> None:
        """`attended` is `Attention.to_prongs`; the classes are as for `AttentionByClass`."""
        counts = found.prong_counts
        owners = np.repeat(np.arange(len(counts)), counts)
        own = np.arange(len(owners)), events[owners]
        self.changes.add((own[1], prongs), np.stack([found.withheld[own], found.erased[own]], 1))

        several = counts > 1
        lasts = offsets_of(counts)[1:][several] - 1
        moved = np.abs(found.withheld).sum(1)
        same = np.lexsort((moved, owners))[lasts] == np.lexsort((attended, owners))[lasts]
        self.agreement.add([np.zeros(len(same), int)], np.stack([same, 1 / counts[several]], 1))

    def numbers(self) -> dict[str, object]:
        observed, chance = self.agreement.mean[0]
        return {
            **vars(self),
            "changes": {"values": ["withheld", "erased"], **self.changes.numbers()},
            "agreement": {
                "slices": self.agreement.count[0],
                "observed": observed,
                "chance": chance,
            },
        }
