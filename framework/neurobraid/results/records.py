"""What a result says of each model, and of each fold."""

from dataclasses import dataclass, field
from typing import Literal

import numpy as np

EXPLAINED_VISITS = 500
"""Of a larger test fold, a random sample of this size is explained."""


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
