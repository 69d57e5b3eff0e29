"""The producer of event and prong scores."""

from __future__ import annotations

from functools import lru_cache
from pathlib import Path
from typing import Any, Literal

import numpy as np
import pydantic
from numpy.typing import NDArray

from tcvn_reco import io
from tcvn_reco.classes import Classes
from tcvn_reco.errors import InputError
from tcvn_reco.framework import Chunk, Field, InputTag, Parameters, Producer
from tcvn_reco.framework.file_names import local_path
from tcvn_reco.framework.plan import stamp_of
from tcvn_reco.modelfile import DEMO
from tcvn_reco.scoring.classifier import Classifier
from tcvn_reco.selection import MAX_SCORED_PRONGS, STATUS_DTYPE, Status, select, spread

_OUTCOMES = {
    Status.SCORED: "scored",
    Status.SCORED_WITHOUT_PRONGS: "scored without prongs (the file has no prong maps)",
    Status.NO_MAP: "left out (map missing or blank)",
    Status.BEYOND_LIMIT: "left out (not among the most energetic)",
    Status.SLICE_NOT_SCORED: "left out (the slice has no map)",
}


class TransformerCVN(Producer):
    """Scores each slice, and in the instance "prong" each prong, from their pixel maps.

    Fields take their names from the model's classes, as `numuid` and `fine_numu_qe` do. What is
    left out holds -5, and `status` says why.
    """

    class Config(Parameters):
        model: str = pydantic.Field(description='A model file, or "demo"')
        maps: InputTag = pydantic.Field("pixelmap", description="The PixelMapper")
        precision: Literal["float32", "int8"] = pydantic.Field(
            "float32", description='"float32", or "int8", which is faster and moves scores a little'
        )
        device: str = pydantic.Field("cpu", description='"cpu", "cuda" or "cuda:N"')
        maxProngs: int = pydantic.Field(
            MAX_SCORED_PRONGS, ge=0, description="Only this many, the most energetic, are scored"
        )
        embeddings: bool = pydantic.Field(False, description="Also produce the field `embedding`")

        @pydantic.field_validator("model", mode="before")
        @classmethod
        def _never_implied(cls, model: Any) -> Any:
            if model in (None, ""):
                raise ValueError(
                    "no model is implied: give --model FILE, or --model demo for the one trained "
                    "on a stand-in simulation"
                )
            return model

    config: Config

    def setup(self) -> None:
        config = self.config
        model = DEMO if config.model == "demo" else local_path(config.model, self.context.directory)
        self._classifier = _load(
            model, str(stamp_of(model)), self.context.threads, config.precision, config.device
        )
        self.files_read.append(model)
        info = self._classifier.info
        self.provenance.update(model_sha256=info.sha256, precision=config.precision)
        if model == DEMO:
            self.notes.append("the demo model was trained on a stand-in simulation, not NOvA's")

        embedding = {}
        if config.embeddings:
            blank = self._classifier.predict(np.zeros((1, *info.map_shape)), embeddings=True)
            embedding["embedding"] = Field("float32", np.shape(blank.event_embedding)[-1])
        self.consumes(config.maps, "maps")
        for instance, classes in (("", info.event), ("prong", info.prong)):
            scores = dict.fromkeys(_field_names(classes), "float32")
            self.produces(instance, **scores, status=STATUS_DTYPE, **embedding)

    def check_input(self, input_: io.Reader) -> None:
        if input_.has_prong_maps and self.config.maxProngs and self._never_saw_prongs():
            raise InputError(
                "the model was trained without labelled prongs, so prongs would get false scores "
                f"and disturb the slice's; set physics.producers.{self.label}.maxProngs: 0"
            )
        if input_.map_shape:
            input_.require_maps(self._classifier.info.map_shape)

    def _never_saw_prongs(self) -> bool:
        match self._classifier.info.notes:
            case {"training": {"class_prior": {"prong": dict(prior)}}}:
                return not any(prior.values())
        return False

    def produce(self, chunk: Chunk) -> None:
        chosen = select(
            chunk.get(self.config.maps)["maps"],
            _prong_energies(chunk),
            max_prongs=self.config.maxProngs,
            has_prong_maps=chunk.input.has_prong_maps,
        )
        scores = self._classifier.predict(chosen.batch, embeddings=self.config.embeddings)
        info = self._classifier.info
        slices = _fields(info.event, scores.event, scores.event_fine, chosen.slices)
        prongs = _fields(info.prong, scores.prongs_coarse, scores.prongs, chosen.prongs)
        if self.config.embeddings:
            slices["embedding"] = spread(scores.event_embedding, chosen.slices)
            prongs["embedding"] = spread(scores.prong_embeddings, chosen.prongs)
        chunk.put(**slices, status=chosen.slice_status)
        chunk.put("prong", **prongs, status=chosen.prong_status)
        _count(chunk, "slices", chosen.slice_status, info.event, scores.event)
        _count(chunk, "prongs", chosen.prong_status, info.prong, scores.prongs_coarse)


@lru_cache(maxsize=4)
def _load(model: Path, _stamp: str, threads: int, precision: str, device: str) -> Classifier:
    """A production's worker makes a job for each file, and should load the model only once."""
    return Classifier(model, threads, precision, device)


def _field_names(classes: Classes) -> list[str]:
    return [f"{name}id" for name in classes.coarse] + [f"fine_{name}" for name in classes.fine]


def _fields(
    classes: Classes, coarse: NDArray, fine: NDArray, scored: NDArray[np.bool_]
) -> dict[str, NDArray]:
    columns = spread(np.hstack([coarse, fine]), scored).T
    return dict(zip(_field_names(classes), columns, strict=True))


def _count(chunk: Chunk, things: str, status: NDArray, classes: Classes, coarse: NDArray) -> None:
    for code in np.flatnonzero(numbers := np.bincount(status)):
        chunk.count(f"{things} {_OUTCOMES[Status(int(code))]}", numbers[code])
    best = np.bincount(coarse.argmax(axis=1), minlength=len(classes.coarse))
    for name, number in zip(classes.coarse, best, strict=True):
        chunk.count(f"{things} most like {name}", number)


def _prong_energies(chunk: Chunk) -> NDArray | None:
    if chunk.records.per_prong("prong_energy") is None:
        return None
    # Just this call's, so that a bad one fails only its own slice.
    energies = chunk.flat("prong_energy")
    if not np.isfinite(energies).all():
        raise InputError(f"a prong's energy is {energies[~np.isfinite(energies)][0]}")
    return energies
