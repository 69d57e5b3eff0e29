"""`tcvn info`: what a model or an event file is, how it was made, and how to describe it."""

from __future__ import annotations

import json
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import asdict
from typing import TYPE_CHECKING, Any

import click

from tcvn_reco.cli._inputs import input_options
from tcvn_reco.errors import InputError

if TYPE_CHECKING:
    from tcvn_reco.io import Reader
    from tcvn_reco.io.description import Description

_MOST_INPUTS = 10


@click.command("info")
@click.argument("files", nargs=-1)
@click.option("--json", "as_json", is_flag=True, help="Print everything, a line of JSON a file.")
@click.option("--config", is_flag=True, help="Print just the job that wrote a file, as FHiCL.")
@input_options()
def command(files: tuple[str, ...], as_json: bool, config: bool, description: Description) -> None:
    """Describe event files and models, or with no file, this installation.

    For a file whose branches have other names than ours, it suggests a description.
    """
    from tcvn_reco.build_info import build_info

    for facts in (_describe(name, description) for name in files) if files else [build_info()]:
        if config:
            click.echo(_configuration(facts), nl=False)
        elif as_json:
            click.echo(json.dumps(facts, default=str))
        else:
            advice = facts.pop("advice", None)
            click.echo("\n".join(_outline(_abridged(_with_readable_outputs(facts)))))
            if advice:
                click.echo(f"\n{advice}")


def _describe(name: str, description: Description) -> dict[str, Any]:
    from tcvn_reco import io
    from tcvn_reco.io.renaming import SeveralTrees
    from tcvn_reco.modelfile import is_model_file, read_info
    from tcvn_reco.scoring.script_file import ScriptFile, is_script_file
    from tcvn_reco.storage.urls import locate

    if name == "demo" or name.endswith(".safetensors") or is_model_file(name):
        return asdict(read_info(name))
    if is_script_file(name):
        metadata = ScriptFile.read(name).metadata
        foreign = {"format": "TorchScript, not from tcvn export; run it with --preset"}
        return {"path": name} | (metadata or foreign)
    facts: dict[str, Any] = {"path": str(locate(name))}
    record = io.read_provenance(name)
    try:
        with description.open(name) as reader:
            facts |= _contents(reader)
    except io.ReadError as error:
        if isinstance(error.__cause__, SeveralTrees):
            facts |= _likeliest_tree(name, description, error.__cause__.trees)
        elif record is None or description.model_fields_set:  # else it is a file of histograms
            raise
    return facts | (record or {"history": "none: tcvn did not write this file"}) | facts


def _contents(reader: Reader) -> dict[str, Any]:
    from tcvn_reco.io import names, suggestions

    whole = getattr(reader, "whole", None)
    facts = {
        "format": reader.format,
        "tree": getattr(whole or reader, "tree_name", None),
        "entries": whole and len(whole),
        "slices": len(reader),
        "scores": reader.score_labels,
        "exposure": reader.exposure(),
        "description": reader.description,
    }
    if reader.obstacle and not reader.score_labels:
        facts["advice"] = f"It cannot be scored as it is: {reader.obstacle}"
    elif reader.has_hits and set(suggestions.suggest(reader)) - {*names.KEYS, "nprong"}:
        facts["advice"] = f"More of its branches look useful. {suggestions.advice(reader, ())}"
    return facts


def _likeliest_tree(name: str, description: Description, trees: list[str]) -> dict[str, Any]:
    from tcvn_reco import io
    from tcvn_reco.io import names, suggestions

    found = []
    for tree in trees:
        with suppress(io.ReadError), description.model_copy(update={"tree": tree}).open(name) as it:
            fit = len(suggestions.suggest(it)) + sum(ours in it for ours in names.OURS)
            found.append((fit, _contents(it)))
    best = max(found, key=lambda each: each[0], default=(0, {}))[1]
    advice = "Name the tree with --tree, or with source.tree in a job file."
    return {"trees": trees, "advice": advice} | best | {"description": {}}


def _configuration(facts: Mapping[str, Any]) -> str:
    from tcvn_reco import fhicl

    if not isinstance(facts.get("history"), list):
        raise InputError("--config needs a file that tcvn run wrote")
    return fhicl.dumps(facts["history"][-1]["configuration"])


def _with_readable_outputs(facts: Mapping[str, Any]) -> Mapping[str, Any]:
    """A model lists its outputs, and a scored file has such a list for each label."""
    if "declaration" in facts:  # of an export
        return {**facts, "declaration": _with_readable_outputs(facts["declaration"])}
    outputs = facts.get("outputs")
    if isinstance(outputs, Mapping):
        return {**facts, "outputs": {label: _outputs(each) for label, each in outputs.items()}}
    return {**facts, "outputs": _outputs(outputs)} if outputs else facts


def _outputs(outputs: list[Mapping[str, Any]]) -> dict[str, Any]:
    shown = {}
    for output in outputs:
        classes, prior = output["classes"] or {}, output["prior"] or {}
        shown[f"{output['name']}, for each {output['per']}"] = {
            "classes": classes.get("coarse"),
            "fine classes": None
            if classes.get("fine") == classes.get("coarse")
            else classes["fine"],
            "prior": [f"{name} {share:.3g}" for name, share in prior.items()],
            **{key: output[key] for key in ("number", "truth", "where")},
        }
    return shown


def _abridged(facts: Mapping[str, Any]) -> Mapping[str, Any]:
    from tcvn_reco.storage.lineage import counted_twice

    if not isinstance(facts.get("history"), list):
        return facts
    history = {
        f"process {number}, {process['name']}": {
            "stopped early": process["stopped"],
            "versions": ", ".join(map(" ".join, process["versions"].items())),
            "inputs": _inputs(process["inputs"]),
            "modules": {
                label: {k: v for k, v in module.items() if k not in ("products", "outputs")}
                for label, module in process["modules"].items()
            },
            "configuration": process["configuration"] | {"source": _source(process)},
        }
        for number, process in enumerate(facts["history"], start=1)
    }
    state = {
        "complete": "yes" if facts["complete"] else "NO: this is a partial output",
        "exposure counted TWICE, from": counted_twice(facts),
    }
    rest = {key: value for key, value in facts.items() if key not in ("history", "labels")}
    return rest | state | history


def _source(process: Mapping[str, Any]) -> dict[str, Any]:
    return process["configuration"]["source"] | {"fileNames": None}  # they are under "inputs"


def _inputs(inputs: list[dict[str, Any]]) -> dict[str, str]:
    shown = {
        each["path"]: f"{each['read']} of {each['records']} slices read"
        + (f", {each['skipped']} skipped after an exception" if each.get("skipped") else "")
        for each in inputs[:_MOST_INPUTS]
    }
    more = len(inputs) - _MOST_INPUTS
    return shown | ({"and": f"{more} more"} if more > 0 else {})


def _outline(facts: Mapping[str, Any], indent: str = "") -> Iterator[str]:
    for key, value in facts.items():
        if value is None or value in ([], (), {}, ""):
            continue
        if isinstance(value, Mapping):
            yield f"{indent}{key}:"
            yield from _outline(value, indent + "  ")
        else:
            text = ", ".join(map(str, value)) if isinstance(value, list | tuple) else value
            yield f"{indent}{key}: {text}"
