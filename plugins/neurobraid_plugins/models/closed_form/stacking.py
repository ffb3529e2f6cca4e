"""Stacking (Wolpert 1992): weights for several members' held-out scores, shrunk towards a prior."""

import numpy as np
import torch
from scipy.optimize import minimize
from torch import Tensor

from neurobraid_plugins.models.closed_form.sample import Sample

PRIOR_STRENGTH = 6.0
"""The shape of the gamma prior on a whole view's weight, whose standard deviation is then 0.4 of its mean."""


def stacking_weights(held_out: Tensor, sample: Sample, prior: Tensor) -> Tensor:
    """Positive weights (M,) for held-out scores (M, n, outputs) that are each on the scale of the sample's targets.

    They maximise the Gaussian likelihood of the targets times a gamma prior on each weight, with the mean ``prior``.
    Fifty people leave them near that prior, which is an average of the members. A thousand can switch a member off.
    """
    root = sample.weights.sqrt()[:, None]
    targets = (sample.targets * root).flatten()
    if not targets.any():
        return prior
    scores = ((held_out - sample.mean(held_out)[:, None]) * root).flatten(1) / targets.norm()
    gram, agreement = (scores @ scores.T).numpy(), (scores @ targets / targets.norm()).numpy()
    means, people = prior.numpy(), sample.size

    def cost(log_weights: np.ndarray) -> tuple[float, np.ndarray]:
        weights = np.exp(log_weights)
        unexplained = 1 + 1e-6 - 2 * weights @ agreement + weights @ gram @ weights
        value = people / 2 * np.log(unexplained) + PRIOR_STRENGTH * (weights.sum() - means @ log_weights)
        slope = people * (gram @ weights - agreement) / unexplained
        return value, slope * weights + PRIOR_STRENGTH * (weights - means)

    best = minimize(cost, np.log(means), jac=True, method="L-BFGS-B", bounds=[(-25, 3)] * len(means))
    return torch.from_numpy(np.exp(best.x))
