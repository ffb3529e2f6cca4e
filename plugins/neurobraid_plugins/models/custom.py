"""Any ``torch.nn.Module`` as a model."""

from collections.abc import Callable, Mapping
from math import prod

from pydantic import ConfigDict, Field
from torch import Tensor, nn

from neurobraid.contracts import Component, Facts, Fold, Kind, Model, Network, Rows, Schedule, Shape, Task
from neurobraid.errors import InputError
from neurobraid_plugins.models.augmentation import small_misregistration


class Custom(Model):
    """A network of your own, from one view's whole tensor to one output for each class, or to one number.

    It is given (B, C, X, Y, Z) for a volume, (B, C, H, W) for a picture, (B, R, R) for a connectome, and (B, F) for a
    table. Arguments that the config leaves out are filled from the study: ``spatial_dims``, ``in_channels``,
    ``in_features``, ``out_channels``, ``out_features`` and ``num_classes``.

    >>> Custom(network={"_target_": "monai.networks.nets.DenseNet121", "_mode_": "callable"}).batch_size
    16
    """

    model_config = ConfigDict(serialize_by_alias=True)

    accepts = frozenset({Kind.MATRIX, Kind.IMAGE, Kind.VOLUME, Kind.VECTOR})
    tasks = frozenset({"classification", "regression", "survival"})

    module: Component = Field(alias="network")
    """A MONAI component, such as {_target_: monai.networks.nets.DenseNet121, _mode_: callable}."""
    learning_rate: float = Field(1e-3, gt=0)
    """Of AdamW."""
    weight_decay: float = Field(0.01, ge=0)
    """Of AdamW."""
    batch_size: int = Field(16, ge=1)
    """Visits in a step."""
    patience: int | None = Field(15, ge=1)
    """Epochs with no better validation loss before training stops; null keeps the last epoch."""

    def scored_on(self, task: Task) -> tuple[str, ...]:
        views = task.main_views or tuple(task.views)
        if len(views) != 1:
            raise InputError(f'your own network reads one view. Name it with "main_view": {" or ".join(task.views)}.')
        return views

    def schedule(self) -> Schedule:
        return Schedule(100, self.learning_rate, self.batch_size, self.weight_decay, self.patience)

    def augmentation(self, shape: Shape) -> Callable[[Tensor], Tensor] | None:
        return small_misregistration(shape)

    def network(self, task: Task) -> Network:
        [view] = self.scored_on(task)
        size, outputs = task.views[view].size, task.classes
        module = self.module.build(
            spatial_dims=len(size) - 1,
            in_channels=size[0],
            in_features=size[-1],
            out_channels=outputs,
            out_features=outputs,
            num_classes=outputs,
        )
        if not isinstance(module, nn.Module):
            raise InputError(f'"network" makes a {type(module).__name__}, not a torch.nn.Module. Check its "_target_".')
        return _Wrapped(module, view, outputs)

    def predicts_with(self, facts: Facts) -> str:
        return f"a {self.module.root['_target_'].rpartition('.')[2]} network"

    def methods(self, facts: Facts) -> str:
        sentence = f"The model was {self.predicts_with(facts)}, trained from end to end"
        if self.patience is None:
            return f"{sentence} for a fixed number of epochs."
        return f"{sentence} and stopped early on validation people from the training fold."


class _Wrapped(Network):
    def __init__(self, module: nn.Module, view: str, outputs: int) -> None:
        super().__init__()
        self.module, self.view, self.outputs = module, view, outputs
        self._has_run = False

    def prepare(self, fold: Fold) -> Mapping[str, Rows]:
        return {self.view: fold.inputs[self.view]}

    def forward(self, inputs: Mapping[str, Tensor], present: Mapping[str, Tensor]) -> dict[str, Tensor]:
        values, has = inputs[self.view], present[self.view]
        if not self.training or has.all():
            return {"logits": self._logits(values) * has[:, None]}
        logits = values.new_zeros(len(values), self.outputs)  # Blank scans would spoil a batch's statistics.
        if has.sum() > 1:
            logits[has] = self._logits(values[has]).to(logits.dtype)
        return {"logits": logits}

    def _logits(self, values: Tensor) -> Tensor:
        try:
            logits = self.module(values)
        except (RuntimeError, ValueError) as error:
            if self._has_run or "out of memory" in str(error):
                raise
            raise InputError(
                f'"network" cannot take the view "{self.view}", of shape {tuple(values.shape[1:])}: '
                f"{str(error).splitlines()[0].rstrip('.')}. Check its arguments."
            ) from None
        if not isinstance(logits, Tensor) or prod(logits.shape) != len(values) * self.outputs:
            found = f"the shape {tuple(logits.shape[1:])}" if isinstance(logits, Tensor) else type(logits).__name__
            raise InputError(
                f'"network" gives {found} for each visit, but this study needs {self.outputs} outputs: one for each '
                'class, or one number. Set its "out_channels" or the like.'
            )
        self._has_run = True
        return logits.reshape(len(values), self.outputs)
