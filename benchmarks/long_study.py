"""Whole default studies, with baselines, report and bundle, beside the script that a researcher would write.

Both sides make six fits on the same folds: five for the cross-validation, and one on everyone. Each is timed once, ours
as a whole process with a cold cache. The scripts take several minutes, so run this by name.
"""

import json
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np
import pandas as pd
import yaml
from nilearn.connectome import ConnectivityMeasure
from sklearn.datasets import make_classification
from sklearn.ensemble import HistGradientBoostingClassifier, RandomForestClassifier, StackingClassifier
from sklearn.linear_model import LogisticRegressionCV
from sklearn.model_selection import GridSearchCV, PredefinedSplit, cross_val_score
from sklearn.neural_network import MLPClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC

from benchmarks.cohorts import public_data, timed

PROGRAM = str(Path(sys.executable).with_name("neurobraid"))


def race(title: str, table: pd.DataFrame, study: dict, inputs: Callable[[], object], peer: object) -> None:
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        table.to_csv(folder / "cohort.csv", index=False)
        places = {"cohort": str(folder / "cohort.csv"), "cache_dir": str(folder / "cache"), "folds": "fold"}
        (folder / "study.yaml").write_text(yaml.safe_dump(study | places))
        seconds, _ = timed([PROGRAM, "train", str(folder / "study.yaml"), "-o", str(folder / "run")])
        metrics = json.loads((folder / "run/metrics.json").read_text())
    start, values = time.perf_counter(), inputs()
    folds = PredefinedSplit(table.fold)
    score = cross_val_score(peer, values, table.label, scoring="roc_auc", cv=folds, n_jobs=-1).mean()
    peer.fit(values, table.label)
    theirs, own = time.perf_counter() - start, metrics["models"][metrics["model"]]["mean_fold_auc"]
    print(
        f"| {title} | {seconds:.0f} s, AUC {own:.3f} | {theirs:.0f} s, AUC {score:.3f} | {theirs / seconds:.1f}x |",
        flush=True,
    )


def a_table() -> None:
    values, labels = make_classification(
        1000, 40, n_informative=8, n_redundant=8, flip_y=0.05, class_sep=0.8, random_state=7
    )
    columns = [f"x{number}" for number in range(40)]
    table = pd.DataFrame(values, columns=columns).assign(subject=range(1000), label=labels, fold=np.arange(1000) % 5)
    members = {
        "logistic": make_pipeline(StandardScaler(), LogisticRegressionCV(max_iter=1000)),
        "svm": make_pipeline(StandardScaler(), GridSearchCV(SVC(), {"C": [0.3, 3, 30]}, cv=3)),
        "forest": RandomForestClassifier(300, random_state=0),
        "boosting": HistGradientBoostingClassifier(random_state=0),
        "network": make_pipeline(StandardScaler(), MLPClassifier(early_stopping=True, random_state=0)),
    }
    study = {"model": "cross_view_gat", "views": {"table": {"modality": "tabular", "columns": columns}}}
    race(
        "A simulated table of 1,000 people; a scikit-learn stack",
        table,
        study,
        lambda: values,
        StackingClassifier(list(members.items())),
    )


def abide() -> None:
    folder = public_data() / "abide"
    table = pd.read_csv(folder / "cohort.csv").sample(300, random_state=0)
    table = table.assign(label=(table.label == "autism").astype(int), bold=[str(folder / path) for path in table.bold])

    def series() -> list[np.ndarray]:
        loaded = (np.load(path).astype(np.float64) for path in table.bold)
        return [(each - each.mean(0)) / np.maximum(each.std(0), 1e-12) for each in loaded]

    peer = make_pipeline(ConnectivityMeasure(kind="tangent", vectorize=True), LogisticRegressionCV(max_iter=1000))
    race("300 ABIDE people; nilearn and scikit-learn", table, {"views": {"bold": {"modality": "bold"}}}, series, peer)


if __name__ == "__main__":
    a_table()
    abide()
