"""The engine, the module on our kernels, and the module on stock operators are one function."""

from types import SimpleNamespace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support.models import (
    TABLES,
    assert_same_scores,
    example_slices,
    make_model,
    module_scores,
    random_slice,
    random_slices,
)
from support.sparse import instruction_set

from tcvn_reco import Classifier, SliceBatch, sparse
from tcvn_reco.classes import DUNE_EVENT, DUNE_PRONG
from tcvn_reco.model import PRESETS, TransformerCVN

every_instruction_set = pytest.mark.parametrize("isa", sparse.instruction_sets())


def portable_scores(model, batch):
    with sparse.use_portable():
        return module_scores(model, batch)


@pytest.fixture(scope="module", params=["demo", "paper", "compact"])
def case(request, tmp_path_factory):
    """The shipped, trained model and both presets, on simulated slices and awkward ones."""
    if request.param == "demo":
        source, model = "demo", TransformerCVN.load("demo")
    else:
        source, model = tmp_path_factory.mktemp("model") / "m", make_model(PRESETS[request.param])
        model.save(source)
    awkward = [random_slice(seed, prongs) for seed, prongs in enumerate([0, 30, 1, 2])]
    awkward[2][:] = awkward[3][1] = 0
    awkward[3][0, :, ::99, ::79] = 255
    simulated = example_slices().take(slice(12))
    batch = SliceBatch.concatenate([simulated, SliceBatch.from_dense(awkward)])
    return SimpleNamespace(
        source=source, model=model, batch=batch, portable=portable_scores(model, batch)
    )


@every_instruction_set
def test_three_ways_agree(case, isa):
    with instruction_set(isa):
        scores = Classifier(case.source).predict(case.batch, embeddings=True)
        assert_same_scores(scores, module_scores(case.model, case.batch), 1e-4)
    assert_same_scores(scores, case.portable, 1e-4)


@every_instruction_set
def test_int8_is_close_to_float32(case, isa):
    batch = example_slices().take(slice(12))
    with instruction_set(isa):
        rounded = Classifier(case.source, precision="int8").predict(batch)
    exact = Classifier(case.source).predict(batch)
    assert not np.array_equal(rounded.event, exact.event)
    assert_same_scores(rounded, exact, 0.05, TABLES[:4])


@pytest.mark.parametrize("precision", ["float32", "int8"])
def test_a_slice_scores_the_same_bits_in_any_batch_and_with_any_threads(case, precision):
    classifier = Classifier(case.source, precision=precision)
    together = classifier.predict(case.batch, embeddings=True)
    for index, maps in enumerate(case.batch.to_dense()):
        assert_same_scores(classifier.predict(maps, embeddings=True), together[index])
    threaded = Classifier(case.source, threads=3, precision=precision)
    assert_same_scores(threaded.predict(case.batch, embeddings=True), together)


def test_dune_maps(tmp_path):
    """Three views, uncapped values that are not whole, and other classes."""
    shape = (3, 400, 280)
    model = make_model(
        PRESETS["compact"],
        map_shape=shape,
        max_pixel=None,
        event_classes=DUNE_EVENT,
        prong_classes=DUNE_PRONG,
    )
    model.save(tmp_path / "dune")
    slices = [random_slice(prongs, prongs, shape) * np.float32(17.3) for prongs in (0, 3)]
    scores = Classifier(tmp_path / "dune").predict(slices, embeddings=True)
    assert (scores.event.shape, scores.prongs.shape) == ((2, 4), (3, 8))
    assert_same_scores(scores, portable_scores(model, SliceBatch.from_dense(slices)), 1e-4)


def test_a_completely_full_map(tiny, tiny_path):
    maps = np.random.default_rng(0).integers(1, 256, (2, 2, 100, 80))
    expected = portable_scores(
        TransformerCVN.load(tiny_path).double(), SliceBatch.from_dense([maps])
    )
    assert_same_scores(tiny.predict([maps], embeddings=True), expected, 1e-4)


widths = st.integers(1, 70)


@st.composite
def settings(draw):
    blocks = draw(st.lists(st.integers(0, 2), min_size=1, max_size=3))
    stride, heads = draw(st.integers(1, 3)), draw(st.integers(1, 3))
    return {
        "map_shape": draw(st.tuples(st.integers(1, 3), st.integers(1, 33), st.integers(1, 33))),
        "split_views": draw(st.booleans()),
        "log_pixels": draw(st.booleans()),
        "position": draw(st.booleans()),
        "stem_kernel": draw(st.integers(1, 7)) | (stride == 1),
        "stem_stride": stride,
        "stem_pool": draw(st.booleans()),
        "blocks": blocks,
        "transitions": [draw(widths) for _ in blocks[1:]],
        "bottleneck": draw(st.none() | widths),
        "pooling": draw(st.permutations(["mean", "sum", "max"]))[: draw(st.integers(1, 3))],
        "encoder_layers": draw(st.integers(0, 2)),
        "heads": heads,
        "width": heads * draw(st.integers(3, 20)),
        **{
            name: draw(widths)
            for name in ("stem_channels", "growth", "embedding", "type_embedding", "feed_forward")
        },
    }


@given(settings(), st.sampled_from(sparse.instruction_sets()))
def test_networks_of_any_shape(tmp_path, changes, isa):
    model = make_model(**changes)
    model.save(tmp_path / "model")
    batch = random_slices([2, 0, 5], changes["map_shape"])
    with instruction_set(isa):
        scores = Classifier(tmp_path / "model").predict(batch, embeddings=True)
    assert_same_scores(scores, portable_scores(model.double(), batch), 1e-4)
