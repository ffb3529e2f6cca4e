"""Fits models on tensors, with no files."""

import numpy as np
import torch
from sklearn.metrics import roc_auc_score

from neurobraid.contracts import Fold, Kind, Model, Shape, Task
from neurobraid.data.visits import Visits
from neurobraid.evaluation.splits import Splitter
from neurobraid.host import installed
from neurobraid.training.fitting import Fitter, Recipe
from neurobraid.workflows.recipes import read_losses

CPU = torch.device("cpu")
KINDS = {2: Kind.VECTOR, 3: Kind.MATRIX, 4: Kind.IMAGE}


def visits_of(views, labels, present=None, people=None):
    count = len(labels)
    inputs = {name: torch.as_tensor(np.asarray(values), dtype=torch.float32) for name, values in views.items()}
    masks = {name: torch.ones(count, dtype=torch.bool) for name in views} | (present or {})
    people = torch.arange(count) if people is None else torch.as_tensor(people)
    return Visits(inputs, masks, torch.as_tensor(labels).long(), people, torch.zeros(count, dtype=torch.long))


def fold_of(visits):
    """All rows train."""
    rows = torch.arange(len(visits))
    return Fold(visits.inputs, visits.present, visits.labels, visits.people, rows, rows[:0], 0)


def recipe_of(plugin, visits, epochs=None, losses=None, **settings):
    """The first view is the main one."""
    model = installed().create(Model, plugin, settings)
    weighted = read_losses(model.losses, losses or {})
    shapes = {name: Shape(KINDS[len(values.shape)], tuple(values.shape[1:])) for name, values in visits.inputs.items()}
    needs = frozenset(key for _, loss in weighted.values() for key in loss.needs)
    task = Task(shapes, int(visits.labels.max()) + 1, next(iter(shapes)), needs)
    return Recipe(plugin, plugin, model, weighted, task, epochs)


def fitter_of(visits, seed=0, device=CPU):
    labels = visits.labels.numpy()
    classes = [str(number) for number in range(labels.max() + 1)]
    split = Splitter(visits.people.numpy(), labels, np.ones(len(labels), dtype=bool), classes, seed).everyone()
    return Fitter(visits, torch.from_numpy(split.training), torch.from_numpy(split.validation), split.seed, device)


def auc_on_new_people(plugin, visits, trained_on, seed=0, **settings):
    """Fit on the first rows, and score the rest."""
    known, new = (visits.take(rows) for rows in torch.arange(len(visits)).tensor_split([trained_on]))
    recipe = recipe_of(plugin, known, **settings)
    probabilities = fitter_of(known, seed).fit(recipe).probabilities(new.only(recipe.scored_on), CPU)
    return roc_auc_score(new.labels, probabilities[:, 1])
