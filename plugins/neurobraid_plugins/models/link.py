"""A learned link function, for numbers that are skewed or bounded, such as age or a clinical score."""

import numpy as np
import torch
from scipy.optimize import lsq_linear
from torch import Tensor

from neurobraid.contracts import Fitted
from neurobraid_plugins.models.closed_form.sample import Sample

KNOTS = (-1.5, -0.75, 0.0, 0.75, 1.5)
"""Where its smooth steps rise, in standard deviations of the scores."""
PENALTY = 2.0
"""On the distance from the identity, in people."""
LEAST_SLOPE = 0.1
FEWEST_PEOPLE = 30


class Link(Fitted):
    """A rising, smooth map from a stack's score (B, 1) to the number: a single-index model."""

    spread: Tensor
    weights: Tensor

    def __init__(self) -> None:
        super().__init__("spread", "weights")

    def _basis(self, scores: Tensor) -> Tensor:
        steps = (1.5 * (scores / self.spread - scores.new_tensor(KNOTS))).tanh()
        return torch.cat([torch.ones_like(scores), scores, steps], 1)

    def fit(self, held_out: Tensor, sample: Sample) -> Tensor:
        """From the sample's held-out scores (n, 1). Returns them linked, each by a fit without that person."""
        if sample.size < FEWEST_PEOPLE or held_out.std() < 1e-6:
            return held_out
        device = self.weights.device
        self.spread = held_out.std()
        basis, root = self._basis(held_out).double(), sample.weights.sqrt()[:, None]
        identity = torch.eye(basis.shape[1], dtype=torch.float64)
        lowest = np.r_[-np.inf, LEAST_SLOPE, np.zeros(len(KNOTS))]

        def solve(known: Tensor) -> Tensor:
            design = torch.cat([(basis * root)[known], PENALTY**0.5 * identity])
            wanted = torch.cat([(sample.targets * root)[known, 0], PENALTY**0.5 * identity[1]])
            return torch.from_numpy(lsq_linear(design.numpy(), wanted.numpy(), (lowest, np.inf), "bvls").x)[:, None]

        self.weights = solve(torch.ones(len(basis), dtype=torch.bool)).float().to(device)
        self.spread = self.spread.to(device)
        return sample.cross_validate(lambda known, new: (basis[new] @ solve(known))[None])[0].float()

    def forward(self, scores: Tensor) -> Tensor:
        return self._basis(scores) @ self.weights if self.weights.numel() else scores
