"""The filter that selects by a score."""

from __future__ import annotations

import numpy as np
import pydantic
from numpy.typing import NDArray

from tcvn_reco.framework import Chunk, Filter, InputTag, Parameters


class ScoreCut(Filter):
    """Passes slices whose score is within a range or, for "label:prong", that have such a prong.

    What was not scored holds -5, and fails.
    """

    class Config(Parameters):
        scores: InputTag = pydantic.Field("tcvn", description="The product, of any process")
        score: str = pydantic.Field(description='Its field, as "nueid"')
        min: float = pydantic.Field(0, ge=0, le=1, description="The lowest score that passes")
        max: float = pydantic.Field(1, ge=0, le=1, description="The highest score that passes")

        @pydantic.model_validator(mode="after")
        def _in_order(self) -> ScoreCut.Config:
            if self.min > self.max:
                raise ValueError(f"min, {self.min}, is above max, {self.max}")
            return self

    config: Config

    def setup(self) -> None:
        self.consumes(self.config.scores, self.config.score)

    def filter(self, chunk: Chunk) -> NDArray[np.bool_]:
        # A sum of float32 probabilities can come out a hair above 1.
        scores = np.minimum(chunk.get(self.config.scores)[self.config.score], 1)
        passed = (scores >= self.config.min) & (scores <= self.config.max)
        return passed if passed.ndim == 1 else np.any(passed, axis=1)
