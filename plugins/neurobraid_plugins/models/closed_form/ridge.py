"""Ridge regression for every penalty at once, with exact held-out scores, from one eigendecomposition."""

from functools import cached_property

import torch
from torch import Tensor

from neurobraid_plugins.models.closed_form.sample import Sample, Solution

PENALTIES = torch.logspace(-2.5, 2, 10, dtype=torch.float64)
"""As multiples of a visit's mean squared length."""


def principal(product: Tensor, floor: float = 1e-10) -> tuple[Tensor, Tensor]:
    """Eigenvalues, falling, and eigenvectors, without those below ``floor`` of the largest: they are rounding."""
    values, vectors = torch.linalg.eigh(product)
    kept = (values > floor * values[-1:].clamp_min(0)).nonzero()[:, 0].flip(0)
    return values[kept], vectors[:, kept]


class Ridge:
    """All of a ridge regression that does not depend on the targets, so that permutations can share it.

    Args:
        points: (n, K) in float64.
        sample: Gives the n visits' weights and people.
        orthogonal: The points are principal coordinates under these weights already.
    """

    def __init__(self, points: Tensor, sample: Sample, *, orthogonal: bool = False) -> None:
        self.weights, self.people = sample.weights, sample.people
        self.root = sample.weights.sqrt()[:, None]
        self.mean = sample.mean(points)
        self.scaled = (points - self.mean) * self.root
        if orthogonal:
            self.variances = self.scaled.square().sum(0)
            self.vectors = self.scaled / self.variances.sqrt()
        elif points.shape[1] < len(points):
            self.variances, axes = principal(self.scaled.T @ self.scaled)
            self.vectors = self.scaled @ axes / self.variances.sqrt()
        else:
            self.variances, self.vectors = principal(self.scaled @ self.scaled.T)
        self.inverses = 1 / (self.variances + PENALTIES[:, None] * self.variances.sum() / len(points))

    def coefficients(self, targets: Tensor) -> Tensor:
        """(penalties, K, outputs) for targets (n, outputs). They apply to points less ``mean``."""
        return _multiply(self.scaled.T, self._filtered(targets, self.inverses))

    def _filtered(self, targets: Tensor, gains: Tensor) -> Tensor:
        """The weighted targets, with each principal direction scaled by its gain under each penalty."""
        return _multiply(self.vectors, gains[:, :, None] * (self.vectors.T @ (targets * self.root)))

    @cached_property
    def _inflations(self) -> list[tuple[Tensor, Tensor]]:
        """For the people with v visits each: their rows (people, v), and (I - H)^-1 as (penalties, people, v, v).

        H is a person's block of the hat matrix. It turns their residuals into those of a fit without them.
        """
        order = self.people.argsort(stable=True)
        visits = torch.bincount(self.people)[self.people[order]]
        found = []
        for count in visits.unique().tolist():
            rows = order[visits == count].view(-1, count)
            vectors, root = self.vectors[rows], self.root[rows]
            intercept = root @ root.mT / len(self.root)
            hats = torch.stack([(vectors * kept) @ vectors.mT for kept in self.variances * self.inverses])
            found.append((rows, torch.linalg.inv(torch.eye(count) - hats - intercept)))
        return found

    def held_out(self, targets: Tensor) -> Tensor:
        """(penalties, n, outputs): each person's scores from a fit without them, for targets with a mean of 0.

        That fit's intercept is left out. It is the other people's mean, which always leans against the person's own.
        """
        residuals = targets * self.root - self._filtered(targets, self.variances * self.inverses)
        scores = torch.empty_like(residuals)
        for rows, inflation in self._inflations:
            own, weights = targets[rows], self.weights[rows, None]
            others_mean = -(weights * own).sum(1, True) / (len(targets) - weights.sum(1, True))
            scores[:, rows] = own - inflation @ residuals[:, rows] / self.root[rows] - others_mean
        return scores

    def solution(self, sample: Sample) -> Solution:
        """The penalties, averaged by the likelihood of their held-out scores."""
        return Solution.averaged(sample, self.mean, self.coefficients(sample.targets), self.held_out(sample.targets))


def _multiply(matrix: Tensor, stack: Tensor) -> Tensor:
    """``matrix @ stack`` for a stack of a few narrow matrices, in one pass over the large one."""
    return torch.einsum("ij,pjc->pic", matrix, stack)


def ridge_scores(points: Tensor, sample: Sample, new: Tensor) -> Tensor:
    """(penalties, m, outputs) for ``new`` points (m, K), from a ridge regression on the sample's points (n, K)."""
    ridge = Ridge(points, sample)
    return (new - ridge.mean) @ ridge.coefficients(sample.targets)
