"""The key ``search``: a grid of model settings, tried by cross-validation inside one training fold."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import product
from math import prod
from typing import Any

import numpy as np
import torch

from neurobraid.contracts import Model
from neurobraid.data.dataset import Dataset
from neurobraid.errors import InputError, located
from neurobraid.evaluation.splits import Split, Splitter
from neurobraid.training.estimator import Estimator

INNER_FOLDS = 3
MOST_CANDIDATES = 1000
Settings = Mapping[str, Any]


def candidates(grid: Mapping[str, Sequence[Any]], model: Model) -> list[Settings]:
    """Every combination of the values, each checked against the model.

    Raises:
        InputError: For a setting that the model lacks, a wrong value, or too many combinations.
    """
    with located('"search"'):
        count = prod(map(len, grid.values()))
        if count > MOST_CANDIDATES:
            raise InputError(f"it has {count:,} combinations, and the limit is {MOST_CANDIDATES:,}. Try fewer values.")
        found = [dict(zip(grid, values, strict=True)) for values in product(*grid.values())]
        models = [with_settings(model, settings).model_dump(mode="json", by_alias=True) for settings in found]
        return [{key: settings[key] for key in grid} for settings in models]


def with_settings(model: Model, settings: Settings) -> Model:
    """A copy of the model with some settings changed."""
    return model.configure({**model.model_dump(by_alias=True), **settings})


def inner_splits(estimator: Estimator, dataset: Dataset, seed: int) -> list[Split]:
    """Of a training fold's own rows."""
    scorable = dataset.having(estimator.scored_on(dataset)).numpy()
    with located('"search"'):
        return Splitter(dataset.people.numpy(), dataset.labels, dataset.outcome, scorable, seed).by_count(INNER_FOLDS)


def inner_scores(estimator: Estimator, tried: Sequence[Settings], dataset: Dataset, split: Split) -> list[float]:
    """Each candidate's score on one inner split. They share its label-free work."""
    training, validation, test = take_split(dataset, split)
    estimators = (replace(estimator, model=with_settings(estimator.model, each), handlers=()) for each in tried)
    return [each.fit(training, validation, split.seed).score(test) for each in estimators]


def best(tried: Sequence[Settings], scores: Sequence[Sequence[float]]) -> Settings:
    """The candidate with the highest mean over the inner splits. Of equals, the first."""
    return tried[int(torch.tensor(scores).nanmean(0).nan_to_num(-torch.inf).argmax())]


def take_split(dataset: Dataset, split: Split) -> tuple[Dataset, torch.Tensor, Dataset]:
    """The training fold, its own row numbers for validation, and the test fold."""
    validation = torch.from_numpy(np.searchsorted(split.fitted, split.validation))
    return dataset[split.fitted], validation, dataset[split.test]
