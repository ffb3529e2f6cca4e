"""The measures and curves of predicted risks, with right censoring.

SciPy gives the Kaplan-Meier estimates and the log-rank test. The concordances and the Brier score are written out
here, because the survival libraries can neither weigh a person's visits nor take all resamples at once. They equal
scikit-survival's, ties included.
"""

import warnings
from collections.abc import Iterator, Mapping
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from scipy import stats

from neurobraid.evaluation.predictions import FEWEST, Blocks, FoldKey, Metric, Predictions
from neurobraid.evaluation.resampling import Resampling, average, number, outranked, ratio
from neurobraid.evaluation.significance import two_sided

EVENT_QUANTILES = (0.1, 0.25, 0.5, 0.75, 0.9)
"""The time-dependent AUC is taken at these quantiles of the event times. The first and last bound the horizon."""
CURVE_POINTS = 100
EVENTS_AT_ONCE = 256
EVENTS_FOR_THREE_GROUPS = 30


def kaplan_meier(times: np.ndarray, events: np.ndarray) -> Any:
    """SciPy's estimate of the survival function, for times (N,) and whether each (N,) is that of an event.

    >>> kaplan_meier(np.array([1.0, 2.0, 3.0]), np.array([True, False, True])).evaluate([1.5, 3]).round(2)
    array([0.67, 0.  ])
    """
    return stats.ecdf(stats.CensoredData.right_censored(times, ~events)).sf


def _times_and_events(visits: pd.DataFrame) -> tuple[np.ndarray, np.ndarray]:
    return visits["label"].to_numpy(dtype=float), visits["event"].to_numpy(dtype=float) > 0


def _median_time(times: np.ndarray, events: np.ndarray) -> float | None:
    curve = kaplan_meier(times, events)
    passed = curve.quantiles[curve.probabilities <= 0.5 + 1e-12]
    return float(passed[0]) if len(passed) else None


class SurvivalPredictions(Predictions):
    """``label`` is a time, ``event`` is 1 where the event was seen then, and ``predicted`` is a log relative hazard.

    The Brier score needs each fold's ``hazard`` in ``fits``: times, and the baseline's cumulative hazard at each.

    >>> frame = pd.DataFrame({"subject": [1, 2, 3], "label": [5, 8, 9], "event": [1, 0, 1], "predicted": [1, 2, 0]})
    >>> SurvivalPredictions(frame).measure("c_index")["value"]
    0.5
    """

    metrics = {
        "c_index": Metric("Harrell's C", "share", headline=True, margin=0.05),
        "pooled_c_index": Metric("Pooled C", "share"),
        "uno_c": Metric("Uno's C", "share", headline=True),
        "mean_auc": Metric("Mean time-dependent AUC", "share", headline=True),
        "integrated_brier": Metric("Integrated Brier score", "positive", higher_is_better=False, headline=True),
    }
    main = association = "c_index"
    chance = 0.5
    too_few = f"fewer than {FEWEST} people with an event"

    def __init__(
        self,
        frame: pd.DataFrame,
        resampling: Resampling | None = None,
        fits: Mapping[FoldKey, Mapping[str, Any]] | None = None,
    ) -> None:
        super().__init__(frame, resampling, fits)
        self.label, self.event = _times_and_events(frame)
        self.predicted = frame["predicted"].to_numpy(dtype=float)
        self._times_seen, time_ranks = np.unique(self.label, return_inverse=True)
        self._order = 2 * time_ranks + ~self.event
        """Ranks in time. Someone who was censored at the time of an event outlived it."""

    def group_sizes(self, rows: np.ndarray) -> list[int]:
        return [self.count(rows[self.event[rows]])]

    def label_columns(self, visits: pd.DataFrame) -> pd.DataFrame:
        return visits[["label", "event"]].astype(float)

    def label_values(self, visits: pd.DataFrame) -> pd.Series:
        """Log-rank scores: high for an early event, and low for a long follow-up without one."""
        times, events = _times_and_events(visits)
        distinct, place, counts = np.unique(times, return_inverse=True, return_counts=True)
        at_risk = counts[::-1].cumsum()[::-1]
        hazard = np.cumsum(np.bincount(place, events, len(distinct)) / at_risk)
        return pd.Series(events - hazard[place], index=visits.index)

    def headcount(self, visits: pd.DataFrame) -> dict[str, Any]:
        """Each person counts at their first visit."""
        times, events = _times_and_events(visits.drop_duplicates("subject"))
        return super().headcount(visits) | {"events": int(events.sum()), "median_time": _median_time(times, events)}

    def _comparisons(self, rows: np.ndarray) -> Iterator[tuple[np.ndarray, slice, np.ndarray, np.ndarray]]:
        """For rows in order of time, a few events at once: their places, and the places from the first of them on.

        Then two (events, later) matrices: whether the later person outlived the event, and so can be compared with it,
        and whether that pair is ranked rightly. A tie in risk counts half.
        """
        order, risks, events = self._order[rows], self.predicted[rows], np.flatnonzero(self.event[rows])
        for start in range(0, len(events), EVENTS_AT_ONCE):
            some, later = events[start : start + EVENTS_AT_ONCE], slice(events[start], None)
            outlived = order[later] > order[some, None]
            yield some, later, outlived, outlived * (np.sign(risks[some, None] - risks[later]) + 1) / 2

    def _pairs(self, rows: np.ndarray, emphasis: np.ndarray | None = None) -> np.ndarray:
        """(2, resample): the weight of the pairs that are ranked rightly, and of all that can be compared.

        ``emphasis`` is a further weight for each event.
        """
        rows = rows[np.argsort(self._order[rows])]
        order, weights = self._order[rows], self.drawn(rows)
        from_here = np.r_[weights[::-1].cumsum(axis=0)[::-1], np.zeros((1, weights.shape[1]))]
        sums = np.zeros((2, weights.shape[1]))
        for some, later, _, right in self._comparisons(rows):
            own = weights[some] if emphasis is None else weights[some] * emphasis[rows[some], None]
            sums[0] += np.einsum("nb,nb->b", own, right @ weights[later])
            sums[1] += np.einsum("nb,nb->b", own, from_here[np.searchsorted(order, order[some], side="right")])
        return sums

    @cached_property
    def influence(self) -> np.ndarray:
        """The infinitesimal jackknife: how far a person's own pairs lie from their block's concordance."""
        pull, ranked = np.zeros(len(self.resampling.people)), 0
        for rows in self.main_blocks:
            rows = rows[np.argsort(self._order[rows])]
            weights, sums = self.weight[rows], np.zeros((2, len(rows)))
            for some, later, *matrices in self._comparisons(rows):
                for total, matrix in zip(sums, matrices, strict=True):
                    total[some] += matrix @ weights[later]
                    total[later] += weights[some] @ matrix
            pairs, right = sums * weights
            if pairs.any():
                unbiased = np.sqrt(self.count(rows) / max(self.count(rows) - 1, 1))
                deviations = right - pairs * right.sum() / pairs.sum()
                np.add.at(pull, self.person[rows], unbiased * deviations / (pairs.sum() / 2))
                ranked += 1
        return pull / max(ranked, 1)

    def chance_p(self) -> float | None:
        return self.p_of(self.c_index[0], self.influence_error(self.influence))

    def main_of(self, rows: np.ndarray) -> np.ndarray:
        return ratio(*self._pairs(rows))

    def within(self, blocks: Blocks) -> np.ndarray:
        """A block's pairs are weighted by one over its people, as in van Elteren's stratified rank test."""
        return ratio(*np.sum([self._pairs(rows) / (self.count(rows) + 1) for rows in blocks], axis=0))

    @cached_property
    def pooled_c_index(self) -> np.ndarray:
        return self.over_repeats(self.main_of)

    @property
    def c_index(self) -> np.ndarray:
        return self.fold_mean if self.by_fold else self.pooled_c_index

    @cached_property
    def times(self) -> np.ndarray:
        """Where the time-dependent AUC is taken. They are the whole study's, and before the end of its follow-up."""
        times, events = _times_and_events(self.resampling.visits)
        seen = times[events & (times < times.max())]
        return np.unique(np.quantile(seen, EVENT_QUANTILES, method="lower")) if len(seen) else np.empty(0)

    @cached_property
    def _still_followed(self) -> Any:
        return kaplan_meier(self._order, ~self.event)

    def _censoring_weights(self, times: np.ndarray) -> np.ndarray:
        """One over the chance of not being censored by each time, or 0 where that chance is 0."""
        last_rank = np.searchsorted(self._times_seen, times, side="right") - 1
        return np.nan_to_num(ratio(1, self._still_followed.evaluate(2 * last_rank + 1)))

    @property
    def uno_c(self) -> np.ndarray:
        """Uno et al. (2011), for the events before the end of the horizon."""
        emphasis = self._censoring_weights(self.label) ** 2 * (self.label < self.times.max(initial=0))
        return self.over_repeats(lambda rows: ratio(*self._pairs(rows, emphasis)))

    def _auc_at(self, time: float, rows: np.ndarray) -> np.ndarray:
        cases, controls = rows[self.event[rows] & (self.label[rows] <= time)], rows[self.label[rows] > time]
        weights, rivals = self.drawn(cases) * self._censoring_weights(self.label[cases])[:, None], self.drawn(controls)
        below = outranked(self.predicted[cases], self.predicted[controls], rivals)
        return ratio(np.einsum("nb,nb->b", weights, below), weights.sum(axis=0) * rivals.sum(axis=0))

    @cached_property
    def time_aucs(self) -> list[np.ndarray]:
        """At each of the ``times``: how well those who had the event by then are told from those who had not."""
        return [average([self._auc_at(time, rows) for rows in self.repeats]) for time in self.times]

    @property
    def mean_auc(self) -> np.ndarray:
        """The mean of ``time_aucs``, each weighted by the fall in survival since the time before it."""
        if not self.time_aucs:
            return self.undefined
        falls = -np.diff(kaplan_meier(self.label, self.event).evaluate(self.times), prepend=1)
        return ratio(falls @ np.nan_to_num(self.time_aucs), falls @ np.isfinite(self.time_aucs))

    def _survival(self, times: np.ndarray) -> np.ndarray | None:
        """(rows, times): each visit's predicted curve. None without the hazards."""
        curves = np.empty((len(self.rows), len(times)))
        for key, rows in self.folds.items():
            hazard = self.fits.get(key, {}).get("hazard")
            if hazard is None:
                return None
            curves[rows] = np.exp(-np.outer(np.exp(self.predicted[rows].clip(max=50)), np.interp(times, *hazard)))
        return curves

    @cached_property
    def _horizon(self) -> np.ndarray:
        return np.linspace(self.times[0], self.times[-1], CURVE_POINTS) if len(self.times) > 1 else np.empty(0)

    def _squared_errors(self, curves: np.ndarray) -> np.ndarray:
        """(rows, horizon): the terms of the Brier score (Graf et al. 1999)."""
        outlived = self.label[:, None] > self._horizon
        after_event = curves**2 * (self.event * self._censoring_weights(self.label))[:, None]
        return np.where(outlived, (1 - curves) ** 2 * self._censoring_weights(self._horizon), after_event)

    def _integrated(self, curves: np.ndarray | None) -> np.ndarray:
        if curves is None or not len(self._horizon):
            return self.undefined
        return self.mean(np.trapezoid(self._squared_errors(curves), self._horizon) / np.ptp(self._horizon), self.rows)

    @property
    def _one_curve_for_all(self) -> np.ndarray:
        return kaplan_meier(self.label, self.event).evaluate(self._horizon)[None]

    @property
    def integrated_brier(self) -> np.ndarray:
        return self._integrated(self._survival(self._horizon))

    def brier_curve(self) -> tuple[np.ndarray, np.ndarray | None, np.ndarray]:
        """Times, and the Brier score at each: the model's (None without hazards), and that of Kaplan and Meier."""

        def scores(curves: np.ndarray) -> np.ndarray:
            return np.average(self._squared_errors(curves), axis=0, weights=self.weight)

        curves = self._survival(self._horizon)
        return self._horizon, None if curves is None else scores(curves), scores(self._one_curve_for_all)

    def details(self) -> dict[str, Any]:
        by_time = zip(self.times.tolist(), self.time_aucs, strict=True)
        return {
            "mean_fold_c_index": number(self.fold_mean[0]),
            "time_auc": [{"time": time} | self.interval(values, "share") for time, values in by_time],
            "horizon": self._horizon[[0, -1]].tolist() if len(self._horizon) else None,
            "reference_brier": self.interval(self._integrated(self._one_curve_for_all), "positive"),
        }

    def study_details(self) -> dict[str, Any]:
        """Kaplan-Meier curves by thirds of risk, or by halves with few events, at first visits in the first repeat."""
        rows = self.repeats[0][~self.frame["subject"].iloc[self.repeats[0]].duplicated().to_numpy()]
        names = ["Low risk", "Medium risk", "High risk"]
        if self.event[rows].sum() < EVENTS_FOR_THREE_GROUPS:
            del names[1]
        cuts = np.quantile(self.predicted[rows], np.arange(1, len(names)) / len(names))
        group = np.searchsorted(cuts, self.predicted[rows])
        members = {names[number]: rows[group == number] for number in np.unique(group)}
        p = None
        if len(members) > 1 and self.enough:
            ends = [rows[group == group.min()], rows[group == group.max()]]
            samples = (stats.CensoredData.right_censored(self.label[end], ~self.event[end]) for end in ends)
            with np.errstate(invalid="ignore", divide="ignore"):
                p = number(two_sided(stats.logrank(*samples).statistic / np.sqrt(self.overlap)))
        return {"risk_groups": {"p": p, "groups": [self._risk_group(name, members[name]) for name in members]}}

    def _risk_group(self, name: str, rows: np.ndarray) -> dict[str, Any]:
        times = np.union1d(0, self.label[rows])
        if len(times) > 3 * CURVE_POINTS:
            times = np.linspace(0, times[-1], 3 * CURVE_POINTS)
        curve, predicted = kaplan_meier(self.label[rows], self.event[rows]), self._survival(times)
        with warnings.catch_warnings(action="ignore", category=RuntimeWarning):
            band = curve.confidence_interval(method="log-log")  # It is undefined where survival is 0 or 1.
        survival = curve.evaluate(times)
        ends = np.array([band.low.evaluate(times), band.high.evaluate(times)])
        low, high = np.where(np.isnan(ends), survival, ends)
        return {
            "name": name,
            "people": len(rows),
            "events": int(self.event[rows].sum()),
            "median_time": _median_time(self.label[rows], self.event[rows]),
            "times": times.tolist(),
            "survival": survival.tolist(),
            "low": low.tolist(),
            "high": high.tolist(),
            "predicted": None if predicted is None else predicted[rows].mean(axis=0).tolist(),
            "at_risk": (self.label[rows, None] >= times).sum(axis=0).tolist(),
        }
