"""A model is settings that make a new network for each fold."""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import ClassVar

from torch import Tensor

from neurobraid.contracts.fitted import Fitted
from neurobraid.contracts.fold import Fold, Schedule
from neurobraid.contracts.modality import Kind
from neurobraid.contracts.plugin import Plugin
from neurobraid.contracts.rows import Rows
from neurobraid.contracts.task import Shape, Task

Facts = Mapping[str, Sequence[float]]
"""Each of ``Panels.facts``, and ``epochs``, with its value in every fold that reported it."""


@dataclass
class Panels:
    """What a network shows of itself in TensorBoard and the report. Keys are titles."""

    facts: dict[str, float] = field(default_factory=dict)
    """Single figures, such as a weight that was chosen inside the fold."""
    weights: dict[str, dict[str, Tensor]] = field(default_factory=dict)
    """Small tables of shares, as named rows of equal length."""
    distributions: dict[str, Tensor] = field(default_factory=dict)
    """(n,) values to draw as a histogram."""
    pictures: dict[str, Tensor] = field(default_factory=dict)
    """(n, H, W), drawn side by side on one scale. They may show a patient, so they reach TensorBoard alone."""
    embeddings: dict[str, Tensor] = field(default_factory=dict)
    """(B, D) for each view, one row for each visit that was given."""
    members: dict[str, dict[str, float]] = field(default_factory=dict)
    """For each member of a stack: its ``weight``, and its held-out ``score`` inside the training fold."""


class Network(Fitted):
    """Write ``forward``. The other methods have defaults. All that scoring needs must be in ``state_dict()``."""

    task_parameters: ClassVar[tuple[str, ...]] = ()
    """Name patterns of parameters that belong to one view or set of classes, which ``init_from`` may lack."""

    def forward(self, inputs: Mapping[str, Tensor], present: Mapping[str, Tensor]) -> dict[str, Tensor]:
        """Outputs for B visits, with ``logits`` (B, classes) among them. It never sees a label.

        ``inputs`` holds (B, ...) and ``present`` (B,) booleans for each view. In evaluation mode a visit's logits must
        not depend on who else is in the batch. Unless the whole fold is one batch, every output has B rows.
        """
        raise NotImplementedError

    def initialise(self) -> None:
        """Load pretrained weights, if any. This is called before training, and never for a trained bundle."""

    def prepare(self, fold: Fold) -> Mapping[str, Rows]:
        """Fit what is fitted before gradient steps. Returns the ``inputs`` to train on, which may gain or lose keys."""
        return fold.inputs

    def conclude(self, fold: Fold, logits: Tensor) -> tuple[Tensor, Tensor]:
        """Fit what is fitted after gradient steps, given the logits of ``fold.validation``.

        Returns rows of the fold and held-out logits for them, from which the probabilities are calibrated.
        """
        return fold.validation, logits

    def inspect(self, inputs: Mapping[str, Tensor], present: Mapping[str, Tensor]) -> Panels:
        return Panels()


class Model(Plugin):
    """Subclass this and write ``network``."""

    accepts: ClassVar[frozenset[Kind]] = frozenset({Kind.MATRIX, Kind.IMAGE, Kind.VECTOR})
    losses: ClassVar[Mapping[str, float]] = {"cross_entropy": 1}
    """The names and weights of its losses. The config's ``losses`` are laid over them."""
    tasks: ClassVar[frozenset[str]] = frozenset({"classification"})
    """Those that it supports, of classification, regression and survival."""
    uses_forms: ClassVar[bool] = False
    """Whether its inputs also hold each view's other forms, as listed in ``Task.forms``."""
    wants_connectomes: ClassVar[bool] = False
    """Whether a volume whose view names no builder gets its modality's usual one, though the model takes vectors."""
    on_covariates: ClassVar[bool] = False
    """Whether the model takes the study's ``covariates``, as one vector view, in place of its views."""
    shareable: ClassVar[bool] = True
    """False for a model whose state is not tensors, or holds patients' own rows. It can only be a baseline."""
    architecture: ClassVar[tuple[str, ...]] = ()
    """The settings that decide the shapes of its weights. With ``init_from`` they default to the bundle's."""
    inherits: ClassVar[tuple[str, ...]] = ()
    """As a baseline, the settings that it takes from the study's own model, so that the two compete on equal terms."""

    @abstractmethod
    def network(self, task: Task) -> Network:
        """A new, unfitted network. Raise InputError if the task does not suit the model."""

    def schedule(self) -> Schedule | None:
        """How to train the network, or None if ``prepare`` fits all of it."""
        return Schedule(epochs=100)

    def scored_on(self, task: Task) -> tuple[str, ...]:
        """The views that are read at test time. A visit needs at least one of them to be scored."""
        return tuple(task.views)

    def rows(self, task: Task) -> Mapping[str, Model]:
        """As a baseline, the rows that this model stands for, keyed by a suffix to its name."""
        return {"": self}

    def ablations(self) -> Mapping[str, Model]:
        """Parts of this model to score alone, so that credit goes where it is due. Keys are row names."""
        return {}

    def for_permutations(self) -> Model:
        """The model that a permutation test refits hundreds of times, such as its closed-form part."""
        return self

    def for_confounds(self) -> Model:
        """The model that a study with ``confounds`` trains. Leave out parts that could read them off the residuals."""
        return self

    def augmentation(self, shape: Shape) -> Callable[[Tensor], Tensor] | None:
        """A new random MONAI transform of one visit's view, for a view that gives no ``augment`` of its own."""
        return None

    def predicts_with(self, facts: Facts) -> str:
        """What really made the predictions, as in "ridge regression". By default the plugin's name stands for it."""
        return ""

    def methods(self, facts: Facts) -> str:
        """How the model was fitted in this run, in prose for a paper. Cite with [@key], for a key of ``citations``."""
        return ""

    def cautions(self, facts: Facts) -> Sequence[str]:
        """Sentences that a reader of the result should see, such as that the network added nothing."""
        return ()
