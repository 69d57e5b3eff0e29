"""Fine-tuning: what a new network takes from the starting model, and which of it stays fixed."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from fnmatch import fnmatchcase

import torch
from torch import nn

from tcvn_reco.errors import Configuration, did_you_mean
from tcvn_reco.model import TransformerCVN
from tcvn_reco.scoring.outputs import OutputSpec
from tcvn_reco.sparse.statistics import Normalisation


@torch.no_grad()
def carry_over(start: TransformerCVN, network: TransformerCVN) -> list[str]:
    """Copy each tensor whose name, shape and meaning are unchanged, and name the others.

    A head whose list of classes has changed keeps the rows of the classes that remain.
    """
    old, new = start.state_dict(), network.state_dict()
    before = {spec.name: spec for spec in start.config.outputs}
    for spec in network.config.outputs:
        earlier = before.get(spec.name)
        if earlier and not _same_head(earlier, spec):
            for name in [name for name in old if name.startswith(f"{spec.name}_head.")]:
                rows = old.pop(name)
                if earlier.classes and spec.classes and rows.shape[1:] == new[name].shape[1:]:
                    for row, class_name in zip(rows, earlier.classes.fine, strict=True):
                        if class_name in spec.classes.fine:
                            new[name][spec.classes.fine.index(class_name)] = row
    fresh = [name for name in new if name not in old or old[name].shape != new[name].shape]
    for name in new.keys() - fresh:
        new[name].copy_(old[name])
    return fresh


def _same_head(first: OutputSpec, second: OutputSpec) -> bool:
    fine = [spec.classes and spec.classes.fine for spec in (first, second)]
    return (first.per, first.number, fine[0]) == (second.per, second.number, fine[1])


def layers_of(tensors: Sequence[str]) -> list[str]:
    """The layers that hold these tensors, as `slice_cnn.3` or `energy_head`."""
    parts = (name.split(".") for name in tensors)
    return [*dict.fromkeys(".".join(it[: 1 if it[0].endswith("_head") else 2]) for it in parts)]


def freeze(network: nn.Module, patterns: Sequence[str], fresh: Collection[str]) -> None:
    """Stop training the layers that the patterns name, apart from their `fresh` tensors."""
    parameters = dict(network.named_parameters())
    for pattern in patterns:
        names = [it for it in parameters if fnmatchcase(f"{it}.", f"{pattern}.*")]
        if not names:
            hint = did_you_mean(pattern, {name.partition(".")[0] for name in parameters})
            raise Configuration(f'model.freeze: no layer is named "{pattern}"; {hint}')
        for name in set(names).difference(fresh):
            parameters[name].requires_grad_(False)
    if not any(parameter.requires_grad for parameter in parameters.values()):
        raise Configuration("model.freeze leaves nothing to train")


def set_training_mode(network: nn.Module, fixed_norms: bool) -> None:
    """As `network.train()`, but frozen batch norms, or all of them, keep their statistics."""
    network.train()
    for module in network.modules():
        if isinstance(module, Normalisation) and (fixed_norms or not module.weight.requires_grad):
            module.eval()
