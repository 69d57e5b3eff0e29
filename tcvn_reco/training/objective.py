"""What training minimises: a term for each output, and what the network is shown for it."""

from __future__ import annotations

from typing import NamedTuple

import torch
from torch import Tensor, nn

from tcvn_reco.model import MapTensors, TransformerCVN
from tcvn_reco.scoring.declaration import OutputSpec
from tcvn_reco.training.batches import Batch
from tcvn_reco.training.config import Training
from tcvn_reco.training.inputs import Inputs
from tcvn_reco.training.loss import FocalLoss, NumberLoss


class Term(NamedTuple):
    spec: OutputSpec
    share: float
    alone: bool = False
    """The slice is shown without its prongs."""

    @property
    def name(self) -> str:
        """In the logs: `event`, `energy`, and without prongs `alone`, `alone_energy`."""
        return f"alone_{self.spec.name}".removesuffix("_event") if self.alone else self.spec.name


class Objective(nn.Module):
    """The network with its losses. Called on a batch, it gives the total and each term's value."""

    def __init__(self, job: Training, inputs: Inputs) -> None:
        super().__init__()
        self.network, self._context = inputs.network, job.model.context
        shares = {name: output.share for name, output in inputs.outputs.items()}
        shares |= {"event": 1, "prong": job.loss.prongWeight if self._context == "full" else 1}
        specs = self.network.config.outputs
        self.terms = [Term(spec, shares[spec.name]) for spec in specs if job.model.trains(spec.per)]
        if self._context == "full" and job.loss.aloneWeight:
            whole = [term for term in self.terms if term.spec.per == "slice"]
            self.terms += [Term(it.spec, it.share * job.loss.aloneWeight, True) for it in whole]
        # A list, since an output may be named as an attribute of nn.ModuleDict is.
        self.losses = nn.ModuleList(_loss_of(term.spec, job, inputs) for term in self.terms)

    def forward(self, batch: Batch) -> tuple[Tensor, dict[str, Tensor]]:
        values = {}
        logits = self.logits(self.network, batch.maps)
        for term, loss in zip(self.terms, self.losses, strict=True):
            each, known = loss(logits[term.name], batch.truth[term.spec.name])
            # Over the count, and not the weights' sum: a batch of light slices must count little.
            weighted = each * batch.weights[term.spec.name]
            values[term.name] = weighted.sum() / known.sum().clamp(min=1)
        total = torch.stack([term.share * values[term.name] for term in self.terms]).sum()
        return total, {f"{name}_loss": value.detach() for name, value in values.items()}

    def logits(self, network: TransformerCVN, maps: MapTensors) -> dict[str, Tensor]:
        """For each term, from this objective's network or another like it."""
        counts = maps.prong_counts

        def without_prongs(slices: Tensor) -> dict[str, Tensor]:
            return network.classify(slices, slices[:0], torch.zeros_like(counts)).logits

        if self._context == "event_only":
            together = without_prongs(network.slice_cnn(network.pixels(*maps[:3])))
        else:
            slices, prongs = network.embed(maps)
            together = network.classify(slices, prongs, counts).logits
        alone = without_prongs(slices) if self.terms[-1].alone else {}
        return {it.name: (alone if it.alone else together)[it.spec.name] for it in self.terms}


def _loss_of(spec: OutputSpec, job: Training, inputs: Inputs) -> nn.Module:
    if spec.number:
        sample = inputs.survey.numbers[spec.name]
        return NumberLoss(spec.number, sample, inputs.outputs[spec.name].flatten)
    assert spec.classes is not None
    counts = inputs.class_weights[spec.name] if job.loss.balance else None
    return FocalLoss(spec.classes, job.loss.gamma, counts)
