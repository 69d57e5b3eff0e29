from functools import partial
from itertools import permutations

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.stats import binomtest, norm
from sklearn import metrics
from sklearn.calibration import calibration_curve

from tcvn_reco.analysis.evaluation import Matrices, curves
from tcvn_reco.analysis.evaluation.binning import (
    ENERGY_EDGES,
    Fractions,
    column_edges,
    rates_against,
    score_edges,
)
from tcvn_reco.analysis.evaluation.calibration import Calibration
from tcvn_reco.analysis.evaluation.metrics import BalancedMetrics
from tcvn_reco.analysis.statistics import Bootstrap


def outcomes(seed, count=300, classes=4, levels=1000):
    """Unbalanced classes, all present. Few `levels` give many tied scores."""
    rng = np.random.default_rng(seed)
    truth = rng.choice(classes, count, p=rng.dirichlet(np.full(classes, 3)))
    truth[:classes] = range(classes)
    scores = rng.integers(1, levels + 1, (count, classes)) + np.eye(classes)[truth] * (levels // 2)
    return truth, scores / scores.sum(1, keepdims=True)


def weights_for(truth, seed=0):
    """Over three orders of magnitude, and different for each class."""
    return np.random.default_rng(seed).lognormal(-1.0 * truth, 0.7)


def reference(truth, scores, weights):
    predicted, balanced = scores.argmax(1), weights / np.bincount(truth, weights)[truth]
    options = {"average": "macro", "sample_weight": balanced, "zero_division": 0}

    def auc(signal, among):
        return metrics.roc_auc_score(
            truth[among] == signal, scores[among, signal], sample_weight=weights[among]
        )

    classes = range(scores.shape[1])
    return [
        metrics.accuracy_score(truth, predicted, sample_weight=balanced),
        metrics.precision_score(truth, predicted, **options),
        metrics.recall_score(truth, predicted, **options),
        np.mean([auc(pair[0], np.isin(truth, pair)) for pair in permutations(classes, 2)]),
        *(auc(signal, slice(None)) for signal in classes),
    ]


@settings(max_examples=12)
@given(st.integers(0, 999), st.integers(3, 5), st.sampled_from([2, 5, 1000]))
def test_the_weighted_table_is_scikit_learns(seed, classes, levels):
    truth, scores = outcomes(seed, 60, classes, levels)
    weights, measure = weights_for(truth, seed), BalancedMetrics(truth, scores)
    assert measure(weights) == pytest.approx(reference(truth, scores, weights))
    ovo = metrics.roc_auc_score(truth, scores, multi_class="ovo")
    assert measure(np.ones(60))[3] == pytest.approx(ovo)


def test_unscored_entries_are_wrong_and_those_of_no_class_do_not_count():
    truth = np.array([0, 0, 1, 1, -1])
    scores = np.array([[0.9, 0.1], [np.nan, np.nan], [0.2, 0.8], [0.3, 0.7], [0.9, 0.1]])
    assert BalancedMetrics(truth[:4], scores[:4])(np.ones(4))[:4] == pytest.approx(
        [0.75, 1, 0.75, 1]
    )
    matrices = Matrices.of(("a", "b"), truth, scores, np.ones(5))
    assert matrices.counts.tolist() == [[1, 0, 1], [0, 2, 0]]
    assert matrices.efficiency.tolist() == [[0.5, 0], [0, 1]]
    cut = curves.selectivity(truth, scores, 0, np.ones(5)).best_cut
    assert (cut.signal, cut.background, cut.without_class, cut.efficiency) == (1, 0, 1, 0.5)


def test_one_class_has_a_recall_but_no_auc():
    found = BalancedMetrics(np.zeros(4, int), np.eye(3)[[0, 0, 0, 1]])(np.ones(4))
    assert found[2] == 0.75
    assert np.isnan(found[3])


def test_bootstrap_errors_are_binomial():
    truth, scores = outcomes(2, 2000)
    recalls, sizes = metrics.recall_score(truth, scores.argmax(1), average=None), np.bincount(truth)
    expected = np.sqrt((recalls * (1 - recalls) / sizes).sum()) / 4
    recall = Bootstrap(2000, 300, seed=0)(BalancedMetrics(truth, scores)).estimates[2]
    assert recall.error == pytest.approx(expected, rel=0.15)


def test_weighted_matrices_are_scikit_learns():
    truth, scores = outcomes(3)
    found = Matrices.of(tuple("abcd"), truth, scores, weights_for(truth))
    theirs = partial(
        metrics.confusion_matrix, truth, scores.argmax(1), sample_weight=weights_for(truth)
    )
    assert found.efficiency == pytest.approx(theirs(normalize="true"))
    assert found.purity == pytest.approx(theirs(normalize="pred"))


@pytest.mark.parametrize("levels", [3, 1000])
def test_weighted_roc_and_cuts_match_a_search_of_every_cut(levels):
    truth, scores = outcomes(4, 900, levels=levels)
    weights, signal, values = weights_for(truth), truth == 1, scores[:, 1]
    found = curves.selectivity(truth, scores, 1, weights, [0.1, 1e-4])
    leak, kept, cuts = metrics.roc_curve(
        signal, values, sample_weight=weights, drop_intermediate=False
    )
    assert found.auc == pytest.approx(metrics.auc(leak, kept))
    shown = np.isin(cuts, found.cuts)
    assert found.efficiency == pytest.approx(kept[shown])
    assert found.background_efficiency == pytest.approx(leak[shown])
    assert leak[leak > 0].min() == pytest.approx(min(filter(None, found.background_efficiency)))
    s, b = kept[1:] * weights[signal].sum(), leak[1:] * weights[~signal].sum()
    best = np.argmax(s / np.sqrt(s + b))
    assert found.best_cut.score == cuts[1 + best]
    assert (found.best_cut.signal, found.best_cut.background) == pytest.approx((s[best], b[best]))
    assert found.at_background_rate[0.1].efficiency == pytest.approx(kept[leak <= 0.1].max())
    assert found.at_background_rate[1e-4] is None, "900 entries cannot measure it"
    expected = np.histogram(values[signal], found.edges, weights=weights[signal])[0]
    assert found.histograms[1] == pytest.approx(expected)


def test_a_rate_of_one_background_entry_is_met_exactly():
    truth, values = np.repeat([0, 1], [1000, 3]), np.r_[np.arange(1000), 999.5, 998.5, 997.5]
    found = curves.selectivity(truth, np.stack([-values, values], 1), 1, np.full(1003, 0.1), [1e-3])
    assert found.at_background_rate[1e-3].score == 998.5


def test_a_weighted_cuts_errors_are_those_of_a_poisson_bootstrap():
    truth, scores = outcomes(6, 3000)
    weights, names = (
        weights_for(truth),
        ("signal", "background", "efficiency", "purity", "background_rate"),
    )
    cut = partial(curves.Cut.at, 0.3, scores[:, 1], truth, 1)
    replicas = [cut(weights * n) for n in np.random.default_rng(0).poisson(1, (600, 3000))]
    for name in names:
        spread = np.std([getattr(each, name) for each in replicas])
        assert getattr(cut(weights), f"{name}_error") == pytest.approx(spread, rel=0.1)


def test_calibration_without_a_prior_is_scikit_learns():
    truth, scores = outcomes(5, levels=10**9)
    found = Calibration(truth, scores, np.ones(300), None).curves(np.ones(300))
    fraction, mean = calibration_curve(truth == 2, scores[:, 2], n_bins=10)
    filled = found.total[2] > 0
    assert found.value[2, filled] == pytest.approx(fraction)
    assert found.centre[2, filled] == pytest.approx(mean)


@pytest.mark.parametrize("mixture", [(0.9, 0.07, 0.03), (0.8, 0, 0.2)])
def test_exact_posteriors_are_calibrated_for_their_prior_in_any_mixture(mixture):
    rng, prior, ones = np.random.default_rng(0), np.array([0.2, 0.3, 0.5]), np.ones(100_000)
    truth = rng.choice(3, len(ones), p=mixture)
    odds = prior * norm.pdf(rng.normal(truth)[:, None] - np.arange(3))
    scores = odds / odds.sum(1, keepdims=True)
    assert Calibration(truth, scores, ones, prior).error(ones) < 0.012
    assert Calibration(truth, scores, ones, None).error(ones) > 0.05


def test_the_calibration_error_of_a_case_worked_by_hand():
    scores, weights = np.array([[0.95, 0.05]] * 2 + [[0.35, 0.65]]), np.array([3.0, 1, 4])
    found = Calibration(np.array([0, 1, 1]), scores, weights, None).error(weights)
    assert found == pytest.approx((0.95 - 0.75 + 1 - 0.65) / 2)


def test_rates_against_energy():
    truth, selected = np.array([0, 0, 0, 1, 1, 2]), np.eye(3, dtype=bool)[[0, 0, 1, 0, 2, 2]]
    energy = np.array([1.1, 1.2, 1.3, 1.4, 1.5, np.nan])
    rates = rates_against(energy, ENERGY_EDGES, truth, selected, np.full(6, 7.0), np.ones(3, bool))
    (at,) = np.flatnonzero(rates["efficiency"].total.any(0))
    assert rates["efficiency"].value[:2, at].tolist() == [2 / 3, 0]
    assert rates["purity"].value[:2, at].tolist() == [2 / 3, 0]
    assert not rates["purity"].total[2].any(), "the class never has this energy"
    for row, passed, total in ((0, 2, 3), (1, 0, 2)):
        wilson = binomtest(passed, total).proportion_ci(2 * norm.cdf(1) - 1, "wilson")
        found = [end[row, at] for end in rates["efficiency"].interval]
        assert found == pytest.approx(list(wilson), abs=1e-12)


def test_a_bin_without_background_is_not_sure_if_background_weighs_much():
    x, passed = np.repeat([0.5, 1.5], 100), np.arange(200) < 199
    found = Fractions.of(
        np.zeros(200, int), x, passed, np.where(passed, 0.01, 1), 1, np.arange(3.0)
    )
    assert found.value[0, 0] == 1
    assert found.interval[0][0, 0] == pytest.approx(0.5)


@pytest.mark.parametrize(("x", "bins"), [([3.0] * 5, 1), ([0, 1, 4, np.nan], 5), ([0.1, 9], 15)])
def test_any_column_gets_bins_that_hold_it(x, bins):
    edges = column_edges(np.array(x))
    assert len(edges) == bins + 1
    assert edges[0] <= np.nanmin(x) <= np.nanmax(x) <= edges[-1]


@pytest.mark.parametrize("value", [1e20, -1e20, 2.5])
def test_a_constant_of_any_size_gets_bins_around_it(value):
    for edges in (column_edges(np.full(5, value)), score_edges(np.full(5, value), 40)):
        assert (np.diff(edges) > 0).all() and edges[0] < value < edges[-1]
