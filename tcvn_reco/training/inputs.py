"""From a job to what a run starts with: the network, and the prepared data."""

from __future__ import annotations

import glob
import sys
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from rich.progress import track

from tcvn_reco.errors import Configuration
from tcvn_reco.io import Reader, ReadError
from tcvn_reco.model import ModelConfig, TransformerCVN
from tcvn_reco.modelfile import read_info
from tcvn_reco.scoring.fit import check_fit
from tcvn_reco.training.augment import Augmenter
from tcvn_reco.training.checkpoint import FORMAT_VERSION
from tcvn_reco.training.config import Data, Output, Training
from tcvn_reco.training.design import Design
from tcvn_reco.training.examples import Labelling
from tcvn_reco.training.overlap import describe_overlap
from tcvn_reco.training.store import Store, prepare
from tcvn_reco.training.stream import Shuffle
from tcvn_reco.training.survey import Survey, unit_of


@dataclass(frozen=True)
class Inputs:
    """`network`, `outputs`, `remarks` and `config_at_start` are as in `Design`."""

    network: TransformerCVN
    outputs: dict[str, Output]
    remarks: list[str]
    config_at_start: ModelConfig | None
    train: Store
    validation: Store
    test: Store
    shuffle: Shuffle
    augment: Augmenter
    survey: Survey
    class_weights: dict[str, NDArray[np.float64]]
    """For each output with classes, the weight of each coarse class in a pass."""
    identity: dict[str, Any]
    """What decides the result: the recipe, and checksums of the data and the starting model."""

    @classmethod
    def of(cls, job: Training, cache: Path, version: int = FORMAT_VERSION) -> Inputs:
        """Check the job's files, prepare them in `cache`, and build the network."""
        data = job.data
        files = _open_splits(data)
        readers = [reader for split in files for reader in split]
        design = Design(job, readers, version)
        labelling = Labelling(design.declaration, data.cut, data.weight)
        for reader in readers:  # before the long work on any of them
            with reader:
                check_fit(reader, design.expected_input)
                labelling.check(reader)
        train, validation, test = _prepare_splits(files, labelling, data, Path(data.cache or cache))
        if overlap := describe_overlap({"training": train, "validation": validation, "test": test}):
            if version > 1:
                raise Configuration(overlap)
            design.remarks.append(overlap)  # version 1 accepted it, and its work must resume

        shuffle = Shuffle(train, job.seed, data.shuffleBuffer, data.cosmicFraction, job.schedule)
        if not len(shuffle):
            raise ReadError(
                "every training slice is cosmic; add others, or set data.cosmicFraction: 1"
            )
        if surplus := shuffle.surplus_cosmics:
            design.remarks.append(f"each pass leaves out {surplus:,} cosmic slices, drawn anew")
        survey, class_weights = Survey.of(train), _class_weights(train, shuffle)
        network = design.build(survey, class_weights)
        for reader in readers:  # one file may be in other units than the rest
            with reader:
                check_fit(reader, network.config)

        oriented = [name for name, output in design.outputs.items() if not output.symmetric]
        unit = unit_of(float(np.median(survey.pixels))) if version > 1 else 1
        identity = job.recipe()
        identity["data"]["maxProngs"] = labelling.declaration.prong_choice.limit
        start = read_info(job.model.start).sha256 if job.model.start else None
        identity["checksum"] = {
            "train": train.digest,
            "validation": validation.digest,
            "start": start,
        }
        return cls(
            network=network,
            outputs=design.outputs,
            remarks=design.remarks,
            config_at_start=design.config_at_start,
            train=train,
            validation=validation,
            test=test,
            shuffle=shuffle,
            augment=Augmenter(job.augment, network.config, unit, oriented),
            survey=survey,
            class_weights=class_weights,
            identity=identity,
        )


def _class_weights(train: Store, shuffle: Shuffle) -> dict[str, NDArray[np.float64]]:
    declaration = train.labelling.declaration
    weights = {spec.name: train.class_weights(spec) for spec in declaration.outputs if spec.classes}
    classes, surplus = declaration.event_classes, shuffle.surplus_cosmics
    if surplus and (index := classes.coarse_index[classes.fine.index("cosmic")]) >= 0:
        mean_weight = train.tally()["weight/cosmic"] / (surplus + shuffle.cosmics)
        weights["event"][index] -= min(surplus * mean_weight, weights["event"][index])
    return weights


def _prepare_splits(
    files: Sequence[list[Reader]], labelling: Labelling, data: Data, cache: Path
) -> tuple[Store, Store, Store]:
    def stores(readers: list[Reader], held: float = 0) -> tuple[Store, Store]:
        quiet = not (readers and sys.stdout.isatty())
        shown = track(readers, "Preparing the data", transient=True, disable=quiet)
        return prepare(shown, labelling, cache, held)

    kept, held = stores(files[0], 0 if data.validation else data.validationFraction)
    if len(kept) and not (data.validation or len(held)):
        raise Configuration(
            f"no event fell in the {data.validationFraction:.3g} held out for validation; give "
            "--validation files, or raise data.validationFraction"
        )
    validation, test = stores(files[1])[0] if data.validation else held, stores(files[2])[0]
    splits = {"training": kept, "validation": validation} | ({"test": test} if data.test else {})
    for name, store in splits.items():
        if not len(store):
            counts = "".join(f"; {count:,} {what}" for what, count in store.left_out().items())
            raise ReadError(
                f"no {name} slice has both a map and one of the model's classes{counts}"
            )
    return kept, validation, test


def _open_splits(data: Data) -> list[list[Reader]]:
    """The training, validation and test files, without those that have no entries."""
    if not data.train:
        raise Configuration("no training files: name them on the command line, or in data.train")
    splits, seen = [], set()
    for patterns in (data.train, data.validation, data.test):
        readers = []
        for name in _expand(patterns):
            with data.open(name) as reader:
                readers += [reader] if len(reader) else []
            status = reader.stamp.location and reader.stamp.location.stat()
            identity = (status.st_dev, status.st_ino) if status else name
            if identity in seen:
                raise Configuration(f"{name} is given twice; a file can be in one split, once")
            seen.add(identity)
        splits.append(readers)
    if not splits[0]:
        raise ReadError("the training files have no entries")
    return splits


def _expand(patterns: Sequence[str]) -> list[str]:
    """A pattern that matches nothing stays as it is, for the reader to report."""
    names: list[str] = []
    for pattern in patterns:
        matches = [] if Path(pattern).exists() else glob.glob(pattern)  # noqa: PTH207
        names += sorted(matches) or [pattern]
    return names
