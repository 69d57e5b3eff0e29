"""The rules of the language, on cases that can be worked out by hand."""

import math
import pickle
from decimal import Decimal

import pytest

from tcvn_reco import errors, fhicl

ATOMS = [
    ("@nil", None),
    ("true", True),
    ("false", False),
    ("True", "True"),
    ("false# a comment that touches it", "false"),
    ("0012", 12),
    ("+4.", 4),
    ("-0.0", 0),
    ("2.50e1", 25),
    ("0Xff", 255),
    ("0b110", 6),
    ("9007199254740993", 2**53 + 1),
    ("1e400", 10**400),
    ("1e999999999", Decimal("1e999999999")),
    ("0e999999999", 0),
    ("1e-999999999", Decimal("1e-999999999")),
    ("7" * 5000, Decimal("7" * 5000)),
    ("-.25", -0.25),
    ("0.1", 0.1),
    ("0.10000000000000000001", Decimal("0.10000000000000000001")),
    ("-infinity", -math.inf),
    ("( 0x2 , -1.5 )", 2 - 1.5j),
    ("(1e999999999, infinity)", complex(math.inf, math.inf)),
    ("nan", "nan"),
    ("2x2", "2x2"),
    ("0b2", "0b2"),
    ("'a\\n\"#//'", 'a\\n"#//'),
    (r'"\t\n\\ \' \""', "\t\n\\ ' \""),
    (r'"a\\" b"', 'a\\" b'),
    ('"two\n\nlines"', "two\n\nlines"),
    ('"νμ → νe" # 5 µs', "νμ → νe"),
]


@pytest.mark.parametrize(("text", "value"), ATOMS, ids=lambda item: str(item)[:30])
def test_atom(text, value):
    loaded = fhicl.loads(f"x: {text}")["x"]
    assert (type(loaded), loaded) == (type(value), value)


DOCUMENTS = [
    ("", {}),
    ("true : 1 infinity: {false : 2}", {"true": 1, "infinity": {"false": 2}}),
    ("s: [, 1, [x], {}]", {"s": [1, ["x"], {}]}),
    ("t: {p: 1} t: {q: 2}", {"t": {"q": 2}}),
    ("BEGIN_PROLOG p: 1 END_PROLOG", {}),
    ("BEGIN_PROLOG p: 1 END_PROLOG q: @local::p p: @erase r: @local::p", {"q": 1, "r": 1}),
    ("BEGIN_PROLOG t: {p: 1 q: 2} END_PROLOG t.q: @local::t.p", {"t": {"q": 1}}),
    ("BEGIN_PROLOG t: {p: 1} @table::t END_PROLOG q: @local::p", {"q": 1}),
    ("BEGIN_PROLOG t: {p: 1 q: 2} t.p: @erase END_PROLOG @table::t", {"q": 2}),
    ("t: {t: 1 u: 2} @table::t", {"t": 1, "u": 2}),
    ("t: {u: {p: 1}} t: {u: {q: 2} @table::t}", {"t": {"u": {"p": 1}}}),
    ("s: [1] s: [0, @sequence::s, @local::s]", {"s": [0, 1, [1]]}),
    ("t.s[2].p: 1", {"t": {"s": [None, None, {"p": 1}]}}),
    ("s[2]: 1 s[0].p: 2", {"s": [{"p": 2}, None, 1]}),
    ("t: @nil t.p: 1", {"t": {"p": 1}}),
    ("t: {p: 1 q: 2 p: @erase r: @erase}", {"t": {"q": 2}}),
    ("s: [{p: 1}] s[0].p: @erase", {"s": [{}]}),
    ("p @protect_ignore: 1 p: 2 p: @erase", {"p": 1}),
    ("p: @nil p @protect_ignore: 1 p: 2", {"p": 1}),
    ("t @protect_ignore: {p: 1} t.p: @erase t.q: 2", {"t": {"p": 1, "q": None}}),
    ("t: {p @protect_ignore: 1 p: @erase} u: @local::t u.p: 2", {"t": {"p": 1}, "u": {"p": 1}}),
    ("p @protect_error: 1 q: @local::p q: 2", {"p": 1, "q": 2}),
    ("s[0] @protect_error: 1 r: [@sequence::s] r[0]: 2", {"s": [1], "r": [2]}),
    ("t: {p @protect_error: 1} t: 2", {"t": 2}),
]


@pytest.mark.parametrize(("text", "expected"), DOCUMENTS)
def test_document(text, expected):
    assert fhicl.loads(text).to_dict() == expected


def test_a_table_is_sorted_and_read_only():
    table = fhicl.loads("b: [1, {c: 2}] a: 1 Z: 0")
    assert list(table) == ["Z", "a", "b"]
    assert table == {"Z": 0, "a": 1, "b": [1, {"c": 2}]}
    for container, key in [(table, "a"), (table["b"], 0), (table["b"][1], "c")]:
        with pytest.raises(TypeError):
            container[key] = 5


def test_to_dict_shares_nothing():
    table = fhicl.loads("a: {s: [1]} b: @local::a")
    copy = table.to_dict()
    copy["a"]["s"].append(2)
    assert copy["b"] == table["a"] == {"s": [1]}


def test_tables_and_errors_can_be_sent_to_other_processes():
    table = fhicl.loads("\ns: [1, {t: 2}]")
    assert fhicl.dumps(pickle.loads(pickle.dumps(table)), True) == fhicl.dumps(table, True)
    with pytest.raises(errors.Error) as refusal:
        fhicl.loads("a: @local::b")
    assert str(pickle.loads(pickle.dumps(refusal.value))) == str(refusal.value)
