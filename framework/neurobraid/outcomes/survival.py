"""Survival: the time to an event, with right censoring, under proportional hazards (Cox 1972)."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import torch
from scipy.optimize import minimize_scalar
from torch import Tensor

from neurobraid.errors import InputError
from neurobraid.evaluation.survival import SurvivalPredictions
from neurobraid.outcomes.outcome import Calibration, Outcome, Where, numbers_in, quantile_groups, standardised_targets
from neurobraid.tables import category_key

FEWEST_EVENTS = 10
CURVE_POINTS = 101
EVENT_WORDS = {category_key("1"): 1.0, category_key("yes"): 1.0, category_key("0"): 0.0, category_key("no"): 0.0}


@dataclass(frozen=True)
class Survival(Outcome):
    """Labels are (N, 2): the time, and 1 where the event was seen or 0 where follow-up ended.

    The one output is a log relative hazard, so it is higher for an earlier event. Ties are handled as by Breslow.
    """

    name = "survival"
    evaluation = SurvivalPredictions
    score_name = "C"
    roles = ("label", "event")

    @classmethod
    def read(cls, cells: Mapping[str, Sequence[str]], where: Where, options: Mapping[str, Any]) -> Self:
        outcome = cls()
        times, seen = outcome.encode(cells, where).T
        events = int(seen.sum())
        if events < FEWEST_EVENTS:
            raise InputError(
                f"{where(-1, 'event')}: there are too few events: {events}, where a model needs {FEWEST_EVENTS}. "
                "Check that 1 marks the event, and 0 the end of follow-up."
            )
        if len(times[seen > 0].unique()) < 2:
            raise InputError(
                f"{where(-1, 'label')}: every event has the time {float(times[seen > 0][0]):g}. "
                'Set "label" to the column of times, or for a yes or a no, set "task: classification".'
            )
        return outcome

    def encode(self, cells: Mapping[str, Sequence[str]], where: Where) -> Tensor:
        times = numbers_in(cells["label"], "label", where, "Give the time to the event, or to the end of follow-up.")
        lines = [
            f"{where(row, 'label')}: the time is {float(times[row]):g}, but it cannot be negative. Correct it."
            for row in (times < 0).nonzero()[:, 0].tolist()
        ]
        events = [EVENT_WORDS.get(category_key(cell)) for cell in cells["event"]]
        if None in events:
            row = events.index(None)
            lines.append(
                f'{where(row, "event")}: "{cells["event"][row][:40]}" is neither yes nor no. Throughout the column, '
                "write 1 where the event was seen, and 0 where follow-up ended."
            )
        if lines:
            raise InputError(*lines)
        return torch.stack([times, torch.tensor(events, dtype=torch.float64)], 1)

    def decode(self, labels: Tensor) -> dict[str, np.ndarray]:
        return {"label": labels[:, 0].numpy(), "event": labels[:, 1].long().numpy()}

    def losses(self, logits: Tensor, labels: Tensor, weights: Tensor) -> Tensor:
        """The terms of the partial likelihood: 0 for a censored visit, which counts only in the others' risk sets."""
        risks = logits[:, 0]
        return labels[:, 1].to(risks.dtype) * (_log_risk_sets(risks, labels[:, 0], weights) - risks)

    def targets(self, labels: Tensor, weights: Tensor) -> tuple[Tensor, Tensor]:
        """The deviance residuals of a model with no predictor, which are near normal even under censoring."""
        times, events = labels.double().T
        hazard = cumulative_hazard(torch.zeros_like(times), labels, weights, times)
        martingale = events - hazard
        deviance = -2 * (martingale + torch.xlogy(events, hazard))
        return standardised_targets(martingale.sign() * deviance.clamp_min(0).sqrt(), weights)

    def strata(self, labels: Tensor) -> Tensor:
        """0 for the censored, and from 1 for early to late events."""
        seen = labels[:, 1] > 0
        strata = torch.zeros(len(labels), dtype=torch.long)
        strata[seen] = 1 + quantile_groups(labels[seen, 0], min(4, max(1, int(seen.sum()) // 10)))
        return strata

    def headcount(self, labels: Tensor) -> dict[str, int]:
        return {"the group with an event": int(labels[:, 1].sum())}

    def score(self, logits: Tensor, labels: Tensor) -> float:
        """Harrell's C."""
        risks, times, seen = logits[:, 0], labels[:, 0], labels[:, 1] > 0
        concordant = pairs = 0.0
        for rows in seen.nonzero()[:, 0].split(1024):
            outlive = (times > times[rows, None]) | ((times == times[rows, None]) & ~seen)
            concordant += float((outlive * ((risks[rows, None] - risks).sign() + 1)).sum()) / 2
            pairs += float(outlive.sum())
        return concordant / pairs if pairs else float("nan")

    def calibration(self) -> Calibration:
        return _Hazards()


def _log_risk_sets(risks: Tensor, times: Tensor, weights: Tensor) -> Tensor:
    """(N,): the log of the weighted sum of exp(risk) over all who are still at risk at each visit's time."""
    latest_first, order = (-times).sort()
    sums = (risks + weights.to(risks.dtype).clamp_min(1e-30).log())[order].logcumsumexp(0)
    return sums[torch.searchsorted(latest_first, (-times).contiguous(), right=True) - 1]


def cumulative_hazard(risks: Tensor, labels: Tensor, weights: Tensor, at: Tensor) -> Tensor:
    """Breslow's estimate of the baseline's cumulative hazard at the given times, for log relative hazards (N,)."""
    times, events = labels.double().T
    steps = weights * events * (-_log_risk_sets(risks.double(), times, weights)).exp()
    in_order, order = times.sort()
    totals = torch.cat([steps.new_zeros(1), steps[order].cumsum(0)])
    return totals[torch.searchsorted(in_order, at.contiguous(), right=True)]


class _Hazards(Calibration):
    """A Cox model on the network's one output. Survival is exp(-hazard(t) exp(predicted)).

    The hazard is kept on a fixed grid, so that a bundle holds no patient's own time.
    """

    bias: Tensor
    times: Tensor
    hazard: Tensor

    def __init__(self) -> None:
        super().__init__()
        for name, size in {"bias": 1, "times": CURVE_POINTS, "hazard": CURVE_POINTS}.items():
            self.register_buffer(name, torch.zeros(size, dtype=torch.float64))

    def fit(self, rows: Tensor, logits: Tensor, labels: Tensor, weights: Tensor) -> None:
        labels, weights, logits = labels[rows], weights[rows].double(), logits.double()

        def cost(log_scale: float) -> float:
            """With a log-normal prior round 1, so that a few people neither invert nor inflate the risk."""
            return float(Survival().losses(logits * math.exp(log_scale), labels, weights) @ weights) + log_scale**2 / 2

        self.scale = torch.tensor([math.exp(minimize_scalar(cost, bounds=(-12, 6)).x)], dtype=torch.float64)
        self.bias = -self.scale * (weights @ logits[:, 0] / weights.sum())
        self._fit_baseline(logits, labels, weights)

    def adapt(self, logits: Tensor, labels: Tensor, weights: Tensor) -> None:
        """The baseline is scaled by observed over expected events, with one more of each as a prior."""
        baseline = torch.from_numpy(np.interp(labels[:, 0], self.times, self.hazard))
        expected = weights.double() @ (baseline * self(logits)[:, 0].exp())
        self.hazard = self.hazard * (weights.double() @ labels[:, 1] + 1) / (expected + 1)

    def _fit_baseline(self, logits: Tensor, labels: Tensor, weights: Tensor) -> None:
        end = float(f"{float(labels[:, 0].max()):.2g}")
        self.times = end * torch.linspace(0, 1, CURVE_POINTS, dtype=torch.float64).square()  # Denser early on.
        self.hazard = cumulative_hazard(self(logits)[:, 0], labels, weights, self.times)

    def forward(self, logits: Tensor) -> Tensor:
        """(N, 1): the log hazard, relative to an average training person."""
        return logits.double() * self.scale + self.bias

    def columns(self, logits: Tensor, labels: Tensor | None = None) -> dict[str, np.ndarray]:
        return {"predicted": self(logits)[:, 0].numpy()}

    def baseline_hazard(self) -> tuple[Tensor, Tensor]:
        return self.times, self.hazard
