"""What the two papers' networks share: each view has logits of its own, and a visit gets their mean."""

from collections.abc import Mapping, Sequence

import torch
from torch import Tensor

from neurobraid.contracts import Kind, Network, Task
from neurobraid_plugins.models.closed_form.problem import code_key


class MultiViewNetwork(Network):
    """A network that trains on all views, and is scored from some.

    Args:
        scored_views: Those that its logits come from.
    """

    def __init__(self, scored_views: Sequence[str]) -> None:
        super().__init__()
        self.scored_views = tuple(scored_views)

    def mean_of_present(self, logits: Mapping[str, Tensor], present: Mapping[str, Tensor]) -> Tensor:
        """(B, outputs): the mean of each view's ``logits`` over the scored views that a visit has."""
        has = torch.stack([present[view] for view in self.scored_views])[:, :, None]
        each = torch.stack([logits[view] for view in self.scored_views])
        return (each * has).sum(0) / has.sum(0).clamp_min(1)


def vector_input(task: Task, view: str) -> tuple[str, int]:
    """The key and the length of a view as a vector: itself, or its code."""
    if task.views[view].kind is Kind.VECTOR:
        return view, task.views[view].size[0]
    return code_key(view), task.forms[view][code_key(view)].size[0]
