import numpy as np
import pandas as pd
import pytest
from scipy import stats
from scipy.optimize import brentq
from scipy.special import expit, logit
from sklearn import metrics as reference
from sklearn.calibration import calibration_curve
from sklearn.linear_model import LogisticRegression
from tests.framework.results.simulated import CLASSES, cohort, noisy, predicted

from neurobraid.evaluation.classification import ClassPredictions
from neurobraid.evaluation.comparison import compare

A = ([0.9, 0.8, 0.6, 0.4], [0.7, 0.4, 0.3, 0.2, 0.1])
B = ([0.8, 0.5, 0.7, 0.2], [0.6, 0.3, 0.55, 0.4, 0.1])


def scored(positives, negatives):
    p = np.r_[positives, negatives]
    labels = ["disease"] * len(positives) + ["control"] * len(negatives)
    frame = pd.DataFrame({"subject": range(len(p)), "label": labels, "p_control": 1 - p, "p_disease": p})
    return ClassPredictions(frame.assign(predicted=np.where(p > 0.5, "disease", "control")))


def made_up(people=100, strength=1.2, seed=1, classes=CLASSES):
    visits = cohort("classification", people, classes=classes)
    return predicted("classification", visits, noisy(visits, strength, seed), classes)


def test_delong_matches_the_worked_example():
    a, b = scored(*A), scored(*B)
    assert (a.auc[0], b.auc[0]) == pytest.approx((0.875, 0.7))
    variances = [np.sum(influence**2) for influence in (a.influence, b.influence, a.influence - b.influence)]
    assert variances == pytest.approx([0.015, 0.045417, 0.036042], abs=1e-6)


def test_chance_is_tested_as_mann_and_whitney_do():
    positives, negatives = np.random.default_rng(0).random((2, 20)) + np.array([[0.2], [0]])
    expected = stats.mannwhitneyu(positives, negatives, use_continuity=False, method="asymptotic").pvalue
    assert scored(positives, negatives).chance_p() == pytest.approx(expected)


def test_net_benefit_matches_a_count_by_hand():
    assert scored(*A).net_benefit(np.array([0.25]))[0] == pytest.approx((4 - 3 / 3) / 9)
    assert scored(*A).net_benefit(np.array([0.25]), everyone=True)[0] == pytest.approx((4 - 5 / 3) / 9)


@pytest.mark.parametrize("classes", [CLASSES, ("a", "b", "c")])
def test_measures_weigh_people_equally_and_match_scikit_learn(classes):
    person = np.random.default_rng(1).integers(40, size=150) * len(classes) + np.arange(150) % len(classes)
    frame = made_up(150, classes=classes).drop(columns="fold").assign(subject=person).round(1)  # With ties.
    weights = {"sample_weight": 1 / np.bincount(person)[person]}
    targets = classes[1:] if len(classes) == 2 else classes
    labels, macro = (frame["label"], frame["predicted"]), {"labels": targets, "average": "macro", **weights}
    sides = [(frame["label"] == name, frame[f"p_{name}"]) for name in targets]
    rest = [reference.recall_score(labels[0] != name, labels[1] != name, **weights) for name in targets]
    expected = {
        "auc": np.mean([reference.roc_auc_score(*side, **weights) for side in sides]),
        "accuracy": reference.accuracy_score(*labels, **weights),
        "balanced_accuracy": reference.balanced_accuracy_score(*labels, **weights),
        "sensitivity": reference.recall_score(*labels, **macro),
        "specificity": np.mean(rest),
        "precision": reference.precision_score(*labels, **macro, zero_division=np.nan),
        "f1": reference.f1_score(*labels, **macro),
        "brier": sum(reference.brier_score_loss(*side, **weights) for side in sides),
    }
    measures = ClassPredictions(frame).measures(expected)
    assert {name: measures[name]["value"] for name in expected} == pytest.approx(expected)


def test_calibration_matches_logistic_regression_and_its_standard_error():
    frame = made_up(600).assign(p_disease=lambda rows: expit(2 * logit(rows["p_disease"]) - 0.7))
    log_odds, ill = logit(frame[["p_disease"]].to_numpy()), (frame["label"] == "disease").to_numpy()
    fit = LogisticRegression(C=np.inf, tol=1e-10).fit(log_odds, ill)
    design, p = np.c_[log_odds, np.ones(600)], fit.predict_proba(log_odds)[:, 1]
    error = np.sqrt(np.linalg.inv((design.T * p * (1 - p)) @ design)[0, 0])
    predictions = ClassPredictions(frame)
    slope, intercept = predictions.measures(["calibration_slope", "calibration_intercept"]).values()
    assert slope["value"] == pytest.approx(fit.coef_.item(), abs=1e-5)
    assert slope["high"] - slope["low"] == pytest.approx(2 * 1.96 * error, rel=0.15)
    assert intercept["value"] == pytest.approx(brentq(lambda shift: expit(log_odds + shift).mean() - 0.5, -5, 5), 1e-4)
    observed, mean = calibration_curve(ill, frame["p_disease"], n_bins=10, strategy="quantile")
    np.testing.assert_allclose(predictions.calibration_curve(1)[:2], [mean, observed])


def test_the_area_under_the_drawn_roc_curve_is_the_auc_and_its_band_holds_it():
    predictions = ClassPredictions(made_up(200))
    x, y, low, high = predictions.roc(1)
    assert np.trapezoid(y, x) == pytest.approx(predictions.auc[0], abs=0.005)
    assert np.all((low <= y) & (y <= high) & (low < high))


def test_a_resample_equals_scoring_the_people_drawn():
    frame = made_up(60).drop(columns="fold")
    predictions = ClassPredictions(frame)
    drawn = frame.iloc[np.repeat(np.arange(60), predictions.resampling.counts[predictions.person, 7].astype(int))]
    assert drawn["label"].value_counts().tolist() == [30, 30]
    assert predictions.auc[7] == pytest.approx(reference.roc_auc_score(drawn["label"], drawn["p_disease"]))


def test_a_perfect_result_still_gets_an_interval():
    measures = scored(np.full(20, 0.9), np.full(20, 0.6)).measures()
    wilson = stats.binomtest(20, 20).proportion_ci(method="wilson")
    assert measures["sensitivity"] == pytest.approx({"value": 1, "low": wilson.low, "high": 1})
    assert measures["specificity"] == pytest.approx({"value": 0, "low": 0, "high": 1 - wilson.low})
    assert wilson.low < measures["auc"]["low"] < 0.95
    assert measures["calibration_slope"]["value"] is None


def test_models_that_are_really_cross_validated_on_noise_are_covered_and_rarely_told_apart():
    """Each fold's people train the others' models. Without allowing for that, 90% cover and 15% differ."""
    visits, generator = cohort("classification", 60), np.random.default_rng(0)
    resampling = ClassPredictions.resampling_of(visits, trained_on=48, resamples=0)
    other_fold = visits["fold"].to_numpy()[:, None] != visits["fold"].to_numpy()
    frame, covered, told_apart, widths = predicted("classification", visits, np.zeros(60)), [], [], []
    for _ in range(200):
        scores = [(view @ view.T * other_fold) @ visits["latent"] for view in generator.normal(size=(2, 60, 50))]
        first, second = (ClassPredictions(frame.assign(p_disease=expit(one / 50)), resampling) for one in scores)
        auc = first.measure("auc")
        covered.append(auc["low"] < 0.5 < auc["high"])
        widths.append(auc["high"] - auc["low"])
        told_apart.append(compare(first, second)["direction"] != 0)
    assert 0.93 <= np.mean(covered) < 1
    assert 0 < np.mean(told_apart) <= 0.06
    assert np.mean(widths) < 0.46
