"""Share this machine's GPUs among its workers."""

from __future__ import annotations

import os
from typing import Any

from distributed import WorkerPlugin

_VISIBLE = "CUDA_VISIBLE_DEVICES"


class OneGpuEach(WorkerPlugin):
    """Shows each worker one GPU, in turn, so that "cuda" means another for each.

    Args:
        count: The number of GPUs that this process sees.
    """

    def __init__(self, count: int) -> None:
        visible = os.environ.get(_VISIBLE)
        self._gpus = visible.split(",")[:count] if visible else list(map(str, range(count)))

    def setup(self, worker: Any) -> None:
        # A local cluster numbers its workers, and one that is restarted keeps its number.
        os.environ[_VISIBLE] = self._gpus[int(worker.name) % len(self._gpus)].strip()
