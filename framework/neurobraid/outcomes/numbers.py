"""Regression: a number such as age or a clinical score."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import torch
from torch import Tensor

from neurobraid.errors import InputError
from neurobraid.evaluation.regression import NumberPredictions
from neurobraid.outcomes.outcome import (
    Calibration,
    Outcome,
    Where,
    numbers_in,
    quantile_groups,
    standardised_targets,
    upper_bound,
)

COVERAGE = 0.9
"""Of each patient's interval."""
PRIOR_SD = torch.tensor([0.25, 0.1], dtype=torch.float64)
"""Of the calibration's slope round 1 and its intercept round 0, in standard deviations of the label."""
NO_NUMBER = 'Write a plain number, or for a diagnosis, set "task: classification".'


@dataclass(frozen=True)
class Numbers(Outcome):
    """A model sees labels that are standardised on the training fold, and gives one output on that scale."""

    name = "regression"
    evaluation = NumberPredictions
    score_name = "R²"
    options = ("correct_gap",)

    correct_gap: bool = False
    """Add ``gap``: predicted less true, without its trend over the true value, which is fitted in the training fold."""

    @classmethod
    def read(cls, cells: Mapping[str, Sequence[str]], where: Where, options: Mapping[str, Any]) -> Self:
        outcome = cls(**options)
        if (distinct := len(outcome.encode(cells, where).unique())) < 3:
            raise InputError(
                f"{where(-1, 'label')}: regression needs at least three different numbers, but it holds {distinct}. "
                'Check the "label" key, or set "task: classification".'
            )
        return outcome

    def encode(self, cells: Mapping[str, Sequence[str]], where: Where) -> Tensor:
        return numbers_in(cells["label"], "label", where, NO_NUMBER)

    def decode(self, labels: Tensor) -> dict[str, np.ndarray]:
        return {"label": labels.numpy()}

    def losses(self, logits: Tensor, labels: Tensor, weights: Tensor) -> Tensor:
        return (logits[:, 0] - labels.to(logits.dtype)).square() / 2

    def targets(self, labels: Tensor, weights: Tensor) -> tuple[Tensor, Tensor]:
        """The labels less their mean. Their scale is kept, so that a fit to them predicts on the labels' scale."""
        weights = weights.double() / weights.double().mean()
        return (labels.double() - weights @ labels.double() / len(labels))[:, None], weights

    def strata(self, labels: Tensor) -> Tensor:
        return quantile_groups(labels, min(5, max(1, len(labels) // 10)))

    def headcount(self, labels: Tensor) -> dict[str, int]:
        return {"the cohort": len(labels)}

    def score(self, logits: Tensor, labels: Tensor) -> float:
        spread = float((labels - labels.mean()).square().sum())
        return 1 - float((logits[:, 0] - labels).square().sum()) / spread if spread else float("nan")

    def calibration(self) -> Calibration:
        return _Intervals(self)


class _Intervals(Calibration):
    """A line from the network's output to the label's unit, and a split-conformal interval round it."""

    bias: Tensor
    half_width: Tensor
    gap_trend: Tensor
    """The slope and intercept of predicted less true, over true."""

    def __init__(self, outcome: Numbers) -> None:
        super().__init__()
        self.outcome = outcome
        for name, size in {"bias": 1, "half_width": 1, "gap_trend": 2}.items():
            self.register_buffer(name, torch.zeros(size, dtype=torch.float64))

    def standardise(self, labels: Tensor, weights: Tensor) -> Tensor:
        standardised, weights = standardised_targets(labels, weights)
        self.bias = (weights @ labels.double() / len(labels))[None]
        self.scale = (weights @ (labels - self.bias).square() / len(labels)).sqrt().clamp_min(1e-12)[None]
        return standardised[:, 0].float()

    def fit(self, rows: Tensor, logits: Tensor, labels: Tensor, weights: Tensor) -> None:
        labels, weights = labels[rows].double(), weights[rows].double()
        design = torch.cat([logits.double(), torch.ones(len(rows), 1, dtype=torch.float64)], 1)
        errors = (labels - self.bias) / self.scale - design[:, 0]
        noise = (weights @ errors.square() / weights.sum()).clamp_min(1e-12)
        precision = (design.T * weights) @ design + torch.diag(noise / PRIOR_SD.square())
        slope, intercept = torch.linalg.solve(precision, (design.T * weights) @ errors)
        self.bias = self.bias + self.scale * intercept
        self.scale = self.scale * (1 + slope).clamp_min(0.01)
        self._fit_errors(logits, labels, weights)

    def adapt(self, logits: Tensor, labels: Tensor, weights: Tensor) -> None:
        """The mean error is taken off. The interval is the local one, but no narrower than the trained one."""
        trained_width, weights = self.half_width, weights.double()
        self.bias = self.bias - weights @ (self(logits)[:, 0] - labels) / weights.sum()
        self._fit_errors(logits, labels, weights)
        self.half_width = torch.maximum(self.half_width, trained_width)

    def _fit_errors(self, logits: Tensor, labels: Tensor, weights: Tensor) -> None:
        gaps = self(logits)[:, 0] - labels
        self.half_width = upper_bound(gaps.abs(), weights, COVERAGE)[None]
        mean_label, mean_gap = weights @ labels / weights.sum(), weights @ gaps / weights.sum()
        centred = labels - mean_label
        slope = weights @ (centred * gaps) / (weights @ centred.square()).clamp_min(1e-12)
        self.gap_trend = torch.stack([slope, mean_gap - slope * mean_label])

    def forward(self, logits: Tensor) -> Tensor:
        """(N, 1) in the label's unit."""
        return logits.double() * self.scale + self.bias

    def columns(self, logits: Tensor, labels: Tensor | None = None) -> dict[str, np.ndarray]:
        predicted = self(logits)[:, 0]
        columns = {"predicted": predicted, "low": predicted - self.half_width, "high": predicted + self.half_width}
        if self.outcome.correct_gap and labels is not None:
            columns["gap"] = predicted - labels - (self.gap_trend[0] * labels + self.gap_trend[1])
        return {name: column.numpy() for name, column in columns.items()}

    def facts(self) -> dict[str, float]:
        return {"interval half-width": float(self.half_width)}
