"""Writing FHiCL and JSON, from Python and with `tcvn fhicl-dump`."""

import json
import math
from decimal import Decimal
from pathlib import Path

import numpy as np
import pytest
from click.testing import CliRunner
from hypothesis import given, settings
from hypothesis import strategies as st

from tcvn_reco import fhicl
from tcvn_reco.cli import main

names = st.from_regex(r"[A-Za-z_][A-Za-z0-9_]{0,4}", fullmatch=True) | st.sampled_from(
    ["true", "infinity", "END_PROLOG"]
)
strings = st.text('ab \t\n"\\#/{ν\0\u2028') | st.text("a'\"\\\n").map(lambda text: text + "'")
json_atoms = st.none() | st.booleans() | st.integers() | strings
atoms = json_atoms | st.floats(allow_nan=False) | st.complex_numbers(allow_nan=False)


def documents(leaves):
    values = st.recursive(
        leaves, lambda inner: st.lists(inner) | st.dictionaries(names, inner), max_leaves=12
    )
    return st.dictionaries(names, values, max_size=4)


@settings(max_examples=150)
@given(documents(atoms))
def test_fhicl_reads_back(document):
    loaded = fhicl.loads(fhicl.dumps(document))
    assert loaded.to_dict() == document
    assert fhicl.dumps(fhicl.loads(fhicl.dumps(loaded, annotate=True))) == fhicl.dumps(document)


@given(documents(json_atoms))
def test_json_reads_back(document):
    assert json.loads(fhicl.to_json(document), parse_float=Decimal) == document


def test_json_keeps_what_json_numbers_usually_lose():
    text = fhicl.to_json(fhicl.loads("a: [1e999999999, -infinity, (0.5, infinity)]"))
    assert json.loads(text, parse_float=Decimal) == {
        "a": [Decimal("1e999999999"), {"$inf": -1}, {"$complex": [0.5, {"$inf": 1}]}]
    }


def test_values_from_python_programs():
    document = {"n": np.int64(3), "x": (np.float32(0.5), np.float64(2)), "file": Path("a/b")}
    assert fhicl.dumps(document) == 'file: "a/b"\nn: 3\nx: [0.5, 2]\n'


@pytest.mark.parametrize(
    ("value", "cause"),
    [
        ([1, math.nan], r"'a\[1\]': FHiCL has no NaN"),
        ({"two words": 1}, "'two words' in 'a'"),
        ({1: 1}, "not a FHiCL name"),
        ("line\r", "carriage return"),
        ("it's\\", "backslash"),
        ({1, 2}, "type set"),
    ],
)
def test_what_fhicl_cannot_express(value, cause):
    with pytest.raises(fhicl.Error, match=cause):
        fhicl.dumps({"a": value})


@pytest.fixture
def dump(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("FHICL_FILE_PATH", "fcl")
    Path("fcl").mkdir()
    Path("fcl/base.fcl").write_text("BEGIN_PROLOG\nbase: {\nn: 1\ns: [1, 2]\n}\nEND_PROLOG\n")
    Path("job.fcl").write_text('#include "base.fcl"\nt: @local::base\nt.s[1]: x\n')
    Path("bad.fcl").write_text("a: 1\nb: [first, !second]\n")
    return lambda *arguments: CliRunner().invoke(main, ["fhicl-dump", *arguments])


def test_command_prints_fhicl_or_json(dump):
    assert dump("job.fcl").output == 't: {\n  n: 1\n  s: [1, "x"]\n}\n'
    assert json.loads(dump("--json", "-c", "job.fcl").output) == {"t": {"n": 1, "s": [1, "x"]}}


def test_command_shows_where_values_were_set(dump):
    assert dump("--annotate", "job.fcl").output.splitlines() == [
        "t: {  # job.fcl:2",
        "  n: 1  # fcl/base.fcl:3",
        "  s: [  # fcl/base.fcl:4",
        "    1,  # fcl/base.fcl:4",
        '    "x"  # job.fcl:3',
        "  ]",
        "}",
    ]


def test_command_writes_its_file_only_on_success(dump):
    assert dump("job.fcl", "-o", "out.fcl").exit_code == 0
    assert dump("bad.fcl", "-o", "out.fcl").exit_code == 1
    assert fhicl.load("out.fcl") == fhicl.load("job.fcl")


@pytest.mark.parametrize(
    ("arguments", "exit_code", "message"),
    [
        (["bad.fcl"], 1, "bad.fcl:2:12: a string needs quotes"),
        (["none.fcl"], 1, 'cannot find the file "none.fcl"'),
        (["fcl"], 1, "fcl"),
        (["job.fcl", "-o", "job.fcl"], 2, "would replace"),
        (["job.fcl", "-o", "."], 1, "not a regular file"),
        ([], 2, "name one file"),
        (["job.fcl", "--json", "--annotate"], 2, "--json cannot hold"),
    ],
)
def test_command_refusals(dump, arguments, exit_code, message):
    result = dump(*arguments)
    assert result.exit_code == exit_code
    assert message in result.output
