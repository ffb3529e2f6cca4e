"""Tangent features and a linear model on ABIDE's fold 0, from time series in memory to test scores.

The reference means differ: ours is the arithmetic mean of shrunk correlations, and nilearn's the geometric mean of
Ledoit-Wolf covariances. Our time includes choosing the penalty; the peer's is fixed.
"""

from dataclasses import replace

import numpy as np
import pandas as pd
import torch
from nilearn.connectome import ConnectivityMeasure
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score
from sklearn.pipeline import make_pipeline
from tests.plugins.models.folds import estimator_of, visits_of

from benchmarks.cohorts import public_data
from benchmarks.measuring import compare
from neurobraid.data.view_settings import make_view

folder = public_data() / "abide"
table = pd.read_csv(folder / "cohort.csv")
series = [np.load(folder / path).astype(np.float32) for path in table.bold]
labels, (known, new) = (table.label == "autism").to_numpy(), (np.flatnonzero((table.fold == 0) == x) for x in (0, 1))
view = make_view("bold", {"modality": "bold", "connectome": "tangent"}, None)


def ours() -> float:
    matrices = torch.empty(len(series), 200, 200)
    for row, each in enumerate(series):
        matrices[row] = view.connectome.build(torch.from_numpy(each))
    visits = replace(visits_of({"bold": matrices}, labels), views={"bold": view})
    return estimator_of("linear", visits).fit(visits[known]).score(visits[new])


def peer() -> float:
    model = make_pipeline(ConnectivityMeasure(kind="tangent", vectorize=True), LogisticRegression(max_iter=1000))
    standard = [(each - each.mean(0)) / np.maximum(each.std(0), 1e-12) for each in series]
    model.fit([standard[row] for row in known], labels[known])
    return roc_auc_score(labels[new], model.decision_function([standard[row] for row in new]))


def agree(mine: float, theirs: float) -> None:
    print(f"| AUC on that fold | {mine:.3f} | {theirs:.3f} | |")
    assert mine >= theirs


compare("Tangent features and linear model, one ABIDE fold", ours, peer, agree, repeats=3, peer_repeats=0)
