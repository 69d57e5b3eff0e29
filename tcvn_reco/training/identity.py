"""What makes two jobs the same, so that one may go on with the other's checkpoint or study."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from tcvn_reco.errors import Error
from tcvn_reco.parameters import validate
from tcvn_reco.training.config import Training

_DEMO_OF_VERSION_1 = "f01cbe4dfb248ab6dfe27d474c8138ab2a7f6163c6b8e389d965163f48264520"


def require_same(
    old: Mapping[str, Any], new: Mapping[str, Any], folder: Path, version: int
) -> None:
    """Raise `Error`, naming each difference, unless the identities agree.

    Args:
        old: The stored identity: a recipe, with checksums. A parameter that it lacks is newer than
            it, and has its default.
        new: This job's.
        folder: Where `old` was found.
        version: The format in which the stored work began.
    """
    recipe = {name: value for name, value in old.items() if name in Training.model_fields}
    old = {**old, **validate(Training, recipe).recipe()}
    if version == 1 and old["checksum"]["start"] == _DEMO_OF_VERSION_1 and new["checksum"]["start"]:
        # "demo" now names other weights for the same layers.
        old["checksum"] = {**old["checksum"], "start": new["checksum"]["start"]}
    if changes := "; ".join(_differences(old, new)):
        own = folder / "job.fcl"
        resume = f", or resume that job with -c {own}" if own.exists() else ""
        raise Error(
            f"{folder} holds the work of another job ({changes}); choose another folder{resume}"
        )


def _differences(old: Any, new: Any, name: str = "") -> Iterator[str]:
    if isinstance(old, Mapping) and isinstance(new, Mapping):
        for key in {**old, **new}:
            yield from _differences(old.get(key), new.get(key), f"{name}.{key}".lstrip("."))
    elif old != new:
        yield f"{name} was {old}, and is now {new}"
