"""What a model declares, in the module and in the engine."""

import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose, assert_array_equal
from support.models import FURTHER_OUTPUTS, TINY, make_model, random_slice, random_slices

from tcvn_reco import Classifier, SliceBatch
from tcvn_reco.classes import NO_CLASS
from tcvn_reco.errors import InputError
from tcvn_reco.io.description import Description
from tcvn_reco.model import TransformerCVN
from tcvn_reco.scoring.declaration import OutputSpec
from tcvn_reco.scoring.labels import truth_of


@pytest.fixture
def saved(tmp_path):
    def save(**settings):
        module = make_model(**settings)
        module.save(tmp_path / "model")
        return module, Classifier(tmp_path / "model")

    return save


def test_further_outputs_come_from_the_engine_as_from_the_logits(saved):
    module, classifier = saved(outputs=FURTHER_OUTPUTS)
    batch = random_slices([2, 0, 3])
    scores = classifier.predict(batch)
    with torch.no_grad():
        output = module(batch)
    z, log_sigma = output.logits["energy"].numpy().T
    fine = output.logits["prong_shape"].softmax(1).numpy()
    expected = {
        "energy": np.exp(0.7 + 0.5 * z),
        "energy_error": np.exp(0.7 + 0.5 * z) * 0.5 * np.exp(log_sigma),
        "prong_shape": fine.reshape(-1, 2, 2).sum(2),
        "prong_shape_fine": fine,
    }
    for name, table in expected.items():
        assert_allclose(scores.outputs[name], table, 1e-4)
        assert_allclose(module.tables(output)[name], table, 1e-4)
    assert scores[2].outputs["energy"] == scores.outputs["energy"][2]
    assert_array_equal(scores[2].outputs["prong_shape"], scores.outputs["prong_shape"][2:])
    assert TransformerCVN.load(classifier.info.path).config == module.config


def test_a_model_with_no_cap_reads_a_negative_pixel_as_no_hit(saved):
    module, classifier = saved(max_pixel=None, log_pixels=True, pixel_unit=0.01)
    clean = random_slice(0, 1) * np.float32(0.01)
    noisy = np.where(clean > 0, clean, -2 * np.eye(100, 80))
    assert_array_equal(classifier.predict(noisy).prongs, classifier.predict(clean).prongs)
    logits = module(SliceBatch.from_dense([noisy])).prong_logits.detach()
    assert_allclose(logits.softmax(1), classifier.predict(clean).prongs, atol=1e-5)


def test_prongs_that_are_shown_alone_do_not_inform_each_other(saved):
    _, classifier = saved(prong_choice={"alone": True})
    maps = random_slice(0, 3)
    together = classifier.predict(maps)
    assert_array_equal(together.prongs[1], classifier.predict(maps[[0, 2]]).prongs[0])
    assert_array_equal(together.event, classifier.predict(maps[:1]).event)


@pytest.mark.parametrize(
    ("outputs", "cause"),
    [
        ([{"name": "a"}], "either classes or number"),
        ([{"name": "a b", "number": {}}], "a name of letters"),
        ([{"name": "a", "number": {"log": True}}], "unknown settings log"),
        ([{"name": "status", "number": {}}], "gives status, which is taken"),
        ([{"name": "numuid", "number": {}}], "gives numuid"),
        ([{"name": "a", "number": {}}, {"name": "a_error", "number": {}}], "gives a_error"),
        ([{"name": "prong_a", "number": {}}], "is for slices"),
        ([{"name": "event", "number": {}}], "must start with classes"),
    ],
)
def test_outputs_that_cannot_be_written_are_refused(outputs, cause):
    with pytest.raises(InputError, match=cause):
        TINY.replace({"outputs": outputs})


def test_truth_follows_the_declaration():
    columns = {
        "true_pdg": [14, -16, 16, 12],
        "true_iscc": [1, 1, 0, 1],
        "true_energy": [2.0, 3.0, 4.0, -5.0],
        "protons": [0, 1, 7, 1],
    }
    chunk = Description().wrap(columns).read()
    flavours = OutputSpec("flavour", classes=["numu", "nue", "nutau", "nc"])
    assert truth_of(chunk, flavours).fine.tolist() == [0, 2, 3, 1]
    assert chunk.truth.event.coarse.tolist() == [0, NO_CLASS, 2, 1]
    counts = OutputSpec("n", classes=["none", "one"], truth="protons", where="true_pdg != 12")
    assert truth_of(chunk, counts).fine.tolist() == [0, 1, NO_CLASS, NO_CLASS]
    assert_array_equal(truth_of(chunk, OutputSpec(**FURTHER_OUTPUTS[0])), [2, 3, np.nan, np.nan])
