"""Feed files to a Dask cluster, and see that those of a dead worker are done again."""

from __future__ import annotations

import asyncio
import uuid
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import CancelledError
from pathlib import Path
from queue import Empty, SimpleQueue

from distributed import Client, Future, KilledWorker

from tcvn_reco.errors import Error
from tcvn_reco.framework import Report
from tcvn_reco.production.task import Result, Task
from tcvn_reco.storage.urls import Url

_PATIENCE_SECONDS = 0.2
_SECONDS_TO_FETCH = 3
_KILLED = "every worker that tried it died; it may need more memory or time than a worker has"


def dispatch(
    client: Client, task: Task, inputs: Sequence[Path | Url], while_waiting: Callable[[], None]
) -> Iterator[Result]:
    """The result of each input, as it comes."""
    # Dask itself redoes a dead worker's tasks, but gives up on any that has seen several deaths,
    # even if it only queued behind the culprit. On its own, a file can be blamed fairly.
    suspects = []
    for input_, outcome in _outcomes(client, task, inputs, while_waiting):
        if isinstance(outcome, KilledWorker):
            suspects.append(input_)
        else:
            yield _result(input_, outcome)
    for suspect in suspects:
        for input_, outcome in _outcomes(client, task, [suspect], while_waiting):
            yield _result(input_, outcome)


def _outcomes(
    client: Client, task: Task, inputs: Sequence[Path | Url], while_waiting: Callable[[], None]
) -> Iterator[tuple[Path | Url, Result | BaseException]]:
    finished: SimpleQueue[Future] = SimpleQueue()
    futures = client.map(task, inputs, key=f"tcvn-{uuid.uuid4().hex}", pure=False)
    waiting = dict(zip(futures, inputs, strict=True))
    del futures  # a future that is kept would be computed again when its worker dies
    for future in waiting:
        future.add_done_callback(finished.put)
    try:
        while waiting:
            try:
                future = finished.get(timeout=_PATIENCE_SECONDS)
            except Empty:
                while_waiting()
                continue
            if (outcome := _outcome(future)) is None:
                finished.put(future)
                while_waiting()
                continue
            future.release()
            yield waiting.pop(future), outcome
    finally:
        if waiting and client.status == "running":
            client.cancel(list(waiting))


def _outcome(future: Future) -> Result | BaseException | None:
    """None if the result went down with its worker, and must wait for another."""
    try:
        return future.result(timeout=_SECONDS_TO_FETCH)
    except asyncio.TimeoutError:
        return None
    except CancelledError as error:
        raise Error(
            "the Dask scheduler has gone, or has cancelled the work; --resume will skip the "
            "outputs that are finished"
        ) from error
    except Exception as error:
        return error


def _result(input_: Path | Url, outcome: Result | BaseException) -> Result:
    if isinstance(outcome, Result):
        return outcome
    if isinstance(outcome, KilledWorker):
        return Result(input_, Report(), _KILLED)
    return Result(input_, Report(), f"{type(outcome).__name__}: {outcome}")
