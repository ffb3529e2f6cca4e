"""The papers' neural baselines: one encoder for each view, whose embeddings are concatenated and classified."""

from collections.abc import Callable, Mapping

import torch
from pydantic import Field
from torch import Tensor, nn

from neurobraid.contracts import Fold, Kind, Model, Network, Rows, Schedule, Shape, Task
from neurobraid.errors import InputError
from neurobraid_plugins.models.augmentation import small_misregistration
from neurobraid_plugins.models.autoencoder import ImageEncoder, ImageSettings, encoder_for
from neurobraid_plugins.models.centring import Centring
from neurobraid_plugins.models.mx_arm.layers import Encoder


class _Concatenated(Network):
    """One head on the encoders' embeddings, side by side. A view that a visit lacks gives zeros."""

    task_parameters = ("head.*",)

    def __init__(self, encoders: Mapping[str, nn.Module], size: int, classes: int) -> None:
        super().__init__()
        self.views = tuple(encoders)
        self.encoders = nn.ModuleDict({f"view_{view}": encoder for view, encoder in encoders.items()})
        self.head = nn.Sequential(nn.Dropout(0.3), nn.Linear(size, classes))

    def initialise(self) -> None:
        for module in self.modules():
            if isinstance(module, ImageEncoder):
                module.load_imagenet()

    def prepare(self, fold: Fold) -> Mapping[str, Rows]:
        for view in self.views:
            for module in self.encoders[f"view_{view}"].modules():
                if isinstance(module, Centring):
                    module.fit(fold.inputs[view], fold.present[view])
        return {view: fold.inputs[view] for view in self.views}

    def forward(self, inputs: Mapping[str, Tensor], present: Mapping[str, Tensor]) -> dict[str, Tensor]:
        parts = [self.encoders[f"view_{view}"](inputs[view]) * present[view][:, None] for view in self.views]
        return {"logits": self.head(torch.cat(parts, 1))}


class _NeuralBaseline(Model):
    tasks = frozenset({"classification", "regression", "survival"})

    learning_rate: float = Field(1e-3, gt=0)
    """Of AdamW."""
    batch_size: int = Field(32, ge=1)
    """Visits in a step."""

    def schedule(self) -> Schedule:
        return Schedule(60, self.learning_rate, self.batch_size, weight_decay=0.01)


class Bert(_NeuralBaseline):
    """A BERT encoder for each connectome, with regions as tokens."""

    accepts = frozenset({Kind.MATRIX})
    latent_size: int = Field(64, ge=4, multiple_of=4)
    """Of the tokens."""
    layers: int = Field(2, ge=1)
    """BERT layers."""

    def network(self, task: Task) -> Network:
        size, regions = self.latent_size, {view: shape.size[0] for view, shape in task.views.items()}
        encoders = {
            view: nn.Sequential(Centring(), nn.Linear(count, size), Encoder(count, size, self.layers, 4, 0.1))
            for view, count in regions.items()
        }
        return _Concatenated(encoders, size * len(encoders), task.classes)


class _RegionGraph(nn.Module):
    """Two graph convolutions over each region's strongest edges. A region's features are its row."""

    def __init__(self, regions: int, size: int, density: float) -> None:
        super().__init__()
        self.centring, self.kept = Centring(), max(1, round(density * regions))
        self.layers = nn.ModuleList([nn.Linear(regions, size), nn.Linear(size, 8)])
        self.readout = nn.Sequential(nn.Flatten(), nn.Linear(8 * regions, size), nn.GELU())

    def forward(self, matrices: Tensor) -> Tensor:
        edges = torch.zeros_like(matrices).scatter(2, matrices.topk(self.kept).indices, 1 / self.kept)
        nodes = self.centring(matrices)
        for layer in self.layers:
            own = layer(nodes)
            nodes = nn.functional.gelu(own + edges @ own)
        return self.readout(nodes)


class GraphNetwork(_NeuralBaseline):
    """A graph convolutional network on each connectome."""

    accepts = frozenset({Kind.MATRIX})
    hidden_size: int = Field(64, ge=1)
    """Of the regions' embeddings."""
    density: float = Field(0.1, gt=0, le=1)
    """The share of each region's edges that the graph keeps."""

    def network(self, task: Task) -> Network:
        encoders = {
            view: _RegionGraph(shape.size[0], self.hidden_size, self.density) for view, shape in task.views.items()
        }
        return _Concatenated(encoders, self.hidden_size * len(encoders), task.classes)


class Cnn(_NeuralBaseline, ImageSettings):
    """A convolutional network on the pictures or volumes alone, trained on the labels from end to end."""

    accepts = frozenset({Kind.MATRIX, Kind.IMAGE, Kind.VOLUME, Kind.VECTOR})
    inherits = ("pretrained", "encoder_weights", "encoder_pixels")

    def augmentation(self, shape: Shape) -> Callable[[Tensor], Tensor] | None:
        return small_misregistration(shape)

    def scored_on(self, task: Task) -> tuple[str, ...]:
        views = tuple(view for view, shape in task.views.items() if shape.kind in (Kind.IMAGE, Kind.VOLUME))
        if not views:
            raise InputError("it needs an image view or a volume, and there is none. Take this row out.")
        return views

    def network(self, task: Task) -> Network:
        encoders = {view: encoder_for(self, task.views[view]) for view in self.scored_on(task)}
        flat = {view: nn.Sequential(each, nn.Flatten(), nn.LayerNorm(each.size)) for view, each in encoders.items()}
        return _Concatenated(flat, sum(each.size for each in encoders.values()), task.classes)
