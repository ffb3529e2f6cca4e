"""The measures of predicted numbers."""

from collections.abc import Mapping
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from neurobraid.evaluation.predictions import FEWEST, Blocks, FoldKey, Metric, Predictions
from neurobraid.evaluation.resampling import Resampling, ratio


class NumberPredictions(Predictions):
    """Predictions of a number, with the ``low`` and ``high`` of each one's interval, and perhaps a corrected ``gap``.

    >>> frame = pd.DataFrame({"subject": [1, 2], "label": [60.0, 70.0], "predicted": [63.0, 69.0]})
    >>> NumberPredictions(frame).measure("mae")["value"]
    2.0
    """

    metrics = {
        "mae": Metric("MAE", "positive", higher_is_better=False, headline=True, in_label_units=True, margin=0.2),
        "rmse": Metric("RMSE", "positive", higher_is_better=False, headline=True, in_label_units=True),
        "r2": Metric("R²", "below_one", headline=True),
        "correlation": Metric("Correlation", "correlation"),
        "bias": Metric("Mean error", "plain", higher_is_better=None, in_label_units=True),
        "calibration_slope": Metric("Calibration slope", "plain", higher_is_better=None),
        "coverage": Metric("Coverage of 90% intervals", "share", headline=True, margin=0.05),
        "interval_width": Metric("Interval width", "positive", higher_is_better=False, in_label_units=True),
    }
    main = "mae"
    association = "correlation"
    chance = 0.0
    too_few = f"fewer than {FEWEST} people"
    by_fold = False

    def __init__(
        self,
        frame: pd.DataFrame,
        resampling: Resampling | None = None,
        fits: Mapping[FoldKey, Mapping[str, Any]] | None = None,
    ) -> None:
        super().__init__(frame, resampling, fits)
        self.label, self.predicted = (frame[column].to_numpy(dtype=float) for column in ("label", "predicted"))
        self.errors = self.predicted - self.label

    def group_sizes(self, rows: np.ndarray) -> list[int]:
        return [self.count(rows)]

    def label_columns(self, visits: pd.DataFrame) -> pd.DataFrame:
        return visits[["label"]].astype(float)

    def headcount(self, visits: pd.DataFrame) -> dict[str, Any]:
        """Each person counts with the mean of their visits."""
        labels = self.label_values(visits).groupby(visits["subject"]).mean()
        spread = float(labels.std()) if len(labels) > 1 else None
        return super().headcount(visits) | {"mean": float(labels.mean()), "sd": spread}

    def main_of(self, rows: np.ndarray) -> np.ndarray:
        return self.mean(np.abs(self.errors), rows)

    def _products(self, x: np.ndarray, y: np.ndarray, blocks: Blocks) -> np.ndarray:
        """(3, resample): the sums of xy, xx and yy, each about its block's means."""
        sums = np.zeros((3, 1 + self.resampling.resamples))
        for rows in blocks:
            # Measured from one of their own values, equal values give sums of exactly 0.
            first, second, weights = x[rows] - x[rows[0]], y[rows] - y[rows[0]], self.drawn(rows)
            total = weights.sum(axis=0).clip(1e-12)
            for place, (left, right) in enumerate([(first, second), (first, first), (second, second)]):
                sums[place] += (left * right) @ weights - (left @ weights) * (right @ weights) / total
        return sums

    def _correlation(self, values: np.ndarray, blocks: Blocks) -> np.ndarray:
        product, own_squares, label_squares = self._products(values, self.label, blocks)
        return ratio(product, np.sqrt((own_squares * label_squares).clip(0))).clip(-1, 1)

    def within(self, blocks: Blocks) -> np.ndarray:
        return self._correlation(self.predicted, blocks)

    @cached_property
    def has_large_folds(self) -> bool:
        return self.people * len(self.repeats) >= FEWEST * len(self.folds)

    @property
    def overall(self) -> np.ndarray:
        """Within test folds, because a fold with high labels is scored by a model that saw low ones."""
        return self.within(list(self.folds.values()) if self.has_large_folds else self.repeats)

    def _mean_absolute(self, errors: np.ndarray) -> np.ndarray:
        return self.over_repeats(lambda rows: self.mean(np.abs(errors), rows))

    def _root_mean_square(self, errors: np.ndarray) -> np.ndarray:
        return self.over_repeats(lambda rows: np.sqrt(self.mean(errors**2, rows)))

    @cached_property
    def mae(self) -> np.ndarray:
        return self._mean_absolute(self.errors)

    @cached_property
    def influence(self) -> np.ndarray:
        pulls = self.weight / self.weight.sum() * (np.abs(self.errors) - self.mae[0])
        unbiased = np.sqrt(self.people / max(self.people - 1, 1))
        return unbiased * np.bincount(self.person, pulls, len(self.resampling.people))

    @property
    def rmse(self) -> np.ndarray:
        return self._root_mean_square(self.errors)

    @property
    def r2(self) -> np.ndarray:
        def explained(rows: np.ndarray) -> np.ndarray:
            label_squares = self._products(self.label, self.label, [rows])[0]
            return 1 - ratio(self.errors[rows] ** 2 @ self.drawn(rows), label_squares)

        return self.over_repeats(explained)

    @property
    def correlation(self) -> np.ndarray:
        return self.over_repeats(lambda rows: self.within([rows]))

    @property
    def bias(self) -> np.ndarray:
        return self.mean(self.errors, self.rows)

    @property
    def calibration_slope(self) -> np.ndarray:
        """Of the label on the prediction. Below 1, predictions are spread too widely."""
        return self.over_repeats(lambda rows: ratio(*self._products(self.predicted, self.label, [rows])[:2]))

    @property
    def coverage(self) -> np.ndarray:
        if "low" not in self.frame:
            return self.undefined
        return self.mean(((self.frame["low"] <= self.label) & (self.label <= self.frame["high"])).to_numpy(), self.rows)

    @property
    def interval_width(self) -> np.ndarray:
        if "low" not in self.frame:
            return self.undefined
        return self.mean((self.frame["high"] - self.frame["low"]).to_numpy(dtype=float), self.rows)

    def _guess(self) -> dict[str, Any]:
        """The errors of giving everyone the mean of the training people, or failing that, of the tested ones."""
        guesses = np.full(len(self.rows), np.average(self.label, weights=self.weight))
        for key, rows in self.folds.items():
            guesses[rows] = self.fits.get(key, {}).get("mean", guesses[rows])
        errors = guesses - self.label
        return {
            "mae": self.interval(self._mean_absolute(errors), "positive"),
            "rmse": self.interval(self._root_mean_square(errors), "positive"),
            "mae_gain": self.interval(self._mean_absolute(errors) - self.mae),
        }

    def details(self) -> dict[str, Any]:
        gap = None
        if "gap" in self.frame:
            gaps = {"before": self.errors, "after": self.frame["gap"].to_numpy(dtype=float)}
            gap = {name: self.interval(self._correlation(gaps[name], self.repeats), "correlation") for name in gaps}
        return {"guess": self._guess(), "gap": gap}
