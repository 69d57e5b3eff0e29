"""#include is a substitution of text, and files are found as art finds them."""

from itertools import pairwise
from pathlib import Path

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from tcvn_reco import fhicl, jobfiles


@pytest.fixture
def write(tmp_path, monkeypatch):
    """Writes files into an empty working directory, with FHICL_FILE_PATH unset."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("FHICL_FILE_PATH", raising=False)

    def write_file(name, text):
        Path(name).parent.mkdir(exist_ok=True)
        Path(name).write_bytes(text if isinstance(text, bytes) else text.encode())

    return write_file


def outcome(text):
    try:
        return fhicl.loads(text).to_dict()
    except fhicl.Error:
        return "refused"


# Split at its spaces, so that an included file can begin and end between any two tokens.
LINES = r"""BEGIN_PROLOG p : { q : [ 1 , ( 2 , infinity ) ] #{" r : ' } # " x: ' } END_PROLOG
a : @local::p . q [ 1 ] b . c [ 0 ] @protect_ignore: END_PROLOG //[' @table::p
s : " \" y: ' [ " t : [ @sequence::q , true ] b . d : @erase u : 1""".split()  # noqa: SIM905


@settings(max_examples=200, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(st.sets(st.integers(0, len(LINES)), min_size=1), st.integers(0, 3 * len(LINES)))
def test_cutting_a_document_into_files_changes_nothing(write, cuts, dropped):
    lines = ["" if number == dropped else line for number, line in enumerate(LINES)]
    edges = sorted({0, *cuts, len(lines)})
    for start, stop in pairwise(edges):
        write(f"{start}.fcl", "".join(f"{line}\n" for line in lines[start:stop]))
    whole = outcome("\n".join(lines))
    assert outcome("".join(f'#include "{start}.fcl"\n' for start in edges[:-1])) == whole
    assert whole != "refused" or dropped < len(LINES)


def test_each_repeat_is_applied_again(write):
    write("grow.fcl", "s: [@sequence::s, @local::t.n] t: {n: 0}")
    grow = '#include "grow.fcl"\n'
    text = f"s: [] t.n: 1\n{grow}t.n: 2\n{grow}t.m: 3\n{grow}"
    assert fhicl.loads(text) == {"s": [1, 2, 0], "t": {"n": 0}}


def test_one_file_as_bindings_members_and_text(write):
    write("n.fcl", "n: 1 # one")
    text = '#include "n.fcl"\nt: {\n#include "n.fcl"\n}\ns: \'\n#include "n.fcl"\n\''
    assert fhicl.loads(text) == {"n": 1, "t": {"n": 1}, "s": "\nn: 1 # one\n"}


@pytest.mark.parametrize(
    "line",
    [
        '#include  "a"',
        '#include\t"a"',
        "#include <a>",
        '#include "a" # why',
        "#included",
        "#include",
    ],
)
def test_malformed_include(write, line):
    write("a", "a: 1")
    with pytest.raises(fhicl.Error, match="malformed #include"):
        fhicl.loads(line)
    assert fhicl.loads(f" {line}") == {}


@pytest.mark.parametrize("bom", ["", "\ufeff"])
@pytest.mark.parametrize("newline", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize("end", ["", "\n", " \t\n\n"])
def test_files_as_editors_save_them(write, bom, newline, end):
    job = bom + ('#include "a.fcl" \t\nb: "x\ny" # µs\nc: true' + end).replace("\n", newline)
    write("a.fcl", bom + ("# ν\na: 'π0'" + end).replace("\n", newline))
    write("job.fcl", job)
    for document in (fhicl.load("job.fcl"), fhicl.loads(job)):
        assert document == {"a": "π0", "b": "x\ny", "c": True}
        assert document.origin("c").endswith(":4")


@pytest.mark.parametrize(("encoding", "place"), [("latin-1", "2:5"), ("utf-16", "1:1")])
def test_other_encodings_are_refused(write, encoding, place):
    write("job.fcl", "a: 1\nb: 'µs'".encode(encoding))
    with pytest.raises(fhicl.Error, match=f"job.fcl:{place}: this is not UTF-8"):
        fhicl.load("job.fcl")


def test_search_order(write, monkeypatch):
    for folder in (".", "first", "second"):
        write(f"{folder}/job.fcl", f'job: "{folder}"\n#include "/a.fcl"')
        write(f"{folder}/a.fcl", f'a: "{folder}"')
    write("second/only.fcl", '#include "a.fcl"')
    assert fhicl.load("job.fcl") == {"job": ".", "a": "."}
    monkeypatch.setenv("FHICL_FILE_PATH", "missing::first:second")
    assert fhicl.load("job.fcl") == {"job": ".", "a": "first"}
    assert fhicl.load("only.fcl") == {"a": "first"}
    for search_path in ([Path("second"), "first"], "second:first", Path("second")):
        assert fhicl.load("only.fcl", search_path) == {"a": "second"}


def test_the_including_files_folder_is_not_searched(write):
    write("jobs/job.fcl", '#include "a.fcl"')
    write("jobs/a.fcl", "a: 1")
    with pytest.raises(fhicl.Error, match="add jobs to FHICL_FILE_PATH"):
        fhicl.load("jobs/job.fcl")


def test_installed_jobs_come_last(write, monkeypatch):
    installed = str(Path(jobfiles.__file__).with_name("fcl_like_configs"))
    assert jobfiles.search_path() == [".", installed]
    monkeypatch.setenv("FHICL_FILE_PATH", "mine:theirs")
    assert jobfiles.search_path() == ["mine", "theirs", installed]


def test_an_error_shows_the_includes_that_led_to_it(write):
    write("use.fcl", "# uses n\nm:  @local::n")
    write("middle.fcl", '\n\n#include "use.fcl"')
    write("job.fcl", 'n: 1\n#include "use.fcl"\nn: @erase\n#include "middle.fcl"')
    with pytest.raises(fhicl.Error) as refusal:
        fhicl.load("job.fcl")
    assert str(refusal.value).splitlines() == [
        "use.fcl:2:5: 'n' is not defined at this point",
        "    m:  @local::n",
        "        ^",
        "  included from middle.fcl:3",
        "  included from job.fcl:4",
    ]


def test_a_cycle_is_named(write):
    write("a.fcl", '#include "b.fcl"')
    write("b.fcl", '#include "alias.fcl"')
    Path("alias.fcl").symlink_to("a.fcl")
    with pytest.raises(fhicl.Error, match=r"cycle: a\.fcl -> b\.fcl -> alias\.fcl"):
        fhicl.load("a.fcl")


@pytest.mark.parametrize(
    ("files", "repeats", "comment", "cause"),
    [(150, 1, 0, "nested"), (40, 2, 0, "100,000 includes"), (12, 2, 100_000, "characters")],
)
def test_includes_beyond_the_limits(write, files, repeats, comment, cause):
    for number in range(files):
        write(f"{number}.fcl", f'#include "{number + 1}.fcl"\n' * repeats)
    write(f"{files}.fcl", "a: 1 #" + "-" * comment)
    with pytest.raises(fhicl.Error, match=cause):
        fhicl.load("0.fcl")
