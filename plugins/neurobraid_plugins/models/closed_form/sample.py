"""The visits that a member is fitted on, and how their held-out scores are judged."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Self

import torch
from torch import Tensor

from neurobraid.contracts import Fold, person_weights

SOFTNESS = 1.0
"""How far a correlation near or below zero is lifted, in standard errors."""


@dataclass(frozen=True)
class Sample:
    """Some of a fold's visits, with their targets for least squares."""

    fold: Fold
    rows: Tensor
    """(n,) row numbers in the fold."""
    weights: Tensor
    """(n,) with mean 1."""
    targets: Tensor
    """(n, outputs) with a weighted mean of 0."""
    balanced: bool

    @classmethod
    def of(cls, fold: Fold, rows: Tensor, *, balanced: bool = False) -> Self:
        """Each person counts once. With ``balanced`` each class counts equally too, so the weights depend on labels."""
        weights = person_weights(fold.people[rows]).double()
        targets, balanced_weights = fold.outcome.targets(fold.labels[rows], weights)
        weights = balanced_weights if balanced else weights / weights.mean()
        return cls(fold, rows, weights, targets - weights @ targets / len(rows), balanced)

    def take(self, chosen: Tensor) -> Self:
        """The visits that (n,) booleans or numbers pick. Their targets are made anew, from their labels alone."""
        return self.of(self.fold, self.rows[chosen], balanced=self.balanced)

    @property
    def labels(self) -> Tensor:
        return self.fold.labels[self.rows]

    @property
    def people(self) -> Tensor:
        return self.fold.people[self.rows]

    @property
    def size(self) -> float:
        """How many equally weighted people it is worth: Kish's effective sample size."""
        by_person = torch.bincount(self.people, self.weights)
        return float(by_person.sum().square() / by_person.square().sum())

    def mean(self, values: Tensor) -> Tensor:
        """The weighted mean of (..., n, K) over the visits."""
        return self.weights @ values / len(self.rows)

    def inner_folds(self, count: int, repeat: int = 0) -> list[Tensor]:
        """(n,) booleans for the visits of each fold. People are dealt out stratum by stratum, and stay whole."""
        people, person = self.people.unique(return_inverse=True)
        strata = torch.zeros_like(people).scatter_reduce(0, person, self.fold.outcome.strata(self.labels), "amax")
        shuffled = torch.randperm(len(people), generator=torch.Generator().manual_seed(self.fold.seed + repeat))
        order = shuffled[strata[shuffled].argsort(stable=True)]
        numbers = (order.argsort() % count)[person]
        return [numbers == number for number in numbers.unique()]

    def cross_validate(self, predict: Callable[[Tensor, Tensor], Tensor], folds: int = 5, repeat: int = 0) -> Tensor:
        """Held-out scores (candidates, n, outputs).

        Args:
            predict: Given (n,) booleans for the visits to fit on and for the m to score: (candidates, m, outputs).
            folds: How many inner folds.
            repeat: Another number gives other folds.
        """
        tests = self.inner_folds(folds, repeat)
        scores = torch.cat([predict(~test, test) for test in tests], 1)
        return scores[:, torch.cat([test.nonzero()[:, 0] for test in tests]).argsort()]

    def judge(self, scores: Tensor) -> tuple[Tensor, Tensor]:
        """For held-out scores (candidates, n, outputs): each one's evidence, and the slope that fits it to the targets.

        The evidence is the log-likelihood above that of a constant. Slopes are positive, so a candidate that is worse
        than chance is not inverted.
        """
        root = self.weights.sqrt()[:, None]
        centred = ((scores - self.mean(scores)[:, None]) * root).flatten(1)
        targets = (self.targets * root).flatten()
        lengths, size = centred.norm(dim=1), self.size
        correlations = (centred @ targets / (lengths * targets.norm())).nan_to_num(0).clamp_max(0.999)
        lifted = (correlations + (correlations.square() + SOFTNESS**2 / size).sqrt()) / 2
        slopes = torch.where(lengths > 1e-9, lifted * targets.norm() / lengths, 0)
        return -size / 2 * torch.log1p(-correlations.clamp_min(0).square()), slopes


@dataclass(frozen=True)
class Solution:
    """A fitted member. Its scores are ``features @ weights + bias``, on the scale of the targets."""

    weights: Tensor
    """(D, outputs)."""
    bias: Tensor
    """(outputs,)."""
    held_out: Tensor
    """(n, outputs): each visit's scores from a fit without that person."""
    evidence: float
    """The log of the candidates' mean likelihood ratio against a constant."""
    trust: float = 1.0
    """From 0 to 1: a factor on the member's prior weight."""

    @classmethod
    def averaged(cls, sample: Sample, mean: Tensor, weights: Tensor, held_out: Tensor) -> Self:
        """Average candidates, such as penalties, by their likelihood. That is steadier than picking the best.

        Args:
            sample: The visits that they were fitted on.
            mean: (D,) of the features, where the scores are 0.
            weights: (candidates, D, outputs).
            held_out: (candidates, n, outputs).
        """
        evidence, slopes = sample.judge(held_out)
        factors = evidence.softmax(0) * slopes
        average, scores = (torch.einsum("m,mkc->kc", factors, each) for each in (weights, held_out))
        overall = float(evidence.logsumexp(0) - torch.tensor(len(evidence)).log())
        return cls(average, -mean @ average, scores - sample.mean(scores), overall)
