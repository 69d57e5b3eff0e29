"""The sites that a stride leaves."""

from __future__ import annotations

from functools import cache
from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor

from tcvn_reco._core import MAX_IMAGES
from tcvn_reco.sparse.portable.segments import Segments
from tcvn_reco.sparse.tensor import AXIS, COLUMN_BITS, ROW_BITS, Sites
from tcvn_reco.sparse.window import Pair, Window

NO_SITE = (MAX_IMAGES + 1) * AXIS * AXIS
"""A key beyond every site's window. A double holds it exactly, as `F.pad` needs."""


class Level(NamedTuple):
    sites: Sites
    cells: Segments
    """The finer level's rows, grouped by the site that stands for them."""


def output_sites(sites: Sites, window: Window) -> Sites:
    return next_level(sites, window).sites if window.strided else sites


def next_level(sites: Sites, window: Window) -> Level:
    return sites.cached(_coarsen, window.cell)


def distinct(keys: Tensor) -> tuple[list[Tensor], Tensor]:
    """`torch.unique` for each row of a matrix, with one wait for a GPU.

    Returns:
        Each row's distinct keys, without `NO_SITE`; and for every key, its place among those.
        The place of `NO_SITE` is their number.
    """
    ordered, order = F.pad(keys, (0, 1), value=NO_SITE).sort(1)
    ranks = F.pad(ordered[:, 1:] != ordered[:, :-1], (1, 0)).cumsum(1)
    rows, places = ordered.scatter(1, ranks, ordered), ranks.scatter(1, order, ranks)
    counts = ranks[:, -1].tolist()
    return [row[:count] for row, count in zip(rows, counts, strict=True)], places[:, :-1]


@cache
def constant(values: tuple[int, ...], device: torch.device) -> Tensor:
    """Made once, since the host also waits while it copies to a GPU."""
    with torch.inference_mode(False):
        return torch.tensor(values, device=device)


def _coarsen(sites: Sites, cell: Window) -> Level:
    """The next level. Outside a trace, all those that the stride leads on to are made with it."""
    if torch.jit.is_tracing():
        down, across = cell.stride
        halves = down == across == 2
        keys = _halved(sites.keys) if halves else _divided(sites.keys, AXIS * down, across)
        keys, parents, sizes = keys.unique(return_inverse=True, return_counts=True)
        return Level(sites.coarse(keys, cell), Segments(parents, sizes.unsqueeze(1)))
    all_keys, places = distinct(_divided(sites.keys, *_divisors(sites, cell.stride)))
    parents = torch.full_like(places[1:], len(sites.keys)).scatter_(1, places[:-1], places[1:])
    sizes = parents.new_zeros(len(parents), len(sites.keys) + 1)
    sizes.scatter_add_(1, parents, torch.ones_like(parents))
    finer, levels = sites, []
    for keys, owners, counts in zip(all_keys[1:], parents, sizes, strict=True):
        cells = Segments(owners[: len(finer.keys)], counts[: len(keys), None])
        levels.append(Level(finer.coarse(keys, cell), cells))
        finer.remember(levels[-1], _coarsen, cell)
        finer = levels[-1].sites
    return levels[0]


def _divisors(sites: Sites, stride: Pair) -> tuple[Tensor, Tensor]:
    """For `_divided`, with a row for these sites and one for each coarser level."""
    powers = range(1 + sites.depth(stride))
    rows, columns = (
        constant(tuple(unit * min(step**power, AXIS) for power in powers), sites.keys.device)
        for unit, step in zip((AXIS, 1), stride, strict=True)
    )
    return rows[:, None], columns[:, None]


def _halved(keys: Tensor) -> Tensor:
    """`_divided` for a stride of 2, in four operators instead of seven."""
    return ((keys & ~(AXIS + 1)) + (keys & ~(ROW_BITS | COLUMN_BITS))) >> 1


def _divided(keys: Tensor, rows: Tensor | int, columns: Tensor | int) -> Tensor:
    """The keys with their row divided by `rows / AXIS`, and their column by `columns`."""
    row = (keys & ROW_BITS).div(rows, rounding_mode="trunc")
    column = (keys & COLUMN_BITS).div(columns, rounding_mode="trunc")
    return column.add(row, alpha=AXIS) + (keys & ~(ROW_BITS | COLUMN_BITS))
