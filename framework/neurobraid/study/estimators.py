"""From the ``model``, ``losses`` and ``baselines`` keys to the estimators that a study compares."""

from collections import ChainMap
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import replace
from inspect import getdoc
from typing import Any

import torch

from neurobraid.contracts import Component, Kind, Loss, Model
from neurobraid.contracts.component import made
from neurobraid.data.dataset import Dataset
from neurobraid.data.views import COVARIATES
from neurobraid.errors import InputError, Problems, located
from neurobraid.host import installed, named
from neurobraid.results.records import Row
from neurobraid.study.config import StudyConfig
from neurobraid.training.engine import TRAINER_REFERENCES, Losses, build_optimizer, build_scheduler
from neurobraid.training.estimator import Estimator
from neurobraid.training.preprocessing import Adjustment

ABLATIONS = "ablations"
"""In ``baselines``, this stands for the parts of the study's own model."""
Entry = tuple[Estimator, Row]
"""An estimator, and how the results describe it."""


def read_losses(*specs: Any) -> Losses:
    """Each mapping of names to weights or settings is laid over those before it.

    Raises:
        InputError: For an unknown loss or setting, or if no weight is above 0.
    """
    if not all(isinstance(spec, Mapping) for spec in specs):
        raise InputError('"losses" should be names with weights, such as {cross_entropy: 1}.')
    problems, losses = Problems(), {}
    for name, given in ChainMap(*reversed(specs)).items():
        settings = dict(given) if isinstance(given, Mapping) else {"weight": given}
        with problems.collecting('"losses"'):
            weight = _weight(name, settings.pop("weight", 1))
            losses[name] = weight, installed().create(Loss, name, settings, siblings=["weight"])
    problems.raise_if_any()
    if not any(weight for weight, _ in losses.values()):
        raise InputError('"losses" are all switched off. Give one a weight above 0.')
    return {name: entry for name, entry in losses.items() if entry[0]}


def _weight(name: str, given: Any) -> float:
    with suppress(TypeError, ValueError):
        if not isinstance(given, bool) and 0 <= float(given) < float("inf"):
            return float(given)
    raise InputError(f'the weight of "{name}" is {given!r}, but it should be a number, 0 or above.')


def _entry(estimator: Estimator, role: Any, description: str = "") -> Entry:
    summary = " ".join((getdoc(type(estimator.model)) or "").split("\n\n")[0].split())
    return estimator, Row(estimator.name, role, description or summary, (), False)


def _variant(name: str, model: Model, losses: Losses, own: Estimator) -> Entry:
    changed = [f"{key} = {value}" for key, value in model if value != getattr(own.model, key)]
    changed += [f"no {loss} loss" for loss in own.losses if loss not in losses]
    description = f"{own.name} with {', '.join(changed) or 'other loss weights'}."
    return _entry(replace(own, name=name, model=model, losses=losses, handlers=()), "ablation", description)


def read_estimators(config: StudyConfig, problems: Problems, start: Estimator | None = None) -> list[Entry]:
    """As far as the config decides them, with the study's own model first. Empty if that has a fault.

    ``start`` is the trained estimator of ``init_from``.
    """
    losses = model = None
    with problems.collecting():
        plugin, settings = named(config.model, '"model"')
        if start is not None:
            if start.plugin != plugin:
                raise InputError(f'"init_from": it holds the model {start.plugin}. Give a {plugin} bundle.')
            settings = {key: getattr(start.model, key) for key in start.model.architecture} | settings
        model = installed().create(Model, plugin, settings)
        model = model.for_confounds() if config.confounds else model
        if not model.shareable or model.on_covariates:
            raise InputError(f'"model" is "{plugin}", which cannot go into a bundle. List it under "baselines".')
    with problems.collecting():
        losses = read_losses((model or Model).losses, config.losses)
    with problems.collecting():
        _try_wiring(config)
    if losses is None or model is None:
        return []
    own = Estimator(
        plugin,
        model,
        losses,
        plugin,
        main_views=tuple(config.main_view),
        epochs=config.epochs,
        optimizer=config.optimizer,
        lr_scheduler=config.lr_scheduler,
        handlers=config.handlers,
        bfloat16=config.bfloat16,
        device=config.device,
    )
    entries = [_entry(own, "model")]
    for spec in config.baselines if config.cross_validate else ():
        with problems.collecting('"baselines"'):
            entries += _baselines(spec, own, config)
    for estimator, row in entries:
        if config.task not in estimator.model.tasks:
            supported = " and ".join(sorted(estimator.model.tasks))
            problems.add(f'{row.role} "{row.name}" supports {supported}, but not {config.task}. Use another model.')
    used = {name: loss for estimator, _ in entries for name, (_, loss) in estimator.losses.items()}
    for name, loss in used.items():
        if config.task not in loss.tasks:
            supported = " and ".join(sorted(loss.tasks))
            problems.add(f'the loss "{name}" supports {supported}, but not {config.task}. Set its weight to 0.')
    return entries


def _try_wiring(config: StudyConfig) -> None:
    """So that a slip in these components shows before any scan is read. Those that need a trainer must wait."""

    def can_try(given: Any, needs: tuple[str, ...] = TRAINER_REFERENCES) -> bool:
        return given is not None and not (isinstance(given, Component) and given.refers_to(needs))

    parameters = [torch.zeros(1, 1, requires_grad=True)]
    if can_try(config.optimizer) or can_try(config.lr_scheduler):
        optimizer = build_optimizer(
            config.optimizer if can_try(config.optimizer) else torch.optim.SGD, parameters, 1e-3
        )
        if can_try(config.lr_scheduler):
            build_scheduler(config.lr_scheduler, optimizer, 10, 100)
    handlers = [each for each in config.handlers if can_try(each, (*TRAINER_REFERENCES, "optimizer", "lr_scheduler"))]
    with located('"handlers"'):
        for handler in filter(None, map(made, handlers)):
            if not (hasattr(handler, "attach") or callable(handler)):
                raise InputError(f"a {type(handler).__name__} has no attach(engine), and cannot be called. Drop it.")


def _baselines(spec: str | Mapping[str, Any], own: Estimator, config: StudyConfig) -> Iterator[Entry]:
    """A baseline inherits the settings that it lists as shared, and a variant of the study's model inherits all."""
    plugin, settings = named(spec, "an entry")
    ablations = own.model.ablations()
    if plugin == ABLATIONS or plugin in ablations:
        yield from (
            _variant(name, model, own.losses, own) for name, model in ablations.items() if plugin in (ABLATIONS, name)
        )
        return
    if spec == own.plugin:
        return
    name, losses = str(settings.pop("row", plugin)), settings.pop("losses", {})
    if plugin == own.plugin:
        model = installed().create(Model, plugin, own.model.model_dump(by_alias=True) | settings, ["row", "losses"])
        yield _variant(name, model, read_losses(model.losses, config.losses, losses), own)
        return
    kind = installed().offer(Model, plugin).plugin
    assert issubclass(kind, Model)
    inherited = {key: value for key, value in own.model if key in kind.inherits}
    model = installed().create(Model, plugin, inherited | settings, ["row", "losses"])
    if config.covariates or not model.on_covariates:
        baseline = Estimator(
            name,
            model,
            read_losses(model.losses, losses),
            plugin,
            views=(COVARIATES,) if model.on_covariates else None,
            epochs=own.epochs,
            bfloat16=own.bfloat16,
            device=own.device,
        )
        yield _entry(baseline, "baseline")


def for_dataset(entries: list[Entry], dataset: Dataset, adjustment: Adjustment) -> list[Entry]:
    """The rows of the results. Each network is built once here, so that a misfit shows early.

    Raises:
        InputError: If a model does not suit the views, or two rows have one name.
    """
    own, own_row = entries[0]
    with located(f'model "{own.name}"'):
        found = [_checked(replace(own, adjustment=adjustment), own_row, dataset)]
    (own, own_row), problems = found[0], Problems()
    for estimator, row in entries[1:]:
        with problems.collecting(f'{row.role} "{row.name}"'):
            estimator = replace(estimator, adjustment=adjustment)
            if row.role != "baseline":
                found.append(_checked(estimator, row, dataset, own))
                continue
            main_views = own_row.scored_on if len(own_row.scored_on) == 1 else own.main_views
            estimator = replace(estimator, main_views=main_views)
            for suffix, model in estimator.model.rows(estimator.task(dataset.shapes, dataset.outcome)).items():
                name = f"{row.name}_{suffix}" if suffix else row.name
                found.append(_checked(replace(estimator, name=name, model=model), row, dataset, own))
    found += _additions(found, dataset)
    names = [row.name for _, row in found]
    for name in sorted({name for name in names if names.count(name) > 1}):
        problems.add(f'two rows are called "{name}". Give one another name, with the key "row".')
    problems.raise_if_any()
    return found


def _additions(entries: list[Entry], dataset: Dataset) -> Iterator[Entry]:
    """The study's model with the confounds left in, and with the covariates as one more view."""
    own, own_row = entries[0]
    variant = replace(own, handlers=())
    if own.adjustment.confounds:
        unadjusted = replace(
            variant, name=f"{own.name}_unadjusted", adjustment=replace(own.adjustment, confounds=False)
        )
        yield _checked(*_entry(unadjusted, "ablation", f"{own.name} with the confounds left in."), dataset, own)
    if any(row.scored_on == (COVARIATES,) and row.needs_more for _, row in entries):
        views = (*own.task(dataset.shapes, dataset.outcome).views, COVARIATES)
        name, main_views = f"{own.name}_plus_covariates", (*own_row.scored_on, COVARIATES)
        both = replace(variant, name=name, views=views, main_views=main_views)
        with suppress(InputError):  # A model that takes one view, or no vector, has no such row.
            entry = _checked(*_entry(both, "addition", f"{own.name}, given the covariates too."), dataset, own)
            if COVARIATES in entry[1].scored_on:
                yield entry


def _checked(estimator: Estimator, row: Row, dataset: Dataset, own: Estimator | None = None) -> Entry:
    task = estimator.task(dataset.shapes, dataset.outcome)
    for name, shape in task.views.items():
        if shape.kind not in estimator.model.accepts:
            raise InputError(
                f'the view "{name}" is of the kind {shape.kind}, but this model takes only: '
                f"{', '.join(sorted(estimator.model.accepts))}. Change the view, or use another model."
            )
    scored_on = estimator.scored_on(dataset)
    with torch.random.fork_rng(devices=[]):
        estimator.new_network(task)
    needs_more = own is not None and not _read(dataset, scored_on) <= _read(dataset, own.scored_on(dataset))
    return estimator, replace(row, name=estimator.name, scored_on=scored_on, needs_more=needs_more)


def _read(dataset: Dataset, views: tuple[str, ...]) -> set[str]:
    """What these views hold. A vector counts by its features, as covariates may be among a table's columns."""
    found: set[str] = set()
    for view in views:
        shape = dataset.shapes[view]
        found.update(shape.names if shape.kind is Kind.VECTOR and shape.names else [view])
    return found
