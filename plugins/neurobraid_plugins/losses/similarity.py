"""The cross-view GAT's losses on S, the cosines between patients' fused embeddings. S itself is never stored."""

from collections.abc import Mapping
from typing import Any

import torch
from pydantic import Field
from torch import Tensor
from torch.nn import functional

from neurobraid.contracts import Batch, Loss

BLOCK = 512


class _ExcessOverMargin(torch.autograd.Function):
    """The sum of relu(a . b - margin)^2 over all rows a and b. A block of cosines gives its gradient, and is gone."""

    @staticmethod
    def forward(context: Any, left: Tensor, right: Tensor, margin: float) -> Tensor:
        total, slopes = left.new_zeros((), dtype=torch.float64), (torch.zeros_like(left), torch.zeros_like(right))
        block = BLOCK * (16 if left.is_cuda else 1)
        for a, slope_a in zip(left.split(block), slopes[0].split(block), strict=True):
            for b, slope_b in zip(right.split(block), slopes[1].split(block), strict=True):
                excess = (a @ b.T).sub_(margin).relu_()
                total += excess.flatten() @ excess.flatten()
                slope_a.addmm_(excess, b, alpha=2)
                slope_b.addmm_(excess.T, a, alpha=2)
        context.save_for_backward(*slopes)
        return total.to(left.dtype)

    @staticmethod
    def backward(context: Any, outer: Tensor) -> tuple[Tensor, Tensor, None]:
        left, right = context.saved_tensors
        return outer * left, outer * right, None


class Contrastive(Loss):
    """The cross-view GAT's eq. 7, bounded below: the mean of (1 - S)^2 over pairs that are neighbours in every graph
    and share a label, plus the mean of relu(S - margin)^2 over pairs that are neighbours in none and differ in label.

    ``embedding`` is (N, D). ``pairs`` is (2, E): each pair of different visits that some graph joins, once.
    ``pairs_in_all`` (E,) marks those that every graph joins. For numbers and survival, visits share a label when they
    fall in the same quantile.
    """

    needs = ("embedding", "pairs", "pairs_in_all")
    tasks = frozenset({"classification", "regression", "survival"})
    margin: float = Field(0.03, ge=-1, le=1)
    """Unlike patients are pushed apart until their cosine is below this."""

    def compute(self, outputs: Mapping[str, Tensor], batch: Batch) -> Tensor:
        unit, pairs = functional.normalize(outputs["embedding"], dim=1), outputs["pairs"]
        strata = batch.outcome.strata(batch.labels)
        same = strata[pairs[0]] == strata[pairs[1]]

        def cosines(chosen: Tensor) -> Tensor:
            return (unit.index_select(0, pairs[0, chosen]) * unit.index_select(0, pairs[1, chosen])).sum(1)

        # The excess is summed over all pairs of unlike visits, less those that a graph joins.
        alike, joined = cosines(same & outputs["pairs_in_all"]), cosines(~same)
        excess, count = -(joined - self.margin).relu().square().sum(), -len(joined)
        for stratum in strata.unique()[:-1]:
            these, later = unit[strata == stratum], unit[strata > stratum]
            excess = excess + _ExcessOverMargin.apply(these, later, self.margin)
            count += len(these) * len(later)
        return (1 - alike).square().sum() / max(1, len(alike)) + excess / max(1, count)


class Diagonal(Loss):
    """The cross-view GAT's eq. 10, read as the mean of (S - I)^2: a guard against collapse.

    The sum of S^2 equals that of the embeddings' D x D Gram matrix, which is all that is computed.
    """

    needs = ("embedding",)
    tasks = frozenset({"classification", "regression", "survival"})

    def compute(self, outputs: Mapping[str, Tensor], batch: Batch) -> Tensor:
        unit = functional.normalize(outputs["embedding"], dim=1)
        return ((unit.T @ unit).square().sum() - 2 * unit.square().sum() + len(unit)) / len(unit) ** 2
