"""Small simulated cohorts as DataFrames, for the Python API."""

import numpy as np
import pandas as pd

MATRIX = {"fc": {"modality": "matrix"}}
RIDGE = {"model": "linear", "baselines": [], "folds": 3}
"""The quickest study."""
NETWORK = {
    "model": {"name": "mx_arm", "linear_path": False, "whole_fold": False},
    "baselines": [],
    "folds": 2,
    "epochs": 2,
}


def series_of(random, strength, regions=8, frames=60):
    """The first three regions share a signal of this strength."""
    series = random.normal(size=(frames, regions))
    series[:, :3] += strength * random.normal(size=(frames, 1))
    return series


def connectomes(people=40, seed=0, effect=0.7, regions=8, **columns):
    """``bold`` holds a time series and ``fc`` its correlations. Label 1 ties three regions together."""
    random, labels = np.random.default_rng(seed), np.arange(people) % 2
    series = [series_of(random, 0.2 + effect * label, regions) for label in labels]
    table = {"subject": [f"s{seed}-{row}" for row in range(people)], "label": labels, "bold": series}
    return pd.DataFrame({**table, "fc": [np.corrcoef(each.T) for each in series], **columns})


def features(people=60, seed=0, count=6, effect=1.5):
    """Label 1 raises ``x0``. Returns the table and its view."""
    random, labels = np.random.default_rng(seed), np.arange(people) % 2
    table = pd.DataFrame(random.normal(size=(people, count)).round(3), columns=[f"x{n}" for n in range(count)])
    views = {"clinical": {"modality": "tabular", "columns": list(table)}}
    table["x0"] += effect * labels
    return table.assign(subject=[f"s{seed}-{row}" for row in range(people)], label=labels), views


def saved(table, folder):
    """The path of the same table as a CSV file, with each array in a file of its own."""
    folder.mkdir(parents=True, exist_ok=True)
    table = table.copy()
    for column in (column for column in table if isinstance(table[column].iloc[0], np.ndarray)):
        for row, values in enumerate(table[column]):
            np.save(folder / f"{column}{row}.npy", values)
        table[column] = [f"{column}{row}.npy" for row in range(len(table))]
    table.to_csv(folder / "cohort.csv", index=False)
    return folder / "cohort.csv"


def own(result, column="p_1"):
    """The study's own model's predictions, in the order of the subjects."""
    rows = result.predictions[result.predictions.model == result.rows[0].name]
    return rows.sort_values(["repeat", "subject"])[column].to_numpy()
