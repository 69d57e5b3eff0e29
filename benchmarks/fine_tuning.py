"""What the fine-tuning job makes of `demo`, or the model named, on 1,500 slices."""

from __future__ import annotations

import os
import tempfile
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks.model_card import Scored, print_table
from tcvn_reco import Classifier
from tcvn_reco.io import open_reader
from tcvn_reco.training import train

SLICES = 1500
GAINS = 1, 0.6


def main(arguments: list[str]) -> None:
    start = arguments[0] if arguments else "demo"
    sample = Path(os.environ.get("TCVN_TEST_DATA") or ".") / "sample"
    source = sample / "validation.root"  # the model was not fitted to these
    last_event = open_reader(source).read().keys.event[SLICES]
    rows = []
    for gain in GAINS:
        branches = {"hit_energy": f"hit_energy * {gain}"}
        settings = {"data.cut": f"event < {last_event}", "data.branches": branches}
        with tempfile.TemporaryDirectory() as folder:
            job = "tcvn_train_finetune.fcl"
            options: dict[str, Any] = {
                "config": job,
                "start": start,
                "settings": settings,
                "say": lambda _: None,
            }
            best = train(source, folder, **options)["best"]
            tuned = Path(folder, "model.safetensors")
            for name, model in (("start", start), (f"tuned, pass {best['pass']}", tuned)):
                test = Scored(Classifier(model), sample / "test.root", branches=branches)
                recalls = [test.class_cells(output)[0] for output in ("event", "prong")]
                energy = test.number_cells("energy", np.ones(len(test.chunk), bool))
                rows.append([str(gain), name, *recalls, energy[0], energy[2]])
    head = ["Gain", "Model", "Event recall", "Prong recall", "Energy resolution", "Median"]
    print_table(head, rows)
