"""Real ROOT as a judge, and a job whose added values tell where they belong."""

import json
import os
import subprocess
from pathlib import Path

import numpy as np
import pytest
from support import files

from tcvn_reco.io import open_reader, open_writer


def ask_root(requests, folder):
    """Answer `root_judge.py`'s requests, by their names, in one process. Skips without ROOT."""
    if not (prefix := os.environ.get("TCVN_ROOT")):
        pytest.skip("TCVN_ROOT is not set")
    programs, answers = Path(prefix) / "bin", folder / "answers.json"
    subprocess.run(
        [programs / "python", "-P", Path(__file__).with_name("root_judge.py"), answers],
        input=json.dumps(list(requests.values()), default=str),
        env={"PATH": f"{programs}{os.pathsep}{os.defpath}"},
        text=True,
        check=True,
    )
    return dict(zip(requests, json.loads(answers.read_text()), strict=True))


def number(output, *inputs, label="tcvn", keep=None, size=4, tree=None, **options):
    """Give each slice its entry + 0.5, and each prong its slice's entry + 0.25."""
    readers = [open_reader(path, tree=tree) for path in inputs]
    columns = files.marker_columns(label)
    with open_writer(output, readers, columns, **options) as writer:
        if keep:
            writer.expect_gaps()
        for chunk in (chunk for reader in readers for chunk in reader.chunks(size)):
            entries = np.arange(chunk.start, chunk.stop)
            writer.write(chunk, numbers(chunk, columns), keep and keep(entries))
        written = writer.finish({})
    for reader in readers:
        reader.close()
    return written


def numbers(chunk, columns):
    entries, values = np.arange(chunk.start, chunk.stop), {}
    for column in columns:
        rows = np.repeat(entries + 0.25, chunk.prong_counts) if column.per_prong else entries + 0.5
        values[column.name] = np.outer(rows, np.ones(column.size)) if column.size else rows
    return values


def odd(entries):
    return entries % 2 == 1
