"""The picture of samples side by side."""

from __future__ import annotations

from itertools import cycle

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.patches import Patch
from matplotlib.ticker import MaxNLocator

from tcvn_reco.analysis.evaluation.yields import Distribution, OutputComparison
from tcvn_reco.analysis.evaluation_plots import MOST_PANELS
from tcvn_reco.analysis.statistics import ratio
from tcvn_reco.analysis.style import (
    INK,
    MARKERS,
    SERIES,
    class_colour,
    class_label,
    literal,
    styled,
)
from tcvn_reco.analysis.style.layout import (
    Margins,
    draw_histograms,
    draw_points,
    label_outer,
    legend_width,
    log_axis,
    panels,
    side_legend,
)

_COLOURS = (INK, *SERIES[1:-1])
_SHADE = 0.55


@styled
def draw_samples(output: OutputComparison, title: str, same_area: bool = False) -> Figure:
    """Each score's histogram in every sample, above its ratio to the first.

    With `same_area`, the others are scaled to the first sample's total.
    """
    shown = dict(list(output.distributions.items())[:MOST_PANELS])
    first, *others = output.selected
    stacks = [each.first_by_class for each in shown.values() if each.first_by_class is not None]
    classes = [name for at, name in enumerate(output.classes) if stacks and stacks[0][at].any()]
    legend: dict[str, Artist] = {literal(first): Line2D([], [], color=INK, linewidth=1)}
    legend |= {
        f"  {class_label(c)}": Patch(color=class_colour(c), alpha=_SHADE, lw=0) for c in classes
    }
    for name, colour, marker in zip(others, cycle(_COLOURS), cycle(MARKERS)):
        legend[literal(name)] = Line2D([], [], color=colour, marker=marker, linestyle="")
    margins = Margins(top=0.5, right=legend_width(legend))
    size = 2.6 if len(shown) > 1 else 5, (2.8, 1.4)
    figure, grid = panels(2, len(shown), size, literal(title), margins)
    drawn = [
        _draw_distribution(above, below, distribution, output.classes, same_area)
        for (above, below), distribution in zip(grid.T, shown.values(), strict=True)
    ]
    heights, ratios = (np.concatenate(each, axis=None) for each in zip(*drawn, strict=True))
    heights = heights[heights > 0] if (heights > 0).any() else np.ones(1)
    reach = 1.3 * np.abs(ratios[np.isfinite(ratios)] - 1).max(initial=0.05)
    for (above, below), (name, distribution) in zip(grid.T, shown.items(), strict=True):
        if output.unit is None:
            log_axis(above, "y", max(heights.min() / 5, heights.max() / 1e7), 2 * heights.max())
        else:
            above.set_ylim(0, 1.15 * heights.max())
        unit = "score" if output.unit is None else output.unit and f"({literal(output.unit)})"
        below.set(xlabel=f"{class_label(name)} {unit}", ylim=(max(0, 1 - reach), 1 + reach))
        below.yaxis.set_major_locator(MaxNLocator(4, prune="upper"))
        for axes in (above, below):
            axes.set_xlim(distribution.edges[0], distribution.edges[-1])
            axes.xaxis.set_major_locator(MaxNLocator(5, prune="both"))
    grid[0, 0].set_ylabel(f"{output.per.capitalize()}s per bin{', same area' * same_area}")
    grid[1, 0].set_ylabel("Ratio")
    label_outer(grid)
    side_legend(figure, list(legend.values()), list(legend))
    return figure


def _draw_distribution(
    above: Axes, below: Axes, distribution: Distribution, classes: tuple[str, ...], same_area: bool
) -> tuple[list[np.ndarray], list[np.ndarray]]:
    """Gives the heights and the ratios that it drew."""
    edges, (first, *others) = distribution.edges, distribution.samples.values()
    if (stack := distribution.first_by_class) is not None:
        order = np.argsort(stack.sum(1))  # on a logarithmic axis, small ones show at the bottom
        colours = [class_colour(classes[at]) for at in order]
        fill = {"stack": True, "histtype": "fill", "alpha": _SHADE, "lw": 0}
        draw_histograms(above, stack[order], edges, color=colours, **fill)
    draw_histograms(above, first.value, edges, color=INK, linewidth=1)
    below.axhline(1, color=INK, linewidth=0.8)
    heights, ratios = [first.value], []
    for position, (each, colour, marker) in enumerate(zip(others, cycle(_COLOURS), cycle(MARKERS))):
        x = edges[:-1] + np.diff(edges) * (position + 1) / (len(others) + 1)
        scale = ratio(first.value.sum(), each.value.sum()) if same_area else 1
        for axes, y, error in (
            (above, each.value, each.error),
            (below, each.ratio, each.ratio_error),
        ):
            y, error = scale * y, scale * error
            draw_points(axes, x, y, y - error, y + error, colour, marker, joined=False)
        heights.append(scale * each.value)
        ratios.append(scale * each.ratio)
    return heights, ratios
