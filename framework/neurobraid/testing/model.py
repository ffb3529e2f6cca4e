"""The contract of a model."""

import io
from collections.abc import Mapping, Sequence

import torch
from torch import Tensor

from neurobraid.contracts import Batch, Loss, Model, Network, Task
from neurobraid.data.dataset import Dataset
from neurobraid.outcomes import OUTCOMES
from neurobraid.testing.plugin import attempting, check_plugin, described, require, same
from neurobraid.testing.trial import CPU, VISITS, default_task, fitted, made_up_visits, outcomes_of, taken
from neurobraid.training.inspection import inspect


class _Supervision(Loss):
    """The task's own loss, on logits that it has checked."""

    classes: int

    def compute(self, outputs: Mapping[str, Tensor], batch: Batch) -> Tensor:
        require(
            outputs["logits"].requires_grad,
            "No gradient reaches the logits. Do not detach them; if prepare fits everything, let schedule return None.",
        )
        return batch.outcome.loss(_logits_in(outputs, len(batch.labels), self.classes), batch.labels, batch.weights)


def check_model(model: Model | type[Model], *, task: Task | None = None, losses: Sequence[Loss] = ()) -> None:
    """Raise ContractError unless the model keeps its contract, when the engine fits it to made-up visits.

    By default it is tried on each of its ``tasks``, with two and three classes, on views of the kinds that it
    ``accepts``. ``losses`` are trained on beside the task's own.
    """
    model = check_plugin(model, Model)
    require(model.tasks and model.tasks <= OUTCOMES.keys(), f"tasks should hold some of: {', '.join(OUTCOMES)}.")
    for each in [task] if task else [default_task(model, outcome) for outcome in outcomes_of(model)]:
        _check_task(model, each, [_Supervision(classes=each.classes), *losses])


def _check_task(model: Model, task: Task, losses: Sequence[Loss]) -> None:
    with attempting("network(task)", "Narrow accepts, or pass a task that suits the model."):
        first, second = model.network(task), model.network(task)
    require(isinstance(first, Network), "network() should return a subclass of neurobraid.contracts.Network.")
    require(
        first is not second and not set(first.parameters()) & set(second.parameters()),
        "Two networks share their weights, so folds would mix. Build everything anew in network().",
    )
    scored_on = model.scored_on(task)
    require(scored_on and set(scored_on) <= set(task.views), "scored_on should name some of the task's views.")
    training, new = made_up_visits(task, VISITS), made_up_visits(task, 12, seed=1)
    estimator = fitted(model, task, losses, training)
    network, task = estimator.parts.network, estimator.task(estimator.shapes, task.outcome)
    visits = estimator.parts.preprocessing.transform(training)
    batch = estimator.prepared(new).batch(new.having(scored_on).nonzero()[:, 0])
    rows = torch.arange(len(batch.labels))

    def scored(network: Network, rows: Tensor) -> Tensor:
        with torch.no_grad():
            outputs = network.eval()(taken(batch.inputs, rows), taken(batch.present, rows))
        return _logits_in(outputs, len(rows), task.classes)

    with attempting("Scoring", "forward is given only the views in scored_on, and any number of visits."):
        together, alone = scored(network, rows), torch.cat([scored(network, row[None]) for row in rows])
    require(together.isfinite().all(), "The logits are not finite. Take care with a visit that lacks a view.")
    require(same(together, scored(network, rows)), "Scoring twice gives two answers. Be random only if self.training.")
    require(
        same(together, alone, 1e-4),
        "A visit's logits depend on who else is in the batch. In evaluation mode, use only fitted statistics.",
    )
    require(
        same(together, scored(fitted(model, task, losses, training[:]).parts.network, rows), 1e-4),
        "Two fits with one seed differ. Draw random numbers from torch's own generator, or seed with fold.seed.",
    )
    if not model.shareable:
        return
    _check_explanations(network, batch, visits)
    advice = "Keep all that scoring needs in parameters, or in tensors named in super().__init__(...)."
    with attempting("Saving the network and loading it into a new one", advice):
        torch.save(network.state_dict(), saved := io.BytesIO())
        restored = model.network(task)
        restored.load_state_dict(torch.load(io.BytesIO(saved.getvalue()), weights_only=True))
        require(same(together, scored(restored, rows)), f"A reloaded network gives other logits. {advice}")
    _check_privacy(network, visits)


def _logits_in(outputs: object, visits: int, classes: int) -> Tensor:
    logits = outputs.get("logits") if isinstance(outputs, Mapping) else None
    require(
        isinstance(logits, Tensor) and logits.shape == (visits, classes),
        f'forward should return {{"logits": (B, task.classes)}}, here ({visits}, {classes}), not {described(logits)}.',
    )
    assert isinstance(logits, Tensor)
    return logits


def _check_explanations(network: Network, batch: Batch, visits: Dataset) -> None:
    """What a run asks of the study's own model once it is fitted."""
    inputs = {view: values.clone().requires_grad_() for view, values in batch.inputs.items()}
    advice = "Reports take slopes through forward: change no input in place, and detach one before leaving torch."
    with attempting("Explaining a score", advice):
        if (logits := network(inputs, batch.present)["logits"]).requires_grad:
            slopes = torch.autograd.grad(logits[:, 0].sum(), list(inputs.values()), materialize_grads=True)
            require(
                all(slope.isfinite().all() for slope in slopes),
                "The slopes of the logits are not finite, but reports show them. Guard roots and logs of 0.",
            )
    with attempting("inspect", "It is given any number of visits, and returns Panels."):
        inspect(network, visits, CPU)


def _check_privacy(network: Network, visits: Dataset) -> None:
    for view, values in visits.inputs.items():
        own = values[visits.present[view].nonzero()[:, 0]].flatten(1)
        for name, kept in network.state_dict().items():
            if isinstance(kept, Tensor) and kept.numel() and kept.numel() % own.shape[1] == 0:
                gaps = torch.cdist(kept.reshape(-1, own.shape[1]).float(), own, p=torch.inf)
                require(
                    not (gaps < 1e-6).any(),
                    f'"{name}" holds a training visit\'s own values, and bundles are shared. Keep weights or averages.',
                )
