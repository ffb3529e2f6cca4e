"""What a finished run hands to the pages. Every figure of merit comes from the predictions alone."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal

import numpy as np
import pandas as pd

from neurobraid.quality import Record


@dataclass(frozen=True)
class Row:
    """One value of ``model`` in the predictions."""

    name: str
    role: Literal["model", "baseline", "ablation", "addition"]
    """An ablation is a part or a variant of the study's own model. An addition is that model plus the covariates."""
    description: str
    scored_on: tuple[str, ...]
    """The views, or ``("covariates",)``, that it reads at test time."""
    needs_more: bool
    """Whether it reads something at test time that the study's own model does not."""
    title: str = ""
    """Its name in prose, where that differs."""
    methods: str = ""
    """What it did in this run, in prose."""


@dataclass(frozen=True)
class Scan:
    """One visit's view, for the quality page."""

    subject: str
    visit: str
    view: str
    record: Record
    failure: str | None = None
    """Why it could not be read, if so."""


@dataclass
class Insight:
    """What the study's own model did on one test fold."""

    repeat: int
    fold: str
    effects: dict[str, np.ndarray] = field(default_factory=dict)
    """For each scored view, in its shape: the mean size of each value's contribution to the log-odds."""
    directions: dict[str, np.ndarray] = field(default_factory=dict)
    """Likewise: the mean slope of the last class's log-odds, so positive means that a higher value speaks for it."""
    facts: dict[str, float] = field(default_factory=dict)
    weights: dict[str, dict[str, np.ndarray]] = field(default_factory=dict)
    distributions: dict[str, np.ndarray] = field(default_factory=dict)
    members: dict[str, dict[str, float]] = field(default_factory=dict)
    """These four as in ``Panels``. The facts include ``threshold`` for two classes, and ``epochs``."""
    embeddings: dict[str, tuple[np.ndarray, np.ndarray]] = field(default_factory=dict)
    """For each view: (n, D) for the test visits that have it, and their (n,) class numbers."""


@dataclass(frozen=True)
class Driver:
    """One input's contribution to a visit's log-odds for its predicted class."""

    view: str
    name: str
    contribution: float


@dataclass(frozen=True)
class Case:
    """One scored visit. It matches the row of the predictions at the same position."""

    drivers: Sequence[Driver]
    """The largest few, largest first: features, regions, edges, or an image as a whole."""
    saliency: Mapping[str, tuple[np.ndarray, np.ndarray]]
    """For each image view: the picture (H, W) from 0 to 1, and each pixel's contribution (H, W)."""
    unusual: Sequence[str]
    """Sentences on how the input is unlike the training data."""
    seen: bool
    """Whether the bundle was trained on this very scan. Such a visit is left out of an external validation."""
    scans: Sequence[Scan]


@dataclass(frozen=True)
class Scoring:
    """One run of a trained bundle on new visits."""

    predictions: pd.DataFrame
    """``subject, [visit,] [label,] predicted, p_<class>...``. A label may be "" for some visits."""
    cases: Sequence[Case]
    sites: Sequence[str]
    """For each visit; "" where there is none."""
    classes: tuple[str, ...]
    model: str
    thresholds: Sequence[float]
    """For each class, its share of the training people. The predicted class has the highest p / threshold."""
    trained_on: int
    """People."""


def __getattr__(name: str) -> Any:
    if name != "Findings":
        raise AttributeError(name)
    from neurobraid.results.result import Result

    return Result
