"""The figures of merit of one set of predictions, for a cross-validation and an external validation alike."""

from collections.abc import Mapping, Sequence
from typing import Any

import pandas as pd

from neurobraid.evaluation.scores import FEWEST, Scores
from neurobraid.evaluation.significance import ALPHA

TOO_FEW = f"With fewer than {FEWEST} people in a class, there are no intervals or tests."


def headcount(visits: pd.DataFrame, classes: Sequence[str]) -> dict[str, Any]:
    """How many people and visits there are. A person whose label changes counts in each of their classes."""
    people = visits.groupby("label")["subject"].nunique()
    return {
        "people": int(visits["subject"].nunique()),
        "visits": len(visits),
        "classes": {name: int(people.get(name, 0)) for name in classes},
    }


def performance(scores: Scores) -> dict[str, Any]:
    return {
        **scores.measures(),
        "chance_p": scores.chance_p(),
        "confusion": scores.confusion[..., 0].mean(axis=0).tolist(),
        "by_class": scores.by_class(),
    }


def by_group(frame: pd.DataFrame, groups: pd.Series, classes: Sequence[str]) -> dict[str, Any]:
    """The measures within each group, such as a site, pooled over folds. One group alone gives nothing."""
    if groups.nunique() < 2:
        return {}
    found = {}
    for name, rows in frame.drop(columns="fold", errors="ignore").groupby(groups.to_numpy()):
        measures = Scores(rows, classes).measures()
        counts = headcount(rows, classes)
        del measures["pooled_auc"], counts["visits"]
        found[str(name)] = counts | measures
    return found


def beats_chance(measures: Mapping[str, Any]) -> bool:
    """Whether the AUC is above 0.5 both by its interval and against random scores."""
    auc, p = measures["auc"], measures["chance_p"]
    return p is not None and p < ALPHA and (auc["value"] if auc["low"] is None else auc["low"]) > 0.5


def below_chance(measures: Mapping[str, Any]) -> bool:
    auc, p = measures["auc"], measures["chance_p"]
    return p is not None and p < ALPHA and (auc["value"] if auc["high"] is None else auc["high"]) < 0.5
