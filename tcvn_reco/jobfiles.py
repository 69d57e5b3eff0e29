"""Where job files are found: as in art, and then among those installed with this package."""

from __future__ import annotations

import os
from pathlib import Path

from tcvn_reco import fhicl

INSTALLED_JOBS = Path(__file__).with_name("fcl_like_configs")


def search_path() -> list[str]:
    """The folders of FHICL_FILE_PATH, or the working directory, and the installed jobs last."""
    return [*fhicl.default_search_path(), str(INSTALLED_JOBS)]


def load_job(path: str | os.PathLike[str]) -> fhicl.Table:
    """Read a job file, looked for as given and then along `search_path()`."""
    return fhicl.load(path, search_path())
