import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import binomtest, norm
from sklearn import metrics
from sklearn.calibration import calibration_curve
from sklearn.utils.class_weight import compute_sample_weight

from tcvn_reco.analysis.evaluation import Matrices, curves
from tcvn_reco.analysis.evaluation.metrics import BalancedMetrics, bootstrap, spread_of


def outcomes(seed, count=300, classes=4, levels=1000):
    """Unbalanced classes, all present. Few `levels` give many tied scores."""
    rng = np.random.default_rng(seed)
    truth = rng.choice(classes, count, p=rng.dirichlet(np.full(classes, 3)))
    truth[:classes] = range(classes)
    scores = rng.integers(1, levels + 1, (count, classes)) + np.eye(classes)[truth] * (levels // 2)
    return truth, scores / scores.sum(1, keepdims=True)


def reference(truth, scores):
    predicted, weights = scores.argmax(1), compute_sample_weight("balanced", truth)
    balanced = {"average": "macro", "sample_weight": weights, "zero_division": 0}
    return [
        metrics.accuracy_score(truth, predicted, sample_weight=weights),
        metrics.precision_score(truth, predicted, **balanced),
        metrics.recall_score(truth, predicted, **balanced),
        metrics.roc_auc_score(truth, scores, multi_class="ovo"),
    ]


def measure(truth, scores, weights=None):
    weights = np.ones(len(truth)) if weights is None else weights
    return BalancedMetrics(truth, scores, np.arange(len(truth)))(weights)


@given(st.integers(0, 999), st.integers(3, 6), st.sampled_from([2, 5, 1000]))
def test_the_table_is_scikit_learns(seed, classes, levels):
    truth, scores = outcomes(seed, 60, classes, levels)
    assert measure(truth, scores) == pytest.approx(reference(truth, scores))


def test_a_replica_equals_repeating_its_entries():
    truth, scores = outcomes(1, levels=5)
    repeats = np.random.default_rng(0).poisson(1, len(truth))
    expected = reference(truth.repeat(repeats), scores.repeat(repeats, 0))
    assert measure(truth, scores, repeats.astype(float)) == pytest.approx(expected)


def test_unscored_entries_are_wrong_and_those_of_no_class_do_not_count():
    truth = np.array([0, 0, 1, 1, -1])
    scores = np.array([[0.9, 0.1], [-5, -5], [0.2, 0.8], [0.3, 0.7], [0.9, 0.1]])
    assert measure(truth, scores) == pytest.approx([0.75, 1, 0.75, 1])
    matrices = Matrices.of(("a", "b"), truth, scores)
    assert matrices.counts.tolist() == [[1, 0, 1], [0, 2, 0]]
    assert matrices.efficiency.tolist() == [[0.5, 0], [0, 1]]


def test_one_class_has_a_recall_but_no_auc():
    found = measure(np.zeros(4, int), np.eye(3)[[0, 0, 0, 1]])
    assert found[2] == 0.75
    assert np.isnan(found[3])


def test_bootstrap_errors_are_binomial_and_keep_a_slice_together():
    truth, scores = outcomes(2, 2000)
    recalls, sizes = metrics.recall_score(truth, scores.argmax(1), average=None), np.bincount(truth)
    expected = np.sqrt((recalls * (1 - recalls) / sizes).sum()) / 4
    slices = np.arange(len(truth))
    once = BalancedMetrics(truth, scores, slices)
    thrice = BalancedMetrics(truth.repeat(3), scores.repeat(3, 0), slices.repeat(3))
    errors = [spread_of(each) for each in bootstrap([once, thrice], len(truth), 300, seed=0)]
    assert errors[0][2] == pytest.approx(expected, rel=0.15)
    assert errors[1] == pytest.approx(errors[0])


def test_matrices_are_scikit_learns():
    truth, scores = outcomes(3)
    found, labels = Matrices.of(tuple("abcd"), truth, scores), (truth, scores.argmax(1))
    assert found.efficiency == pytest.approx(metrics.confusion_matrix(*labels, normalize="true"))
    assert found.purity == pytest.approx(metrics.confusion_matrix(*labels, normalize="pred"))


@pytest.mark.parametrize("levels", [3, 1000])
def test_roc_and_best_cut_match_a_search_of_every_cut(levels):
    truth, scores = outcomes(4, 600, levels=levels)
    found, signal, values = curves.selectivity(truth, scores, 1), truth == 1, scores[:, 1]
    assert found.auc == pytest.approx(metrics.roc_auc_score(signal, values))
    passing = values >= found.cuts[:, None]
    assert found.efficiency == pytest.approx(passing[:, signal].mean(1))
    assert found.background_efficiency == pytest.approx(passing[:, ~signal].mean(1))
    merit = {cut: signal[values >= cut].sum() / np.sqrt((values >= cut).sum()) for cut in values}
    assert found.best_cut.score == max(merit, key=merit.get)
    assert found.best_cut.significance == pytest.approx(max(merit.values()))
    assert (
        found.histograms[1].tolist() == np.histogram(values[signal], curves.SCORE_EDGES)[0].tolist()
    )


def test_calibration_is_scikit_learns():
    truth, scores = outcomes(5, levels=10**9)
    found = curves.calibration(truth, scores)
    fraction, mean = calibration_curve(truth == 2, scores[:, 2], n_bins=10)
    filled = found.total[2] > 0
    assert found.value[2, filled] == pytest.approx(fraction)
    assert found.centre[2, filled] == pytest.approx(mean)


def test_rates_against_energy():
    truth, predicted = np.array([0, 0, 0, 1, 1, 2]), [0, 0, 1, 0, 2, 2]
    energy = np.array([1.1, 1.2, 1.3, 1.4, 1.5, np.nan])
    rates = curves.against_energy(truth, np.eye(3)[predicted], energy)
    (at,) = np.flatnonzero(rates["efficiency"].total.any(0))
    assert rates["efficiency"].value[:2, at].tolist() == [2 / 3, 0]
    assert rates["purity"].value[:2, at].tolist() == [2 / 3, 0]
    assert not rates["purity"].total[2].any(), "the class never has this energy"
    wilson = binomtest(2, 3).proportion_ci(2 * norm.cdf(1) - 1, "wilson")
    assert [end[0, at] for end in rates["efficiency"].interval] == pytest.approx(list(wilson))
