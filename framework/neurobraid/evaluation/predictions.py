"""One model's held-out predictions, and what the three tasks measure alike.

Each person has a weight of 1 in each repeat, shared among their visits, so neither counts as another person.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import cached_property
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np
import pandas as pd

from neurobraid.evaluation.resampling import (
    RESAMPLES,
    ROUNDING,
    Estimate,
    Resampling,
    Scale,
    average,
    bounds,
    estimate,
    number,
    ratio,
    resampled_variance,
    wilson,
)
from neurobraid.evaluation.significance import two_sided

FEWEST = 5
"""People in each class, or with an event, below which there are no intervals or tests."""

FoldKey = tuple[int, str]
Blocks = Sequence[np.ndarray]
"""Sets of row numbers. People are compared only with others of their own block."""


class Metric(NamedTuple):
    """How a measure is named and read."""

    title: str
    scale: Scale
    higher_is_better: bool | None = True
    headline: bool = False
    in_label_units: bool = False
    margin: float | None = None
    """The least shortfall that is worth a caution: a difference, or in the label's units a share of the value."""


class Predictions(ABC):
    """Each name in ``metrics`` is also an attribute, which holds that measure over the resamples.

    Args:
        frame: ``subject``, ``label``, ``predicted`` and the task's other columns. ``repeat``, ``fold``, ``visit`` and
            ``site`` are used where they are given.
        resampling: That of the whole study. By default the frame is one fixed model's test set.
        fits: For each repeat and fold, the ``headcount`` of its training people, and for survival their ``hazard``.
    """

    metrics: ClassVar[Mapping[str, Metric]]
    main: ClassVar[str]
    """The measure by which models are compared."""
    association: ClassVar[str]
    """The measure that ``within`` gives."""
    chance: ClassVar[float]
    """Its value for random predictions."""
    too_few: ClassVar[str]
    """What is lacking where there are no intervals."""
    by_class: ClassVar[bool] = False

    def __init__(
        self,
        frame: pd.DataFrame,
        resampling: Resampling | None = None,
        fits: Mapping[FoldKey, Mapping[str, Any]] | None = None,
    ) -> None:
        absent = {name: value for name, value in {"repeat": 0, "fold": "", "site": ""}.items() if name not in frame}
        self.frame = frame.assign(**absent).reset_index(drop=True)
        self.resampling = resampling or self.resampling_of(frame)
        self.fits = fits or {}
        self.person = self.resampling.people.get_indexer(frame["subject"])
        repeat = pd.factorize(self.frame["repeat"], sort=True)[0]
        occasion = repeat * len(self.resampling.people) + self.person
        self.weight = 1 / np.bincount(occasion)[occasion]
        self.rows = np.arange(len(frame))
        self.repeats = [np.flatnonzero(repeat == one) for one in np.unique(repeat)]
        self.people = self.count(self.rows)
        self.overlap = self.resampling.overlap(self.people)

    @classmethod
    def resampling_of(
        cls, visits: pd.DataFrame, trained_on: float | None = None, resamples: int = RESAMPLES
    ) -> Resampling:
        """A resampling that suits this task."""
        return Resampling(visits, by_class=cls.by_class, trained_on=trained_on, resamples=resamples)

    @abstractmethod
    def group_sizes(self, rows: np.ndarray) -> list[int]:
        """The counts that limit precision among these rows: the people of each class, with an event, or in all."""

    @abstractmethod
    def within(self, blocks: Blocks) -> np.ndarray:
        """The ``association`` of predictions with labels, comparing only people of one block."""

    @abstractmethod
    def main_of(self, rows: np.ndarray) -> np.ndarray:
        """The ``main`` measure among these rows."""

    @cached_property
    @abstractmethod
    def influence(self) -> np.ndarray:
        """(people,): each one's pull on the ``main`` measure, summed over their visits and repeats.

        For fixed models, the sum of squares is the measure's variance. In small folds the bootstrap overstates that.
        """

    @abstractmethod
    def details(self) -> dict[str, Any]:
        """The task's own keys for one model in ``metrics.json``."""

    @abstractmethod
    def label_columns(self, visits: pd.DataFrame) -> pd.DataFrame:
        """All that the label says, as numbers: class indicators, the number, or the time and the event."""

    def label_values(self, visits: pd.DataFrame) -> pd.Series:
        """The label as one categorical or numeric column, which a prediction should rise with."""
        return visits["label"].astype(float)

    def scored_as(self, visits: pd.DataFrame, scores: np.ndarray, trained_on: float) -> Self:
        """Predictions of the same task from other ``scores``, which have a column for each class, or one."""
        return type(self)(visits.assign(predicted=scores[:, 0]), self.resampling_of(visits, trained_on))

    def headcount(self, visits: pd.DataFrame) -> dict[str, Any]:
        """How many people and visits there are, and what their labels come to."""
        return {"people": int(visits["subject"].nunique()), "visits": len(visits), "classes": {}}

    def study_details(self) -> dict[str, Any]:
        """The task's own keys at the top of ``metrics.json``."""
        return {}

    @property
    def scores(self) -> np.ndarray:
        """(rows, k): what the model says, as numbers."""
        return self.frame[["predicted"]].to_numpy(dtype=float)

    def take(self, rows: np.ndarray) -> Self:
        """The predictions in these rows, with the same resamples."""
        return type(self)(self.frame.iloc[rows], self.resampling, self.fits)

    def pooled(self) -> Self:
        """The same predictions, with the ``main`` measure pooled over folds."""
        pooled = self.take(self.rows)
        pooled.by_fold = False
        return pooled

    def count(self, rows: np.ndarray) -> int:
        """How many people these rows belong to."""
        return len(np.unique(self.person[rows]))

    def drawn(self, rows: np.ndarray) -> np.ndarray:
        """(rows, resample): each row's weight."""
        weights = self.resampling.counts[self.person[rows]]
        weights *= self.weight[rows, None]
        return weights

    def mean(self, values: np.ndarray, rows: np.ndarray) -> np.ndarray:
        """The weighted mean of one value a row, among these rows."""
        people = len(self.resampling.people)
        totals = np.bincount(self.person[rows], self.weight[rows] * values[rows], people)
        weights = np.bincount(self.person[rows], self.weight[rows], people)
        return ratio(totals @ self.resampling.counts, weights @ self.resampling.counts)

    def over_repeats(self, measure: Callable[[np.ndarray], np.ndarray]) -> np.ndarray:
        """The mean of a measure that is taken in each repeat's rows."""
        return average([measure(rows) for rows in self.repeats])

    @property
    def undefined(self) -> np.ndarray:
        """A measure that these data cannot give."""
        return np.full(1 + self.resampling.resamples, np.nan)

    @cached_property
    def folds(self) -> dict[FoldKey, np.ndarray]:
        """The rows of each repeat and fold."""
        return dict(self.frame.groupby(["repeat", "fold"], sort=False).indices)

    @cached_property
    def by_fold(self) -> bool:
        """Whether most visits are in folds that can be ranked alone. If not, each repeat's folds are pooled."""
        ranked = sum(len(rows) for rows in self.folds.values() if self.can_be_ranked(rows))
        return 2 * ranked >= len(self.rows)

    def can_be_ranked(self, rows: np.ndarray) -> bool:
        """Whether these rows hold enough people for an ``association`` of their own."""
        return min(self.group_sizes(rows)) > 1

    @property
    def main_blocks(self) -> Blocks:
        """The blocks over which the ``main`` measure is averaged."""
        return list(self.folds.values()) if self.by_fold else self.repeats

    @cached_property
    def fold_values(self) -> dict[FoldKey, np.ndarray]:
        """The ``main`` measure in each fold."""
        return {key: self.main_of(rows) for key, rows in self.folds.items()}

    @cached_property
    def fold_mean(self) -> np.ndarray:
        """The mean of ``fold_values``."""
        return average(list(self.fold_values.values()))

    @cached_property
    def sizes(self) -> np.ndarray:
        """The ``group_sizes`` of all rows."""
        return np.array(self.group_sizes(self.rows))

    @property
    def enough(self) -> bool:
        """Whether there are enough people for intervals and tests."""
        return bool(self.sizes.min() >= FEWEST)

    @cached_property
    def degrees(self) -> float:
        """Welch and Satterthwaite's degrees of freedom, for groups of equal spread.

        The overlap of training sets divides them as it multiplies the variance: it leaves fewer independent people.
        """
        sizes = self.sizes.clip(2)
        return float(np.sum(1 / sizes) ** 2 / np.sum(1 / (sizes**2 * (sizes - 1)))) / self.overlap

    def error(self, values: np.ndarray) -> np.ndarray:
        """The standard error of a measure, allowing for the overlap of training sets. NaN with too few people."""
        if not (self.enough and self.resampling.resamples):
            return np.full(values.shape[:-1], np.nan)
        unbiased = self.sizes.min() / (self.sizes.min() - 1)
        return np.sqrt(self.overlap * unbiased * resampled_variance(values))

    def influence_error(self, influence: np.ndarray) -> float:
        """As ``error``, from each person's ``influence``, or from the difference of two models'."""
        if not self.enough:
            return np.nan
        error = float(np.sqrt(self.overlap * np.sum(influence**2)))
        return error if error > ROUNDING * getattr(self, self.main)[0] else 0.0

    def interval(self, values: np.ndarray, scale: Scale = "plain", among: float | None = None) -> Estimate:
        """A measure with its interval.

        A share of 0 or 1 is the same in every resample. Its interval is that of a share ``among`` this many people.
        """
        value, error = float(values[0]), self.error(values)
        if scale == "share" and np.isfinite(error) and round(value, 9) in (0, 1):
            return estimate(round(value), *wilson(round(value), (among or self.sizes.min()) / self.overlap))
        return estimate(value, *bounds(value, error, scale, self.degrees))

    def measure(self, name: str) -> Estimate:
        """One of the ``metrics``, with its interval."""
        values, scale = getattr(self, name), self.metrics[name].scale
        is_main = name == self.main or (name == f"pooled_{self.main}" and not self.by_fold)
        if is_main and self.influence_error(self.influence) > 0:
            ends = bounds(values[0], self.influence_error(self.influence), scale, self.degrees)
            return estimate(values[0], *ends)
        return self.interval(values, scale, self.people_behind(name))

    def people_behind(self, name: str) -> float:
        """The people that a measure rests on where it is a share of 0 or 1."""
        return self.sizes.min()

    def measures(self, names: Iterable[str] | None = None) -> dict[str, Estimate]:
        """These ``metrics``, or all of them."""
        return {name: self.measure(name) for name in names or self.metrics}

    def p_of(self, value: float, error: float) -> float | None:
        """The two-sided p-value of an ``association`` against chance. Where all people agree, it is a sign test's."""
        if not np.isfinite(value + error):
            return None
        if error == 0:
            error = float(np.sqrt(self.overlap / self.sizes.min())) * (1 - self.chance)
        return two_sided((value - self.chance) / error, self.degrees)

    @property
    def overall(self) -> np.ndarray:
        """The ``association`` as the headline takes it."""
        return getattr(self, self.association)

    def chance_p(self) -> float | None:
        """How often random predictions would be this far from chance."""
        return self.p_of(self.overall[0], float(self.error(self.overall)))

    @cached_property
    def within_sites(self) -> np.ndarray | None:
        """The ``association`` among people of one site, which a site's signature cannot raise. None for one site.

        People are compared within a test fold too, unless the site has so few that this would leave hardly a pair.
        Pooling a small site's folds errs towards chance.
        """
        if self.resampling.visits.get("site", self.frame["site"]).nunique() < 2:
            return None
        blocks, folds = [], self.frame["fold"].to_numpy()
        for rows in self.frame.groupby(["repeat", "site"]).indices.values():
            names = np.unique(folds[rows])
            if self.has_large_folds and self.count(rows) >= FEWEST * len(names):
                blocks += [rows[folds[rows] == name] for name in names]
            else:
                blocks.append(rows)
        return self.within(blocks)

    @property
    def has_large_folds(self) -> bool:
        """Whether most folds are large enough for an ``association`` of their own."""
        return self.by_fold

    def comparison_details(self, comparison: Mapping[str, Any], error: float) -> dict[str, Any]:
        """The task's own keys for one comparison in ``metrics.json``."""
        return {}

    def summary(self) -> dict[str, Any]:
        """All of one model's numbers, in JSON's types."""
        folds = [
            {"repeat": int(repeat), "fold": str(fold), "people": self.count(rows)}
            | {self.main: number(self.fold_values[repeat, fold][0])}
            for (repeat, fold), rows in self.folds.items()
        ]
        within_sites = None
        if self.within_sites is not None:
            scale = self.metrics[self.association].scale
            p = self.p_of(self.within_sites[0], float(self.error(self.within_sites)))
            within_sites = self.interval(self.within_sites, scale) | {"p": p}
        return {
            "people": self.people,
            "folds": folds,
            **self.measures(),
            "chance_p": self.chance_p(),
            "within_sites": within_sites,
            **self.details(),
        }
