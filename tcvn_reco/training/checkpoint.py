"""A run's checkpoint: safetensors with JSON in its header, and a checksum over both."""

from __future__ import annotations

import hashlib
import json
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import safetensors.torch
import torch
from torch import Tensor

from tcvn_reco.errors import Error, require_known_version
from tcvn_reco.storage.atomic import replacing
from tcvn_reco.training import checkpoint_v1

FORMAT_VERSION = 2
CHECKPOINT = "checkpoint.safetensors"
NAMES = CHECKPOINT, checkpoint_v1.NAME
_TENSOR_FIELDS = "weights", "average", "best_weights", "optimizer"

Row = dict[str, float]


@dataclass
class Checkpoint:
    """All that an unbroken run would know at this step."""

    identity: dict[str, Any] = field(default_factory=dict)
    """The recipe, and checksums of the data. Only the same job may resume."""
    begun_in_version: int = FORMAT_VERSION
    """A run that began in version 1 keeps its rules: pixels are counts, and outputs are two."""
    step: int = 0
    weights: dict[str, Tensor] = field(default_factory=dict)
    average: dict[str, Tensor] = field(default_factory=dict)
    best_weights: dict[str, Tensor] = field(default_factory=dict)
    optimizer: dict[str, Tensor] = field(default_factory=dict)
    """As `flatten_state` gives it."""
    scaler: dict[str, Any] = field(default_factory=dict)
    best: Row = field(default_factory=dict)
    passes: list[Row] = field(default_factory=list)
    steps: list[Row] = field(default_factory=list)
    unlogged: list[Row] = field(default_factory=list)
    cpu_seconds: float = 0.0

    def save(self, folder: Path) -> None:
        """Replace the folder's checkpoint in one step."""
        fields = dict(vars(self))
        tensors = {
            f"{group}/{name}": tensor.detach().cpu().contiguous()
            for group in _TENSOR_FIELDS
            for name, tensor in fields.pop(group).items()
        }
        text = json.dumps({"format_version": FORMAT_VERSION, **fields})
        contents = safetensors.torch.save(tensors, {"run": text, "sha256": _sha256(text, tensors)})
        try:
            with replacing(folder / CHECKPOINT) as temporary:
                temporary.write_bytes(contents)
        except OSError as error:
            raise Error(
                f"cannot write {folder / CHECKPOINT}: {error.strerror}; once that is mended, the "
                "same command resumes from the last checkpoint"
            ) from error
        (folder / checkpoint_v1.NAME).unlink(missing_ok=True)

    @classmethod
    def load(cls, folder: Path) -> Checkpoint | None:
        """The folder's checkpoint, of any version, if it has one."""
        path = next((folder / name for name in NAMES if (folder / name).exists()), None)
        if path is None:
            return None
        try:
            fields = _read(path) if path.name == CHECKPOINT else _migrate(checkpoint_v1.read(path))
            require_known_version(str(path), fields.pop("format_version"), FORMAT_VERSION, Error)
            return cls(**fields)
        except (Error, PermissionError):
            raise
        except Exception as error:  # foreign bytes raise a dozen kinds
            raise Error(
                f"{path} is damaged, or is not a checkpoint of tcvn train; nothing was changed. "
                "To go on from the folder's model, give it to --start, with another folder"
            ) from error


def flatten_state(state: Mapping[int, Mapping[str, Tensor]]) -> dict[str, Tensor]:
    """An optimizer's `state`, with keys such as `3/momentum`. Its settings come from the job."""
    return {f"{index}/{name}": value for index in state for name, value in state[index].items()}


def nest_state(flat: Mapping[str, Tensor]) -> dict[int, dict[str, Tensor]]:
    """The inverse of `flatten_state`."""
    state: dict[int, dict[str, Tensor]] = {}
    for key, value in flat.items():
        index, name = key.split("/")
        state.setdefault(int(index), {})[name] = value
    return state


def _read(path: Path) -> dict[str, Any]:
    with safetensors.safe_open(path, "pt") as file:
        header = file.metadata()
        tensors = {name: file.get_tensor(name).clone() for name in file.keys()}  # noqa: SIM118
    fields = json.loads(header["run"])
    if fields["format_version"] <= FORMAT_VERSION:
        if header["sha256"] != _sha256(header["run"], tensors):
            raise ValueError("the checksum differs")
        for key, tensor in tensors.items():
            group, _, name = key.partition("/")
            fields.setdefault(group, {})[name] = tensor
    return fields


def _migrate(fields: dict[str, Any]) -> dict[str, Any]:
    return fields | {
        "begun_in_version": 1,
        "optimizer": flatten_state(fields["optimizer"]["state"]),
    }


def _sha256(text: str, tensors: Mapping[str, Tensor]) -> str:
    digest = hashlib.sha256(text.encode())
    for name, tensor in sorted(tensors.items()):
        digest.update(f"{name} {tensor.dtype} {list(tensor.shape)}".encode())
        digest.update(tensor.reshape(-1).view(torch.uint8).numpy().data)
    return digest.hexdigest()
