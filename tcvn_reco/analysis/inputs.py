"""The files that a study reads."""

from __future__ import annotations

import hashlib
import os
from bisect import bisect_left
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import nullcontext
from dataclasses import replace
from functools import cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tcvn_reco.classes import DUNE_EVENT, DUNE_PRONG, NO_CLASS, Classes, Labels
from tcvn_reco.detectors.nova import NovaRule
from tcvn_reco.errors import InputError
from tcvn_reco.io import Reader, ReadError, SliceRange
from tcvn_reco.io.description import Description
from tcvn_reco.io.split_reader import SplitReader
from tcvn_reco.modelfile import DEMO
from tcvn_reco.parameters import validate
from tcvn_reco.scoring.declaration import Declaration, OutputSpec
from tcvn_reco.scoring.fit import check_fit
from tcvn_reco.scoring.inputs import usual_input
from tcvn_reco.scoring.labels import truth_of
from tcvn_reco.selection import NOT_FILLED

_STANDARD = "standard"

File = str | os.PathLike[str] | Reader
Progress = Callable[[int], object]
"""Called with the number of slices that have just been finished."""


class Inputs:
    """The event files of a study, and how to read them.

    Args:
        files: Paths, URLs or open readers.
        limit: Read only this many slices, counted through all the files.
        description: How the files are laid out.
        tree: Short for the description's `tree`.
        branches: Short for the description's `branches`.
        event_truth: An expression that gives positions in the fine event classes, in place of the
            truth that the model was trained on. `"standard"` stands for the files' standard truth.
        prong_truth: The same for prongs.
    """

    def __init__(
        self,
        files: File | Iterable[File],
        limit: int | None = None,
        *,
        description: Description | None = None,
        tree: str | None = None,
        branches: Mapping[str, str] | None = None,
        event_truth: str | None = None,
        prong_truth: str | None = None,
    ) -> None:
        if limit is not None and limit < 1:
            raise InputError(f"the number of slices must be at least 1, got {limit}")
        layout = described(description, tree, branches)
        self._truth = {"event": event_truth, "prong": prong_truth}
        self.counts: dict[Reader, int] = {}
        """How many slices are read from each file that gives any."""
        self.empty: list[Reader] = []
        """The files without slices. A skim that nothing passed still has its exposure."""
        seen, remaining = set(), limit
        for file in [files] if isinstance(files, str | os.PathLike | Reader) else files:
            with file if isinstance(file, Reader) else layout.open(file) as reader:
                count = len(reader) if remaining is None else min(len(reader), remaining)
            identity = file if isinstance(file, Reader) else os.path.realpath(file)
            if identity in seen:
                raise InputError(f"{reader.path} is given twice; its slices would count double")
            seen.add(identity)
            if count:
                self.counts[reader] = count
            elif remaining != 0:
                self.empty.append(reader)
            remaining = None if remaining is None else remaining - count
        if not self.counts:
            raise InputError(f"{reader.path if len(seen) == 1 else 'the input'} holds no slices")
        self.require(text for text in self._truth.values() if text and text != _STANDARD)

    @classmethod
    def of(cls, inputs: Files) -> Inputs:
        """These inputs, or those of some files with nothing else said."""
        return inputs if isinstance(inputs, Inputs) else cls(inputs)

    def __len__(self) -> int:
        return sum(self.counts.values())

    def __repr__(self) -> str:
        return f"Inputs({len(self):,} slices of {len(self.counts):,} files)"

    @property
    def readers(self) -> list[Reader]:
        return list(self.counts)

    def chunks(self, size: int) -> Iterator[SliceRange]:
        """All the slices, file after file, at most `size` at a time."""
        for reader, count in self.counts.items():
            with reader:
                yield from reader.chunks(size, 0, count)

    def require(self, expressions: Iterable[str]) -> None:
        """Stop with the cause unless every file can evaluate these."""
        texts = list(expressions)
        for reader in self.in_turn() if texts else ():
            for text in texts:
                reader.require(text)

    def check_fit(self, model: Declaration) -> None:
        """Stop with the cause unless every file holds what the model takes."""
        for reader in self.in_turn():
            check_fit(reader, model)

    def in_turn(self) -> Iterator[Reader]:
        """Each file, closed again after its turn. An only one keeps its cache for `chunks`."""
        for reader in self.counts:
            with reader if len(self.counts) > 1 else nullcontext():
                yield reader

    def with_truth(self, spec: OutputSpec) -> OutputSpec:
        """The output, with the truth that was given here in place of its own."""
        if not (text := self._truth.get(spec.name)):
            return spec
        return replace(spec, truth=None if text == _STANDARD else text, where=None)

    def truth(self, chunk: SliceRange, spec: OutputSpec) -> Any:
        """An output's true `Labels` or numbers. All are unknown if the file lacks their columns."""
        spec = self.with_truth(spec)
        if not lacks_truth(chunk.reader, spec):
            return truth_of(chunk, spec)
        count = int(chunk.prong_counts.sum()) if spec.per_prong else len(chunk)
        return Labels.unknown(count) if spec.classes else np.full(count, np.nan)

    def describe(self) -> list[dict[str, object]]:
        """Each file's path, format and number of slices, for a report."""
        return [
            {"path": str(reader.path), "format": reader.format, "slices": count}
            for reader, count in self.counts.items()
        ]


Files = Inputs | File | Iterable[File]


def described(
    description: Description | None, tree: str | None, branches: Mapping[str, str] | None
) -> Description:
    """A description, with the `tree` and `branches` that were given beside it."""
    settings = description.model_dump() if description else {}
    settings |= {"tree": tree} if tree else {}
    settings["branches"] = {**settings.get("branches", {}), **(branches or {})}
    return validate(Description, settings)


def entry_and_slice(reader: Reader, position: int) -> tuple[int, int]:
    """The entry that holds a slice, and the slice's number in it."""
    if not isinstance(reader, SplitReader):
        return position, 0
    entry = reader.entry_of(position)
    return entry, position - bisect_left(range(position), entry, key=reader.entry_of)


def lacks_truth(reader: Reader, spec: OutputSpec) -> bool:
    """Whether the file cannot evaluate the expressions that the output was trained on."""
    try:
        for text in filter(None, (spec.truth, spec.where)):
            reader.require(text)
    except ReadError:
        return True
    return False


def measured(values: NDArray | None, count: int) -> NDArray[np.float64]:
    """A column that may be missing or not filled, with NaN for what it lacks."""
    if values is None:
        return np.full(count, np.nan)
    numbers = np.asarray(values, np.float64)
    return np.where(np.isfinite(numbers) & (numbers != NOT_FILLED), numbers, np.nan)


def plain_declaration(reader: Reader) -> Declaration:
    """A file's usual input and classes, for when there is no model to say."""
    takes = usual_input(reader)
    if takes.map_shape[0] == NovaRule.views:
        return takes
    classes = zip(takes.outputs, (DUNE_EVENT, DUNE_PRONG), strict=True)
    return replace(takes, outputs=tuple(replace(spec, classes=own) for spec, own in classes))


def has_gev(reader: Reader) -> bool:
    """Whether `visible_energies` has a known unit, as it has for NOvA's hits and maps."""
    return isinstance(usual_input(reader).map_rule, NovaRule)


def visible_energies(chunk: SliceRange, per: str) -> NDArray | None:
    """The calorimetric sum of each `slice` or `prong`: as stored, or of its hits, or of its map."""
    reader, rule = chunk.reader, usual_input(chunk.reader).map_rule
    if per == "prong" and "prong_energy" in reader:
        return chunk.per_prong("prong_energy")
    if per == "slice" and rule and (amount := rule.hit_columns[-1]) in reader:
        return _sums(chunk.flat(amount), chunk.list_lengths(amount))
    if reader.obstacle:  # it holds only scores
        return None
    maps = chunk.maps().prongs if per == "prong" else chunk.maps().slices
    return _sums(maps.values, maps.sizes) * getattr(rule, "energy_per_count", 1)


def _sums(values: NDArray, counts: NDArray[np.int64]) -> NDArray:
    return np.bincount(np.repeat(np.arange(len(counts)), counts), values, len(counts))


@cache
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
