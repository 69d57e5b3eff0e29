"""Refuse to merge files that would count the same data twice."""

from __future__ import annotations

import filecmp
from collections.abc import Hashable, Iterator, Mapping, Sequence
from typing import Any

from tcvn_reco.errors import Error
from tcvn_reco.storage.exposure import Exposed
from tcvn_reco.storage.stamps import Stamp, parts_of


def refuse_repeats(inputs: Sequence[Any], error: type[Error]) -> None:
    """Raise `error` if two inputs are one file, are copies, or hold the exposure of one parent.

    Args:
        inputs: The readers of one output.
        error: The class to raise. Its message names both files.
    """
    if len(inputs) < 2:
        return
    alike: dict[str, list[Any]] = {}
    origins: dict[Hashable, Any] = {}
    for input_ in inputs:
        stamp, has_exposure = Stamp.of(input_.path), _has_exposure(input_)
        others = alike.setdefault(stamp.digest or stamp.name, [])
        for other in others if has_exposure or len(input_) else ():
            # Two HDF5 files can be alike and yet point to different data.
            same_parts = _parts(other) == _parts(input_)
            if same_parts and (relation := _relation(Stamp.of(other.path), stamp)):
                raise error(
                    f"{other.path} and {input_.path} are {relation}, and merging them would count "
                    "its slices and exposure twice; give it once"
                )
        others.append(input_)
        if not has_exposure:
            continue
        for parent in _parents(input_.provenance):
            for identity in _identities(parent):
                if (other := origins.setdefault(identity, input_)) is not input_:
                    raise _shared(other, input_, parent["path"], error)
    # A file may also be merged with one that was made from it.
    for input_ in inputs if origins else ():
        stamp = Stamp.of(input_.path)
        for identity in _identities(stamp.to_json() | {"digest": stamp.digest}):
            if origins.get(identity, input_) is not input_ and _has_exposure(input_):
                raise _shared(origins[identity], input_, str(input_.path), error)


def counted_twice(record: Mapping[str, Any] | None) -> str | None:
    """A parent that went into a file twice, as `hadd` allows; None if there is none."""
    seen: set[Hashable] = set()
    for parent in _parents(record):
        if not seen.isdisjoint(identities := set(_identities(parent))):
            return parent["path"]
        seen |= identities
    return None


def _shared(first: Any, second: Any, parent: str, error: type[Error]) -> Error:
    return error(
        f"{first.path} and {second.path} both hold the exposure of {parent}, and merging them "
        "would count it twice; select what you want of that file in one job"
    )


def _has_exposure(input_: Any) -> bool:
    return isinstance(input_, Exposed) and bool(input_.exposure())


def _parts(input_: Any) -> set[str | None]:
    return {Stamp.of(path).digest for path in parts_of(input_)}


def _relation(first: Stamp, second: Stamp) -> str | None:
    """How two files with one digest, or else one name, are the same; None if they differ."""
    if first.location is None or second.location is None:
        return "one file"
    if first.location.samefile(second.location):
        return "one file"
    return "copies of one file" if filecmp.cmp(first.location, second.location, False) else None


def _parents(record: Mapping[str, Any] | None) -> Iterator[Mapping[str, Any]]:
    """The recorded files whose exposure went into this one."""
    for process in (record or {}).get("history", ()):
        for each in process["inputs"]:
            if each.get("exposure_counted", 0 < each["read"] == each["records"]):
                yield each


def _identities(parent: Mapping[str, Any]) -> Iterator[Hashable]:
    yield parent["path"], parent.get("bytes"), parent.get("mtime_ns")
    if parent.get("digest"):
        yield parent["digest"]
