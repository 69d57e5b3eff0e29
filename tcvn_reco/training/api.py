"""`tcvn train` from Python."""

from __future__ import annotations

import json
import os
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import Any

from tcvn_reco import fhicl, jobfiles
from tcvn_reco.errors import Error, require_extra
from tcvn_reco.parameters import validate
from tcvn_reco.training.config import Training

PathName = str | os.PathLike[str]
Files = PathName | Iterable[PathName]

# The command line's options, and the parameters of the job that they replace.
_PARAMETERS = {
    "files": "data.train",
    "validation": "data.validation",
    "test": "data.test",
    "start": "model.start",
    "passes": "schedule.passes",
    "seed": "seed",
    "trials": "search.trials",
    "device": "machine.device",
    "devices": "machine.devices",
    "nodes": "machine.nodes",
    "precision": "machine.precision",
    "nthreads": "machine.threads",
}


def announce(text: str) -> None:
    """`print` keeps clear of the progress bar, and a batch job's log needs the flush."""
    print(text, flush=True)


def train(
    files: Files,
    output: PathName,
    *,
    config: PathName = "tcvn_train.fcl",
    settings: Mapping[str, Any] | Iterable[str] = (),
    say: Callable[[str], Any] = announce,
    **options: Any,
) -> dict[str, Any]:
    """Train a model as `tcvn train` does, or resume the run in `output`.

    Args:
        files: Training files or patterns; empty if the job names them.
        output: The run's folder. The model is `model.safetensors` in it.
        config: The job file.
        settings: Changes to the job: values by dotted name, as in `{"loss.gamma": 2}`, or the FHiCL
            statements that `--set` takes.
        say: Is given each line of progress.
        **options: The command's `validation`, `test`, `start`, `passes`, `seed`, `device`,
            `devices`, `nodes`, `precision` and `nthreads`.

    Returns:
        The contents of `summary.json`.
    """
    job = checked_job(read_job(config, settings, files=files, **options))

    from tcvn_reco.training.cluster import starts_processes
    from tcvn_reco.training.run import SUMMARY, run_job

    if not starts_processes(job.machine):
        return run_job(job, Path(output), say)
    # Further processes repeat the first one's command line, which must not be the caller's.
    with tempfile.TemporaryDirectory() as scratch:
        path = Path(scratch, "job.fcl")
        path.write_text(fhicl.dumps(job.model_dump(mode="json")), "utf-8")
        _run_command(["train", "-c", os.fspath(path), "-o", os.fspath(output)], say)
    return json.loads(Path(output, SUMMARY).read_text("utf-8"))


def read_job(
    config: PathName, settings: Mapping[str, Any] | Iterable[str] = (), **options: Any
) -> dict[str, Any]:
    """A job's table, changed by `settings` and then by the `options` that are given."""
    if unknown := options.keys() - _PARAMETERS.keys():
        raise TypeError(f"unknown option {min(unknown)}; known: {', '.join(_PARAMETERS)}")
    values = dict(settings) if isinstance(settings, Mapping) else {}
    statements = () if values else [settings] if isinstance(settings, str) else settings
    for name, value in options.items():
        if name in ("files", "validation", "test") and value is not None:
            paths = [value] if isinstance(value, str | os.PathLike) else value
            value = list(paths) or None
        if value is not None:
            values[_PARAMETERS[name]] = value
    table = jobfiles.read_job(config, statements).to_dict()
    jobfiles.assign(table, {name: _paths_as_text(value) for name, value in values.items()})
    return table


def _paths_as_text(value: Any) -> Any:
    if isinstance(value, list | tuple):
        return [*map(_paths_as_text, value)]
    return os.fspath(value) if isinstance(value, os.PathLike) else value


def checked_job(table: Mapping[str, Any]) -> Training:
    """The job in a table, if it is sound and the extra is installed. A `search` is ignored."""
    require_extra("train", "lightning", "matplotlib")
    return validate(Training, {name: value for name, value in table.items() if name != "search"})


def _run_command(arguments: list[str], say: Callable[[str], Any]) -> None:
    command, line = [sys.executable, "-m", "tcvn_reco", *arguments], ""
    with subprocess.Popen(
        command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, encoding="utf-8"
    ) as process:
        for line in process.stdout or ():
            say(line.rstrip("\n"))
    if process.returncode:
        raise Error(f"tcvn train ended with status {process.returncode}: {line.strip()}")
