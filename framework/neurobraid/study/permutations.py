"""The key ``permutations``: the cross-validation again and again, with the labels shuffled among people."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from neurobraid.data.dataset import Dataset
from neurobraid.evaluation.splits import Split
from neurobraid.progress import counted
from neurobraid.training.estimator import Estimator
from neurobraid.training.search import take_split


def shuffles(people: np.ndarray, blocks: Sequence[object], count: int, seed: int) -> np.ndarray:
    """(count + 1, N): for each visit, the visit whose label it takes. The first row changes nothing.

    A person swaps labels, visit for visit, only with people whose visits lie in the same ``blocks``.

    >>> shuffles(np.array([0, 0, 1, 2]), ["a", "a", "a", "b"], 3, seed=0).tolist() == [[0, 1, 2, 3]] * 4
    True
    """
    visits_of, alike = defaultdict(list), defaultdict(list)
    for visit, person in enumerate(people):
        visits_of[person].append(visit)
    for visits in visits_of.values():
        alike[tuple(blocks[visit] for visit in visits)].append(visits)
    random, orders = np.random.default_rng(seed), np.tile(np.arange(len(people)), (count + 1, 1))
    for group in map(np.array, alike.values()):
        for order in orders[1:]:
            order[group] = random.permutation(group)
    return orders


def study_shuffles(
    dataset: Dataset, own: Estimator, sites: Sequence[str], splits: Sequence[Split], count: int, seed: int
) -> np.ndarray:
    """Shuffles within sites and within test folds, so that each shuffled cohort is stratified as the real one is."""
    roles = np.full(len(dataset), -1)
    for number, split in enumerate(splits):
        roles[split.test] = number
    scorable = dataset.having(own.scored_on(dataset)).tolist()
    return shuffles(dataset.people.numpy(), list(zip(sites, roles, scorable, strict=True)), count, seed)


def permuted_scores(dataset: Dataset, own: Estimator, split: Split, orders: np.ndarray) -> list[float]:
    """One test fold's score under each shuffle. All label-free work is done once."""
    estimator = replace(own, model=own.model.for_permutations(), handlers=(), start=None)
    training, validation, test = take_split(dataset, split)
    scores = []
    for order in counted(orders, len(orders), f"Permutations of {split.title}"):
        labels = dataset.labels[order]
        fitted = estimator.fit(training.relabelled(labels[split.fitted]), validation, split.seed)
        scores.append(fitted.score(test.relabelled(labels[split.test])))
    return scores
