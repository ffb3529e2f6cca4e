"""Whether site, a covariate or the lack of a view predicts the label. A model may read that, and not the disease."""

from typing import Any

import numpy as np
import pandas as pd
from scipy import stats

from neurobraid.evaluation.scores import Scores, estimate
from neurobraid.evaluation.significance import ALPHA, holm
from neurobraid.results.records import Findings

FOLDS = 5


def numbers(cells: pd.Series) -> pd.Series | None:
    """The cells as numbers with NaN for a gap, or None if they are categories. Two values are always categories."""
    values = pd.to_numeric(cells.mask(cells == ""), errors="coerce").astype(float)
    return values if np.isfinite(values[cells != ""]).all() and values.nunique() > 2 else None


def _held_out(people: pd.DataFrame, values: pd.Series | None, classes: tuple[str, ...]) -> Scores:
    """Rank each person by the other folds' class shares in their category, or by their value in its direction.

    The folds are not the study's own: those may be the sites themselves, which would hide a site's effect.
    """
    fold = people.groupby("label").cumcount().to_numpy() % FOLDS
    truth = people["label"].to_numpy()[:, None] == np.array(classes)
    category = pd.factorize(people["cell"])[0]
    scores = np.zeros(truth.shape)
    for test in (fold == number for number in np.unique(fold)):
        if test.all():
            continue
        shares = truth[~test].mean(axis=0)
        if values is None:
            counts = np.tile(shares, (category.max() + 1, 1))
            np.add.at(counts, category[~test], truth[~test])
            scores[test] = (counts / counts.sum(axis=1, keepdims=True))[category[test]]
        else:
            ranks = values.rank().to_numpy()
            scores[test] = np.outer(ranks[test], np.sign(ranks[~test] @ (truth[~test] - shares)))
    columns = {f"p_{name}": scores[:, index] for index, name in enumerate(classes)}
    return Scores(people.assign(fold=fold, predicted=people["label"], **columns), classes)


def _association_p(people: pd.DataFrame, values: pd.Series | None) -> float:
    """Pearson's chi-squared test for categories, and Kruskal and Wallis's for numbers."""
    if values is None:
        return float(stats.chi2_contingency(pd.crosstab(people["cell"], people["label"])).pvalue)
    return float(stats.kruskal(*(group for _, group in values.groupby(people["label"]))).pvalue)


def confounds(findings: Findings) -> list[dict[str, Any]]:
    """For each such variable that varies, its cross-validated AUC alone, on each person's first visit."""
    variables = [("site", "site", findings.visits["site"])]
    variables += [("covariate", str(name), cells) for name, cells in findings.covariates.items()]
    variables += [("missing", f"the lack of {view}", has.astype(str)) for view, has in findings.present.items()]
    found: list[dict[str, Any]] = []
    for kind, name, cells in variables:
        people = findings.visits.assign(cell=cells.to_numpy()).drop_duplicates("subject")
        people = people[people["cell"] != ""].sample(frac=1, random_state=0)
        if min(people["cell"].nunique(), people["label"].nunique()) > 1:
            values = numbers(people["cell"]) if kind == "covariate" else None
            scores = _held_out(people, values, findings.classes)
            p = _association_p(people, values) if scores.resampling.enough else None
            found.append({"kind": kind, "name": name, "people": len(people), "auc": estimate(scores.main_auc), "p": p})
    adjusted = holm({str(index): one["p"] for index, one in enumerate(found) if one["p"] is not None})
    for index, one in enumerate(found):
        one["p_holm"] = p = adjusted.get(str(index))
        one["predicts_label"] = p is not None and p < ALPHA and (one["auc"]["value"] or 0) > 0.5
    return found
