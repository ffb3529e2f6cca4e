"""Where each visit's view is: its files, or its cells of the cohort table."""

import os
from collections.abc import Sequence
from pathlib import Path

from neurobraid.cohort.table import EXCLUDE, Cohort
from neurobraid.data.views import Source, View
from neurobraid.errors import InputError
from neurobraid.tables import SEPARATOR, is_gap, resolve


def is_missing(cell: str) -> bool:
    """R and BIDS write NA or n/a for an empty cell. A dot may be the table's own folder."""
    return is_gap(cell) and cell != "."


def exists(path: Path) -> bool:
    """Whether the file is there. ``all.mat#3`` stands for a part of ``all.mat``."""
    return any(map(os.path.exists, [str(path), str(path).rpartition("#")[0]]))


def has_columns(cohort: Cohort, view: View) -> bool:
    """Whether the table has all of the view's columns. Each that it lacks goes to the cohort's problems."""
    before = len(cohort.problems.lines)
    for column in view.columns:
        with cohort.problems.collecting(f'view "{view.name}"'):
            _cells(cohort, view, column)
    if view.anatomy:
        with cohort.problems.collecting(f'view "{view.name}", whose "anatomy" may be empty where there is no T1 scan'):
            _cells(cohort, view, view.anatomy)
    return len(cohort.problems.lines) == before


def require_any(cohort: Cohort, views: Sequence[View]) -> None:
    """Each visit needs at least one of these views."""
    columns = [_cells(cohort, view, column) for view in views for column in view.columns]
    names = " or ".join(view.name for view in views)
    for visit, cells in enumerate(zip(*columns, strict=True)):
        if all(map(is_missing, cells)):
            cohort.problems.add(f"{cohort.where(visit)}: there is nothing for the view {names}. {EXCLUDE}")


def sources_of(cohort: Cohort, view: View) -> list[Source | None]:
    """What each visit gives the view's transform; None where it lacks the view, or a file is not there."""
    if view.reads_cells:
        rows = zip(*map(cohort.values, view.columns), strict=True)
        return [None if all(map(is_missing, row)) else dict(zip(view.columns, row, strict=True)) for row in rows]
    sources: list[Source | None] = [None] * len(cohort)
    several = view.modality.reads == "paths"
    for visit, cell in enumerate(cohort.cells(view.columns[0])):
        if not is_missing(cell):
            with cohort.problems.collecting(cohort.where(visit, view.columns)):
                paths = [_path(cohort, part) for part in (cell.split(SEPARATOR) if several else [cell])]
                paths = [view.modality.locate(path, cohort.subjects[visit], cohort.visits[visit]) for path in paths]
                sources[visit] = tuple(paths) if several else paths[0]
    return sources


def anatomy_of(cohort: Cohort, view: View) -> list[Path | None]:
    """Each visit's T1 scan, where the view asks for one and the visit has it."""
    paths: list[Path | None] = [None] * len(cohort)
    for visit, cell in enumerate(cohort.cells(view.anatomy) if view.anatomy else ()):
        if not is_missing(cell):
            with cohort.problems.collecting(cohort.where(visit, [str(view.anatomy)])):
                paths[visit] = _path(cohort, cell)
    return paths


def _cells(cohort: Cohort, view: View, column: str) -> list[str]:
    return cohort.values(column) if view.reads_cells else cohort.cells(column)


def _path(cohort: Cohort, cell: str) -> Path:
    path = resolve(cell.strip(), cohort.folder).absolute()
    if not exists(path):
        raise InputError(
            f"{cell} does not exist. Give a path relative to the table, or leave the cell empty to mark it missing."
        )
    return path
