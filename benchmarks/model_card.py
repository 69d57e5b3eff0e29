"""The model card's figures, of `demo` or the model named; and its time beside a second one's."""

from __future__ import annotations

import os
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn.metrics import roc_auc_score

from benchmarks.support.workloads import race, sample_slices, split
from tcvn_reco import Classifier
from tcvn_reco.classes import NO_CLASS
from tcvn_reco.io import open_reader
from tcvn_reco.scoring.labels import classes_of, mean_recall, numbers_of, recall_counts
from tcvn_reco.scoring.slices import score

ENERGY_BINS = (1, 2), (2, 3), (3, 5)
PARTICLES = {"e": 11, "μ": 13, "p": 2212, "γ": 22, "π±": 211}


class Scored:
    """A file's scores, with a row for each slice or prong."""

    def __init__(
        self, classifier: Classifier, path: Path, withheld: bool = False, **options: Any
    ) -> None:
        self.info = info = classifier.info
        self.chunk = open_reader(path, **options).read()
        choice = replace(info.prong_choice, limit=0) if withheld else info.prong_choice
        chosen = self.chunk.select(replace(info, prong_choice=choice))
        self.scored = {"slice": chosen.slices, "prong": chosen.prongs}
        self.tables = score(classifier, chosen)

    def class_cells(self, name: str) -> list[str]:
        """Recall, and one-versus-one AUC."""
        spec, scores = self.info.output(name), self.tables[name]
        true, scored = classes_of(self.chunk, spec).coarse, self.scored[spec.per]
        if not scored.any():
            return ["", ""]
        ranked = scored & (true != NO_CLASS)
        auc = roc_auc_score(true[ranked], scores[ranked], multi_class="ovo")
        return [f"{mean_recall(recall_counts(true, scores, scored)):.4f}", f"{auc:.4f}"]

    def number_cells(self, name: str, wanted: NDArray, bins: tuple = ()) -> list[str]:
        """Resolution, coverage, and the median of estimate / truth: overall, then in bins."""
        spec = self.info.output(name)
        truth = numbers_of(self.chunk, spec)
        wanted = wanted & np.isfinite(truth) & self.scored[spec.per]
        value, error = (self.tables[table.name][wanted] for table in spec.tables)
        truth = truth[wanted]
        ratio = value / truth
        low, median, high = np.percentile(ratio, [16, 50, 84])
        medians = [np.median(ratio[(truth >= first) & (truth < end)]) for first, end in bins]
        shares = (high - low) / 2 / median, np.mean(np.abs(value - truth) <= error)
        return [*(f"{it:.1%}" for it in shares), *(f"{it:.3f}" for it in (median, *medians))]


def print_table(head: list[str], rows: list[list[str]]) -> None:
    lines = [head, ["---"] * len(head), *rows]
    print("".join(f"| {' | '.join(line)} |\n" for line in lines))


def main(arguments: list[str]) -> None:
    classifier = Classifier(arguments[0] if arguments else "demo")
    if arguments[1:]:
        compare_times(classifier, Classifier(arguments[1]))
        return
    sample = Path(os.environ.get("TCVN_TEST_DATA") or ".") / "sample"
    files = {
        f"`{name}`{', prongs withheld' * withheld}": Scored(classifier, sample / name, withheld)
        for name in ("test.root", "validation.root", "validation_dim.root")
        for withheld in (False, True)
        if (sample / name).exists() and not (withheld and "dim" in name)
    }
    print_table(
        ["File", "Event recall", "Event AUC", "Prong recall", "Prong AUC"],
        [[name, *it.class_cells("event"), *it.class_cells("prong")] for name, it in files.items()],
    )
    if not {"energy", "prong_energy"} <= {spec.name for spec in classifier.info.outputs}:
        return
    head = ["Resolution", "Coverage", "Median"]
    print_table(
        ["File", "Flavour", *head, *(f"{first}-{end} GeV" for first, end in ENERGY_BINS)],
        [
            [name, flavour, *it.number_cells("energy", it.chunk["true_pdg"] == pdg, ENERGY_BINS)]
            for name, it in files.items()
            for flavour, pdg in (("νμ CC", 14), ("νe CC", 12))
        ],
    )
    test = files["`test.root`"]
    pdg = np.abs(test.chunk.flat("prong_true_pdg"))
    rows = [[name, *test.number_cells("prong_energy", pdg == it)] for name, it in PARTICLES.items()]
    print_table(["Prong", *head], rows)


def compare_times(first: Classifier, second: Classifier) -> None:
    rows = []
    for size in (1, 64):
        calls = split(sample_slices(512), size)
        seconds = race({"first": (first.predict, calls), "second": (second.predict, calls)})
        rows.append([str(size), f"{seconds['first'] / seconds['second']:.2f}"])
    print_table(["Slices a call", "Time, over the second model's"], rows)
