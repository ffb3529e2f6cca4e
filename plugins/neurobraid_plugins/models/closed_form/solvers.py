"""Linear fits that have no closed form for their held-out scores, and so are cross-validated inside the fold.

Each takes points (n, K) in float64 and their sample, and returns weights on those points.
"""

from collections.abc import Callable

import numpy as np
import torch
from scipy.optimize import minimize
from torch import Tensor

from neurobraid_plugins.models.closed_form.ridge import Ridge
from neurobraid_plugins.models.closed_form.sample import Sample, Solution

HINGE_COSTS = (0.3, 1, 3)
"""For visits with a mean squared length of 1."""
LIKELIHOOD_PENALTIES = torch.tensor([0.003, 0.03, 0.3, 3, 30], dtype=torch.float64)
"""As multiples of a visit's mean squared length."""
REWEIGHTINGS = 2


def cross_validated(points: Tensor, sample: Sample, fit: Callable[[Tensor], Tensor], folds: int = 5) -> Solution:
    """Average a solver's candidates by their held-out likelihood.

    Args:
        points: (n, K).
        sample: Their n visits.
        fit: From (n,) booleans for the visits to fit on, to weights (candidates, K, outputs).
        folds: How many inner folds.
    """
    mean = sample.mean(points)
    held_out = sample.cross_validate(lambda known, new: (points[new] - mean) @ fit(known), folds)
    return Solution.averaged(sample, mean, fit(torch.ones(len(points), dtype=torch.bool)), held_out)


def solve_hinge(points: Tensor, sample: Sample) -> Solution:
    """A class-balanced linear support vector machine for each class against the rest.

    The hinge loss bounds any one person's pull, which the squared error does not.
    """
    from sklearn.svm import SVC

    classes = sample.targets.shape[1]
    scaled = points / points.square().sum(1).mean().clamp_min(1e-30)
    kernel = points @ scaled.T
    balance = Sample.of(sample.fold, sample.rows, balanced=True).weights

    def fit(known: Tensor) -> Tensor:
        duals = torch.zeros(len(HINGE_COSTS), int(known.sum()), classes, dtype=torch.float64)
        among_known = kernel[known][:, known].numpy()
        for number in [1] if classes == 2 else range(classes):
            members = sample.labels[known] == number
            if members.all() or not members.any():
                continue
            for candidate, cost in enumerate(HINGE_COSTS):
                machine = SVC(C=cost, kernel="precomputed").fit(among_known, members.numpy(), balance[known].numpy())
                duals[candidate, machine.support_, number] = torch.tensor(machine.dual_coef_[0])
        return scaled[known].T @ (duals - duals.mean(2, keepdim=True))

    return cross_validated(points, sample, fit, folds=10)


def maximise_likelihood(points: Tensor, sample: Sample, penalties: Tensor) -> Tensor:
    """Weights (penalties, K, outputs) of logistic or Cox regression, each with half its penalty times |w|^2.

    The intercept is free. The search is quickest where the points are principal coordinates.
    """
    outcome, labels, weights = sample.fold.outcome, sample.labels, sample.weights
    design = torch.cat([points - sample.mean(points), torch.ones(len(points), 1)], 1)
    penalised = torch.cat([penalties[:, None].expand(-1, points.shape[1]), torch.zeros(len(penalties), 1)], 1)
    # Each weight is searched in units of its own rough standard error, so that all are equally easy to find.
    units = (weights @ design.square() / outcome.size**2 + penalised).clamp_min(1e-30).rsqrt()[:, :, None]
    shape = (len(penalties), design.shape[1], outcome.size)

    @torch.enable_grad()
    def cost(flat: np.ndarray) -> tuple[float, np.ndarray]:
        searched = torch.tensor(flat, requires_grad=True)
        candidates = searched.view(shape) * units
        misfit = torch.stack([outcome.losses(logits, labels, weights) for logits in design @ candidates]) @ weights
        total = misfit.sum() + (penalised[:, :, None] * candidates.square()).sum() / 2
        return total.item(), torch.autograd.grad(total, searched)[0].numpy()

    best = minimize(cost, np.zeros(np.prod(shape)), jac=True, method="L-BFGS-B", options={"maxiter": 40, "gtol": 1e-3})
    return (torch.from_numpy(best.x).view(shape) * units)[:, :-1]


def solve_likelihood(points: Tensor, sample: Sample) -> Solution:
    """Logistic regression for classes, or Cox regression for survival, with an L2 penalty."""
    penalties = LIKELIHOOD_PENALTIES * points.square().sum(1).mean()
    return cross_validated(
        points, sample, lambda known: maximise_likelihood(points[known], sample.take(known), penalties)
    )


def solve_adaptive(points: Tensor, sample: Sample) -> Solution:
    """Adaptive ridge regression: columns with small weights are penalised more, which leads towards the lasso."""

    def fit(known: Tensor) -> Tensor:
        part = sample.take(known)
        root = part.weights.sqrt()[:, None]
        centred = (points[known] - part.mean(points[known])) * root
        gains = torch.ones(points.shape[1], dtype=torch.float64)
        for _ in range(REWEIGHTINGS):
            gains = (gains * _plain_ridge(centred * gains, part.targets * root).norm(dim=1)).sqrt()
        return gains[:, None] * Ridge(points[known] * gains, part).coefficients(part.targets)

    return cross_validated(points, sample, fit)


def _plain_ridge(centred: Tensor, targets: Tensor) -> Tensor:
    """Weights (K, outputs) with the middle penalty: a visit's mean squared length."""
    penalty = centred.square().sum(1).mean().clamp_min(1e-30)
    count, columns = centred.shape
    if columns < count:
        return torch.linalg.solve(centred.T @ centred + penalty * torch.eye(columns), centred.T @ targets)
    return centred.T @ torch.linalg.solve(centred @ centred.T + penalty * torch.eye(count), targets)


def relevance(points: Tensor, sample: Sample) -> Tensor:
    """(K,) with a mean square of 1: how strongly each column goes with the targets, by itself or by its square."""
    both = torch.stack([points, points.square()])
    centred = both - sample.mean(both)[:, None]
    spreads = sample.mean(centred.square()).sqrt().clamp_min(1e-6)
    linear, curved = (centred.mT @ (sample.targets * sample.weights[:, None])).norm(dim=2) / spreads
    gains = torch.maximum(linear, curved / 2)
    return gains / gains.square().mean().sqrt().clamp_min(1e-30)
