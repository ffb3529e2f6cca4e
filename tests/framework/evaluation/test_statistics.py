import json
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from sklearn import metrics as reference
from tests.framework.report.studies import CLASSES, predict, study

from neurobraid.evaluation.scores import Resampling, Scores
from neurobraid.evaluation.significance import holm, nadeau_bengio
from neurobraid.report.curves import net_benefit
from neurobraid.results.metrics import summarise
from neurobraid.results.records import Insight

A = ([0.9, 0.8, 0.6, 0.4], [0.7, 0.4, 0.3, 0.2, 0.1])
B = ([0.8, 0.5, 0.7, 0.2], [0.6, 0.3, 0.55, 0.4, 0.1])


def scored(positives, negatives):
    p = np.r_[positives, negatives]
    labels = ["disease"] * len(positives) + ["control"] * len(negatives)
    frame = pd.DataFrame({"subject": range(len(p)), "label": labels, "p_control": 1 - p, "p_disease": p})
    return Scores(frame.assign(predicted=np.where(p > 0.5, "disease", "control")), CLASSES)


def own(findings):
    return findings.predictions.query("model == 'braid'")


def test_nadeau_bengio_matches_the_worked_example():
    differences = [0.02, 0.04, 0.01, 0.03, 0.05]
    assert nadeau_bengio(differences, 1 / 4) == pytest.approx({"t": 2.828, "df": 4, "p": 0.0474}, rel=1e-3)
    assert nadeau_bengio(differences, 0)["p"] == pytest.approx(stats.ttest_1samp(differences, 0).pvalue)


def test_holm_steps_down_and_never_decreases():
    assert holm({"a": 0.01, "b": 0.04, "c": 0.03, "d": 0.9}) == pytest.approx(
        {"a": 0.04, "b": 0.09, "c": 0.09, "d": 0.9}
    )


def test_chance_is_tested_as_mann_and_whitney_do():
    positives, negatives = np.random.default_rng(0).random((2, 20)) + np.array([[0.2], [0]])
    expected = stats.mannwhitneyu(positives, negatives, use_continuity=False, method="asymptotic").pvalue
    assert scored(positives, negatives).chance_p() == pytest.approx(expected)


def test_net_benefit_matches_a_count_by_hand():
    scores = scored(*A)
    assert net_benefit(scores, np.array([0.25]), scores.p[:, 1]) == pytest.approx((4 - 3 / 3) / 9)


@pytest.mark.parametrize("classes", [CLASSES, ("a", "b", "c")])
def test_measures_weigh_people_equally_and_match_scikit_learn(classes):
    generator = np.random.default_rng(1)
    person = generator.integers(40, size=150)
    frame = predict(
        pd.DataFrame({"subject": person, "label": np.array(classes)[person % len(classes)]}), classes, 1, generator
    )
    frame = frame.round(1)  # Ties.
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
        "precision": reference.precision_score(*labels, **macro),
        "f1": reference.f1_score(*labels, **macro),
        "brier": sum(reference.brier_score_loss(*side, **weights) for side in sides),
    }
    measures = Scores(frame, classes).measures()
    assert {name: measures[name]["value"] for name in expected} == pytest.approx(expected)


def test_each_folds_auc_and_the_test_over_folds_match_a_direct_calculation():
    findings = study()
    metrics, aucs = summarise(findings), {}
    for name, rows in findings.predictions.groupby("model"):
        aucs[name] = np.array(
            [reference.roc_auc_score(one["label"], one["p_disease"]) for _, one in rows.groupby("fold")]
        )
        assert [fold["auc"] for fold in metrics["models"][name]["folds"]] == pytest.approx(aucs[name])
        assert metrics["models"][name]["mean_fold_auc"] == pytest.approx(aucs[name].mean())
    uncorrected = stats.ttest_rel(aucs["braid"], aucs["ridge"]).statistic
    assert metrics["comparisons"]["ridge"]["nadeau_bengio"]["t"] == pytest.approx(uncorrected / 1.5)


def test_a_resample_equals_scoring_the_people_drawn():
    frame = own(study()).drop(columns="fold")
    scores = Scores(frame, CLASSES)
    drawn = frame.iloc[np.repeat(np.arange(60), scores.resampling.counts[scores.person, 7].astype(int))]
    assert drawn["label"].value_counts().tolist() == [30, 30]
    assert scores.main_auc[7] == pytest.approx(reference.roc_auc_score(drawn["label"], drawn["p_disease"]))


@pytest.mark.parametrize("copies", ["repeat", "visit"])
def test_copies_of_a_person_are_not_extra_people(copies):
    once = study()
    stacked = pd.concat([once.predictions.assign(**{copies: copy}) for copy in range(3)], ignore_index=True)
    thrice = replace(once, predictions=stacked)
    if copies == "visit":
        tables = {
            name: pd.concat([getattr(once, name)] * 3, ignore_index=True)
            for name in ("visits", "covariates", "present")
        }
        tables["visits"]["visit"] = np.repeat(range(3), 60)
        thrice = replace(thrice, **tables)
    expected, found = summarise(once), summarise(thrice)
    for key in ("auc", "sensitivity", "brier", "chance_p"):
        assert found["models"]["braid"][key] == pytest.approx(expected["models"]["braid"][key])
    for key in ("auc_difference", "delong", "nadeau_bengio"):
        assert found["comparisons"]["ridge"][key] == pytest.approx(expected["comparisons"]["ridge"][key])


@pytest.mark.parametrize(
    ("strengths", "outcome", "words"),
    [
        ({"braid": 2, "weak": 0.3, "ridge": 0.9}, "better", "beats the best baseline, ridge"),
        ({"braid": 1, "ridge": 1}, "no_better", "not shown to be better than the best baseline, ridge"),
        ({"braid": 0.7, "ridge": 2}, "worse", "worse than the best baseline, ridge"),
        ({"braid": 0, "ridge": 1}, "chance", "not shown to be better than chance"),
        ({"braid": 1}, "above_chance", "No baseline"),
    ],
)
def test_the_verdict_follows_the_evidence(strengths, outcome, words):
    metrics = summarise(study(200, strengths=strengths))
    assert metrics["outcome"] == outcome
    assert words in metrics["verdict"]


def test_a_row_that_needs_more_is_not_the_best_baseline_but_is_mentioned():
    findings = study(200, strengths={"braid": 1, "ridge": 0.5, "all_views": 2})
    metrics = summarise(replace(findings, rows=[*findings.rows[:2], replace(findings.rows[2], needs_more=True)]))
    assert metrics["best_baseline"] == "ridge"
    assert any("other inputs" in caution and "all_views" in caution for caution in metrics["cautions"])


@pytest.mark.parametrize(("weights", "said"), [([0, 0, 0], "every fold"), ([0, 0, 1], "2 of 3"), ([0, 1, 1], None)])
def test_a_network_that_added_nothing_is_said_to(weights, said):
    insights = [Insight(0, "", facts={"correction weight": weight, "epochs": 3}) for weight in weights]
    found = [one for one in summarise(replace(study(), insights=insights))["cautions"] if "added nothing" in one]
    assert [said in one for one in found] == ([True] if said else [])


def test_a_confounded_site_and_covariate_are_named_and_an_innocent_one_is_not():
    findings = study(200)
    ill, noise = findings.visits["label"] == "disease", np.random.default_rng(0).normal(size=(2, 200))
    visits = findings.visits.assign(site=np.where(ill + noise[0] / 2 > 0.5, "clinic", "campus"))
    covariates = findings.covariates.assign(mmse=(28 - 2 * ill + noise[1]).astype(str))
    metrics = summarise(replace(findings, visits=visits, covariates=covariates))
    found = {one["name"]: one["auc"]["value"] for one in metrics["confounds"] if one["predicts_label"]}
    assert found == pytest.approx({"site": stats.norm.cdf(1), "mmse": stats.norm.cdf(2**0.5)}, abs=0.05)
    assert any("site" in caution and "mmse" in caution for caution in metrics["cautions"])


def test_results_by_site_use_that_sites_people_in_any_row_order():
    findings = study()
    metrics = summarise(replace(findings, predictions=findings.predictions.sample(frac=1, random_state=0)))
    for site, rows in own(findings).groupby(findings.visits["site"]):
        assert metrics["by_site"][site]["auc"]["value"] == pytest.approx(
            reference.roc_auc_score(rows["label"], rows["p_disease"])
        )


def test_folds_of_one_class_are_pooled():
    findings = study()
    predictions = findings.predictions.assign(fold=lambda rows: rows["fold"] + rows["label"])
    metrics = summarise(replace(findings, predictions=predictions))
    assert (metrics["auc_basis"], metrics["models"]["braid"]["mean_fold_auc"]) == ("pooled", None)
    expected = reference.roc_auc_score(own(findings)["label"], own(findings)["p_disease"])
    assert metrics["models"]["braid"]["auc"]["value"] == pytest.approx(expected)


def test_a_tiny_cohort_gets_no_interval_and_no_claim():
    metrics = summarise(study(8, strengths={"braid": 5, "ridge": 0}, folds=2))
    assert metrics["models"]["braid"]["auc"] == {"value": 1, "low": None, "high": None}
    assert (metrics["outcome"], metrics["comparisons"]["ridge"]["p_holm"]) == ("undecided", None)
    assert json.loads(json.dumps(metrics, allow_nan=False)) == metrics


def test_a_classifier_that_is_cross_validated_on_noise_rarely_beats_chance():
    """Its folds are not independent, as each one's people train the others' models."""
    frame, generator = own(study(100))[["subject", "label", "fold", "predicted"]], np.random.default_rng(0)
    signs, folds = np.where(frame["label"] == "disease", 1, -1), frame["fold"].to_numpy()
    resampling, rejected = Resampling(frame, resamples=0), []
    for _ in range(300):
        noise = generator.normal(size=(100, 50))
        score = (noise @ noise.T * (folds[:, None] != folds)) @ signs
        rejected.append(Scores(frame.assign(p_control=-score, p_disease=score), CLASSES, resampling).chance_p() < 0.05)
    assert 0.02 < np.mean(rejected) < 0.08


def test_a_sensitivity_of_one_gets_the_exact_interval():
    frame = own(study(40)).assign(predicted="disease")
    measures, exact = Scores(frame, CLASSES).measures(), stats.binomtest(20, 20).proportion_ci()
    assert measures["sensitivity"] == pytest.approx({"value": 1, "low": exact.low, "high": 1})
    assert measures["specificity"] == pytest.approx({"value": 0, "low": 0, "high": 1 - exact.low})


def test_a_view_that_mostly_one_class_lacks_is_named():
    findings = study(100)
    present = findings.present.assign(asl=(findings.visits["label"] == "disease") | (findings.visits.index < 30))
    assert any("the lack of asl" in caution for caution in summarise(replace(findings, present=present))["cautions"])


def test_a_lopsided_category_is_found_as_by_the_chi_squared_test():
    findings = study(200)
    women = findings.visits.index < np.where(findings.visits["label"] == "disease", 10, 50)
    covariates = findings.covariates.assign(sex=np.where(women, "F", "M"))
    (sex,) = (one for one in summarise(replace(findings, covariates=covariates))["confounds"] if one["name"] == "sex")
    assert sex["p"] == pytest.approx(stats.chi2_contingency([[5, 95], [25, 75]]).pvalue)
    assert sex["predicts_label"]
