"""The scorer of a native file: a model file's bytes, and a call that runs the engine on them."""

import torch
from torch import Tensor, nn

from tcvn_reco.modelfile import ModelFile


class NativeScorer(nn.Module):
    def __init__(self, file: ModelFile, precision: str) -> None:
        super().__init__()
        self.model = torch.frombuffer(bytearray(file.contents), dtype=torch.uint8)
        self.precision = precision
        self.map_shape = list(file.info.map_shape)
        self.names = [table.name for table in file.info.tables]

    @torch.jit.export
    def dense(self, maps: Tensor) -> list[Tensor]:
        return self._score(maps.unflatten(1, self.map_shape), None, None)

    @torch.jit.export
    def sparse(self, offsets: Tensor, pixels: Tensor, values: Tensor) -> list[Tensor]:
        return self._score(values, offsets, pixels)

    def _score(self, values: Tensor, offsets: Tensor | None, pixels: Tensor | None) -> list[Tensor]:
        # The operator ignores its last argument. A libtorch that lacks the operator quotes this
        # call in its error, and with it any string of up to 33 characters.
        return torch.ops.tcvn.tables(
            self.model,
            self.precision,
            values,
            offsets,
            pixels,
            self.names,
            "link libtcvn_torch: see export.md",
        )
