"""What `Classifier.predict` takes, and what it refuses."""

import numpy as np
import pytest
import torch
from support.models import assert_same_scores, make_model, random_slice

from tcvn_reco import Classifier, SliceBatch, SparseMaps
from tcvn_reco.errors import InputError

MAPS = random_slice(0, 2)
MAPS.flags.writeable = False


def misaligned(maps):
    return np.frombuffer(b"\0" + maps.astype(np.float32).tobytes(), np.float32, offset=1).reshape(
        maps.shape
    )


def with_stored_zeros(maps):
    pixels = np.tile(np.arange(maps[0].size), len(maps))
    return SparseMaps(maps.shape[1:], np.arange(len(maps) + 1) * maps[0].size, pixels, maps.ravel())


FORMS = {
    **{
        dtype: lambda maps, dtype=dtype: maps.astype(dtype)
        for dtype in ("i1", "u2", ">i4", "i8", "u8", "f2", "f4", ">f4", "f8", "longdouble")
    },
    "column-major": np.asfortranarray,
    "every other": lambda maps: np.repeat(maps, 2, axis=3)[..., ::2],
    "reversed": lambda maps: maps[::-1].astype(np.float32)[::-1],
    "misaligned": misaligned,
    "negative zero": lambda maps: np.where(maps, maps, -0.0),
    "nested lists": np.ndarray.tolist,
    "list of maps": list,
    "tensor": torch.tensor,
    "sparse": SparseMaps.from_dense,
    "stored zeros": with_stored_zeros,
}


@pytest.mark.parametrize("form", FORMS)
def test_every_form_of_a_slice_scores_the_same(tiny, form):
    assert_same_scores(tiny.predict(FORMS[form](MAPS), True), tiny.predict(MAPS, True))


@pytest.mark.parametrize(
    "form",
    [
        list,
        tuple,
        np.stack,
        SliceBatch.from_dense,
        lambda slices: [slices[0], SparseMaps.from_dense(slices[1])],
    ],
)
def test_every_form_of_a_batch_scores_the_same(tiny, form):
    slices = [MAPS, random_slice(1, 2)]
    scores = tiny.predict(form(slices), embeddings=True)
    assert scores.prong_counts.tolist() == [2, 2]
    for ours, maps in zip(scores, slices, strict=True):
        assert_same_scores(ours, tiny.predict(maps, embeddings=True))
    assert_same_scores(scores[-1], scores[1])


@pytest.mark.parametrize("prongs", [0, 1, 30, 300])
def test_one_slice_gives_probabilities(tiny, prongs):
    scores = tiny.predict(random_slice(0, prongs))
    tables = (scores.event, scores.event_fine, scores.prongs, scores.prongs_coarse)
    assert [table.shape for table in tables] == [(4,), (10,), (prongs, 9), (prongs, 5)]
    for table in tables:
        assert table.dtype == np.float32 and (table >= 0).all()
        np.testing.assert_allclose(table.sum(-1), 1, 1e-5)
    assert scores.prong_embeddings.shape == (prongs, 0)
    with pytest.raises(TypeError, match="already the scores of one slice"):
        scores[0]


@pytest.mark.parametrize("nothing", [[], SliceBatch.from_dense([MAPS]).take([])])
def test_an_empty_batch(tiny_path, nothing):
    scores = Classifier(tiny_path, threads=2).predict(nothing)
    assert (scores.event.shape, scores.prongs.shape) == ((0, 4), (0, 9))


@pytest.mark.parametrize(
    ("maps", "cause"),
    [
        (MAPS[0], r"\(1 \+ prongs, 2, 100, 80\), got \(2, 100, 80\)"),
        (MAPS.ravel(), r"got \(48000,\)"),
        (MAPS.swapaxes(2, 3), r"got \(3, 2, 80, 100\)"),
        (np.moveaxis(MAPS, 1, 3), r"got \(3, 100, 80, 2\)"),
        ([MAPS, MAPS[0]], r"got \(2, 100, 80\)"),
        (SparseMaps.from_dense(MAPS.swapaxes(2, 3)), r"takes maps \(2, 100, 80\), got \(2, 80"),
        (MAPS[:0], "needs its own map"),
        (SparseMaps.from_dense(MAPS[:0]), "needs its own map"),
        ([MAPS[0], MAPS[0, 0]], "must be an array of numbers"),
        (MAPS * 1j, "real numbers, got complex"),
        ("slice.root", "real numbers"),
        (None, "real numbers"),
    ],
)
def test_a_wrong_shape_or_type_is_refused(tiny, maps, cause):
    with pytest.raises(InputError, match=cause):
        tiny.predict(maps)


@pytest.mark.parametrize("threads", [1, 2])
@pytest.mark.parametrize("form", [list, SliceBatch.from_dense])
@pytest.mark.parametrize("value", [np.nan, np.inf, -np.inf, -1, -0.5, 255.5, 256])
def test_a_bad_pixel_is_located(tiny_path, value, form, threads):
    slices = [MAPS.astype(np.float32) for _ in range(3)]
    slices[2][2, 1, 42, 7] = value
    cause = f"prong map 5 holds {value} at view 1, row 42, column 7; .* from 0 to 255"
    with pytest.raises(InputError, match=cause):
        Classifier(tiny_path, threads).predict(form(slices))


@pytest.mark.parametrize("pixels", [[5, 5], [6, 5], [-1, 5], [5, 16000]])
def test_bad_sparse_positions_are_refused(tiny, pixels):
    with pytest.raises(InputError, match="repeated, out of order or outside"):
        tiny.predict(SparseMaps((2, 100, 80), [0, 2], pixels, [1, 1]))


def test_sparse_maps_changed_after_their_checks_are_refused(tiny):
    batch = SliceBatch.from_dense([MAPS])
    batch.prong_counts[0] = 10**6
    with pytest.raises(InputError, match="do not add up"):
        tiny.predict(batch)
    batch.slices.offsets[1] = 10**6
    with pytest.raises(InputError, match="offsets must ascend"):
        tiny.predict(batch)


@pytest.mark.parametrize("precision", ["float32", "int8"])
@pytest.mark.parametrize("value", [np.nan, np.inf, 3e38])
def test_a_model_without_a_cap_never_gives_nan(tmp_path, value, precision):
    make_model(max_pixel=None, stem_channels=32, embedding=32, width=32).save(tmp_path / "model")
    with pytest.raises(InputError, match="pixel values"):
        Classifier(tmp_path / "model", precision=precision).predict(np.where(MAPS, value, 0))


@pytest.mark.parametrize(
    "options",
    [{"threads": 0}, {"threads": -1}, {"threads": 1.5}, {"precision": "fp16"}, {"precision": None}],
    ids=str,
)
def test_bad_options(tiny_path, options):
    with pytest.raises(InputError, match=next(iter(options))):
        Classifier(tiny_path, **options)
