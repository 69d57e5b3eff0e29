import json
import lzma
from functools import partial
from pathlib import Path

import matplotlib as mpl
import numpy as np
import pytest

from tcvn_reco import Error
from tcvn_reco.analysis.report import amount, read_numbers, threshold, writing_report
from tcvn_reco.analysis.style import class_colour, save, styled
from tcvn_reco.analysis.style.layout import panels


def write(attachment, kind="evaluate"):
    with writing_report("out", kind, "Title") as report:
        report.attachment(attachment).write_text("")
        report.numbers = {"values": np.array([1.5, np.nan])}


@styled
def small_picture(title=""):
    return panels(1, 1, (1, 1), title)[0]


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
    Path("report.json").write_text('{"format_version": 3}')
    with pytest.raises(Error, match="upgrade"):
        read_numbers(".")


@pytest.mark.parametrize("kind", ["evaluate", "explain"])
def test_a_report_of_version_1_opens_whole_and_can_be_replaced(kind):
    stored = lzma.decompress((Path(__file__).parent / "data" / f"{kind}-1.json.xz").read_bytes())
    Path("out").mkdir()
    Path("out/report.json").write_bytes(stored)
    numbers = read_numbers("out")
    assert numbers == json.loads(stored)
    assert numbers["format_version"] == 1
    Path("out", numbers["files"][0]).touch()
    write("new", kind)
    assert set(contents()) == {f"{kind}-new", "index.html", "report.json"}


def test_a_replaced_report_keeps_its_permissions():
    write("a")
    Path("out/index.html").chmod(0o640)
    write("b")
    assert Path("out/index.html").stat().st_mode & 0o777 == 0o640


def test_a_write_protected_report_is_kept():
    write("a")
    Path("out/index.html").chmod(0o444)
    before = contents()
    with pytest.raises(OSError, match="write-protected"):
        write("b")
    assert contents() == before


def test_pictures_can_be_written_as_pdf_too():
    with writing_report("out", "evaluate", "", pdf=True) as report:
        report.picture("a", small_picture, "")
    assert contents()["evaluate-a.pdf"].startswith(b"%PDF")
    assert b'href="evaluate-a.pdf"' in contents()["index.html"]


def test_several_processes_draw_the_same_pictures_and_their_failure_keeps_the_report():
    def draw(processes, *drawings):
        with writing_report("out", "evaluate", "", processes=processes) as report:
            for name, drawing in enumerate(drawings):
                report.picture(str(name), drawing, "")
        return contents()

    drawings = [partial(small_picture, title) for title in "abc"]
    alone = draw(1, *drawings)
    assert draw(2, *drawings) == alone
    with pytest.raises(ZeroDivisionError):
        draw(2, small_picture, lambda: 1 / 0)
    assert contents() == alone


def test_yields_and_cuts_keep_the_digits_that_matter():
    assert list(map(amount, (0, 12345, 65.987, 0.012345, 2e21))) == [
        *("0", "12,345", "65.99", "0.01235", "2e+21")
    ]
    assert list(map(threshold, (0.4451, 0.9999912, 1))) == ["0.445", "0.99999120", "1.000"]


def test_drawing_leaves_the_users_settings_alone():
    before = dict(mpl.rcParams.copy())
    save(small_picture(), "small.png")
    assert dict(mpl.rcParams.copy()) == before


def test_a_fine_class_has_its_coarse_classs_colour():
    assert class_colour("photon_pi0") == class_colour("photon")
    assert class_colour("nue_qe") == class_colour("nue") != class_colour("numu")
