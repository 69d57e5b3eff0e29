"""FHiCL, the configuration language of art, as fhicl-cpp 4.19 reads it."""

from __future__ import annotations

import os

from tcvn_reco.fhicl.document import evaluate
from tcvn_reco.fhicl.errors import Error, Location
from tcvn_reco.fhicl.includes import Includer, Piece, SearchPath, default_search_path
from tcvn_reco.fhicl.passages import passages
from tcvn_reco.fhicl.table import Table, freeze
from tcvn_reco.fhicl.writer import dumps, to_json

__all__ = [
    "Error",
    "Location",
    "Table",
    "default_search_path",
    "dumps",
    "load",
    "loads",
    "to_json",
]


def load(path: str | os.PathLike[str], search_path: SearchPath | None = None) -> Table:
    """Read a FHiCL file, looked for as given and then along `search_path`.

    Included files are looked for along `search_path` only. It defaults to FHICL_FILE_PATH,
    or to the working directory where that is unset.
    """
    includer = Includer(search_path)
    return _resolve(includer.expand_file(os.fspath(path)), includer.files)


def loads(text: str, search_path: SearchPath | None = None) -> Table:
    """Read FHiCL from a string. `search_path` is as for `load`."""
    includer = Includer(search_path)
    return _resolve(includer.expand_text(text), includer.files)


def _resolve(pieces: list[Piece], files: list[str]) -> Table:
    document = freeze(evaluate(passages(pieces)))
    document.files = tuple(dict.fromkeys(files))
    return document
