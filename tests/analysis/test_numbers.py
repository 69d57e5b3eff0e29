import numpy as np
import pytest
from support import files
from support.jobs import read, tcvn

from tcvn_reco.analysis.evaluation import evaluate
from tcvn_reco.analysis.evaluation.regression import Residuals


def test_a_weighted_gaussian_has_its_bias_width_and_coverage_and_the_errors_of_repeated_trials():
    rng, trials = np.random.default_rng(0), []
    for _ in range(400):
        residuals = np.sort(rng.normal(0.02, 0.1, 1500))
        trials.append(Residuals.of(residuals, residuals / 0.05, residuals, rng.random(1500)))
    for name, expected in (
        ("bias", 0.02),
        ("resolution", 0.1),
        ("coverage", 0.376),
        ("coverage_2", 0.673),
    ):
        values, errors = np.array([[*vars(getattr(each, name)).values()] for each in trials]).T
        assert values.mean() == pytest.approx(expected, abs=0.003)
        assert errors.mean() == pytest.approx(values.std(), rel=0.12)


def test_an_energy_is_judged_by_class_beside_the_sum_and_beside_other_columns(further):
    slices = files.sample(0, 200)
    files.write_ttree("many.root", slices)
    tcvn(f"run many.root --model {further.path} -o out.root")
    scores = {"tenth": {"energy": "1.1 * true_energy"}}
    ours, theirs = evaluate("out.root", scores=scores, weight="1 + slice", replicas=20).models
    found, out = ours.outputs["energy"], read("out.root")
    out = out[out.true_energy > 0]
    true, weights = out.true_energy.to_numpy().astype(float), 1 + out.slice.to_numpy()
    miss, sums = out.tcvn_energy.to_numpy() - true, np.sum(out.hit_energy, 1).to_numpy()

    def quantiles(values, among=slice(None)):
        repeated = values[among].repeat(weights[among])
        return np.quantile(repeated, [0.15866, 0.5, 0.84134], method="inverted_cdf")

    low, median, high = quantiles(miss / true)
    assert found.without_truth == 200 - len(out) > 0
    assert found.metrics["bias"].value == pytest.approx(median)
    assert found.metrics["resolution"].value == pytest.approx((high - low) / 2)
    covered = np.average(abs(miss) <= out.tcvn_energy_error.to_numpy(), weights=weights)
    assert found.metrics["coverage"].value == pytest.approx(covered)
    is_nc = out.true_iscc.to_numpy() == 0
    assert found.residuals.by_class["nc"].bias.value == pytest.approx(
        quantiles(miss / true, is_nc)[1]
    )
    scale = quantiles(true / sums)[1]
    assert found.calorimetric_scale == pytest.approx(scale, rel=1e-5)
    summed = quantiles(scale * sums / true - 1, is_nc)[1]
    assert found.calorimetric.by_class["nc"].bias.value == pytest.approx(summed, rel=1e-4)
    other = theirs.outputs["energy"]
    assert other.difference_from_first["bias"].value == pytest.approx(0.1 - median)
    assert np.isnan([other.metrics["coverage"].value, other.residuals.overall.coverage.value]).all()
