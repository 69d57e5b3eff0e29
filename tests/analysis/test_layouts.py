"""Users' own layouts, from the folder `cases` of the test data."""

import numpy as np
import pytest
import uproot
from support.jobs import tcvn
from support.models import make_model

from tcvn_reco import Error
from tcvn_reco.analysis.display import draw_slice, read_slice
from tcvn_reco.analysis.evaluation import evaluate
from tcvn_reco.analysis.inputs import Inputs
from tcvn_reco.detectors import dune
from tcvn_reco.io import EXAMPLE_FILE
from tcvn_reco.io.description import Description


@pytest.fixture(scope="module")
def dune_model(tmp_path_factory):
    path = tmp_path_factory.mktemp("dune") / "dune.safetensors"
    make_model(**dune.MODEL_SETTINGS).save(path)
    return path


@pytest.mark.parametrize(
    ("name", "settings"),
    [
        ("mev.root", {"branches": {"hit_energy": "hit_energy / 1000"}}),
        ("maps_0_to_1.h5", {"mapScale": 255}),
        ("planes_per_view.root", {"branches": {"hit_plane": "2 * hit_plane + 1 - hit_view"}}),
        ("no_view.root", {"branches": {"hit_view": "1 - hit_plane % 2"}}),
        ("events.root", {}),
        ("prong_hits.root", {}),
        ("hit_prong.root", {}),
    ],
)
def test_a_described_layout_gives_the_plain_ones_figures_and_display(name, settings, test_data):
    path, description = test_data / "cases" / name, Description(**settings)
    plain = EXAMPLE_FILE if "prong" in name else test_data / "cases" / "plain.root"
    ours, theirs = (
        evaluate(Inputs(file, 60, description=each, event_truth="8"), "demo", replicas=0).models[0]
        for file, each in ((path, description), (plain, None))
    )
    assert ours.event.coarse.counts == pytest.approx(theirs.event.coarse.counts, abs=2)
    shown, expected = read_slice(path, 5, "demo", description=description), read_slice(plain, 5)
    assert shown.maps.slices.to_dense() == pytest.approx(expected.maps.slices.to_dense(), abs=1.01)
    if settings:
        make_model(pixel_spread={"low": 2, "median": 9, "high": 33}).save("seen.safetensors")
        with pytest.raises(Error, match=r"does not fit the model|no branch hit_view"):
            read_slice(path, 5, "seen.safetensors")


def test_a_slice_is_found_by_its_entry_and_number(test_data):
    path = test_data / "cases" / "events.root"
    owners = uproot.open(path).values()[0]["hit_slice"].array()[2]
    view = read_slice(path, (2, 1))
    assert view.place == "entry 2, slice 1"
    assert view.maps.slices.sizes[0] + view.placement.hits_outside == sum(owners == 1)


def test_dune_hits_are_drawn_at_their_wires_and_ticks_and_evaluated(test_data, dune_model):
    path = test_data / "cases" / "dune_hits.root"
    view, chunk = read_slice(path, 0, dune_model), Inputs(path).readers[0].read(0, 1)
    figure, inside = draw_slice(view), 0
    for side in range(3):
        axes = figure.axes[2 * side]
        centres = np.array([each.vertices[:4].mean(0) for each in axes.collections[0].get_paths()])
        hits = np.stack([chunk.flat("hit_wire"), chunk.flat("hit_tick")], 1)
        distances = abs(hits[chunk.flat("hit_view") == side, None] - centres)
        near = (distances <= (3.5, 12.001)).all(2)
        inside += near.any(1).sum()
        assert near.any(0).all()
        vertex = [chunk.flat(f"vertex_{name}").ravel()[side] for name in ("wire", "tick")]
        assert axes.lines[0].get_xydata()[0].tolist() == vertex
    assert inside + view.placement.hits_outside == pytest.approx(len(hits), abs=3)
    found = evaluate(Inputs(path, event_truth="len(hit_wire) % 4"), dune_model, replicas=0)
    assert found.models[0].event.coarse.counts.sum() == len(Inputs(path))


def test_the_commands_take_the_shared_options(test_data):
    line = f"display {test_data}/cases/mev.root --entry 0 --model demo -o a.png"
    assert "does not fit" in tcvn(line, 1)
    tcvn(f"{line} --no-input-check")
    tcvn(line, job='source.branches.hit_energy: "hit_energy / 1000"')
