"""From a job to what a run starts with: the network, and the prepared data."""

from __future__ import annotations

import glob
import sys
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import combinations
from pathlib import Path

import torch
from rich.progress import track

from tcvn_reco.errors import Configuration
from tcvn_reco.io import Reader, ReadError, open_reader
from tcvn_reco.model import PRESETS, TransformerCVN
from tcvn_reco.modelfile import read_info
from tcvn_reco.training.config import Data, Training
from tcvn_reco.training.examples import Layout
from tcvn_reco.training.store import HEADS, Store, prepare


@dataclass(frozen=True)
class Inputs:
    network: TransformerCVN
    train: Store
    validation: Store
    test: Store
    start_sha256: str | None

    @property
    def checksums(self) -> dict[str, str | None]:
        data = {"train": self.train.digest, "validation": self.validation.digest}
        return {**data, "start": self.start_sha256}

    @classmethod
    def of(cls, job: Training, cache: Path) -> Inputs:
        data = job.data
        train, validation, test = _open_splits(data)
        network = _network(job, train[0])
        config = network.config
        layout = Layout(
            config.map_shape,
            config.event_classes,
            config.prong_classes,
            data.maxProngs,
            data.eventLabel,
            data.prongLabel,
        )
        for reader in (*train, *validation, *test):  # before the long work on any of them
            layout.check(reader)

        def stores(readers: list[Reader], held: float = 0) -> tuple[Store, Store]:
            quiet = not (readers and sys.stdout.isatty())
            shown = track(readers, "Preparing the data", transient=True, disable=quiet)
            return prepare(shown, layout, config.max_pixel, Path(data.cache or cache), held)

        kept, held = stores(train, 0 if validation else data.validationFraction)
        if len(kept) and not (validation or len(held)):
            raise Configuration(
                f"no event fell in the {data.validationFraction:.3g} held out for validation; give "
                "--validation files, or raise data.validationFraction"
            )
        splits = {"training": kept, "validation": stores(validation)[0] if validation else held}
        tested = stores(test)[0]
        _check_splits(splits | {"test": tested} if test else splits)
        start = read_info(job.model.start).sha256 if job.model.start else None
        return cls(network, kept, splits["validation"], tested, start)


def _check_splits(splits: dict[str, Store]) -> None:
    for name, store in splits.items():
        if not len(store):
            raise ReadError(f"no {name} slice has both a map and one of the model's classes")
    contents = {name: {b.digest for b in it.blocks if b.slices} for name, it in splits.items()}
    for first, second in combinations(splits, 2):
        if contents[first] & contents[second]:
            raise Configuration(f"a {second} file holds the same slices as a {first} file")


def _open_splits(data: Data) -> list[list[Reader]]:
    if not data.train:
        raise Configuration("no training files: name them on the command line, or in data.train")
    splits, seen = [], set()
    for patterns in (data.train, data.validation, data.test):
        readers = []
        for path in _expand(patterns):
            with open_reader(path, tree=data.tree, branches=data.branches) as reader:
                readers.append(reader)
            identity = path.stat().st_dev, path.stat().st_ino
            if identity in seen:
                raise Configuration(f"{path} is given twice; a file can be in one split, once")
            seen.add(identity)
        splits.append(readers)
    return splits


def _expand(patterns: Sequence[str]) -> list[Path]:
    """A pattern that matches nothing stays as it is, for the reader to report."""
    paths: list[str] = []
    for pattern in patterns:
        matches = [] if Path(pattern).exists() else glob.glob(pattern)  # noqa: PTH207
        paths += sorted(matches) or [pattern]
    return [*map(Path, paths)]


def _network(job: Training, reader: Reader) -> TransformerCVN:
    start = TransformerCVN.load(job.model.start) if job.model.start else None
    config = start.config if start else PRESETS[job.model.preset]
    if reader.map_shape and not start:
        config = replace(config, map_shape=reader.map_shape)
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(job.seed)
        network = TransformerCVN(config.replace(job.model.settings))
    if start:
        _take_weights(network, start)
    return network


def _take_weights(network: TransformerCVN, start: TransformerCVN) -> None:
    """A head whose classes have changed starts afresh."""
    for head in HEADS:
        if getattr(start.config, f"{head}_classes") != getattr(network.config, f"{head}_classes"):
            setattr(start, f"{head}_head", getattr(network, f"{head}_head"))
    try:
        network.load_state_dict(start.state_dict())
    except RuntimeError:
        raise Configuration("model.settings changes the layers of model.start") from None
