"""What a run hands to the quality page and the scoring page."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    import numpy as np
    import pandas as pd

    from neurobraid.contracts import Shape
    from neurobraid.imaging.labels import Labels
    from neurobraid.quality import Record
    from neurobraid.results.result import Result


@dataclass(frozen=True)
class Scan:
    """One visit's view, and what was found while it was read."""

    subject: str
    visit: str
    """Empty where the cohort names no visits."""
    view: str
    record: Record
    failure: str | None = None
    """Why it could not be read, if so."""


@dataclass(frozen=True)
class Case:
    """Why one visit got its score.

    The score is the calibrated log-odds of the positive class, the predicted number, or the log hazard. Among three or
    more classes, it is the log of the predicted one's probability over the geometric mean of the others'.
    """

    score: float
    reference: float
    """The score of the average training visit."""
    contributions: Mapping[str, np.ndarray]
    """For each view that the visit has, in the view's shape. Both cells of an edge hold that edge's contribution."""
    values: Mapping[str, np.ndarray] = field(default_factory=dict)
    """Vectors and images as they were read, before scaling. NaN marks a value that was imputed."""
    cells: Mapping[str, str] = field(default_factory=dict)
    """The visit's own cell in each column of a table view, by which a category is named."""


@dataclass(frozen=True)
class Scoring:
    """One run of a trained bundle on N new visits."""

    predictions: pd.DataFrame
    """As ``predictions.csv``."""
    task: str
    classes: tuple[str, ...]
    """Empty unless the task is classification. Of two, the positive one is last."""
    label: str
    """The name of the column that is predicted."""
    model: str
    trained_on: int
    """People."""
    views: Mapping[str, Shape]
    flags: Sequence[Sequence[str]]
    """For each visit, sentences on what is odd about it."""
    seen: Sequence[bool]
    """For each visit, whether the bundle was trained on it."""
    scans: Sequence[Sequence[Scan]]
    explain: Callable[[int], Case]
    """From a row number to its explanation. It is called only for the visits that are shown in full."""
    notices: Sequence[str] = ()
    """Sentences about the bundle itself, such as that a reader has been corrected since it was trained."""
    shares: Sequence[float] = ()
    """Each class's share of the training people."""
    threshold: float | None = None
    """With two classes, the probability above which the positive one is predicted."""
    ranges: Mapping[str, tuple[np.ndarray, np.ndarray]] = field(default_factory=dict)
    """For each vector view, the (F,) lower and upper ends of the central 95% of the training values."""
    atlases: Mapping[str, Labels] = field(default_factory=dict)
    """The regions of each view for which they are known."""
    internal: Mapping[str, Any] | None = None
    """The ``metrics.json`` of the study that trained the bundle, if it was cross-validated."""
    validation: Result | None = None
    """The labelled visits that the bundle has not seen, as a study with one test set."""
    survival: tuple[np.ndarray, np.ndarray] | None = None
    """Times (T,), and each visit's probability (N, T) of being free of the event at each."""
    typical_survival: np.ndarray | None = None
    """(T,): the same for the average training visit."""
