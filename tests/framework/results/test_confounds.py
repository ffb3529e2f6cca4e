from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from sklearn.metrics import roc_auc_score
from tests.framework.results.simulated import TASKS, cohort, noisy, result_of, study, with_rows


def said(result):
    return " ".join(result.metrics["cautions"])


def test_a_confounded_site_and_covariate_are_named_and_an_innocent_one_is_not():
    result, noise = study(), np.random.default_rng(0).normal(size=(3, 200))
    ill = result.visits["label"] == "disease"
    visits = result.visits.assign(site=np.where(ill + noise[0] / 2 > 0.5, "clinic", "campus"))
    covariates = pd.DataFrame({"mmse": 28 - 2 * ill + noise[1], "height": noise[2]}).astype(str)
    result = replace(result, visits=visits, covariates=covariates)
    found = {one["name"]: one["auc"]["value"] for one in result.metrics["confounds"] if one["predicts_label"]}
    assert found == pytest.approx({"site": stats.norm.cdf(1), "mmse": stats.norm.cdf(2**0.5)}, abs=0.05)
    assert any("site" in caution and "mmse" in caution for caution in result.metrics["cautions"])


def test_a_view_that_mostly_one_class_lacks_is_named():
    visits = cohort("classification", 100)
    present = pd.DataFrame({"pet": True, "asl": (visits["label"] == "disease") | (visits.index < 30)})
    assert "the lack of asl" in said(study(people=100, present=present))


def test_a_lopsided_category_is_found_as_by_the_chi_squared_test():
    visits = cohort("classification")
    women = visits.index < np.where(visits["label"] == "disease", 10, 50)
    (sex,) = study(covariates=pd.DataFrame({"sex": np.where(women, "F", "M")})).metrics["confounds"]
    assert sex["p"] == pytest.approx(stats.chi2_contingency([[5, 95], [25, 75]]).pvalue)
    assert sex["predicts_label"]


@pytest.mark.parametrize("task", TASKS)
def test_predictions_carry_a_confound_only_if_they_read_it_beyond_the_label(task):
    visits = cohort(task, 300)
    result = result_of(task, visits, {"braid": np.zeros(300)})
    label = result.scored().label_columns(visits).iloc[:, 0].rank(pct=True)
    age, noise = 2 * label + noisy(visits, 0, 5) * 5, noisy(visits, 0, 6)
    scores = {"braid": label + noise, "braid_unadjusted": label + noise + age / 4}
    result = result_of(task, visits, scores, confounds=pd.DataFrame({"age": age}).astype(str))
    (test,) = with_rows(result, braid_unadjusted={"role": "ablation"}).metrics["adjustment"]["tests"]
    assert stats.spearmanr(scores["braid"], age).pvalue < 1e-6
    assert (test["adjusted"]["carries"], test["unadjusted"]["carries"]) == (False, True)
    assert "still depend on age" in said(result_of(task, visits, {"braid": age}, confounds=result.confounds))


def test_the_test_of_a_confound_is_the_partial_correlation_of_ranks():
    visits = cohort("classification").assign(fold="0")
    age, scores = noisy(visits, 1, 2), noisy(visits, 1, 3)
    confounds = pd.DataFrame({"age": age}).astype(str)
    result = result_of("classification", visits, {"braid": scores}, confounds=confounds, train_share=None)
    ranks = pd.DataFrame({"age": age, "score": scores}).rank()
    partial = (ranks - ranks.groupby(visits["label"]).transform("mean")).corr().iloc[0, 1]
    found = result.metrics["adjustment"]["tests"][0]["adjusted"]
    assert found["partial_r2"] == pytest.approx(partial**2)
    assert found["p"] == pytest.approx(2 * stats.t.sf(abs(partial) * np.sqrt(197 / (1 - partial**2)), 197))


def leaks(task, columns, **options):
    result = study(task, features={"clinical": pd.DataFrame(columns)}, **options)
    return {(leak["column"], leak["kind"]) for leak in result.metrics["leaks"]}, said(result)


def test_the_label_in_disguise_is_named_however_it_is_coded():
    visits, generator = cohort("classification"), np.random.default_rng(0)
    ill = (visits["label"] == "disease").to_numpy()
    stage = np.where(ill, generator.choice([1, 3], 200), generator.choice([2, 4], 200))
    disguised = {
        "dx_code": 2 - ill,
        "cdr": np.where(generator.random(200) < 0.04, ~ill, ill) * generator.choice([0.5, 1], 200),
        "dose": ill * 50 + generator.normal(size=200),
        "stage": stage,
    }
    indicators = {f"clinic={number}": stage == number for number in range(1, 5)}
    innocent = {"mmse": np.round(28 - 3 * ill + 2 * generator.normal(size=200)), "constant": np.ones(200)}
    found, cautions = leaks("classification", pd.DataFrame(disguised | indicators | innocent).astype(float))
    assert found == {(name, "values") for name in [*disguised, "clinic"]}
    assert '"dx_code"' in cautions and "label in disguise" in cautions


@pytest.mark.parametrize("share", [1, 0.3])
def test_a_column_that_is_filled_only_for_patients_is_named(share):
    visits, generator = cohort("classification"), np.random.default_rng(0)
    filled = (visits["label"] == "disease") & (generator.random(200) < share)
    values = pd.Series(generator.normal(size=200))
    found, cautions = leaks("classification", {"onset": values.where(filled), "bmi": values.where(values < 1)})
    assert found == {("onset", "gaps")}
    assert '"onset" is filled or missing' in cautions
    assert '"onset"' in said(study(covariates=pd.DataFrame({"onset": values.astype(str).where(filled, "")})))


def test_a_number_a_time_and_an_event_in_disguise_are_named():
    ages, survival = cohort("regression"), cohort("survival")
    assert leaks("regression", {"birth_year": np.round(2020 - ages["label"])})[0] == {("birth_year", "values")}
    columns = {"months": survival["label"] / 30, "alive": 1 - survival["event"], "age": survival["latent"]}
    assert leaks("survival", columns)[0] == {("months", "values"), ("alive", "values")}


def test_many_columns_of_noise_in_a_small_cohort_are_not_leaks():
    values = np.random.default_rng(0).normal(size=(12, 500))
    assert leaks("classification", np.where(values > 1.5, np.nan, values), people=12)[0] == set()


def test_a_site_has_its_auc_both_pooled_and_by_fold_in_any_row_order():
    result = study(sites=3)
    metrics = replace(result, predictions=result.predictions.sample(frac=1, random_state=0)).metrics
    for site, rows in result.predictions.query("model == 'braid'").groupby(result.visits["site"]):
        by_fold = [roc_auc_score(one["label"], one["p_disease"]) for _, one in rows.groupby("fold")]
        assert metrics["by_site"][site]["auc"]["value"] == pytest.approx(
            roc_auc_score(rows["label"], rows["p_disease"])
        )
        assert metrics["by_site"][site]["fold_mean"]["value"] == pytest.approx(np.mean(by_fold))


@pytest.mark.parametrize("task", TASKS)
def test_a_subgroup_that_does_clearly_worse_is_named(task):
    visits = cohort(task, 400)
    covariates = pd.DataFrame({"sex": np.where(visits.index < 150, "F", "M")})
    fair = noisy(visits, 2, 1)
    unfair = np.where(covariates["sex"] == "F", noisy(visits, 0, 1), fair)
    assert "clearly worse than for the others where sex is F" in said(
        result_of(task, visits, {"braid": unfair}, covariates=covariates)
    )
    assert "clearly worse" not in said(result_of(task, visits, {"braid": fair}, covariates=covariates))
