"""Feature maps: each turns a batch of one view into (B, D), and is fitted on the training fold without labels.

They are all differentiable, so that explanations reach the input, and none stores a patient's own values.
"""

from functools import cache
from math import sqrt

import torch
from torch import Tensor
from torch.nn import functional

from neurobraid.contracts import Fitted, Rows, chunks, mean_of

DEVIATION_SHARE = 0.03
"""The regions' deviations, all together, get this share of the edges' variance."""
POOLED_PIXELS = 32
KNOTS = (-1.2, -0.6, 0.0, 0.6, 1.2)
"""Where a column's smooth steps rise, in standard deviations."""
FREQUENCIES = 1024
LEADING_COMPONENTS = 16


class FeatureMap(Fitted):
    """Write ``forward``, and ``fit`` if there is something to learn."""

    def fit(self, values: Rows) -> None:
        """Learn from the (n, ...) training visits that have the view."""


@cache
def _upper_triangle(size: int) -> Tensor:
    """The places of the upper triangle, with the diagonal, in a flattened square."""
    rows, columns = torch.triu_indices(size, size)
    return rows * size + columns


class Flat(FeatureMap):
    """The values less their training mean. Of matrices that are all symmetric, only the upper triangle.

    Args:
        deviations: For a matrix, add how far each region's edges lie from the mean, relative to the other regions.
            A region can be abnormal in a different direction in each patient, which no edge's weight can show.
    """

    mean: Tensor
    symmetric: Tensor
    deviation_mean: Tensor
    deviation_gain: Tensor

    def __init__(self, deviations: bool = False) -> None:
        super().__init__("mean", "symmetric", "deviation_mean", "deviation_gain")
        self.deviations = deviations

    def extra_repr(self) -> str:
        return f"deviations={self.deviations}"

    def fit(self, values: Rows) -> None:
        self.mean = mean_of(values)
        is_matrix = self.mean.ndim == 2
        self.symmetric = torch.tensor(is_matrix and all(map(_are_symmetric, chunks(values))))
        if self.deviations and is_matrix:
            squares = torch.cat([self._row_squares(chunk - self.mean) for chunk in chunks(values)])
            deviations = self._deviations(squares)
            self.deviation_mean = deviations.mean(0)
            edge_variance = squares.sum() / (2 if self.symmetric else 1)
            variance = (deviations - self.deviation_mean).square().sum()
            self.deviation_gain = torch.where(variance > 0, (DEVIATION_SHARE * edge_variance / variance).sqrt(), 0)

    @staticmethod
    def _row_squares(centred: Tensor) -> Tensor:
        return torch.linalg.vector_norm(centred, dim=2).square() - centred.diagonal(0, 1, 2).square()

    @staticmethod
    def _deviations(row_squares: Tensor) -> Tensor:
        lengths = row_squares.clamp_min(1e-20).sqrt()
        return lengths - lengths.mean(1, keepdim=True)

    def forward(self, values: Tensor) -> Tensor:
        centred = values - self.mean
        flat = centred.flatten(1)
        if self.symmetric:
            flat = flat.index_select(1, _upper_triangle(len(self.mean)).to(flat.device))
        if not self.deviation_mean.numel():
            return flat
        deviations = self._deviations(self._row_squares(centred))
        return torch.cat([flat, (deviations - self.deviation_mean) * self.deviation_gain], 1)


def _are_symmetric(matrices: Tensor) -> bool:
    return bool((matrices - matrices.mT).abs_().max() <= 1e-3 * matrices.abs().max())


class Pooled(FeatureMap):
    """A picture (B, C, H, W) averaged down to at most 32 x 32, or a volume (B, C, X, Y, Z) blurred and halved."""

    def forward(self, values: Tensor) -> Tensor:
        if values.ndim == 5:
            return functional.avg_pool3d(functional.pad(values, (1,) * 6), kernel_size=3, stride=2).flatten(1)
        height, width = (min(side, POOLED_PIXELS) for side in values.shape[2:])
        return functional.adaptive_avg_pool2d(values, (height, width)).flatten(1)


class Robust(FeatureMap):
    """Each column through an inverse hyperbolic sine round its bulk, and standardised. It tames skew and outliers."""

    centre: Tensor
    gain: Tensor
    mean: Tensor
    final_gain: Tensor

    def __init__(self) -> None:
        super().__init__("centre", "gain", "mean", "final_gain")

    def fit(self, values: Rows) -> None:
        table = torch.cat(list(chunks(values)))
        quarter = len(table) // 4
        self.centre = table.sort(0).values[quarter : len(table) - quarter].mean(0)
        self.gain = reciprocal((table - self.centre).abs().mean(0))
        squashed = ((table - self.centre) * self.gain).asinh()
        self.mean, self.final_gain = squashed.mean(0), reciprocal(squashed.std(0, correction=0))

    def forward(self, values: Tensor) -> Tensor:
        return (((values - self.centre) * self.gain).asinh() - self.mean) * self.final_gain


def reciprocal(spreads: Tensor) -> Tensor:
    """The gains that scale these spreads to 1. A constant column gets 0.

    >>> reciprocal(torch.tensor([2.0, 0.0]))
    tensor([0.5000, 0.0000])
    """
    return torch.where(spreads > 1e-6, 1 / spreads, 0)


class Steps(FeatureMap):
    """Five smooth steps along each column. A weighted sum of them is an additive model."""

    def __init__(self) -> None:
        super().__init__()
        self.robust = Robust()

    def fit(self, values: Rows) -> None:
        self.robust.fit(values)

    def forward(self, values: Tensor) -> Tensor:
        return (2 * (self.robust(values)[:, :, None] - values.new_tensor(KNOTS))).tanh().flatten(1)


class Fourier(FeatureMap):
    """Random Fourier features (Rahimi and Recht 2007) of a mixture of Gaussian kernels of several widths.

    Ridge regression on them is kernel regression that keeps no support vector.
    """

    frequencies: Tensor

    def __init__(self) -> None:
        super().__init__("frequencies")
        self.robust = Robust()

    def fit(self, values: Rows) -> None:
        self.robust.fit(values)
        columns = values.shape[1]
        sharpness = torch.logspace(-0.8, 0.6, FREQUENCIES)  # k = exp(-sharpness d^2 / mean d^2), and mean d^2 = 2 D.
        self.frequencies = torch.randn(columns, FREQUENCIES) * (sharpness / columns).sqrt()

    def forward(self, values: Tensor) -> Tensor:
        return waves(self.robust(values) @ self.frequencies)


def waves(phases: Tensor) -> Tensor:
    """(B, F) to (B, 2 F) of length 1."""
    return torch.cat([phases.cos(), phases.sin()], 1) / sqrt(phases.shape[1])


class Products(FeatureMap):
    """The products of each pair of a few projections: the simplest effects that no linear model sees.

    ``flat``, ``axes`` (D, K) and ``origin`` (K,) are set by the term that uses it, which knows the components already.
    """

    axes: Tensor
    origin: Tensor

    def __init__(self, deviations: bool) -> None:
        super().__init__("axes", "origin")
        self.flat = Flat(deviations)

    def forward(self, values: Tensor) -> Tensor:
        return pair_products(self.flat(values) @ self.axes - self.origin)


def pair_products(projections: Tensor) -> Tensor:
    """(B, K) to (B, K (K + 1) / 2), ordered so that the products among the first k projections come first.

    >>> pair_products(torch.tensor([[2, 3]]))
    tensor([[4, 6, 9]])
    """
    later, earlier = torch.tril_indices(projections.shape[1], projections.shape[1], device=projections.device)
    return projections[:, later] * projections[:, earlier]
