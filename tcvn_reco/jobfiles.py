"""Find and read job files, and change their tables."""

from __future__ import annotations

import os
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from tcvn_reco import fhicl
from tcvn_reco.errors import Error

INSTALLED_JOBS = Path(__file__).with_name("fcl_like_configs")


class BadJobFile(Error):
    """The job file cannot be read, or has an illegal process name or label."""

    exit_code = 90


class BadLayout(Error):
    """The job file lacks the shape of a job."""

    exit_code = 91


def search_path() -> list[str]:
    """The folders of FHICL_FILE_PATH, or the working directory, and the installed jobs last."""
    return [*fhicl.default_search_path(), str(INSTALLED_JOBS)]


def load_job(path: str | os.PathLike[str]) -> fhicl.Table:
    """Read a FHiCL file, looked for as given and then along `search_path()`."""
    return fhicl.load(path, search_path())


def read_job(path: str | os.PathLike[str], statements: Iterable[str] = ()) -> fhicl.Table:
    """Read the job of a command.

    Args:
        path: The job file, as for `load_job`.
        statements: Lines of FHiCL that follow it, such as `source.chunkSize: 100`.

    Raises:
        BadJobFile: The file or a statement cannot be read.
    """
    try:
        job = load_job(path)
    except fhicl.Error as error:
        raise BadJobFile(str(error)) from error
    for statement in statements:
        try:
            changed = fhicl.loads(f"{fhicl.dumps(job)}{statement}\n", search_path())
        except fhicl.Error as error:
            hint = "" if ":" in statement else "; write NAME: VALUE"
            raise BadJobFile(f"--set {statement}: {error.cause}{hint}") from error
        changed.files = (*job.files, *changed.files)
        job = changed
    return job


def table_at(config: Mapping[str, Any], path: str) -> Mapping[str, Any]:
    """The table at a dotted path; empty if it is absent."""
    table = config
    for name in path.split("."):
        inner = table.get(name)
        table = {} if inner is None else inner
        if not isinstance(table, Mapping):
            raise BadLayout(f"{name} must be a table, but is {table!r}")
    return table


def table_in(config: dict[str, Any], path: str) -> dict[str, Any]:
    """Like `table_at`, for changing: an absent table is made."""
    table_at(config, path)
    for name in path.split("."):
        if config.get(name) is None:
            config[name] = {}
        config = config[name]
    return config


def assign(config: dict[str, Any], values: Mapping[str, Any]) -> None:
    """Set values by their dotted paths."""
    for path, value in values.items():
        parent, _, name = path.rpartition(".")
        (table_in(config, parent) if parent else config)[name] = value
