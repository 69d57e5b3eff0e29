"""The share of a training step that goes into making its batch, in the default job."""

from __future__ import annotations

import os
import tempfile
import time
from pathlib import Path

import torch

from tcvn_reco.training.api import checked_job, read_job
from tcvn_reco.training.batches import Rank, TrainingBatches
from tcvn_reco.training.inputs import Inputs
from tcvn_reco.training.objective import Objective
from tcvn_reco.training.optimizer import make_optimizer

TIMED_STEPS = 30


def main(arguments: list[str]) -> None:
    torch.set_num_threads(1)
    files = f"{os.environ['TCVN_TEST_DATA']}/sample/train_0[01].root"
    job = checked_job(read_job("tcvn_train.fcl", files=files))
    with tempfile.TemporaryDirectory() as cache:
        start = time.process_time()
        inputs = Inputs.of(job, Path(cache))
        preparing = (time.process_time() - start) / (len(inputs.train) + len(inputs.validation))
        batches, objective = TrainingBatches(job, inputs, Rank()), Objective(job, inputs)
        optimizer = make_optimizer(inputs.network, job.optimizer)

        start = time.process_time()
        for step in range(batches.steps_per_pass):  # a whole pass, so that every block is read
            batches[step]
        loading = (time.process_time() - start) / batches.steps_per_pass

        ready = [batches[step] for step in range(TIMED_STEPS)]
        start = time.process_time()
        for batch in ready:
            optimizer.zero_grad()
            objective(batch)[0].backward()
            optimizer.step()
        learning = (time.process_time() - start) / TIMED_STEPS

    step_time = loading + learning
    print("| Work | CPU time a slice | Share of a step |\n|---|---|---|")
    print(f"| Preparing the data, once | {preparing * 1e6:.0f} µs | |")
    for name, seconds in (
        ("Reading, shuffling and augmenting", loading),
        ("Forward, backward and optimizer", learning),
    ):
        print(
            f"| {name} | {seconds / batches.batch_size * 1e6:.0f} µs | {seconds / step_time:.1%} |"
        )
