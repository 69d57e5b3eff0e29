"""Runs the examples in README.md and docs/, and follows their links.

A page's `python` blocks run in order, in one namespace and a folder that holds only
`sample`, with the first slices of each file. A comment on the
line before a block changes what is done with it:

    <!-- not run: WHY -->    a `python` block is left out
    <!-- run -->             a `sh` block runs too, and must succeed
    <!-- file: NAME -->      the block is saved under that name, for later ones to use

`<!-- tested in PATH -->`, anywhere, leaves all of a page's blocks to the tests at that path.
"""

import itertools
import os
import re
import subprocess
import sysconfig
from pathlib import Path
from urllib.parse import unquote, urlsplit

import jupytext
import pytest
from markdown_it import MarkdownIt
from support import files

ROOT = Path(__file__).parents[2]
PAGES = sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/**/*.md"), ROOT / "sample/README.md"])

every_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))


def tokens_of(page):
    return MarkdownIt().enable("table").parse(page.read_text(encoding="utf-8"))


def comment_in(token):
    found = token.type == "html_block" and re.fullmatch(r"<!--(.*)-->\s*", token.content, re.S)
    return found[1].strip() if found else ""


def run_examples(page):
    tokens, namespace = tokens_of(page), {"__name__": "__main__"}
    comments = [comment_in(token) for token in tokens]
    for comment in comments:
        if comment.startswith("tested in "):
            assert (ROOT / comment.removeprefix("tested in ")).exists()
            return
    for comment, block in zip(["", *comments], tokens, strict=False):
        if block.type != "fence" or comment.startswith("not run"):
            continue
        if comment.startswith("file: "):
            file = Path(comment.removeprefix("file: "))
            file.parent.mkdir(parents=True, exist_ok=True)
            file.write_text(block.content, encoding="utf-8")
        elif block.info == "python":
            # The blank lines make a traceback point at the line of the page.
            exec(compile("\n" * (block.map[0] + 1) + block.content, page, "exec"), namespace)
        elif comment == "run":
            path = os.pathsep.join([sysconfig.get_path("scripts"), os.environ["PATH"]])
            subprocess.run(
                ["sh", "-ec", block.content], check=True, env=os.environ | {"PATH": path}
            )


def anchors_of(page):
    """As GitHub makes them from headings."""
    tokens = tokens_of(page)
    for opening, text in itertools.pairwise(tokens):
        if opening.type == "heading_open":
            title = "".join(part.content for part in text.children)
            yield re.sub(r"[^\w\- ]", "", title.lower()).replace(" ", "-")


def broken_links(page):
    for part in (part for token in tokens_of(page) for part in token.children or ()):
        link = part.attrs.get("href") or part.attrs.get("src")
        if not link or (url := urlsplit(link)).scheme:
            continue
        target = page.parent / unquote(url.path) if url.path else page
        to_heading = url.fragment and target.suffix == ".md"
        if not target.exists() or (to_heading and unquote(url.fragment) not in anchors_of(target)):
            yield link


@pytest.fixture(scope="module")
def short_sample(tmp_path_factory):
    folder = tmp_path_factory.mktemp("sample")
    for path in ROOT.glob("sample/*.root"):
        files.write_ttree(folder / path.name, files.sample(0, 200, path))
    return folder


@every_page
def test_examples_run(page, short_sample, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("sample").symlink_to(short_sample)
    run_examples(page)


@every_page
def test_relative_links_resolve(page):
    assert list(broken_links(page)) == []


def test_the_notebook_is_the_tutorial():
    page, notebook = (jupytext.read(ROOT / f"docs/tutorial.{kind}") for kind in ("md", "ipynb"))
    sources = [[cell.source for cell in each.cells] for each in (page, notebook)]
    assert sources[0] == sources[1], "run make format"


def test_a_faulty_page_is_caught(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    page = tmp_path / "page.md"
    page.write_text(
        "# The `top`\n[a](#the-top) [b](#bottom) [c](page.md#the-top) ![d](gone.png)\n\n"
        "<!-- not run: it would stop here -->\n```python\nraise SystemExit\n```\n"
        "<!-- file: a.txt -->\n```\n0\n```\n"
        "<!-- run -->\n```sh\nmv a.txt b.txt\n```\n"
        "```python\nfrom pathlib import Path\n```\n"
        "```python\n1 / int(Path('b.txt').read_text())\n```\n"
    )
    assert list(broken_links(page)) == ["#bottom", "gone.png"]
    with pytest.raises(ZeroDivisionError):
        run_examples(page)
