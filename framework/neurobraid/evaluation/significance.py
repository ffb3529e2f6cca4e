"""Tests, and their adjustment for being many. Each gives None where the data cannot support it."""

from collections.abc import Mapping
from typing import TypeVar

import numpy as np
from numpy.typing import ArrayLike
from scipy import stats

ALPHA = 0.05

Key = TypeVar("Key")


def two_sided(statistic: float, degrees: float = np.inf) -> float:
    """The p-value of a t statistic, or with no ``degrees`` of freedom given, of a z statistic."""
    return float(2 * stats.t.sf(abs(statistic), degrees))


def shortfall_p(worse: Mapping[str, float | None], better: Mapping[str, float | None]) -> float | None:
    """The p-value of the gap between two estimates from different people, given their 95% intervals.

    Each interval counts with the side that faces the other estimate (Newcombe 1998). None where neither has one.
    """
    first, second = worse["value"], better["value"]
    if first is None or second is None:
        return None
    sides = [(first, worse["high" if first < second else "low"]), (second, better["low" if first < second else "high"])]
    reach = np.sqrt(sum((end - value) ** 2 for value, end in sides if end is not None))
    return two_sided(stats.norm.ppf(0.975) * (first - second) / reach) if reach > 0 else None


def nadeau_bengio(differences: ArrayLike, test_to_train: float) -> dict[str, float] | None:
    """The t-test of paired differences over folds, corrected for the overlap of their training sets."""
    values = np.asarray(differences, dtype=float)
    folds = len(values)
    if folds < 2 or values.std() <= 1e-10 * np.abs(values).max():
        return None
    t = float(values.mean() / np.sqrt((1 / folds + test_to_train) * values.var(ddof=1)))
    return {"t": t, "df": folds - 1, "p": two_sided(t, folds - 1)}


def holm(p_values: Mapping[Key, float | None]) -> dict[Key, float]:
    """The p-values of a family of tests, adjusted by Holm's step-down method. Tests without one are left out.

    >>> holm({"a": 0.01, "b": 0.04, "c": None})
    {'a': 0.02, 'b': 0.04}
    """
    tested = {name: p for name, p in p_values.items() if p is not None}
    names = sorted(tested, key=tested.__getitem__)
    steps = np.maximum.accumulate([tested[name] * (len(names) - rank) for rank, name in enumerate(names)])
    return {name: min(1.0, float(step)) for name, step in zip(names, steps, strict=True)}


def permutation_p(observed: float, permuted: np.ndarray) -> float:
    """The share of permutations that did at least as well, counting the observed labels as one of them.

    >>> permutation_p(0.7, np.array([0.4, 0.5, 0.7]))
    0.5
    """
    return float((1 + np.sum(permuted >= observed - 1e-12)) / (1 + len(permuted)))
