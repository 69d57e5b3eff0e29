import io
import os
import shutil
from pathlib import Path

import awkward as ak
import numpy as np
import pytest
from matplotlib.colors import to_hex
from PIL import Image
from support import files
from support.jobs import tcvn

from tcvn_reco import Classifier, Error, SliceBatch
from tcvn_reco.analysis.display import display, draw_slice, prong_colour, read_slice
from tcvn_reco.analysis.geometry import fitting_geometry
from tcvn_reco.analysis.saliency_plots import draw_saliency
from tcvn_reco.detectors.nova_geometry import KNOWN
from tcvn_reco.io import open_reader

ENTRY = 7


def key_of(entry):
    return ":".join(
        str(files.sample()[name][entry]) for name in ("run", "subrun", "event", "slice")
    )


def texts(figure):
    return [text.get_text() for text in figure.findobj(lambda part: hasattr(part, "get_text"))]


def drawn(collection):
    return {tuple(path.vertices[:4].mean(0)) for path in collection.get_paths()}


def test_hits_prongs_and_vertex_are_drawn_at_their_planes_and_cells():
    one = {name: np.asarray(column[ENTRY]) for name, column in files.sample().arrays.items()}
    energy_x, prongs_x, energy_y, prongs_y = display("in.root", ENTRY).axes[:4]
    places = np.stack([one["hit_plane"], one["hit_cell"]], 1)
    for view, (energy, prongs) in enumerate([(energy_x, prongs_x), (energy_y, prongs_y)]):
        here = one["hit_view"] == view
        assert drawn(energy.collections[0]) == set(map(tuple, places[here]))
        total = 1000 * one["hit_energy"][here].sum()
        assert 0 <= energy.collections[0].get_array().sum() - total < 1.1 * here.sum()
        own = one["assn_hit"][one["assn_prong"] == 0]
        assert drawn(prongs.collections[1]) == set(map(tuple, places[own[here[own]]]))
        vertex = one["vertex_z"] / 6.64 - 0.5, one[f"vertex_{'xy'[view]}"] / 3.97 + 191.5
        assert energy.lines[0].get_xydata()[0] == pytest.approx(vertex)


def test_scores_and_truth_are_written_and_a_notebook_gets_a_picture(model):
    view = read_slice("in.root", key_of(ENTRY), model)
    scores = Classifier(model).predict(view.maps)
    figure = display("in.root", ENTRY, model)
    written = texts(figure)
    assert view.entry == ENTRY
    assert {f"{score:.3f}" for score in scores.event[0]} <= set(written)
    assert {f"{score:.2f}" for score in scores.prongs_coarse[0]} <= set(written)
    assert any("Truth: NC" in text for text in written)
    assert figure._repr_png_().startswith(b"\x89PNG")


@pytest.mark.parametrize("name", files.FORMATS)
def test_every_format_shows_the_same_slice(name, folder, model):
    view = read_slice(files.write(folder, name), ENTRY, model)
    assert (view.maps.slices.to_dense()[0] == files.sample().slice_maps[ENTRY]).all()
    assert view.truth_of("event") == "nc"
    assert view.truth["prong"] == ([] if name in files.WITHOUT_PRONGS else ["photon_pi0"])


def test_the_command_writes_png_and_pdf(folder, dune):
    trimmed = files.write_trimmed(folder / r"$\odd$.h5", files.sample())
    tcvn(f"display '{trimmed}' --entry 1 -o a.PDF")
    tcvn(f"display {dune[0]} --model {dune[1]} --entry 0 -o new/b.png")
    assert Path("a.PDF").read_bytes().startswith(b"%PDF")
    assert Path("new/b.png").read_bytes().startswith(b"\x89PNG")


def test_a_blank_slice_says_so(model):
    slices = files.sample()
    files.write_ttree("blank.root", slices, hit_energy=slices.arrays["hit_energy"] * 0)
    assert "not scored" in texts(display("blank.root", 0, model))


def test_prongs_beyond_the_limit_are_marked_and_all_have_their_own_colour(model):
    slices = files.sample(0, 1)
    lists = {n: [[a[0, 0]] * 14] for n, a in slices.arrays.items() if n.startswith("prong_")}
    pairs = dict.fromkeys(("assn_prong", "assn_hit"), ak.Array([list(range(14))]))
    files.write_ttree(
        "busy.root", files.Sample(slices.arrays | lists | pairs, slices.slice_maps, None)
    )
    written = texts(display("busy.root", 0, model))
    assert written.count("not scored: beyond limit") == 2
    assert "and 2 more" in written
    assert len({to_hex(prong_colour(prong)) for prong in range(50)}) == 50


def colours_at(figure, axes, places):
    """The picture's colour at each of some places in the axes' coordinates."""
    image = np.asarray(Image.open(io.BytesIO(figure._repr_png_())))
    x, y = axes.transData.transform(places).astype(int).T
    return image[len(image) - 1 - y, x].astype(int)


@pytest.mark.parametrize("size", [500, 2000])
def test_no_pixel_vanishes_however_large_the_map_or_faint_the_pixel(size):
    rng, maps = np.random.default_rng(0), np.zeros((2, 1, size, size), np.float32)
    places = rng.integers(size, size=(300, 2))
    maps[0, 0, places[:, 0], places[:, 1]] = rng.choice([-3, 1e-4, 1, 1e4], 300)
    maps[1, 0, places[:100, 0], places[:100, 1]] = 1
    view = read_slice(maps)
    figure, gradient = draw_slice(view), draw_saliency(view, 0 * maps, "")
    for axes in figure.axes[:2]:
        assert (colours_at(figure, axes, places).min(1) < 240).all()
    assert (colours_at(gradient, gradient.axes[0], places) != 0xD0).any(1).all()


def test_arrays_of_maps_or_of_hits_are_drawn_as_the_file_is(model):
    from_file = read_slice("in.root", ENTRY, model)
    batch, hits = open_reader("in.root").read().maps(), files.sample().arrays
    for source, which in (
        (batch, ENTRY),
        (batch.to_dense()[ENTRY], 0),
        (hits, ENTRY),
        (ak.Array(hits), ENTRY),
    ):
        view = read_slice(source, which, model)
        assert (view.tables["prong"] == from_file.tables["prong"]).all()
        assert (view.maps.slices.pixels == from_file.maps.slices.pixels).all()
    assert len(display(batch.slices.to_dense()[0]).axes) == 3
    assert "Scores of tiny" in texts(
        display(SliceBatch.from_dense([batch.to_dense()[0]]), 0, model)
    )
    for source, cause in (
        (np.ones((4, 4)), "got the shape"),
        (np.full((1, 2, 2), np.nan), "finite"),
    ):
        with pytest.raises(Error, match=cause):
            display(source)


def test_further_outputs_are_written_with_their_truth(further):
    view = read_slice("in.root", ENTRY, further.path)
    written, true = "\n".join(texts(draw_slice(view))), files.sample()["true_energy"][ENTRY]
    assert f"energy, GeV: {view.tables['energy'][0]:.3g} ± " in written
    assert f"(truly {true:.3g})" in written
    assert f"{view.tables['prong_energy'][0]:.3g} ± " in written
    assert "(truly shower)" in written


def moved(path, move):
    """The example, with its positions as another geometry would give them."""
    slices = files.sample(0, 100)
    names = [f"{point}_{axis}" for point in ("vertex", "prong_start") for axis in "xyz"]
    changed = {name: move(name[-1], slices.arrays[name]) for name in names}
    return open_reader(
        files.write_ttree(path, files.Sample(slices.arrays | changed, slices.slice_maps, None))
    )


def test_the_geometry_that_fits_is_chosen_and_none_is_forced():
    def nova(axis, cm):
        return {"x": cm - 3.97 / 2, "y": cm + 3.97 / 2, "z": (cm / 6.64 - 0.5) * 6.664}[axis]

    assert fitting_geometry(open_reader("in.root")) == KNOWN["stand-in"]
    assert fitting_geometry(moved("nova.root", nova)) == KNOWN["nova-far"]
    assert fitting_geometry(moved("other.root", lambda _, cm: cm + 500)) is None
    assert read_slice("other.root", 0).placement.vertex is None
    Path("other.fcl").write_text(
        "planePitch: 6.64 cellPitch: 3.97 firstPlaneZ: 503.32 centreCell: [65.555, 65.555]"
    )
    found = read_slice("other.root", 0, geometry="other.fcl").placement.vertex
    assert found == pytest.approx(read_slice("in.root", 0).placement.vertex, abs=0.01)


@pytest.mark.parametrize(
    ("line", "status", "cause"),
    [
        ("in.root", 2, "either --entry or --key"),
        ("in.root --entry 0 --key 1:2:3:4", 2, "either --entry or --key"),
        ("in.root --entry 24", 1, "has slices in 24 entries"),
        ("in.root --entry -1", 1, "has slices in 24 entries"),
        ("in.root --entry 3 --slice 1", 1, "entry 3 has no slice 1"),
        ("in.root --key 1:2:3", 1, "four integers"),
        ("in.root --key 1:2:3:4", 1, "no slice with the key 1:2:3:4; its first is"),
        (f"in.root --key 1:2:{10**30}:4", 1, "no slice with the key"),
        ("same.root --key 1:1:1:1", 1, "entry 0; entry 1; entry 2"),
        ("in.root --entry 0 --geometry dune", 1, "nor one of stand-in, nova-far"),
        ("in.root --entry 0 --geometry bad.fcl", 1, "planePitch: expected greater than 0"),
        ("in.root --entry 0 -o in.root", 1, "must end in .png"),
    ],
)
def test_bad_input_names_its_cause(line, status, cause):
    keys = dict.fromkeys(("run", "subrun", "event", "slice"), np.ones(24, int))
    files.write_ttree("same.root", files.sample(), **keys)
    Path("bad.fcl").write_text("planePitch: 0")
    assert cause in tcvn(f"display -o a.png {line}", status)
    assert not Path("a.png").exists()


def test_file_names_stay_text():
    name = os.fsdecode(b"<a>&$x_$\xe9")
    shutil.copy("in.root", f"{name}.root")
    assert "Wrote" in tcvn(f"display {name}.root --entry 0 -o {name}.svg")
    assert "&lt;a&gt;&amp;$x_$?.root" in Path(f"{name}.svg").read_text("utf-8")
