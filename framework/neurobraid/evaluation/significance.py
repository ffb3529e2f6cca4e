"""Tests of a difference in AUC. Each gives None where the data cannot support it."""

from collections.abc import Mapping

import numpy as np
from numpy.typing import ArrayLike
from scipy import stats

ALPHA = 0.05
TINY = 1e-20
"""A variance below this is rounding error."""


def delong(difference: float, influence: np.ndarray) -> dict[str, float] | None:
    """DeLong's paired test, given each person's influence on the difference (see ``Scores.influence``)."""
    if (variance := float(np.sum(influence**2))) < TINY:
        return None
    z = difference / variance**0.5
    return {"variance": variance, "z": z, "p": float(2 * stats.norm.sf(abs(z)))}


def nadeau_bengio(differences: ArrayLike, test_to_train: float) -> dict[str, float] | None:
    """The t-test of paired differences over folds, corrected for the overlap of their training sets."""
    values = np.asarray(differences, dtype=float)
    if (folds := len(values)) < 2 or values.var(ddof=1) < TINY:
        return None
    t = float(values.mean() / np.sqrt((1 / folds + test_to_train) * values.var(ddof=1)))
    return {"t": t, "df": folds - 1, "p": float(2 * stats.t.sf(abs(t), folds - 1))}


def holm(p_values: Mapping[str, float]) -> dict[str, float]:
    """The p-values of a family of tests, adjusted by Holm's step-down method."""
    names = sorted(p_values, key=p_values.__getitem__)
    steps = np.maximum.accumulate([p_values[name] * (len(names) - rank) for rank, name in enumerate(names)])
    return {name: min(1.0, float(step)) for name, step in zip(names, steps, strict=True)}
