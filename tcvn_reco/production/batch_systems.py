"""What differs between Slurm and HTCondor: how to ask for things, and how to watch the queue."""

from __future__ import annotations

import json
import re
import subprocess
from collections.abc import Collection
from pathlib import Path
from typing import Any, NamedTuple, Protocol

_SECONDS_TO_ANSWER = 120
_SLURM_ENDINGS = (
    "BOOT_FAIL CANCELLED COMPLETED DEADLINE FAILED NODE_FAIL OUT_OF_MEMORY PREEMPTED TIMEOUT"
)


class JobState(NamedTuple):
    """A job as its batch system sees it. `detail` is in that system's words, and may be empty."""

    ended: bool
    detail: str = ""


class BatchSystem(Protocol):
    """A batch system that dask-jobqueue can submit to."""

    def job_class(self) -> Any:
        """dask-jobqueue's class for one job."""

    def adapt(self, settings: dict[str, Any], gpu: bool) -> dict[str, Any]:
        """The arguments of that class, from settings that may hold a `walltime`."""

    def states(self, ids: Collection[str]) -> dict[str, JobState]:
        """The state of the jobs that are still listed.

        Raises:
            OSError, subprocess.SubprocessError: The batch system does not answer.
        """


class Slurm:
    def job_class(self) -> Any:
        from dask_jobqueue.slurm import SLURMJob

        return SLURMJob

    def adapt(self, settings: dict[str, Any], gpu: bool) -> dict[str, Any]:
        directives = list(settings["job_extra_directives"])
        skip = list(settings["job_directives_skip"])
        if gpu and not any(each.startswith(("--gres", "--gpus", "-G")) for each in directives):
            directives.append("--gres=gpu:1")
        if not settings["walltime"]:
            skip.append("#SBATCH -t ")
        if settings["log_directory"]:  # dask-jobqueue does not quote it
            pattern = Path(str(settings["log_directory"]).replace("%", "%%"), "%x-%j")
            skip += ["#SBATCH -o ", "#SBATCH -e "]
            directives[:0] = [f'-o "{pattern}.out"', f'-e "{pattern}.err"']
        return settings | {"job_extra_directives": directives, "job_directives_skip": skip}

    def states(self, ids: Collection[str]) -> dict[str, JobState]:
        # Asked for by number, a job that Slurm has forgotten would be an error.
        lines = _ask("squeue", "--me", "--noheader", "--states=all", "--format=%i %T %r")
        states = {}
        for line in lines.splitlines():
            id_, state, reason = line.split(maxsplit=2)
            if state in _SLURM_ENDINGS.split():
                states[id_] = JobState(True, state)
            else:
                waits = state == "PENDING" and reason != "None"
                states[id_] = JobState(False, reason if waits else "")
        return states


class HTCondor:
    _REMOVED, _COMPLETED, _HELD = 3, 4, 5

    def job_class(self) -> Any:
        from dask_jobqueue.htcondor import HTCondorJob

        return HTCondorJob

    def adapt(self, settings: dict[str, Any], gpu: bool) -> dict[str, Any]:
        directives = dict(settings["job_extra_directives"])
        if gpu and not any(name.lower().replace("_", "") == "requestgpus" for name in directives):
            directives["request_gpus"] = 1
        settings = settings | {"job_extra_directives": directives}
        if walltime := settings.pop("walltime", None):
            if not (parts := re.fullmatch(r"(\d+):(\d\d):(\d\d)", str(walltime))):
                raise ValueError(f'expected a walltime as HH:MM:SS, got "{walltime}"')
            seconds = 3600 * int(parts[1]) + 60 * int(parts[2]) + int(parts[3])
            late = f"JobStatus == 2 && time() - EnteredCurrentStatus > {seconds}"
            directives |= {"periodic_hold": late, "periodic_hold_reason": '"TIMEOUT"'}
        return settings

    def states(self, ids: Collection[str]) -> dict[str, JobState]:
        answer = _ask("condor_q", *ids, "-json", "-attributes", "ClusterId,JobStatus,HoldReason")
        return {
            # Nothing releases a held job, so it counts as ended.
            f"{job['ClusterId']}.0": JobState(
                job["JobStatus"] in (self._REMOVED, self._COMPLETED, self._HELD),
                job.get("HoldReason") or "",
            )
            for job in json.loads(answer.strip() or "[]")
        }


SYSTEMS: dict[str, BatchSystem] = {"htcondor": HTCondor(), "slurm": Slurm()}


def _ask(*command: str) -> str:
    return subprocess.run(
        command, capture_output=True, text=True, check=True, timeout=_SECONDS_TO_ANSWER
    ).stdout
