"""One model's predictions as arrays, and its figures of merit.

Each person has a weight of 1 in each repeat, shared among their visits. A measure is computed for all resamples at
once: it is a vector whose first entry is the estimate itself, and NaN where it is undefined.
"""

from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse, stats

FEWEST = 5
"""People in each class, below which there are no intervals or tests."""
RESAMPLES = 2000
CELLS = 10_000_000
"""Visits times resamples. A cohort that would need more gets fewer resamples."""

Estimate = dict[str, float | None]


def number(value: Any) -> float | None:
    return float(value) if np.isfinite(value) else None


def ratio(above: np.ndarray, below: np.ndarray) -> np.ndarray:
    return np.divide(above, below, out=np.full(np.broadcast(above, below).shape, np.nan), where=below > 0)


def average(values: Sequence[np.ndarray] | np.ndarray) -> np.ndarray:
    """The mean over the first axis of what is defined."""
    return ratio(np.nansum(values, axis=0), np.isfinite(values).sum(axis=0))


def estimate(values: np.ndarray) -> Estimate:
    """A measure with its 95% percentile interval. Resamples that all agree show nothing, so they give no interval."""
    resampled = values[1:][np.isfinite(values[1:])]
    low, high = np.percentile(resampled, [2.5, 97.5]) if len(resampled) else (np.nan, np.nan)
    if not (np.isfinite(values[0]) and high - low > 1e-9):
        low = high = np.nan
    return {"value": number(values[0]), "low": number(low), "high": number(high)}


def proportion(values: np.ndarray, people: int) -> Estimate:
    """As ``estimate``. With no error or no success every resample agrees, so the interval is Clopper and Pearson's."""
    found, bound = estimate(values), 0.025 ** (1 / max(people, 1))
    if len(values) > 1 and found["low"] is None and (value := round(values[0], 9)) in (0, 1):
        found["low"], found["high"] = (bound, 1.0) if value else (0.0, 1 - bound)
    return found


def outranked(scores: np.ndarray, rivals: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """For each score, the weighted share of its rivals that lie below it. A tie counts half."""
    order = np.argsort(rivals)
    below = np.zeros((len(rivals) + 1, *weights.shape[1:]))
    np.cumsum(weights[order], axis=0, out=below[1:])
    left, right = (np.searchsorted(rivals[order], scores, side=side) for side in ("left", "right"))
    shares = below[left]
    shares += below[right]
    shares *= ratio(np.array(0.5), below[-1])
    return shares


class Resampling:
    """How often each person is drawn in each resample. Models that share one are compared in pairs."""

    def __init__(self, visits: pd.DataFrame, *, resamples: int = RESAMPLES) -> None:
        classes = pd.get_dummies(visits["label"]).groupby(visits["subject"].to_numpy()).any()
        self.people = classes.index
        self.enough = bool(classes.sum().min() >= FEWEST)
        self.resamples = min(resamples, max(200, CELLS // len(visits))) if self.enough else 0
        self.counts = np.ones((len(self.people), 1 + self.resamples))
        strata = np.unique(classes.to_numpy(), axis=0, return_inverse=True)[1].ravel()
        generator = np.random.default_rng(0)
        for stratum in np.unique(strata):
            size = len(members := np.flatnonzero(strata == stratum))
            cells = generator.integers(size, size=(self.resamples, size)) + size * np.arange(self.resamples)[:, None]
            self.counts[members, 1:] = np.bincount(cells.ravel(), minlength=cells.size).reshape(cells.shape).T


class Scores:
    """Predictions with ``subject, label, predicted, p_<class>...`` and, if cross-validated, ``repeat`` and ``fold``."""

    def __init__(self, frame: pd.DataFrame, classes: Sequence[str], resampling: Resampling | None = None) -> None:
        frame = frame.assign(repeat=frame.get("repeat", 0), fold=frame.get("fold", "")).reset_index(drop=True)
        self.classes = tuple(classes)
        self.resampling = resampling or Resampling(frame)
        self.person = self.resampling.people.get_indexer(frame["subject"])
        self.label = pd.Index(classes).get_indexer(frame["label"])
        self.predicted = pd.Index(classes).get_indexer(frame["predicted"])
        self.p = frame[[f"p_{name}" for name in classes]].to_numpy(dtype=float)
        self.weight = 1 / frame.groupby(["repeat", "subject"])["label"].transform("size").to_numpy()
        self.repeats = list(frame.groupby("repeat").indices.values())
        self.folds = dict(frame.groupby(["repeat", "fold"], sort=False).indices)
        self.targets = [1] if len(classes) == 2 else list(range(len(classes)))
        """The classes that are each set against the rest, and then averaged."""

    def count(self, rows: np.ndarray) -> int:
        """How many people these rows belong to."""
        return len(np.unique(self.person[rows]))

    def drawn(self, rows: np.ndarray) -> np.ndarray:
        """(rows, resample): each row's weight."""
        weights = self.resampling.counts[self.person[rows]]
        weights *= self.weight[rows, None]
        return weights

    def contrasts(self, rows: np.ndarray) -> Iterator[tuple[int, np.ndarray, np.ndarray]]:
        """Each target class that can be ranked among these rows, with its own rows and the others."""
        for target in self.targets:
            if (own := self.label[rows] == target).any() and not own.all():
                yield target, rows[own], rows[~own]

    def class_auc(self, target: int, own: np.ndarray, others: np.ndarray) -> np.ndarray:
        weights = self.drawn(own)
        shares = outranked(self.p[own, target], self.p[others, target], self.drawn(others))
        return ratio(np.einsum("nb,nb->b", weights, shares), weights.sum(axis=0))

    def auc(self, rows: np.ndarray) -> np.ndarray:
        undefined = np.full(1 + self.resampling.resamples, np.nan)
        return average([undefined, *(self.class_auc(*contrast) for contrast in self.contrasts(rows))])

    @cached_property
    def fold_aucs(self) -> dict[tuple[int, str], np.ndarray]:
        return {key: self.auc(rows) for key, rows in self.folds.items()}

    @cached_property
    def mean_fold_auc(self) -> np.ndarray:
        return average(list(self.fold_aucs.values()))

    @cached_property
    def pooled_auc(self) -> np.ndarray:
        return average([self.auc(rows) for rows in self.repeats])

    @cached_property
    def by_fold(self) -> bool:
        """Whether most visits are in folds that can be ranked alone. If not, AUCs pool each repeat's folds."""
        ranked = sum(
            len(rows)
            for rows in self.folds.values()
            if any(min(self.count(own), self.count(others)) > 1 for _, own, others in self.contrasts(rows))
        )
        return 2 * ranked >= len(self.label)

    @property
    def main_auc(self) -> np.ndarray:
        return self.mean_fold_auc if self.by_fold else self.pooled_auc

    def _terms(self) -> Iterator[tuple[float, int, np.ndarray, np.ndarray]]:
        """The contrasts behind the main AUC, each after its share of it."""
        blocks = self.folds.values() if self.by_fold else self.repeats
        ranked = [found for rows in blocks if (found := list(self.contrasts(rows)))]
        for contrasts in ranked:
            for contrast in contrasts:
                yield 1 / (len(ranked) * len(contrasts)), *contrast

    def influence(self) -> np.ndarray:
        """Each person's pull on the main AUC. The sum of squares is its variance, which for one test set is DeLong's.

        A person's visits and repeats are summed before squaring, so neither counts as another person.
        """
        pull = np.zeros(len(self.resampling.people))
        for share, target, own, others in self._terms():
            for sign, rows, rivals in ((1, own, others), (-1, others, own)):
                places = sign * outranked(self.p[rows, target], self.p[rivals, target], self.weight[rivals])
                weights, people = self.weight[rows] / self.weight[rows].sum(), self.count(rows)
                unbiased = np.sqrt(people / max(people - 1, 1))
                np.add.at(pull, self.person[rows], share * unbiased * weights * (places - weights @ places))
        return pull

    def chance_p(self) -> float | None:
        """How often random scores would give a main AUC this far from 0.5, by the Mann-Whitney variance.

        Cross-validation doubles it: a chance likeness of two people counts once when each is tested against the other.
        """
        sizes = [(share, self.count(own), self.count(others)) for share, _, own, others in self._terms()]
        if not (sizes and self.resampling.enough):
            return None
        dependent = len(self.repeats) * len(self.targets) * (2 if len(self.folds) > len(self.repeats) else 1)
        variance = dependent * sum(share**2 * (m + n + 1) / (12 * m * n) for share, m, n in sizes)
        return float(2 * stats.norm.sf(abs(self.main_auc[0] - 0.5) / np.sqrt(variance)))

    @cached_property
    def confusion(self) -> np.ndarray:
        """(repeat, true class, predicted class, resample), in people."""
        size, tables = len(self.classes), []
        for rows in self.repeats:
            cells = (self.label[rows] * size + self.predicted[rows], self.person[rows])
            spread = sparse.csr_array((self.weight[rows], cells), shape=(size**2, len(self.resampling.people)))
            tables.append((spread @ self.resampling.counts).reshape(size, size, -1))
        return np.stack(tables)

    def class_measures(self, target: int) -> dict[str, np.ndarray]:
        """One class against the rest."""
        table = self.confusion
        hits, everyone = table[:, target, target], table.sum(axis=(1, 2))
        true, called = table[:, target].sum(axis=1), table[:, :, target].sum(axis=1)
        measures = {
            "sensitivity": ratio(hits, true),
            "specificity": ratio(everyone - true - called + hits, np.round(everyone - true, 9)),
            "precision": ratio(hits, called),
            "f1": ratio(2 * hits, true + called),
        }
        return {name: average(values).clip(0, 1) for name, values in measures.items()}

    def brier(self, rows: np.ndarray) -> np.ndarray:
        errors = (self.p[rows] - np.eye(len(self.classes))[self.label[rows]])[:, self.targets] ** 2
        weights = self.drawn(rows)
        return ratio(errors.sum(axis=1) @ weights, weights.sum(axis=0))

    def measures(self) -> dict[str, Estimate]:
        table = self.confusion
        each = [self.class_measures(target) for target in range(len(self.classes))]
        measures = {
            "auc": self.main_auc,
            "pooled_auc": self.pooled_auc,
            "accuracy": average(ratio(np.trace(table, axis1=1, axis2=2), table.sum(axis=(1, 2)))),
            "balanced_accuracy": average([one["sensitivity"] for one in each]),
            **{name: average([each[target][name] for target in self.targets]) for name in each[0]},
            "brier": average([self.brier(rows) for rows in self.repeats]),
        }
        if len(np.unique(self.label)) < 2:
            measures["balanced_accuracy"] = np.full(1, np.nan)
        return self._estimates(measures, self.targets)

    def _estimates(self, measures: dict[str, np.ndarray], targets: Sequence[int]) -> dict[str, Estimate]:
        own = np.isin(self.label, targets)
        among = {"accuracy": own | ~own, "sensitivity": own, "specificity": ~own if len(targets) == 1 else own}
        return {
            name: proportion(values, self.count(np.flatnonzero(among[name]))) if name in among else estimate(values)
            for name, values in measures.items()
        }

    def by_class(self) -> dict[str, dict[str, Estimate]]:
        """Each class against the rest. Its AUC is pooled over folds."""
        found = {}
        for target, name in enumerate(self.classes):
            sides = [(rows[self.label[rows] == target], rows[self.label[rows] != target]) for rows in self.repeats]
            auc = average([self.class_auc(target, *side) for side in sides])
            measures = {"pooled_auc": auc, **self.class_measures(target)}
            found[name] = self._estimates(measures, [target])
        return found
