"""How a variable goes with the label, or with the predictions. A variable is numeric, or of pandas's category type."""

import numpy as np
import pandas as pd
from scipy import stats
from scipy.interpolate import BSpline

FOLDS = 5
SPLINE_KNOTS = np.r_[0, 0, 0, np.linspace(0, 1, 4), 1, 1, 1]


def is_categorical(values: pd.Series) -> bool:
    """Whether the values are categories, and not numbers."""
    return isinstance(values.dtype, pd.CategoricalDtype)


def association_p(first: pd.Series, second: pd.Series) -> float:
    """By the chi-squared test for two sets of categories, Kruskal and Wallis's for one, and Spearman's for none."""
    if is_categorical(first) and is_categorical(second):
        return float(stats.chi2_contingency(pd.crosstab(first.cat.codes, second.cat.codes)).pvalue)
    if is_categorical(first):
        return float(stats.kruskal(*(group for _, group in second.groupby(first, observed=True))).pvalue)
    if is_categorical(second):
        return association_p(second, first)
    return float(stats.spearmanr(first, second).pvalue)


def held_out_scores(variable: pd.Series, label: pd.Series) -> tuple[np.ndarray, np.ndarray]:
    """Predict the label from one variable, in a cross-validation of its own.

    A category scores its mean label in the other folds, and a number its rank, in the direction that it has there. The
    study's folds would not serve: they may be the sites themselves, which would hide a site's effect.

    Returns:
        Each person's fold (N,), and scores (N, classes) or (N, 1).
    """
    truth = _columns(label)
    in_label_order = (label.cat.codes if is_categorical(label) else label).rank(method="first")
    fold, scores = in_label_order.to_numpy(dtype=int) % FOLDS, np.zeros(truth.shape)
    for test in (fold == number for number in np.unique(fold)):
        if test.all():
            continue
        mean = truth[~test].mean(axis=0)
        if is_categorical(variable):
            category = variable.cat.codes.to_numpy()
            totals = np.tile(mean, (category.max() + 1, 1))
            np.add.at(totals, category[~test], truth[~test])
            people = 1 + np.bincount(category[~test], minlength=len(totals))
            scores[test] = (totals / people[:, None])[category[test]]
        else:
            ranks = variable.rank().to_numpy()
            scores[test] = np.outer(ranks[test], np.sign(ranks[~test] @ (truth[~test] - mean)))
    return fold, scores


def _columns(values: pd.Series) -> np.ndarray:
    return pd.get_dummies(values).to_numpy(dtype=float) if is_categorical(values) else values.to_numpy(float)[:, None]


def likeness(values: np.ndarray, label: np.ndarray) -> tuple[float, float]:
    """How nearly some numbers (N,) are a label (N,) in either direction, and the p-value of that.

    It is the AUC for a label of two values, and otherwise the size of Spearman's correlation.

    >>> likeness(np.array([9, 7, 2, 1]), np.array([0, 0, 1, 1]))[0]
    1.0
    """
    if min(np.ptp(values), np.ptp(label)) == 0:
        return 0.0, 1.0
    ranks, high = stats.rankdata(values), label == label.max()
    correlation = abs(float(np.corrcoef(ranks, stats.rankdata(label))[0, 1]))
    p = float(2 * stats.norm.sf(correlation * np.sqrt(len(values) - 1)))
    if len(np.unique(label)) > 2:
        return correlation, p
    return float(0.5 + abs(ranks[high].mean() - ranks[~high].mean()) / len(ranks)), p


def partial_association(
    scores: np.ndarray, confound: pd.Series, labels: pd.DataFrame, folds: pd.Series
) -> tuple[float, int, int] | None:
    """How much of a score (N,) a confound explains once the label and the fold are known.

    The score's ranks are regressed on a cubic spline of each of the label's columns and on the folds, with and without
    the confound. A partial confounder test (Spisak 2022) asks the same by permutation.

    Returns:
        The partial R², and the degrees of freedom of its F test. None where the confound cannot be told from the rest.
    """
    ranks = stats.rankdata(scores)
    given = [pd.get_dummies(folds).to_numpy(dtype=float)]
    for _, column in labels.items():
        places = column.rank(pct=True).to_numpy()
        given.append(BSpline.design_matrix(places, SPLINE_KNOTS, 3).toarray())
    tested = _columns(confound if is_categorical(confound) else confound.rank(pct=True))
    left, used = [], []
    for design in (np.hstack(given), np.hstack([*given, tested])):
        coefficients, _, rank, _ = np.linalg.lstsq(design, ranks, rcond=1e-9)
        left.append(np.sum((ranks - design @ coefficients) ** 2))
        used.append(int(rank))
    if used[1] in (used[0], len(ranks)) or left[0] < 1e-9:
        return None
    return float(1 - left[1] / left[0]), used[1] - used[0], len(ranks) - used[1]
