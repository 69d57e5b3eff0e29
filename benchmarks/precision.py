"""What int8 gains in time and changes in results: precision [MODEL [FILE]]."""

from __future__ import annotations

import numpy as np

from benchmarks.support.commands import SAMPLE
from benchmarks.support.workloads import race
from tcvn_reco import Classifier
from tcvn_reco.io import open_reader
from tcvn_reco.scoring.labels import classes_of, mean_recall, recall_counts
from tcvn_reco.selection import spread

PRECISIONS = ("float32", "int8")


def report(model: str = "demo", file: str = str(SAMPLE / "test.root")) -> None:
    classifiers = {name: Classifier(model, precision=name) for name in PRECISIONS}
    info = classifiers["int8"].info
    with open_reader(file) as reader:
        chunk = reader.read()
        chosen = chunk.select(info)
        truth = {spec.name: classes_of(chunk, spec) for spec in info.outputs if spec.classes}
    exact, rounded = (each.predict(chosen.batch).outputs for each in classifiers.values())

    print("| Output | Recall, float32 | Recall, int8 | Median move | 99th percentile | Largest |")
    print("|---" * 6 + "|")
    for spec in info.outputs:
        tables = exact[spec.name], rounded[spec.name]
        moves, recalls = abs(tables[0] - tables[1]), ["", ""]
        if spec.classes:
            scored = chosen.prongs if spec.per_prong else chosen.slices
            true = truth[spec.name].coarse
            counts = (recall_counts(true, spread(table, scored), scored) for table in tables)
            moves, recalls = moves.max(axis=1), [f"{mean_recall(each):.4f}" for each in counts]
        else:
            moves = moves / exact[f"{spec.name}_error"]
        cells = (f"{move:.3f}" for move in np.percentile(moves, [50, 99, 100]))
        print(f"| `{spec.name}` |", " | ".join([*recalls, *cells]), "|")

    batch = chosen.batch.take(slice(1000))
    print("\n| µs a slice | float32 | int8 | Gain |\n|---|---|---|---|")
    for work, calls in (("One slice a call", batch.to_dense()), ("One batch", [batch])):
        entries = {name: (each.predict, calls) for name, each in classifiers.items()}
        slow, fast = (1e6 * seconds / len(batch) for seconds in race(entries, 5).values())
        print(f"| {work} | {slow:.0f} | {fast:.0f} | {slow / fast:.2f}× |")


def main(arguments: list[str]) -> None:
    report(*arguments)
