"""An estimator: preprocessing, a network and a calibration, fitted on a dataset. A bundle stores one."""

from __future__ import annotations

import threading
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import TYPE_CHECKING, Any, Self

import numpy as np
import torch
from torch import Tensor, nn

from neurobraid.contracts import Fold, Loss, Model, Network, Outcome, Schedule, Shape, Task, person_weights
from neurobraid.data.dataset import Dataset, view_of
from neurobraid.data.views import AUXILIARY, View
from neurobraid.errors import InputError
from neurobraid.evaluation.splits import Splitter
from neurobraid.outcomes import Calibration
from neurobraid.progress import still
from neurobraid.training.augmentation import augmentations
from neurobraid.training.engine import FoldTrainer, Losses, logits_of
from neurobraid.training.inspection import inspect
from neurobraid.training.preprocessing import Adjustment, Preprocessing, suitable_forms
from neurobraid.training.pretraining import adopt

if TYPE_CHECKING:
    from neurobraid.training.board import Board

SHOWN_VISITS = 200
_SEEDED = threading.RLock()
"""A Dask worker runs jobs in threads, and they would share the process's one random generator."""


class _Parts(nn.Module):
    """All that was fitted. Its ``state_dict()`` is a bundle's checkpoint."""

    def __init__(self, preprocessing: Preprocessing, network: Network, calibration: Calibration) -> None:
        super().__init__()
        self.preprocessing, self.network, self.calibration = preprocessing, network, calibration


@dataclass(frozen=True)
class Estimator:
    """A model with all that it needs to be fitted. ``fit`` returns a fitted copy, and leaves this one as it is."""

    name: str
    """Of its row in the results."""
    model: Model
    losses: Losses = field(default_factory=dict)
    plugin: str = ""
    views: tuple[str, ...] | None = None
    """Those of a dataset that it is given. By default all but the covariates and confounds."""
    main_views: tuple[str, ...] = ()
    adjustment: Adjustment = field(default_factory=Adjustment)
    epochs: int | None = None
    optimizer: Any = None
    lr_scheduler: Any = None
    handlers: Sequence[Any] = ()
    fold_name: str = "final"
    """Of the fit that it is making, so that handlers can keep the folds' files apart."""
    bfloat16: bool | None = None
    device: str | None = None
    """None: a GPU where the process that does the work has one."""
    start: Mapping[str, Tensor] | None = None
    """A trained network's state, from ``init_from``."""

    shapes: Mapping[str, Shape] = field(default_factory=dict)
    """Once fitted: of every input that the network was trained on, forms too."""
    facts: Mapping[str, float] = field(default_factory=dict)
    """Once fitted: what was chosen inside the fold."""
    _parts: _Parts | None = None

    @property
    def parts(self) -> _Parts:
        """The fitted ``preprocessing``, ``network`` and ``calibration``."""
        assert self._parts is not None, "The estimator is not fitted."
        return self._parts

    @property
    def torch_device(self) -> torch.device:
        return torch.device(self.device or ("cuda" if torch.cuda.is_available() else "cpu"))

    def task(self, shapes: Mapping[str, Shape], outcome: Outcome) -> Task:
        """What the model is told, given the shapes of a dataset or of a fitted estimator."""
        names = self.views or [key for key in shapes if key == view_of(key) and key not in AUXILIARY]
        forms = {name: {key: shapes[key] for key in shapes if key != name == view_of(key)} for name in names}
        return Task(
            {name: shapes[name] for name in names},
            outputs=frozenset({"logits"}.union(*(loss.needs for _, loss in self.losses.values()))),
            outcome=outcome,
            main_views=self.main_views,
            forms=forms if self.model.uses_forms else {},
        )

    def scored_on(self, dataset: Dataset) -> tuple[str, ...]:
        """The views that it reads at test time. A visit needs at least one of them."""
        return self.model.scored_on(self.task(self.shapes or dataset.shapes, dataset.outcome))

    def describe(self) -> dict[str, Any]:
        """The model and its losses, as a study file would give them, with every setting filled in."""
        losses = {
            name: {"weight": weight, **loss.model_dump(mode="json")} for name, (weight, loss) in self.losses.items()
        }
        return {"model": {"name": self.plugin, **self.model.model_dump(mode="json", by_alias=True)}, "losses": losses}

    def new_network(self, task: Task) -> Network:
        """An unfitted network, with its pretrained weights."""
        network = self.model.network(task)
        network.initialise()
        if self.start is not None:
            adopt(network, self.start)
        return network

    def fit(
        self, dataset: Dataset, validation: Tensor | None = None, seed: int = 0, boards: Sequence[Board] = ()
    ) -> Self:
        """Fit every step on the dataset.

        Args:
            dataset: The training fold. No test visit may be in it.
            validation: Its rows for stopping and calibration. By default a fifth of the people are set aside.
            seed: Of all that is random.
            boards: Where the training is shown.

        Raises:
            InputError: If training diverges, or a GPU runs out of memory.
        """
        if validation is None:
            scorable = dataset.having(self.scored_on(dataset)).numpy()
            split = Splitter(dataset.people.numpy(), dataset.labels, dataset.outcome, scorable, seed).everyone()
            validation = torch.from_numpy(split.validation)
        device = self.torch_device
        try:
            with _SEEDED, torch.random.fork_rng(devices=[device] if device.type == "cuda" else []):
                torch.manual_seed(seed)
                return self._fit(dataset, validation, seed, boards)
        except torch.OutOfMemoryError:
            raise InputError(
                f'the GPU ran out of memory in "{self.name}". Lower the batch size, as in --model::batch_size 8, '
                "or give --device cpu."
            ) from None

    def _fit(self, dataset: Dataset, validation: Tensor, seed: int, boards: Sequence[Board]) -> Self:
        outcome, device = dataset.outcome, self.torch_device
        shapes = dict(self.task(dataset.shapes, outcome).views)
        for name in list(shapes) if self.model.uses_forms else ():
            shapes |= suitable_forms(dataset, name)
        task, calibration = self.task(shapes, outcome), outcome.calibration()
        preprocessing = Preprocessing.fit(dataset, shapes, self.adjustment)
        weights, scorable = person_weights(dataset.people), dataset.having(self.model.scored_on(task))
        labels = calibration.standardise(dataset.labels, weights)
        prepared = replace(preprocessing.transform(dataset), shapes=shapes, labels=labels)
        everyone = torch.arange(len(dataset))
        fold = Fold(
            inputs=prepared.inputs,
            present=prepared.present,
            labels=labels,
            people=dataset.people,
            training=everyone[~torch.isin(everyone, validation)],
            validation=validation[scorable[validation]] if scorable[validation].any() else validation,
            seed=seed,
            outcome=outcome,
            device=device,
            augment=augmentations(self.model, shapes, dataset.views, seed),
            _engine=partial(self._train, prepared, boards),
            _shared=dataset.labelled.setdefault(("fold", self.adjustment, seed), {}),
            _label_free=dataset.once(("fold", self.adjustment, seed), dict),
        )

        network, facts = self.new_network(task), {}
        trained_on = replace(fold, inputs=network.prepare(fold))
        network.to(device)
        if self.model.schedule() is not None:
            facts["epochs"] = float(trained_on.fit(network))
        held_out = replace(prepared, inputs=trained_on.inputs)[fold.validation]
        rows, logits = network.conclude(fold, logits_of(network, held_out, device))
        calibration.fit(rows, logits.cpu(), dataset.labels, weights * scorable)
        facts |= calibration.facts()
        if boards:
            shown = prepared[torch.cat([fold.validation, fold.training])[:SHOWN_VISITS]]
            panels, step = inspect(network, shown, device), int(facts.get("epochs", 0))
            score = {f"held-out {outcome.score_name}": outcome.score(logits.cpu(), labels[rows])}
            for board in boards:
                board.finish(panels, shown, score | facts | panels.facts, step)
        return replace(self, shapes=shapes, facts=facts, _parts=_Parts(preprocessing, network, calibration))

    def _train(
        self,
        prepared: Dataset,
        boards: Sequence[Board],
        fold: Fold,
        network: Network,
        name: str,
        own_losses: Mapping[str, Loss] | None,
        schedule: Schedule | None,
    ) -> int:
        """The engine behind ``Fold.train``, which gives ``own_losses``, and ``Fold.fit``, which gives none."""
        schedule = schedule or self.model.schedule()
        assert schedule is not None, "Give Fold.fit a schedule, as the model has none."
        sites = torch.full_like(fold.people, -1)
        dataset = replace(
            prepared, inputs=fold.inputs, present=fold.present, labels=fold.labels, people=fold.people, sites=sites
        )
        bfloat16 = self.bfloat16
        if bfloat16 is None:
            bfloat16 = fold.device.type == "cuda" and torch.cuda.is_bf16_supported(including_emulation=False)
        if own_losses is None:
            schedule = replace(schedule, epochs=self.epochs or schedule.epochs)
            wiring = {"optimizer": self.optimizer, "scheduler": self.lr_scheduler}
            trainer = FoldTrainer(network, self.losses, schedule, dataset, fold, bfloat16=bfloat16, **wiring)
            trainer.attach_all(self.handlers, f"{self.fold_name}/{name}" if name else self.fold_name)
        else:
            schedule = replace(schedule, epochs=min(schedule.epochs, self.epochs or schedule.epochs))
            losses = {key: (1.0, loss) for key, loss in own_losses.items()}
            trainer = FoldTrainer(network, losses, schedule, dataset, fold, validates=False, bfloat16=bfloat16)
        title = f"{self.name}, {name}" if name else self.name
        trainer.attach_all([lambda engine: still(f"{title}: epoch {engine.state.epoch} of at most {schedule.epochs}")])
        for board in boards:
            board.watch(trainer, name)
        return trainer.fit()

    def restored(
        self, shapes: Mapping[str, Shape], views: Mapping[str, View], outcome: Outcome, state: Mapping[str, Tensor]
    ) -> Self:
        """A fitted copy, from what a bundle stores. ``views`` are those that it scores.

        Raises:
            RuntimeError: If the state does not fit.
        """
        scored = {key: shape for key, shape in shapes.items() if view_of(key) in views}
        preprocessing = Preprocessing.unfitted(scored, views, self.adjustment)
        with torch.random.fork_rng(devices=[]):
            parts = _Parts(preprocessing, self.model.network(self.task(shapes, outcome)), outcome.calibration())
        parts.load_state_dict(state)
        return replace(self, shapes=shapes, _parts=parts.eval())

    def for_scoring(self, dataset: Dataset) -> Self:
        """On the CPU, and without all that only training needs."""
        preprocessing = self.parts.preprocessing.only(self.scored_on(dataset))
        parts = _Parts(preprocessing, self.parts.network.cpu(), self.parts.calibration).eval()
        return replace(self, optimizer=None, lr_scheduler=None, handlers=(), start=None, _parts=parts)

    def prepared(self, dataset: Dataset) -> Dataset:
        """The dataset as the network sees it at test time."""
        return self.parts.preprocessing.only(self.scored_on(dataset)).transform(dataset)

    def logits(self, dataset: Dataset) -> Tensor:
        """(N, size), before calibration. A visit's do not depend on who else is in the dataset."""
        return logits_of(self.parts.network.to(self.torch_device), self.prepared(dataset), self.torch_device)

    def predict(self, dataset: Dataset) -> dict[str, np.ndarray]:
        """``predicted`` and the outcome's other columns of ``predictions.csv``.

        Raises:
            InputError: If a score is not a number.
        """
        logits = self.logits(dataset)
        if not logits.isfinite().all():
            raise InputError("the model gave a score that is not a number. Look for extreme values in the inputs.")
        return self.parts.calibration.columns(logits, dataset.labels)

    def score(self, dataset: Dataset) -> float:
        """The outcome's headline measure on the visits that it can score. Higher is better."""
        scorable = dataset.having(self.scored_on(dataset))
        return dataset.outcome.score(self.parts.calibration(self.logits(dataset))[scorable], dataset.labels[scorable])
