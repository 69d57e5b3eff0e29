import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from tcvn_reco.maps import SliceBatch
from tcvn_reco.selection import Status, select, spread

PRONG = st.tuples(st.booleans(), st.integers(0, 3))  # has a map; energy, with many ties
SLICES = st.lists(st.tuples(st.booleans(), st.lists(PRONG, max_size=8)), min_size=1, max_size=5)


def batch_of(slices):
    filled = [[has_map] + [prong[0] for prong in prongs] for has_map, prongs in slices]
    return SliceBatch.from_dense([np.array(maps, float).reshape(-1, 1, 1, 1) for maps in filled])


def prong_statuses(has_map, prongs, limit, by_energy):
    usable = [i for i, (filled, _) in enumerate(prongs) if filled]
    best = sorted(usable, key=lambda i: -prongs[i][1] * by_energy)[:limit]
    for i in range(len(prongs)):
        if i not in usable:
            yield Status.NO_MAP
        elif not has_map:
            yield Status.SLICE_NOT_SCORED
        else:
            yield Status.SCORED if i in best else Status.BEYOND_LIMIT


@given(SLICES, st.integers(0, 4), st.booleans())
def test_selection_follows_the_rule_slice_by_slice(slices, limit, by_energy):
    energies = np.array([energy for _, prongs in slices for _, energy in prongs], np.uint8)
    chosen = select(batch_of(slices), energies if by_energy else None, max_prongs=limit)

    expected = [list(prong_statuses(*slice_, limit, by_energy)) for slice_ in slices]
    assert chosen.prong_status.tolist() == [status for part in expected for status in part]
    assert chosen.slices.tolist() == [has_map for has_map, _ in slices]
    assert chosen.batch.prong_counts.tolist() == [
        part.count(Status.SCORED) for part, (kept, _) in zip(expected, slices, strict=True) if kept
    ]


def test_ten_prongs_are_kept_by_default_in_stored_order():
    batch = SliceBatch.from_dense([np.arange(1, 14).reshape(-1, 1, 1, 1)])
    chosen = select(batch, np.array([5.0, 1, 9, 9, 9, 9, 9, 9, 9, 9, 2, 9]))
    assert chosen.batch.prongs.values.tolist() == [2, 4, 5, 6, 7, 8, 9, 10, 11, 13]


def test_slices_of_a_file_without_prong_maps_say_so():
    chosen = select(batch_of([(True, []), (False, [])]), has_prong_maps=False)
    assert chosen.slice_status.tolist() == [Status.SCORED_WITHOUT_PRONGS, Status.NO_MAP]
    assert spread(np.array([[0.5, 0.5]]), chosen.slices).tolist() == [[0.5, 0.5], [-5, -5]]
