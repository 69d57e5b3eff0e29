"""The analyzer that histograms scores."""

from __future__ import annotations

import numpy as np
import pydantic
from numpy.typing import NDArray

from tcvn_reco import io
from tcvn_reco.classes import NOVA_EVENT, NOVA_PRONG
from tcvn_reco.errors import InputError
from tcvn_reco.framework import Analyzer, Chunk, Parameters
from tcvn_reco.framework.products import InputTag, Tag
from tcvn_reco.selection import NOT_FILLED


class ScoreHistograms(Analyzer):
    """Histograms the scores of slices and of prongs, leaving out what was not scored."""

    class Config(Parameters):
        scores: InputTag = pydantic.Field("tcvn", description="The TransformerCVN producer")
        sliceScores: list[str] = pydantic.Field(
            [f"{name}id" for name in NOVA_EVENT.coarse], description="Fields to histogram"
        )
        prongScores: list[str] = pydantic.Field(
            [f"{name}id" for name in NOVA_PRONG.coarse],
            description='Fields of the instance "prong"; their histograms are named prong_FIELD',
        )
        bins: int = pydantic.Field(50, ge=1, le=100_000, description="Equal bins from 0 to 1")
        weight: str | None = pydantic.Field(
            None,
            description="Each slice's weight, which its prongs take too: a column of the input, "
            "or an expression over those",
        )

    config: Config

    def setup(self) -> None:
        slices = self.config.scores
        prongs = str(Tag.parse(slices)._replace(instance="prong"))
        self._sources = {field: (slices, field) for field in self.config.sliceScores}
        self._sources |= {f"prong_{field}": (prongs, field) for field in self.config.prongScores}
        for name, (tag, field) in self._sources.items():
            self.consumes(tag, field)
            self.book(name, np.linspace(0, 1, self.config.bins + 1), f"{tag} {field}")

    def check_input(self, input_: io.Reader) -> None:
        if self.config.weight:
            input_.require(self.config.weight)

    def analyze(self, chunk: Chunk) -> None:
        for name, (tag, field) in self._sources.items():
            having = chunk.select(chunk.has(tag))
            scores, weights = having.get(tag).flat(field), self._weights(having)
            if tag != self.config.scores:
                weights = np.repeat(weights, having.item_counts)
            scored = scores != NOT_FILLED
            if not np.isfinite(weights[scored]).all():
                raise InputError(f"the weight {self.config.weight} of a scored slice is not finite")
            chunk.fill(name, np.minimum(scores[scored], 1), weights[scored])

    def _weights(self, chunk: Chunk) -> NDArray[np.float64]:
        if not self.config.weight:
            return np.ones(len(chunk))
        return chunk.records.per_slice(self.config.weight)[chunk.rows].astype(float)
