"""Reconstruction of every view from every view."""

from collections.abc import Mapping

from torch import Tensor

from neurobraid.contracts import Batch, Loss


class Reconstruction(Loss):
    """The sum over (source, target) pairs of views of the mean squared error: MX-ARM's eqs. 6 and 7.

    ``reconstruction_error`` is (B, V, V), each visit's error for each pair, so that no network has to keep V x V whole
    reconstructions. A pair's term is its mean over the visits that have both views.
    """

    needs = ("reconstruction_error", "view_present")
    tasks = frozenset({"classification", "regression", "survival"})

    def compute(self, outputs: Mapping[str, Tensor], batch: Batch) -> Tensor:
        present = outputs["view_present"]
        both = present[:, :, None] * present[:, None, :] * batch.weights[:, None, None]
        return ((outputs["reconstruction_error"] * both).sum(0) / both.sum(0).clamp_min(1e-12)).sum()
