import json
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from sklearn.metrics import roc_auc_score
from tests.framework.results.simulated import TASKS, cohort, noisy, result_of, study, with_rows

from neurobraid.outcomes import Classes


@pytest.mark.parametrize("task", TASKS)
@pytest.mark.parametrize(
    ("strengths", "outcome", "words"),
    [
        ({"braid": 3, "weak": 0.3, "ridge": 0.7}, "better", "beats the best baseline, ridge"),
        ({"braid": 1.2, "ridge": 1.2}, "no_better", "not shown to be better than the best baseline, ridge"),
        ({"braid": 0.8, "ridge": 3}, "worse", "worse than the best baseline, ridge"),
        ({"braid": 0, "ridge": 1}, "chance", "not shown to be better than"),
        ({"braid": 1}, "above_chance", "No baseline"),
    ],
)
def test_the_verdict_follows_the_evidence(task, strengths, outcome, words):
    metrics = study(task, 450, strengths).metrics
    assert metrics["outcome"] == outcome
    assert words in metrics["verdict"]
    assert json.loads(json.dumps(metrics, allow_nan=False)) == metrics


def confounded_by_site(task):
    visits = cohort(task, 400)
    visits["site"] = np.where(noisy(visits, 2.5, 7) > 0, "clinic", "campus")
    return visits, np.where(visits["site"] == "clinic", 0.7, -0.7)


@pytest.mark.parametrize("task", TASKS)
def test_a_pure_site_effect_is_not_better_than_chance(task):
    visits, signature = confounded_by_site(task)
    metrics = result_of(task, visits, {"braid": signature + noisy(visits, 0, 1)}).metrics
    own, association = metrics["models"]["braid"], metrics["association"]
    assert own[association["key"]]["low"] > association["chance"]
    assert own["within_sites"]["low"] < association["chance"] < own["within_sites"]["high"]
    assert metrics["outcome"] == "chance"
    assert "better than chance" not in metrics["verdict"]
    assert any("site" in caution for caution in metrics["cautions"])
    assert result_of(task, visits, {"braid": noisy(visits, 2, 1)}).metrics["outcome"] == "above_chance"


def test_a_site_for_each_class_leaves_the_verdict_undecided():
    visits = cohort("classification").assign(site=lambda rows: rows["label"])
    metrics = result_of("classification", visits, {"braid": noisy(visits, 2, 1)}).metrics
    assert (metrics["outcome"], metrics["models"]["braid"]["within_sites"]["value"]) == ("undecided", None)


def test_a_lead_that_comes_from_the_site_alone_is_not_claimed():
    visits, signature = confounded_by_site("classification")
    plain = noisy(visits, 1, 1)
    metrics = result_of("classification", visits, {"braid": plain + 2 * signature, "ridge": plain}).metrics
    assert metrics["comparisons"]["ridge"]["p_holm"] < 0.001
    assert metrics["outcome"] == "no_better"
    assert "not confirmed within sites" in metrics["verdict"]


def test_many_small_sites_do_not_hide_a_true_effect():
    assert study("classification", 200, {"braid": 2}, sites=40).metrics["outcome"] == "above_chance"


def test_a_constant_that_suits_skewed_labels_does_not_beat_guessing_the_mean():
    visits = cohort("regression", 600).assign(label=lambda rows: 59 + np.exp(1.5 * rows["latent"]))
    metrics = result_of("regression", visits, {"braid": noisy(visits, 0, 1) / 100}).metrics
    assert metrics["models"]["braid"]["guess"]["mae_gain"]["low"] > 0
    assert metrics["outcome"] == "chance"


def test_the_guess_is_the_mean_of_the_other_folds():
    visits = cohort("regression", 50)
    guesses = [visits.loc[visits["fold"] != fold, "label"].mean() for fold in visits["fold"]]
    found = study("regression", 50).metrics["models"]["braid"]["guess"]["mae"]["value"]
    assert found == pytest.approx(abs(visits["label"] - guesses).mean())


@pytest.mark.parametrize("baseline_scores_everyone", [True, False])
def test_a_baseline_is_compared_on_the_people_who_have_its_view(baseline_scores_everyone):
    visits = cohort("classification", 300)
    has_asl, scores = visits.index % 30 < 10, noisy(visits, 2, 1)
    present = pd.DataFrame({"pet": True, "asl": has_asl})
    result = result_of("classification", visits, {"braid": scores, "ridge": (scores + noisy(visits, 0, 2)) * has_asl})
    kept = np.r_[np.ones(300, dtype=bool), has_asl | baseline_scores_everyone]
    result = replace(result, present=present, predictions=result.predictions[kept])
    metrics = with_rows(result, ridge={"scored_on": ("asl",)}).metrics
    folds = visits.assign(score=scores)[has_asl].groupby("fold")
    comparison = metrics["comparisons"]["ridge"]
    assert comparison["own"] == pytest.approx(np.mean([roc_auc_score(one["label"], one["score"]) for _, one in folds]))
    assert (comparison["people"], metrics["models"]["ridge"]["people"], metrics["outcome"]) == (100, 100, "no_better")
    assert "in the 100 people with asl" in metrics["verdict"]


def test_combat_is_not_said_to_harmonise_a_site_that_is_left_out():
    visits = cohort("classification", 100, sites=4)
    scores, settings = {"braid": noisy(visits, 1, 1)}, {"harmonise": True}
    mixed = result_of("classification", visits, scores, settings=settings)
    left_out = result_of("classification", visits.assign(fold=visits["site"]), scores, settings=settings)
    assert [one.metrics["harmonisation"]["harmonised"] for one in (mixed, left_out)] == [100, 0]
    assert "applied unchanged to its test scans" in " ".join(mixed.statistical_methods)
    for sentences in (left_out.statistical_methods, left_out.metrics["cautions"]):
        assert "No test scan was harmonised" in " ".join(sentences)


def test_each_folds_auc_and_the_test_over_folds_match_a_direct_calculation():
    result, aucs = study(people=60), {}
    for name, rows in result.predictions.groupby("model"):
        aucs[name] = np.array([roc_auc_score(one["label"], one["p_disease"]) for _, one in rows.groupby("fold")])
        assert [fold["auc"] for fold in result.metrics["models"][name]["folds"]] == pytest.approx(aucs[name])
        assert result.metrics["models"][name]["auc"]["value"] == pytest.approx(aucs[name].mean())
    uncorrected = stats.ttest_rel(aucs["braid"], aucs["ridge"]).statistic
    assert result.metrics["comparisons"]["ridge"]["nadeau_bengio"]["t"] == pytest.approx(uncorrected / 1.5)


@pytest.mark.parametrize("task", TASKS)
@pytest.mark.parametrize("copies", ["repeat", "visit", "unnamed"])
def test_copies_of_a_person_are_not_extra_people(task, copies):
    once = study(task, 60)
    thrice = replace(once, predictions=pd.concat([once.predictions.assign(**{copies: copy}) for copy in range(3)]))
    if copies != "repeat":
        thrice = replace(thrice, visits=pd.concat([once.visits.assign(**{copies: copy}) for copy in range(3)]))
    for key in (once.metrics["measure"], "chance_p"):
        assert thrice.metrics["models"]["braid"][key] == pytest.approx(once.metrics["models"]["braid"][key])
    for key in ("difference", "p", "nadeau_bengio"):
        assert thrice.metrics["comparisons"]["ridge"][key] == pytest.approx(once.metrics["comparisons"]["ridge"][key])


def test_a_row_that_needs_more_is_not_the_best_baseline_but_is_mentioned():
    result = study(strengths={"braid": 1, "ridge": 0.5, "all_views": 2})
    metrics = with_rows(result, all_views={"needs_more": True}).metrics
    assert metrics["best_baseline"] == "ridge"
    assert any("other inputs" in caution and "all_views" in caution for caution in metrics["cautions"])


@pytest.mark.parametrize("task", TASKS)
@pytest.mark.parametrize(("strength", "words"), [(1, "Imaging adds nothing"), (4, "pet adds to the covariates")])
def test_the_verdict_says_what_imaging_adds_to_the_covariates(task, strength, words):
    result = study(task, 300, {"braid": 1, "covariates": 1, "both": strength})
    metrics = with_rows(result, covariates={"scored_on": ("covariates",)}, both={"role": "addition"}).metrics
    assert words in metrics["verdict"]
    both, alone = (metrics["models"][name][metrics["measure"]]["value"] for name in ("both", "covariates"))
    assert metrics["added_value"]["difference"]["value"] == pytest.approx(both - alone)


@pytest.mark.parametrize(("needs_more", "row"), [(False, "braid"), (True, None)])
def test_a_model_that_reads_the_covariates_itself_is_set_against_them(needs_more, row):
    result = study("survival", strengths={"braid": 1, "covariates": 1})
    added = with_rows(result, covariates={"scored_on": ("covariates",), "needs_more": needs_more}).metrics[
        "added_value"
    ]
    assert (added and added["with"]) == row


def test_views_that_add_nothing_to_one_table_are_named():
    result = study("survival", strengths={"braid": 1.2, "ridge": 1.2})
    result = with_rows(result, braid={"scored_on": ("mri", "clinical")}, ridge={"scored_on": ("clinical",)})
    assert "Reading mri adds nothing that these data can show to clinical" in " ".join(result.metrics["cautions"])


def test_folds_of_one_class_are_pooled():
    visits = cohort("classification", 60).assign(fold=lambda rows: rows["fold"] + rows["label"])
    metrics = result_of("classification", visits, {"braid": noisy(visits, 1, 1)}).metrics
    assert (metrics["auc_basis"], metrics["models"]["braid"]["mean_fold_auc"]) == ("pooled", None)
    assert metrics["models"]["braid"]["auc"]["value"] == pytest.approx(
        roc_auc_score(visits["label"], noisy(visits, 1, 1))
    )


@pytest.mark.parametrize("task", TASKS)
def test_a_tiny_cohort_gets_no_interval_and_no_claim(task):
    metrics = study(task, 4, {"braid": 9, "ridge": 0}).metrics
    assert metrics["models"]["braid"][metrics["measure"]]["low"] is None
    assert (metrics["outcome"], metrics["comparisons"]["ridge"]["p_holm"]) == ("undecided", None)
    assert json.loads(json.dumps(metrics, allow_nan=False)) == metrics


def test_the_permutation_p_counts_the_observed_labels():
    result = study(permutations=(0.7, np.r_[np.full(98, 0.5), 0.8], "the AUC"))
    assert result.metrics["permutation"]["p"] == pytest.approx(2 / 100)
    assert "99 permutations gives p = 0.020" in result.metrics["verdict"]


def test_an_operating_point_that_is_missed_draws_a_caution():
    result = study(outcome=Classes(("control", "disease"), {"sensitivity": 0.99}))
    patients = result.predictions.query("model == 'braid' and label == 'disease'")
    reached = result.metrics["operating_point"]["sensitivity"]["value"]
    assert reached == pytest.approx((patients["predicted"] == "disease").mean())
    assert "chosen for a sensitivity of 0.99" in " ".join(result.metrics["cautions"])


def test_a_result_shows_itself_with_users_text_as_text():
    result = study("regression", strengths={"<b>braid</b>": 2, "ridge": 1}, model_cautions=["A <i>caution</i>."])
    page, mae = result._repr_html_(), result.metrics["models"]["ridge"]["mae"]["value"]
    assert f"{mae:.2f}" in page
    assert "<b>braid" not in page and "<i>" not in page and "&lt;i&gt;caution" in page
    assert repr(result).splitlines()[:2] == [result.metrics["verdict"], "- A <i>caution</i>."]
