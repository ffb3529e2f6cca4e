"""What a model may see of one training fold, and how it is trained."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Mapping
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any, TypeVar

import torch
from torch import Tensor

from neurobraid.contracts.rows import CHUNK_VALUES, Rows, chunk_rows, select  # noqa: F401
from neurobraid.outcomes import Classes, Outcome

if TYPE_CHECKING:
    from neurobraid.contracts.loss import Loss
    from neurobraid.contracts.model import Network

T = TypeVar("T")


@dataclass(frozen=True)
class Schedule:
    """How the engine trains a network: with AdamW, unless the study gives an ``optimizer``."""

    epochs: int
    learning_rate: float = 1e-3
    batch_size: int | None = 32
    """None: the whole fold is one batch, in the order of ``Fold.training``."""
    weight_decay: float = 0.0
    patience: int | None = 10
    """Stop after this many epochs with no better validation loss, and keep the best. None: keep the last."""
    one_cycle: bool = False
    """Warm the learning rate up and anneal it (Smith and Topin 2019), unless the study gives an ``lr_scheduler``."""


def person_weights(people: Tensor) -> Tensor:
    """(N,) with mean 1, equal in total for each person.

    >>> person_weights(torch.tensor([7, 7, 9]))
    tensor([0.7500, 0.7500, 1.5000])
    """
    weights = 1 / torch.bincount(people)[people]
    return weights / weights.mean()


@dataclass(frozen=True)
class Fold:
    """The N visits of one training fold. Test visits are never in it."""

    inputs: Mapping[str, Rows]
    """(N, ...) for each view; zeros where a visit lacks it."""
    present: Mapping[str, Tensor]
    """(N,) booleans for each view."""
    labels: Tensor
    """(N,) class numbers, where of two, 1 is the positive one; (N,) standardised numbers; or (N, 2) time and event."""
    people: Tensor
    """(N,) numbers, equal for the visits of one person. Every inner split must keep them together."""
    training: Tensor
    """The rows that the engine takes gradient steps on."""
    validation: Tensor
    """The other rows, of other people: for stopping and calibration."""
    seed: int
    outcome: Outcome = field(default_factory=Classes)
    device: torch.device = field(default_factory=lambda: torch.device("cpu"))
    origins: Mapping[str, Hashable] = field(default_factory=dict)
    """For a view whose inputs a network has replaced, a key for how. It belongs in any key for ``once``."""
    augment: Mapping[str, Callable[[Tensor], Tensor]] = field(default_factory=dict)
    """For a view that has one: a random change to a batch (B, ...). The engine applies it to inputs that still have the
    view's shape. A network that encodes the view before training can call it itself."""
    _engine: Callable[[Fold, Network, str, Mapping[str, Loss] | None, Schedule | None], int] | None = None
    _shared: dict[Hashable, Any] = field(default_factory=dict)
    _label_free: dict[Hashable, Any] = field(default_factory=dict)

    @property
    def weights(self) -> Tensor:
        """(N,) with mean 1, equal in total for each person."""
        return person_weights(self.people)

    def take(self, rows: Tensor) -> Fold:
        """An inner fold of these row numbers. Each keeps its role, and no work is shared with other rows."""
        key = ("inner fold", rows.numpy().tobytes())
        return replace(
            self,
            inputs={name: select(values, rows) for name, values in self.inputs.items()},
            present={name: mask[rows] for name, mask in self.present.items()},
            labels=self.labels[rows],
            people=self.people[rows],
            training=torch.isin(rows, self.training).nonzero()[:, 0],
            validation=torch.isin(rows, self.validation).nonzero()[:, 0],
            _shared=self._shared.setdefault(key, {}),
            _label_free=self._label_free.setdefault(key, {}),
        )

    def train(self, name: str, network: Network, losses: Mapping[str, Loss], schedule: Schedule) -> None:
        """Run the engine on a part with losses of its own, such as an autoencoder. It has no validation rows."""
        assert self._engine is not None
        self._engine(self, network, name, losses, schedule)

    def fit(self, network: Network, schedule: Schedule | None = None, name: str = "") -> int:
        """Train a network on this fold's ``inputs`` as the study's own is: with its losses, optimiser and handlers.

        ``schedule`` defaults to the model's. A ``name`` keeps its curves apart in TensorBoard. Returns the epoch whose
        weights are kept.
        """
        assert self._engine is not None
        return self._engine(self, network, name, None, schedule)

    def once(self, key: Hashable, compute: Callable[[], T], *, label_free: bool = False) -> T:
        """Share work among the models that are fitted on these very rows. The key must cover all else that it needs.

        Work that is ``label_free`` is also shared among permutations of the labels.
        """
        store = self._label_free if label_free else self._shared
        key = key, self.training.numpy().tobytes(), b"" if label_free else self.labels.numpy().tobytes()
        if key not in store:
            with torch.random.fork_rng(devices=[]):
                torch.default_generator.manual_seed(self.seed)
                store[key] = compute()
        return store[key]
