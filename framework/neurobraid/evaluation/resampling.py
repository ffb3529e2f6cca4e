"""The bootstrap of people, and intervals from it.

A measure is computed for all resamples at once, as a vector. Its first entry is the estimate itself, and an entry is
NaN where the measure is undefined.
"""

from collections.abc import Sequence
from typing import Any, Literal

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from scipy import stats

RESAMPLES = 1000
FEWEST_RESAMPLES = 200
CELLS = 5_000_000
"""Visits times resamples. A cohort that would need more gets fewer resamples."""
ROUNDING = 1e-10
"""A standard error below this share of its value is rounding error."""

Estimate = dict[str, Any]
"""``value``, and the ``low`` and ``high`` ends of its 95% interval. Each is None where it is undefined."""
Scale = Literal["plain", "share", "positive", "correlation", "below_one"]
"""A measure's range, which its interval must keep to."""


class Resampling:
    """How often each person is drawn in each resample. Models that share one are compared in pairs.

    Args:
        visits: The tested visits, with ``subject`` and ``label``.
        by_class: Draw people within classes, so that each resample has the cohort's mix.
        trained_on: The mean number of people in a training fold. None where one fixed model is judged.
        resamples: At most this many are drawn, always from the same seed.
    """

    def __init__(
        self, visits: pd.DataFrame, *, by_class: bool, trained_on: float | None = None, resamples: int = RESAMPLES
    ) -> None:
        self.visits, self.trained_on = visits, trained_on
        strata = visits["label"].to_numpy() if by_class else np.zeros(len(visits))
        person, self.people = pd.factorize(visits["subject"], sort=True)
        label, labels = pd.factorize(strata, sort=True)
        memberships = np.zeros((len(self.people), len(labels)), dtype=bool)
        memberships[person, label] = True
        self.resamples = min(resamples, max(FEWEST_RESAMPLES, CELLS // len(visits)))
        self.counts = np.ones((len(self.people), 1 + self.resamples))
        stratum_of = np.unique(memberships, axis=0, return_inverse=True)[1].ravel()
        generator = np.random.default_rng(0)
        for stratum in np.unique(stratum_of):
            members = np.flatnonzero(stratum_of == stratum)
            size = len(members)
            cells = generator.integers(size, size=(self.resamples, size)) + size * np.arange(self.resamples)[:, None]
            self.counts[members, 1:] = np.bincount(cells.ravel(), minlength=cells.size).reshape(cells.shape).T

    def overlap(self, tested: int) -> float:
        """The factor on the variance of a measure over this many people: 1 + tested / trained.

        Resampling predictions holds the fitted models fixed. But the people tested in one fold train the others'
        models, so a chance likeness of two people counts twice. This is Nadeau and Bengio's (2003) correction, applied
        to the variance over people in place of that over a few folds. It is 2.25 for five folds.
        """
        return 1.0 if self.trained_on is None else 1 + tested / self.trained_on


def number(value: Any) -> float | None:
    """A float for JSON, or None for NaN and infinity."""
    return float(value) if np.isfinite(value) else None


def ratio(above: ArrayLike, below: ArrayLike) -> np.ndarray:
    """``above / below``, and NaN where ``below`` is not positive."""
    undefined = np.full(np.broadcast(above, below).shape, np.nan)
    return np.divide(above, below, out=undefined, where=np.greater(below, 0))


def average(values: Sequence[np.ndarray] | np.ndarray) -> np.ndarray:
    """The mean over the first axis of what is defined."""
    return ratio(np.nansum(values, axis=0), np.isfinite(values).sum(axis=0))


def outranked(scores: np.ndarray, rivals: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """For each score, the weight of its rivals that lie below it. A tie counts half.

    >>> outranked(np.array([1.0, 3.0]), np.array([0.0, 1.0, 2.0]), np.ones(3))
    array([1.5, 3. ])
    """
    order = np.argsort(rivals)
    below = np.zeros((len(rivals) + 1, *weights.shape[1:]))
    np.cumsum(weights[order], axis=0, out=below[1:])
    left, right = (np.searchsorted(rivals[order], scores, side=side) for side in ("left", "right"))
    total = below[left]
    total += below[right]
    total /= 2
    return total


def resampled_variance(values: np.ndarray) -> np.ndarray:
    """The variance over the last axis's resamples, or 0 where they differ only by rounding."""
    draws = np.moveaxis(values[..., 1:], -1, 0)
    variance = average((draws - average(draws)) ** 2)
    return np.where(variance < (ROUNDING * values[..., 0]) ** 2, 0, variance)


def bounds(value: ArrayLike, error: ArrayLike, scale: Scale, degrees: float) -> tuple[np.ndarray, np.ndarray]:
    """The ends of a 95% interval, from a standard error with these degrees of freedom. NaN where the error is 0.

    A share gets Wilson's interval at the number of people that would give it this error. Other bounded measures get a
    symmetric interval on the log or Fisher's scale.
    """
    value, error = np.asarray(value, dtype=float), np.where(np.greater(error, 0), error, np.nan)
    if scale == "share":
        return wilson(value, ratio(value * (1 - value), error**2), degrees)
    reach = stats.t.ppf(0.975, degrees) * error
    if scale == "positive":
        factor = np.exp(ratio(reach, value).clip(max=30))
        return value / factor, value * factor
    if scale == "below_one":
        low, high = bounds(1 - value, error, "positive", degrees)
        return 1 - high, 1 - low
    if scale == "correlation":
        centre, reach = np.arctanh(value.clip(-1 + 1e-12, 1 - 1e-12)), ratio(reach, 1 - value**2)
        return np.tanh(centre - reach), np.tanh(centre + reach)
    return value - reach, value + reach


def wilson(share: ArrayLike, people: ArrayLike, degrees: float = np.inf) -> tuple[np.ndarray, np.ndarray]:
    """Wilson's 95% interval for a share of this many people.

    >>> np.round(wilson(1.0, 20), 3)
    array([0.839, 1.   ])
    """
    share, pull = np.clip(share, 0, 1), ratio(stats.t.ppf(0.975, degrees) ** 2, people)
    centre = (share + pull / 2) / (1 + pull)
    reach = np.sqrt(pull * share * (1 - share) + pull**2 / 4) / (1 + pull)
    return (centre - reach).clip(0, share), (centre + reach).clip(share, 1)


def estimate(value: float, low: Any = np.nan, high: Any = np.nan) -> Estimate:
    """A value and its interval in JSON's types."""
    return {"value": number(value), "low": number(low), "high": number(high)}
