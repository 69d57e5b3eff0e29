"""Neighbour tables, in the forms that the layers use. Each is for `Sites.cached`."""

from __future__ import annotations

from collections.abc import Sequence

import torch
import torch.nn.functional as F
from torch import Tensor

from tcvn_reco.sparse.portable.levels import NO_SITE, constant, output_sites
from tcvn_reco.sparse.portable.segments import Segments
from tcvn_reco.sparse.tensor import AXIS, COLUMN_BITS, ROW_BITS, Sites
from tcvn_reco.sparse.window import Window

# For a wider window or a larger grid, a CPU is quicker with one search a line, although that
# takes more operators.
_NARROW, _AREA = 3, 1500


def table(sites: Sites, window: Window, transposed: bool) -> Tensor:
    """(rows to write, taps): 1 + the row to read, or 0 where there is none."""
    if transposed:
        forward = sites.cached(table, window, False)
        outputs = torch.arange(1, forward.size(0) + 1, device=forward.device)[:, None]
        reverse = forward.new_zeros(sites.keys.size(0) + 1, window.taps)
        return reverse.scatter_(0, forward, outputs.expand_as(forward))[1:]
    centres = output_sites(sites, window).keys
    if window.strided:
        down, across = window.stride
        row, column = centres & ROW_BITS, centres & COLUMN_BITS
        centres = centres.add(row, alpha=down - 1).add(column, alpha=across - 1)
    many = window.size[1] > _NARROW or sites.shape[0] * sites.shape[1] > _AREA
    by_line = many and sites.keys.is_cpu and window.dilation[1] == 1
    return (_search_lines if by_line else _search_taps)(sites.keys, centres.unsqueeze(1), window)


def _steps(window: Window, columns: int, device: torch.device) -> Tensor:
    """From a window's centre to the keys under the first `columns` taps of each of its lines."""
    (down, across), (top, left) = window.dilation, window.padding
    taps = [(row, column) for row in range(window.size[0]) for column in range(columns)]
    return constant(tuple((r * down - top) * AXIS + c * across - left for r, c in taps), device)


def _search_taps(keys: Tensor, centres: Tensor, window: Window) -> Tensor:
    wanted = centres + _steps(window, window.size[1], keys.device)
    after = torch.searchsorted(keys, wanted, right=True)
    return after * (keys.take(after - 1) == wanted)


def _search_lines(keys: Tensor, centres: Tensor, window: Window) -> Tensor:
    """The sites under one line of a window are consecutive."""
    width = window.size[1]
    starts = (centres + _steps(window, 1, keys.device)).view(-1, 1)
    candidates = torch.searchsorted(keys, starts) + constant((*range(1, width + 1),), keys.device)
    columns = F.pad(keys, (1, width), value=NO_SITE).take(candidates) - starts
    lines = starts.new_zeros(starts.size(0), width + 1)
    lines.scatter_(1, columns.clamp(max=width), candidates)
    return lines.narrow(1, 0, width).reshape(-1, window.taps)


def pairs(sites: Sites, window: Window) -> tuple[Tensor, Tensor, Tensor]:
    """Output after output: the rows that it reads, their taps, and where its list starts."""
    neighbours = sites.cached(table, window, False).view(-1)
    places = neighbours.nonzero().view(-1)
    starts = torch.arange(0, neighbours.size(0), window.taps, device=places.device)
    return neighbours.take(places) - 1, places % window.taps, torch.searchsorted(places, starts)


def product_bags(sites: Sites, window: Window) -> tuple[Tensor, Tensor]:
    """For `embedding_bag`: each output's rows among the products of every input with every tap."""
    source, taps, firsts = sites.cached(pairs, window)
    return taps.add(source, alpha=window.taps), firsts


def weight_bags(sites: Sites, window: Window, channels: int) -> tuple[Tensor, Tensor, Tensor]:
    """The input of each pair; and, as bags, the rows of the weight that its channels meet."""
    source, taps, firsts = sites.cached(pairs, window)
    rows = constant((*range(channels),), taps.device).add(taps.unsqueeze(1), alpha=channels)
    return source, rows.view(-1), firsts * channels


def pairs_by_tap(
    sites: Sites, window: Window, transposed: bool
) -> tuple[Tensor, Tensor, Sequence[Tensor]]:
    """The rows to read and to write, tap after tap, and how many each tap has."""
    neighbours = sites.cached(table, window, transposed).t().contiguous()
    tap, target = neighbours.nonzero().unbind(1)
    return neighbours[tap, target] - 1, target, (neighbours != 0).sum(1).unbind()


def images(sites: Sites) -> Segments:
    owners = sites.images
    every = torch.arange(sites.batch_size + 1, device=owners.device)
    starts = torch.searchsorted(owners, every)
    return Segments(owners, starts.diff().clamp(min=1)[:, None], starts)
