"""The model card's figures, through `tcvn run`, of `demo` or the model named."""

from __future__ import annotations

import os
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
from sklearn.metrics import roc_auc_score

from benchmarks.support.workloads import race, sample_slices, split
from tcvn_reco import Classifier
from tcvn_reco.io import NO_CLASS, open_reader
from tcvn_reco.labels import mean_recall, recall_counts
from tcvn_reco.model import TransformerCVN
from tcvn_reco.selection import is_scored

WITHHELD = '#include "tcvn_reco.fcl"\nphysics.producers.tcvn.maxProngs: 0\n'


def figures(classifier: Classifier, job: str | Path, source: Path, output: Path) -> list[str]:
    """Recall and one-versus-one AUC for events, and the same for prongs."""
    info = classifier.info
    options = ["-c", job, "--model", info.path, "-s", source, "-o", output]
    command = [sys.executable, "-m", "tcvn_reco", "run", *map(str, options)]
    subprocess.run(command, check=True, capture_output=True)
    with open_reader(output) as reader:
        chunk = reader.read()
        stored, truth = chunk.scores("tcvn"), chunk.truth
    cells = []
    for fields, true, classes in (
        (stored.slices, truth.event.coarse, info.event),
        (stored.prongs, truth.prongs.coarse, info.prong),
    ):
        scores = np.column_stack([fields[f"{name}id"] for name in classes.coarse])
        scored = is_scored(fields["status"])
        if not scored.any():
            cells += ["", ""]
            continue
        ranked = scored & (true != NO_CLASS)
        auc = roc_auc_score(true[ranked], scores[ranked], multi_class="ovo")
        cells += [f"{mean_recall(recall_counts(true, scores, scored)):.4f}", f"{auc:.4f}"]
    return cells


def main(arguments: list[str]) -> None:
    classifier = Classifier(arguments[0] if arguments else "demo")
    sample = Path(os.environ["TCVN_TEST_DATA"]) / "sample"
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        (folder / "withheld.fcl").write_text(WITHHELD)
        print(
            "| File | Event recall | Event AUC | Prong recall | Prong AUC |\n|---|---|---|---|---|"
        )
        for file, job, note in (
            ("test.root", "tcvn_reco.fcl", ""),
            ("test.root", folder / "withheld.fcl", ", prongs withheld"),
            ("validation.root", "tcvn_reco.fcl", ""),
            ("validation.root", folder / "withheld.fcl", ", prongs withheld"),
            ("validation_dim.root", "tcvn_reco.fcl", ""),
        ):
            cells = figures(classifier, job, sample / file, folder / "scored.root")
            print(f"| `{file}`{note} | {' | '.join(cells)} |")
        TransformerCVN.from_preset("paper").save(folder / "paper.safetensors")
        paper = Classifier(folder / "paper.safetensors")

    print("\n| Slices a call | Times faster than `paper` |\n|---|---|")
    for size in (1, 64):
        calls = split(sample_slices(512), size)
        seconds = race({"own": (classifier.predict, calls), "paper": (paper.predict, calls)})
        print(f"| {size} | {seconds['paper'] / seconds['own']:.1f} |")
