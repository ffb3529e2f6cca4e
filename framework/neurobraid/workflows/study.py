"""Checks a config and its table as a whole, reads the scans, and gives a study that is ready to fit."""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import torch

from neurobraid.bundle.loading import Bundle, load_bundle
from neurobraid.cohort.table import Cohort
from neurobraid.contracts import Kind, Model, Task
from neurobraid.data.extraction import Extraction, extract
from neurobraid.data.views import View, make_view
from neurobraid.data.visits import Visits
from neurobraid.errors import InputError, Problems, choices, located
from neurobraid.evaluation.splits import Split, Splitter
from neurobraid.imaging.atlas import Atlas
from neurobraid.limits import FEWEST_AVERAGED
from neurobraid.progress import say
from neurobraid.results.records import Row, Scan
from neurobraid.tables import categories as labels
from neurobraid.tables import fold, read_table
from neurobraid.training.fitting import Recipe
from neurobraid.workflows.config import TrainConfig
from neurobraid.workflows.recipes import COVARIATES, Choice, make_recipes, read_choices

MOST_COPIES = 100


@dataclass(frozen=True)
class Plan:
    """All that is known before any scan is read. It may have faults, which are in the cohort's problems."""

    config: TrainConfig
    cohort: Cohort
    atlas: Atlas
    views: dict[str, View]
    choices: list[Choice]
    labels: list[str]
    classes: tuple[str, ...]
    sites: list[str]
    folds: list[str] | None
    start: Bundle | None

    @property
    def class_numbers(self) -> np.ndarray:
        return np.array([self.classes.index(label) for label in self.labels])

    def splits(self, scorable: np.ndarray, copies: Sequence[tuple[int, int]] = ()) -> list[Split]:
        """Those of the cross-validation, and last the fit on everyone."""
        config = self.config
        splitter = Splitter(self.cohort.people, self.class_numbers, scorable, self.classes, config.seed, copies)
        splits = []
        with located(f'{self.cohort.table.path.name}, column "{config.label}"'):
            for repeat in range(config.repeats * config.cross_validate):
                if config.split:
                    splits += splitter.by_shares(config.split, repeat)
                elif self.folds:
                    splits += splitter.by_column(self.folds, repeat)
                else:
                    splits += splitter.by_count(int(config.folds), repeat)
            return [*splits, splitter.everyone()]


@dataclass(frozen=True)
class Study:
    plan: Plan
    extraction: Extraction
    visits: Visits
    recipes: list[Recipe]
    rows: list[Row]
    """The study's own model is first in both."""
    splits: list[Split]
    site_names: list[str]
    """Those that are harmonised. They go into the bundle, so none is as small as to stand for a person."""

    @property
    def atlas_spaces(self) -> set[str]:
        """Those in which the scored views were parcellated."""
        readings = (found for (_, view), found in self.extraction.readings.items() if view in self.rows[0].scored_on)
        return {reading.record.atlas_space for reading in readings if reading.record.atlas_space is not None}

    @property
    def settings(self) -> dict[str, Any]:
        """The config with every plugin's defaults filled in."""
        views = {name: view.describe() for name, view in self.plan.views.items() if name != COVARIATES}
        return {**self.plan.config.science(), "views": views, **self.recipes[0].describe()}


def plan_study(config: TrainConfig) -> Plan:
    problems = Problems()
    chosen = read_choices(config, problems)
    atlas, start, cohort = Atlas(config.atlas), None, None
    if config.init_from is not None:
        with problems.collecting('"init_from"'):
            start = load_bundle(config.init_from)
            if chosen and start.manifest.model["name"] != chosen[0].plugin:
                raise InputError(
                    f"it holds the model {start.manifest.model['name']}. Give a {chosen[0].plugin} bundle."
                )
    with problems.collecting():
        cohort = Cohort(read_table(config.cohort, expect=[config.subject]), config.subject, config.exclude, problems)
    if cohort is None or not len(cohort):
        problems.raise_if_any()
    assert cohort is not None
    views = _views(config, cohort, atlas, chosen[0].model if chosen else None)
    diagnoses = cohort.categories(config.label, "label")
    classes: tuple[str, ...] = ()
    if diagnoses is not None:
        with problems.collecting(f'{config.cohort.name}, column "{config.label}"'):
            classes = labels.classes(diagnoses, config.positive)
    sites = cohort.categories(config.site, "site") if config.site else None
    folds = _folds(cohort, config.folds) if isinstance(config.folds, str) and not config.split else None
    plan = Plan(
        config, cohort, atlas, views, chosen, diagnoses or [], classes, sites or [""] * len(cohort), folds, start
    )
    if classes and all(plan.labels) and (folds or config.split or isinstance(config.folds, int)):
        with problems.collecting():
            plan.splits(np.ones(len(cohort), dtype=bool))
    return plan


def _views(config: TrainConfig, cohort: Cohort, atlas: Atlas, model: Model | None) -> dict[str, View]:
    views, problems = {}, cohort.problems
    before = len(problems.lines)
    if COVARIATES in config.views:
        problems.add(f'the name "{COVARIATES}" is kept for the key of that name. Rename the view.')
    covariates = {COVARIATES: config.covariate_view | {"columns": config.covariates}} if config.covariates else {}
    for name, spec in (config.views | covariates).items():
        with problems.collecting(f'view "{name}"'):
            view = make_view(name, spec, atlas, accepts=model.accepts if model else Model.accepts)
            if _is_optional(spec) and not all(map(cohort.table.has, view.columns)):
                say(f'The default view "{name}" is left out: the table has no column "{view.columns[0]}".')
            elif fold(config.label) in map(fold, view.columns):
                raise InputError(f'it reads "{config.label}", which is the label. Take that column out.')
            elif view.modality.reads == "cells" and fold(config.subject) in map(fold, view.columns):
                raise InputError(f'it reads "{config.subject}", which is the subject\'s id. Take that column out.')
            elif cohort.has_columns(view):
                if view.modality.output_kind() is Kind.VOLUME:
                    atlas.check()
                views[name] = view.bound(cohort.values_by_person)
    names = [name for name in views if name != COVARIATES]
    if len(problems.lines) == before:
        if not names:
            problems.add(
                f"{config.cohort.name} has no column for any default view ({', '.join(config.views)}). "
                'Name its columns so, or give "views" in a study file.'
            )
        elif config.main_view is not None and config.main_view not in names:
            problems.add(f'"main_view" is "{config.main_view}", which is no view. {choices(config.main_view, names)}')
        cohort.require_any([views[name] for name in names])
    return views


def _is_optional(spec: Mapping[str, Any]) -> bool:
    """The command line gives a nested false as text."""
    return str(spec.get("optional")).lower() in ("true", "yes", "1")


def _folds(cohort: Cohort, column: str) -> list[str] | None:
    folds = cohort.categories(column, "folds")
    first: dict[str, str] = {}
    for visit, (subject, name) in enumerate(zip(cohort.subjects, folds or [], strict=False)):
        if name and first.setdefault(subject, name) != name:
            cohort.problems.add(
                f'{cohort.where(visit, [column])}: this person is in fold "{name}" and in fold "{first[subject]}". '
                "Put all visits of one person in one fold."
            )
    return folds


def scans_of(cohort: Cohort, extraction: Extraction) -> list[Scan]:
    return [
        Scan(cohort.subjects[visit], cohort.visits[visit], view, reading.record, reading.failure)
        for (visit, view), reading in sorted(extraction.readings.items())
    ]


def read_scans(plan: Plan, scratch: Path) -> Extraction:
    return extract(plan.cohort, list(plan.views.values()), plan.config.store, plan.config.pool, scratch)


def make_study(plan: Plan, extraction: Extraction) -> Study:
    config, problems = plan.config, plan.cohort.problems
    copies = _copies(plan.cohort, extraction)
    problems.raise_if_any()
    for name, view in plan.views.items():
        if name not in extraction.shapes and _is_optional(config.views.get(name, {})):
            say(f'The default view "{name}" is left out: its column is empty.')
        elif name not in extraction.shapes:
            problems.add(f'view "{name}": no visit has anything in {", ".join(view.columns)}. Take the view out.')
    problems.raise_if_any()
    plan = replace(plan, views={name: view for name, view in plan.views.items() if name in extraction.shapes})
    task = Task(extraction.shapes, len(plan.classes), config.main_view)
    recipes, rows = map(list, zip(*make_recipes(plan.choices, task, config.epochs), strict=True))
    sizes = Counter(site for site, _ in set(zip(plan.sites, plan.cohort.subjects, strict=True)))
    site_names = labels.ordered(site for site, size in sizes.items() if config.harmonise and size >= FEWEST_AVERAGED)
    visits = extraction.visits(plan.cohort, torch.from_numpy(plan.class_numbers), plan.sites, site_names)
    splits = plan.splits(visits.having(recipes[0].scored_on).numpy(), copies)
    for name, present in visits.present.items():
        if (fewest := min(len(visits.people[split.fitted][present[split.fitted]].unique()) for split in splits)) < 2:
            problems.add(f'view "{name}": a training fold has it for {fewest} people, too few to learn. Take it out.')
    if plan.start is not None:
        state = plan.start.predictor.network.state_dict()
        recipes[0] = replace(recipes[0], start=state)
        recipes[0].network()
        parts = recipes[0].model.ablations()
        recipes = [replace(recipe, start=state) if recipe.name in parts else recipe for recipe in recipes]
        _refuse_seen(plan.cohort, extraction, plan.start, splits)
    problems.raise_if_any()
    return Study(plan, extraction, visits, recipes, rows, splits, site_names)


def _copies(cohort: Cohort, extraction: Extraction) -> list[tuple[int, int]]:
    """Pairs of visits that have one scan under two ids. Public cohorts hold a few; many mean a slip in the table."""
    owners: dict[str, list[int]] = defaultdict(list)
    pairs, lines = [], {}
    for (visit, view), reading in sorted(extraction.readings.items()):
        if not reading.files:
            continue
        others = [
            other for other in owners[reading.files][:MOST_COPIES] if cohort.subjects[other] != cohort.subjects[visit]
        ]
        if others:
            pairs += [(other, visit) for other in others]
            found = f'view "{view}" is the very same scan as that of {cohort.subjects[others[0]]}.'
            lines[visit] = f"{cohort.where(visit)}: its {found}"
            reading.record.warnings.append(f"The {found} Neither is trained on while the other is tested.")
        owners[reading.files].append(visit)
    if len(lines) > min(MOST_COPIES, len(cohort) / 10):
        cohort.problems.add(*(f"{line} Give one person one id, or correct the path." for line in lines.values()))
    else:
        for line in lines.values():
            say(f"{line} Neither is trained on while the other is tested.")
    return pairs


def _refuse_seen(cohort: Cohort, extraction: Extraction, start: Bundle, splits: Sequence[Split]) -> None:
    for visit in sorted({int(visit) for split in splits for visit in split.test}):
        if start.manifest.has_seen(extraction.marks(visit)):
            cohort.problems.add(
                f'{cohort.where(visit)}: the bundle in "init_from" was trained on this scan, so it cannot be tested '
                'on it. List the subject under "exclude", or pretrain without them.'
            )
