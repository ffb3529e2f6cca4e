"""Other forms of a connectome, which a model can try beside the matrix as it is."""

from collections.abc import Callable, Mapping
from functools import partial

import torch
from torch import Tensor

from neurobraid.contracts import Form, Rows, Step, chunks
from neurobraid_plugins.connectomes.tangent import TangentSpace, shrunk

SHRINKAGE, LIGHT_SHRINKAGE = 0.5, 0.1
MOST_REGIONS_FOR_LIGHT_SHRINKAGE = 150
"""With more regions than a scan has independent time points, the small eigenvalues are noise."""
LEAST_EIGENVALUE = 0.02
LARGEST_FISHER_Z = 5.0
"""A correlation of 0.9999."""
MOST_NEGATIVE_EIGENVALUE = 0.1
"""As a share of the largest. Absolute correlations come to about 0.03."""
LEAST_DENSITY = 0.75
LEAST_SKEW = 1.5
"""The mean of the edges over their median, above which they behave as counts."""
EXAMINED_VISITS = 32


def _examples(values: Rows) -> Tensor:
    """A few matrices from all over the training fold."""
    count = values.shape[0]
    return values[torch.linspace(0, count - 1, min(count, EXAMINED_VISITS)).long()]


def _edges(matrices: Tensor) -> Tensor:
    """(B, R, R) to (B, R x (R - 1)): all but the diagonal."""
    return matrices[:, ~torch.eye(matrices.shape[1], dtype=torch.bool)]


def _are_covariances(matrices: Tensor) -> bool:
    """Whether the diagonal holds variances: it differs between regions, and bounds every edge."""
    spreads = matrices.diagonal(0, 1, 2).clamp_min(0).sqrt()
    bounded = matrices.abs() <= 1.001 * spreads[:, :, None] * spreads[:, None]
    return bool(bounded.all()) and len(spreads[spreads > 0].round(decimals=4).unique()) > 2


class TangentForm(TangentSpace):
    """The tangent form of correlations as people save them: as r, as Fisher's z, or as covariances.

    Which of these they are is learned from the training fold. Absolute, clipped or harmonised correlations are not
    quite positive definite, so small eigenvalues are raised to a floor, and no matrix is refused.
    """

    fisher: Tensor
    covariance: Tensor

    def __init__(self, shrinkage: float = SHRINKAGE) -> None:
        super().__init__(shrinkage)
        self.register_buffer("fisher", torch.tensor(False))
        self.register_buffer("covariance", torch.tensor(False))

    def fit(self, values: Rows) -> None:
        examples = _examples(values)
        self.covariance = torch.tensor(_are_covariances(examples))
        self.fisher = _edges(examples).abs().max() > 1.001
        totals = torch.stack([self.correlations(chunk).sum(0) for chunk in chunks(values)])
        super().fit(totals.sum(0, keepdim=True) / values.shape[0])

    def correlations(self, matrices: Tensor) -> Tensor:
        """(B, R, R) as r."""
        if self.covariance:
            gains = matrices.diagonal(0, 1, 2).clamp_min(1e-20).rsqrt()
            return (matrices * gains[:, :, None] * gains[:, None]).clamp(-1, 1)
        return matrices.tanh() if self.fisher else matrices

    def forward(self, matrices: Tensor) -> Tensor:
        return super().forward(self.correlations(matrices))

    def _positive(self, eigenvalues: Tensor) -> Tensor:
        return eigenvalues.clamp_min(LEAST_EIGENVALUE)


class Logarithm(Step):
    """log(1 + x / m), where m is the training fold's median edge among those that exist. No edge stays at 0."""

    median: Tensor

    def __init__(self) -> None:
        super().__init__("median")

    def fit(self, values: Rows) -> None:
        edges = _edges(_examples(values))
        self.median = edges[edges > 0].median()

    def forward(self, matrices: Tensor) -> Tensor:
        return (matrices.clamp_min(0) / self.median).log1p()


def are_counts(values: Rows) -> bool:
    """Whether (N, R, R) matrices are like streamline counts: never negative, with a long tail of large edges.

    >>> are_counts(torch.tensor([[[0.0, 1, 2], [1, 0, 900], [2, 900, 0]]]))
    True
    """
    edges = _edges(_examples(values))
    existing = edges[edges > 0]
    return len(existing) > 0 and bool(edges.min() >= 0 and existing.mean() > LEAST_SKEW * existing.median())


def are_correlations(values: Rows) -> bool:
    """Whether (N, R, R) matrices are like correlations: symmetric, dense, in range, and nearly positive definite.

    >>> are_correlations(torch.tensor([[[1.0, 0.5, -0.2], [0.5, 1, 0.1], [-0.2, 0.1, 1]]]))
    True
    """
    examples = _examples(values)
    edges, step = _edges(examples), TangentForm()
    if not torch.allclose(examples, examples.mT, atol=1e-3 * float(edges.abs().max())):
        return False
    step.fit(examples)
    in_range = step.covariance or edges.abs().max() < LARGEST_FISHER_Z
    correlations = shrunk(step.correlations(examples), 0)
    covered = edges.any(0)  # Regions that nobody's scan covers say nothing of thresholding.
    dense = (edges[:, covered] != 0).float().mean() > LEAST_DENSITY
    eigenvalues = torch.linalg.eigvalsh(correlations)
    nearly_definite = (eigenvalues[:, 0] / eigenvalues[:, -1]).median() > -MOST_NEGATIVE_EIGENVALUE
    return bool(in_range and dense and nearly_definite) and not are_counts(values)


def _are_small_correlations(values: Rows) -> bool:
    return values.shape[1] <= MOST_REGIONS_FOR_LIGHT_SHRINKAGE and are_correlations(values)


def correlation_forms(build: Callable[[Tensor], Tensor] | None = None) -> Mapping[str, Form]:
    """The tangent forms, where they suit.

    Args:
        build: From a series (T, R) to the correlations (R, R) to project. By default they are the view's own.
    """
    return {
        "tangent": Form(partial(TangentForm, SHRINKAGE), build, are_correlations),
        "sharp_tangent": Form(partial(TangentForm, LIGHT_SHRINKAGE), build, _are_small_correlations),
    }


def matrix_forms() -> Mapping[str, Form]:
    """The forms of a ready-made matrix of unknown origin: tangent for correlations, and a logarithm for counts.

    >>> list(matrix_forms())
    ['tangent', 'sharp_tangent', 'logarithm']
    """
    return {**correlation_forms(), "logarithm": Form(Logarithm, suits=are_counts)}
