"""What the three tasks have in common."""

from __future__ import annotations

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from typing import Any, ClassVar, Self

import numpy as np
import torch
from torch import Tensor, nn

from neurobraid.errors import InputError
from neurobraid.evaluation.predictions import Predictions

Where = Callable[[int, str], str]
"""Names a cell for an error message, given its row and its role: "label" or "event"."""


class Outcome(ABC):
    """What a study predicts.

    Throughout, ``logits`` are a network's outputs (N, size), ``weights`` are (N,), and ``labels`` are class numbers
    (N,), numbers (N,), or times beside events (N, 2).
    """

    name: ClassVar[str]
    """The value of the key ``task``."""
    evaluation: ClassVar[type[Predictions]]
    """Gives the measures and curves of its predictions."""
    score_name: ClassVar[str]
    """What ``score`` measures."""
    options: ClassVar[tuple[str, ...]] = ()
    """The config keys that this task alone takes."""
    roles: ClassVar[tuple[str, ...]] = ("label",)
    """The config keys that name its columns."""

    @property
    def size(self) -> int:
        """The width of the logits."""
        return 1

    @classmethod
    def read(cls, cells: Mapping[str, Sequence[str]], where: Where, options: Mapping[str, Any]) -> Self:
        """The outcome of a training table, from the ``cells`` of each role and the config's ``options``."""
        return cls(**options)

    @abstractmethod
    def encode(self, cells: Mapping[str, Sequence[str]], where: Where) -> Tensor:
        """The labels of cells that are all filled. Raises InputError, with a line for each that is wrong."""

    @abstractmethod
    def decode(self, labels: Tensor) -> dict[str, np.ndarray]:
        """The labels as columns of ``predictions.csv``, by role."""

    @abstractmethod
    def losses(self, logits: Tensor, labels: Tensor, weights: Tensor) -> Tensor:
        """(N,): each visit's negative log-likelihood, before its own weight."""

    def loss(self, logits: Tensor, labels: Tensor, weights: Tensor) -> Tensor:
        """The weighted mean of ``losses``."""
        weights = weights.to(logits.dtype)
        return self.losses(logits, labels, weights) @ weights / weights.sum().clamp_min(1e-12)

    @abstractmethod
    def targets(self, labels: Tensor, weights: Tensor) -> tuple[Tensor, Tensor]:
        """For least squares: float64 targets (N, size) with a weighted mean of 0, and weights (N,) with mean 1."""

    @abstractmethod
    def strata(self, labels: Tensor) -> Tensor:
        """(N,) small whole numbers. Splits deal out people stratum by stratum."""

    @abstractmethod
    def headcount(self, labels: Tensor) -> dict[str, int]:
        """The sizes of the groups that every fold needs some of, given one label for each person."""

    @abstractmethod
    def score(self, logits: Tensor, labels: Tensor) -> float:
        """The headline measure, where higher is better. NaN if it is undefined."""

    @abstractmethod
    def calibration(self) -> Calibration:
        """A new, unfitted one."""

    def contrasts(self) -> Tensor:
        """(K, size): each row turns logits into one quantity to explain. The last speaks for disease."""
        return torch.ones(1, 1)


class Calibration(nn.Module):
    """From a network's logits to predictions. It is fitted on held-out logits from inside the training fold."""

    scale: Tensor
    """(1,): how much the explained quantity (log-odds, the number, or the log hazard) moves with a logit."""

    def __init__(self) -> None:
        super().__init__()
        self.register_buffer("scale", torch.ones(1, dtype=torch.float64))

    def standardise(self, labels: Tensor, weights: Tensor) -> Tensor:
        """The training fold's labels as a model sees them. Call it before ``fit``."""
        return labels

    def fit(self, rows: Tensor, logits: Tensor, labels: Tensor, weights: Tensor) -> None:
        """``logits`` are held out, for these ``rows`` of the fold's own ``labels`` and ``weights``."""
        raise NotImplementedError

    def adapt(self, logits: Tensor, labels: Tensor, weights: Tensor) -> None:
        """Move the calibration to a new site, from a few of its labelled visits."""
        raise NotImplementedError

    def columns(self, logits: Tensor, labels: Tensor | None = None) -> dict[str, np.ndarray]:
        """``predicted`` and the other columns of ``predictions.csv``."""
        raise NotImplementedError

    def explained(self, logits: Tensor) -> Tensor:
        """(N,): for each visit, the row of ``Outcome.contrasts`` that explains its prediction."""
        return torch.zeros(len(logits), dtype=torch.long)

    def baseline_hazard(self) -> tuple[Tensor, Tensor] | None:
        """Times and the cumulative hazard at each, where the prediction is a curve."""
        return None

    def facts(self) -> dict[str, float]:
        """What was chosen, for the report."""
        return {}


def numbers_in(cells: Sequence[str], role: str, where: Where, remedy: str) -> Tensor:
    """(N,) in float64. Raises InputError for each cell that holds no finite number."""
    values, lines = [], []
    for row, cell in enumerate(cells):
        try:
            values.append(float(cell))
        except ValueError:
            values.append(math.nan)
        if not math.isfinite(values[-1]):
            lines.append(f'{where(row, role)}: "{cell[:40]}" is no number. {remedy}')
    if lines:
        raise InputError(*(lines[:1] if 2 * len(lines) > len(cells) else lines))
    return torch.tensor(values, dtype=torch.float64)


def quantile_groups(values: Tensor, groups: int) -> Tensor:
    """(N,) numbers that cut the values into groups of nearly equal size, lowest first."""
    return values.argsort(stable=True).argsort() * groups // max(1, len(values))


def upper_bound(values: Tensor, weights: Tensor, share: float) -> Tensor:
    """The least of the values that a new one stays within, with a chance of at least ``share``.

    This is the split-conformal quantile: the new value counts as one more person. With too few, it is the largest.
    """
    order = values.argsort()
    reached = weights[order].double().cumsum(0) / (weights.sum() + weights.max())
    return values[order][min(int((reached < share - 1e-9).sum()), len(values) - 1)]


def standardised_targets(values: Tensor, weights: Tensor) -> tuple[Tensor, Tensor]:
    """``Outcome.targets`` for one number a visit."""
    weights = weights.double() / weights.double().mean()
    centred = values.double() - weights @ values.double() / len(values)
    spread = (weights @ centred.square() / len(values)).sqrt()
    return (centred / spread.clamp_min(1e-12))[:, None], weights
