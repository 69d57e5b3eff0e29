"""MkDocs hooks: they bring in the files that pages link to, and list every job parameter.

Pages are written to be read in the repository, so their links may leave this folder.
"""

from __future__ import annotations

import os
import re
from collections.abc import Iterator
from inspect import getdoc
from pathlib import Path
from typing import Any

from mkdocs.structure.files import File, Files
from mkdocs.structure.pages import Page

DOCS = Path(__file__).resolve().parent
ROOT = DOCS.parent

_LINK = re.compile(r"(?<=\]\()(?!\w+:|#)[^)#\s]+")
_sources: dict[str, Path] = {}  # by place on the site


def on_files(files: Files, config: Any) -> Files:
    _sources.clear()
    _sources.update({file.src_uri: DOCS / file.src_uri for file in files.documentation_pages()})
    waiting = [ROOT / "README.md", *_sources.values()]
    while waiting:
        source = waiting.pop()
        place = _place_of(source)
        if not source.exists() or (source.is_relative_to(DOCS) and place not in _sources):
            continue  # MkDocs reports the one, and has the other
        if place not in _sources:
            _sources[place] = source
            files.append(File.generated(config, place, content=_as_page(source)))
        if source.suffix == ".md":
            linked = (_target(source, link) for link in _LINK.findall(source.read_text("utf-8")))
            waiting += (target for target in linked if _place_of(target) not in _sources)
    return files


def on_page_markdown(markdown: str, page: Page, **_: Any) -> str:
    here = page.file.src_uri

    def relink(link: re.Match[str]) -> str:
        target = _target(_sources[here], link[0])
        return os.path.relpath(_place_of(target), Path(here).parent) if target.exists() else link[0]

    if here == "reference/parameters.md":
        return "\n".join([markdown, *_parameters()])
    return _LINK.sub(relink, markdown)


def _target(source: Path, link: str) -> Path:
    return Path(os.path.normpath(source.parent / link))


def _place_of(source: Path) -> str:
    if source.is_relative_to(DOCS):
        return source.relative_to(DOCS).as_posix()
    name = source.relative_to(ROOT).as_posix()
    return "index.md" if name == "README.md" else f"repository/{name.removesuffix('.md')}.md"


def _as_page(source: Path) -> str:
    if source.suffix == ".md":
        return source.read_text("utf-8")
    names = (path.name for path in source.iterdir()) if source.is_dir() else ()
    text = "\n".join(sorted(names)) or source.read_text("utf-8")
    return f"# {source.relative_to(ROOT)}\n\n````\n{text}\n````\n"


def _parameters() -> Iterator[str]:
    from tcvn_reco.framework.plugins import Plugins, declaration
    from tcvn_reco.framework.services import SERVICES
    from tcvn_reco.modules import BUILT_IN
    from tcvn_reco.parameters import describe
    from tcvn_reco.training.config import Output, Training

    modules = {name: Plugins().find(name) for name in BUILT_IN}
    tables = [(name, cls, declaration(cls)) for name, cls in modules.items()]
    tables += [(f"services.{name}", cls, cls) for name, cls in SERVICES.items()]
    tables += [("Training", Training, Training), ("Training: outputs.NAME", Output, Output)]
    for name, cls, parameters in tables:
        yield from (f"\n## {name}\n", (cls.__doc__ and getdoc(cls)) or "", "\n```text")
        yield from (*describe(parameters), "```")
