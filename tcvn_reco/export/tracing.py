"""Turns PyTorch modules into frozen TorchScript whose speed does not depend on its history."""

from __future__ import annotations

import warnings
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor, nn


def trace(module: nn.Module, example: Sequence[Tensor]) -> torch.jit.ScriptModule:
    """Record the module on stock operators. It lays out the module's weights anew."""
    for layer in module.modules():
        if isinstance(layer, nn.Linear):
            # BLAS multiplies a few rows sooner if the weights of each input are together.
            layer.weight.data = layer.weight.data.t().contiguous().t()
    with warnings.catch_warnings(), torch.no_grad():
        # Weights' sizes and class tables become constants, as they should.
        warnings.simplefilter("ignore", torch.jit.TracerWarning)
        return torch.jit.trace(module.eval(), tuple(example), check_trace=False, strict=False)


def freeze(module: torch.jit.ScriptModule, keep: Sequence[str] = ()) -> torch.jit.ScriptModule:
    """Make the weights constants. Only `forward` and the methods and attributes to `keep` stay."""
    frozen = torch.jit.freeze(module.eval(), list(keep))
    _prevent_fusion(frozen.graph, frozen.graph.block())
    return frozen


def _prevent_fusion(graph: Any, block: Any) -> None:
    """Leave the JIT optimiser nothing to compile, for hosts that do not turn it off.

    In a libtorch built with LLVM it fuses neighbouring operators for the sizes that it has seen,
    and stalls a call to compile them again for others; sparse sizes never settle. It moves no
    operator past one that reads global state, though, so the cheapest of those follows each.
    """
    for node in list(block.nodes()):
        for inner in node.blocks():
            _prevent_fusion(graph, inner)
        if node.kind().startswith("aten::") and _makes_tensor(node):
            fence = graph.create("aten::is_grad_enabled")
            fence.output().setType(torch.BoolType.get())
            fence.insertAfter(node)


def _makes_tensor(node: Any) -> bool:
    return any(isinstance(value.type(), torch.TensorType) for value in node.outputs())
