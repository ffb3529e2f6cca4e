"""A view's features for one training fold, and their exact coordinates in a space no larger than that fold."""

from collections.abc import Iterator
from functools import cached_property

import torch
from torch import Tensor

from neurobraid.contracts import Rows, chunks
from neurobraid_plugins.models.closed_form.features import FeatureMap
from neurobraid_plugins.models.closed_form.ridge import Ridge, principal
from neurobraid_plugins.models.closed_form.sample import Sample

BLOCK_VALUES = 2**25
"""Features that fit in one block stay in memory. Others are computed again, a block at a time, whenever needed."""


class Design:
    """The design matrix (n, D): a fitted feature map applied to the (n, ...) visits that have a view."""

    def __init__(self, features: FeatureMap, values: Rows) -> None:
        self.features, self.values = features, values
        self.width = features(values[torch.arange(1)]).shape[1]
        self.parts = torch.arange(values.shape[0]).split(max(1, BLOCK_VALUES // self.width))
        self._whole: Tensor | None = None
        if len(self.parts) == 1:
            self._whole = self._block(self.parts[0])

    def _block(self, rows: Tensor) -> Tensor:
        if self._whole is not None:
            return self._whole
        return torch.cat([self.features(chunk) for chunk in chunks(self.values, rows)])

    def blocks(self, first: int | None = None) -> Iterator[tuple[Tensor, Tensor]]:
        """Row numbers and their features, for all blocks or the ``first`` few."""
        return ((rows, self._block(rows)) for rows in self.parts[:first])

    @cached_property
    def standardising_gains(self) -> Tensor:
        """(D,) that bring each feature near unit variance. One that hardly varies is not blown up."""
        count = self.values.shape[0]
        mean = torch.stack([block.sum(0) for _, block in self.blocks()]).sum(0) / count
        squares = torch.stack([(block - mean).square_().sum(0) for _, block in self.blocks()]).sum(0)
        spreads = (squares / count).sqrt()
        return 1 / (spreads + 0.1 * spreads.mean()).clamp_min(1e-30)


def blind_rotation(axes: Tensor) -> Tensor:
    """A rotation (K, K) for orthonormal axes (D, K), such that ``axes @ rotation`` depends only on the space they span.

    Among few people with many features, a principal axis is often nearly one unusual person's own row. So a bundle
    stores them rotated, and of equal lengths.
    """
    anywhere = torch.randn(axes.shape, generator=torch.Generator().manual_seed(0))
    left, _, right = torch.linalg.svd(axes.T @ anywhere.to(axes.dtype))
    return left @ right


class Basis:
    """A design's principal coordinates. No direction that varies is dropped, so a linear fit on them is exact.

    Only the smaller of the n x n and D x D products is ever formed.

    Args:
        design: The features.
        sample: Gives the visits' weights.
        standardise: Scale the features to unit variance first.

    Attributes:
        points: (n, K) in float64, centred, and by falling variance.
        mean: (D,) of the features.
    """

    def __init__(self, design: Design, sample: Sample, *, standardise: bool = False) -> None:
        self.design, self.sample_weights = design, sample.weights[:, None]
        self.gains = design.standardising_gains if standardise else torch.ones(design.width)
        shares = (sample.weights / len(sample.rows)).float()
        self.mean = torch.stack([shares[rows] @ block for rows, block in design.blocks()]).sum(0)
        root = self.sample_weights.sqrt()
        self.axes: Tensor | None = None
        if design.width <= len(sample.rows):
            scatter = torch.zeros(design.width, design.width, dtype=torch.float64)
            for rows, block in self._centred():
                weighted = block * root[rows]
                scatter += weighted.T @ weighted
            self.variances, self.axes = principal(scatter)
            self.points = torch.cat([block.double() @ self.axes for _, block in self._centred()])
        else:
            gram = self._gram()
            gram -= sample.mean(gram)  # Centred again in float64, so that no rounding passes for a direction.
            gram -= sample.mean(gram.T)[:, None]
            self.variances, vectors = principal(gram * root * root.T, floor=1e-6)
            self.points = vectors * self.variances.sqrt() / root
        self.ridge = Ridge(self.points, sample, orthogonal=self.axes is None)

    def _centred(self, first: int | None = None) -> Iterator[tuple[Tensor, Tensor]]:
        return ((rows, (block - self.mean).mul_(self.gains)) for rows, block in self.design.blocks(first))

    def _gram(self) -> Tensor:
        """(n, n): the products of each pair of visits."""
        gram = torch.zeros((len(self.sample_weights),) * 2, dtype=torch.float64)
        for number, (rows, block) in enumerate(self._centred()):
            gram[rows[:, None], rows] = (block @ block.T).double()
            for earlier_rows, earlier in self._centred(first=number):
                gram[rows[:, None], earlier_rows] = (block @ earlier.T).double()
        return gram.tril() + gram.tril(-1).T

    def weights(self, coefficients: Tensor) -> Tensor:
        """From (K, M) on the points to the (D, M) on the features, less ``mean``, that give the same scores."""
        if self.axes is not None:
            return self.gains[:, None] * (self.axes @ coefficients)
        duals = (self.sample_weights * (self.points @ (coefficients / self.variances[:, None]))).float()
        total = torch.stack([duals[rows].T @ block for rows, block in self.design.blocks()]).sum(0).T
        return (self.gains.square()[:, None] * (total - self.mean[:, None] * duals.sum(0))).double()
