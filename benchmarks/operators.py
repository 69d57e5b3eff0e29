"""The operators that a GPU runs for the portable form's forward and backward pass, by counting."""

from __future__ import annotations

from typing import Any
from unittest.mock import patch

import torch
from torch.utils._python_dispatch import TorchDispatchMode

from benchmarks.support.workloads import sample_slices
from tcvn_reco import sparse
from tcvn_reco.model import MapTensors, TransformerCVN
from tcvn_reco.sparse.portable import operators, tables

_FREE = ("aten::detach", "aten::_unsafe_view", "aten::empty.memory_format")


class Count(TorchDispatchMode):
    total = 0

    def __torch_dispatch__(self, operator: Any, types: Any, args: Any = (), kwargs: Any = None):
        self.total += not (operator.is_view or operator.name() in _FREE)
        return operator(*args, **kwargs or {})


def main(arguments: list[str]) -> None:
    maps = MapTensors.of(sample_slices(16))
    print("| Preset | Operators |\n|---|---|")
    for preset in ("compact", "paper"):
        network = TransformerCVN.from_preset(preset)
        # Without the branches that only a CPU takes.
        with (
            patch.object(operators, "_MANY", torch.inf),
            patch.multiple(tables, _NARROW=torch.inf, _AREA=torch.inf),
            sparse.use_portable(),
            Count() as count,
        ):
            sum(logits.sum() for logits in network(maps).logits.values()).backward()
        print(f"| `{preset}` | {count.total:,} |")
