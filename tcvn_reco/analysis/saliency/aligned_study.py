"""The paper's four steps of saliency, run over the chunks of some files."""

from __future__ import annotations

from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from itertools import repeat
from typing import Literal

import numpy as np
from numpy.typing import NDArray

from tcvn_reco.analysis.brief import Brief
from tcvn_reco.analysis.geometry import has_points, points
from tcvn_reco.analysis.inputs import measured
from tcvn_reco.analysis.network import Tokens
from tcvn_reco.analysis.saliency import PLAIN, Smoothing, smoothed_saliency
from tcvn_reco.analysis.saliency.alignment import MAX_ENERGY, MAX_LENGTH, Frames
from tcvn_reco.analysis.saliency.by_class import SaliencyByClass
from tcvn_reco.detectors.nova_geometry import VIEWS, Geometry
from tcvn_reco.errors import InputError
from tcvn_reco.io import Reader, SliceRange
from tcvn_reco.io.names import WINDOW
from tcvn_reco.model import TransformerCVN
from tcvn_reco.selection import Selection

Origin = Literal["vertex", "start"]

_PRONGS_AT_ONCE = 160


class AlignedStudy(Brief):
    """The mean saliency of prongs by class, with each prong turned onto a common axis."""

    def __init__(
        self,
        network: TransformerCVN,
        origin: Origin,
        smoothing: Smoothing,
        seed: int,
        threads: int = 1,
    ):
        if origin not in ("vertex", "start"):
            raise InputError(f"the origin is vertex or start, got {origin!r}")
        self.origin, self.smoothing = origin, smoothing
        self.smoothed = SaliencyByClass(network.config.prong_classes.coarse)
        self.plain = SaliencyByClass(network.config.prong_classes.coarse)
        """Without noise or blur, which make a track look like a shower to a sparse network."""
        self.left_out: Counter[str] = Counter()
        """Scored prongs, by cause."""
        self.used = 0
        self.unmoved = 0
        """How many of those used have the same likeliest class after blurring as before."""
        self._threads = threads
        self._network, self._random = network, np.random.default_rng(seed)

    def obstacle(self, reader: Reader, geometry: Geometry | None) -> str | None:
        """Why this file cannot enter the study, if it cannot."""
        needs = {
            "has no prong maps": reader.has_prong_maps,
            "has no prong directions": has_points(reader, "prong_dir"),
            "has no vertices; try --origin start": self.origin != "vertex"
            or has_points(reader, "vertex"),
            "has no prong starts; try --origin vertex": self.origin != "start"
            or has_points(reader, "prong_start"),
            "lacks the prongs' lengths or energies": "prong_length" in reader
            and "prong_energy" in reader,
            "has maps of other than two views": self._network.config.map_shape[0] == VIEWS,
            "does not say where its maps lie": reader.has_hits or all(n in reader for n in WINDOW),
            "fits no known geometry; give --geometry": geometry is not None,
        }
        return next((cause for cause, met in needs.items() if not met), None)

    def add(
        self,
        chunk: SliceRange,
        selection: Selection,
        geometry: Geometry,
        classes: NDArray[np.int64],
        predicted: NDArray[np.int64],
        embedded: Tokens,
    ) -> None:
        """`classes` and `predicted` are coarse, for the prongs in `selection.batch`."""
        batch, scored = selection.batch, np.flatnonzero(selection.prongs)
        owners = np.repeat(np.arange(len(chunk)), chunk.prong_counts)
        windows = chunk.windows(self._network.config)
        assert windows is not None
        origins = (
            points(chunk, "vertex")[owners]
            if self.origin == "vertex"
            else points(chunk, "prong_start")
        )
        directions = points(chunk, "prong_dir")

        def frames(prongs: NDArray[np.int64]) -> Frames:
            return Frames.of(geometry, windows[owners[prongs]], origins[prongs], directions[prongs])

        length, energy = (
            measured(chunk.per_prong(name), len(owners))[scored]
            for name in ("prong_length", "prong_energy")
        )
        cuts = {
            "of no class": classes >= 0,
            "without an axis, length or energy": frames(scored).defined.any(1)
            & np.isfinite(length + energy),
            f"not under {MAX_LENGTH:g} cm": length < MAX_LENGTH,
            f"not under {MAX_ENERGY:g} GeV": energy < MAX_ENERGY,
        }
        kept = np.arange(len(scored))
        for cause, passes in cuts.items():
            self.left_out[cause] += int((~passes[kept]).sum())
            kept = kept[passes[kept]]
        self.used += len(kept)
        groups = [kept[at : at + _PRONGS_AT_ONCE] for at in range(0, len(kept), _PRONGS_AT_ONCE)]
        gradients = partial(smoothed_saliency, self._network, batch, embedded=embedded)
        # Each group has its own random numbers, so results do not depend on the threads.
        with ThreadPoolExecutor(self._threads) as pool:
            seeds = self._random.integers(1 << 62, size=len(groups))
            smoothed = pool.map(gradients, groups, repeat(self.smoothing), seeds)
            plain = pool.map(gradients, groups, repeat(PLAIN))
            for tables, results in ((self.smoothed, smoothed), (self.plain, plain)):
                for some, found in zip(groups, results, strict=True):
                    about = batch.prongs.take(some), frames(scored[some]), classes[some]
                    tables.add(found.gradients, *about)
                    if tables is self.smoothed:
                        self.unmoved += int((found.scores.argmax(1) == predicted[some]).sum())

    def numbers(self) -> dict[str, object]:
        about = ("origin", "smoothing", "used", "unmoved", "left_out")
        tables = {"smoothed": self.smoothed.numbers(), "plain": self.plain.numbers()}
        return {name: getattr(self, name) for name in about} | tables
