"""A matrix of classes, with its numbers written in."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import Normalize
from matplotlib.image import AxesImage
from numpy.typing import NDArray

from tcvn_reco.analysis.report import number
from tcvn_reco.analysis.style import INK

MOST_ANNOTATED = 16
"""A matrix with more rows or columns has only colours."""

_LUMINANCE = (0.299, 0.587, 0.114)


def draw_matrix(
    axes: Axes,
    values: NDArray[np.floating],
    rows: Sequence[str],
    columns: Sequence[str],
    *,
    cmap: str,
    norm: Normalize,
    form: str = ".2f",
    counts: NDArray[np.integer] | None = None,
    size: float = 9,
    slanted: bool = False,
    blank_below: float = -np.inf,
) -> AxesImage:
    """Draw `values`, with these labels. NaN is left grey, and `counts` go in brackets.

    A cell under `blank_below` has no text.
    """
    axes.set_facecolor("#f0f0f0")
    image = axes.imshow(values, cmap=cmap, norm=norm, aspect="auto", interpolation="nearest")
    slant = {"rotation": 40, "ha": "right", "rotation_mode": "anchor"} if slanted else {}
    axes.set_xticks(range(len(columns)), columns, **slant)  # type: ignore[arg-type]
    axes.set_yticks(range(len(rows)), rows)
    axes.tick_params(top=False, right=False, bottom=False, left=False)
    if max(values.shape) > MOST_ANNOTATED:
        return image
    dark = image.to_rgba(np.nan_to_num(values))[..., :3] @ _LUMINANCE < 0.5
    for (row, column), value in np.ndenumerate(values):
        missing = np.isnan(value)
        lines = [] if missing else [number(float(value), form=form)]
        lines += [f"({counts[row, column]})"] if counts is not None and counts[row, column] else []
        colour = "#707070" if missing else "white" if dark[row, column] else INK
        centred = {"ha": "center", "va": "center", "in_layout": False}
        if lines and not value < blank_below:
            axes.text(column, row, "\n".join(lines), centred, color=colour, size=size)
    return image


def centred_on_zero(values: NDArray[np.floating], quantile: float = 1.0) -> Normalize:
    """A scale for a diverging colour map that reaches this quantile of the magnitudes."""
    magnitudes = np.abs(values[np.isfinite(values) & (values != 0)])
    limit = float(np.quantile(magnitudes, quantile)) if len(magnitudes) else 1.0
    return Normalize(-limit, limit)
