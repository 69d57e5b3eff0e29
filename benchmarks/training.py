"""The share of a training step that goes into making its batch, in the default job."""

from __future__ import annotations

import os
import tempfile
import time
from pathlib import Path

import torch

from tcvn_reco.parameters import validate
from tcvn_reco.training import jobs
from tcvn_reco.training.config import Training
from tcvn_reco.training.inputs import Inputs
from tcvn_reco.training.task import Task

TIMED_STEPS = 100


def main(arguments: list[str]) -> None:
    torch.set_num_threads(1)
    files = {"data.train": [f"{os.environ['TCVN_TEST_DATA']}/sample/train_*.root"]}
    job = validate(Training, jobs.load("tcvn_train.fcl", (), files))
    with tempfile.TemporaryDirectory() as cache:
        start = time.process_time()
        inputs = Inputs.of(job, Path(cache))
        preparing = (time.process_time() - start) / (len(inputs.train) + len(inputs.validation))
        task = Task(job, inputs)
        batches, optimizer = task.batches, task.configure_optimizers()

        start = time.process_time()
        for step in range(batches.steps_per_pass):  # a whole pass, so that every block is read
            batches[step]
        loading = (time.process_time() - start) / batches.steps_per_pass

        ready = [batches[step] for step in range(TIMED_STEPS)]
        start = time.process_time()
        for batch in ready:
            optimizer.zero_grad()
            task.loss_terms(batch)["loss"].backward()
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
