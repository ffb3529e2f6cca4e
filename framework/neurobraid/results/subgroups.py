"""Results by site and covariate, and where a model does clearly worse: in a subgroup, or in a new cohort."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import pandas as pd

from neurobraid.evaluation.predictions import Metric, Predictions
from neurobraid.evaluation.resampling import Estimate
from neurobraid.evaluation.significance import ALPHA, shortfall_p
from neurobraid.results.confounds import numbers

if TYPE_CHECKING:
    from neurobraid.results.result import Result

MOST_CATEGORIES = 6
"""A covariate with at most this many categories gets results for each."""


def subgroups(result: Result) -> dict[str, Any]:
    """The keys ``by_site`` and ``by_covariate``, for the study's own model."""
    own = result.scored()
    columns = {
        str(name): cells
        for name, cells in [*result.covariates.items(), *result.confounds.items()]
        if 1 < cells.nunique() <= MOST_CATEGORIES and numbers(cells) is None
    }
    groupings = [_by_group(own, cells) for cells in (result.visits["site"], *columns.values())]
    groups = [group for grouping in groupings for group in grouping.values()]
    tests = {(place, key): p for place, group in enumerate(groups) for key, p in group.pop("shortfalls").items()}
    family = sum(metric.margin is not None for metric in own.metrics.values()) * len(groups)
    for (place, key), p in tests.items():
        if p is not None and p * family < ALPHA:
            groups[place]["worse"].append(key)
    return {"by_site": groupings[0], "by_covariate": dict(zip(columns, groupings[1:], strict=True))}


def _by_group(own: Predictions, cells: pd.Series) -> dict[str, dict[str, Any]]:
    """Each group's measures, pooled over folds. One group alone gives nothing."""
    names = cells.to_numpy()[own.frame["visit"]]
    if len(set(names)) < 2:
        return {}
    watched = [key for key, metric in own.metrics.items() if metric.margin]
    everyone = own.pooled().measures(watched)
    found: dict[str, dict[str, Any]] = {}
    for name in sorted(set(names)):
        members = own.take(own.rows[names == name])
        measures = members.pooled().measures()
        shortfalls = {}
        for key in watched:
            if _shortfall(own.metrics[key], measures[key], everyone[key]) > 0 and _excludes(
                measures[key], everyone[key]
            ):
                others = own.take(own.rows[names != name]).pooled().measure(key)
                if _shortfall(own.metrics[key], measures[key], others) >= 1:
                    shortfalls[key] = shortfall_p(measures[key], others)
        found[str(name)] = {
            **own.headcount(members.frame.drop_duplicates("visit")),
            **measures,
            "fold_mean": members.measure(own.main) if own.by_fold and members.by_fold else None,
            "worse": [],
            "shortfalls": shortfalls,
        }
    return found


def _excludes(found: Estimate, reference: Estimate) -> bool:
    """Whether the reference's value lies outside the interval."""
    return found["low"] is not None and not found["low"] <= reference["value"] <= found["high"]


def _shortfall(metric: Metric, found: Estimate, reference: Estimate) -> float:
    """By how many of its margins a measure is worse than the reference."""
    if found["value"] is None or reference["value"] is None or not metric.margin:
        return 0
    margin = metric.margin * reference["value"] if metric.in_label_units else metric.margin
    excess = found["value"] - reference["value"]
    return (-excess if metric.higher_is_better else excess) / max(margin, 1e-300)


def drops(result: Result) -> list[str]:
    """The measures on which an external validation falls clearly short of the bundle's own cross-validation.

    A fall of one margin counts where the new interval excludes the old value, and a fall of two always counts.
    """
    own, fallen = result.scored(), []
    for key, before in (result.internal or {}).get("measures", {}).items():
        if key in own.metrics and own.enough:
            now = own.measure(key)
            margins = _shortfall(own.metrics[key], now, before)
            if margins >= 2 or (margins >= 1 and _excludes(now, before)):
                fallen.append(key)
    return fallen
