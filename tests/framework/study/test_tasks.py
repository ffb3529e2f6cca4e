"""Regression, survival, confounds, permutations and the operating point, through whole studies on simulated data."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from sklearn.metrics import roc_auc_score
from tests.cohorts import MATRIX, RIDGE, connectomes, features, own
from tests.running import read

import neurobraid
from neurobraid import InputError, Study
from neurobraid.contracts import Loss
from neurobraid.study.permutations import shuffles
from neurobraid_plugins.losses.classification import CrossEntropy

TASKS = {"classification": {}, "regression": {"task": "regression"}, "survival": {"task": "survival", "event": "seen"}}


def cohort(task, people=90, seed=0):
    """``x0`` drives the outcome: the number is 60 + 10 x0 + noise, and the hazard is exp(x0) / 10."""
    (table, views), random = (
        features(people, seed, effect=1.5 * (task == "classification")),
        np.random.default_rng(seed + 99),
    )
    if task == "regression":
        table["label"] = (60 + 10 * table.x0 + random.normal(0, 4, people)).round(1)
    if task == "survival":
        times, ends = random.exponential(10 * np.exp(-table.x0)), random.uniform(5, 40, people)
        table["label"], table["seen"] = np.minimum(times, ends).round(1), (times <= ends).astype(int)
    return table.assign(fold=np.arange(people) // 2 % 2), {"views": views, **TASKS[task]}


@pytest.mark.parametrize("task", TASKS)
def test_changing_a_test_folds_outcomes_changes_none_of_its_predictions(task):
    table, settings = cohort(task)
    settings |= {"model": "cross_view_gat", "folds": "fold", "epochs": 2, "confounds": ["x5"], "baselines": ["linear"]}
    changed, outcome = table.copy(), ["label", "seen"] if task == "survival" else ["label"]
    changed.loc[table.fold == 1, outcome] = table.loc[table.fold == 1, outcome].to_numpy()[::-1]
    changed.loc[table.fold == 1, "label"] *= 1 if task == "classification" else 3
    before, after = (
        Study(each, **settings).run().predictions.drop(columns=["label", "event"], errors="ignore")
        for each in (table, changed)
    )
    pd.testing.assert_frame_equal(before.query("fold == '1'"), after.query("fold == '1'"), check_exact=True)
    assert not before.query("fold == '0'").equals(after.query("fold == '0'"))


def test_a_regression_bundle_gives_intervals_that_cover_and_a_gap_without_a_trend(tmp_path):
    (table, settings), (new, _) = cohort("regression", 150), cohort("regression", 600, seed=1)
    Study(table, **RIDGE, **settings, correct_gap=True).run(tmp_path)
    assert "`gap` is predicted less true" in (tmp_path / "bundle/docs/README.md").read_text()
    assert list(read(tmp_path / "predictions.csv"))[4:] == ["label", "predicted", "low", "high", "gap"]
    scored = neurobraid.load(tmp_path).predict(new, tmp_path / "new")
    assert (scored.predicted - scored.label).abs().mean() == pytest.approx(4 * np.sqrt(2 / np.pi), rel=0.12)
    assert 0.85 < scored.label.between(scored.low, scored.high).mean() < 0.96
    assert abs(scored.gap.corr(scored.label)) < 0.2 < -(scored.predicted - scored.label).corr(scored.label)


def test_a_survival_bundle_gives_each_patient_the_true_curve(tmp_path):
    table, settings = cohort("survival", 500)
    Study(table, **RIDGE, **settings).run(tmp_path)
    new = pd.DataFrame({"subject": ["low", "high"], "x0": [-1, 1], **{f"x{n}": 0 for n in range(1, 6)}})
    scored = neurobraid.load(tmp_path).predict(new, tmp_path / "new")
    assert scored.predicted.diff()[1] == pytest.approx(2, abs=0.4)
    curves = pd.read_csv(tmp_path / "new/survival.csv").merge(new).query("time < 20")
    np.testing.assert_allclose(curves.survival, np.exp(-curves.time * np.exp(curves.x0) / 10), atol=0.1)


def aged(effect, people=200):
    """Patients are older, and age moves every feature but the first, which the disease moves by ``effect``."""
    table, views = features(people, effect=effect)
    age = 60 + 12 * table.label + np.random.default_rng(1).normal(0, 8, people)
    table[[f"x{n}" for n in range(1, 6)]] += ((age - 66) / 5).to_numpy()[:, None]
    table.loc[::9, "x3"] = None
    return table.assign(age=age.round(1)), views


def test_confounds_take_out_a_signal_that_is_only_age_and_leave_a_true_one():
    def aucs(effect):
        table, views = aged(effect)
        models = Study(table, views=views, confounds=["age"], **RIDGE).run().metrics["models"]
        return models["linear"]["auc"]["value"], models["linear_unadjusted"]["auc"]["value"]

    (only_age, unadjusted), (true_effect, _) = aucs(0), aucs(2)
    assert only_age == pytest.approx(0.5, abs=0.1)
    assert unadjusted > 0.8
    assert true_effect > 0.7


def test_a_nonlinear_model_cannot_read_a_confound_off_the_residuals_of_yes_or_no_columns():
    table, views = aged(0)
    noise = np.random.default_rng(2).random((len(table), 6)) < 0.3
    table[[f"x{n}" for n in range(6)]] = noise.astype(int)
    model = {"name": "cross_view_gat", "use_network": False, "refitting": False, "nonlinear": True}
    result = Study(table, views=views, confounds=["age"], model=model, baselines=[], folds=3).run()
    assert result.metrics["models"]["cross_view_gat"]["auc"]["value"] == pytest.approx(0.5, abs=0.12)


def test_mx_arm_cannot_read_a_confound_off_the_spread_of_a_connectome():
    def scanned(people, seed):
        random, label = np.random.default_rng(seed), np.arange(people) % 2
        age, series = 60 + 12 * label + random.normal(0, 7, people), random.normal(size=(people, 10, 80))
        series[:, :4] += random.normal(size=(people, 1, 80)) * np.exp((age - 66) / 15)[:, None, None]
        return pd.DataFrame({"subject": range(people), "label": label, "age": age, "fc": [*map(np.corrcoef, series)]})

    def auc(**settings):
        model, new = {"name": "mx_arm", "use_network": False, **settings}, scanned(300, 1)
        predictor = Study(scanned(200, 0), views=MATRIX, model=model, confounds=["age"]).fit()
        return roc_auc_score(new.label, predictor.predict(new).p_1)

    assert auc() < 0.58 < auc(deviations=True)


def test_a_feature_that_is_itself_a_confound_becomes_exactly_zero():
    table, views = aged(2)
    predictor = Study(table, views=views, confounds=["x2"], **RIDGE).fit()
    inputs = predictor.extract(table)
    residuals = predictor.preprocessing.steps["clinical"](inputs["clinical"], None, inputs)
    assert residuals.any(0).tolist() == [True, True, False, True, True, True]


def test_a_loss_that_knows_only_classes_is_refused_for_a_number(monkeypatch):
    monkeypatch.setattr(CrossEntropy, "tasks", Loss.tasks)
    table, settings = cohort("regression")
    with pytest.raises(InputError, match='the loss "cross_entropy" supports classification, but not regression'):
        Study(table, **RIDGE, **settings).run()


def test_a_bundle_needs_its_confounds_and_takes_their_effect_out():
    table, views = aged(2)
    predictor = Study(table, views=views, confounds=["age"], **RIDGE).fit()
    steps = predictor.preprocessing.steps["clinical"]
    residuals = steps(*(lambda x: (x["clinical"], None, x))(predictor.extract(table))).numpy()
    for column in (1, 3):
        observed = table[f"x{column}"].notna()
        assert np.corrcoef(residuals[observed, column], table.age[observed])[0, 1] == pytest.approx(0, abs=1e-3)
    with pytest.raises(InputError, match='no column "age"'):
        predictor.predict(table.drop(columns="age"))


def test_combat_can_preserve_a_covariate_that_differs_by_site():
    site = np.arange(80) // 40
    table = connectomes(80, site=site, age=np.random.default_rng(0).normal(40 + 30 * site, 8))
    table["fc"] = [
        matrix + (1 - np.eye(8)) * (age / 100 - 0.3 * one)
        for matrix, age, one in zip(table.fc, table.age, site, strict=True)
    ]

    def slope(**settings):
        predictor = Study(table, views=MATRIX, site="site", harmonise="combat", **RIDGE, **settings).fit()
        inputs = predictor.extract(table)
        harmonised = predictor.preprocessing.steps["fc"](inputs["fc"], inputs["site"][:, 0].long(), inputs)
        return np.polyfit(table.age, harmonised[:, 4:, :4].mean((1, 2)), 1)[0]

    assert slope(preserve=["age"]) == pytest.approx(0.01, rel=0.15)
    assert slope() < 0.004


def test_people_swap_labels_only_within_their_site_and_keep_their_visits_together():
    people, sites = np.array([0, 0, 1, 1, 2, 3, 4, 5]), list("aaaaaabb")
    found = {tuple(order) for order in shuffles(people, sites, 200, seed=0)}
    assert found == {
        (*a, *b, *c) for a in [(0, 1, 2, 3), (2, 3, 0, 1)] for b in [(4, 5), (5, 4)] for c in [(6, 7), (7, 6)]
    }


def test_permutation_p_values_are_uniform_under_the_null_and_small_with_a_signal():
    def p_value(seed, effect):
        table, views = features(24, seed, count=3, effect=effect)
        return Study(table, views=views, permutations=9, **RIDGE | {"folds": 2}).run().permutations

    found = [p_value(seed, 0) for seed in range(25)]
    ranks = [
        (np.sum(permuted > observed) + np.sum(permuted == observed) / 2 + 0.5) / 10 for observed, permuted, _ in found
    ]
    assert stats.kstest(ranks, "uniform").pvalue > 0.01
    observed, permuted, _ = p_value(0, 4)
    assert observed > permuted.max()


@pytest.mark.parametrize("measure", ["sensitivity", "specificity"])
def test_the_operating_point_holds_for_new_people(measure, tmp_path):
    (table, views), (new, _) = features(300), features(2000, seed=1)
    Study(table, views=views, operating_point={measure: 0.95}, **RIDGE).fit().save(tmp_path / "bundle")
    scored = neurobraid.load(tmp_path / "bundle").predict(new).query(f"label == '{int(measure == 'sensitivity')}'")
    assert (scored.predicted == scored.label).mean() == pytest.approx(0.95, abs=0.035)


def test_adapting_to_a_new_site_restores_the_threshold_without_the_training_data(tmp_path):
    def moved(people, seed):
        table = connectomes(people, seed, effect=0.5)
        offset = np.zeros((8, 8))
        offset[:3, :3] = -0.3 * (1 - np.eye(3))
        return table.assign(fc=[matrix + offset for matrix in table.fc])

    Study(connectomes(120, effect=0.5), views=MATRIX, **RIDGE).fit().save(tmp_path / "trained")
    trained, local, new = neurobraid.load(tmp_path / "trained"), moved(20, 1), moved(200, 2)
    trained.adapt(local).save(tmp_path / "adapted")
    before, after = (each.predict(new) for each in (trained, neurobraid.load(tmp_path / "adapted")))
    assert (before.predicted == before.label).mean() < 0.6
    assert (after.predicted == after.label).mean() > 0.85
    with pytest.raises(InputError, match=r"for 4 people\. Give at least 10"):
        trained.adapt(local[:4])


def edited(task, column, value, rows=3):
    table, settings = cohort(task)
    table = table.astype({column: object})
    table.loc[rows, column] = value
    return table, settings


@pytest.mark.parametrize(
    ("table_and_settings", "more", "message"),
    [
        (cohort("regression"), {"task": "classification"}, '"task: regression"'),
        (edited("regression", "label", "old"), {}, r'row 4 \(s0-3\), column "label": "old" is no number'),
        (edited("survival", "label", -2.5), {}, "row 4.*cannot be negative"),
        (edited("survival", "label", -1), {}, "row 4.*cannot be negative"),
        (cohort("survival"), {"label": "seen"}, "every event has the time 1"),
        (edited("survival", "fold", cohort("survival")[0].seen, slice(None)), {"confounds": ["fold"]}, "is the event"),
        (edited("survival", "seen", 2), {}, 'row 4.*"2" is neither yes nor no'),
        (edited("survival", "seen", 0, slice(4, None)), {}, "too few events"),
        (cohort("survival"), {"event": None}, 'needs "event"'),
        (cohort("regression"), {"positive": "1"}, 'is for "task: classification"'),
        (edited("classification", "fold", None), {"confounds": ["fold"]}, 'row 4.*"confounds" needs every value'),
        (cohort("classification"), {"confounds": ["label"]}, "which is the label"),
        (
            edited("classification", "fold", ["a", "b"] * 45, slice(None)),
            {"confounds": ["fold"]},
            "the label under another name",
        ),
        (edited("classification", "label", "Unknown"), {}, 'row 4.*"Unknown" says that the label is not known'),
        (edited("classification", "label", -9999), {}, "row 4.*the label is not known"),
    ],
)
def test_bad_input_gets_one_clear_line(table_and_settings, more, message):
    table, settings = table_and_settings
    with pytest.raises(InputError, match=message) as raised:
        Study(table, **RIDGE | settings | more).run()
    assert len(raised.value.lines) == 1


def test_codes_for_a_gap_give_the_predictions_of_empty_cells_in_training_and_for_one_patient():
    table, views = features()
    table["x1"] = (25 + 2 * table.x1).round()
    coded, empty = (table.assign(x1=table.x1.mask(table.index % 7 == 0, gap)) for gap in (-9999, None))
    assert list(own(Study(coded, views=views, **RIDGE).run())) == list(own(Study(empty, views=views, **RIDGE).run()))
    predictor = Study(table, views=views, **RIDGE).fit()
    assert predictor.predict(coded[:1]).p_1[0] == predictor.predict(empty[:1]).p_1[0]


def test_a_lone_negative_code_is_no_class_unless_it_continues_a_scale():
    table, views = features()
    for labels in ([0, 1, -4], ["AD", "CN", "-1"]):
        with pytest.raises(InputError, match="says that the label is not known"):
            Study(table.assign(label=labels * 20), views=views, **RIDGE).fit()
    assert len(Study(table.assign(label=[0, 1, -1] * 20), views=views, **RIDGE).fit().bundle.manifest.classes) == 3


def test_a_large_gain_that_is_not_shown_is_not_called_nothing():
    table, views = features(24, count=2, effect=0.4)
    views["clinical"]["columns"] = ["x0"]
    metrics = Study(table, views=views, covariates=["x1"], **RIDGE | {"baselines": ["covariates"]}).run().metrics
    assert metrics["added_value"]["direction"] == 0
    assert metrics["added_value"]["own"] > metrics["added_value"]["other"] + 0.1
    assert "do not settle" in metrics["verdict"]
