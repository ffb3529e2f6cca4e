"""Columns that give the label away, by their values or by who has them filled."""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from neurobraid.evaluation.associations import is_categorical, likeness
from neurobraid.evaluation.significance import ALPHA
from neurobraid.results.confounds import variable

if TYPE_CHECKING:
    from neurobraid.results.result import Result

DISGUISED_NUMBERS = 0.95
DISGUISED_CATEGORIES = 0.9
TELLING_GAPS = 0.7
"""The least ``likeness`` to the label of a column of numbers, of one of categories, and of a column's gaps."""
ONE_SIDED = 0.98
"""A column is filled for only one class where this share of its filled cells are that class's."""
MOST_CODES = 10
"""A column with at most this many values may be a code for the label, in any order."""
PEOPLE_PER_CODE = 5


def leaks(result: Result) -> list[dict[str, Any]]:
    """The suspect columns of the tables and covariates, judged at each person's first visit."""
    visits = result.visits.reset_index(drop=True)
    first = ~visits["subject"].duplicated().to_numpy()
    labels = result.scored().label_columns(visits).to_numpy()
    columns = list(_columns(result))
    level = ALPHA / max(1, 2 * len(columns) * labels.shape[1])
    found: dict[tuple[str, str], dict[str, Any]] = {}
    for view, name, values in columns:
        rows = first & result.present[view].to_numpy() if view in result.present else first
        for label in labels[rows].T:
            for kind, check in (("values", _disguise), ("gaps", _telling_gaps)):
                strength = check(values[rows], label, level)
                if strength is not None:
                    leak = {"column": name, "view": view, "kind": kind, "strength": strength}
                    found.setdefault((name.casefold(), kind), leak)
    return sorted(found.values(), key=lambda leak: -leak["strength"])


def _columns(result: Result) -> Iterator[tuple[str, str, pd.Series]]:
    """Each view, column and its values. Indicators such as ``sex=F`` are put back together as categories."""
    for view, table in result.features.items():
        table = table.rename(columns=str).reset_index(drop=True)
        indicators: dict[str, list[str]] = {}
        for name, values in table.items():
            if "=" in name and values.dropna().isin((0, 1)).all():
                indicators.setdefault(name.partition("=")[0], []).append(name)
            else:
                yield view, name, values
        for column, names in indicators.items():
            codes = table[names] @ np.arange(1, len(names) + 1)
            yield view, column, codes.astype("category")
    for name, cells in result.covariates.items():
        yield "covariates", str(name), variable(cells)


def _disguise(values: pd.Series, label: np.ndarray, level: float) -> float | None:
    filled = values.notna().to_numpy()
    values, label = values[filled], label[filled]
    distinct = values.nunique()
    if distinct < 2:
        return None
    few_each = len(values) < PEOPLE_PER_CODE * distinct
    if (is_categorical(values) or distinct <= MOST_CODES) and not few_each:
        codes = pd.factorize(values)[0]
        mean_labels = np.bincount(codes, label) / np.bincount(codes)
        (strength, p), least = likeness(mean_labels[codes], label), DISGUISED_CATEGORIES
    elif is_categorical(values):
        return None
    else:
        (strength, p), least = likeness(values.to_numpy(dtype=float), label), DISGUISED_NUMBERS
    return strength if strength >= least and p < level else None


def _telling_gaps(values: pd.Series, label: np.ndarray, level: float) -> float | None:
    filled = values.notna().to_numpy()
    if filled.all() or not filled.any():
        return None
    strength, p = likeness(filled.astype(float), label)
    commonest = np.unique(label[filled], return_counts=True)[1].max() / filled.sum()
    return strength if p < level and (strength >= TELLING_GAPS or commonest >= ONE_SIDED) else None
