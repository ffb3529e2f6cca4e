"""The columns of a study's table: views, label, folds and confounds. Faults go to the cohort's problems."""

import re
from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd
from torch import Tensor

from neurobraid.cohort.table import EXCLUDE, Cohort
from neurobraid.contracts import Kind, Model, Outcome
from neurobraid.data.sources import has_columns, is_missing, require_any
from neurobraid.data.view_settings import make_view
from neurobraid.data.views import AUXILIARY, CONFOUNDS, COVARIATES, PRESERVED, View
from neurobraid.errors import InputError, choices
from neurobraid.imaging.atlas import Atlas
from neurobraid.outcomes import OUTCOMES
from neurobraid.progress import say
from neurobraid.study.config import StudyConfig
from neurobraid.tables import casefold, gap_codes, is_unknown

FEW_VALUES = 10
"""A label with no more values than this holds categories, among which -1 or 9 is nothing unusual."""
CODE_AMONG_CATEGORIES = re.compile(r"-99+|999+")


def read_views(config: StudyConfig, cohort: Cohort, model: Model | None) -> dict[str, View]:
    """The study's views, and those that hold its covariates, its confounds and the columns that ComBat preserves."""
    views, problems = {}, cohort.problems
    before, atlas = len(problems.lines), Atlas(config.atlas)
    for name in sorted(config.views.keys() & set(AUXILIARY)):
        problems.add(f'the name "{name}" is kept for the columns of a key. Rename the view.')
    auxiliary = {COVARIATES: config.covariates, CONFOUNDS: config.confounds, PRESERVED: config.preserve}
    specs = config.views | {name: _auxiliary_spec(config, columns) for name, columns in auxiliary.items() if columns}
    accepts = (model or Model).accepts - ({Kind.VECTOR} if model and model.wants_connectomes else set())
    for name, spec in specs.items():
        with problems.collecting(f'view "{name}"'):
            view = make_view(name, spec, atlas, accepts=accepts)
            if view.optional and not all(map(cohort.table.has, view.columns)):
                say(f'The default view "{name}" is left out: the table has no column "{view.columns[0]}".')
                continue
            _refuse_outcome_and_id(view, config)
            if has_columns(cohort, view):
                own_atlas = view.modality.context.atlas
                if own_atlas and view.modality.output_kind() is Kind.VOLUME:
                    own_atlas.check()
                views[name] = view
    names = [name for name in views if name not in AUXILIARY]
    if len(problems.lines) == before:
        if not names:
            problems.add(
                f"{cohort.table.name} has no column for any default view ({', '.join(config.views)}). "
                'Name its columns so, or give "views" in a study file.'
            )
        for name in config.main_view if names else ():
            if name not in names:
                problems.add(f'"main_view" is "{name}", which is no view. {choices(name, names)}')
    return views


def _auxiliary_spec(config: StudyConfig, columns: Sequence[str]) -> dict[str, object]:
    """``covariate_view`` serves three keys, so a setting that lists columns is cut down to this key's own."""
    others = set(map(casefold, [*config.covariates, *config.confounds, *config.preserve])) - set(map(casefold, columns))
    spec: dict[str, object] = {"columns": list(columns)}
    for key, value in config.covariate_view.items():
        spec[key] = [item for item in value if casefold(str(item)) not in others] if isinstance(value, list) else value
    return spec


def _refuse_outcome_and_id(view: View, config: StudyConfig) -> None:
    roles = {config.label: "the label", config.event: "the event"}
    if view.reads_cells:
        roles[config.subject] = "the subject's id"
    for column, role in roles.items():
        if column is not None and casefold(column) in map(casefold, view.columns):
            raise InputError(f'it reads "{column}", which is {role}. Take that column out.')


def settle_cells(config: StudyConfig, cohort: Cohort, views: dict[str, View]) -> dict[str, list[str]]:
    """Blank the codes for a gap, and then fix each column's type in ``views``. Returns the codes."""
    columns = [column for view in views.values() if view.reads_cells for column in view.columns]
    codes: dict[str, list[str]] = {}
    with cohort.problems.collecting():
        labels = set(cohort.cells(config.label)) if cohort.table.has(config.label) else set()
        negative_time = config.task == "survival" and any(label.startswith("-") for label in labels)  # Refused later.
        if labels and (config.missing is not None or (len(labels) > FEW_VALUES and not negative_time)):
            columns.append(config.label)
        codes = gap_codes(cohort.table, dict.fromkeys(columns), config.missing, rows=cohort.rows)
        cohort.blank(codes)
    sound = not cohort.problems.lines
    for name, view in list(views.items()):
        del views[name]
        with cohort.problems.collecting(f'view "{name}"'):
            views[name] = view.bound(cohort.values_by_person)
    own = [view for name, view in views.items() if name not in AUXILIARY]
    if own and (sound or len(own) == len(config.views)):
        require_any(cohort, own)
    require_filled(cohort, views)
    return codes


def require_filled(cohort: Cohort, views: Mapping[str, View]) -> None:
    """An effect cannot be taken out for a visit that lacks the confound, and imputing it would leave the effect in."""
    for name, key in {CONFOUNDS: "confounds", PRESERVED: "preserve"}.items():
        for column in views[name].columns if name in views else ():
            gaps = [visit for visit, value in enumerate(cohort.values(column)) if is_missing(value)]
            if gaps:
                more = f", as are {len(gaps) - 1} more ({_some(cohort, gaps[1:])})" if len(gaps) > 1 else ""
                cohort.problems.add(
                    f"{cohort.where(gaps[0], [column])}: the cell is empty{more}, "
                    f'but "{key}" needs every value. {EXCLUDE}'
                )


def _some(cohort: Cohort, visits: Sequence[int]) -> str:
    names = [cohort.subjects[visit] for visit in visits[:10]]
    return ", ".join(names if len(visits) <= 10 else [*names, "..."])


def read_outcome(config: StudyConfig, cohort: Cohort) -> tuple[Outcome, Tensor] | None:
    """The outcome and every visit's label. None if they have a fault."""
    kind = OUTCOMES[config.task]
    columns = {role: getattr(config, role) for role in kind.roles}
    found = {role: cohort.filled(column, role) for role, column in columns.items()}
    cells = {role: values for role, values in found.items() if values is not None}
    if len(cells) < len(columns) or _refuse_unknown(config, cohort, cells["label"]):
        return None

    def where(visit: int, role: str) -> str:
        return cohort.where(visit, [columns[role]])

    with cohort.problems.collecting():
        outcome = kind.read(cells, where, {key: getattr(config, key) for key in kind.options})
        for role, values in cells.items():
            _refuse_outcome_as_confound(config, cohort, role, values)
        return outcome, outcome.encode(cells, where)
    return None


def _codes_among_categories(labels: set[str]) -> set[str]:
    """Runs of nines, and a lone negative digit that continues no scale, such as -4 beside 0 and 1."""
    if len(labels) > FEW_VALUES:
        return set()
    codes = set(filter(CODE_AMONG_CATEGORIES.fullmatch, labels))
    negative = [label for label in labels - codes if label.startswith("-")]
    if len(labels) > 2 and len(negative) == 1 and re.fullmatch("-[1-9]", negative[0]):
        number = int(negative[0])
        if not labels & {str(number + 1), str(-number)}:
            codes.add(negative[0])
    return codes


def _refuse_unknown(config: StudyConfig, cohort: Cohort, labels: Sequence[str]) -> bool:
    """A label such as "Unknown" is no diagnosis, unless ``missing`` says that the column has no codes."""
    missing = config.missing
    if missing == [] or (isinstance(missing, Mapping) and casefold(config.label) in map(casefold, missing)):
        return False
    codes = _codes_among_categories(set(labels))
    unknown = [at for at, label in enumerate(labels) if is_unknown(label) or label in codes]
    for visit in unknown:
        cohort.problems.add(
            f'{cohort.where(visit, [config.label])}: "{labels[visit]}" says that the label is not known. {EXCLUDE} '
            f'If it is a class, set "missing: {{{config.label}: []}}".'
        )
    cohort.suggest_excluding(unknown)
    return bool(unknown)


def _refuse_outcome_as_confound(config: StudyConfig, cohort: Cohort, role: str, cells: Sequence[str]) -> None:
    for column in filter(cohort.table.has, [*config.confounds, *config.preserve]):
        table = pd.DataFrame({role: cells, "other": cohort.values(column)})
        numbers = table.apply(pd.to_numeric, errors="coerce")
        kinds = table.nunique()
        renamed = len(table.drop_duplicates()) == kinds.max() == kinds.min() <= len(table) / 4
        rescaled = numbers.notna().all(axis=None) and kinds.min() > 1 and abs(np.corrcoef(numbers.T)[0, 1]) > 0.999
        if (renamed or rescaled) and casefold(column) != casefold(getattr(config, role)):
            raise InputError(f'the confound "{column}" is the {role} under another name. Take that column out.')


def read_folds(cohort: Cohort, column: str) -> list[str] | None:
    """Each visit's test fold, from a column."""
    folds = cohort.categories(column, "folds")
    first: dict[str, str] = {}
    for visit, (subject, name) in enumerate(zip(cohort.subjects, folds or [], strict=False)):
        if first.setdefault(subject, name) != name:
            cohort.problems.add(
                f'{cohort.where(visit, [column])}: this person is in fold "{name}" and in fold "{first[subject]}". '
                "Put all visits of one person in one fold."
            )
    return folds
