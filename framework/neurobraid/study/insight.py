"""What the study's own model did on one test fold: its explanations and its panels."""

from typing import Any

import torch

from neurobraid.data.dataset import Dataset
from neurobraid.results.records import EXPLAINED_VISITS
from neurobraid.training.attribution import attribute
from neurobraid.training.estimator import Estimator
from neurobraid.training.inspection import inspect


def insight_of(estimator: Estimator, test: Dataset) -> dict[str, Any]:
    """The fields of an ``Insight``, as tensors and plain values."""
    device, contrasts = estimator.torch_device, test.outcome.contrasts()
    # At random, as a cohort table is often sorted by class or by site.
    shown = torch.randperm(len(test), generator=torch.Generator().manual_seed(0))[:EXPLAINED_VISITS].sort().values
    contrasts = contrasts[1:] if len(contrasts) == 2 else contrasts  # Of two classes, each is the other's mirror.
    prepared = estimator.prepared(test)[shown]
    effects: dict[str, Any] = {}
    directions: dict[str, Any] = {}
    for batch in prepared.batches(device):
        found = [attribute(estimator, batch, contrast.expand(len(batch.labels), -1)) for contrast in contrasts]
        for view, (slopes, _) in found[-1].items():
            visits = max(1, int(prepared.present[view].sum()))
            size = torch.stack([each[view][1].abs().sum(0) for each in found]).mean(0)
            effects[view] = effects.get(view, 0) + size.float() / visits
            directions[view] = directions.get(view, 0) + slopes.sum(0).float() / visits

    everything = estimator.parts.preprocessing.transform(test)[shown]
    panels, groups = inspect(estimator.parts.network, everything, device), everything.outcome.strata(everything.labels)
    embeddings = {}
    for view, points in panels.embeddings.items():
        has = everything.present.get(view, torch.ones(len(everything), dtype=torch.bool))
        embeddings[view] = points.cpu()[has], groups[has]
    return {
        "effects": effects,
        "directions": directions,
        "facts": {name: float(value) for name, value in {**estimator.facts, **panels.facts}.items()},
        "members": {name: {key: float(value) for key, value in row.items()} for name, row in panels.members.items()},
        "weights": {title: {key: row.cpu() for key, row in table.items()} for title, table in panels.weights.items()},
        "distributions": {title: values.cpu() for title, values in panels.distributions.items()},
        "embeddings": embeddings,
    }
