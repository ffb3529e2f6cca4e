import numpy as np
import pytest
from scipy import stats

from neurobraid.evaluation.resampling import wilson
from neurobraid.evaluation.significance import holm, nadeau_bengio, permutation_p, shortfall_p


def test_nadeau_bengio_matches_the_worked_example():
    differences = [0.02, 0.04, 0.01, 0.03, 0.05]
    assert nadeau_bengio(differences, 1 / 4) == pytest.approx({"t": 2.828, "df": 4, "p": 0.0474}, rel=1e-3)
    assert nadeau_bengio(differences, 0)["p"] == pytest.approx(stats.ttest_1samp(differences, 0).pvalue)


def test_holm_steps_down_and_never_decreases():
    adjusted = holm({"a": 0.01, "b": 0.04, "c": 0.03, "d": 0.9, "untested": None})
    assert adjusted == pytest.approx({"a": 0.04, "b": 0.09, "c": 0.09, "d": 0.9})


@pytest.mark.parametrize("hits", [0, 7, 20])
def test_wilsons_interval_is_scipys(hits):
    assert wilson(hits / 20, 20) == pytest.approx(stats.binomtest(hits, 20).proportion_ci(method="wilson"))


def test_a_permutation_p_is_uniform_under_the_null():
    draws = np.random.default_rng(0).normal(size=(2000, 20))
    p = [permutation_p(one[0], one[1:]) for one in draws]
    assert stats.chisquare(np.unique(p, return_counts=True)[1]).pvalue > 0.01
    assert (min(p), max(p)) == (1 / 20, 1)


def test_the_gap_between_two_symmetric_intervals_is_a_z_test():
    first, second = (
        {"value": value, "low": value - 1.96 * sd, "high": value + 1.96 * sd} for value, sd in [(0, 3), (9, 4)]
    )
    assert shortfall_p(first, second) == pytest.approx(2 * stats.norm.sf(9 / 5), rel=1e-3)
