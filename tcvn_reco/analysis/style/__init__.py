"""One look for every picture: fonts, a colour and a name for each class, and saving.

    @styled
    def draw(losses):
        figure, grid = panels(1, 2, size=(4, 3), title="Losses")
        ...
        return figure

    save(draw(losses), "losses.png")

`panels` is in `style.layout`. Nothing here changes matplotlib's global settings or opens a window.
"""

from __future__ import annotations

import io
import os
import zlib
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

import matplotlib as mpl
import mplhep
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure
from matplotlib.rcsetup import cycler
from PIL import Image

from tcvn_reco.errors import InputError
from tcvn_reco.storage.atomic import replacing

Drawing = TypeVar("Drawing", bound=Callable[..., Any])

DIVERGING = "RdBu_r"
SEQUENTIAL = "viridis"
INK, FAINT = "#222222", "#c8c8c8"

SERIES = (
    *("#332288", "#CC6677", "#44AA99", "#DDCC77", "#882255"),
    *("#88CCEE", "#999933", "#AA4499", "#117733", "#000000"),
)
"""For things that are not classes, such as a slice's prongs: Paul Tol's muted colours."""

DASHES = ("-", "--", ":", "-.", (0, (6, 1, 1, 1, 1, 1)), (0, (8, 4)))
"""For models, since colour is taken by the classes."""

MARKERS = "osD^vP"

# Okabe and Ito's colours. An interaction has the colour of the particle that gives it away.
_CLASSES = {
    "numu": ("νμ CC", r"$\nu_\mu$ CC", "#0072B2"),
    "nue": ("νe CC", r"$\nu_e$ CC", "#D55E00"),
    "nc": ("NC", "NC", "#009E73"),
    "cosmic": ("cosmic", "cosmic", "#666666"),
    "other": ("other", "other", "#56B4E9"),
    "electron": ("e", "e", "#D55E00"),
    "muon": ("μ", "μ", "#0072B2"),
    "proton": ("p", "p", "#E69F00"),
    "photon": ("γ", "γ", "#009E73"),
    "pion": ("π±", "π±", "#CC79A7"),
    "photon_neutron": ("γ from n", r"$\gamma_n$", "#009E73"),
    "photon_pi0": ("γ from π0", r"$\gamma_{\pi^0}$", "#009E73"),
    "photon_other": ("other γ", r"$\gamma_{other}$", "#009E73"),
}
_CLASSES |= {
    f"{flavour}_{mode}": (f"{text} {name}", f"{formula} {name}", shade)
    for flavour, (text, formula, shade) in list(_CLASSES.items())[:2]
    for mode, name in {"qe": "QE", "res": "Res", "dis": "DIS", "other": "other"}.items()
}

_SETTINGS: Any = {
    **mplhep.style.ROOT,
    "font.family": "DejaVu Sans",
    "font.size": 11,
    "mathtext.fontset": "dejavusans",
    "mathtext.default": "regular",
    "text.hinting": "none",
    "text.usetex": False,
    "text.parse_math": True,
    "axes.labelsize": 11,
    "axes.titlesize": 11.5,
    "axes.titley": 1.0,  # or each drawing measures the axes to place it
    "axes.linewidth": 0.9,
    "axes.unicode_minus": True,
    "xaxis.labellocation": "center",
    "yaxis.labellocation": "center",
    "axes.prop_cycle": cycler(color=SERIES),
    "figure.titlesize": 13,
    "figure.labelsize": 11,
    "legend.fontsize": 10,
    "legend.handlelength": 2,
    "lines.linewidth": 1.7,
    "figure.dpi": 120,
    "savefig.dpi": 120,
    "savefig.bbox": None,
    "xtick.minor.visible": False,  # ticks take most of the time that drawing takes
    "ytick.minor.visible": False,
    "xtick.major.pad": 5,
    "xtick.minor.pad": 5,
    "pdf.fonttype": 42,
    **{
        f"{axis}tick.{key}": value
        for axis in "xy"
        for key, value in {"labelsize": 10, "major.size": 5, "minor.size": 2.5}.items()
    },
}

_FORMATS = ("png", "pdf", "svg")


def styled(function: Drawing) -> Drawing:
    """Decorates a function that draws or saves."""
    return mpl.rc_context(_SETTINGS)(function)


class Picture(Figure):
    """A figure that a notebook shows without pyplot."""

    @styled
    def _repr_png_(self) -> bytes:
        canvas, buffer = FigureCanvasAgg(self), io.BytesIO()
        canvas.draw()
        image = Image.frombuffer("RGBA", canvas.get_width_height(), canvas.buffer_rgba())
        # Flat colours need no better compression than this, which takes a third of the time.
        image.convert("RGB").save(buffer, "png", compress_level=1, dpi=(self.dpi, self.dpi))
        return buffer.getvalue()


def picture_format(path: str | os.PathLike[str]) -> str:
    kind = Path(path).suffix.lower().removeprefix(".")
    if kind not in _FORMATS:
        raise InputError(f"{path}: a picture's name must end in .png, .pdf or .svg")
    return kind


def save(figure: Figure, path: str | os.PathLike[str]) -> None:
    """Write PNG, PDF or SVG, as the name says. A failure leaves an earlier file whole."""
    kind = picture_format(path)
    with replacing(path) as temporary:
        write(figure, temporary, kind)


@styled
def write(figure: Figure, path: Path, kind: str) -> None:
    """Write a picture straight to a new file, in the format `kind`."""
    if kind == "png" and isinstance(figure, Picture):
        path.write_bytes(figure._repr_png_())
    else:
        figure.savefig(path, format=kind)


def class_name(name: str) -> str:
    """For pages and terminals."""
    return _CLASSES[name][0] if name in _CLASSES else name


def class_label(name: str) -> str:
    """For pictures."""
    return _CLASSES[name][1] if name in _CLASSES else literal(name)


def class_colour(name: str) -> str:
    return _CLASSES[name][2] if name in _CLASSES else SERIES[zlib.crc32(name.encode()) % 10]


def literal(text: object) -> str:
    """A user's text for a picture. `$` would start a formula, and a file name may not be UTF-8."""
    return str(text).encode(errors="replace").decode().replace("$", r"\$")
