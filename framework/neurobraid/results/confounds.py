"""Whether site, a covariate or a missing view predicts the label, and whether predictions still carry a confound."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from scipy import stats

from neurobraid.evaluation.associations import FOLDS, association_p, held_out_scores, partial_association
from neurobraid.evaluation.predictions import Predictions
from neurobraid.evaluation.significance import ALPHA, holm

if TYPE_CHECKING:
    from neurobraid.results.result import Result


def numbers(cells: pd.Series) -> pd.Series | None:
    """Text cells as numbers with NaN for a gap, or None if they are categories. Two values are always categories."""
    values = pd.to_numeric(cells.mask(cells == ""), errors="coerce").astype(float)
    return values if np.isfinite(values[cells != ""]).all() and values.nunique() > 2 else None


def variable(cells: pd.Series) -> pd.Series:
    """Text cells as numbers or as categories, with NaN for a gap, indexed by position."""
    values = numbers(cells)
    return (_categories(cells) if values is None else values).reset_index(drop=True)


def _categories(cells: pd.Series) -> pd.Series:
    return cells.mask(cells == "").astype("category").reset_index(drop=True)


def _named_variables(result: Result, columns: pd.DataFrame) -> dict[str, pd.Series]:
    """A column that gives the sites is categorical, even where they are numbered."""
    site = str(result.settings.get("site") or "").casefold()
    return {
        str(name): _categories(cells) if str(name).casefold() == site else variable(cells)
        for name, cells in columns.items()
    }


def confounds(result: Result) -> list[dict[str, Any]]:
    """How well each such variable predicts the label alone, at each person's first visit."""
    own, visits = result.scored(), result.visits.reset_index(drop=True)
    variables = {"site": ("site", _categories(visits["site"]))}
    for kind, columns in (("covariate", result.covariates), ("confound", result.confounds)):
        for name, values in _named_variables(result, columns).items():
            variables.setdefault(name, (kind, values))
    for view, present in result.present.items():
        variables[f"the lack of {view}"] = ("missing", _categories(present.astype(str)))

    found: list[dict[str, Any]] = []
    for name, (kind, values) in variables.items():
        people = visits[values.notna() & ~visits["subject"].duplicated()].sample(frac=1, random_state=0)
        values = values[people.index]
        if values.nunique() < 2 or own.label_values(people).nunique() < 2:
            continue
        label = own.label_values(people)
        fold, scores = held_out_scores(values, label)
        scored = own.scored_as(people.assign(fold=fold), scores, trained_on=len(people) * (1 - 1 / FOLDS))
        alone = scored.interval(scored.overall, own.metrics[own.association].scale)
        p = association_p(values, label) if scored.enough else None
        found.append(
            {"kind": kind, "name": name, "people": len(people), "alone": alone, own.association: alone, "p": p}
        )
    adjusted = holm({place: one["p"] for place, one in enumerate(found)})
    for place, one in enumerate(found):
        one["p_holm"] = adjusted.get(place)
        one["predicts_label"] = adjusted.get(place, 1) < ALPHA and (one["alone"]["value"] or 0) > own.chance
    return found


def adjustment(result: Result) -> dict[str, Any] | None:
    """For a study with ``confounds``: whether the predictions carry each, with its effect removed and without."""
    variables = _named_variables(result, result.confounds)
    if not variables:
        return None
    name = f"{result.rows[0].name}_unadjusted"
    unadjusted = result.tested_models.get(name)
    with_removal = _dependence_tests(result.scored(), variables)
    without = _dependence_tests(unadjusted, variables) if unadjusted else {}
    return {
        "confounds": list(variables),
        "unadjusted": name if unadjusted else None,
        "tests": [
            {"name": one, "adjusted": with_removal.get(one), "unadjusted": without.get(one)} for one in variables
        ],
    }


def _dependence_tests(scored: Predictions, variables: dict[str, pd.Series]) -> dict[str, dict[str, Any]]:
    found = {name: _dependence(scored, values) for name, values in variables.items()}
    tests = {name: test for name, test in found.items() if test}
    for name, p in holm({name: test["p"] for name, test in tests.items()}).items():
        tests[name] |= {"p_holm": p, "carries": p < ALPHA}
    return tests


def _dependence(scored: Predictions, confound: pd.Series) -> dict[str, Any] | None:
    """An F test at first visits, on the mean over repeats. With several classes, it is that of the likeliest one."""
    if not scored.enough:
        return None
    known = scored.frame[confound.notna().to_numpy()[scored.frame["visit"]]]
    repeats = [frame for _, frame in known.drop_duplicates(["repeat", "subject"]).groupby("repeat")]
    tests = []
    for scores in scored.scores.T:
        fits = [
            partial_association(scores[one.index], confound[one["visit"]], scored.label_columns(one), one["fold"])
            for one in repeats
        ]
        defined = [fit for fit in fits if fit is not None]
        if defined:
            share, used, left = np.mean(defined, axis=0)
            statistic = (share / used) / (max(1 - share, 1e-12) / left) / scored.overlap
            tests.append((float(stats.f.sf(statistic, used, left)), float(share)))
    if not tests:
        return None
    p, share = min(tests)
    return {"partial_r2": share, "p": min(1.0, p * len(tests))}
