"""The pixel mapper against NOvA's rule, written out as plain loops."""

import math
from collections import defaultdict
from typing import NamedTuple

import h5py
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tcvn_reco import io
from tcvn_reco.errors import InputError
from tcvn_reco.pixelmap import make_maps


class Hit(NamedTuple):
    plane: int
    cell: int
    view: int = 0
    energy: float = 0.01


def slow_window(hits, rows, columns):
    planes = [hit.plane for hit in hits] or [0]
    first = min(planes)
    for start in range(min(planes), max(planes) - 8):
        if start in planes and sum(start <= plane <= start + 7 for plane in planes) >= 4:
            first = start
            break
    window = [first]
    for view in (0, 1):
        cells = sorted(h.cell for h in hits if h.view == view and 0 <= h.plane - first < 2 * rows)
        window.append((cells[len(cells) // 2] if cells else 0) - columns // 2)
    return window


def slow_map(hits, window, rows, columns):
    stored = defaultdict(float)
    for plane, cell, view, energy in hits:
        row, column = (plane - window[0]) // 2, cell - window[1 + view]
        if 0 <= row < rows and 0 <= column < columns:
            stored[view, row, column] += float(np.float32(energy)) / 2100
    image = np.zeros((2, rows, columns))
    for pixel, value in stored.items():
        image[pixel] = min(255, max(0, math.ceil(value / (1.322e-4 / 255))))
    return image


def columns_of(*slices):
    """Each slice is its hits, and for each prong the positions of its hits."""
    hits = [hit for own, _ in slices for hit in own]
    pairs = [
        [(p, hit) for p, own in enumerate(prongs) for hit in own][::-1] for _, prongs in slices
    ]
    return {
        **{name: [getattr(hit, name) for hit in hits] for name in Hit._fields},
        "hit_counts": [len(own) for own, _ in slices],
        "prong_counts": [len(prongs) for _, prongs in slices],
        "assn_counts": [len(own) for own in pairs],
        "assn_prong": [prong for own in pairs for prong, _ in own],
        "assn_hit": [hit for own in pairs for _, hit in own],
    }


def one_slice(hits, prongs=()):
    batch, windows = make_maps(**columns_of((hits, prongs)))
    return batch.to_dense()[0], windows[0].tolist()


@st.composite
def slices(draw):
    # Narrow ranges make hits share cells and crowd planes; wide ones push them off the map.
    planes, cells = (st.integers(0, draw(st.sampled_from([3, 12, 30, 300]))) for _ in range(2))
    energies = st.floats(-(2**-6), 2**-2, width=32)
    hit = st.builds(Hit, planes, cells, st.integers(0, 1), energies)
    hits = draw(st.lists(hit, min_size=draw(st.sampled_from([0, 10])), max_size=30))
    members = st.lists(st.integers(0, len(hits) - 1), max_size=8) if hits else st.just([])
    return hits, draw(st.lists(members, max_size=3))


@settings(max_examples=100)
@given(st.lists(slices(), max_size=2), st.sampled_from([(100, 80), (5, 7), (1, 1)]))
def test_any_hits_follow_the_rule(given_slices, extents):
    batch, windows = make_maps(**columns_of(*given_slices), shape=(2, *extents))
    for (hits, prongs), maps, window in zip(given_slices, batch.to_dense(), windows, strict=True):
        assert window.tolist() == slow_window(hits, *extents)
        groups = [hits, *([hits[i] for i in sorted(set(own))] for own in prongs)]
        np.testing.assert_array_equal(maps, [slow_map(g, window, *extents) for g in groups])
    assert batch.slices.values.all() and batch.prongs.values.all()


def test_the_example_file_follows_the_rule():
    with io.open_reader(io.EXAMPLE_FILE) as reader:
        columns = reader.read(0, 100).hits._asdict()
    batch, windows = make_maps(**columns)
    hits = iter(map(Hit, *(columns[name].tolist() for name in Hit._fields)))
    for count, image, window in zip(
        columns["hit_counts"], batch.slices.to_dense(), windows, strict=True
    ):
        own = [next(hits) for _ in range(count)]
        assert window.tolist() == slow_window(own, 100, 80)
        np.testing.assert_array_equal(image, slow_map(own, window, 100, 80))


def test_the_maps_are_those_stored_in_h5caf(test_data):
    with io.open_reader(test_data / "sample" / "test.root") as reader:
        batch, windows = make_maps(**reader.read(0, 300).hits._asdict())
    with h5py.File(test_data / "formats" / "test300.h5caf.h5") as file:
        for name, maps, expected in (
            ("rec.training", batch.slices, windows),
            ("rec.vtx.elastic.fuzzyk.png", batch.prongs, windows[batch.prong_owners]),
        ):
            table = file[f"{name}.cvnmaps"]
            stored = np.hstack([table[key] for key in ("firstplane", "firstcellx", "firstcelly")])
            np.testing.assert_array_equal(stored.view(np.int32), expected)
            assert np.array_equal(table["cvnmap"], maps.to_dense().reshape(-1, 16000))


@pytest.mark.parametrize(
    ("planes", "first"),
    [
        ([3, 50, 51, 52, 57, 70], 50),  # a stray hit upstream is lost
        ([3, 50, 51, 52, 58, 70], 3),  # four hits, but in nine planes
        ([3, 50, 50, 50, 50, 59], 50),
        ([3, 50, 50, 50, 50, 58], 3),  # the scan stops eight planes from the end
        ([], 0),
    ],
)
def test_the_first_plane(planes, first):
    assert one_slice([Hit(plane, 100) for plane in planes])[1][0] == first


def test_the_centre_is_the_upper_unweighted_median_and_is_not_clamped():
    hits = [Hit(0, 1, energy=5), Hit(0, 2), Hit(0, 3), Hit(0, 9)]
    assert one_slice(hits)[1] == [0, 3 - 40, 0 - 40]


def test_the_edges_of_the_window():
    hits = [Hit(10, cell) for cell in (59, 60, 100, 139, 140)] + [Hit(209, 100), Hit(210, 100)]
    assert np.argwhere(one_slice(hits)[0][0, 0]).tolist() == [[0, 0], [0, 40], [0, 79], [99, 40]]


@pytest.mark.parametrize(
    ("mev", "count"),
    [([0], 0), ([-1], 0), ([1e-6], 1), ([1.088], 1), ([1.089], 2), ([0.5, 0.5], 1), ([1e6], 255)],
)
def test_counts(mev, count):
    assert one_slice([Hit(0, 0, 0, energy / 1000) for energy in mev])[0].sum() == count


@pytest.mark.parametrize("dtype", ["u1", "i2", ">u4", "u8", "f4"])
def test_columns_of_any_type(dtype):
    columns = columns_of(([Hit(3, 5), Hit(200, 7, 1)], [[1]]))
    typed = {k: v if k == "energy" else np.array(v, dtype) for k, v in columns.items()}
    np.testing.assert_array_equal(
        make_maps(**typed)[0].to_dense(), make_maps(**columns)[0].to_dense()
    )


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"energy": [1, np.nan]}, "slice 1: hit 0 has energy nan"),
        ({"view": [0, 2]}, "slice 1: hit 0 has view 2"),
        ({"plane": [0, -5]}, "has plane -5"),
        ({"cell": [0, 2**32]}, "cell 4294967296"),
        ({"cell": [0, 1.5]}, "cell holds 1.5, not an integer"),
        ({"cell": [0, np.nan]}, "cell holds nan"),
        ({"cell": [0]}, "cell must be a vector of 2"),
        ({"assn_hit": [1]}, "prong 0 with hit 1 is out of range"),
        ({"assn_prong": [-1]}, "prong -1 with hit 0 is out of range"),
        ({"hit_counts": [1, 2]}, "count of hits is 2, but 1 are left"),
        ({"hit_counts": [0, 1]}, "leave 1 hits"),
        ({"prong_counts": [0, -1]}, "0-65536 prongs"),
        ({"prong_counts": [0, 10**7]}, "0-65536 prongs"),
        ({"shape": (3, 400, 280)}, "2 views"),
        ({"shape": (100, 80)}, "views, rows and columns"),
    ],
    ids=str,
)
def test_bad_columns_are_refused(changes, cause):
    columns = columns_of(([Hit(0, 0)], []), ([Hit(0, 0)], [[0]]))
    with pytest.raises(InputError, match=cause):
        make_maps(**columns | changes)
