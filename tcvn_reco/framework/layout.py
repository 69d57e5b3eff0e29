"""The layout of a job, read from its configuration: which modules run, on which paths."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from difflib import get_close_matches
from typing import Any, NamedTuple

from tcvn_reco.errors import Configuration, did_you_mean
from tcvn_reco.jobfiles import BadJobFile, table_at

TRIGGER_RESULTS = "TriggerResults"
HISTOGRAM_FILE = "TFileService"
DEFAULT_SOURCE = "RootInput"
HOMES = {
    "producer": "physics.producers",
    "filter": "physics.filters",
    "analyzer": "physics.analyzers",
    "output": "outputs",
}

_RESERVED = (TRIGGER_RESULTS, HISTOGRAM_FILE, "source")
_TOP_LEVEL = ("process_name", "source", "services", "physics", "outputs")
_NOT_PATHS = ("producers", "filters", "analyzers", "trigger_paths", "end_paths")
_TRIGGER_KINDS = ("producer", "filter")


class Step(NamedTuple):
    """A module on a path. A filter's `prefix` may be `!` (invert) or `-` (ignore)."""

    label: str
    prefix: str = ""


@dataclass(frozen=True)
class Entry:
    """A module as configured."""

    label: str
    kind: str
    table: Mapping[str, Any]

    @property
    def where(self) -> str:
        return f"{HOMES[self.kind]}.{self.label}" if self.kind in HOMES else self.label


class Layout:
    def __init__(self, config: Mapping[str, Any]) -> None:
        name = config.get("process_name")  # FHiCL reads a name of digits as a number
        self.process_name = _plain_name(str(name), "process name") if name is not None else "DUMMY"
        source = {"module_type": DEFAULT_SOURCE, **table_at(config, "source")}
        self.source = Entry("source", "source", source)
        self._configured = _modules(config)
        self.labels = list(self._configured)

        physics = table_at(config, "physics")
        self.paths = {
            name: self._path(name, labels)
            for name, labels in sorted(physics.items())
            if name not in _NOT_PATHS
        }
        self.trigger_paths = self._enabled(physics, "trigger_paths")
        self.end_paths = self._enabled(physics, "end_paths")

        enabled = (*self.trigger_paths.values(), *self.end_paths.values())
        self.modules = {
            step.label: self._configured[step.label] for path in enabled for step in path
        }
        """The modules on enabled paths, in path order, trigger paths first."""
        self.unused = [e for label, e in self._configured.items() if label not in self.modules]
        self.warnings = [f"{entry.where} is on no enabled path" for entry in self.unused]
        self.warnings += [self._stray(name) for name in config if name not in _TOP_LEVEL]

    def _path(self, name: str, labels: Any) -> list[Step]:
        if not _is_strings(labels):
            near = get_close_matches(name, _NOT_PATHS, n=1)
            hint = f'; did you mean "{near[0]}"?' if near else ""
            raise Configuration(f"physics.{name} must be a path, a sequence of labels{hint}")
        steps = [self._step(name, text.strip()) for text in labels]
        if len({self._triggers(step) for step in steps}) > 1:
            kinds = ", ".join(f"{s.label} ({self._configured[s.label].kind})" for s in steps)
            raise Configuration(
                f"physics.{name} mixes {kinds}; producers and filters go on one path, analyzers "
                "and outputs on another"
            )
        return steps

    def _step(self, path: str, text: str) -> Step:
        step = Step(text[1:].strip(), text[0]) if text.startswith(("!", "-")) else Step(text)
        if step.label not in self._configured:
            hint = did_you_mean(step.label, self._configured)
            raise Configuration(f'physics.{path}: no module is labelled "{step.label}"; {hint}')
        if step.prefix and self._configured[step.label].kind != "filter":
            raise Configuration(f'physics.{path}: "{text}": only a filter takes "{step.prefix}"')
        return step

    def _triggers(self, step: Step) -> bool:
        return self._configured[step.label].kind in _TRIGGER_KINDS

    def _enabled(self, physics: Mapping[str, Any], key: str) -> dict[str, list[Step]]:
        triggers, paths = key == "trigger_paths", self.paths
        fitting = {n: p for n, p in paths.items() if not p or self._triggers(p[0]) == triggers}
        chosen = physics.get(key, list(fitting))
        if not _is_strings(chosen):
            raise Configuration(f"physics.{key} must be a sequence of path names")
        # art's "3:name" fixes a path's number. Results are stored by name here, so none is needed.
        names = [name.partition(":")[2] if name[:1].isdigit() else name for name in chosen]
        for name in names:
            if name not in fitting:
                kind = key.removesuffix("s").replace("_", " ")
                hint = did_you_mean(name, fitting)
                raise Configuration(f'physics.{key}: there is no {kind} "{name}"; {hint}')
        return {name: fitting[name] for name in names if fitting[name]}

    def _stray(self, name: str) -> str:
        """A helper value at top level is legal in art; a misplaced setting must not pass as one."""
        meant = get_close_matches(name, _TOP_LEVEL, n=1, cutoff=0.8)
        meant += [entry.where for entry in self._configured.values() if entry.label == name]
        meant += [f"physics.{name}"] if name in _NOT_PATHS else []
        if meant:
            raise Configuration(f'"{name}" is no top-level setting; did you mean "{meant[0]}"?')
        return f'"{name}" at top level is no setting; a helper value belongs in a prolog'


def _modules(config: Mapping[str, Any]) -> dict[str, Entry]:
    entries: dict[str, Entry] = {}
    for kind, home in HOMES.items():
        for label, table in table_at(config, home).items():
            entry = Entry(_plain_name(label, "module label"), kind, table)
            if label in entries:
                raise Configuration(f"{entries[label].where} and {entry.where} share a label")
            if label in _RESERVED:
                raise BadJobFile(f'the label "{label}" is reserved')
            if not isinstance(table, Mapping) or table.get("module_type") is None:
                others = [other for other in table_at(config, home) if other != label]
                hint = "".join(
                    f'; did you mean "{n}"?' for n in get_close_matches(label, others, 1)
                )
                raise Configuration(f"{entry.where} must be a table with a module_type{hint}")
            entries[label] = entry
    return entries


def _plain_name(name: Any, what: str) -> str:
    if not (isinstance(name, str) and name.isascii() and name.isalnum()):
        raise BadJobFile(f'a {what} has only letters and digits, and no "_", unlike "{name}"')
    return name


def _is_strings(value: Any) -> bool:
    return isinstance(value, list | tuple) and all(isinstance(item, str) for item in value)
