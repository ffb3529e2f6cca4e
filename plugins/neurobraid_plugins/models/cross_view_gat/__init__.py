"""The cross-view GAT's settings. The defaults are our recipe; ``paper.yaml`` holds the published one."""

from collections.abc import Sequence
from typing import Any, Literal

from pydantic import Field

from neurobraid.contracts import Facts, Kind, Schedule, Task
from neurobraid_plugins.models.multi_view import MultiViewNetwork
from neurobraid_plugins.models.stacked_model import StackedModel

EPOCHS, EPOCHS_AT_A_CONSTANT_RATE = 60, 300


class CrossViewGat(StackedModel):
    """The cross-view GAT, which attends to similar patients in each view, stacked with linear and kernel models."""

    losses = {"classification": 0.6, "contrastive": 0.4, "diagonal": 0.1}
    architecture = (*StackedModel.architecture, "convolution", "hidden_size", "heads")
    paper = "ding2023"

    convolution: Literal["gat", "gcn"] = "gat"
    """The graph layer."""
    neighbours: int = Field(10, ge=1, le=200)
    """k of the nearest-neighbour graphs."""
    hidden_size: int = Field(32, ge=1, le=4096)
    """Of the graph layer's output and the fused embedding."""
    heads: int = Field(4, ge=1, le=64)
    """Attention heads, which are averaged."""
    dropout: float = Field(0.3, ge=0, lt=1)
    """On each view's embedding, before its head."""
    input_noise: float = Field(1.2, ge=0)
    """Gaussian noise on each view while training, as a multiple of that which equals the view's best ridge penalty."""
    learning_rate: float = Field(1e-2, gt=0)
    """Of AdamW, at its peak."""
    reads_every_view: bool = False
    """Score from every view, whatever the study's ``main_view`` says."""

    def network_name(self, facts: Facts) -> str:
        return "the cross-view graph attention network"

    def scored_on(self, task: Task) -> tuple[str, ...]:
        return task.main_views if task.main_views and not self.reads_every_view else tuple(task.views)

    def own_schedule(self) -> Schedule:
        one_cycle = self.trains_on_whole_fold
        epochs = EPOCHS if one_cycle else EPOCHS_AT_A_CONSTANT_RATE
        return Schedule(epochs, self.learning_rate, None, self.weight_decay, self.patience, one_cycle)

    def views_read_as_codes(self, task: Task) -> Sequence[str]:
        return [view for view, shape in task.views.items() if shape.kind in (Kind.MATRIX, Kind.VOLUME)]

    def own_network(self, task: Task) -> MultiViewNetwork:
        from neurobraid_plugins.models.cross_view_gat.network import CrossViewNetwork  # PyG takes seconds to import.

        return CrossViewNetwork(self, task)

    @classmethod
    def migrate(
        cls, settings: dict[str, Any], state: dict[str, Any], version: int
    ) -> tuple[dict[str, Any], dict[str, Any]]:
        return super().migrate(settings | {"input_noise": 0, "reads_every_view": True}, state, version)
