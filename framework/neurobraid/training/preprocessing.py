"""Each input's fitted steps, in order: the builder's or the form's own, scaling, harmonisation, confound removal."""

from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, replace
from functools import partial

import torch
from torch import Tensor, nn

from neurobraid.contracts import Kind, Rows, Shape, chunk_rows, select
from neurobraid.data.dataset import Dataset, view_of
from neurobraid.data.storage import zeros
from neurobraid.data.views import CONFOUNDS, COVARIATES, PRESERVED, View
from neurobraid.training.confounds import Trend, evened
from neurobraid.training.harmonisation import ComBat
from neurobraid.training.steps import Standardise, Typical

ROUNDING_ERROR = 1e-3
"""In standard deviations of a feature."""


@dataclass(frozen=True)
class Adjustment:
    """What is taken out of every view but the covariates."""

    sites: int = 0
    """How many there are to harmonise; 0 switches ComBat off."""
    preserve: bool = False
    """Whether ComBat keeps the effect of the dataset's view ``preserved``."""
    confounds: bool = False
    """Whether the effect of the dataset's view ``confounds`` is removed."""
    local: bool = False
    """Whether the estimator has been adapted to a new site."""


class _Steps(nn.Module):
    """Of one view, or of one form of it. Each takes a batch of values, and the batch's nuisances."""

    def __init__(self, key: str, shape: Shape, view: View | None, adjustment: Adjustment) -> None:
        super().__init__()
        self.key, self.step = key, None
        if view is not None and key in view.forms:
            make_step = view.forms[key].step
            self.step = make_step() if make_step else None
        elif view is not None and view.connectome is not None:
            self.step = view.connectome.step()
        adjustment = Adjustment() if view_of(key) == COVARIATES else adjustment
        measured = _is_measured(view, shape)
        self.standardise = Standardise() if shape.kind is Kind.VECTOR else None
        self.combat = ComBat(adjustment.sites) if adjustment.sites and measured else None
        self.preserved = Trend() if self.combat and adjustment.preserve else None
        self.confounds = Trend() if adjustment.confounds else None
        self.local = ComBat(1) if adjustment.local and measured else None
        self.typical = Typical()

    def source(self, inputs: Collection[str]) -> str:
        """The input that it starts from: a built form's own, or else the view's."""
        return self.key if self.key in inputs else view_of(self.key)

    def forward(self, values: Tensor, sites: Tensor, nuisances: Mapping[str, Tensor]) -> Tensor:
        gaps = values.isnan() if self.standardise else None
        for step in filter(None, (self.step, self.standardise)):
            values = step(values)
        values = self._deconfounded(self._harmonised(values, sites, nuisances), nuisances, gaps)
        return values if self.local is None else self.local(values, torch.zeros_like(sites))

    def _harmonised(self, values: Tensor, sites: Tensor, nuisances: Mapping[str, Tensor]) -> Tensor:
        if self.combat is None:
            return values
        kept = 0 if self.preserved is None else self.preserved(nuisances[PRESERVED])
        return self.combat(values - kept, sites) + kept

    def _deconfounded(self, values: Tensor, nuisances: Mapping[str, Tensor], gaps: Tensor | None) -> Tensor:
        """An imputed value stays at the mean, since taking an effect off it would put the confound in."""
        if self.confounds is None:
            return values
        values = values - self.confounds(nuisances[CONFOUNDS])
        return values if gaps is None else values.masked_fill(gaps, 0)

    def fit(self, dataset: Dataset) -> Rows:
        """Returns the dataset's values to train on."""
        values, rows = dataset.inputs[self.source(dataset.inputs)], dataset.present[view_of(self.key)].nonzero()[:, 0]
        nuisances, sites = _nuisances(dataset), dataset.sites
        gaps = values[torch.arange(len(dataset))].isnan() if self.standardise and self.confounds else None
        changed = partial(_mapped, dataset, rows)
        for step in filter(None, (self.step, self.standardise)):
            step.fit(select(values, rows))
            values = changed(values, lambda chunk, _, step=step: step(chunk))  # type: ignore[misc]
        if self.combat is not None:
            residuals, trend = values, self.preserved
            if trend is not None:
                trend.fit(select(values, rows), nuisances[PRESERVED][rows], sites[rows])
                residuals = changed(values, lambda chunk, part: chunk - trend(nuisances[PRESERVED][part]))
            self.combat.fit(select(residuals, rows), sites[rows], dataset.people[rows])
            values = changed(values, lambda chunk, part: self._harmonised(chunk, sites[part], _at(nuisances, part)))
        if self.confounds is None:
            self.typical.fit(select(values, rows))
            return values
        self.confounds.fit(select(values, rows), nuisances[CONFOUNDS][rows], gaps=_rows(gaps, rows))
        residuals = changed(
            values, lambda chunk, part: self._deconfounded(chunk, _at(nuisances, part), _rows(gaps, part))
        )
        if self.standardise is None or gaps is None:
            self.typical.fit(select(residuals, rows))
            return residuals

        everyone = torch.arange(len(dataset))
        features, left = values[everyone], residuals[everyone]
        # Of a feature that is itself a confound only rounding error is left, which a model could scale up again.
        explained = left.abs().amax(0) < ROUNDING_ERROR
        self.standardise.gain[explained], self.confounds.slopes[:, explained], left[:, explained] = 0, 0, 0
        self.typical.fit(select(left, rows))
        gaps[~dataset.present[view_of(self.key)]] = True
        return evened(features, left, nuisances[CONFOUNDS], gaps)

    def transform(self, dataset: Dataset) -> Rows:
        values, nuisances = dataset.inputs[self.source(dataset.inputs)], _nuisances(dataset)
        if not any((self.step, self.standardise, self.combat, self.confounds, self.local)):
            return values
        rows = dataset.present[view_of(self.key)].nonzero()[:, 0]
        return _mapped(
            dataset, rows, values, lambda chunk, part: self(chunk, dataset.sites[part], _at(nuisances, part))
        )


def _is_measured(view: View | None, shape: Shape) -> bool:
    """Whether a scanner's effect can be harmonised: neither a table's cells nor a picture's pixels can."""
    return not (view and view.reads_cells) and shape.kind is not Kind.IMAGE


def _nuisances(dataset: Dataset) -> dict[str, Tensor]:
    everyone = torch.arange(len(dataset))
    return {name: dataset.inputs[name][everyone] for name in (CONFOUNDS, PRESERVED) if name in dataset.inputs}


def _at(tensors: Mapping[str, Tensor], rows: Tensor) -> dict[str, Tensor]:
    return {name: values[rows] for name, values in tensors.items()}


def _rows(values: Tensor | None, rows: Tensor) -> Tensor | None:
    return None if values is None else values[rows]


@torch.no_grad()
def _mapped(dataset: Dataset, rows: Tensor, values: Rows, change: Callable[[Tensor, Tensor], Tensor]) -> Rows:
    """``change`` gets a chunk of the rows' values, and their row numbers. Other rows become 0."""
    result = zeros(tuple(values.shape), dataset.scratch)
    for part in chunk_rows(values, rows):
        result[part] = change(values[part], part).float()
    return result


class Preprocessing(nn.Module):
    """The fitted steps of each input of a network, by its key."""

    def __init__(self, steps: Mapping[str, _Steps]) -> None:
        super().__init__()
        self.views = nn.ModuleDict({f"view_{key}": each for key, each in steps.items()})
        self.steps = dict(steps)

    @classmethod
    def unfitted(
        cls, shapes: Mapping[str, Shape], views: Mapping[str, View], adjustment: Adjustment
    ) -> "Preprocessing":
        """To load a stored state into."""
        return cls({key: _Steps(key, shape, views.get(view_of(key)), adjustment) for key, shape in shapes.items()})

    @classmethod
    def fit(cls, dataset: Dataset, shapes: Mapping[str, Shape], adjustment: Adjustment) -> "Preprocessing":
        """Fit each input once for all the estimators on these rows. Transforming this dataset then costs nothing."""

        def fitted(key: str) -> _Steps:
            steps = _Steps(key, shapes[key], dataset.views.get(view_of(key)), adjustment)
            dataset.once(steps, partial(steps.fit, dataset))
            return steps

        return cls({key: dataset.once(("steps", key, adjustment), partial(fitted, key)) for key in shapes})

    def only(self, views: Collection[str]) -> "Preprocessing":
        """The steps of these views and their forms."""
        return Preprocessing({key: steps for key, steps in self.steps.items() if view_of(key) in views})

    def transform(self, dataset: Dataset) -> Dataset:
        """The dataset with the network's inputs alone."""
        return replace(
            dataset,
            inputs={key: dataset.once(steps, partial(steps.transform, dataset)) for key, steps in self.steps.items()},
            present={key: dataset.present[view_of(key)] for key in self.steps},
        )

    def adapt(self, dataset: Dataset) -> None:
        """Add a last step that brings this dataset's site to the training mean and variance of each measured input."""
        for key, steps in self.steps.items():
            name = view_of(key)
            shape = dataset.shapes[steps.source(dataset.shapes)]
            if name == COVARIATES or not _is_measured(dataset.views.get(name), shape):
                continue
            steps.local = None
            values = select(steps.transform(dataset), dataset.present[name].nonzero()[:, 0])
            steps.local = ComBat(1)
            steps.local.fit_to_reference(values, steps.typical.mean, steps.typical.variance)


def suitable_forms(dataset: Dataset, name: str) -> dict[str, Shape]:
    """The forms of a view that suit these visits' values, by their key."""
    found, rows = {}, dataset.present[name].nonzero()[:, 0]
    for key, form in (dataset.views[name].forms if name in dataset.views else {}).items():
        source = key if form.build else name
        if source not in dataset.inputs:
            continue
        values = select(dataset.inputs[source], rows)
        if form.suits is None or dataset.once(("suits", key), partial(form.suits, values)):
            found[key] = dataset.shapes[source]
    return found
