"""A cross-validated study's ``metrics.json``."""

from collections import defaultdict
from typing import Any

import numpy as np
import pandas as pd

from neurobraid.evaluation.performance import by_group, headcount, performance
from neurobraid.evaluation.scores import Resampling, Scores, estimate, number
from neurobraid.evaluation.significance import delong, holm, nadeau_bengio
from neurobraid.results.confounds import confounds, numbers
from neurobraid.results.records import Findings, Row
from neurobraid.results.verdict import best_baseline, cautions, verdict

SUBGROUPS = 6
"""A covariate with at most this many categories gets results for each."""


def predictions_of(findings: Findings, name: str) -> pd.DataFrame:
    return findings.predictions[findings.predictions["model"] == name]


def _visit_rows(findings: Findings, frame: pd.DataFrame) -> np.ndarray:
    """For each prediction, its position in ``findings.visits``. Unnamed visits of a person are matched in order."""
    keys = [key for key in ("subject", "visit") if key in frame]
    visits = findings.visits[keys].assign(row=np.arange(len(findings.visits)))
    visits = visits[
        findings.present.reindex(columns=findings.rows[0].scored_on, fill_value=True).any(axis=1).to_numpy()
    ]
    visits = visits.assign(turn=visits.groupby(keys).cumcount())
    turns = frame[keys].assign(turn=frame.groupby(["repeat", *keys]).cumcount())
    return turns.merge(visits, how="left")["row"].to_numpy(dtype=int)


def _model(row: Row, scores: Scores) -> dict[str, Any]:
    folds = [
        {"repeat": int(key[0]), "fold": str(key[1]), "people": scores.count(scores.folds[key]), "auc": number(auc[0])}
        for key, auc in scores.fold_aucs.items()
    ]
    return {
        "role": row.role,
        "scored_on": list(row.scored_on),
        "needs_more": bool(row.needs_more),
        "mean_fold_auc": number(scores.mean_fold_auc[0]),
        "folds": folds,
        **performance(scores),
    }


def _fold_differences(own: Scores, rival: Scores) -> list[float]:
    """One difference for each distinct test set: repeats that only change the seed are averaged."""
    found = defaultdict(list)
    for key, rows in own.folds.items():
        if np.isfinite(difference := own.fold_aucs[key][0] - rival.fold_aucs[key][0]):
            found[frozenset(own.person[rows])].append(difference)
    return [float(np.mean(differences)) for differences in found.values()]


def _comparisons(findings: Findings, scores: dict[str, Scores]) -> dict[str, Any]:
    """The study's model minus each other row. Baselines are one family of tests, and ablations another."""
    own = scores[findings.rows[0].name]
    influence, testable = own.influence(), own.resampling.enough and np.isfinite(own.main_auc[0])
    test_share = np.mean([own.count(rows) for rows in own.folds.values()]) / findings.visits["subject"].nunique()
    found: dict[str, Any] = {}
    for row in findings.rows[1:]:
        rival = scores[row.name]
        difference = own.main_auc - rival.main_auc
        by_person = delong(float(difference[0]), influence - rival.influence())
        by_fold = nadeau_bengio(_fold_differences(own, rival), float(test_share / findings.train_share))
        found[row.name] = {
            "auc_difference": estimate(difference),
            "delong": by_person if testable else None,
            "p_holm": None,
            "nadeau_bengio": by_fold if testable and own.by_fold else None,
        }
    for role in ("baseline", "ablation"):
        family = [row.name for row in findings.rows[1:] if row.role == role and found[row.name]["delong"]]
        for name, p in holm({name: found[name]["delong"]["p"] for name in family}).items():
            found[name]["p_holm"] = p
    return found


def summarise(findings: Findings) -> dict[str, Any]:
    """Every statistic of the study, in plain JSON types. One that cannot be computed is None."""
    name, classes = findings.rows[0].name, findings.classes
    own = predictions_of(findings, name)
    rows = _visit_rows(findings, own)
    tested = findings.visits.iloc[np.unique(rows)]
    resampling = Resampling(tested)
    scores = {row.name: Scores(predictions_of(findings, row.name), classes, resampling) for row in findings.rows}
    models = {row.name: _model(row, scores[row.name]) for row in findings.rows}
    metrics: dict[str, Any] = {
        "verdict": "",
        "outcome": "",
        "cautions": [],
        "model": name,
        "best_baseline": best_baseline(models),
        "classes": list(classes),
        "cohort": headcount(findings.visits, classes),
        "tested": headcount(tested, classes),
        "auc_basis": "folds" if scores[name].by_fold else "pooled",
        "resamples": resampling.resamples,
        "models": models,
        "comparisons": _comparisons(findings, scores),
        "by_site": by_group(own, findings.visits["site"].iloc[rows], classes),
        "by_covariate": {
            str(column): by_group(own, cells.iloc[rows], classes)
            for column, cells in findings.covariates.items()
            if 1 < cells.nunique() <= SUBGROUPS and numbers(cells) is None
        },
        "confounds": confounds(findings),
    }
    metrics["outcome"], metrics["verdict"] = verdict(metrics)
    metrics["cautions"] = list(cautions(findings, metrics))
    return metrics
