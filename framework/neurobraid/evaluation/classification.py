"""The measures and curves of predicted classes."""

from collections.abc import Iterator, Mapping
from functools import cached_property
from typing import Any, Self

import numpy as np
import pandas as pd
from scipy import sparse
from scipy.optimize import minimize
from scipy.special import expit, logit

from neurobraid.evaluation.predictions import FEWEST, Blocks, FoldKey, Metric, Predictions
from neurobraid.evaluation.resampling import (
    FEWEST_RESAMPLES,
    Estimate,
    Resampling,
    average,
    bounds,
    number,
    outranked,
    ratio,
    wilson,
)
from neurobraid.evaluation.significance import two_sided

ROC_GRID = np.linspace(0, 1, 201)
MOST_CERTAIN = 1e-6
"""A probability nearer than this to 0 or 1 is held here, so that its log-odds are finite."""
CALIBRATION_GROUPS = 10

Contrast = tuple[int, np.ndarray, np.ndarray]
"""A class, its rows, and the rows of the rest."""
Band = tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]
"""A curve's x and y, and the low and high ends of y's pointwise 95% interval."""


class ClassPredictions(Predictions):
    """Predictions with a column ``p_<class>`` for each class, in order. Of two classes, the last is the positive one.

    With more, each class is set against the rest, and the classes are averaged.

    >>> frame = pd.DataFrame({"subject": [1, 2, 3], "label": ["no", "yes", "no"], "predicted": "no"})
    >>> ClassPredictions(frame.assign(p_no=[0.9, 0.7, 0.6], p_yes=[0.1, 0.3, 0.4])).measure("auc")["value"]
    0.5
    """

    metrics = {
        "auc": Metric("AUC", "share", headline=True, margin=0.05),
        "pooled_auc": Metric("Pooled AUC", "share"),
        "accuracy": Metric("Accuracy", "share"),
        "balanced_accuracy": Metric("Balanced accuracy", "share", headline=True),
        "sensitivity": Metric("Sensitivity", "share", headline=True, margin=0.1),
        "specificity": Metric("Specificity", "share", headline=True, margin=0.1),
        "precision": Metric("Precision", "share"),
        "f1": Metric("F1", "share"),
        "brier": Metric("Brier score", "positive", higher_is_better=False),
        "calibration_slope": Metric("Calibration slope", "plain", higher_is_better=None),
        "calibration_intercept": Metric("Calibration intercept", "plain", higher_is_better=None),
    }
    main = association = "auc"
    chance = 0.5
    too_few = f"fewer than {FEWEST} people in a class"
    by_class = True

    def __init__(
        self,
        frame: pd.DataFrame,
        resampling: Resampling | None = None,
        fits: Mapping[FoldKey, Mapping[str, Any]] | None = None,
    ) -> None:
        super().__init__(frame, resampling, fits)
        self.classes = tuple(column.removeprefix("p_") for column in frame if column.startswith("p_"))
        self.label = pd.Index(self.classes).get_indexer(frame["label"])
        self.predicted = pd.Index(self.classes).get_indexer(frame["predicted"])
        self.p = frame[[f"p_{name}" for name in self.classes]].to_numpy(dtype=float)
        self.targets = [1] if len(self.classes) == 2 else list(range(len(self.classes)))

    @property
    def scores(self) -> np.ndarray:
        return self.p[:, self.targets]

    def group_sizes(self, rows: np.ndarray) -> list[int]:
        return [self.count(rows[self.label[rows] == label]) for label in np.unique(self.label[rows])]

    def can_be_ranked(self, rows: np.ndarray) -> bool:
        return any(min(self.count(own), self.count(rest)) > 1 for _, own, rest in self._contrasts(rows))

    def label_values(self, visits: pd.DataFrame) -> pd.Series:
        return visits["label"].astype(pd.CategoricalDtype(self.classes))

    def label_columns(self, visits: pd.DataFrame) -> pd.DataFrame:
        return pd.get_dummies(self.label_values(visits), dtype=float).iloc[:, self.targets]

    def scored_as(self, visits: pd.DataFrame, scores: np.ndarray, trained_on: float) -> Self:
        columns = {f"p_{name}": column for name, column in zip(self.classes, scores.T, strict=True)}
        return type(self)(visits.assign(predicted=visits["label"], **columns), self.resampling_of(visits, trained_on))

    def headcount(self, visits: pd.DataFrame) -> dict[str, Any]:
        """A person whose label changes counts in each of their classes."""
        people = visits.groupby("label")["subject"].nunique()
        return super().headcount(visits) | {"classes": {name: int(people.get(name, 0)) for name in self.classes}}

    def _contrasts(self, rows: np.ndarray) -> Iterator[Contrast]:
        for target in self.targets:
            own = self.label[rows] == target
            if own.any() and not own.all():
                yield target, rows[own], rows[~own]

    def _pairs(self, target: int, own: np.ndarray, rest: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The weight of the pairs that are ranked rightly, and of all pairs."""
        weights, rivals = self.drawn(own), self.drawn(rest)
        below = outranked(self.p[own, target], self.p[rest, target], rivals)
        return np.einsum("nb,nb->b", weights, below), weights.sum(axis=0) * rivals.sum(axis=0)

    def main_of(self, rows: np.ndarray) -> np.ndarray:
        return average([self.undefined, *(ratio(*self._pairs(*contrast)) for contrast in self._contrasts(rows))])

    def within(self, blocks: Blocks) -> np.ndarray:
        """A block's pairs are weighted by one over its people, as in van Elteren's stratified rank test."""
        sums = np.zeros((len(self.classes), 2, 1 + self.resampling.resamples))
        for rows in blocks:
            for target, own, rest in self._contrasts(rows):
                sums[target] += np.array(self._pairs(target, own, rest)) / (self.count(rows) + 1)
        return average(ratio(sums[:, 0], sums[:, 1]))

    @cached_property
    def pooled_auc(self) -> np.ndarray:
        return self.over_repeats(self.main_of)

    @property
    def auc(self) -> np.ndarray:
        return self.fold_mean if self.by_fold else self.pooled_auc

    @cached_property
    def _auc_terms(self) -> list[tuple[float, Contrast]]:
        """The contrasts behind ``auc``, each after its share of it."""
        by_block = [list(self._contrasts(rows)) for rows in self.main_blocks]
        ranked = [contrasts for contrasts in by_block if contrasts]
        return [(1 / (len(ranked) * len(contrasts)), contrast) for contrasts in ranked for contrast in contrasts]

    @cached_property
    def influence(self) -> np.ndarray:
        """DeLong's placement values. Someone alone in their class and fold is measured from the mean over folds."""
        pull = np.zeros(len(self.resampling.people))
        for share, (target, own, rest) in self._auc_terms:
            for sign, rows, rivals in ((1, own, rest), (-1, rest, own)):
                weights, rival_weights = (self.weight[side] / self.weight[side].sum() for side in (rows, rivals))
                places = 0.5 + sign * (outranked(self.p[rows, target], self.p[rivals, target], rival_weights) - 0.5)
                people = self.count(rows)
                if people > 1:
                    deviations = np.sqrt(people / (people - 1)) * (places - weights @ places)
                else:
                    deviations = places - self.auc[0]
                np.add.at(pull, self.person[rows], share * weights * deviations)
        return pull

    def comparison_details(self, comparison: Mapping[str, Any], error: float) -> dict[str, Any]:
        difference, p = comparison["difference"], comparison["p"]
        delong = None if p is None else {"variance": error**2, "z": difference["value"] / error, "p": p}
        return {"auc_difference": difference, "delong": delong}

    def chance_p(self) -> float | None:
        """From Mann and Whitney's variance. Repeats and classes are taken to be wholly dependent."""
        if not (self._auc_terms and self.enough):
            return None
        variance = 0.0
        for share, (_, own, rest) in self._auc_terms:
            cases, others = self.count(own), self.count(rest)
            variance += share**2 * (cases + others + 1) / (12 * cases * others)
        variance *= len(self.repeats) * len(self.targets) * self.overlap
        return two_sided((self.auc[0] - self.chance) / np.sqrt(variance))

    @cached_property
    def _confusion(self) -> np.ndarray:
        """(repeat, true class, predicted class, resample), in people."""
        size, tables = len(self.classes), []
        for rows in self.repeats:
            cells = (self.label[rows] * size + self.predicted[rows], self.person[rows])
            spread = sparse.csr_array((self.weight[rows], cells), shape=(size**2, len(self.resampling.people)))
            tables.append((spread @ self.resampling.counts).reshape(size, size, -1))
        return np.stack(tables)

    def confusion_table(self) -> np.ndarray:
        """(true class, predicted class), in people, as the mean over repeats."""
        return self._confusion[..., 0].mean(axis=0)

    @cached_property
    def _rates(self) -> dict[str, np.ndarray]:
        """(class, resample) for each rate of one class against the rest."""
        hits, everyone = np.einsum("rccb->rcb", self._confusion), self._confusion.sum(axis=(1, 2))[:, None]
        true, called = self._confusion.sum(axis=2), self._confusion.sum(axis=1)
        rates = {
            "sensitivity": ratio(hits, true),
            "specificity": ratio(everyone - true - called + hits, np.round(everyone - true, 9)),
            "precision": ratio(hits, called),
            "f1": ratio(2 * hits, true + called),
        }
        return {name: average(values).clip(0, 1) for name, values in rates.items()}

    @property
    def sensitivity(self) -> np.ndarray:
        return average(self._rates["sensitivity"][self.targets])

    @property
    def specificity(self) -> np.ndarray:
        return average(self._rates["specificity"][self.targets])

    @property
    def precision(self) -> np.ndarray:
        return average(self._rates["precision"][self.targets])

    @property
    def f1(self) -> np.ndarray:
        return average(self._rates["f1"][self.targets])

    @property
    def accuracy(self) -> np.ndarray:
        return self.over_repeats(lambda rows: self.mean(self.label == self.predicted, rows))

    @property
    def balanced_accuracy(self) -> np.ndarray:
        return average(self._rates["sensitivity"]) if len(self.sizes) > 1 else self.undefined

    @property
    def brier(self) -> np.ndarray:
        errors = (self.p - np.eye(len(self.classes))[self.label])[:, self.targets]
        return self.over_repeats(lambda rows: self.mean(np.sum(errors**2, axis=1), rows))

    @property
    def calibration_slope(self) -> np.ndarray:
        """Of a logistic regression of the label on the predicted log-odds. Below 1, the model is too sure."""
        return average([self._recalibrated(target, with_slope=True) for target in self.targets])

    @property
    def calibration_intercept(self) -> np.ndarray:
        """With the slope held at 1. Above 0, the class is commoner than predicted. It needs two classes."""
        return self._recalibrated(1, with_slope=False) if len(self.classes) == 2 else self.undefined

    def _recalibrated(self, target: int, *, with_slope: bool) -> np.ndarray:
        """The slope or else the intercept. Each resample's is one Newton step from the estimate."""
        truth, weight = self.label == target, self.weight
        log_odds = logit(self.p[:, target].clip(MOST_CERTAIN, 1 - MOST_CERTAIN))
        if truth.all() or not truth.any():
            return self.undefined
        design, offset = np.ones((len(truth), 1)), log_odds
        if with_slope:
            own, rest = log_odds[truth], log_odds[~truth]
            if own.min() >= rest.max() or own.max() <= rest.min():
                return self.undefined  # The classes are separated, so the slope is infinite.
            design, offset = np.c_[design, (log_odds - log_odds.mean()) / log_odds.std()], np.zeros(len(truth))

        def cost(point: np.ndarray) -> tuple[float, np.ndarray]:
            scores = offset + design @ point
            return weight @ (np.logaddexp(0, scores) - truth * scores), (weight * (expit(scores) - truth)) @ design

        best = minimize(cost, np.zeros(design.shape[1]), jac=True, method="BFGS").x
        fitted = expit(offset + design @ best)
        information = (design.T * weight * fitted * (1 - fitted)) @ design
        pull = (truth - fitted) * (design @ np.linalg.pinv(information)[-1])
        values = best[-1] + weight.sum() * self.mean(pull, self.rows)
        return values / log_odds.std() if with_slope else values

    def _among(self, name: str, target: int) -> float:
        """The people behind a share of 0 or 1. For an AUC it is the limit of Hanley and McNeil's variance."""
        own, rest = (self.count(self.rows[side]) for side in (self.label == target, self.label != target))
        if name.endswith("auc"):
            return 4 * own * rest / self.people
        return {"accuracy": self.people, "sensitivity": own, "specificity": rest}.get(name, min(own, rest))

    def people_behind(self, name: str) -> float:
        return min(self._among(name, target) for target in self.targets)

    def _one_class(self, target: int) -> dict[str, Estimate]:
        def auc(rows: np.ndarray) -> np.ndarray:
            return ratio(*self._pairs(target, rows[self.label[rows] == target], rows[self.label[rows] != target]))

        shares = {"pooled_auc": self.over_repeats(auc)} | {name: rates[target] for name, rates in self._rates.items()}
        return {name: self.interval(values, "share", self._among(name, target)) for name, values in shares.items()} | {
            "calibration_slope": self.interval(self._recalibrated(target, with_slope=True)),
            "calibration_intercept": self.interval(self._recalibrated(target, with_slope=False)),
        }

    def details(self) -> dict[str, Any]:
        return {
            "mean_fold_auc": number(self.fold_mean[0]),
            "confusion": self.confusion_table().tolist(),
            "by_class": {name: self._one_class(target) for target, name in enumerate(self.classes)},
        }

    def _roc_heights(self, target: int, rows: np.ndarray, resamples: int) -> np.ndarray:
        """(grid, resample): the sensitivity at each false positive rate of the grid."""
        rows = rows[np.argsort(-self.p[rows, target])]
        weights, own = self.drawn(rows)[:, : 1 + resamples], (self.label[rows] == target)[:, None]
        thresholds = np.flatnonzero(np.r_[np.diff(self.p[rows, target]) != 0, True])
        hits, alarms = (np.cumsum(weights * side, axis=0)[thresholds] for side in (own, ~own))
        heights = np.full((len(ROC_GRID), weights.shape[1]), np.nan)
        for resample in np.flatnonzero(hits[-1] * alarms[-1]):
            x, y = (np.append(0, counts[:, resample] / counts[-1, resample]) for counts in (alarms, hits))
            heights[:, resample] = np.interp(ROC_GRID, x, y)
        return heights

    def roc(self, target: int) -> Band | None:
        """The ROC curve of one class, averaged as ``auc`` is. None where the class cannot be ranked."""
        blocks = [rows for rows in self.main_blocks if 0 < np.sum(self.label[rows] == target) < len(rows)]
        if not blocks:
            return None
        heights = average([self._roc_heights(target, rows, FEWEST_RESAMPLES) for rows in blocks])
        value, error = heights[:, 0], self.error(heights)
        cases = self._among("sensitivity", target) / self.overlap if self.enough else np.nan
        people = ratio(value * (1 - value), error**2)
        low, high = wilson(value, np.where((people > 0) & (people < cases), people, cases))
        return ROC_GRID, value, low, high

    def fold_rocs(self) -> tuple[np.ndarray, list[np.ndarray]]:
        """False positive rates, and the sensitivities at them in each fold that can be ranked."""
        curves = []
        for rows in self.folds.values():
            heights = [self._roc_heights(target, rows, 0)[:, 0] for target, _, _ in self._contrasts(rows)]
            if heights:
                curves.append(np.mean(heights, axis=0))
        return ROC_GRID, curves

    def calibration_curve(self, target: int) -> Band | None:
        """The observed share of one class against its mean probability, in groups of at least ten people."""
        groups = min(CALIBRATION_GROUPS, self.people // 10)
        if groups < 2:
            return None
        p = self.p[:, target]
        group = np.unique(np.searchsorted(np.quantile(p, np.arange(1, groups) / groups), p), return_inverse=True)[1]
        total = np.bincount(group, self.weight)
        predicted, observed = (np.bincount(group, self.weight * values) / total for values in (p, self.label == target))
        people = total / len(self.repeats)
        return predicted, observed, *wilson(observed, people / [self.resampling.overlap(count) for count in people])

    def net_benefit(
        self, thresholds: np.ndarray, *, everyone: bool = False
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """True positives per person, less false positives times the odds of each threshold, with its interval.

        It needs two classes. With ``everyone``, it is that of acting on everyone.
        """
        gains = np.where(self.label == 1, 1, -(thresholds / (1 - thresholds))[:, None])
        acted_on = np.ones_like(gains) if everyone else self.p[:, 1] >= thresholds[:, None]
        benefits = np.array([self.mean(values, self.rows) for values in gains * acted_on])
        return benefits[:, 0], *bounds(benefits[:, 0], self.error(benefits), "plain", self.degrees)
