import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tcvn_reco.analysis.geometry import load_geometry
from tcvn_reco.analysis.saliency.alignment import ACROSS, ALONG, Frames, Points
from tcvn_reco.analysis.saliency.by_class import SaliencyByClass
from tcvn_reco.detectors.nova_geometry import KNOWN
from tcvn_reco.maps import SparseMaps
from tcvn_reco.pixelmap import make_maps

STAND_IN = KNOWN["stand-in"]
COARSE = load_geometry(
    {
        "planePitch": 4,
        "cellPitch": 6,
        "firstPlaneZ": -90,
        "centreCell": (150, 170),
        "xPlanes": "even",
    }
)


def track(origin, direction, first, last, geometry=STAND_IN):
    """The map and window of a straight track, from `first` to `last` cm beyond the origin."""
    points = origin + np.linspace(first, last, 2000)[:, None] * direction
    plane = np.round((points[:, 2] - geometry.firstPlaneZ) / geometry.planePitch)
    view = (plane % 2 != (geometry.xPlanes == "odd")).astype(int)
    across = np.where(view, points[:, 1], points[:, 0])
    cell = np.round(across / geometry.cellPitch + np.take(geometry.centreCell, view))
    none = {"prong_counts": [0], "assn_counts": [0], "assn_prong": [], "assn_hit": []}
    energy = np.full(2000, 2e-4)
    batch, windows = make_maps(
        hit_counts=[2000], plane=plane, cell=cell, view=view, energy=energy, **none
    )
    return batch.slices, windows


def align(maps, frames):
    """(prongs, views, along, across)."""
    points = Points.of(maps, frames)
    cells = points.prong, points.view, points.row, points.column
    return points.sums(cells, (len(maps), 2, len(ALONG), len(ACROSS)), maps.values)


def unit(x, y, z):
    return np.array([x, y, z]) / np.linalg.norm([x, y, z])


def mean_of(values, weights):
    return values @ weights / weights.sum()


angles = st.floats(-55, 55).map(lambda degrees: np.tan(np.radians(degrees)))


@given(
    angles, angles, st.sampled_from([1, -1]), st.floats(0, 14), st.sampled_from([STAND_IN, COARSE])
)
def test_a_straight_track_hangs_from_the_top_centre(slope_x, slope_y, sense, shift, geometry):
    origin, direction = (
        np.array([40 + shift, -75.0, 1000 + shift]),
        sense * unit(slope_x, slope_y, 1),
    )
    maps, windows = track(origin, direction, 0, 250, geometry)
    aligned = align(maps, Frames.of(geometry, windows, [origin], [direction]))[0]
    for view, image in enumerate(aligned):
        length = 250 * np.hypot(direction[view], direction[2])
        assert mean_of(ACROSS, image.sum(0)) == pytest.approx(0, abs=2.1)
        assert np.sqrt(mean_of(ACROSS**2, image.sum(0))) < 5.5
        assert mean_of(ALONG, image.sum(1)) == pytest.approx(length / 2, abs=7)
        area = image.sum() * 10 * 4 / geometry.pixel_size.prod()
        assert area == pytest.approx(maps.to_dense()[0, view].sum(), rel=1e-4)


def test_a_track_off_the_axis_keeps_its_angle_in_centimetres():
    origin = np.array([0.0, 0.0, 500.0])
    maps, windows = track(origin, unit(np.tan(np.radians(35)), 0, 1), 0, 250)
    axis = unit(np.tan(np.radians(20)), 0, 1)
    image = align(maps, Frames.of(STAND_IN, windows, [origin], [axis]))[0, 0]
    angle = np.arctan2(mean_of(ACROSS, image.sum(0)), mean_of(ALONG, image.sum(1)))
    assert np.degrees(angle) == pytest.approx(15, abs=0.5)


def test_only_the_vertex_shows_a_gap():
    vertex, direction = np.array([10.0, 20.0, 800.0]), unit(0.2, -0.1, 1)
    maps, windows = track(vertex, direction, 80, 200)
    for origin, expected in ((vertex, 80), (vertex + 80 * direction, 0)):
        study = SaliencyByClass(["photon"])
        study.add([maps], maps, Frames.of(STAND_IN, windows, [origin], [direction]), np.array([0]))
        assert study.first_hit.mean[0] == pytest.approx(expected, abs=11)


def test_a_view_without_a_direction_is_left_out():
    origin = np.array([0.0, 0.0, 500.0])
    maps, windows = track(origin, unit(0, 0, 1), 0, 100)
    frames, study = Frames.of(STAND_IN, windows, [origin], [[0, 1, 0]]), SaliencyByClass(["a"])
    study.add([maps], maps, frames, np.array([0]))
    assert not align(maps, frames)[0, 0].any()
    assert study.map_counts.tolist() == [1, 1]


def test_grids_hold_class_maps_and_their_differences():
    origin, direction = np.array([0.0, 0.0, 500.0]), unit(0, 0, 1)
    maps, windows = track(origin, direction, 0, 100)
    frames, study = Frames.of(STAND_IN, windows, [origin], [direction]), SaliencyByClass("ab")
    for position, factors in enumerate([(1, 3), (5, 11)]):
        gradients = [
            SparseMaps(maps.shape, maps.offsets, maps.pixels, f * maps.values) for f in factors
        ]
        study.add(gradients, maps, frames, np.array([position]))
    total = align(maps, frames)[0].mean(0).sum()
    assert study.grid(own_class=True).sum((2, 3)) / total == pytest.approx(
        np.array([[1, -2], [6, 11]])
    )
    assert study.grid(own_class=False).sum((2, 3)) / total == pytest.approx(
        np.array([[3, -4], [4, 7]])
    )


def test_profiles_are_integrals_across_the_prong():
    origin = np.array([0.0, 0.0, 500.0])
    maps, windows = track(origin, unit(0.2, 0.1, 1), 0, 200)
    frames = Frames.of(STAND_IN, windows, [origin], [unit(0, 0, 1)])
    image, points = align(maps, frames).sum(1), Points.of(maps, frames)
    assert points.profiles(1, maps.values) == pytest.approx(4 * image.sum(-1))
    assert points.profiles(1, maps.values, True) == pytest.approx(
        4 * image @ np.exp(-(ACROSS**2) / 200)
    )
