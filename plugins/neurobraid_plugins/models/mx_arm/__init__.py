"""MX-ARM's settings. The defaults are our recipe; ``paper.yaml`` holds the published one."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, Self

from pydantic import Field, model_validator

from neurobraid.contracts import Facts, Kind, Schedule, Task
from neurobraid.errors import InputError
from neurobraid_plugins.models.closed_form.recipe import Recipe
from neurobraid_plugins.models.multi_view import MultiViewNetwork
from neurobraid_plugins.models.mx_arm.network import CONNECTOMES_READ, MxArmNetwork, transformer_views
from neurobraid_plugins.models.stacked_model import StackedModel

USUAL_MAIN_VIEW = "pet"
EPOCHS, MOST_EPOCHS_WITH_STOPPING = 6, 40


class MxArm(StackedModel):
    """MX-ARM, a mixture-of-experts transformer, stacked with linear and kernel models.

    It trains on all views, and is scored from the main ones.
    ``adapter_layers: 0`` switches the f-MoE adapter off. A weight of 0 under ``losses`` switches off alignment or
    reconstruction. Views of other kinds, or on other atlases, join it through a small perceptron each.
    """

    losses = {"classification": 1, "alignment": 0.1, "reconstruction": 0.1}
    wants_connectomes = True
    architecture = (
        *StackedModel.architecture,
        *("adapter_layers", "experts", "decoder_experts", "expert_width", "attention_size", "residual"),
        *("latent_size", "encoder_layers", "heads", "region_readout", "readout_width"),
    )
    paper = "wang2024"

    deviations: bool = True
    """Give the closed-form members how far each region's edges lie from the training mean, too."""
    teaching: bool = True
    """Distil the views that are not scored into those that are, as far as that helps inside the training fold."""
    adapter_layers: int = Field(1, ge=0, le=24)
    """Layers of the f-MoE adapter."""
    experts: int = Field(4, ge=1, le=256)
    """In each adapter layer."""
    decoder_experts: int = Field(3, ge=1, le=256)
    """In the decoder."""
    expert_width: int = Field(8, ge=1, le=4096)
    """Of each expert's hidden layer."""
    attention_size: int | None = Field(16, ge=1, le=4096)
    """Of the queries, keys and values of a residual adapter. With null, or no residual, it is the number of regions."""
    latent_size: int = Field(16, ge=1, le=4096)
    """Of the encoder's tokens."""
    encoder_layers: int = Field(1, ge=1, le=24)
    """BERT layers."""
    heads: int = Field(1, ge=1)
    """Attention heads in each BERT layer."""
    dropout: float = Field(0.1, ge=0, lt=1)
    """After attention and after each BERT layer's perceptron."""
    centre: bool = True
    """Read each connectome in its leading form, less the training mean, and scaled to unit variance."""
    residual: bool = True
    """Add each adapter layer's tokens to its experts' output."""
    region_readout: bool = True
    """Read every region's token out, beside the CLS embedding."""
    readout_width: int | None = Field(None, ge=1, le=4096)
    """The values of each token that the readout keeps. With null, every edge has a weight of its own."""
    batch_size: int = Field(32, ge=1)
    """Visits in a step."""
    learning_rate: float = Field(3e-4, gt=0)
    """Of AdamW, at its peak."""

    @model_validator(mode="after")
    def _heads_divide_the_tokens(self) -> Self:
        if self.latent_size % self.heads:
            raise ValueError('"latent_size" should be a multiple of "heads"')
        return self

    def scored_on(self, task: Task) -> tuple[str, ...]:
        main = task.main_views or (tuple(task.views) if len(task.views) == 1 else (USUAL_MAIN_VIEW,))
        if not set(main) <= set(task.views):
            raise InputError(f'say which view is scored at test time, with "main_view": {" or ".join(task.views)}.')
        return main

    def network_name(self, facts: Facts) -> str:
        if not all(facts.get(CONNECTOMES_READ, ())):
            return "a small perceptron for each view (with no connectome, the transformer of MX-ARM was not used)"
        return "the mixture-of-experts transformer MX-ARM"

    def methods(self, facts: Facts) -> str:
        if self.use_network and not all(facts.get(CONNECTOMES_READ, ())):
            return f"{super().methods(facts)} Only connectomes are reconstructed, so any reconstruction loss was 0."
        return super().methods(facts)

    def recipe(self) -> Recipe:
        return replace(super().recipe(), deviations=self.deviations, teaching=self.teaching)

    def own_schedule(self) -> Schedule:
        epochs = EPOCHS if self.patience is None else MOST_EPOCHS_WITH_STOPPING
        one_cycle = self.trains_on_whole_fold
        return Schedule(epochs, self.learning_rate, self.batch_size, self.weight_decay, self.patience, one_cycle)

    def views_read_as_codes(self, task: Task) -> Sequence[str]:
        read_whole = transformer_views(task, self.scored_on(task))
        wide = (view for view, shape in task.views.items() if shape.kind in (Kind.MATRIX, Kind.VOLUME))
        return [view for view in wide if view not in read_whole]

    def own_network(self, task: Task) -> MultiViewNetwork:
        return MxArmNetwork(self, task)

    @classmethod
    def migrate(
        cls, settings: dict[str, Any], state: dict[str, Any], version: int
    ) -> tuple[dict[str, Any], dict[str, Any]]:
        settings = settings | {"attention_size": None, "readout_width": 4}
        return super().migrate(settings, {f"behind.{key}": tensor for key, tensor in state.items()}, version)
