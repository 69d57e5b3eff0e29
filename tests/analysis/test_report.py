import json
from pathlib import Path

import matplotlib as mpl
import numpy as np
import pytest

from tcvn_reco import Error
from tcvn_reco.analysis.report import read_numbers, writing_report
from tcvn_reco.analysis.style import class_colour, save, styled, subplots


def write(attachment, kind="evaluate"):
    with writing_report("out", kind, "Title") as report:
        report.attachment(attachment).write_text("")
        report.numbers = {"values": np.array([1.5, np.nan])}


def contents():
    return {path.name: path.read_bytes() for path in Path("out").iterdir()}


def test_undefined_numbers_are_null():
    write("a")
    assert json.loads(Path("out/report.json").read_text())["values"] == [1.5, None]


def test_a_new_report_removes_only_the_old_ones_files():
    write("a")
    Path("out/evaluate-mine.png").touch()
    write("b")
    assert set(contents()) == {"evaluate-b", "evaluate-mine.png", "index.html", "report.json"}


def test_a_failure_keeps_the_earlier_report():
    write("a")
    before = contents()
    with pytest.raises(KeyboardInterrupt), writing_report("out", "evaluate", "") as report:
        report.attachment("a").write_text("half")
        raise KeyboardInterrupt
    assert contents() == before


@pytest.mark.parametrize(
    ("name", "text", "cause"),
    [
        ("index.html", "my page", "not a tcvn report"),
        ("report.json", "[1]", "not a tcvn report"),
        ("report.json", '{"format_version": 99}', "format version 99"),
        ("report.json", '{"format_version": 1, "kind": "explain", "files": []}', "tcvn explain"),
    ],
)
def test_what_is_not_an_earlier_report_is_never_replaced(name, text, cause):
    Path("out").mkdir()
    Path("out", name).write_text(text)
    with pytest.raises(Error, match=cause):
        write("a")
    assert contents() == {name: text.encode()}


def test_a_newer_report_is_not_read():
    Path("report.json").write_text('{"format_version": 2}')
    with pytest.raises(Error, match="upgrade"):
        read_numbers(".")


def test_drawing_leaves_the_users_settings_alone():
    before = dict(mpl.rcParams.copy())
    save(styled(subplots)(size=(1, 1))[0], "small.png")
    assert dict(mpl.rcParams.copy()) == before


def test_a_fine_class_has_its_coarse_classs_colour():
    assert class_colour("photon_pi0") == class_colour("photon")
    assert class_colour("nue_qe") == class_colour("nue") != class_colour("numu")
