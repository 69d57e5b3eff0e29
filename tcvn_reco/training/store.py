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

from tcvn_reco.atomic import replacing
from tcvn_reco.errors import Error
from tcvn_reco.io import NO_CLASS, Chunk, Keys, Labels, Reader, ReadError
from tcvn_reco.maps import SliceBatch, SparseMaps
from tcvn_reco.training.examples import Examples, Labelled, Layout, has_class

FORMAT_VERSION = 1  # part of a cache entry's name, so no other version's entry is ever read
BLOCK_SLICES = 1000
HEADS = ("event", "prong")


@dataclass(frozen=True)
class Block:
    path: Path
    slices: int
    cosmics: int
    tally: Mapping[str, int]
    """`event/N` and `prong/N` count examples of the coarse class N, and `unscored/event/N` the
    entries that were not selected. Other keys say in words what was left out."""
    digest: str


@dataclass(frozen=True)
class Store:
    """One split of the data."""

    layout: Layout
    blocks: Sequence[Block]

    def __len__(self) -> int:
        return sum(block.slices for block in self.blocks)

    @property
    def digest(self) -> str:
        """Of the contents, so files may move."""
        return _digest("".join(block.digest for block in self.blocks).encode())

    def tally(self) -> Counter[str]:
        total: Counter[str] = Counter()
        for block in self.blocks:
            total.update(block.tally)
        return total

    def left_out(self) -> dict[str, int]:
        return {what: count for what, count in self.tally().items() if "/" not in what}

    def class_counts(self, head: str, unscored: bool = False) -> NDArray[np.int64]:
        classes = self.layout.event_classes if head == "event" else self.layout.prong_classes
        tally, prefix = self.tally(), f"unscored/{head}" if unscored else head
        return np.array([tally[f"{prefix}/{index}"] for index in range(len(classes.coarse))])

    def load(self, block: Block) -> Examples:
        contents = block.path.read_bytes()
        if _digest(contents) != block.digest:
            raise Error(f"{block.path} is damaged; delete its folder, and it will be made again")
        arrays, shape = safetensors.numpy.load(contents), self.layout.map_shape
        assert shape is not None
        slices, prongs = (
            SparseMaps(shape, *(arrays[f"{head}_{part}"] for part in _MAP_PARTS)) for head in HEADS
        )
        labels = (Labels(*arrays[f"{head}_labels"]) for head in HEADS)
        return Examples(SliceBatch(slices, prongs, arrays["prong_counts"]), *labels)


_MAP_PARTS = ("offsets", "pixels", "values")


def prepare(
    readers: Iterable[Reader], layout: Layout, max_pixel: float | None, cache: Path, held: float = 0
) -> tuple[Store, Store]:
    """The files' examples, split so that the second store holds the share `held` of events."""
    splits: tuple[list[Block], list[Block]] = [], []
    cache.mkdir(parents=True, exist_ok=True)
    for reader in readers:
        path = reader.path.resolve()
        source = path, path.stat().st_size, path.stat().st_mtime_ns, len(reader), reader.aliases
        key = repr((FORMAT_VERSION, BLOCK_SLICES, source, layout, max_pixel, held))
        folder = cache / _digest(key.encode(errors="surrogateescape"))
        index = folder / "index.json"
        with reader, FileLock(folder.with_suffix(".lock")):  # processes share a cache
            if not index.exists():
                entries = list(_write_blocks(reader, layout, max_pixel, folder, held))
                with replacing(index) as temporary:
                    temporary.write_text(json.dumps(entries))
        for entry in json.loads(index.read_text()):
            splits[entry.pop("split")].append(Block(folder / entry.pop("name"), **entry))
    return Store(layout, splits[0]), Store(layout, splits[1])


def event_draws(keys: Keys) -> NDArray[np.float64]:
    """A number in [0, 1) that all slices of an event share, in any file and any run of training."""
    state = np.zeros(len(keys.run), np.uint64)
    for key in (keys.run, keys.subrun, keys.event):  # a round of SplitMix64 for each
        state += key.astype(np.uint64) + np.uint64(0x9E3779B97F4A7C15)
        for shift, factor in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB), (31, 1)):
            state = (state ^ state >> np.uint64(shift)) * np.uint64(factor)
    return (state >> np.uint64(11)) / 2.0**53


def _write_blocks(
    reader: Reader, layout: Layout, max_pixel: float | None, folder: Path, held: float
) -> Iterator[dict[str, Any]]:
    layout.check(reader)
    for chunk in reader.chunks(BLOCK_SLICES):
        labelled = layout.read(chunk)
        _check_pixels(chunk, labelled.selection.batch, max_pixel)
        splits = event_draws(chunk.keys) < held
        for split in np.unique(splits).tolist():
            examples = labelled.examples(splits == split)
            contents, name = _serialise(examples), f"{chunk.start}-{split:d}.safetensors"
            with replacing(folder / name) as temporary:
                temporary.write_bytes(contents)
            yield {
                "split": int(split),
                "name": name,
                "slices": len(examples),
                "cosmics": int(layout.is_cosmic(examples.event).sum()),
                "tally": _tally(labelled, examples, splits == split, chunk.prong_counts),
                "digest": _digest(contents),
            }


def _check_pixels(chunk: Chunk, maps: SliceBatch, max_pixel: float | None) -> None:
    values = np.concatenate([maps.slices.values, maps.prongs.values])
    highest = np.finfo(np.float32).max if max_pixel is None else max_pixel
    bad = values[~((values >= 0) & (values <= highest))]
    if len(bad):
        raise ReadError(
            f"{chunk.reader.path}: entries {chunk.start}-{chunk.stop - 1} hold the pixel value "
            f"{bad[0]:g}; the model takes 0 to {highest:g}, its max_pixel"
        )


def _tally(
    labelled: Labelled, examples: Examples, wanted: NDArray[np.bool_], prong_counts: NDArray
) -> dict[str, int]:
    selection, classed = labelled.selection, has_class(labelled.event)
    unscored_prongs = np.repeat(wanted & classed, prong_counts) & ~selection.prongs
    tally = {
        "slices without a class": (wanted & ~classed).sum(),
        "slices without a map": (wanted & classed & ~selection.slices).sum(),
        "prongs without a class": (~has_class(examples.prongs)).sum(),
        "prongs without a map or beyond the limit": unscored_prongs.sum(),
    }
    for prefix, labels in {
        "event": examples.event,
        "prong": examples.prongs,
        "unscored/event": labelled.event[wanted & ~selection.slices],
        "unscored/prong": labelled.prongs[unscored_prongs],
    }.items():
        counts = np.bincount(labels.coarse[labels.coarse != NO_CLASS])
        tally |= {f"{prefix}/{index}": count for index, count in enumerate(counts)}
    return {key: int(count) for key, count in tally.items() if count}


def _serialise(examples: Examples) -> bytes:
    maps = examples.maps
    arrays = {"prong_counts": maps.prong_counts}
    for head, own, labels in zip(
        HEADS, (maps.slices, maps.prongs), (examples.event, examples.prongs), strict=True
    ):
        arrays |= {f"{head}_{part}": getattr(own, part) for part in _MAP_PARTS}
        arrays[f"{head}_labels"] = np.stack([labels.fine, labels.coarse])
    return safetensors.numpy.save(arrays)


def _digest(contents: bytes) -> str:
    return hashlib.sha256(contents).hexdigest()[:24]
