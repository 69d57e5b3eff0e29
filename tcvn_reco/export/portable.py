"""The scorer of a portable file: a trace of the PyTorch module, and checks of its input."""

import math

import torch
from torch import Tensor, nn

from tcvn_reco.export.few_rows import for_few_rows
from tcvn_reco.export.tracing import trace
from tcvn_reco.model import MapTensors, TransformerCVN


class _OneSlice(nn.Module):
    def __init__(self, model: TransformerCVN) -> None:
        super().__init__()
        self.model = model
        for_few_rows(model.encoder)

    def forward(self, sizes: Tensor, pixels: Tensor, values: Tensor) -> list[Tensor]:
        own, prongs = sizes[0], sizes[1:]
        counts = torch.ones_like(prongs).sum(0, keepdim=True)
        model = self.model
        output = model(
            MapTensors(
                pixels[:own], values[:own], sizes[:1], pixels[own:], values[own:], prongs, counts
            )
        )
        return [*model.tables(output).values()]


class PortableScorer(nn.Module):
    """It refuses what the engine refuses, in the same words."""

    def __init__(self, model: TransformerCVN) -> None:
        super().__init__()
        config = model.config
        _, self.rows, self.columns = config.map_shape
        self.area = math.prod(config.map_shape)
        uncapped = torch.finfo(torch.float32).max
        cap = uncapped if config.max_pixel is None else min(config.max_pixel, uncapped)
        self.max_pixel = torch.tensor(cap, dtype=torch.float32).item()
        self.min_pixel = -uncapped if config.max_pixel is None else 0.0
        self.range_text = f"from {self.min_pixel:g} to {cap:g}"
        # A tiny input makes the layers choose the branches that suit single slices.
        example = torch.ones(3, dtype=torch.int64), torch.zeros(3, dtype=torch.int64), torch.ones(3)
        self.network = trace(_OneSlice(model), example)

    @torch.jit.export
    def dense(self, maps: Tensor) -> list[Tensor]:
        # Reductions are vectorised and `nonzero` is not, so it only sees the lines with hits.
        lines = maps.reshape(-1, self.columns)
        used = lines.amax(1).logical_or(lines.amin(1)).nonzero().view(-1)
        lines = lines.index_select(0, used)
        line, column = lines.nonzero().unbind(1)
        position = used.take(line) * self.columns + column
        sizes = torch.bincount(position // self.area, minlength=maps.size(0))
        return self._score(sizes, position % self.area, maps.take(position))

    @torch.jit.export
    def sparse(self, offsets: Tensor, pixels: Tensor, values: Tensor) -> list[Tensor]:
        sizes = offsets.diff()
        ascending = int(offsets[0]) == 0 and int(sizes.min()) >= 0
        if not ascending or int(offsets[-1]) != len(pixels):
            raise ValueError("the offsets must ascend from 0 to the number of pixels and values")
        owners = torch.repeat_interleave(sizes)
        wrong = (pixels < 0) | (pixels >= self.area)
        wrong[1:] = wrong[1:] | ((owners * self.area + pixels).diff() <= 0)
        if bool(wrong.any()):
            first = int(wrong.nonzero()[0])
            raise ValueError(
                f"{_map_name(int(owners[first]))}: pixel {int(pixels[first])} is repeated, out of "
                f"order or outside the map's {self.area} pixels"
            )
        return self._score(sizes, pixels, values)

    def _score(self, sizes: Tensor, pixels: Tensor, values: Tensor) -> list[Tensor]:
        wrong = values.clamp(self.min_pixel, self.max_pixel) != values
        if bool(wrong.any()):
            first = int(wrong.nonzero()[0])
            owner, pixel = int(torch.repeat_interleave(sizes)[first]), int(pixels[first])
            line = pixel // self.columns
            raise ValueError(
                f"{_map_name(owner)} holds {float(values[first])} at view {line // self.rows}, row "
                f"{line % self.rows}, column {pixel % self.columns}; this model takes pixel "
                f"values {self.range_text}"
            )
        tables = self.network(sizes, pixels, values)
        if bool((tables[1].sum() + tables[3].sum()).isnan()):
            raise ValueError(
                "the network overflowed: the pixel values are far larger than this model can take"
            )
        return tables


def _map_name(index: int) -> str:
    return "slice map 0" if index == 0 else f"prong map {index - 1}"
