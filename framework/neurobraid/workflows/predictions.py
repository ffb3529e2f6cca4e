"""The tables that a run writes about its visits."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
from torch import Tensor

from neurobraid.cohort.table import Cohort
from neurobraid.evaluation.splits import Split


def identities(cohort: Cohort, rows: np.ndarray) -> dict[str, np.ndarray]:
    columns = {"subject": cohort.subjects} | ({"visit": cohort.visits} if cohort.table.has("visit") else {})
    return {name: np.array(cells, dtype=object)[rows] for name, cells in columns.items()}


def prediction_table(
    leading: Mapping[str, Any], classes: Sequence[str], probabilities: Tensor, predicted: Tensor
) -> pd.DataFrame:
    columns = {f"p_{name}": column.numpy() for name, column in zip(classes, probabilities.T, strict=True)}
    return pd.DataFrame({**leading, "predicted": [classes[number] for number in predicted.tolist()], **columns})


def split_table(cohort: Cohort, splits: Sequence[Split]) -> pd.DataFrame:
    return pd.concat(
        pd.DataFrame({**identities(cohort, rows), "repeat": split.repeat, "fold": split.name, "role": role})
        for split in splits
        for role, rows in {"train": split.training, "validation": split.validation, "test": split.test}.items()
    )
