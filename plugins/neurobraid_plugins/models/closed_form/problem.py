"""One feature map on one input of a training fold, with the work that its members share."""

from collections.abc import Mapping
from copy import deepcopy
from dataclasses import dataclass, replace
from math import ceil

import torch
from torch import Tensor

from neurobraid.contracts import Fold, Rows, chunks, select
from neurobraid_plugins.models.closed_form.design import Basis, Design
from neurobraid_plugins.models.closed_form.features import FeatureMap
from neurobraid_plugins.models.closed_form.ridge import PENALTIES
from neurobraid_plugins.models.closed_form.sample import Sample, Solution

MOST_VISITS = 2000
"""In one decomposition, whose cost grows with the cube of the smaller of visits and features."""
FEW_FEATURES = 512
"""With no more than this, any number of visits is decomposed at once."""


def code_key(view: str) -> str:
    """The key, among a network's inputs, of the vector that an encoder makes of a view."""
    return f"{view}:code"


def texture_key(view: str) -> str:
    """The key of a picture's finer code, from the early stages of a pretrained encoder."""
    return f"{view}:texture"


@dataclass(frozen=True)
class Source:
    """What a member reads: a view, one of its forms, or several tables side by side."""

    views: tuple[str, ...]
    keys: tuple[str, ...]
    """Among the network's inputs, one for each of ``views``."""
    form: str = ""
    """In words, for the report."""

    @property
    def title(self) -> str:
        name = self.views[0] if len(self.views) == 1 else "all tables"
        return f"{name} ({self.form})" if self.form else name

    @classmethod
    def of(cls, view: str, key: str | None = None) -> "Source":
        """A view, or the form of it that has this key.

        >>> Source.of("bold", "bold:sharp_tangent").title
        'bold (sharp tangent)'
        """
        key = key or view
        form = key.removeprefix(view).removeprefix(":").replace("_", " ")
        return cls((view,), (key,), form)

    def has(self, present: Mapping[str, Tensor]) -> Tensor:
        """(B,) booleans: the visits with any of its views."""
        return torch.stack([present[view] for view in self.views]).any(0)

    def read(self, inputs: Mapping[str, Tensor], present: Mapping[str, Tensor]) -> Tensor:
        """A batch (B, ...). A table that a visit lacks is at its mean, 0."""
        if len(self.keys) == 1:
            return inputs[self.keys[0]]
        pairs = zip(self.views, self.keys, strict=True)
        return torch.cat([inputs[key] * present[view][:, None] for view, key in pairs], 1)

    def values(self, fold: Fold) -> Rows:
        """(n, ...) for the fold's visits that have it."""
        rows = self.has(fold.present).nonzero()[:, 0]
        if len(self.keys) == 1:
            return select(fold.inputs[self.keys[0]], rows)
        tables = {key: fold.inputs[key][rows] for key in self.keys}
        return self.read(tables, {view: fold.present[view][rows] for view in self.views})


class Problem:
    """All label-free work is done once for a fold, whichever model or permutation asks for it first.

    Args:
        fold: The training fold.
        source: The input.
        features: An unfitted feature map. It is left as it is: the fitted one is ``design.features``.
        balanced: Weigh each class equally.
    """

    def __init__(self, fold: Fold, source: Source, features: FeatureMap, *, balanced: bool = False) -> None:
        self.fold, self.source = fold, source
        self.sample = Sample.of(fold, source.has(fold.present).nonzero()[:, 0], balanced=balanced)
        self.key = (source, tuple(fold.origins.get(key) for key in source.keys), repr(features))

        def fitted_design() -> Design:
            fitted, values = deepcopy(features), source.values(fold)
            fitted.fit(values)
            return Design(fitted, values)

        self.design = fold.once(("design", self.key), fitted_design, label_free=True)
        self.is_small = len(self.sample.rows) <= MOST_VISITS
        self.has_basis = self.is_small or self.design.width <= FEW_FEATURES

    def basis(self, *, standardise: bool = False) -> Basis:
        """The principal coordinates."""
        balanced = self.sample.balanced
        return self.fold.once(
            ("basis", self.key, standardise, balanced),
            lambda: Basis(self.design, self.sample, standardise=standardise),
            label_free=not balanced,
        )

    def table(self) -> Tensor:
        """The features themselves, (n, D) in float64."""
        return torch.cat([block for _, block in self.design.blocks()]).double()

    def ridge(self, *, standardise: bool = False) -> Solution:
        """Ridge regression on the features, which are first scaled to unit variance if ``standardise``."""
        if not self.has_basis:
            return self._ridge_in_shards(standardise)
        basis = self.basis(standardise=standardise)
        return on_features(basis.ridge.solution(self.sample), basis)

    def _ridge_in_shards(self, standardise: bool) -> Solution:
        """The mean of ridge regressions on disjoint groups of people (Zhang et al. 2015), at a cost linear in them.

        A person's held-out score is their own shard's without them, and the other shards' as they are.
        """
        sample, design = self.sample, self.design
        shards = sample.inner_folds(ceil(len(sample.rows) / MOST_VISITS))
        weights = torch.zeros(design.width, len(PENALTIES), sample.targets.shape[1], dtype=torch.float64)
        held_out = torch.zeros(len(PENALTIES), *sample.targets.shape, dtype=torch.float64)
        mean = torch.zeros(design.width, dtype=torch.float64)
        for shard in shards:
            part, values = sample.take(shard), select(design.values, shard.nonzero()[:, 0])
            basis = Basis(Design(design.features, values), part, standardise=standardise)
            coefficients = basis.ridge.coefficients(part.targets)
            weights += basis.weights(coefficients.movedim(0, 1).flatten(1)).view_as(weights)
            held_out[:, shard] = basis.ridge.held_out(part.targets) - basis.points @ coefficients
            mean += basis.mean / len(shards)
        scores = [design.features(chunk) @ weights.flatten(1).float() for chunk in chunks(design.values)]
        held_out += torch.cat(scores).unflatten(1, weights.shape[1:]).movedim(1, 0)
        return Solution.averaged(sample, mean, weights.movedim(1, 0), held_out)


def on_features(solution: Solution, basis: Basis) -> Solution:
    """From a solution on a basis's points to the same one on its features."""
    weights = basis.weights(solution.weights)
    return replace(solution, weights=weights, bias=solution.bias - basis.mean.double() @ weights)
