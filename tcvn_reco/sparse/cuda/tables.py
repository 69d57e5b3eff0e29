"""Output sites and neighbour tables, built on the GPU."""

from __future__ import annotations

from typing import NamedTuple

import torch
from torch import Tensor

from tcvn_reco.sparse.cuda import runtime
from tcvn_reco.sparse.tensor import Sites
from tcvn_reco.sparse.window import Window


class Tables(NamedTuple):
    forward: Tensor
    """(outputs, taps): the input row, or -1. For whole images, each one's first row instead."""
    reverse: Tensor
    """(inputs, taps): the output row, or -1."""


def output_sites(sites: Sites, window: Window) -> Sites:
    if not window.strided:
        return sites
    return sites.cached(_coarsen, window.cell)


def window_tables(sites: Sites, window: Window) -> Tables:
    outputs = output_sites(sites, window)
    with runtime.launcher(sites.keys) as kernels:
        return Tables(*kernels.connect(sites.keys.contiguous(), outputs.keys.contiguous(), window))


def image_tables(sites: Sites) -> Tables:
    images = sites.images.int()
    every = torch.arange(sites.batch_size + 1, dtype=images.dtype, device=images.device)
    return Tables(torch.searchsorted(images, every, out_int32=True), images[:, None])


def _coarsen(sites: Sites, cell: Window) -> Sites:
    """The next level, with all those that the same stride leads on to already in its cache.

    The host must wait for the GPU to learn how many sites a level has. This way it waits once.
    """
    if not len(sites.keys):
        return sites.coarse(sites.keys, cell)
    depth = sites.depth(cell.stride)
    with runtime.launcher(sites.keys) as kernels:
        keys, counts = kernels.coarsen(sites.keys.contiguous(), cell, depth)
    levels = [sites]
    for row, count in zip(keys, counts.tolist(), strict=True):
        finer = levels[-1]
        levels.append(finer.coarse(row[:count], cell))
        finer.remember(levels[-1], _coarsen, cell)
    return levels[1]
