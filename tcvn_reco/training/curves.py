"""The picture of a run's losses and recalls."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from pathlib import Path

from matplotlib.figure import Figure

from tcvn_reco.storage.atomic import replacing

Rows = Sequence[Mapping[str, float]]


def draw_curves(steps: Rows, passes: Rows, outputs: Sequence[str], path: Path) -> None:
    """Write a PNG from the rows of `steps.csv` and `passes.csv`, with a colour for each output."""
    figure = Figure((11, 4.2), layout="constrained")
    loss, recall = figure.subplots(1, 2)
    passes_per_step = passes[-1]["pass"] / max(1, passes[-1]["step"])
    for index, name in enumerate(outputs):
        for axis, rows, column, label, style in (
            (loss, steps, f"{name}_loss", f"{name}, training", {"alpha": 0.5}),
            (loss, passes, f"{name}_loss", f"{name}, validation", {"marker": "o"}),
            (recall, passes, f"{name}_recall", name, {"marker": "o"}),
        ):
            points = [(row["step"] * passes_per_step, row[column]) for row in rows if column in row]
            if points:
                axis.plot(*zip(*points, strict=True), color=f"C{index}", label=label, **style)
    for axis, label in ((loss, "Loss"), (recall, "Mean per-class recall, validation")):
        axis.set(xlabel="Passes", ylabel=label)
        axis.grid(alpha=0.3)
        if axis.lines:
            axis.legend()
    with replacing(path) as temporary:
        figure.savefig(temporary, format="png", dpi=110)
