"""`SparseMaps` and `SliceBatch` against the dense arrays that they stand for."""

import pickle

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from tcvn_reco import SliceBatch, SparseMaps
from tcvn_reco.errors import InputError

SHAPE = (2, 3, 7)  # more than one of the spans that the scan skips, and not a multiple of them


def dense_maps(fewest):
    shapes = st.integers(fewest, 4).map(lambda count: (count, *SHAPE))
    return arrays(
        st.sampled_from(["u1", "f4"]), shapes, elements=st.integers(0, 255), fill=st.just(0)
    )


dense_slices = st.lists(dense_maps(1), min_size=1, max_size=4)


def choices(count):
    masks = arrays(bool, count)
    return st.slices(count) | masks | st.lists(st.integers(-count, count - 1), max_size=6)


def assert_holds(batch, slices):
    assert len(batch) == len(slices)
    for ours, expected in zip(batch.to_dense(), slices, strict=True):
        np.testing.assert_array_equal(ours, expected)


@given(dense_maps(0))
def test_from_dense_keeps_the_filled_pixels_in_order(dense):
    maps = SparseMaps.from_dense(dense)
    assert maps.sizes.tolist() == [np.count_nonzero(image) for image in dense]
    assert maps.pixels.tolist() == [pixel for image in dense for pixel in np.flatnonzero(image)]
    np.testing.assert_array_equal(maps.to_dense(), dense)


@given(st.lists(st.tuples(*(st.integers(0, limit - 1) for limit in (3, 2, 2, 2, 3)))))
def test_coordinates_come_in_any_order_and_add_up(rows):
    dense = np.zeros((3, *SHAPE))
    for *where, value in rows:
        dense[tuple(where)] += value
    maps = SparseMaps.from_coordinates([r[:4] for r in rows], [r[4] for r in rows], 3, SHAPE)
    np.testing.assert_equal(vars(maps), vars(SparseMaps.from_dense(dense)))


@given(dense_slices, st.data())
def test_take(slices, data):
    which = data.draw(choices(len(slices)))
    expected = [slices[i] for i in np.arange(len(slices))[which]]
    assert_holds(SliceBatch.from_dense(slices).take(which), expected)


@given(dense_slices, st.data())
def test_keep_prongs(slices, data):
    masks = [data.draw(arrays(bool, len(maps) - 1)) for maps in slices]
    expected = [maps[np.r_[True, mask]] for maps, mask in zip(slices, masks, strict=True)]
    for keep in (np.concatenate(masks), np.concatenate(masks).astype(int)):
        assert_holds(SliceBatch.from_dense(slices).keep_prongs(keep), expected)


@given(dense_slices, dense_slices)
def test_concatenate_and_pickle(first, second):
    batch = SliceBatch.concatenate([SliceBatch.from_dense(first), SliceBatch.from_dense(second)])
    assert_holds(pickle.loads(pickle.dumps(batch)), first + second)
    owners = [index for index, maps in enumerate(first + second) for _ in maps[1:]]
    assert batch.prong_owners.tolist() == owners


def test_lists_become_arrays():
    batch = SliceBatch(SparseMaps([2, 3, 7], [0, 1], [41], [9]), SparseMaps.blank(2, SHAPE), [2.0])
    assert batch.shape == SHAPE
    assert batch.take(0).to_dense()[0].sum(axis=(1, 2, 3)).tolist() == [9, 0, 0]


ONE, TWO, OTHER = (
    SparseMaps.blank(1, SHAPE),
    SparseMaps.blank(2, SHAPE),
    SparseMaps.blank(1, (2, 7, 3)),
)


@pytest.mark.parametrize(
    ("make", "arguments", "cause"),
    [
        (SparseMaps, (SHAPE, [0, 1], [2**32 + 5], [1]), "pixels holds 4294967301"),
        (SparseMaps, (SHAPE, [0, 1], [0.5], [1]), "pixels holds 0.5"),
        (SparseMaps, (SHAPE, [0, 1], [0], [1, 2]), "a value a pixel"),
        (SparseMaps, (SHAPE, [0, 2, 1], [0], [1]), "offsets must ascend"),
        (SparseMaps, (SHAPE, [0], [0], [1]), "offsets must ascend"),
        (SparseMaps, (SHAPE, [], [], []), "offsets must ascend"),
        (SparseMaps.blank, (1, (100, 80)), "views, rows and columns"),
        (SparseMaps.from_dense, (np.ones(SHAPE),), r"got \(2, 3, 7\)"),
        (
            SparseMaps.from_coordinates,
            ([[0, 0, 3, 0]], [1], 1, SHAPE),
            r"is \[0, 0, 3, 0\], outside",
        ),
        (SparseMaps.from_coordinates, ([[0, 0, -1, 0]], [1], 1, SHAPE), "outside"),
        (SparseMaps.from_coordinates, ([[0, 0, 0.5, 0]], [1], 1, SHAPE), "not an integer"),
        (SparseMaps.from_coordinates, ([[0, 0, 0]], [1], 1, SHAPE), r"coordinates \(n, 4\)"),
        (
            SparseMaps.from_coordinates,
            ([[0] * 4], [1], 1, (3, 50000, 50000)),
            "1-2147483647 pixels",
        ),
        (SparseMaps.concatenate, ([ONE, OTHER],), "of one shape"),
        (SliceBatch, (ONE, OTHER, [1]), "the prongs' "),
        (SliceBatch, (ONE, TWO, [1]), "share 2 prong maps among 1 slices"),
        (SliceBatch, (TWO, ONE, [1]), "share 1 prong maps among 2 slices"),
        (SliceBatch, (TWO, ONE, [2, -1]), "prong_counts must share"),
        (SliceBatch.from_dense, ([np.ones((0, *SHAPE))],), "needs its own map"),
    ],
)
def test_inconsistent_maps_are_refused(make, arguments, cause):
    with pytest.raises(InputError, match=cause):
        make(*arguments)
