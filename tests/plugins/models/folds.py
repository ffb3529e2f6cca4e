"""Fits models on tensors, with no files."""

import numpy as np
import torch

from neurobraid.contracts import Fold, Kind, Model, Shape
from neurobraid.data.dataset import Dataset
from neurobraid.host import installed
from neurobraid.outcomes import Classes
from neurobraid.study.estimators import read_losses
from neurobraid.training.estimator import Estimator

CPU = torch.device("cpu")
KINDS = {2: Kind.VECTOR, 3: Kind.MATRIX, 4: Kind.IMAGE, 5: Kind.VOLUME}


def visits_of(views, labels, present=None, people=None, outcome=None):
    count, labels = len(labels), torch.as_tensor(labels)
    inputs = {name: torch.as_tensor(np.asarray(values), dtype=torch.float32) for name, values in views.items()}
    shapes = {name: Shape(KINDS[values.ndim], tuple(values.shape[1:])) for name, values in inputs.items()}
    masks = {name: torch.ones(count, dtype=torch.bool) for name in views} | (present or {})
    people = torch.arange(count) if people is None else torch.as_tensor(people)
    labels = labels.long() if outcome is None else labels.double()
    outcome = outcome or Classes(tuple(map(str, range(int(labels.max()) + 1))))
    return Dataset(inputs, masks, shapes, labels, people, torch.full((count,), -1), outcome)


def fold_of(visits):
    """All rows train."""
    rows = torch.arange(len(visits))
    return Fold(visits.inputs, visits.present, visits.labels, visits.people, rows, rows[:0], 0, visits.outcome)


def estimator_of(plugin, visits, epochs=None, losses=None, main_views=None, **settings):
    """By default the first view is MX-ARM's main one."""
    model = installed().create(Model, plugin, settings)
    main_views = main_views or (tuple(visits.shapes)[:1] if plugin == "mx_arm" else ())
    weighted = read_losses(model.losses, losses or {})
    return Estimator(plugin, model, weighted, plugin, main_views=main_views, epochs=epochs, device="cpu")


def auc_on_new_people(plugin, visits, trained_on, seed=0, **settings):
    """Fit on the first rows, and give the outcome's score on the rest."""
    return estimator_of(plugin, visits, **settings).fit(visits[:trained_on], seed=seed).score(visits[trained_on:])
