"""Fits one model on one training fold: prepare, train, conclude, calibrate."""

import threading
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from fnmatch import fnmatchcase
from typing import Any

import torch
from torch import Tensor

from neurobraid.contracts import Fold, Loss, Model, Network, Panels, Schedule, Task
from neurobraid.data.visits import Visits
from neurobraid.errors import InputError
from neurobraid.progress import still
from neurobraid.training.board import Board, auc
from neurobraid.training.calibration import Calibration
from neurobraid.training.engine import Epoch, Losses, Trainer, logits_of

SHOWN_VISITS = 200
_SEEDED = threading.Lock()
"""A Dask worker runs jobs in threads, and they would share the process's one random generator."""


@dataclass(frozen=True)
class Recipe:
    """One row of the results: a model, its losses and the views that it is given."""

    name: str
    plugin: str
    model: Model
    losses: Losses
    task: Task
    epochs: int | None = None
    start: Mapping[str, Tensor] | None = None
    """A trained network's state, from ``init_from``."""

    @property
    def scored_on(self) -> tuple[str, ...]:
        return self.model.scored_on(self.task)

    def describe(self) -> dict[str, Any]:
        losses = {name: {"weight": w, **loss.model_dump(mode="json")} for name, (w, loss) in self.losses.items()}
        return {"model": {"name": self.plugin, **self.model.model_dump(mode="json")}, "losses": losses}

    def network(self) -> Network:
        network = self.model.network(self.task)
        network.initialise()
        if self.start is not None:
            adopt(network, self.start)
        return network


@torch.no_grad()
def adopt(network: Network, state: Mapping[str, Tensor]) -> None:
    """Copy trained parameters. Buffers are left alone, because they are fitted again."""
    free = [
        f"{prefix}.{pattern}".lstrip(".")
        for prefix, part in network.named_modules()
        if isinstance(part, Network)
        for pattern in part.task_parameters
    ]
    for name, parameter in network.named_parameters():
        if name in state and state[name].shape == parameter.shape:
            parameter.copy_(state[name])
        elif not any(fnmatchcase(name, pattern) for pattern in free):
            found = f"has shape {tuple(state[name].shape)}" if name in state else "is absent"
            raise InputError(
                f'"init_from": the weight "{name}" {found} there, but this study needs {tuple(parameter.shape)}. '
                "Use the same model settings and number of regions or features as that bundle."
            )


@dataclass(frozen=True)
class Fit:
    network: Network
    calibration: Calibration
    facts: dict[str, float]

    def probabilities(self, visits: Visits, device: torch.device) -> Tensor:
        probabilities = self.calibration(logits_of(self.network.to(device), visits, device))
        if not probabilities.isfinite().all():
            raise InputError("the model gave a score that is not a number. Look for extreme values in the inputs.")
        return probabilities


@dataclass
class Fitter:
    """One training fold, after preprocessing. The models that are fitted on it can share work."""

    visits: Visits
    training: Tensor
    validation: Tensor
    seed: int
    device: torch.device
    title: str = "fold"
    bfloat16: bool = False
    _shared: dict[Any, Any] = field(default_factory=dict)

    def fit(self, recipe: Recipe, board: Board | None = None) -> Fit:
        try:
            with _SEEDED, torch.random.fork_rng(devices=[self.device] if self.device.type == "cuda" else []):
                torch.manual_seed(self.seed)
                return self._fit(recipe, board)
        except torch.OutOfMemoryError:
            raise InputError(
                f'the GPU ran out of memory in "{recipe.name}". Lower the batch size, as in --model::batch_size 8, '
                "or give --device cpu."
            ) from None

    def _fit(self, recipe: Recipe, board: Board | None) -> Fit:
        visits = self.visits.only(tuple(recipe.task.views))
        can_score = visits.having(recipe.scored_on)
        scorable = can_score[self.validation]
        validation = self.validation[scorable] if scorable.any() else self.validation

        def train_part(_: Fold, part: Network, name: str, losses: Mapping[str, Loss], schedule: Schedule) -> None:
            schedule = replace(schedule, epochs=min(schedule.epochs, recipe.epochs or schedule.epochs))
            weighted = {key: (1.0, loss) for key, loss in losses.items()}
            report = self._reporter(f"{recipe.name}, {name}", board, lambda to, epoch: to.epoch(epoch, labels, name))
            self._train(part, weighted, schedule, visits, fold.weights, None, report)

        fold = Fold(
            inputs=visits.inputs,
            present=visits.present,
            labels=visits.labels,
            people=visits.people,
            training=self.training,
            validation=validation,
            seed=self.seed,
            _engine=train_part,
            device=self.device,
            _shared=self._shared,
        )
        labels, network = visits.labels[validation], recipe.network()
        prepared = replace(visits, inputs=network.prepare(fold))
        network.to(self.device)
        facts = {}

        def show(to: Board, epoch: Epoch) -> None:
            to.epoch(epoch, labels)
            if epoch.number & (epoch.number - 1) == 0:  # Epochs 0, 1, 2, 4, 8...
                to.panels(inspect(network, visits.take(validation[:8]), self.device), epoch.number)

        if schedule := recipe.model.schedule():
            schedule = replace(schedule, epochs=recipe.epochs or schedule.epochs)
            report = self._reporter(recipe.name, board, show)
            facts["epochs"] = float(
                self._train(network, recipe.losses, schedule, prepared, fold.weights, validation, report)
            )
        rows, logits = network.conclude(fold, logits_of(network, prepared.take(validation), self.device))
        calibration = Calibration(recipe.task.classes)
        calibration.fit(rows, logits.cpu(), visits.labels, fold.weights * can_score)
        if recipe.task.classes == 2:
            facts["threshold"] = float(calibration.shares[1])
        if board is not None:
            shown = visits.take(torch.cat([validation, self.training])[:SHOWN_VISITS])
            panels, step = inspect(network, shown, self.device), int(facts.get("epochs", 0))
            board.embeddings(panels, shown.batch(torch.arange(len(shown)), self.device), step)
            facts |= panels.facts
            board.results({"held-out AUC": auc(logits.cpu(), visits.labels[rows]), **facts})
        return Fit(network, calibration, facts)

    def _train(
        self,
        network: Network,
        losses: Losses,
        schedule: Schedule,
        visits: Visits,
        weights: Tensor,
        validation: Tensor | None,
        report: Callable[[Epoch], None],
    ) -> int:
        rows = self.training, validation
        return Trainer(
            network, losses, schedule, visits, weights, *rows, self.device, self.seed, report, self.bfloat16
        ).run()

    def _reporter(
        self, name: str, board: Board | None, show: Callable[[Board, Epoch], None]
    ) -> Callable[[Epoch], None]:
        def report(epoch: Epoch) -> None:
            still(f"{self.title}, {name}: epoch {epoch.number}")
            if board is not None:
                show(board, epoch)

        return report


@torch.no_grad()
def inspect(network: Network, visits: Visits, device: torch.device) -> Panels:
    """The network's panels on the first batch, with embeddings and distributions for all the visits."""
    network.eval()
    first, *rest = (network.inspect(batch.inputs, batch.present) for batch in visits.batches(device))
    for name in ("embeddings", "distributions"):
        parts = [getattr(panels, name) for panels in (first, *rest)]
        setattr(first, name, {key: torch.cat([part[key] for part in parts if key in part]) for key in parts[0]})
    return first
