"""python -m benchmarks [NAME [ARGUMENT...]]: runs one benchmark, by default `speed`."""

from __future__ import annotations

import ast
import importlib
import sys
from pathlib import Path

from tcvn_reco import Error


def summaries() -> dict[str, str]:
    """Each benchmark's name and first line, read without importing its libraries."""
    files = sorted(Path(__file__).parent.glob("[a-z]*.py"))
    texts = {file.stem: ast.get_docstring(ast.parse(file.read_bytes())) or "" for file in files}
    return {name: text.partition("\n")[0] for name, text in texts.items()}


def main(name: str = "speed", *arguments: str) -> int | str | None:
    known = summaries()
    if name not in known:
        print(__doc__, "", *(f"  {key:14}{text}" for key, text in known.items()), sep="\n")
        return None if name in ("-h", "--help") else f"error: there is no benchmark {name!r}"
    try:
        return importlib.import_module(f"benchmarks.{name}").main(list(arguments))
    except Error as error:
        return f"error: {error}"


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
