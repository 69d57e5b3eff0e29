"""The picture of an output that is a number."""

from __future__ import annotations

from itertools import cycle

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from tcvn_reco.analysis.evaluation.regression import EXPECTED_COVERAGE, Breakdown, NumberResult
from tcvn_reco.analysis.style import FAINT, MARKERS, class_colour, class_label, literal, styled
from tcvn_reco.analysis.style.layout import (
    Margins,
    class_legend,
    draw_points,
    legend_width,
    log_axis,
    panels,
)

MIN_ENTRIES = 20
"""A bin with fewer effective entries is not drawn."""


@styled
def draw_residuals(result: NumberResult, name: str, title: str) -> Figure:
    """Bias, resolution and coverage against the true value of the output `name`, by class."""
    classes, unit = list(result.residuals.by_class), f" ({result.unit})" if result.unit else ""
    of = " / truth" if result.is_relative else unit
    labels = {"bias": f"Bias{of}", "resolution": f"Resolution{of}"}
    if np.isfinite(result.metrics["coverage"].value):
        labels["coverage"] = "Share within the stated error"
    margins = Margins(right=legend_width(map(class_label, classes)), between_columns=0.9)
    figure, grid = panels(1, len(labels), (3.3, 3.1), literal(title), margins)
    for axes, (figure_name, label) in zip(grid[0], labels.items(), strict=True):
        axes.axhline(EXPECTED_COVERAGE.get(figure_name, 0), color=FAINT, linewidth=1)
        x = _draw_breakdown(axes, result.residuals, figure_name, dashed=False)
        if result.calorimetric and figure_name != "coverage":
            _draw_breakdown(axes, result.calorimetric, figure_name, dashed=True)
            axes.set_title("Dashed: the calorimetric sum", size=10)
        axes.set(xlabel=literal(f"True {name}{unit}"), ylabel=literal(label))
        if result.is_relative and x:
            log_axis(axes, "x", min(x) / 1.3, max(x) * 1.3)
        if figure_name == "coverage":
            axes.set_ylim(0, 1.02)
    class_legend(figure, classes, "True class")
    return figure


def _draw_breakdown(axes: Axes, breakdown: Breakdown, figure: str, dashed: bool) -> list[float]:
    """Gives the abscissae that it drew."""
    drawn = []
    for (name, bins), marker in zip(breakdown.against_truth.items(), cycle(MARKERS)):
        shown = [each for each in bins if round(each.entries, 6) >= MIN_ENTRIES]
        x = [each.centre for each in shown]
        y, error = np.reshape(
            [[*vars(getattr(each, figure)).values()] for each in shown], (-1, 2)
        ).T
        if dashed:
            axes.plot(x, y, color=class_colour(name), linestyle="--", linewidth=1.1)
        else:
            draw_points(axes, np.array(x), y, y - error, y + error, class_colour(name), marker)
        drawn += x
    return drawn
