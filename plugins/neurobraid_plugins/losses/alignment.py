"""MX-ARM's multimodal alignment."""

from collections.abc import Mapping

import torch
from pydantic import Field
from torch import Tensor
from torch.nn import functional

from neurobraid.contracts import Batch, Loss


class Alignment(Loss):
    """Pulls a visit's main-view embedding towards its other views, and away from other people's: MX-ARM's eq. 4.

    ``view_embeddings`` is (B, V, D) with the main view first. As printed, the temperature cancels; here it divides the
    cosines inside the exponentials. Only visits with the main view and another one are anchors.
    """

    needs = ("view_embeddings", "view_present")
    tasks = frozenset({"classification", "regression", "survival"})
    temperature: float = Field(0.1, gt=0)
    """Lower values weigh the nearest wrong visit more."""

    def compute(self, outputs: Mapping[str, Tensor], batch: Batch) -> Tensor:
        unit, present = functional.normalize(outputs["view_embeddings"], dim=2), outputs["view_present"].bool()
        anchors = (present[:, 0] & present[:, 1:].any(1)).nonzero()[:, 0]
        if not len(anchors):
            return unit.new_zeros(())
        similarity = torch.einsum("id,jvd->ijv", unit[anchors, 0], unit[:, 1:]) / self.temperature
        other_visit = (batch.people[anchors, None] == batch.people).scatter(1, anchors[:, None], False)
        similarity = similarity.masked_fill(~present[:, 1:] | other_visit[:, :, None], -torch.inf)
        own = similarity[torch.arange(len(anchors)), anchors]
        weights = batch.weights[anchors]
        return ((similarity.flatten(1).logsumexp(1) - own.logsumexp(1)) * weights).sum() / weights.sum()
