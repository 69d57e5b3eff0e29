"""Files that are missing, foreign, damaged, newer, or wrong under a valid checksum."""

import copy
import hashlib
import json
import os
import zlib
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
import safetensors.numpy
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from support.models import assert_same_scores, module_scores

from tcvn_reco import Classifier, Error, SliceBatch, _core, io
from tcvn_reco.classes import NOVA_EVENT, NOVA_PRONG
from tcvn_reco.errors import InputError, ModelError
from tcvn_reco.model import TransformerCVN
from tcvn_reco.modelfile import is_model_file
from tcvn_reco.scoring.declaration import Declaration

# Written by release 0.1.0, with the scores that stock torch operators gave in float64. Users keep
# such files for years: never write these again, and give a new format a pair of its own.
FROZEN = Path(__file__).parent / "data" / "format_1.safetensors"
RECORD = json.loads(FROZEN.with_suffix(".json").read_text())
CONTENTS = FROZEN.read_bytes()
MAPS = np.zeros((3, 2, 100, 80), np.uint8)
MAPS.flat[RECORD["positions"]] = RECORD["values"]

with safetensors.safe_open(FROZEN, "numpy") as file:
    DESCRIPTION = json.loads(file.metadata()["tcvn_reco"])
TENSORS = {k: v for k, v in safetensors.numpy.load(CONTENTS).items() if k != "checksum"}


def assemble(text, tensors=TENSORS):
    """A file with a valid checksum, by the recipe in docs/model-file.md."""
    checked = text.encode() + b"".join(tensors[name].tobytes() for name in sorted(tensors))
    checksum = np.array([zlib.crc32(checked)], np.uint32).view(np.int32)
    return safetensors.numpy.save({**tensors, "checksum": checksum}, {"tcvn_reco": text})


def changed(*edits):
    """The description after setting (place, value) pairs. The value ... deletes."""
    description = copy.deepcopy(DESCRIPTION)
    for (*parents, last), value in edits:
        node = description
        for key in parents:
            node = node[key]
        if value is ...:
            del node[last]
        else:
            node[last] = copy.deepcopy(value)
    return json.dumps(description)


@pytest.fixture
def written(tmp_path):
    def write(contents):
        (tmp_path / "model").write_bytes(contents)
        return tmp_path / "model"

    return write


def test_a_format_1_file_still_gives_its_scores():
    expected = SimpleNamespace(**{key: np.array(rows) for key, rows in RECORD["scores"].items()})
    assert_same_scores(Classifier(FROZEN).predict([MAPS], embeddings=True), expected, 1e-5)
    module = TransformerCVN.load(FROZEN)
    assert_same_scores(module_scores(module, SliceBatch.from_dense([MAPS])), expected, 1e-5)


def test_a_format_1_file_gets_its_declaration_from_its_notes(written):
    prior = {
        "event": dict.fromkeys(NOVA_EVENT.coarse, 0.25),
        "prong": dict.fromkeys(NOVA_PRONG.coarse, 0),
    }
    training = {
        "data": {"maxProngs": 20, "eventLabel": "mine", "prongLabel": None},
        "class_prior": prior,
    }
    info = Classifier(written(assemble(changed((("notes", "training"), training))))).info
    assert (info.prong_choice.limit, info.saw_prongs, info.pixel_spread) == (20, False, None)
    assert [(it.truth, it.trained) for it in info.outputs] == [("mine", True), (None, False)]
    assert Classifier(FROZEN).info.declared() == Declaration().declared()


@pytest.mark.parametrize(
    "notes", [3, {"data": []}, {"data": {"maxProngs": "x"}, "class_prior": {"prong": {"a": 1}}}]
)
def test_a_users_own_notes_in_a_format_1_file_declare_nothing(written, notes):
    info = Classifier(written(assemble(changed((("notes", "training"), notes))))).info
    assert info.declared() == Declaration().declared()


def test_a_format_2_file_still_gives_its_scores():
    path = FROZEN.with_name("format_2.safetensors")
    outputs = Classifier(path).predict([MAPS], embeddings=True).outputs
    expected = json.loads(path.with_suffix(".json").read_text())
    assert list(outputs) == list(expected) and "prong_shape_fine" in outputs
    for name, rows in expected.items():
        np.testing.assert_allclose(outputs[name], rows, 1e-5, 1e-5, err_msg=name)
    assert TransformerCVN.load(path).config.declared() == Classifier(path).info.declared()


def test_info(written):
    info = Classifier(FROZEN).info
    assert (info.format_version, info.map_shape, info.max_pixel) == (1, (2, 100, 80), 255)
    assert (info.event, info.prong) == (NOVA_EVENT, NOVA_PRONG)
    assert info.sha256 == hashlib.sha256(CONTENTS).hexdigest()
    assert info.parameters == sum(t.size for name, t in TENSORS.items() if "running" not in name)
    assert Classifier(written(assemble(json.dumps(DESCRIPTION, indent=1)))).info.event == info.event
    assert is_model_file(FROZEN) and is_model_file("demo") and not is_model_file(io.EXAMPLE_FILE)


@pytest.mark.parametrize("load", [Classifier, TransformerCVN.load])
def test_things_that_are_not_models(load, tmp_path):
    torch.save({"weight": torch.ones(3)}, tmp_path / "checkpoint.pt")
    safetensors.numpy.save_file({"weight": np.ones(3)}, tmp_path / "other.safetensors")
    (tmp_path / "empty").touch()
    (tmp_path / "lfs").write_text("version 1\noid sha256:4d7a\nsize 12345\n")
    for path in [*tmp_path.iterdir(), io.EXAMPLE_FILE]:
        with pytest.raises(ModelError, match=f"{path.name}: not a (tcvn-reco )?model file"):
            load(path)
    with pytest.raises(ModelError, match=r"a checkpoint.*give the \.safetensors"):
        load(tmp_path / "checkpoint.pt")
    with pytest.raises(ModelError, match=r"a folder; .*other\.safetensors"):
        load(tmp_path)
    os.mkfifo(tmp_path / "pipe")
    (tmp_path / "folder").mkdir()
    for path in (tmp_path / "missing", tmp_path / "folder", tmp_path / "pipe", "Demo"):
        with pytest.raises(ModelError, match=r'no such model file; .* "demo"'):
            load(path)
    with pytest.raises(ModelError, match="a model is a path"):
        load(None)


def test_a_huge_file_is_refused_unread(written):
    path = written(CONTENTS)
    os.truncate(path, 3 << 30)
    with pytest.raises(ModelError, match="over 2 GiB"):
        Classifier(path)


def test_a_newer_format_is_named_whatever_else_it_changed(written):
    newer = json.dumps({"format_version": _core.MODEL_FORMAT_VERSION + 1})
    contents = safetensors.numpy.save({"weight": np.ones(3, np.int8)}, {"tcvn_reco": newer})
    with pytest.raises(ModelError, match=r"has format version \d+, .* upgrade tcvn-reco"):
        Classifier(written(contents))


@given(st.integers(40, len(CONTENTS) - 1))
def test_a_truncated_file(written, length):
    with pytest.raises(ModelError, match="the file is truncated"):
        Classifier(written(CONTENTS[:length]))


def test_a_file_with_something_appended(written):
    with pytest.raises(ModelError, match="the file is damaged"):
        Classifier(written(CONTENTS + b"\n"))


def test_no_flipped_bit_or_lost_end_goes_unnoticed():
    """Straight into the engine, as C++ hosts load. The header's padding is all that may change."""
    header_end = 8 + int.from_bytes(CONTENTS[:8], "little")
    padding = range(len(CONTENTS[:header_end].rstrip()), header_end)
    for position in {*range(64), *range(0, len(CONTENTS), 13)} - set(padding):
        damaged = bytearray(CONTENTS)
        damaged[position] ^= 1 << position % 8
        for contents in (bytes(damaged), CONTENTS[:position]):
            with pytest.raises(ModelError):
                _core.Engine.load(contents, "float32")


CNN = ("network", "slice_cnn")
GELU = {"op": "gelu"}
POOL = {"op": "pool", "size": [1, 1], "stride": [1, 1], "dilation": [1, 1], "reductions": ["max"]}
DOUBLINGS = {"op": "dense_block", "layers": [[GELU]] * 64}


def nested(depth):
    return {"op": "residual", "branch": [nested(depth - 1)]} if depth else GELU


@pytest.mark.parametrize(
    ("place", "value", "cause"),
    [
        ((*CNN, 2), {"op": "softmax"}, "unknown operator 'softmax'"),
        ((*CNN, 0, "weight"), "absent", "'absent' is missing"),
        ((*CNN, 1, "bias"), "slice_cnn.1.weight", "used twice"),
        ((*CNN, 0, "size"), [5, 5], "does not fit its window"),
        ((*CNN, 1, "epsilon"), -1, "positive float for 'epsilon'"),
        ((*CNN, 2), {"op": "attention", "heads": 1}, "attention outside the encoder"),
        ((*CNN, 2), {"op": "residual", "branch": [{**POOL, "stride": [2, 2]}]}, "stride inside"),
        (("network", "encoder", 0), POOL, "after global pooling"),
        (("network", "encoder"), [], "is empty"),
        (("network", "pixels", "scale"), 1e300, "positive float for 'scale'"),
        (("max_pixel",), -1, "positive float for 'max_pixel'"),
        (("map_shape",), [64, 2**19, 2**19], "too large"),
        (("event_classes", "coarse_of"), [None] * 10, "no fine class belongs to 'numu'"),
        (("event_classes", "fine", 0), "a/b", "distinct identifiers"),
        (("notes",), [], "expected dict for 'notes'"),
        # Each of these would take gigabytes or hours, with no weight to pay for it.
        ((*CNN, 2), {**POOL, "size": [255, 255]}, "integer of 1-31"),
        ((*CNN, 2), {**POOL, "reductions": ["max"] * 1000}, "more than 4096 channels"),
        ((*CNN, 2), DOUBLINGS, "more than 4096 channels"),
        (("network", "encoder", 0), DOUBLINGS, "more than 16384 channels"),
        ((*CNN, 2), nested(6), "nested too deeply"),
        ((*CNN, 2), nested(50), "nested deeper than 32"),
        (("notes", "log"), [0] * 500_000, "more than 500000 values"),
        (("event_classes", "coarse"), ["a"] * 2000, "1-1024 classes"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_wrong_description_is_refused_when_loading(written, place, value, cause):
    with pytest.raises(ModelError, match=cause):
        Classifier(written(assemble(changed((place, value)))))


@pytest.mark.parametrize(
    ("tensor", "cause"),
    [
        (np.full(5, np.inf, np.float32), "NaN or infinity"),
        (np.full(5, -1, np.float32), "negative variance"),
        (np.ones(4, np.float32), "vector of 5 values"),
        (np.ones(5, np.float16), "unsupported type F16"),
    ],
)
def test_a_wrong_tensor_is_named(written, tensor, cause):
    contents = assemble(changed(), {**TENSORS, "slice_cnn.1.running_var": tensor})
    with pytest.raises(ModelError, match=f"'slice_cnn.1.running_var' .*{cause}"):
        Classifier(written(contents))


@pytest.mark.parametrize("number", ["01", "+1", "NaN", "1e999", '"\n"', "[" * 10**5], ids=len)
def test_invalid_json(written, number):
    with pytest.raises(ModelError):
        Classifier(written(assemble(changed((("notes", "a"), 12345)).replace("12345", number))))


def test_settings_cannot_make_load_build_a_huge_module(written):
    huge = {"width": 4096, "feed_forward": 4096, "encoder_layers": 256}
    contents = assemble(changed(*((("config", key), value) for key, value in huge.items())))
    with pytest.raises(ModelError, match="do not fit its settings"):
        TransformerCVN.load(written(contents))


def parts(node, place=()):
    """Every value in the description, with its place."""
    if isinstance(node, dict | list):
        for key, child in node.items() if isinstance(node, dict) else enumerate(node):
            yield (*place, key), child
            yield from parts(child, (*place, key))


PARTS = dict(parts(DESCRIPTION))
OPERATORS = [place for place, part in PARTS.items() if isinstance(part, dict) and "op" in part]
ODD_VALUES = [..., None, True, 0, 1, 2, 3, 31, -1, 0.5, 2**31, 2**63, 1e38, "", "ν", [], {}]
pairs = st.lists(st.integers(1, 4), min_size=2, max_size=2)
weightless = st.recursive(
    st.sampled_from([GELU, POOL, {"op": "join_views"}, {"op": "attention", "heads": 1}])
    | st.fixed_dictionaries(
        {**{k: st.just(v) for k, v in POOL.items()}, "size": pairs, "stride": pairs}
    ),
    lambda ops: st.lists(ops, max_size=3).flatmap(
        lambda chain: st.sampled_from(
            [{"op": "residual", "branch": chain}, {"op": "dense_block", "layers": [chain]}]
        )
    ),
)
edits = st.one_of(
    st.tuples(st.sampled_from(list(PARTS)), st.sampled_from(ODD_VALUES)),
    st.tuples(st.sampled_from(list(PARTS)), st.sampled_from(list(PARTS)).map(PARTS.get)),
    # An empty range as the last key inserts.
    st.tuples(
        st.sampled_from(OPERATORS).map(lambda place: (*place[:-1], slice(place[-1], place[-1]))),
        st.lists(weightless, min_size=1, max_size=2),
    ),
)


@settings(max_examples=600)
@given(edits, st.sampled_from(["float32", "int8"]))
def test_any_edit_gives_probabilities_or_a_clear_error(written, edit, precision):
    path = written(assemble(changed(edit)))
    try:
        scores = Classifier(path, precision=precision).predict(MAPS)
    except (ModelError, InputError):
        return
    for table in (scores.event, scores.event_fine, scores.prongs, scores.prongs_coarse):
        np.testing.assert_allclose(table.sum(-1), 1, 1e-5)


@settings(max_examples=100)
@given(st.sampled_from([p for p in PARTS if p[0] == "config"]), st.sampled_from(ODD_VALUES))
def test_any_edited_setting_gives_the_engines_network_or_a_clear_error(written, place, value):
    path = written(assemble(changed((place, value))))
    try:
        module = TransformerCVN.load(path)
    except Error:
        return
    expected = module_scores(module, SliceBatch.from_dense([MAPS]))
    assert_same_scores(Classifier(path).predict([MAPS], embeddings=True), expected, 1e-4)
