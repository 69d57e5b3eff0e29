"""`tcvn info`: what a model file or an output is, and how it was made."""

from __future__ import annotations

import json
from collections.abc import Iterator, Mapping
from dataclasses import asdict
from typing import Any

import click

from tcvn_reco.errors import InputError

_MOST_INPUTS = 10


@click.command("info")
@click.argument("files", nargs=-1)
@click.option("--json", "as_json", is_flag=True, help="Print everything, a line of JSON a file.")
@click.option("--config", is_flag=True, help="Print just the job that wrote a file, as FHiCL.")
def command(files: tuple[str, ...], as_json: bool, config: bool) -> None:
    """Describe event files and models, or with no file, this installation."""
    from tcvn_reco.build_info import build_info

    for facts in map(_describe, files) if files else [build_info()]:
        if config:
            click.echo(_configuration(facts), nl=False)
        elif as_json:
            click.echo(json.dumps(facts, default=str))
        else:
            click.echo("\n".join(_outline(_abridged(facts))))


def _describe(name: str) -> dict[str, Any]:
    from tcvn_reco import io
    from tcvn_reco.modelfile import is_model_file, read_info

    if name == "demo" or name.endswith(".safetensors") or is_model_file(name):
        return asdict(read_info(name))
    if name.endswith((".torchscript", ".pt")):
        from tcvn_reco.export import read_metadata

        return {"path": name} | read_metadata(name)
    facts: dict[str, Any] = {"path": name}
    record = io.read_provenance(name)
    try:
        with io.open_reader(name) as reader:
            facts |= {"format": reader.format, "slices": len(reader), "scores": reader.score_labels}
    except io.ReadError:
        if record is None:  # else a file of histograms, or one whose tree must be named
            raise
    return facts | (record or {"history": "none: tcvn did not write this file"})


def _configuration(facts: Mapping[str, Any]) -> str:
    from tcvn_reco import fhicl

    if not isinstance(facts.get("history"), list):
        raise InputError("--config needs a file that tcvn run wrote")
    return fhicl.dumps(facts["history"][-1]["configuration"])


def _abridged(facts: Mapping[str, Any]) -> Mapping[str, Any]:
    if not isinstance(facts.get("history"), list):
        return facts
    history = {
        f"process {number}, {process['name']}": {
            "stopped early": process["stopped"],
            "versions": ", ".join(map(" ".join, process["versions"].items())),
            "inputs": _inputs(process["inputs"]),
            "modules": {
                label: {key: value for key, value in module.items() if key != "products"}
                for label, module in process["modules"].items()
            },
            "configuration": process["configuration"] | {"source": _source(process)},
        }
        for number, process in enumerate(facts["history"], start=1)
    }
    state = "yes" if facts["complete"] else "NO: this is a partial output"
    rest = {key: value for key, value in facts.items() if key not in ("history", "labels")}
    return rest | {"complete": state} | history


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
        if value is None or value in ([], {}):
            continue
        if isinstance(value, Mapping):
            yield f"{indent}{key}:"
            yield from _outline(value, indent + "  ")
        else:
            text = ", ".join(map(str, value)) if isinstance(value, list | tuple) else value
            yield f"{indent}{key}: {text}"
