"""Apply options, from the command line or from Python, to a job's configuration."""

from __future__ import annotations

import os
import re
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

from tcvn_reco import fhicl
from tcvn_reco.errors import did_you_mean
from tcvn_reco.framework.errors import BadOptions, setting_up
from tcvn_reco.framework.file_names import refuse_clashes
from tcvn_reco.framework.layout import HOMES, Layout
from tcvn_reco.framework.plugins import Plugins
from tcvn_reco.jobfiles import assign, read_job, table_at, table_in
from tcvn_reco.storage import atomic
from tcvn_reco.storage.urls import Url

Name = str | os.PathLike[str]
Names = Name | Url | Sequence[Name | Url]

DEFAULT_OUTPUT = "RootOutput"


def configure(
    job: Name | Mapping[str, Any],
    *,
    inputs: Names = (),
    outputs: Names = (),
    no_output: bool = False,
    histogram_file: Name | None = None,
    model: Names = (),
    precision: Names = (),
    preset: Names = (),
    device: Names = (),
    max_records: int | None = None,
    skip_records: int | None = None,
    process_name: str | None = None,
    threads: int | None = None,
    plugins: Plugins | None = None,
) -> dict[str, Any]:
    """A new configuration: that of a job file or a mapping, with what the options change.

    An output, model, precision, preset or device may be written `label:VALUE`. The first two must
    be, if the job has several modules that take one.
    """
    config = _copied(job if isinstance(job, Mapping) else read_job(job))
    settings = {
        "process_name": process_name,
        "source.fileNames": _listed(inputs) or None,
        "source.maxEvents": max_records,
        "source.skipEvents": skip_records,
        "services.scheduler.num_threads": threads,
        "services.TFileService.fileName": histogram_file and os.fspath(histogram_file),
    }
    assign(config, {path: value for path, value in settings.items() if value is not None})

    if no_output and outputs:
        raise BadOptions("-o and --no-output exclude each other")
    if no_output:
        _remove_outputs(config)
    if outputs:
        _name_outputs(config, _listed(outputs))
    for_modules = {"model": model, "precision": precision, "preset": preset, "device": device}
    for name, values in for_modules.items():
        if values:
            tables = _tables_with(name, config, plugins or Plugins())
            _assign(f"--{name}", tables, name, _listed(values), to_all=name != "model")
    return config


def pruned(config: Mapping[str, Any]) -> dict[str, Any]:
    """A configuration without the modules and paths that would not run."""
    layout, result = Layout(config), _copied(config)
    for entry in layout.unused:
        del table_in(result, HOMES[entry.kind])[entry.label]
    physics, enabled = table_in(result, "physics"), layout.trigger_paths | layout.end_paths
    for name in set(layout.paths) - set(enabled):
        del physics[name]
    physics.update(trigger_paths=list(layout.trigger_paths), end_paths=list(layout.end_paths))
    return result | {"process_name": layout.process_name, "source": dict(layout.source.table)}


def write_configuration(config: Mapping[str, Any], path: Name, also_read: Iterable[Name]) -> None:
    """Write what would run as a job file. The name `-` is standard output."""
    text = fhicl.dumps(pruned(config))
    if path in ("-", "/dev/stdout"):
        print(text, end="")
        return
    # The input of `--debug-config in.root`, where a name was forgotten, is in no list.
    if Path(path).is_file() and b"\0" in _start_of(Path(path)):
        raise BadOptions(f"{path} is no text file, and the configuration would replace it")
    refuse_clashes(map(Path, also_read), [(Path(path), "configuration", None)])
    try:
        atomic.write_text(Path(path), text, "surrogateescape")
    except OSError as error:
        raise BadOptions(f"{path}: cannot write the configuration: {error.strerror}") from error


def read_file_list(path: Name) -> list[str]:
    """The names in a list of files: one a line, with `#` comments."""
    try:
        # A name may be any bytes, as `ls` gives them.
        with Path(path).open(encoding="utf-8-sig", errors="surrogateescape") as file:
            lines = list(file)
    except OSError as error:
        raise BadOptions(f"{path}: {error.strerror}") from error
    if any("\0" in line for line in lines):
        raise BadOptions(f"{path}: a list of files must be text, saved as UTF-8")
    names = (re.sub(r"(^|\s)#.*", "", line).strip() for line in lines)
    unquoted = [re.sub(r"""^(["'])(.*)\1$""", r"\2", name) for name in names if name]
    if not unquoted:
        raise BadOptions(f"{path}: the list names no file")
    return unquoted


def _start_of(path: Path) -> bytes:
    with path.open("rb") as file:
        return file.read(1024)


def _copied(value: Any) -> Any:
    if isinstance(value, Mapping):
        return {key: _copied(member) for key, member in value.items()}
    if isinstance(value, list | tuple):
        return [_copied(item) for item in value]
    return os.fspath(value) if isinstance(value, os.PathLike) else value


def _listed(names: Names) -> list[str]:
    several = [names] if isinstance(names, str | os.PathLike | Url) else names
    return [name.address if isinstance(name, Url) else os.fspath(name) for name in several]


def _remove_outputs(config: dict[str, Any]) -> None:
    labels, physics = list(table_at(config, "outputs")), table_in(config, "physics")
    for name in Layout(config).paths:
        physics[name] = [label for label in physics[name] if label not in labels]
    config.pop("outputs", None)


def _name_outputs(config: dict[str, Any], names: list[str]) -> None:
    layout = Layout(config)
    if not any(entry.kind == "output" for entry in layout.modules.values()):
        _add_output(config, layout)
    entries = Layout(config).modules.values()
    tables = {e.label: config["outputs"][e.label] for e in entries if e.kind == "output"}
    _assign("-o", tables, "fileName", names, to_all=False)


def _add_output(config: dict[str, Any], layout: Layout) -> None:
    """Put the job's unused outputs, or else a new one, on an end path of their own."""
    outputs, physics = table_in(config, "outputs"), table_in(config, "physics")
    if not outputs:
        outputs[_free_name("out", layout.labels)] = {"module_type": DEFAULT_OUTPUT}
    path = _free_name("output_path", physics)
    physics[path] = list(outputs)
    if "end_paths" in physics:
        physics["end_paths"].append(path)


def _free_name(name: str, taken: Iterable[str]) -> str:
    taken = set(taken)
    return next(free for n in range(len(taken) + 1) if (free := f"{name}{n or ''}") not in taken)


def _tables_with(parameter: str, config: dict[str, Any], plugins: Plugins) -> dict[str, Any]:
    tables = {}
    for label, entry in Layout(config).modules.items():
        with setting_up(entry.where):
            if parameter in plugins.find(entry.table["module_type"]).Config.model_fields:
                tables[label] = entry.table
    return tables


def _assign(
    option: str, tables: Mapping[str, Any], parameter: str, values: list[str], *, to_all: bool
) -> None:
    if not tables:
        raise BadOptions(f"{option} was given, but no module of the job takes it")
    assigned: set[str] = set()
    for text in values:
        label, colon, value = text.partition(":")
        if colon and label in tables:
            labels = [label]
        # In cuda:1, or in the name of a file that exists, a colon follows no label.
        elif colon and label.isalnum() and not (value.isdecimal() or Path(text).exists()):
            hint = did_you_mean(label, tables)
            raise BadOptions(f'{option} {text}: no module "{label}" takes {option}; {hint}')
        elif len(tables) > 1 and not to_all:
            choices = " ".join(f"{option} {label}:..." for label in tables)
            raise BadOptions(f"{option} {text}: the job has several; say which, as in {choices}")
        else:
            labels, value = list(tables), text
        if twice := assigned.intersection(labels):
            raise BadOptions(f'{option} is given twice for "{min(twice)}"')
        assigned.update(labels)
        if not value:
            raise BadOptions(f'{option} "{text}" gives no value')
        for label in labels:
            tables[label][parameter] = value
