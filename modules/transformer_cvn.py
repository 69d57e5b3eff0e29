"""The producer of event and prong scores."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import asdict, replace
from functools import lru_cache
from pathlib import Path
from typing import Any, Literal

import numpy as np
import pydantic
from numpy.typing import NDArray

from tcvn_reco import io
from tcvn_reco.errors import InputError, ModelError, SliceError
from tcvn_reco.framework import Chunk, Field, InputTag, Parameters, Producer
from tcvn_reco.framework.file_names import local_path
from tcvn_reco.framework.module import Module
from tcvn_reco.framework.products import Tag
from tcvn_reco.modelfile import DEMO, find_model
from tcvn_reco.modules.pixel_mapper import PixelMapper
from tcvn_reco.scoring.classifier import Classifier
from tcvn_reco.scoring.fit import check_fit, misfit
from tcvn_reco.scoring.outputs import EMBEDDINGS, OutputSpec
from tcvn_reco.scoring.script_file import is_script_file
from tcvn_reco.scoring.slices import as_fields, score
from tcvn_reco.selection import STATUS_DTYPE, Selection, Status, is_scored, select
from tcvn_reco.storage.stamps import Stamp

_INSTANCES = ("", "prong")
_OUTCOMES = {
    Status.SCORED: "scored",
    Status.SCORED_WITHOUT_PRONGS: "scored without prongs (the file has no prong maps)",
    Status.NO_MAP: "left out (map missing or blank)",
    Status.BEYOND_LIMIT: "left out (past the model's limit)",
    Status.SLICE_NOT_SCORED: "left out (the slice has no map)",
}


class TransformerCVN(Producer):
    """Scores each slice, and in the instance "prong" each prong, from their pixel maps.

    Fields take their names from the model's outputs, as `numuid` and `energy` do. What is
    left out holds -5, and `status` says why.
    """

    class Config(Parameters):
        model: str = pydantic.Field(
            description='A model file, here or along FW_SEARCH_PATH; "demo"; or a TorchScript file'
        )
        preset: str | None = pydantic.Field(
            None, description="For TorchScript not from tcvn export: whose maps and classes it has"
        )
        maps: InputTag = pydantic.Field("pixelmap", description="The PixelMapper")
        precision: Literal["float32", "int8"] = pydantic.Field(
            "float32", description='"float32", or "int8", which is faster and moves scores a little'
        )
        device: str = pydantic.Field("cpu", description='"cpu", "cuda" or "cuda:N"')
        maxProngs: int | None = pydantic.Field(
            None, ge=0, description="At most this many prongs are scored; @nil is the model's limit"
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
        self._model = DEMO
        if config.model != "demo":
            named = local_path(config.model, self.context.directory)
            self._model = find_model(config.model, named)
            if self._model != named and is_script_file(self._model):
                raise ModelError(
                    f"{self._model} is TorchScript, which is code, so it is not taken from "
                    "FW_SEARCH_PATH; if you trust it, give that path"
                )
        self.files_read.append(self._model)
        self._stamp = Stamp.of(self._model)
        # The device is first needed for an input: a production is planned where there may be none.
        self._classifier = self._load("cpu")
        info = self._classifier.info
        outputs = [asdict(spec) for spec in info.outputs]
        self.provenance.update(
            model_sha256=info.sha256, precision=self._classifier.precision, outputs=outputs
        )
        if self._model == DEMO:
            self.notes.append("the demo model was trained on a stand-in simulation, not NOvA's")

        self._choice = info.shown_prongs
        if config.maxProngs is not None:
            if config.maxProngs and info.saw_prongs is False:
                raise InputError(
                    "the model was trained without prongs, so prongs would get false scores and "
                    "disturb the slice's; remove maxProngs"
                )
            self._choice = replace(self._choice, limit=config.maxProngs)
        self._standard_maps = self._checked = False
        self._misfit: str | None = None

        embedding = {}
        if config.embeddings:
            blank = self._classifier.predict(np.zeros((1, *info.map_shape)), embeddings=True)
            embedding["embedding"] = Field("float32", np.shape(blank.event_embedding)[-1])
        self.consumes(config.maps, "maps")
        for instance in _INSTANCES:
            fields = {name: "float32" for spec in self._outputs(instance) for name in spec.fields}
            self.produces(instance, **fields, status=STATUS_DTYPE, **embedding)

    def meet(self, modules: Mapping[str, Module]) -> None:
        mapper = modules.get(Tag.parse(self.config.maps).label)
        if isinstance(mapper, PixelMapper):
            mapper.serve(self.label, self._classifier.info)
        self._standard_maps = type(mapper) is PixelMapper

    def check_input(self, input_: io.Reader) -> None:
        self._classifier = self._load(self.config.device)
        if self._standard_maps:
            check_fit(input_, self._classifier.info)

    def produce(self, chunk: Chunk) -> None:
        chosen = self._select(chunk)
        tables = score(self._classifier, chosen, self.config.embeddings)
        statuses = chosen.slice_status, chosen.prong_status
        for instance, status, embedding in zip(_INSTANCES, statuses, EMBEDDINGS, strict=True):
            outputs = self._outputs(instance)
            fields = as_fields(tables, outputs)
            if self.config.embeddings:
                fields["embedding"] = tables[embedding.name]
            chunk.put(instance, **fields, status=status)
            _count(chunk, status, outputs[0], tables[outputs[0].name])

    def _load(self, device: str) -> Classifier:
        config, threads = self.config, self.context.threads
        return _load(self._model, self._stamp, threads, config.precision, device, config.preset)

    def _outputs(self, instance: str) -> list[OutputSpec]:
        return [spec for spec in self._classifier.info.outputs if spec.per_prong == bool(instance)]

    def _select(self, chunk: Chunk) -> Selection:
        batch = chunk.get(self.config.maps)["maps"]
        if not (self._standard_maps or self._checked) and chunk.input.checks_fit:
            # Another mapper's maps can be judged only once it has made some. The verdict stands,
            # or a retry on fewer slices would pass.
            self._misfit = misfit(batch.slices, self._classifier.info)
            self._checked = bool(batch.slices.sizes.any())
        if self._misfit:
            raise InputError(f'"{self.config.maps}": {self._misfit}')
        ranked = (
            self._choice.order == "energy" and chunk.records.per_prong("prong_energy") is not None
        )
        try:
            return select(
                batch,
                chunk.flat("prong_energy") if ranked else None,
                choice=self._choice,
                has_prong_maps=chunk.input.has_prong_maps or not self._standard_maps,
            )
        except SliceError as error:
            raise InputError(error.cause) from None  # the framework says which slice


@lru_cache(maxsize=4)
def _load(model: Path, stamp: Stamp, *settings: Any) -> Classifier:
    """A production's worker makes a job for each file, and should load the model only once."""
    stamp.verify()
    return Classifier(model, *settings)


def _count(chunk: Chunk, status: NDArray, spec: OutputSpec, coarse: NDArray) -> None:
    for code in np.flatnonzero(numbers := np.bincount(status)):
        chunk.count(f"{spec.per}s {_OUTCOMES[Status(int(code))]}", numbers[code])
    if spec.classes and spec.trained:
        best = np.bincount(coarse[is_scored(status)].argmax(axis=1), minlength=coarse.shape[1])
        for name, number in zip(spec.classes.coarse, best, strict=True):
            chunk.count(f"{spec.per}s most like {name}", number)
