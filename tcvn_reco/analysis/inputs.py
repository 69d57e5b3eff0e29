"""The files that a study reads."""

from __future__ import annotations

import hashlib
import os
from collections.abc import Callable, Iterable, Iterator, Mapping

import numpy as np
from numpy.typing import NDArray

from tcvn_reco.classes import Classes
from tcvn_reco.errors import InputError
from tcvn_reco.io import NO_CLASS, Chunk, Labels, Reader, open_reader
from tcvn_reco.labels import event_labels, prong_labels
from tcvn_reco.modelfile import DEMO
from tcvn_reco.selection import NOT_FILLED

File = str | os.PathLike[str]
Progress = Callable[[int], object]
"""Called with the number of slices that have just been finished."""


class Inputs:
    """The first `limit` slices of some files.

    `tree` and `branches` are as for `open_reader`. `event_truth` and `prong_truth` name columns of
    positions in a model's fine classes, to use in place of the files' truth.
    """

    def __init__(
        self,
        files: File | Iterable[File],
        limit: int | None = None,
        *,
        tree: str | None = None,
        branches: Mapping[str, str] | None = None,
        event_truth: str | None = None,
        prong_truth: str | None = None,
    ) -> None:
        if limit is not None and limit < 1:
            raise InputError(f"the number of slices must be at least 1, got {limit}")
        self.event_truth, self.prong_truth = event_truth, prong_truth
        self.counts: dict[Reader, int] = {}
        """How many slices are read from each file; files that give none are left out."""
        seen, remaining = set(), limit
        for file in [files] if isinstance(files, str | os.PathLike) else files:
            with open_reader(file, tree=tree, branches=branches) as reader:
                status = reader.path.stat()
                for column in filter(None, (event_truth, prong_truth)):
                    reader.own_name(column)
            if (identity := (status.st_dev, status.st_ino)) in seen:
                raise InputError(f"{file} is given twice; its slices would count double")
            seen.add(identity)
            count = len(reader) if remaining is None else min(len(reader), remaining)
            remaining = None if remaining is None else remaining - count
            if count:
                self.counts[reader] = count
        if not self.counts:
            raise InputError(f"{file if len(seen) == 1 else 'the input'} holds no slices")

    @classmethod
    def of(cls, inputs: Inputs | File | Iterable[File]) -> Inputs:
        return inputs if isinstance(inputs, Inputs) else cls(inputs)

    def __len__(self) -> int:
        return sum(self.counts.values())

    @property
    def readers(self) -> list[Reader]:
        return list(self.counts)

    def chunks(self, size: int) -> Iterator[Chunk]:
        for reader, count in self.counts.items():
            with reader:
                yield from reader.chunks(size, 0, count)

    def event_labels(self, chunk: Chunk, classes: Classes) -> Labels:
        return event_labels(chunk, classes, self.event_truth)

    def prong_labels(self, chunk: Chunk, classes: Classes) -> Labels:
        return prong_labels(chunk, classes, self.prong_truth)

    def describe(self) -> list[dict[str, object]]:
        return [
            {"path": str(reader.path), "format": reader.format, "slices": count}
            for reader, count in self.counts.items()
        ]


def measured(values: NDArray | None, count: int) -> NDArray[np.float64]:
    """A column that may be missing or not filled, with NaN for what it lacks."""
    if values is None:
        return np.full(count, np.nan)
    numbers = np.asarray(values, np.float64)
    return np.where(np.isfinite(numbers) & (numbers != NOT_FILLED), numbers, np.nan)


def is_demo(sha256: str) -> bool:
    """Whether a model is the shipped one, under whatever name."""
    return sha256 == hashlib.sha256(DEMO.read_bytes()).hexdigest()


def most_specific(labels: Labels, classes: Classes) -> NDArray[np.int64]:
    """Positions in `specific_names`: the fine class where it is known, else the coarse one."""
    names = specific_names(classes)
    coarse = np.array([*map(names.index, classes.coarse), NO_CLASS])
    return np.where(labels.fine == NO_CLASS, coarse[labels.coarse], labels.fine)


def specific_names(classes: Classes) -> tuple[str, ...]:
    return tuple(dict.fromkeys(classes.fine + classes.coarse))
