"""The methods of an exported file, which are the same for both kinds. They are TorchScript."""

import json
import math

import torch
from torch import Tensor, nn

from tcvn_reco.scoring.declaration import Declaration

PUBLIC = (
    "predict",
    "predict_sparse",
    "declaration",
    "classes",
    "map_shape",
    "event_classes",
    "event_fine_classes",
    "prong_classes",
    "prong_coarse_classes",
)
"""What a host can reach, besides `forward`."""


class Interface(nn.Module):
    """Checks the shapes of one slice's maps. The scorer checks their contents.

    It has the methods `dense(maps)` and `sparse(offsets, pixels, values)`, which return
    the declaration's tables, in order, for a batch of one slice.
    """

    def __init__(self, scorer: nn.Module, info: Declaration) -> None:
        super().__init__()
        self.scorer: torch.jit.ScriptModule = torch.jit.script(scorer)
        self.declaration = json.dumps(info.declared())
        self.classes = {
            table.name: list(names)
            for spec in info.outputs
            if spec.classes
            for table, names in zip(
                spec.tables, (spec.classes.coarse, spec.classes.fine), strict=True
            )
        }
        self.tables = [(each.name, each.per_prong, each.is_number) for each in info.tables]
        self.map_shape = list(info.map_shape)
        self.area = math.prod(info.map_shape)
        self.event_classes = list(info.event_classes.coarse)
        self.event_fine_classes = list(info.event_classes.fine)
        self.prong_classes = list(info.prong_classes.fine)
        self.prong_coarse_classes = list(info.prong_classes.coarse)

    def forward(self, x: Tensor) -> tuple[Tensor, Tensor]:
        """The event and prong scores, from the slice's map followed by those of its prongs."""
        tables = self.scorer.dense(self._maps(x))
        return tables[0][0], tables[3]

    @torch.jit.export
    def predict(self, x: Tensor) -> dict[str, Tensor]:
        """All of `Scores.outputs`, from the input of `forward`."""
        return self._named(self.scorer.dense(self._maps(x)))

    @torch.jit.export
    def predict_sparse(self, offsets: Tensor, pixels: Tensor, values: Tensor) -> dict[str, Tensor]:
        """As `predict`, from the fields of `SparseMaps`."""
        if offsets.dim() != 1 or pixels.dim() != 1 or values.shape != pixels.shape:
            raise ValueError(
                "expected offsets of shape [2 + prongs], and pixels and values of one shape [n]; "
                f"got {offsets.shape}, {pixels.shape} and {values.shape}"
            )
        if offsets.is_floating_point() or pixels.is_floating_point():
            raise ValueError("offsets and pixels must be integers")
        if len(offsets) < 2:
            raise ValueError("every slice needs its own map, so at least 2 offsets")
        return self._named(self.scorer.sparse(offsets.long(), pixels.long(), values.float()))

    def _maps(self, x: Tensor) -> Tensor:
        """A row for each map. A shape that only has the right size would scramble the pixels."""
        shape = x.shape
        while len(shape) > 1 and shape[0] == 1:
            shape = shape[1:]
        flat = len(shape) == 1 or (len(shape) == 2 and shape[1] == self.area)
        shaped = x.shape[-3:] == self.map_shape and len(shape) <= 4
        if x.numel() == 0 or x.numel() % self.area != 0 or not (flat or shaped):
            raise ValueError(
                f"wrong length or shape: expected 1 + prongs maps of {self.map_shape}, which is "
                f"{self.area} values each, flat or shaped; got {x.shape}"
            )
        return x.float().reshape(-1, self.area)

    def _named(self, tables: list[Tensor]) -> dict[str, Tensor]:
        named = {"prongs_coarse": tables[2], "prongs": tables[3]}  # as `Scores` also calls them
        for (name, per_prong, is_number), table in zip(self.tables, tables):  # noqa: B905
            rows = table.reshape(-1) if is_number else table
            named[name] = rows if per_prong else rows[0]
        return named
