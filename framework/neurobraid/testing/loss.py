"""The contract of a loss."""

from collections.abc import Mapping
from dataclasses import replace

import torch
from torch import Tensor

from neurobraid.contracts import Batch, Kind, Loss, Model, Shape, Task
from neurobraid.testing.plugin import attempting, check_plugin, described, require, same
from neurobraid.testing.trial import VISITS, default_task, fitted, made_up_visits, taken

Outputs = Mapping[str, Tensor]


def check_loss(
    loss: Loss | type[Loss],
    *,
    outputs: Outputs | None = None,
    batch: Batch | None = None,
    model: Model | None = None,
    task: Task | None = None,
) -> None:
    """Raise ContractError unless the loss keeps its contract.

    A loss that needs more than ``logits`` needs an example: pass ``outputs``, with their ``batch`` if the loss reads
    its inputs, or a ``model`` that gives them, with a ``task`` if the default one does not suit it. A ``task``
    with another ``outcome`` tries the loss on numbers or on survival.
    """
    loss = check_plugin(loss, Loss)
    if model is not None:
        outputs, batch = _from_training(loss, model, task or default_task(model))
    if outputs is None:
        outputs = {"logits": torch.randn(12, task.classes if task else 3, generator=torch.Generator().manual_seed(0))}
    require(
        set(loss.needs) <= set(outputs),
        f"The loss needs {', '.join(loss.needs)}. Pass example outputs, or a model that gives them.",
    )
    if batch is None:
        count, classes = len(outputs[loss.needs[0]]), outputs["logits"].shape[1] if "logits" in outputs else 2
        batch = made_up_visits(task or Task({"view0": Shape(Kind.VECTOR, (5,))}, classes), count).batch(
            torch.arange(count)
        )
    outputs = {key: outputs[key] for key in loss.needs}

    value, moves = _computed(loss, outputs, batch, "an ordinary batch")
    require(moves, "No gradient reaches the outputs. Use torch operations on them, with no detach, item or argmax.")
    require(same(value, _computed(loss, outputs, batch, "the same batch")[0]), "Two calls differ. Keep no state.")
    _computed(loss, outputs, replace(batch, labels=torch.zeros_like(batch.labels)), "a batch of one class")
    if "logits" in outputs:
        _computed(loss, {**outputs, "logits": outputs["logits"] * 1e3}, batch, "very confident logits")
    if all(values.shape[:1] == batch.labels.shape for values in outputs.values()) and model is None:
        _computed(loss, *_rows(outputs, batch, torch.tensor([0])), "a batch of one visit")
        require(
            same(
                value, _computed(loss, *_rows(outputs, batch, torch.arange(len(batch.labels)).roll(5)), "it")[0], 1e-4
            ),
            "The order of the visits changes the loss, but batches are shuffled. Treat every row alike.",
        )


def _from_training(loss: Loss, model: Model, task: Task) -> tuple[Outputs, Batch]:
    seen = []

    class Witness(Loss):
        needs = loss.needs

        def compute(self, outputs: Outputs, batch: Batch) -> Tensor:
            seen.append((outputs, batch))
            return outputs["logits"].mean()

    fitted(model, task, [Witness()], made_up_visits(task, VISITS))
    require(seen, "That model takes no gradient steps, so it uses no loss. Pass another.")
    return seen[-1]


def _rows(outputs: Outputs, batch: Batch, rows: Tensor) -> tuple[Outputs, Batch]:
    inputs, present = taken(batch.inputs, rows), taken(batch.present, rows)
    return taken(outputs, rows), Batch(
        inputs, present, batch.labels[rows], batch.weights[rows], batch.people[rows], batch.outcome
    )


def _computed(loss: Loss, outputs: Outputs, batch: Batch, what: str) -> tuple[Tensor, bool]:
    """The loss, and whether it has a gradient other than zero."""
    leaves = {
        key: values.detach().clone().requires_grad_(values.is_floating_point()) for key, values in outputs.items()
    }
    with attempting(f"compute, on {what},", "List every output that it reads in needs, and change none in place."):
        value = loss.compute(leaves, batch)
        require(
            isinstance(value, Tensor) and value.ndim == 0, f"compute gave {described(value)}. Return a scalar tensor."
        )
        if value.requires_grad:
            value.backward()
    gradients = [leaf.grad for leaf in leaves.values() if leaf.grad is not None]
    advice = "Use log_softmax rather than the log of a probability, and guard roots and means of nothing."
    require(value.isfinite(), f"On {what} the loss is not finite. {advice}")
    require(all(grad.isfinite().all() for grad in gradients), f"On {what} the gradient is not finite. {advice}")
    return value, any(grad.any() for grad in gradients)
