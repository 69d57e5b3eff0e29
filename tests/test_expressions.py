"""Expressions give what Python gives for the same numbers, and refuse what is unclear."""

import math
import pickle

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tcvn_reco import io
from tcvn_reco.errors import InputError
from tcvn_reco.expressions import Expression
from tcvn_reco.values import Values

NAN = math.nan
COLUMNS = {
    "n": Values(np.array([0, 1, 200], np.uint8)),
    "pdg": Values(np.array([-12, 14, 16], np.int32)),
    "cc": Values(np.array([True, True, False])),
    "e": Values(np.array([1.5, 0.5, 4], np.float32), np.array([2, 0, 1])),
    "hit": Values(np.array([1, 0, 0, 0]), np.array([2, 1, 1])),
    "vtx": Values(np.arange(6).reshape(3, 2)),
    "rec.slc/nhit": Values(np.array([10, 20, 30])),
    "pos[3]": Values(np.array([7, 8, 9])),
    "two words": Values(np.array([1, 2, 3])),
    "text": Values(np.array(["a", "b", "c"])),
}


def evaluate(text):
    return Expression(text, COLUMNS.__contains__).evaluate(COLUMNS.__getitem__, 3)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("1 - n % 2", [1, 0, 1]),
        ("2 * n - 1", [-1, 1, 399]),
        ("n / 2", [0, 0.5, 100]),
        ("4 % n", [NAN, 0, 4]),
        ("-2 ^ 2 + 2 ** -1 + 1.e1f + 0x10", [22.5] * 3),
        ("cc + cc", [2, 2, 0]),
        ("abs(pdg) == 12 && cc || !n", [1, 0, 0]),
        ("not pdg == 14 and n", [0, 0, 1]),
        ("(n > 0) & (pdg < 16) | ~cc", [0, 1, 1]),
        ("n > 0 & pdg < 16", [0, 1, 0]),
        ("n & (pdg > 0)", [0, 1, 1]),
        ("(n & 8) >> 3", [0, 0, 1]),
        ("0 < n <= 1", [0, 1, 0]),
        ("TMath::Abs(pdg) in (12, 16)", [1, 0, 1]),
        ("pdg not in [14]", [1, 0, 1]),
        ("cc ? n : pdg", [0, 1, 16]),
        ("n if cc else pdg", [0, 1, 16]),
        ("where(cc, np.sqrt(n), max(n, 300))", [0, 1, 300]),
        ("e * pdg", [-18, -6, 64]),
        ("Sum$(e) + len(e)", [4, 0, 5]),
        ("count(e > 1)", [1, 0, 1]),
        ("any(e < 1) + 2 * all(e > 1)", [1, 2, 2]),
        ("max(e)", [1.5, NAN, 4]),
        ("e / mean(e)", [1.5, 0.5, 1]),
        ("e[1]", [0.5, NAN, NAN]),
        ("e[hit]", [0.5, 1.5, NAN, 4]),
        ("sum(e[e > 1])", [1.5, 0, 4]),
        ("vtx[index(vtx) < n]", [2, 4, 5]),
        ("vtx[1]", [1, 3, 5]),
        ("rec.slc/nhit/2", [5, 10, 15]),
        ("pdg/rec.slc/nhit", [-1.2, 0.7, 16 / 30]),
        ("pos[3] + `two words`", [8, 10, 12]),
        ("true", [1, 1, 1]),
        ("+".join(["n"] * 1500), [0, 1500, 300_000]),
    ],
    ids=lambda value: value[:40] if isinstance(value, str) else "",
)
def test_values(text, expected):
    np.testing.assert_allclose(evaluate(text).data, expected)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "missing at the end"),
        ("n = 1", "equality is =="),
        ("n * 0,5", "decimal point"),
        ("__import__('os')", '"\'" is out of place'),
        ("sqr(n)", 'did you mean "sqrt"'),
        ("abs(n, n)", "has 2 arguments, but takes 1"),
        ("n & 4 == 4", "ambiguous"),
        ("~n", "write ! or not"),
        ("e + hit", "different lengths"),
        ("sum(n)", "needs a list"),
        ("e[-1]", "cannot be negative"),
        ("text + 1", "text holds neither numbers"),
        ("n+" * 3000 + "n", "the limit is 4,000"),
        ("n+(" * 100 + "n" + ")" * 100, "nested more than 50"),
        ("(" * 40 + "n" + " in (1, 2))" * 40, "more than 10,000 operations"),
    ],
    ids=lambda value: value[:20],
)
def test_refusals(text, cause):
    with pytest.raises(InputError, match=cause):
        evaluate(text)


sums = st.recursive(
    st.sampled_from(["n", "pdg", "1", "2.5"]),
    lambda inner: (
        st.builds("{} {} {}".format, inner, st.sampled_from([*"+-*<", ">=", "=="]), inner)
        | st.builds(str.format, st.sampled_from(["({})", "-{}", "abs({})", "{} % 7"]), inner)
    ),
    max_leaves=7,
)


@settings(derandomize=True, deadline=None, max_examples=150)
@given(sums)
def test_python_agrees(text):
    rows = zip(COLUMNS["n"].data.tolist(), COLUMNS["pdg"].data.tolist(), strict=True)
    expected = [eval(text, {"n": n, "pdg": pdg}) for n, pdg in rows]
    np.testing.assert_allclose(evaluate(text).data, expected)


def test_a_chunk_takes_expressions_wherever_it_takes_names():
    with io.open_reader(io.EXAMPLE_FILE) as reader:
        chunk, counts = reader.read(0, 50), reader.read(0, 50).prong_counts
        np.testing.assert_array_equal(chunk.per_slice("len(prong_energy)"), counts)
        np.testing.assert_array_equal(chunk.per_prong("nprong + 0"), np.repeat(counts, counts))
        assert chunk["hit_plane + 1"].tolist() == (chunk["hit_plane"] + 1).tolist()
        assert pickle.loads(pickle.dumps(reader)).expression("nprong + 0").names == ("nprong",)
        with pytest.raises(io.ReadError, match="no column nprongs; did you mean nprong"):
            reader.require("nprongs > 1")
        with pytest.raises(io.ReadError, match="must hold one number for each slice"):
            chunk.per_slice("prong_energy > 1")
