"""The history of an output: the processes that made its inputs, and then this one."""

from __future__ import annotations

import copy
import json
import sys
from collections.abc import Mapping, Sequence
from hashlib import sha256
from typing import Any

from pydantic_core import to_jsonable_python

from tcvn_reco import __version__
from tcvn_reco.build_info import build_info
from tcvn_reco.framework.layout import HOMES, TRIGGER_RESULTS, Entry, Layout
from tcvn_reco.framework.module import Module
from tcvn_reco.framework.plan import Part
from tcvn_reco.framework.plugins import source_hash
from tcvn_reco.framework.schedule import Schedule
from tcvn_reco.framework.services import Services
from tcvn_reco.jobfiles import table_in
from tcvn_reco.storage.exposure import sources_of
from tcvn_reco.storage.provenance import joined_history

_LIBRARIES = ("numpy", "awkward", "uproot", "h5py")

_WITHOUT_EFFECT = {
    "source": ("fileNames", "chunkSize"),
    "services": ("TFileService", "TimeTracker", "MemoryTracker"),
    "services.scheduler": ("num_threads", "wantSummary", "errorOnSIGINT"),
}
"""Settings that change nothing in the output made from a given input."""


class Process:
    """What is recorded of one job."""

    def __init__(
        self, layout: Layout, source: Module, schedule: Schedule, services: Services
    ) -> None:
        self.name, self._paths = layout.process_name, list(layout.trigger_paths)
        self.configuration = _resolved(layout, source, schedule.modules, services)
        """Every setting of every module that runs, defaults included."""
        self._modules = {
            label: _describe(module, _type_name(layout.modules[label]))
            for label, module in schedule.modules.items()
        }
        if schedule.results:
            fields = {"": list(schedule.results.fields)}
            self._modules[TRIGGER_RESULTS] = {"type": TRIGGER_RESULTS, "products": fields}
        essence = [__version__, _with_effect(self.configuration), self._modules]
        self.fingerprint = sha256(json.dumps(essence, sort_keys=True).encode()).hexdigest()
        """Equal for jobs that make the same output from the same input."""
        self._outputs = {
            label: module.pop("outputs")
            for label, module in self._modules.items()
            if "outputs" in module
        }

    def record(self, parts: Sequence[Part], stopped: str | None, label: str) -> dict[str, Any]:
        """The provenance of the output `label`. `stopped` says why the job ended early."""
        names = [str(part.input.path) for part in parts]
        source = self.configuration["source"] | {"fileNames": names}
        used, cut = sources_of([(part.input, part.done) for part in parts])
        counted = set() if cut else set(map(id, used))
        this = {
            "name": self.name,
            "fingerprint": self.fingerprint,
            "output": label,
            "versions": _versions(),
            "inputs": [_describe_input(part, id(part.input) in counted) for part in parts],
            "stopped": stopped,
            "trigger_paths": self._paths,
            "modules": self._modules,
            "configuration": self.configuration | {"source": source},
        }
        earlier = joined_history(part.input.provenance for part in parts)
        return {"history": [*earlier, this], "outputs": self._outputs}

    def made(
        self, provenance: Mapping[str, Any] | None, stamp: Mapping[str, Any], label: str
    ) -> bool:
        """Whether this is the record of this job's finished output `label`, from this one input."""
        if not provenance or not provenance.get("complete") or not provenance.get("history"):
            return False
        last = provenance["history"][-1]
        inputs = [{key: each.get(key) for key in stamp} for each in last["inputs"]]
        is_ours = last["fingerprint"] == self.fingerprint and last.get("output") == label
        return is_ours and inputs == [stamp]


def _describe_input(part: Part, counted: bool) -> dict[str, Any]:
    extent = {"records": len(part.input), "first": part.start, "read": part.done}
    identity = part.stamp.to_json() | {"digest": part.stamp.digest}
    return identity | extent | {"skipped": part.skipped, "exposure_counted": counted}


def _resolved(
    layout: Layout, source: Module, modules: Mapping[str, Module], services: Services
) -> dict[str, Any]:
    def table(entry: Entry, module: Module) -> dict[str, Any]:
        return {"module_type": _type_name(entry), **_plain(module.config)}

    paths = layout.trigger_paths | layout.end_paths
    config: dict[str, Any] = {
        "process_name": layout.process_name,
        "source": table(layout.source, source),
        "services": {name: value for name, value in _plain(services).items() if value is not None},
        "physics": {name: [s.prefix + s.label for s in path] for name, path in paths.items()},
    }
    config["physics"]["trigger_paths"] = list(layout.trigger_paths)
    config["physics"]["end_paths"] = list(layout.end_paths)
    for label, entry in layout.modules.items():
        table_in(config, HOMES[entry.kind])[label] = table(entry, modules[label])
    return config


def _with_effect(configuration: dict[str, Any]) -> dict[str, Any]:
    config = copy.deepcopy(configuration)
    outputs = {f"outputs.{label}": ("fileName",) for label in config.get("outputs", ())}
    for path, names in (_WITHOUT_EFFECT | outputs).items():
        for name in names:
            table_in(config, path).pop(name, None)
    return config


def _describe(module: Module, type_name: str) -> dict[str, Any]:
    products = {
        instance: [name for name, field in product.fields.items() if field.is_array]
        for instance, product in module.products.items()
    }
    code = {"source_sha256": digest} if (digest := source_hash(type(module))) else {}
    return {**_plain(module.provenance), **code, "type": type_name, "products": products}


def _type_name(entry: Entry) -> str:
    module_type = entry.table["module_type"]
    return module_type if isinstance(module_type, str) else module_type.__name__


def _plain(value: Any) -> Any:
    return to_jsonable_python(value, by_alias=True, fallback=str)


def _versions() -> dict[str, str]:
    used = {name: sys.modules[name].__version__ for name in _LIBRARIES if name in sys.modules}
    kernels = build_info()["instruction_set"]  # which decides the last bits of a score
    return {"tcvn-reco": __version__, "kernels": kernels, "python": sys.version.split()[0], **used}
