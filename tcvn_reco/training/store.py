"""Prepared examples on disk, in small blocks.

Each input is decoded once, whatever its format. After that any block is a quick read, and the
number of examples is known, so every batch of a run can be found from its step alone.
"""

from __future__ import annotations

import hashlib
import json
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import safetensors.numpy
from filelock import FileLock
from numpy.typing import NDArray

from tcvn_reco.classes import NO_CLASS
from tcvn_reco.errors import Error
from tcvn_reco.io import Keys, Reader, ReadError, SliceRange
from tcvn_reco.maps import SliceBatch, SparseMaps
from tcvn_reco.scoring.outputs import STANDARD, OutputSpec
from tcvn_reco.storage.atomic import replacing
from tcvn_reco.training.examples import (
    WEIGHT,
    Examples,
    Labelled,
    Labelling,
    has_truth,
    is_cosmic,
)

FORMAT_VERSION = 2  # part of a cache entry's name, so no other version's entry is ever read
BLOCK_SLICES = 1000
_MAP_PARTS = ("offsets", "pixels", "values")


@dataclass(frozen=True)
class Block:
    path: Path
    source: str
    """The input file."""
    slices: int
    cosmics: int
    tally: Mapping[str, float]
    """`NAME/N` is the weight of an output's examples in the coarse class N, and `unscored/NAME/N`
    that of the entries that were not selected. `weight/all` and `weight/cosmic` are of slices.
    Keys without a slash say in words what was left out, and count it."""
    digest: str


@dataclass(frozen=True)
class Store:
    """One split of the data."""

    labelling: Labelling
    blocks: Sequence[Block]

    def __len__(self) -> int:
        return sum(block.slices for block in self.blocks)

    @property
    def digest(self) -> str:
        """Of the contents, so files may move."""
        return _digest("".join(block.digest for block in self.blocks).encode())

    @property
    def mean_weight(self) -> float:
        return self.tally()["weight/all"] / len(self)

    def tally(self) -> Counter[str]:
        total: Counter[str] = Counter()
        for block in self.blocks:
            total.update(block.tally)
        return total

    def left_out(self) -> dict[str, int]:
        return {what: count for what, count in self.tally().items() if "/" not in what}

    def class_weights(self, spec: OutputSpec, unscored: bool = False) -> NDArray[np.float64]:
        """The summed weight of each coarse class."""
        assert spec.classes is not None
        tally, prefix = self.tally(), f"unscored/{spec.name}" if unscored else spec.name
        return np.array([tally[f"{prefix}/{i}"] for i in range(len(spec.classes.coarse))], float)

    def load(self, block: Block) -> Examples:
        contents = block.path.read_bytes()
        if _digest(contents) != block.digest:
            raise _damaged(block.path)
        arrays, declaration = safetensors.numpy.load(contents), self.labelling.declaration
        slice_maps, prong_maps = (
            SparseMaps(declaration.map_shape, *(arrays[f"{kind}_{part}"] for part in _MAP_PARTS))
            for kind in ("event", "prong")
        )
        slices, prongs = (
            {it.name: arrays[f"{it.name}_labels"].T for it in declaration.outputs if it.per == per}
            for per in ("slice", "prong")
        )
        if self.labelling.weight:
            slices[WEIGHT] = arrays[f"{WEIGHT}_labels"]
        return Examples(SliceBatch(slice_maps, prong_maps, arrays["prong_counts"]), slices, prongs)


def prepare(
    readers: Iterable[Reader], labelling: Labelling, cache: Path, held: float = 0
) -> tuple[Store, Store]:
    """The files' examples, split so that the second store holds the share `held` of events."""
    splits: tuple[list[Block], list[Block]] = [], []
    cache.mkdir(parents=True, exist_ok=True)
    for reader in readers:
        key = repr((FORMAT_VERSION, BLOCK_SLICES, _source(reader), labelling, held))
        folder = cache / _digest(key.encode(errors="surrogateescape"))
        index = folder / "index.json"
        with reader, FileLock(folder.with_suffix(".lock")):  # processes share a cache
            if not index.exists():
                entries = list(_write_blocks(reader, labelling, folder, held))
                with replacing(index) as temporary:
                    temporary.write_text(json.dumps(entries))
        try:
            entries = json.loads(index.read_text())
        except ValueError:
            raise _damaged(index) from None
        for entry in entries:
            block_path = folder / entry.pop("name")
            splits[entry.pop("split")].append(Block(block_path, str(reader.path), **entry))
    return Store(labelling, splits[0]), Store(labelling, splits[1])


def _damaged(path: Path) -> Error:
    return Error(f"{path} is damaged; delete its folder, and it will be made again")


def _source(reader: Reader) -> tuple[Any, ...]:
    """What tells this reading of a file from another."""
    url = reader.stamp.url
    file = (url.address, url.stat().st_size) if url else reader.stamp.to_json()
    return file, len(reader), reader.aliases, reader.description


def mix(state: NDArray[np.uint64]) -> NDArray[np.uint64]:
    """A round of SplitMix64: each bit of the result depends on every bit given."""
    state = state + np.uint64(0x9E3779B97F4A7C15)
    for shift, factor in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB), (31, 1)):
        state = (state ^ state >> np.uint64(shift)) * np.uint64(factor)
    return state


def event_draws(keys: Keys) -> NDArray[np.float64]:
    """A number in [0, 1) that all slices of an event share, in any file and any run of training."""
    state = np.zeros(len(keys.run), np.uint64)
    for key in (keys.run, keys.subrun, keys.event):
        state = mix(state + key.astype(np.uint64))
    return (state >> np.uint64(11)) / 2.0**53


def _write_blocks(
    reader: Reader, labelling: Labelling, folder: Path, held: float
) -> Iterator[dict[str, Any]]:
    declaration = labelling.declaration
    for chunk in reader.chunks(BLOCK_SLICES):
        labelled = labelling.read(chunk)
        _check_pixels(chunk, labelled.selection.batch, declaration.max_pixel)
        splits = event_draws(chunk.keys) < held
        for split in np.unique(splits).tolist():
            examples = labelled.examples(splits == split)
            contents, name = _serialise(examples), f"{chunk.start}-{split:d}.safetensors"
            with replacing(folder / name) as temporary:
                temporary.write_bytes(contents)
            cosmic = is_cosmic(examples, declaration)
            weights = examples.weights(declaration.outputs[0])
            tally = _tally(labelled, examples, splits == split, chunk, declaration.outputs)
            tally |= {"weight/all": weights.sum(), "weight/cosmic": weights[cosmic].sum()}
            yield {
                "split": int(split),
                "name": name,
                "slices": len(examples),
                "cosmics": int(cosmic.sum()),
                "tally": {key: amount.item() for key, amount in tally.items() if amount},
                "digest": _digest(contents),
            }


def _check_pixels(chunk: SliceRange, maps: SliceBatch, max_pixel: float | None) -> None:
    values = np.concatenate([maps.slices.values, maps.prongs.values])
    if max_pixel is None:
        sound, expected = np.isfinite(values), "finite values"
    else:
        sound, expected = (
            (values >= 0) & (values <= max_pixel),
            f"0 to {max_pixel:g}, its max_pixel",
        )
    if not sound.all():
        raise ReadError(
            f"{chunk.reader.path}: entries {chunk.start}-{chunk.stop - 1} hold the pixel value "
            f"{values[~sound][0]:g}; the model takes {expected}"
        )


def _tally(
    labelled: Labelled,
    examples: Examples,
    wanted: NDArray[np.bool_],
    chunk: SliceRange,
    outputs: Sequence[OutputSpec],
) -> dict[str, Any]:
    selection, owners = labelled.selection, np.repeat(np.arange(len(chunk)), chunk.prong_counts)
    usable = wanted & labelled.passed & labelled.known
    unscored = {"slice": usable & ~selection.slices, "prong": usable[owners] & ~selection.prongs}
    tally = {
        "slices that fail the cut or have no weight": (wanted & ~labelled.passed).sum(),
        "slices without a class": (wanted & labelled.passed & ~labelled.known).sum(),
        "slices without a map": unscored["slice"].sum(),
        "prongs without a class": (~has_truth(examples.prongs["prong"])).sum(),
        "prongs without a map or beyond the limit": unscored["prong"].sum(),
    }
    weights = labelled.slices.get(WEIGHT, np.ones(len(chunk)))
    every = {"slice": (labelled.slices, weights), "prong": (labelled.prongs, weights[owners])}
    for spec in outputs:
        if spec.name not in STANDARD:
            absent = ~has_truth(examples.truth(spec))
            tally[f"{spec.per}s without a truth for {spec.name}, from that output alone"] = (
                absent.sum()
            )
        if spec.classes:
            (table, own_weights), missed = every[spec.per], unscored[spec.per]
            tally |= _by_class(spec.name, examples.truth(spec), examples.weights(spec))
            tally |= _by_class(
                f"unscored/{spec.name}", table[spec.name][missed], own_weights[missed]
            )
    return tally


def _by_class(prefix: str, truth: NDArray, weights: NDArray) -> dict[str, Any]:
    coarse = truth[:, 1]
    sums = np.bincount(coarse[coarse != NO_CLASS], weights[coarse != NO_CLASS])
    return {f"{prefix}/{index}": weight for index, weight in enumerate(sums)}


def _serialise(examples: Examples) -> bytes:
    """Checkpoints hold a checksum of these bytes: the same examples must always give the same."""
    maps = examples.maps
    arrays = {"prong_counts": maps.prong_counts}
    for kind, own in (("event", maps.slices), ("prong", maps.prongs)):
        arrays |= {f"{kind}_{part}": getattr(own, part) for part in _MAP_PARTS}
    for name, column in {**examples.slices, **examples.prongs}.items():
        arrays[f"{name}_labels"] = np.ascontiguousarray(column.T)
    return safetensors.numpy.save(arrays)


def _digest(contents: bytes) -> str:
    return hashlib.sha256(contents).hexdigest()[:24]
