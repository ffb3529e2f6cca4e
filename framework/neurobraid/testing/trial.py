"""A few epochs of the real engine on made-up visits."""

from collections.abc import Mapping, Sequence

import torch
from torch import Tensor

from neurobraid.contracts import Kind, Loss, Model, Shape, Task
from neurobraid.data.dataset import Dataset
from neurobraid.outcomes import Classes, Numbers, Outcome, Survival
from neurobraid.testing.plugin import attempting
from neurobraid.training.estimator import Estimator

CPU = torch.device("cpu")
SIZES = {Kind.MATRIX: (12, 12), Kind.IMAGE: (1, 32, 32), Kind.VECTOR: (5,), Kind.VOLUME: (1, 16, 16, 16)}
VISITS = 60
VALIDATION = torch.arange(48, VISITS)


def default_task(model: Model, outcome: Outcome | None = None) -> Task:
    """One view of each kind that the model accepts, or two where it accepts one kind."""
    outcome = outcome or outcomes_of(model)[0]
    if model.on_covariates:
        return Task({"covariates": Shape(Kind.VECTOR, SIZES[Kind.VECTOR])}, outcome=outcome)
    kinds = [kind for kind in SIZES if kind in model.accepts and (kind is not Kind.VOLUME or len(model.accepts) == 1)]
    if len(kinds) == 1:
        kinds *= 2
    views = {f"view{index}": Shape(kind, SIZES[kind]) for index, kind in enumerate(kinds)}
    return Task(views, main_view="view0", outcome=outcome)


def outcomes_of(model: Model) -> list[Outcome]:
    """Those of the tasks that the model supports, with two and three classes."""
    return [each for each in (Classes(), Classes(("0", "1", "2")), Numbers(), Survival()) if each.name in model.tasks]


def made_up_visits(task: Task, count: int, seed: int = 0) -> Dataset:
    """Some people have two visits. Where there are several views, the first visit and some others lack one."""
    random, rows = torch.Generator().manual_seed(seed), torch.arange(count)
    people = rows * 5 // 6
    severity = people % max(task.classes, 2)
    noise = torch.rand(count, generator=random, dtype=torch.float64)
    labels = {
        Classes.name: severity,
        Numbers.name: severity + noise,
        Survival.name: torch.stack([(10 * noise + 5 - 4 * severity).round(), people % 5 > 0], 1),
    }[task.outcome.name]
    inputs, present = {}, {}
    for index, (name, shape) in enumerate(task.views.items()):
        values = torch.randn(count, *shape.size, generator=random) + 0.3 * severity.view(-1, *[1] * len(shape.size))
        if shape.kind is Kind.MATRIX:
            values = ((values + values.mT) / 4).sigmoid()
            values.diagonal(dim1=1, dim2=2).fill_(1)
        elif shape.kind in (Kind.IMAGE, Kind.VOLUME):
            values = values.sigmoid()
        present[name] = (rows % 11 != len(task.views) - 1 - index) | (len(task.views) == 1)
        values[~present[name]] = 0
        inputs[name] = values
    return Dataset(inputs, present, task.views, labels, people, torch.full((count,), -1), task.outcome)


def fitted(model: Model, task: Task, losses: Sequence[Loss], dataset: Dataset) -> Estimator:
    """After three epochs."""
    weighted = {f"{type(loss).__name__}{index}": (1.0, loss) for index, loss in enumerate(losses)}
    advice = (
        "Logits must be (B, task.classes). Outputs and gradients must be finite, also for a visit that lacks a view. "
        "To try other views, pass task."
    )
    views, main_views = tuple(task.views), task.main_views
    with attempting("Fitting", advice):
        estimator = Estimator("checked", model, weighted, views=views, main_views=main_views, epochs=3, device="cpu")
        return estimator.fit(dataset, VALIDATION)


def taken(tensors: Mapping[str, Tensor], rows: Tensor) -> dict[str, Tensor]:
    """The same rows of each tensor."""
    return {key: values[rows] for key, values in tensors.items()}
