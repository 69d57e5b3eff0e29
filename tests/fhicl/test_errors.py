"""A refusal names its cause and its place, and input beyond the limits is refused."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tcvn_reco import fhicl

REFUSALS = [
    ("f: in.root", 6, "needs quotes"),
    ("f: /data/in", 4, "needs quotes"),
    ("p: [-veto]", 5, "needs quotes"),
    ("x: 1.2.3", 4, "not a number"),
    ("x: -0xA", 4, "not a number"),
    ("x: 1e99999999999999999999", 4, "exponent"),
    ("x: (true , 1)", 5, "expected a number"),
    ("x = 1", 3, "not with '='"),
    ("x: 1;", 4, "not ';'"),
    ("x: 1, y: 2", 5, "white space only"),
    ("x: two words", 8, "expected ':' after the name 'words'"),
    ("x:", 2, "expected a value, found the end"),
    ("2d : 1", 1, "cannot start with a digit"),
    ("my-name: 1", 1, "only letters, digits and _"),
    ("x: [1, 2,]", 10, "cannot end in a comma"),
    ("x: [1 2]", 7, "expected ',' or ']'"),
    ("x: {y: [1] z: 2", 4, "'{' is never closed"),
    ("x: 1 }", 6, "found '}'"),
    ("x: 'open", 4, "not closed"),
    ('x: "open\ny: "shut"', 4, "not closed on its line"),
    ('x: "a"# touching', 4, "must be followed by white space"),
    (r'x: "C:\data"', 4, "unknown escape"),
    (r'x: "C:\\"', 4, "cannot end in a backslash"),
    ("x: “curly”", 4, "U+201C LEFT DOUBLE QUOTATION MARK"),
    ("x:\u00a01", 3, "NO-BREAK SPACE"),
    ("énergie: 1", 1, "only in strings and comments"),
    ("/* old */", 1, "no /* */"),
    ("x: @local:: y", 4, "no space"),
    ("x: @db::y", 4, "@db::"),
    ("x: @id::" + "1" * 40, 4, "@id::"),
    ("x@protect_error: 1", 1, "space must come before"),
    ("x @protect_error: @erase", 3, "cannot carry a protection"),
    ("x: {y.z: 1}", 5, "inside braces"),
    ("x[-1]: 1", 3, "no sign"),
    ("cuts: 1 x: @local::cutts", 12, "did you mean 'cuts'?"),
    ("s: [1] x: @local::s[1]", 11, "has length 1"),
    ("s: [1] x: {@table::s}", 12, "is a sequence"),
    ("n: @nil x: [@sequence::n]", 13, "is @nil"),
    ("x: 1 x.y: @erase", 6, "is an atom, not a table"),
    ("s: [1] s[0]: @erase", 8, "element of a sequence"),
    ("t @protect_error: {} t.x: 1", 22, "'t' is protected by @protect_error at <string>:3"),
    ("t: {x @protect_error: 1 x: @erase}", 25, "protected"),
    ("t: {x @protect_error: 1} u: {x: 0 @table::t}", 35, "cannot add protection"),
    ("t @protect_error: {s: [{x @protect_ignore: 1}]}", 1, "weaker"),
    ("x: 1 BEGIN_PROLOG END_PROLOG", 6, "before the first other binding"),
    ("BEGIN_PROLOG BEGIN_PROLOG", 14, "cannot nest"),
    ("BEGIN_PROLOG x: 1", 1, "no END_PROLOG"),
    ("END_PROLOG", 1, "no BEGIN_PROLOG"),
]


@pytest.mark.parametrize(("text", "column", "cause"), REFUSALS)
def test_refusal(text, column, cause):
    with pytest.raises(fhicl.Error) as refusal:
        fhicl.loads(f"# two lines\n\n{text}")
    assert cause in refusal.value.cause
    assert (refusal.value.location.line, refusal.value.location.column) == (3, column)


def chain(first, link, length):
    return f"x0: {first}\n" + "".join(
        f"x{n + 1}: {link.replace('PREVIOUS', f'x{n}')}\n" for n in range(length)
    )


BEYOND_LIMITS = {
    "index": ("a[999999999]: 1", "index"),
    "index just over": ("a[100001]: 1", "index"),
    "long index": (f"a[{'9' * 5000}]: 1", "index"),
    "padding": ("a[100000]: 1 a: @erase\n" * 300, "copies"),
    "hexadecimal": (f"a: 0x{'f' * 5000}", "digits"),
    "written values": ("a: [" + "0," * 2_000_000 + "0]", "values"),
    "brackets": ("a: " + "[" * 100_000, "nested"),
    "path": ("a" + ".a" * 5000 + ": 1", "nested"),
    "nesting references": (chain("[]", "[@local::PREVIOUS]", 100), "nested"),
    "doubling references": (chain("1", "[@local::PREVIOUS, @local::PREVIOUS]", 90), "values"),
    "doubling splices": (chain("[1]", "[@sequence::PREVIOUS, @sequence::PREVIOUS]", 90), "values"),
    "doubling text": (chain("a" * 99999, "[@local::PREVIOUS, @local::PREVIOUS]", 12), "characters"),
}


@pytest.mark.parametrize("case", BEYOND_LIMITS)
def test_beyond_the_limits(case):
    text, cause = BEYOND_LIMITS[case]
    with pytest.raises(fhicl.Error) as refusal:
        fhicl.loads(text)
    assert "limit" in refusal.value.cause
    assert cause in refusal.value.cause
    assert len(str(refusal.value)) < 400


def test_at_the_limits():
    deepest = fhicl.loads("a: " + "{a: " * 100 + "1" + "}" * 100)
    assert fhicl.loads(fhicl.dumps(deepest)) == deepest
    assert len(fhicl.loads("a[100000]: 1")["a"]) == 100_001


FRAGMENTS = [
    *"ab1e.:,[]{}()'\"\\#/-@ \n\r\0é",
    *["a: ", "true", "infinity", "@nil", "@erase", "@local::", "@table::", "@sequence::"],
    *[" @protect_error:", " BEGIN_PROLOG ", " END_PROLOG ", "\n#include ", '"a"'],
]


@settings(max_examples=1000)
@given(st.lists(st.sampled_from(FRAGMENTS), max_size=12).map("".join))
def test_any_text_is_read_or_refused_with_a_place(text):
    try:
        document = fhicl.loads(f"a: {{b: [1]}} b: {text}", search_path=[])
    except fhicl.Error as error:
        assert str(error).startswith(f"<string>:{error.location.line}:")
    else:
        assert fhicl.loads(fhicl.dumps(document)) == document
