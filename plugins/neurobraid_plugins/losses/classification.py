"""The task's own loss, of the final prediction or of each view's: cross-entropy, squared error or Cox's."""

from collections.abc import Mapping

import torch
from torch import Tensor

from neurobraid.contracts import Batch, Loss


class CrossEntropy(Loss):
    """The cross-entropy of ``logits``, with equal weight for each person.

    For a number it is the squared error, and for survival Cox's partial likelihood within the batch.
    """

    tasks = frozenset({"classification", "regression", "survival"})

    def compute(self, outputs: Mapping[str, Tensor], batch: Batch) -> Tensor:
        return batch.outcome.loss(outputs["logits"], batch.labels, batch.weights)


class Classification(Loss):
    """The sum over views of each view's cross-entropy: MX-ARM's eq. 8, and the cross-view GAT's eqs. 8 and 9.

    ``view_logits`` is (B, V, outputs), and ``view_present`` (B, V). A view's term is its mean over the visits that
    have it. For a number it is the squared error, and for survival Cox's partial likelihood.
    """

    needs = ("view_logits", "view_present")
    tasks = frozenset({"classification", "regression", "survival"})

    def compute(self, outputs: Mapping[str, Tensor], batch: Batch) -> Tensor:
        views = zip(outputs["view_logits"].unbind(1), outputs["view_present"].bool().unbind(1), strict=True)
        terms = [batch.outcome.loss(logits[has], batch.labels[has], batch.weights[has]) for logits, has in views]
        return torch.stack(terms).sum()
