"""Refuses input that is not like what a model was trained on, since its scores would be wrong."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

from tcvn_reco.detectors.nova import NovaRule
from tcvn_reco.errors import InputError
from tcvn_reco.io import Reader, ReadError, SliceRange
from tcvn_reco.io.errors import reading
from tcvn_reco.maps import SparseMaps
from tcvn_reco.scoring.declaration import Declaration
from tcvn_reco.scoring.inputs import hits_of, require_input

_ENOUGH_SLICES = 32
_MOST_SLICES = 4096  # that are read to find them
_MOST_READ_SINGLY = 128
_FEWEST_PIXELS = 8
_NEARLY_ALL = 0.9
# How far the median pixel may be from training's. Changes of light level and of the mix of
# classes stay within the first; a single slice can be as far off again as the second.
_FACTOR = 5.0
_FACTOR_OF_ONE_SLICE = 3.0

_ANYWAY = "To score it anyway, give --no-input-check (source.checkInput: false)"


def check_fit(reader: Reader, takes: Declaration) -> None:
    """Stop, with the likely cause and its remedy, unless a file's first slices suit a model.

    Args:
        reader: The file. If its `checks_fit` is false, it only needs to have the right columns.
        takes: The model's `info` or `config`.

    Raises:
        ReadError: If they do not.
    """
    with reading(reader.path):
        require_input(reader, takes)
        if not reader.checks_fit:
            return
        chunks, maps = _first_slices(reader, takes)
        if reader.has_hits and isinstance(takes.map_rule, NovaRule):
            for chunk in chunks:
                _check_planes(chunk, takes.map_rule)
        if maps and (cause := misfit(SparseMaps.concatenate(maps), takes, reader)):
            raise InputError(cause)


def misfit(maps: SparseMaps, takes: Declaration, reader: Reader | None = None) -> str | None:
    """Why the pixel values of slices' maps do not suit a model, or None if they do."""
    values = maps.values[maps.values > 0]
    if len(values) < _FEWEST_PIXELS:
        return None
    seen, cap, median = takes.pixel_spread, takes.max_pixel, float(np.median(values))
    rule = takes.map_rule if reader is not None and reader.has_hits else None
    if cap and _nearly_all(values >= cap) and not (seen and seen.median >= cap):
        fault, too_large = f"nearly all its pixels are at the model's cap, {cap:g}", True
    elif (
        isinstance(rule, NovaRule) and _nearly_all(values == 1) and not (seen and seen.median <= 2)
    ):
        fault, too_large = "nearly all its pixels hold the least count, 1", False
    elif seen and not 1 / _allowed(maps) <= median / seen.median <= _allowed(maps):
        fault = f"its median pixel is {median:.3g}, but the model was trained on {seen.median:.3g}"
        too_large = median > seen.median
    else:
        return None
    if rule:
        name = rule.hit_columns[-1]
        own = reader.aliases.get(name, name) if reader else name
        mended = f"{own if own.isidentifier() else 'BRANCH'} {'/' if too_large else '*'} 1000"
        unit = "MeV, not GeV" if too_large and isinstance(rule, NovaRule) else "another unit"
        remedy = (
            f'{name} may be in {unit}: convert it, as with --branch "{name}={mended}" '
            "(source.branches)"
        )
    else:
        scale = cap if cap and values.max() <= 1 else seen.median / median if seen else None
        option = f"--map-scale {scale:.3g}" if scale else "--map-scale"
        remedy = (
            f"The maps may be on another scale: convert them, as with {option} (source.mapScale)"
        )
    return f"it does not fit the model: {fault}. {remedy}. {_ANYWAY}"


def _nearly_all(condition: NDArray[np.bool_]) -> bool:
    return bool(condition.mean() >= _NEARLY_ALL)


def _allowed(maps: SparseMaps) -> float:
    return _FACTOR * _FACTOR_OF_ONE_SLICE ** (1 / np.count_nonzero(maps.sizes))


def _first_slices(reader: Reader, takes: Declaration) -> tuple[list[SliceRange], list[SparseMaps]]:
    chunks, maps = [], []
    for chunk in reader.chunks(_ENOUGH_SLICES, 0, _MOST_SLICES):
        for sound in _sound_parts(chunk, takes):
            maps.append(sound.maps(takes).slices)
            chunks.append(sound)
        if sum(np.count_nonzero(each.sizes) for each in maps) >= _ENOUGH_SLICES // 2:
            break
    return chunks, maps


def _sound_parts(chunk: SliceRange, takes: Declaration) -> Iterator[SliceRange]:
    """A bad slice is for the job to report in its turn, or to skip. Its neighbours are judged."""
    try:
        chunk.maps(takes)
    except ReadError:
        if len(chunk) > 1 and chunk.start < _MOST_READ_SINGLY:
            for single in chunk.reader.chunks(1, chunk.start, chunk.stop):
                yield from _sound_parts(single, takes)
    else:
        yield chunk


def _check_planes(chunk: SliceRange, rule: NovaRule) -> None:
    hits = hits_of(chunk, rule)
    owners = np.repeat(np.arange(len(chunk)), hits.hit_counts)
    planes = owners << 32 | hits.plane.astype(np.int64)
    shared = np.intersect1d(planes[hits.view == 0], planes[hits.view == 1])
    if len(shared):
        raise InputError(
            f"it does not fit the model: in {chunk.reader.place(chunk.start + (shared[0] >> 32))}, "
            f"plane {shared[0] & 0xFFFFFFFF} has hits of both views. Planes may be numbered within "
            'each view: convert them, as with --branch "hit_plane=2 * hit_plane + 1 - hit_view" '
            f"(source.branches). {_ANYWAY}"
        )
