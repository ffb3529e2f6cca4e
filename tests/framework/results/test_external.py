import json

import numpy as np
import pandas as pd
import pytest
from tests.framework.results.simulated import HAZARD, TASKS, cohort, noisy, predicted, study

from neurobraid.results.external import external_result
from neurobraid.results.records import Row


def validated(trained, predictions, **options):
    internal = json.loads(json.dumps(trained.for_bundle()))
    options = {"seen": np.zeros(len(predictions), dtype=bool), "hazards": {"braid": HAZARD}} | options
    return external_result(predictions, outcome=trained.outcome, model="braid", internal=internal, **options)


def new_people(task, strength, shift=0.0):
    visits = cohort(task, 200, seed=5)
    return predicted(task, visits, noisy(visits, strength, 9) + shift).drop(columns=["fold", "repeat"])


@pytest.mark.parametrize("task", TASKS)
def test_a_clear_drop_draws_a_caution_and_a_like_result_none(task):
    trained = study(task, 400, {"braid": 1.5})
    alike, poor = (validated(trained, new_people(task, strength)).metrics for strength in (1.5, 0.3))
    assert (alike["drops"], alike["overlap"], alike["outcome"]) == ([], 1, "above_chance")
    assert all(one["value"] is not None for key, one in alike["models"]["braid"].items() if key in alike["measures"])
    assert poor["measure"] in poor["drops"]
    assert "worse than in the bundle's own cross-validation" in " ".join(poor["cautions"])


def test_a_fall_in_sensitivity_is_seen_although_the_auc_holds():
    trained = study(people=400, strengths={"braid": 1.3})
    metrics = validated(trained, new_people("classification", 1.3, shift=-0.6)).metrics
    before, now = (
        metrics["internal"]["measures"]["sensitivity"]["value"],
        metrics["models"]["braid"]["sensitivity"]["value"],
    )
    assert metrics["drops"] == ["sensitivity"]
    assert f"{before:.3f} there, and here {now:.3f}" in " ".join(metrics["cautions"])


@pytest.mark.parametrize(("task", "gap"), [("classification", ""), ("regression", np.nan), ("survival", "")])
def test_seen_and_unlabelled_visits_are_left_out_and_counted(task, gap):
    trained, predictions = study(task), new_people(task, 1)
    predictions["label"] = predictions["label"].astype(object).mask(predictions.index < 7, gap)
    metrics = validated(trained, predictions, seen=predictions.index >= 197).metrics
    whole = validated(trained, predictions[7:197]).metrics
    assert metrics["models"] == whole["models"]
    assert "3 visits that the bundle was trained on" in " ".join(metrics["cautions"])
    assert "7 visits without a label" in " ".join(metrics["cautions"])
    assert validated(trained, predictions[:7]) is None


def test_baselines_and_subgroups_are_judged_as_in_a_cross_validation():
    frames = [
        new_people("classification", strength).assign(model=name) for name, strength in [("braid", 2), ("ridge", 0.3)]
    ]
    rows = [Row("braid", "model", "", (), False), Row("ridge", "baseline", "", (), False)]
    groups = {"sites": ["a"] * 80 + ["b"] * 120, "covariates": pd.DataFrame({"sex": ["F", "F", "M", "M"] * 50})}
    metrics = validated(study(), pd.concat(frames), seen=[False] * 200, rows=rows, **groups).metrics
    assert metrics["outcome"] == "better"
    assert (metrics["by_site"]["a"]["people"], metrics["by_covariate"]["sex"]["F"]["people"]) == (80, 100)


def test_swapped_labels_are_suspected():
    predictions = new_people("classification", 2).assign(label=lambda rows: rows["label"].to_numpy()[::-1])
    assert "may be swapped" in " ".join(validated(study(), predictions).metrics["cautions"])
