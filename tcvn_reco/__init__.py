"""Sparse TransformerCVN: event and prong scores for NOvA- and DUNE-like detectors."""

from __future__ import annotations

from importlib import import_module
from typing import TYPE_CHECKING, Any

from tcvn_reco.errors import Error

if TYPE_CHECKING:
    from tcvn_reco.maps import SliceBatch, SparseMaps
    from tcvn_reco.scoring.classifier import Classifier
    from tcvn_reco.scoring.scores import Scores

__version__ = "0.2.0"
__all__ = ["Classifier", "Error", "Scores", "SliceBatch", "SparseMaps"]

_HOME = {
    "Classifier": "scoring.classifier",
    "Scores": "scoring.scores",
    "SliceBatch": "maps",
    "SparseMaps": "maps",
}


def __getattr__(name: str) -> Any:
    # Imported on first use, so that `tcvn --help` and the FHiCL parser do not pay for numpy.
    if name not in _HOME:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_HOME[name]}"), name)
