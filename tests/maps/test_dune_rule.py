"""DUNE's map rule, against DUNE's own maps and against the rule's wording."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_array_equal

from tcvn_reco import io
from tcvn_reco.detectors.dune import DuneRule
from tcvn_reco.errors import InputError
from tcvn_reco.io.description import Description
from tcvn_reco.model import PRESETS
from tcvn_reco.pixelmap import make_maps

SMALL, SHAPE = DuneRule(3, 4, (5, -2), 6), (2, 4, 5)


def maps_of(hits, vertex, prongs=2):
    view, wire, tick, charge, prong = np.reshape(hits, (-1, 5)).T
    owned = np.flatnonzero(prong >= 0)
    return make_maps(
        hit_counts=[len(hits)], plane=wire, cell=tick, view=view, energy=charge,
        prong_counts=[prongs], assn_counts=[len(owned)], assn_prong=prong[owned], assn_hit=owned,
        shape=SHAPE, rule=SMALL, vertex_wire=[vertex[0]], vertex_tick=[vertex[1]],
    )  # fmt: skip


def test_the_maps_are_exactly_those_of_dunes_code(test_data):
    expected = np.load(test_data / "cases/dune_hits.npz")
    with io.open_reader(test_data / "cases/dune_hits.root") as reader:
        slices = reader.read().maps(PRESETS["dune"]).to_dense()
    for entry, maps in enumerate(slices):
        own = expected["pixels"][:, 0] == entry
        theirs = np.zeros_like(maps)
        theirs[tuple(expected["pixels"][own, 1:].T)] = expected["values"][own]
        assert_array_equal(maps, theirs)
    assert len(slices) == 12


near = st.integers(-8, 16)
hit = st.tuples(st.integers(0, 1), near, near, st.integers(-3, 9), st.integers(-1, 1))


@given(st.lists(hit, max_size=80), st.tuples(*[st.tuples(*[st.integers(-2, 2)] * 2)] * 2))
def test_any_hits_follow_the_rule(hits, vertex):
    first_wire, first_tick = np.subtract(vertex[0], (5, -2)), np.subtract(vertex[1], 6)
    charges, owners = np.zeros(SHAPE), np.full(SHAPE, -1)
    for view, wire, tick, charge, prong in hits:
        w, t = wire - first_wire[view], tick - first_tick[view]
        if 0 <= w < 11 and 0 <= t < 18:
            charges[view, (w + 1) // 3, (t + 2) // 4] += charge
            owners[view, (w + 1) // 3, (t + 2) // 4] = prong
    batch, windows = maps_of(hits, vertex)
    assert_array_equal(batch.to_dense()[0], [charges, *(charges * (owners == i) for i in (0, 1))])
    assert windows.tolist() == [[*first_wire, *first_tick]]


@pytest.mark.parametrize(
    ("one", "cause"),
    [
        ((2, 0, 0, 1, 0), "view 2"),
        ((0, 2**40, 0, 1, 0), "which no detector has"),
        ((0, 0, 0, np.nan, 0), "has energy nan"),
        ((0, 0, 0, 1, 2), "out of range"),
    ],
)
def test_an_impossible_hit_is_named(one, cause):
    with pytest.raises(InputError, match=f"slice 0: .*{cause}"):
        maps_of([one], [(0, 0), (0, 0)])


def test_a_hits_tick_is_rounded_and_the_vertexs_is_cut_off():
    hits = {"hit_view": [0] * 3, "hit_wire": [0, 7, 14], "hit_charge": [1.0] * 3}
    vertex = {"vertex_wire": [392] * 3, "vertex_tick": [3361.9] * 3}
    row = hits | vertex | {"hit_tick": [12.49, 12.5, 0.4]}
    maps = Description().wrap([row]).read().maps().slices.to_dense()
    assert np.argwhere(maps[0, 0]).tolist() == [[0, 0], [1, 1]]
