"""How far int8 moves a trained model's scores: python -m benchmarks precision MODEL FILE."""

from __future__ import annotations

import numpy as np

from tcvn_reco import Classifier
from tcvn_reco.io import open_reader
from tcvn_reco.labels import mean_recall, recall_counts
from tcvn_reco.selection import spread


def main(arguments: list[str]) -> None:
    model, file = arguments
    with open_reader(file) as reader:
        chunk = reader.read()
        chosen, truth = chunk.select(), chunk.truth
    both = [Classifier(model, precision=each).predict(chosen.batch) for each in ("float32", "int8")]
    print("| | Recall, float32 | Recall, int8 | Median move | 99th percentile | Largest |")
    print("|---" * 6 + "|")
    for name, (exact, rounded), true, scored in (
        ("Events", [scores.event for scores in both], truth.event, chosen.slices),
        ("Prongs", [scores.prongs_coarse for scores in both], truth.prongs, chosen.prongs),
    ):
        counts = (recall_counts(true.coarse, spread(x, scored), scored) for x in (exact, rounded))
        moves = np.percentile(abs(exact - rounded).max(axis=1), [50, 99, 100])
        cells = (f"{value:.4f}" for value in (*map(mean_recall, counts), *moves))
        print(f"| {name} |", " | ".join(cells), "|")
