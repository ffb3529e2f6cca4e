"""Assembles ``metrics.json``."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from neurobraid.evaluation.comparison import adjust, compare
from neurobraid.evaluation.predictions import Predictions
from neurobraid.evaluation.significance import permutation_p
from neurobraid.limits import FEWEST_AVERAGED
from neurobraid.results.cautions import cautions
from neurobraid.results.confounds import adjustment, confounds
from neurobraid.results.leaks import leaks
from neurobraid.results.subgroups import drops, subgroups
from neurobraid.results.verdict import added_value_sentence, adjustment_sentence, best_baseline, verdict
from neurobraid.results.wording import decimals

if TYPE_CHECKING:
    from neurobraid.results.result import Result


def summarise(result: Result) -> dict[str, Any]:
    """The value of ``Result.metrics``."""
    own, scored = result.scored(), result.tested_models
    models = {
        row.name: {"role": row.role, "scored_on": list(row.scored_on), "needs_more": bool(row.needs_more)}
        | scored[row.name].summary()
        for row in result.rows
        if row.name in scored
    }
    metrics: dict[str, Any] = {
        "verdict": "",
        "outcome": "",
        "cautions": [],
        "task": result.task,
        "validation": "external" if result.train_share is None else "internal",
        "model": result.rows[0].name,
        "best_baseline": None,
        "classes": list(result.classes),
        "cohort": own.headcount(result.visits),
        "tested": own.headcount(own.resampling.visits),
        **describe_measures(own),
        "models": models,
        "comparisons": _comparisons(result),
        **subgroups(result),
        "confounds": confounds(result),
        "leaks": leaks(result),
        "adjustment": adjustment(result),
        "added_value": _added_value(result),
        "permutation": _permutation(result),
        "operating_point": _operating_point(result),
        "harmonisation": _harmonisation(result),
        "internal": result.internal,
        "drops": drops(result),
        **own.study_details(),
    }
    for key, sentence in (("adjustment", adjustment_sentence), ("added_value", added_value_sentence)):
        if metrics[key]:
            metrics[key]["sentence"] = sentence(metrics)
    metrics["best_baseline"] = best_baseline(metrics)
    metrics["outcome"], metrics["verdict"] = verdict(metrics)
    metrics["cautions"] = list(cautions(result, metrics))
    return metrics


def describe_measures(own: Predictions) -> dict[str, Any]:
    """The keys that say how to read the measures. Those in the label's units share the main measure's decimals."""
    digits = decimals(own.measure(own.main)["value"])
    measures = {
        key: {
            "title": metric.title,
            "digits": digits if metric.in_label_units else 3,
            "higher_is_better": metric.higher_is_better,
            "headline": metric.headline,
        }
        for key, metric in own.metrics.items()
    }
    return {
        "measure": own.main,
        "measures": measures,
        "association": {"key": own.association, "title": own.metrics[own.association].title, "chance": own.chance},
        "auc_basis": "folds" if own.by_fold else "pooled",
        "resamples": own.resampling.resamples if own.enough else 0,
        "overlap": own.overlap,
    }


def _comparisons(result: Result) -> dict[str, Any]:
    """The study's model less each other one. The models of one role are a family of tests."""
    own = result.scored()
    others = [row for row in result.rows[1:] if row.name in result.tested_models]
    found = {row.name: compare(own, result.scored(row.name)) for row in others}
    for role in {row.role for row in others}:
        family = [found[row.name] for row in others if row.role == role]
        adjust(family, higher_is_better=bool(own.metrics[own.main].higher_is_better))
    return found


def _added_value(result: Result) -> dict[str, Any] | None:
    """The views and the covariates together, less the covariates alone. The model may read the covariates itself."""
    rows = [row for row in result.rows if row.name in result.tested_models]
    alone = next((row for row in rows[1:] if tuple(row.scored_on) == ("covariates",)), None)
    if alone is None:
        return None
    both = next((row for row in rows if row.role == "addition"), None if alone.needs_more else rows[0])
    if both is None:
        return None
    return {"with": both.name, "without": alone.name} | compare(result.scored(both.name), result.scored(alone.name))


def _permutation(result: Result) -> dict[str, Any] | None:
    if result.permutations is None:
        return None
    observed, permuted, description = result.permutations
    permuted = np.asarray(permuted, dtype=float)
    permuted = permuted[np.isfinite(permuted)]
    if not (np.isfinite(observed) and len(permuted)):
        return None
    return {
        "observed": float(observed),
        "count": len(permuted),
        "p": permutation_p(observed, permuted),
        "description": description,
        "permuted": permuted.tolist(),
    }


def _operating_point(result: Result) -> dict[str, Any] | None:
    wanted = getattr(result.outcome, "operating_point", None)
    if not wanted:
        return None
    ((measure, target),) = wanted.items()
    return {"measure": measure, "target": float(target)} | result.scored().measures(["sensitivity", "specificity"])


def _harmonisation(result: Result) -> dict[str, int] | None:
    """ComBat adjusts a test visit only if its site, and one other, have enough people in the training fold."""
    if not result.settings.get("harmonise"):
        return None
    own, harmonised = result.scored(), set()
    for rows in own.folds.values():
        test: pd.DataFrame = own.frame.iloc[rows]
        training = result.visits[~result.visits["subject"].isin(test["subject"])]
        people = training.groupby("site")["subject"].nunique()
        fitted = people.index[people >= FEWEST_AVERAGED]
        if len(fitted) > 1:
            harmonised.update(test.loc[test["site"].isin(fitted), "visit"])
    return {"harmonised": len(harmonised), "tested": len(own.resampling.visits)}
