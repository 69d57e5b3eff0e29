"""Both kinds of exported file, called from Python."""

import functools
import json
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from support.models import assert_same_scores, example_slices, make_model, random_slice

from tcvn_reco import Classifier, SparseMaps
from tcvn_reco.export import export, load
from tcvn_reco.scoring.declaration import Declaration

REFUSAL = (RuntimeError, torch.jit.Error)


@pytest.fixture(scope="module", params=["portable", "native"])
def loaded(request, exported):
    @functools.cache
    def get(name):
        file = exported(name, request.param)
        return load(file.path), file.classifier

    return get


def assert_matches(module, classifier, maps):
    expected = classifier.predict(maps, embeddings=True)
    dense, sparse = torch.tensor(maps, dtype=torch.float32), SparseMaps.from_dense(maps)
    fields = map(torch.from_numpy, (sparse.offsets, sparse.pixels, sparse.values))
    for scores in (module.predict(dense), module.predict_sparse(*fields)):
        tables = SimpleNamespace(**{name: table.numpy() for name, table in scores.items()})
        assert_same_scores(tables, expected, 1e-4)
        assert_same_scores(tables, SimpleNamespace(**expected.outputs), 1e-4, expected.outputs)
    event, prongs = module(dense.flatten())
    tables = SimpleNamespace(event=event.numpy(), prongs=prongs.numpy())
    assert_same_scores(tables, expected, 1e-4, ("event", "prongs"))


@pytest.mark.parametrize("prongs", [0, 1, 2, 20, 70])
def test_any_number_of_prongs(loaded, prongs):
    assert_matches(*loaded("tiny"), random_slice(prongs, prongs))


@pytest.mark.parametrize("name", ["further", "alone"])
def test_the_whole_declaration_is_obeyed_and_carried(loaded, name):
    module, classifier = loaded(name)
    for prongs in (0, 1, 4):
        assert_matches(module, classifier, random_slice(prongs, prongs))
    assert Declaration(**json.loads(module.declaration)).declared() == classifier.info.declared()
    assert module.classes.get("prong_kind") == (["track", "shower"] if name == "further" else None)


@pytest.mark.parametrize("blank", [[0], [1], [3], [1, 2, 3], [0, 1, 2, 3]])
def test_blank_maps_are_scored(loaded, blank):
    maps = random_slice(0, 3)
    maps[blank] = 0
    assert_matches(*loaded("tiny"), maps)


@given(data=st.data(), prongs=st.integers(0, 4))
def test_any_shape_and_classes(loaded, data, prongs):
    values = st.sampled_from([0, 0, -0.0, 1e-3, 7, 60.1])
    maps = data.draw(arrays(np.float32, (1 + prongs, 1, 7, 13), elements=values.map(np.float32)))
    assert_matches(*loaded("odd"), maps)


@pytest.mark.parametrize("native", [False, True])
def test_the_shipped_model(tmp_path, native):
    export("demo", tmp_path / "demo.torchscript", native)
    module, classifier = load(tmp_path / "demo.torchscript"), Classifier("demo")
    for maps in example_slices().to_dense()[:20]:
        assert_matches(module, classifier, maps)


def test_every_form_of_the_input_gives_the_same_scores(loaded):
    module, _ = loaded("tiny")
    maps = torch.from_numpy(random_slice(0, 2))
    x = maps.float()
    strided = x.permute(3, 2, 1, 0).contiguous().permute(3, 2, 1, 0)
    forms = [x.flatten(), x.view(1, -1), x.flatten(1), x[None], maps, x.double(), strided]
    for form in [*forms, x.clone().requires_grad_()]:
        torch.testing.assert_close(module(form), module(x), rtol=0, atol=1e-6)
    assert torch.equal(module(x[0])[0], module(x[:1])[0])


@pytest.mark.parametrize(
    "shape", [(), (0,), (15999,), (16001,), (2, 2, 80, 100), (2, 100, 80, 2), (2, 3, 2, 100, 80)]
)
def test_a_wrong_length_or_shape_is_refused(loaded, shape):
    with pytest.raises(REFUSAL, match=r"wrong length or shape.*\[2, 100, 80\].*16000 values"):
        loaded("tiny")[0](torch.zeros(shape))


@pytest.mark.parametrize("value", [np.nan, -1, 256, np.inf, -np.inf])
def test_a_bad_pixel_is_named(loaded, value):
    x = torch.zeros(3, 2, 100, 80)
    x[2, 1, 17, 5] = value
    message = rf"prong map 1 holds {value}\.? at view 1, row 17, column 5.*from 0 to 255"
    with pytest.raises(REFUSAL, match=message):
        loaded("tiny")[0](x)


def test_the_permitted_range_comes_from_the_model_file(loaded):
    module, classifier = loaded("dune")
    maps = random_slice(0, 1, (3, 400, 280)) * np.float32(5000)
    assert_matches(module, classifier, maps)
    negative = np.where(np.arange(280) % 7, maps, -maps - (np.arange(400) == 9)[:, None])
    as_no_hit = module(torch.from_numpy(negative.clip(0)))
    torch.testing.assert_close(module(torch.from_numpy(negative)), as_no_hit, rtol=0, atol=0)
    maps[0, 0, 0, 0] = np.inf
    with pytest.raises(REFUSAL, match="holds inf"):
        module(torch.from_numpy(maps))


@pytest.mark.parametrize("native", [False, True])
def test_an_overflow_is_an_error(tmp_path, native):
    make_model(max_pixel=None, pixel_scale=1.0).save(tmp_path / "model")
    export(tmp_path / "model", tmp_path / "export", native)
    with pytest.raises(REFUSAL, match="overflowed"):
        load(tmp_path / "export")(torch.full((16000,), 3e38))


@pytest.mark.parametrize(
    ("offsets", "pixels", "message"),
    [
        ([0], [], "at least 2 offsets"),
        ([1, 2], [3, 4], "offsets must ascend"),
        ([1, 0, 2], [3, 4], "offsets must ascend"),
        ([0, 3, 2], [3, 4], "offsets must ascend"),
        ([0, 1], [3, 4], "offsets must ascend"),
        ([0, 2], [4, 4], "slice map 0: pixel 4 is repeated"),
        ([0, 0, 2], [4, 3], "prong map 0: pixel 3 is repeated, out of order"),
        ([0, 1], [-1], "pixel -1 .* outside"),
        ([0, 1], [16000], "pixel 16000 .* outside"),
        ([0, 1], [2**32 + 5], "4294967301"),
        ([0, 1], [0.5], "must be integers"),
        ([[0, 1]], [3], "expected offsets of shape"),
    ],
)
def test_bad_sparse_input_is_refused(loaded, offsets, pixels, message):
    places = torch.tensor(pixels) if pixels else torch.zeros(0, dtype=torch.int64)
    with pytest.raises(REFUSAL, match=message):
        loaded("tiny")[0].predict_sparse(torch.tensor(offsets), places, torch.ones(len(pixels)))


def test_a_host_can_read_the_shape_and_classes(loaded):
    module, classifier = loaded("dune")
    assert module.map_shape == [3, 400, 280]
    assert module.event_classes == module.event_fine_classes == ["numu", "nue", "nc", "other"]
    assert module.prong_classes == list(classifier.info.prong.fine)
    assert module.prong_coarse_classes == ["electron", "muon", "proton", "photon", "pion"]


def test_threads_can_share_a_module(loaded):
    module, _ = loaded("tiny")
    slices = [torch.from_numpy(random_slice(seed, seed % 4)) for seed in range(24)]
    with ThreadPoolExecutor(4) as pool:
        together = list(pool.map(module, slices))
    torch.testing.assert_close(together, [*map(module, slices)], rtol=0, atol=0)
