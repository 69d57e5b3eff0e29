"""Find a module's class by its `module_type`: built in, on the search path, or installed."""

from __future__ import annotations

import inspect
import os
import re
import sys
from collections.abc import Sequence
from functools import cache
from hashlib import sha256
from importlib import import_module
from importlib.util import module_from_spec, spec_from_file_location
from pathlib import Path
from typing import Any

from tcvn_reco.errors import Configuration, did_you_mean
from tcvn_reco.framework.errors import setting_up
from tcvn_reco.framework.module import Module
from tcvn_reco.parameters import Parameters

HOME = "tcvn_reco.modules"
"""The package whose `BUILT_IN` lists our own modules, and the entry-point group for others."""

SEARCH_PATH_VARIABLE = "TCVN_MODULE_PATH"
_SUFFIX = "_module.py"
_HASH = "__source_sha256__"


class Plugins:
    """Type `X` is a class of that name in `X_module.py`, in the first folder that has one."""

    def __init__(self, search_path: Sequence[str | os.PathLike[str]] | None = None) -> None:
        if search_path is None:
            search_path = os.environ.get(SEARCH_PATH_VARIABLE, ".").split(os.pathsep)
        self.search_path = [Path(folder).expanduser().absolute() for folder in search_path]

    def names(self) -> list[str]:
        files = (file for folder in self.search_path for file in folder.glob(f"*{_SUFFIX}"))
        own = filter(None, map(_type_defined_in, files))
        return sorted({*_built_in(), *own, *_installed()})

    def find(self, module_type: Any) -> type[Module]:
        """The class with this name. A class stands for itself."""
        found = self._load(module_type) if isinstance(module_type, str) else module_type
        if not (isinstance(found, type) and issubclass(found, Module) and hasattr(found, "kind")):
            raise Configuration(
                f"module_type {module_type} is no Producer, Filter, Analyzer, Output or Source"
            )
        return found

    def _load(self, name: str) -> Any:
        files = [folder / f"{name}{_SUFFIX}" for folder in self.search_path if name.isidentifier()]
        file = next(filter(Path.is_file, files), None)
        if name in _built_in():
            if file:
                raise Configuration(f"{file} has the name of a built-in module; rename it")
            return getattr(import_module(f"{HOME}.{_built_in()[name]}"), name)
        if file:
            with setting_up(f"cannot load {file}"):
                namespace = _import_file(file, sha256(file.read_bytes()).hexdigest())
            if not hasattr(namespace, name):
                raise Configuration(f"{file} defines no class {name}")
            return getattr(namespace, name)
        if entry_point := _installed().get(name):
            with setting_up(f"cannot load {entry_point.value}"):
                return _load_installed(entry_point)
        raise Configuration(
            f'unknown module_type "{name}"; {did_you_mean(name, self.names())}\n'
            f"A module of your own goes in {name}{_SUFFIX}, in a folder on {SEARCH_PATH_VARIABLE}."
        )


def declaration(cls: type[Module]) -> type[Parameters]:
    """All parameters of a module: its own, then those of its kind."""
    if not issubclass(cls.Config, Parameters):
        raise Configuration(f"{cls.__name__}.Config must be a subclass of Parameters")
    return _joined(cls.__name__, cls.__module__, (cls.Common, cls.Config))


@cache
def _joined(name: str, module: str, bases: tuple[type, ...]) -> type[Parameters]:
    return type(name, bases, {"__module__": module})


def source_hash(cls: type[Module]) -> str | None:
    """The hash of a module's file, if it came from the search path or an entry point."""
    return getattr(sys.modules.get(cls.__module__), _HASH, None)


@cache
def _import_file(file: Path, digest: str) -> Any:
    # The hash is part of the key, so that a long-lived worker notices an edited file.
    spec = spec_from_file_location(f"{file.stem}_{digest[:12]}", file)
    assert spec is not None
    namespace = sys.modules[spec.name] = module_from_spec(spec)
    vars(namespace)[_HASH] = digest
    if str(file.parent) not in sys.path:
        sys.path.append(str(file.parent))  # for helpers that lie beside it
    # Compiled from source: a bytecode cache misses an edit made within the same second.
    exec(compile(file.read_bytes(), file, "exec", dont_inherit=True), vars(namespace))
    return namespace


def _type_defined_in(file: Path) -> str | None:
    """Judged by its text: a listing must not run a script that merely has such a name."""
    name = file.name.removesuffix(_SUFFIX)
    definition = rb"^class %s\(" % re.escape(os.fsencode(name))
    return name if file.is_file() and re.search(definition, file.read_bytes(), re.M) else None


def _load_installed(entry_point: Any) -> Any:
    cls = entry_point.load()
    namespace = sys.modules[cls.__module__]
    if not hasattr(namespace, _HASH):
        setattr(namespace, _HASH, sha256(Path(inspect.getfile(cls)).read_bytes()).hexdigest())
    return cls


def _built_in() -> dict[str, str]:
    return import_module(HOME).BUILT_IN


def _installed() -> dict[str, Any]:
    from importlib.metadata import entry_points  # slow, and most jobs never get here

    return {entry_point.name: entry_point for entry_point in entry_points(group=HOME)}
