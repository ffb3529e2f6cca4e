import numpy as np
import pytest
from scipy import stats
from sklearn import metrics as reference
from tests.framework.results.simulated import cohort, noisy, predicted

from neurobraid.evaluation.comparison import compare
from neurobraid.evaluation.regression import NumberPredictions


def made_up(seed=1):
    visits = cohort("regression", 150)
    return predicted("regression", visits, noisy(visits, 1, seed)).round()


def test_measures_weigh_people_equally_and_match_scikit_learn():
    person = np.random.default_rng(0).integers(60, size=150)
    frame, weights = made_up().assign(subject=person), 1 / np.bincount(person)[person]
    pair, covariance = (
        (frame["label"], frame["predicted"]),
        np.cov(frame["label"], frame["predicted"], aweights=weights),
    )
    expected = {
        "mae": reference.mean_absolute_error(*pair, sample_weight=weights),
        "rmse": reference.root_mean_squared_error(*pair, sample_weight=weights),
        "r2": reference.r2_score(*pair, sample_weight=weights),
        "correlation": covariance[0, 1] / np.sqrt(covariance[0, 0] * covariance[1, 1]),
        "bias": np.average(pair[1] - pair[0], weights=weights),
        "calibration_slope": np.polyfit(pair[1], pair[0], 1, w=np.sqrt(weights))[0],
        "coverage": np.average(abs(pair[0] - pair[1]) <= 12, weights=weights),
        "interval_width": 24,
    }
    assert {name: one["value"] for name, one in NumberPredictions(frame).measures().items()} == pytest.approx(expected)


def test_two_fixed_models_are_compared_as_by_the_paired_t_test():
    first = NumberPredictions(made_up(1))
    second = NumberPredictions(made_up(2), first.resampling)
    expected, found = stats.ttest_rel(abs(first.errors), abs(second.errors)), compare(first, second)
    assert found["p"] == pytest.approx(expected.pvalue)
    assert (found["difference"]["low"], found["difference"]["high"]) == pytest.approx(expected.confidence_interval())


def test_a_constant_prediction_has_no_correlation_and_no_test():
    summary = NumberPredictions(made_up().assign(predicted=61.3)).summary()
    assert (summary["correlation"]["value"], summary["chance_p"]) == (None, None)


def test_the_gap_is_reported_before_and_after_its_correction():
    frame = made_up()
    gap = frame["predicted"] - frame["label"]
    frame["gap"] = gap - np.polyval(np.polyfit(frame["label"], gap, 1), frame["label"])
    found = NumberPredictions(frame).summary()["gap"]
    assert found["before"]["value"] == pytest.approx(stats.pearsonr(gap, frame["label"]).statistic)
    assert found["after"]["value"] == pytest.approx(0, abs=1e-9)
