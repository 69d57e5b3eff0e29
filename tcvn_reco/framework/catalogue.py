"""List and describe modules and services, from the declarations that also check their settings."""

from __future__ import annotations

import re
import sys
from collections.abc import Iterator, Sequence
from inspect import getdoc

from tcvn_reco.errors import Error, did_you_mean
from tcvn_reco.framework.errors import BadOptions
from tcvn_reco.framework.plugins import Plugins, declaration
from tcvn_reco.framework.services import SERVICES
from tcvn_reco.parameters import describe


def list_modules() -> str:
    plugins, lines = Plugins(), []
    for name in plugins.names():
        try:
            cls = plugins.find(name)
            lines.append(f"{name:<20} {cls.kind:<9} {_first_line(cls)}")
        except Error as error:  # one broken module must not hide the others
            lines.append(f"{name:<20} {'broken':<9} {error}")
    return "\n".join(lines)


def list_services() -> str:
    return "\n".join(f"{name:<20} {_first_line(cls)}" for name, cls in SERVICES.items())


def describe_matching(patterns: Sequence[str]) -> str:
    """Whatever has a name that one of these regular expressions matches, as commented FHiCL."""
    plugins = Plugins()
    known, names = [*plugins.names(), *SERVICES], []
    for pattern in patterns:
        try:
            found = [name for name in known if re.fullmatch(pattern, name)]
        except re.error as error:
            raise BadOptions(f'"{pattern}" is no regular expression: {error}') from error
        if not found:
            raise BadOptions(f'no module or service is "{pattern}"; {did_you_mean(pattern, known)}')
        names += found
    return "\n\n".join("\n".join(_describe(name, plugins)) for name in dict.fromkeys(names))


def _describe(name: str, plugins: Plugins) -> Iterator[str]:
    if name in SERVICES:
        yield from (f"# {name}: service", *_comment(SERVICES[name]), f"{name}: {{")
        yield from describe(SERVICES[name], "  ")
    else:
        cls = plugins.find(name)
        yield f"# {name}: {cls.kind}, from {sys.modules[cls.__module__].__file__}"
        yield from (*_comment(cls), "label: {", f"  module_type: {name}")
        yield from describe(declaration(cls), "  ")
    yield "}"


def _comment(cls: type) -> list[str]:
    text = getdoc(cls) if cls.__doc__ else ""  # never a base class's
    return [f"# {line}".rstrip() for line in (text or "").splitlines()]


def _first_line(cls: type) -> str:
    return (cls.__doc__ or "").strip().partition("\n")[0]
