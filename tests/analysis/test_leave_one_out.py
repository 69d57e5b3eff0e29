import numpy as np
import pytest
from support.models import random_slices

from tcvn_reco import Classifier
from tcvn_reco.analysis.leave_one_out import LeaveOneOut, LeaveOneOutByClass, leave_one_out


@pytest.mark.parametrize("counts", [[2, 0, 3, 1], [1], [0, 0]])
def test_changes_are_the_engines_on_maps_without_the_prong(counts, model):
    batch, engine = random_slices(counts), Classifier(model)
    withheld, erased = [], []
    for maps in batch.to_dense():
        whole = engine.predict(maps).event
        for prong in range(1, len(maps)):
            fewer = np.delete(maps, prong, 0)
            withheld.append(engine.predict(fewer).event - whole)
            fewer[0] = (fewer[0] - maps[prong]).clip(0)
            erased.append(engine.predict(fewer).event - whole)
    found = leave_one_out(model, batch)
    assert found.withheld == pytest.approx(np.reshape(withheld, (-1, 4)), abs=1e-5)
    assert found.erased == pytest.approx(np.reshape(erased, (-1, 4)), abs=1e-5)


def test_means_are_of_the_slices_own_class_and_agreement_needs_several_prongs():
    withheld = np.array([[-0.4, 0.4], [0.1, -0.1], [0.2, -0.2], [0.0, 0.0], [0.3, -0.3]])
    found = LeaveOneOut(None, withheld, 2 * withheld, np.array([2, 1, 2]))
    study, attended = LeaveOneOutByClass("ab", "xy"), np.array([0.5, 0.2, 0.9, 0.6, 0.1])
    study.add(found, attended, np.array([0, 1, 1]), np.array([0, 1, 0, -1, 0]))
    assert study.changes.mean[0].tolist() == [[-0.4, -0.8], [0.1, 0.2]]
    assert study.changes.mean[1, 0] == pytest.approx([-0.25, -0.5])
    assert study.numbers()["agreement"] == {"slices": 2, "observed": 0.5, "chance": 0.5}
