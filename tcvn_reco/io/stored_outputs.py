"""Which models' outputs a scored file holds."""

from __future__ import annotations

from collections.abc import Collection, Mapping
from typing import Any

from tcvn_reco.classes import DUNE_EVENT, DUNE_PRONG, NOVA_EVENT, NOVA_PRONG, Classes
from tcvn_reco.scoring.outputs import STANDARD, OutputSpec

Outputs = tuple[OutputSpec, ...]

_KNOWN = {"event": (NOVA_EVENT, DUNE_EVENT), "prong": (NOVA_PRONG, DUNE_PRONG)}


def stored_outputs(
    provenance: Mapping[str, Any] | None, columns: Collection[str]
) -> dict[str, Outputs]:
    """The outputs of each label whose status, and some of whose scores, a file still holds.

    Args:
        provenance: The file's record, which declares them.
        columns: The names of its columns. Where there is no record, as in a skim made with other
            tools, only NOvA's and DUNE's class lists are recognised.
    """
    record = provenance or {}
    declared = {
        label: _of_version_1(module["products"])
        for process in record.get("history", ())
        for label, module in process["modules"].items()
        if "model_sha256" in module and label not in record.get("outputs", {})
    }
    for label, outputs in record.get("outputs", {}).items():
        declared[label] = tuple(map(OutputSpec.read, outputs))
    found = {}
    for label in (name.removesuffix("_status") for name in columns if name.endswith("_status")):
        fields = {name.removeprefix(f"{label}_") for name in columns if name.startswith(label)}
        outputs = declared.get(label) or _recognised(fields)
        if any(
            "prong_" * spec.per_prong + name in fields for spec in outputs for name in spec.fields
        ):
            found[label] = outputs
    return found


def _of_version_1(products: Mapping[str, list[str]]) -> Outputs:
    """Version 1 lists only the fields: `NAMEid` for each coarse class, then the fine ones."""
    outputs = []
    for name, fields in zip(STANDARD, (products[""], products["prong"]), strict=True):
        fine = [field.removeprefix("fine_") for field in fields if field.startswith("fine_")]
        coarse = [field.removesuffix("id") for field in fields[: fields.index(f"fine_{fine[0]}")]]
        outputs.append(_output(name, coarse, fine))
    return tuple(outputs)


def _recognised(fields: Collection[str]) -> Outputs:
    outputs = []
    for name, prefix in zip(STANDARD, ("", "prong_"), strict=True):
        stem = f"{prefix}fine_"
        fine = [field.removeprefix(stem) for field in fields if field.startswith(stem)]
        held = [sum(f"{prefix}{c}id" in fields for c in known.coarse) for known in _KNOWN[name]]
        if any(held):
            outputs.append(_output(name, _KNOWN[name][held.index(max(held))].coarse, fine))
    return tuple(outputs) if outputs and outputs[0].name == "event" else ()


def _output(name: str, coarse: Collection[str], fine: Collection[str]) -> OutputSpec:
    """Nothing says how other fine classes than the known ones reduce, so those are left out."""
    known = (
        each for each in _KNOWN[name] if ({*each.coarse}, {*each.fine}) == ({*coarse}, {*fine})
    )
    return OutputSpec(name, STANDARD[name], next(known, Classes.flat(tuple(coarse))))  # type: ignore[arg-type]
