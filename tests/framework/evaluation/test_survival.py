import numpy as np
import pandas as pd
import pytest
from lifelines import KaplanMeierFitter
from lifelines.statistics import logrank_test
from lifelines.utils import concordance_index

from neurobraid.evaluation.survival import SurvivalPredictions

HAZARD = (np.array([0.0, 40]), np.array([0.0, 3]))
SCIKIT_SURVIVAL = {
    "c_index": 0.7283882784,
    "uno_c": 0.7074032507,
    "mean_auc": 0.8251919222,
    "integrated_brier": 0.1526054792,
    "reference": 0.2062254564,
    "auc at 3": 0.8783019894,
    "auc at 6": 0.8359697781,
    "auc at 11": 0.8174007528,
    "auc at 16": 0.8600470425,
    "auc at 20": 0.761381056,
}
"""What scikit-survival 0.28 gives for ``tied()``, with the cohort as its own training set. It is not a dependency."""


def tied(people=90):
    """Events tie with events and with censored people, and risks tie too."""
    number = np.arange(people)
    time = 1.0 + number * 7 % 23
    risk = np.round((number * 5 % 11) / 6 - time / 12, 1)
    seen = (number % 3 > 0) & (time < 23)
    return pd.DataFrame({"subject": number, "label": time, "event": seen.astype(int), "predicted": risk})


def scored(frame):
    return SurvivalPredictions(frame, fits={(0, ""): {"hazard": HAZARD}})


def test_measures_match_scikit_survival_with_ties_and_censoring():
    summary = scored(tied()).summary()
    found = {name: summary[name]["value"] for name in ("c_index", "uno_c", "mean_auc", "integrated_brier")}
    found |= {f"auc at {one['time']:g}": one["value"] for one in summary["time_auc"]}
    assert found | {"reference": summary["reference_brier"]["value"]} == pytest.approx(SCIKIT_SURVIVAL, abs=1e-9)


def test_harrells_c_matches_lifelines_in_the_cohort_and_in_a_resample():
    frame = tied(700)
    predictions = scored(frame)
    drawn = frame.iloc[np.repeat(np.arange(700), predictions.resampling.counts[:, 3].astype(int))]
    expected = [concordance_index(one["label"], -one["predicted"], one["event"]) for one in (frame, drawn)]
    assert predictions.c_index[[0, 3]] == pytest.approx(expected)


def test_the_error_of_c_is_the_jackknifes():
    frame = tied()
    others = (frame.drop(index=row) for row in frame.index)
    left_out = [concordance_index(one["label"], -one["predicted"], one["event"]) for one in others]
    assert np.sum(scored(frame).influence ** 2) == pytest.approx(89 * np.var(left_out), rel=0.05)


def test_risk_groups_match_lifelines():
    frame = tied()
    found = scored(frame).study_details()["risk_groups"]
    thirds = [one for _, one in frame.groupby(pd.qcut(frame["predicted"], 3), observed=True)]
    for group, people in zip(found["groups"], thirds, strict=True):
        curve = KaplanMeierFitter().fit(people["label"], people["event"])
        assert group["survival"] == pytest.approx(curve.survival_function_.iloc[:, 0].tolist())
        assert group["at_risk"] == curve.event_table["at_risk"].tolist()
        assert group["median_time"] == curve.median_survival_time_
        np.testing.assert_allclose(np.c_[group["low"], group["high"]], curve.confidence_interval_, atol=1e-9)
    low, high = thirds[0], thirds[-1]
    assert found["p"] == pytest.approx(logrank_test(low["label"], high["label"], low["event"], high["event"]).p_value)


@pytest.mark.parametrize("change", [{"event": 0}, {"label": 5.0}, {"predicted": 0.0}])
def test_data_with_nothing_to_rank_claim_nothing(change):
    predictions = scored(tied().assign(**change))
    summary = predictions.summary() | predictions.study_details()
    assert summary["chance_p"] is None or summary["chance_p"] > 0.05
