"""Paired comparisons of two models, on the visits that both scored."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
import pandas as pd

from neurobraid.evaluation.predictions import Predictions
from neurobraid.evaluation.resampling import bounds, estimate, number
from neurobraid.evaluation.significance import ALPHA, holm, nadeau_bengio, two_sided


def compare(own: Predictions, other: Predictions) -> dict[str, Any]:
    """The main measure of ``own`` less that of ``other``, with its interval and tests, in JSON's types.

    The two must share their resampling and folds. ``p_holm`` and ``direction`` are those of a test that stands alone:
    give a family of them to ``adjust``.
    """
    shared = _on_shared_visits(own, other)
    own, other = shared
    values = [float(getattr(one, own.main)[0]) for one in shared]
    error = own.influence_error(own.influence - other.influence)
    comparison: dict[str, Any] = {"people": own.people, "own": number(values[0]), "other": number(values[1])}
    comparison |= _tested(values[0] - values[1], error, own.degrees)
    comparison["within_sites"] = None
    if own.within_sites is not None and other.within_sites is not None:
        difference = own.within_sites - other.within_sites
        comparison["within_sites"] = _tested(difference[0], float(own.error(difference)), own.degrees)
    comparison["nadeau_bengio"] = _over_folds(own, other)
    adjust([comparison], higher_is_better=bool(own.metrics[own.main].higher_is_better))
    return comparison | own.comparison_details(comparison, error)


def adjust(family: Iterable[dict[str, Any]], *, higher_is_better: bool) -> None:
    """Set each comparison's ``p_holm`` and ``direction``.

    The direction is 1 where the first model is shown to be better, -1 where it is shown to be worse, and otherwise 0.
    With sites, that must be shown both over all people and within sites.
    """
    family = list(family)
    for tests in (family, [one["within_sites"] for one in family if one["within_sites"]]):
        adjusted = holm({place: test["p"] for place, test in enumerate(tests)})
        for place, test in enumerate(tests):
            test["p_holm"] = adjusted.get(place)
    for one in family:
        direction = shown_sign(one) if higher_is_better else -shown_sign(one)
        holds_within_sites = one["within_sites"] is None or shown_sign(one["within_sites"]) == direction
        one["direction"] = direction if holds_within_sites else 0


def shown_sign(test: Mapping[str, Any]) -> int:
    """The sign of a difference, or 0 where its adjusted p-value does not show one."""
    if test["p_holm"] is None or test["p_holm"] >= ALPHA:
        return 0
    return 1 if test["difference"]["value"] > 0 else -1


def _tested(difference: float, error: float, degrees: float) -> dict[str, Any]:
    p = number(two_sided(difference / error, degrees)) if error > 0 else None
    return {"difference": estimate(difference, *bounds(difference, error, "plain", degrees)), "p": p}


def _on_shared_visits(own: Predictions, other: Predictions) -> tuple[Predictions, Predictions]:
    keys = [pd.MultiIndex.from_frame(one.frame.filter(["repeat", "subject", "visit"])) for one in (own, other)]
    in_other, in_own = keys[0].isin(keys[1]), keys[1].isin(keys[0])
    if in_other.all() and in_own.all():
        return own, other
    return own.take(own.rows[in_other]), other.take(other.rows[in_own])


def _over_folds(own: Predictions, other: Predictions) -> dict[str, float] | None:
    """There is one difference for each distinct test set: repeats that only change the seed are averaged."""
    if not (own.enough and own.has_large_folds and own.resampling.trained_on):
        return None
    differences = defaultdict(list)
    for key, rows in own.folds.items():
        difference = own.fold_values[key][0] - other.fold_values[key][0]
        if np.isfinite(difference):
            differences[frozenset(own.person[rows])].append(difference)
    tested = np.mean([own.count(rows) for rows in own.folds.values()])
    return nadeau_bengio([np.mean(one) for one in differences.values()], float(tested / own.resampling.trained_on))
