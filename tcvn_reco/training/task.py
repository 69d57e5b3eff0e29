"""The Lightning module: one step of training, and of validation."""

from __future__ import annotations

from typing import Any, cast

import lightning
import numpy as np
import torch
from torch import Tensor, nn
from torch.utils.data import DataLoader, Dataset

from tcvn_reco.errors import Error
from tcvn_reco.labels import mean_recall, recall_counts
from tcvn_reco.model import MapTensors
from tcvn_reco.training.batches import Batch, PlainBatches, Share, TrainingBatches
from tcvn_reco.training.config import Training
from tcvn_reco.training.inputs import Inputs
from tcvn_reco.training.loss import FocalLoss
from tcvn_reco.training.optimizer import make_optimizer, rate_factor
from tcvn_reco.training.store import HEADS, Store
from tcvn_reco.training.stream import Purpose, generator

_EVALUATION_BATCH = 256
_HEAD_OF = {"event": "event", "prong": "prong", "alone": "event"}


class Diverged(Error):
    """The loss is no longer finite."""


class Task(lightning.LightningModule):
    """A Lightning epoch is what is left of a pass. `step` counts from the start of the run."""

    def __init__(self, job: Training, inputs: Inputs) -> None:
        super().__init__()
        self.job, self.inputs, self.network = job, inputs, inputs.network
        self.batches = TrainingBatches(inputs.train, job, self.network.config.max_pixel)
        self.step = 0
        self.figures: dict[str, float] = {}
        """Of the latest validation or test."""

        config, context = self.network.config, job.model.context
        self.heads = {"full": HEADS, "event_only": HEADS[:1], "single_prong": HEADS[1:]}[context]
        self._weights = dict.fromkeys(self.heads, 1.0)
        if context == "full":
            self._weights["prong"] = job.loss.prongWeight
            self._weights |= {"alone": job.loss.aloneWeight} if job.loss.aloneWeight else {}
        classes = {"event": config.event_classes, "prong": config.prong_classes}
        self.losses = nn.ModuleDict()
        for head in self.heads:
            counts = self.training_counts(head) if job.loss.balance else None
            self.losses[head] = FocalLoss(classes[head], job.loss.gamma, counts)
        # DDP waits for a gradient of every parameter that can have one.
        if context == "event_only":
            self.network.prong_cnn.requires_grad_(False)
            self.network.prong_head.requires_grad_(False)
        elif context == "single_prong":
            self.network.event_head.requires_grad_(False)

    def training_counts(self, head: str) -> np.ndarray:
        """The examples of each coarse class in a whole pass."""
        counts, coarse = self.inputs.train.class_counts(head), self.network.config.event_classes
        if head == "event" and "cosmic" in coarse.fine:
            index = coarse.coarse_index[coarse.fine.index("cosmic")]
            counts[index] -= self.batches.shuffle.surplus_cosmics * (index >= 0)
        return counts

    def class_prior(self, head: str) -> dict[str, float]:
        """The frequencies of the coarse classes that the scores assume."""
        counts = self.training_counts(head)
        weights = counts > 0 if self.job.loss.balance else counts
        names = getattr(self.network.config, f"{head}_classes").coarse
        return dict(zip(names, (weights / max(1, weights.sum())).round(6).tolist(), strict=True))

    def forward(self, maps: MapTensors) -> dict[str, Tensor]:
        """The logits for each term of the loss."""
        network, counts = self.network, maps.prong_counts

        def alone(slices: Tensor) -> Tensor:
            return network.classify(slices, slices[:0], torch.zeros_like(counts)).event_logits

        if self.job.model.context == "event_only":
            return {"event": alone(network.slice_cnn(network.pixels(*maps[:3])))}
        slices, prongs = network.embed(maps)
        if self.job.model.context == "single_prong":
            own = slices.repeat_interleave(counts, 0)
            return {"prong": network.classify(own, prongs, counts.new_ones(len(own))).prong_logits}
        output = network.classify(slices, prongs, counts)
        logits = {"event": output.event_logits, "prong": output.prong_logits}
        return logits | {"alone": alone(slices)} if "alone" in self._weights else logits

    def configure_optimizers(self) -> torch.optim.Optimizer:
        bfloat16 = self.job.machine.precision == "bfloat16"
        return make_optimizer(self.network, self.job.optimizer, bfloat16)

    def setup(self, stage: str) -> None:
        self.batches.share = Share(self.global_rank, self.trainer.world_size)

    def train_dataloader(self) -> DataLoader[Batch]:
        end = (self.step // self.batches.steps_per_pass + 1) * self.batches.steps_per_pass
        return self._loader(self.batches, range(self.step, end))

    def val_dataloader(self) -> DataLoader[Batch]:
        return self._plain_loader(self.inputs.validation)

    def test_dataloader(self) -> DataLoader[Batch]:
        return self._plain_loader(self.inputs.test)

    @property
    def learning_rate(self) -> float:
        factor = rate_factor(self.job.schedule, self.step, len(self.batches))
        return self.job.optimizer.learningRate * factor

    def training_step(self, batch: Batch) -> dict[str, Any]:
        if self.network.config.dropout:
            random = generator(self.job.seed, Purpose.DROPOUT, self.step, self.global_rank)
            torch.manual_seed(random.integers(2**63))
        rate = self.learning_rate
        for group in self.trainer.optimizers[0].param_groups:
            group["lr"] = rate
        terms = self.loss_terms(batch)
        if not terms["loss"].isfinite():
            raise Diverged(f"the loss is not finite at step {self.step}: lower the learning rate")
        self.step += 1
        return {"learning_rate": rate, **terms}

    def loss_terms(self, batch: Batch) -> dict[str, Tensor]:
        """The weighted total as "loss", and each term's value."""
        losses = {
            term: self.losses[_HEAD_OF[term]](logits, batch.labels(_HEAD_OF[term]))
            for term, logits in self(batch.maps).items()
        }
        total = torch.stack([self._weights[term] * losses[term] for term in losses]).sum()
        return {"loss": total, **{f"{term}_loss": loss.detach() for term, loss in losses.items()}}

    def on_validation_start(self) -> None:
        self._sums: dict[str, Any] = dict.fromkeys(self._weights, 0)

    def validation_step(self, batch: Batch) -> None:
        for term, logits in self(batch.maps).items():
            head = _HEAD_OF[term]
            labels, loss = batch.labels(head), cast("FocalLoss", self.losses[head])
            scores = getattr(self.network, f"{head}_head").coarse(logits.float())
            counts = recall_counts(labels[1].numpy(force=True), scores.numpy(force=True))
            self._sums[term] += np.array([*map(float, loss.summed(logits, labels)), *counts.flat])

    def on_validation_epoch_end(self) -> None:
        store = self.inputs.test if self.trainer.testing else self.inputs.validation
        self.figures = {}
        for term, own in self._sums.items():
            sums: Any = self.trainer.strategy.reduce(torch.tensor(own).to(self.device), None, "sum")
            (loss, entries), counts = sums[:2].tolist(), sums[2:].numpy(force=True).reshape(2, -1)
            counts[1] += store.class_counts(_HEAD_OF[term], unscored=True)
            if entries:
                self.figures[f"{term}_loss"] = loss / entries
            if counts.any():
                self.figures[f"{term}_recall"] = mean_recall(counts)

    on_test_start = on_validation_start
    test_step = validation_step
    on_test_epoch_end = on_validation_epoch_end

    def _plain_loader(self, store: Store) -> DataLoader[Batch]:
        batches = PlainBatches(store, self.batches.share, _EVALUATION_BATCH)
        return self._loader(batches, range(len(batches)))

    def _loader(self, batches: Dataset[Batch], indices: range) -> DataLoader[Batch]:
        machine = self.job.machine
        pin = machine.device == "cuda"
        return DataLoader(
            batches, None, sampler=indices, num_workers=machine.loaders, pin_memory=pin
        )
