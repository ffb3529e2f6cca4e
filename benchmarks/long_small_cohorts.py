"""The default recipes against tuned logistic regression, on small cohorts cut out of the public ones.

Each cohort is trained on at random and scored on up to 200 other people. Fold 4 of each source is left out.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from PIL import Image
from sklearn.decomposition import PCA
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegressionCV
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import StratifiedShuffleSplit
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import neurobraid
from benchmarks.cohorts import public_data

DRAWS, MOST_TESTED = 2, 200


@dataclass(frozen=True)
class Cut:
    title: str
    table: pd.DataFrame
    labels: pd.Series
    people: int
    """In training."""
    model: str
    views: dict[str, Any]
    raw: np.ndarray
    """(N, D): what the peer is given."""


def read(name: str, paths: str | None = None) -> pd.DataFrame:
    table = pd.read_csv(public_data() / name / "cohort.csv").query("fold != 4").reset_index(drop=True)
    return table.assign(**{paths: [str(public_data() / name / path) for path in table[paths]]}) if paths else table


def high(values: pd.Series) -> pd.Series:
    return values > values.median()


def edges(matrices: list[np.ndarray]) -> np.ndarray:
    return np.nan_to_num([matrix[np.triu_indices(len(matrix), 1)] for matrix in matrices])


def of_tables(title: str, table: pd.DataFrame, labels: pd.Series, people: int, **columns: list[str]) -> Cut:
    views = {name: {"modality": "tabular", "columns": own} for name, own in columns.items()}
    raw = table[[column for own in columns.values() for column in own]].to_numpy(float)
    return Cut(title, table, labels, people, "cross_view_gat", views, raw)


def connectomes() -> Iterator[Cut]:
    abide = read("abide", "bold").sample(400, random_state=0).reset_index(drop=True)
    with np.errstate(all="ignore"):
        raw = edges([np.corrcoef(np.load(path).astype(float).T) for path in abide.bold])
    for title, labels, people in (
        ("autism", abide.label == "autism", 160),
        ("sex", abide.sex == "F", 120),
        ("older", high(abide.age), 80),
    ):
        yield Cut(f"ABIDE, {title}", abide, labels, people, "mx_arm", {"bold": {"modality": "bold"}}, raw)
    children = read("development", "fc").query("label == 'child'").reset_index(drop=True)
    raw = edges([np.load(path) for path in children.fc])
    yield Cut("development, older", children, high(children.age), 64, "mx_arm", {"fc": {"modality": "matrix"}}, raw)


def tables() -> Iterator[Cut]:
    ixi, gbm = read("ixi_thickness"), read("upenn_gbm")
    thickness = list(ixi.filter(like="thickness"))
    yield of_tables("thickness, older", ixi, high(ixi.age), 80, thickness=thickness)
    yield of_tables("thickness, sex", ixi, ixi.sex == "F", 160, thickness=thickness)
    mri, shape, clinical = list(gbm.filter(regex="^mri_")), list(gbm.filter(regex="^shape_")), list(gbm.columns[4:10])
    yield of_tables("glioblastoma, longer survival", gbm, high(gbm.time), 140, clinical=clinical, mri=mri)
    yield of_tables("glioblastoma, sex", gbm, gbm.male == 1, 120, mri=mri, shape=shape)


def pictures() -> Iterator[Cut]:
    breast = read("breast", "image")
    raw = np.array([np.asarray(Image.open(path).convert("L").reduce(4)).ravel() for path in breast.image], float)
    views = {"image": {"modality": "image"}}
    for title, labels in (("malignant", breast.label == "malignant"), ("irregular", breast.irregular_shape == 1)):
        yield Cut(f"ultrasound, {title}", breast, labels, 100, "cross_view_gat", views, raw)


def gain(cut: Cut, known: np.ndarray, new: np.ndarray) -> tuple[float, float]:
    """Our AUC and the peer's. Its full set of principal components changes nothing but its speed."""
    labels = cut.labels.to_numpy(int)
    tuned = LogisticRegressionCV(
        Cs=np.logspace(-4, 2, 7),
        scoring="roc_auc",
        class_weight="balanced",
        l1_ratios=(0,),
        use_legacy_attributes=False,
    )
    peer = make_pipeline(SimpleImputer(), StandardScaler(), PCA(), tuned).fit(cut.raw[known], labels[known])
    ours = neurobraid.Classifier(cut.model, cut.views, workers=1).fit(cut.table.iloc[known], labels[known])
    scores = ours.predict_proba(cut.table.iloc[new])[:, 1], peer.decision_function(cut.raw[new])
    return roc_auc_score(labels[new], scores[0]), roc_auc_score(labels[new], scores[1])


if __name__ == "__main__":
    gains = []
    for kind in (tables, connectomes, pictures):
        for cut in kind():
            tested = min(MOST_TESTED, len(cut.table) - cut.people)
            draws = StratifiedShuffleSplit(DRAWS, train_size=cut.people, test_size=tested, random_state=1)
            ours, peer = np.mean([gain(cut, *draw) for draw in draws.split(cut.raw, cut.labels)], 0)
            gains.append(ours - peer)
            print(f"| {cut.title}, {cut.people} people | {ours:.3f} | {peer:.3f} | {gains[-1]:+.3f} |", flush=True)
    print(f"| The mean gain and the worst | | | {np.mean(gains):+.3f}, {min(gains):+.3f} |")
