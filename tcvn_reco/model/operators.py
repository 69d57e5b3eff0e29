"""Derives the engine's operator list from the module, so that the network is defined once."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

from torch import nn

from tcvn_reco import sparse
from tcvn_reco.errors import ModelError
from tcvn_reco.model.cnn import JoinViews, TypeEmbedding
from tcvn_reco.model.encoder import Encoder, EncoderLayer
from tcvn_reco.model.head import NumberHead

Operator = dict[str, Any]


class Operators:
    """Describes parts of `root`. Operators name their tensors by their keys in its state dict."""

    def __init__(self, root: nn.Module) -> None:
        self._prefixes = {module: name for name, module in root.named_modules()}
        self._unused = set(root.state_dict())

    def of(self, *modules: nn.Module) -> list[Operator]:
        return [operator for module in modules for operator in self._describe(module)]

    def require_all_used(self) -> None:
        """Refuse a tensor that no operator so far has named, which a file would lose."""
        if self._unused:
            raise ModelError(
                f"{min(self._unused)} is no part of the network that the engine runs; for a "
                "further head, list its output in the model's `outputs`. Nor may two parts share "
                "a layer"
            )

    def _describe(self, module: nn.Module) -> Iterable[Operator]:
        own = [*module.named_parameters(recurse=False), *module.named_buffers(recurse=False)]
        tensors = {name: f"{self._prefixes[module]}.{name}" for name, _ in own}
        self._unused.difference_update(tensors.values())
        owner = next(each for each in type(module).__mro__ if "forward" in vars(each))
        if "forward" in vars(module) or not owner.__module__.startswith(("torch.", "tcvn_reco.")):
            raise ModelError(
                f"{self._prefixes[module]} ({type(module).__name__}) has a forward of its own, "
                "which the engine cannot run; build it from the layers of tcvn_reco.sparse"
            )
        match module:
            case nn.Identity() | nn.Dropout():
                pass  # the engine only scores
            case NumberHead():
                yield from self.of(module.layers)
            case nn.ReLU():
                yield {"op": "relu"}
            case sparse.Residual():
                yield {"op": "residual", "branch": self.of(*module)}
            case nn.Sequential():
                yield from self.of(*module)
            case sparse.Conv2d():
                yield {"op": "conv", **module.window._asdict(), **tensors}
            case sparse.BatchNormPReLU():
                yield {"op": "norm_act", "epsilon": module.eps, **tensors}
            case sparse.AvgPool2d() | sparse.MaxPool2d():
                yield {"op": "pool", **module.window._asdict(), "reductions": [module.reduction]}
            case sparse.GlobalPool():
                yield {"op": "global_pool", "reductions": module.reductions}
            case sparse.DenseBlock():
                yield {"op": "dense_block", "layers": [self.of(layer) for layer in module.layers]}
            case JoinViews():
                yield {"op": "join_views"}
            case TypeEmbedding():
                yield {"op": "append", **tensors}
            case nn.Linear():
                yield {"op": "linear", **tensors}
            case nn.GELU(approximate="none"):
                yield {"op": "gelu"}
            case nn.LayerNorm():
                yield {"op": "layer_norm", "epsilon": module.eps, **tensors}
            case Encoder():
                yield from self.of(module.project, *module.layers)
            case EncoderLayer():
                attention = {"op": "attention", "heads": module.heads}
                branch = [*self.of(module.qkv), attention, *self.of(module.mix)]
                yield {"op": "residual", "branch": branch}
                yield from self.of(module.attention_norm)
                yield {"op": "residual", "branch": self.of(module.feed_forward)}
                yield from self.of(module.feed_forward_norm)
            case _:
                raise ModelError(f"the engine has no operator for {module}")
