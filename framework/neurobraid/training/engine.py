"""The one MONAI trainer. It sums named, weighted losses, and stops early on people set aside from the training fold."""

import logging
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from math import ceil, isfinite
from typing import Any

import torch
from ignite.engine import Events
from ignite.handlers import EarlyStopping
from monai.engines import Trainer
from monai.handlers import EarlyStopHandler, LrScheduleHandler
from torch import Tensor
from torch.optim import lr_scheduler

from neurobraid.contracts import Batch, Component, Fold, Loss, Network, Schedule
from neurobraid.contracts.component import made
from neurobraid.data.dataset import Dataset
from neurobraid.errors import InputError, located
from neurobraid.training import ranks

Losses = Mapping[str, tuple[float, Loss]]
"""Weights and losses, by name."""
VALIDATION_LOSS = "validation/loss"
TRAINER_REFERENCES = ("trainer", "trainer_name", "network", "network_def")
"""What a component's config can refer to only once a fold is being trained."""


@torch.no_grad()
def logits_of(network: Network, dataset: Dataset, device: torch.device) -> Tensor:
    """(N, size) on the CPU, in full precision, for a dataset that is preprocessed already."""
    network.eval()
    parts = [network(batch.inputs, batch.present)["logits"].float().cpu() for batch in dataset.batches(device)]
    logits, wanted = torch.cat(parts), (len(dataset), dataset.outcome.size)
    if logits.shape != wanted:
        raise InputError(
            f"the network should give one row for each visit, and one output for each class or number: here {wanted}, "
            f"not {tuple(logits.shape)}. Correct its last layer."
        )
    return logits


def loss_terms(losses: Losses, outputs: Mapping[str, Tensor], batch: Batch) -> dict[str, Tensor]:
    """Each loss before its weight, and their weighted sum as ``total``.

    Raises:
        InputError: If a loss needs an output that the network does not give.
    """
    lines = [
        f'the loss "{name}" needs the output "{key}", which this model does not give. Set its weight to 0. '
        f"The model gives: {', '.join(outputs)}."
        for name, (_, loss) in losses.items()
        for key in loss.needs
        if key not in outputs
    ]
    if lines:
        raise InputError(*lines)
    terms = {name: loss.compute(outputs, batch) for name, (_, loss) in losses.items()}
    return {**terms, "total": torch.stack([weight * terms[name] for name, (weight, _) in losses.items()]).sum()}


@dataclass
class _Batches:
    """One epoch's batches, of nearly equal size, so that the last is never a visit or two."""

    dataset: Dataset
    fold: Fold
    rows: Tensor
    size: int | None

    def __post_init__(self) -> None:
        self.order, self.weights = torch.Generator().manual_seed(self.fold.seed), self.fold.weights
        self.whole = None if self.size else self.dataset.batch(self.rows, self.fold.device, self.weights)

    def __len__(self) -> int:
        return ceil(len(self.rows) / (self.size or len(self.rows)))

    def __iter__(self) -> Iterator[Batch]:
        if self.whole is not None:
            yield self._augmented(self.whole)
            return
        for rows in self.rows[torch.randperm(len(self.rows), generator=self.order)].tensor_split(len(self)):
            yield self._augmented(self.dataset.batch(rows, self.fold.device, self.weights))

    def _augmented(self, batch: Batch) -> Batch:
        inputs = dict(batch.inputs)
        for key, augment in self.fold.augment.items():
            if key in inputs and tuple(inputs[key].shape[1:]) == self.dataset.shapes[key].size:
                has = batch.present[key]
                inputs[key] = inputs[key].index_put((has,), augment(inputs[key][has])) if has.any() else inputs[key]
        return replace(batch, inputs=inputs)


class _Output(dict[Any, Any]):
    """A step's ``loss`` and its terms. MONAI's handlers look for the losses at place 0 unless told otherwise."""

    def __missing__(self, key: Any) -> Any:
        if key != 0:
            raise KeyError(key)
        return {name: value for name, value in self.items() if name not in ("pred", "label", "total")}


class FoldTrainer(Trainer):
    """Trains one network on one fold.

    Handlers find ``network`` and ``optimizer`` on the engine. ``state.output`` holds a step's ``loss``, each of its
    terms, ``pred`` and ``label``. ``state.metrics`` holds the epoch's ``loss/...``, ``validation/...`` and
    ``learning_rate``.

    Args:
        network: It is changed in place.
        losses: Their weighted sum is minimised.
        schedule: The epochs, the batch size and the defaults of the optimiser.
        dataset: The fold's visits, with the inputs that the network trains on.
        fold: Gives the rows, the seed, the device and the augmentation.
        validates: False for a part that gives no logits, such as an autoencoder.
        optimizer: A component or callable that is given the parameters. By default AdamW.
        scheduler: Likewise, given the optimiser.
        bfloat16: For the network's products while training. Losses, validation and scoring stay in float32.
    """

    def __init__(
        self,
        network: Network,
        losses: Losses,
        schedule: Schedule,
        dataset: Dataset,
        fold: Fold,
        *,
        validates: bool = True,
        optimizer: Any = None,
        scheduler: Any = None,
        bfloat16: bool = False,
    ) -> None:
        self.network, self.losses, self.schedule, self.bfloat16 = network.to(fold.device), losses, schedule, bfloat16
        self.dataset, self.fold = dataset.resident(fold.device), fold
        self.validates = validates and len(fold.validation) > 0
        batches = _Batches(self.dataset, fold, fold.training, schedule.batch_size)
        super().__init__(fold.device, schedule.epochs, batches, iteration_update=FoldTrainer.step, decollate=False)  # type: ignore[arg-type]
        self.logger = logging.getLogger("neurobraid.trainer")
        self.logger.disabled = True  # Ignite logs every epoch, and each error before it raises it.
        self.references: dict[str, Any] = {"trainer": self, "network": network, "network_def": network}
        self.optimizer = self.references["optimizer"] = self._optimizer(optimizer)
        self._sums: dict[str, Tensor] = {}
        self._shared = schedule.batch_size is not None and ranks.can_share(network)
        self._kept: tuple[float, int, dict[str, Tensor]] | None = None
        self.add_event_handler(Events.STARTED | Events.EPOCH_COMPLETED, self._measure)
        self._attach_scheduler(scheduler)
        if self.validates and schedule.patience is not None:
            self.add_event_handler(Events.EPOCH_COMPLETED, self._keep_if_best)
            stopping = EarlyStopping(schedule.patience, lambda engine: -engine.state.metrics[VALIDATION_LOSS], self)
            stopping.logger.disabled = True
            self.add_event_handler(Events.EPOCH_COMPLETED, stopping)

    def _optimizer(self, given: Any) -> torch.optim.Optimizer:
        parameters = [parameter for parameter in self.network.parameters() if parameter.requires_grad]
        if given is None:
            rate, decay = self.schedule.learning_rate, self.schedule.weight_decay
            return torch.optim.AdamW(parameters, lr=rate, weight_decay=decay, fused=True)
        return build_optimizer(given, parameters, self.schedule.learning_rate, self.references)

    def _attach_scheduler(self, given: Any) -> None:
        epochs, steps = self.schedule.epochs, self.schedule.epochs * len(self.data_loader)  # type: ignore[arg-type]
        if given is not None:
            scheduler = build_scheduler(given, self.optimizer, epochs, steps, self.references)
        elif self.schedule.one_cycle:
            peaks = [group["lr"] for group in self.optimizer.param_groups]
            scheduler = lr_scheduler.OneCycleLR(self.optimizer, peaks, max(steps, 4), cycle_momentum=False)
        else:
            return
        self.references["lr_scheduler"] = scheduler
        by_step = isinstance(scheduler, lr_scheduler.OneCycleLR | lr_scheduler.CyclicLR)
        arguments: Callable[[Any], Any] = (
            self._watched_loss if isinstance(scheduler, lr_scheduler.ReduceLROnPlateau) else lambda _: ()
        )
        LrScheduleHandler(scheduler, print_lr=False, epoch_level=not by_step, step_transform=arguments).attach(self)

    def _watched_loss(self, _: Any) -> float:
        return self.state.metrics.get(VALIDATION_LOSS, self.state.metrics["loss/total"])

    def attach_all(self, handlers: Sequence[Any], name: str = "") -> None:
        """Attach handlers, or their config. One with no ``attach`` is called with the engine after each epoch.

        Config can refer to ``@trainer``, ``@network``, ``@optimizer`` and ``@lr_scheduler``, and to ``name`` as
        ``@trainer_name``.
        """
        for given in handlers:
            with located('"handlers"'):
                handler = made(given, {**self.references, "trainer_name": name})
            if isinstance(handler, EarlyStopHandler):
                handler.set_trainer(self)
            if hasattr(handler, "attach"):
                handler.attach(self)
            elif handler is not None:
                self.add_event_handler(Events.EPOCH_COMPLETED, handler)

    def step(self, batch: Batch) -> _Output:
        """One gradient step."""
        self.network.train()
        results = []

        def closure() -> Tensor:
            """An optimiser such as L-BFGS calls this several times in one step."""
            results.append(self._backward(batch))
            return results[-1]["loss"]

        self.optimizer.step(closure)  # type: ignore[arg-type]
        output = results[0]
        self._sums = {name: self._sums.get(name, 0) + output[name] for name in (*self.losses, "total")}
        return output

    def _backward(self, batch: Batch) -> _Output:
        self.optimizer.zero_grad()
        with torch.autocast(self.fold.device.type, torch.bfloat16, enabled=self.bfloat16):
            if self._shared:
                outputs = ranks.shared_forward(self.network, batch)
            else:
                outputs = self.network(batch.inputs, batch.present)
        outputs = {key: value.float() if value.is_floating_point() else value for key, value in outputs.items()}
        terms = loss_terms(self.losses, outputs, batch)
        if terms["total"].requires_grad:
            terms["total"].backward()
        if self._shared:
            ranks.sum_gradients(self.network)
        terms = {name: term.detach() for name, term in terms.items()}
        logits = {"pred": outputs["logits"].detach()} if "logits" in outputs else {}
        return _Output(terms | logits, loss=terms["total"], label=batch.labels)

    def fit(self) -> int:
        """Train, and return the epoch whose weights are kept.

        Raises:
            InputError: If a loss stops being a number.
        """
        self.run()
        self.network.zero_grad()
        self.network.eval()
        if self._kept is None:
            return self.state.epoch
        self.network.load_state_dict(self._kept[2])
        return self._kept[1]

    def _measure(self) -> None:
        metrics = {f"loss/{name}": float(total) / self.state.epoch_length for name, total in self._sums.items()}
        self._sums, scores = {}, {}
        if self.validates:
            rows, outcome = self.fold.validation, self.fold.outcome
            logits, labels = logits_of(self.network, self.dataset[rows], self.fold.device), self.fold.labels[rows]
            metrics[VALIDATION_LOSS] = ranks.agreed(float(outcome.loss(logits, labels, self.fold.weights[rows])))
            scores = {f"validation/{outcome.score_name.lower().replace('²', '2')}": outcome.score(logits, labels)}
        if not all(map(isfinite, metrics.values())):
            raise InputError(
                f"training diverged in epoch {self.state.epoch}: a loss is not a number. "
                "Lower the model's learning rate, or look for extreme values in qc.html."
            )
        self.state.metrics.update(metrics | scores, learning_rate=self.optimizer.param_groups[0]["lr"])

    def _keep_if_best(self) -> None:
        loss = self.state.metrics[VALIDATION_LOSS]
        if self._kept is None or loss < self._kept[0]:
            self._kept = (
                loss,
                self.state.epoch,
                {name: each.clone() for name, each in self.network.state_dict().items()},
            )


def build_optimizer(
    given: Any, parameters: Sequence[Tensor], learning_rate: float, references: Mapping[str, Any] | None = None
) -> torch.optim.Optimizer:
    """The study's ``optimizer``. As config, it gets these parameters and this rate unless it has its own."""
    with located('"optimizer"'):
        if isinstance(given, Component):
            arguments = [] if "params" in given.root else [parameters]
            optimizer = given.build(*arguments, references=references, lr=learning_rate)
        else:
            optimizer = given(parameters)
        if not isinstance(optimizer, torch.optim.Optimizer):
            raise InputError(f"it gives a {type(optimizer).__name__}. Give an optimiser, such as torch.optim.SGD.")
    return optimizer


def build_scheduler(
    given: Any, optimizer: torch.optim.Optimizer, epochs: int, steps: int, references: Mapping[str, Any] | None = None
) -> Any:
    """The study's ``lr_scheduler``. As config, it gets the run's length unless it has ``T_max`` or ``total_steps``."""
    with located('"lr_scheduler"'):
        if isinstance(given, Component):
            arguments = [] if "optimizer" in given.root else [optimizer]
            references = {**(references or {}), "optimizer": optimizer}
            scheduler = given.build(*arguments, references=references, T_max=epochs, total_steps=steps)
        else:
            scheduler = given(optimizer)
        if not hasattr(scheduler, "step"):
            raise InputError(f"it gives a {type(scheduler).__name__}. Give a scheduler of torch.optim.lr_scheduler.")
    return scheduler
