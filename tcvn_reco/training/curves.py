"""The picture of a run's losses and recalls."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from pathlib import Path

from tcvn_reco.analysis.style import SERIES, save, styled, subplots

Rows = Sequence[Mapping[str, float]]


@styled
def draw_curves(steps: Rows, passes: Rows, heads: Sequence[str], path: Path) -> None:
    figure, axes = subplots(1, 2, size=(11, 4.2))
    loss, recall = axes[0]
    steps_per_pass = passes[0]["step"]
    for head, colour in zip(heads, SERIES, strict=False):
        for axis, rows, column, label, style in (
            (loss, steps, f"{head}_loss", f"{head}, training", {"alpha": 0.5}),
            (loss, passes, f"{head}_loss", f"{head}, validation", {"marker": "o"}),
            (recall, passes, f"{head}_recall", head, {"marker": "o"}),
        ):
            if column in rows[0]:
                x = [row["step"] / steps_per_pass for row in rows]
                axis.plot(x, [row[column] for row in rows], color=colour, label=label, **style)
    for axis, label in ((loss, "Loss"), (recall, "Mean per-class recall, validation")):
        axis.set(xlabel="Passes", ylabel=label)
        if axis.lines:
            axis.legend()
    save(figure, path)
