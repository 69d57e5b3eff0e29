"""What the training data say about the model's scales: those of its pixels and of its numbers."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from tcvn_reco.errors import Configuration
from tcvn_reco.scoring.declaration import Number
from tcvn_reco.training.store import Store

_SAMPLE = 200_000
_NOVA_MEDIAN = 9  # counts
_TOLERANCE = 2.5  # a median within this factor is that of another light level, not another unit


@dataclass(frozen=True)
class Survey:
    """Even samples of a store: at most about 200,000 values of each kind."""

    pixels: NDArray[np.float32]
    """Of the slices' maps."""
    numbers: dict[str, NDArray[np.float64]]
    """For each number, (2, entries): the truth, and its weight."""
    has_prongs: bool

    @classmethod
    def of(cls, store: Store) -> Survey:
        specs = [spec for spec in store.labelling.declaration.outputs if spec.number]
        most = -(-_SAMPLE // len(store.blocks))
        pixels, has_prongs = [], False
        numbers: dict[str, list[NDArray]] = {spec.name: [] for spec in specs}
        for block in store.blocks:
            examples = store.load(block)
            values = examples.maps.slices.values
            pixels.append(_thinned(values[values > 0], most))
            has_prongs |= len(examples.maps.prongs) > 0
            for spec in specs:
                pairs = np.stack([examples.truth(spec), examples.weights(spec)], 1)
                numbers[spec.name].append(_thinned(pairs[np.isfinite(pairs[:, 0])], most))
        joined = {name: np.concatenate(parts).T for name, parts in numbers.items()}
        return cls(np.concatenate(pixels), joined, has_prongs)

    def varies(self, name: str) -> bool:
        """Whether a number's truth has more than one value."""
        return len(np.unique(self.numbers[name][0])) > 1

    def number(self, name: str, unit: str, logarithmic: bool | None) -> Number:
        """The scale on which the output's truth has a centre of 0 and a spread of 1."""
        truth = self.numbers[name][0]
        if logarithmic is None:
            logarithmic = bool((truth > 0).all())
        values = np.log(truth[truth > 0]) if logarithmic else truth
        if not len(values) or np.ptp(values) == 0:
            raise Configuration(
                f"outputs.{name} has nothing to learn: its truth has {len(np.unique(values))} "
                "usable values in the training data; check its truth and where"
            )
        low, centre, high = np.quantile(values, [0.16, 0.5, 0.84])
        spread = (high - low) / 2 or np.abs(values - centre).mean()
        # Rounded, so that another processor's logarithm gives a resumed run the same scale.
        spread = float(f"{spread:.4g}")
        return Number(unit, logarithmic, float(f"{centre:.7g}"), spread)


def unit_of(median: float, usual: float = _NOVA_MEDIAN) -> float:
    """The pixel value that stands for one count: 1 if the median pixel is near `usual`."""
    ratio = median / usual
    return 1.0 if 1 / _TOLERANCE < ratio < _TOLERANCE else float(f"{ratio:.3g}")


def _thinned(values: NDArray, most: int) -> NDArray:
    return values[:: -(-len(values) // most) or 1]
