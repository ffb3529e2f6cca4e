"""The cohort table: one row for each visit, checked as a whole."""

import os
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

import numpy as np

from neurobraid.data.views import Source, View
from neurobraid.errors import InputError, Problems, choices
from neurobraid.progress import say
from neurobraid.tables import SEPARATOR, Table, is_gap, resolve
from neurobraid.tables.categories import unified


def _is_missing(cell: str) -> bool:
    """R and BIDS write NA or n/a for an empty cell. A dot may be the table's own folder."""
    return is_gap(cell) and cell != "."


@dataclass
class Cohort:
    """The rows of a table that are not excluded. Each fault goes to ``problems``, and reading goes on."""

    table: Table
    subject_column: str
    exclude: Sequence[str]
    problems: Problems
    rows: list[int] = field(init=False)
    subjects: list[str] = field(init=False)
    visits: list[str] = field(init=False)

    def __post_init__(self) -> None:
        for note in self.table.notes:
            say(note)
        everyone = self.table.cells(self.subject_column)
        left_out = set(self.exclude)
        for subject in sorted(left_out.difference(everyone)):
            hint = choices(subject, everyone)
            self.problems.add(f'"exclude" names "{subject}", who is not in {self.table.path.name}. {hint}')
        self.rows = [row for row, subject in enumerate(everyone) if subject not in left_out]
        self.subjects = [everyone[row] for row in self.rows]
        self.visits = self.cells("visit") if self.table.has("visit") else [""] * len(self)
        if not self.rows:
            self.problems.add(f"{self.table.path.name} has no rows to use. Give one row for each visit.")
        self._check_identities()

    def __len__(self) -> int:
        return len(self.rows)

    @property
    def people(self) -> np.ndarray:
        """A number for each visit's person, in order of first appearance."""
        numbers: dict[str, int] = {}
        return np.array([numbers.setdefault(subject, len(numbers)) for subject in self.subjects], dtype=np.int64)

    def where(self, visit: int, columns: Iterable[str] = ()) -> str:
        who = f" ({self.subjects[visit]})" if self.subjects[visit] else ""
        names = list(columns)
        column = f', column "{names[0]}"' if len(names) == 1 else ""
        return f"{self.table.path.name}, line {self.table.lines[self.rows[visit]]}{who}{column}"

    def cells(self, column: str) -> list[str]:
        cells = self.table.cells(column)
        return [cells[row] for row in self.rows]

    def values(self, column: str) -> list[str]:
        values = self.table.values(column)
        return [values[row] for row in self.rows]

    def values_by_person(self, column: str) -> list[str]:
        """Each value once for each person who has it, so that repeated visits do not make a name look like a group."""
        return [value for _, value in dict.fromkeys(zip(self.subjects, self.values(column), strict=True))]

    def categories(self, column: str, role: str) -> list[str] | None:
        """A column that every visit needs, in one spelling for each category. None if the column is absent."""
        with self.problems.collecting(f'"{role}"'):
            cells = unified(self.values(column))
            for visit, cell in enumerate(cells):
                if not cell:
                    remedy = 'Fill it in, or list the subject under "exclude".'
                    self.problems.add(f"{self.where(visit, [column])}: the cell is empty or marks a gap. {remedy}")
            return cells
        return None

    def has_columns(self, view: View) -> bool:
        before = len(self.problems.lines)
        for column in view.columns:
            with self.problems.collecting(f'view "{view.name}"'):
                (self.values if view.modality.reads == "cells" else self.cells)(column)
        return len(self.problems.lines) == before

    def sources(self, view: View) -> list[Source | None]:
        """What each visit gives the view's transform; None where it lacks the view, or the file is not there."""
        if view.modality.reads == "cells":
            rows = zip(*map(self.values, view.columns), strict=True)
            return [
                dict(zip(view.columns, row, strict=True)) if not all(map(_is_missing, row)) else None for row in rows
            ]
        return [self._paths(visit, cell, view) for visit, cell in enumerate(self.cells(view.columns[0]))]

    def require_any(self, views: Sequence[View]) -> None:
        """Each visit needs at least one of these views."""
        read = {view.name: self.values if view.modality.reads == "cells" else self.cells for view in views}
        columns = [read[view.name](column) for view in views for column in view.columns]
        for visit, cells in enumerate(zip(*columns, strict=True)):
            if all(map(_is_missing, cells)):
                self.problems.add(
                    f"{self.where(visit)}: there is nothing for the view {' or '.join(read)}. "
                    'Fill it in, or list the subject under "exclude".'
                )

    def _paths(self, visit: int, cell: str, view: View) -> Source | None:
        if _is_missing(cell):
            return None
        parts = cell.split(SEPARATOR) if view.modality.reads == "paths" else [cell]
        with self.problems.collecting(self.where(visit, view.columns)):
            paths = tuple(resolve(part.strip(), self.table.path.parent).absolute() for part in parts)
            if missing := [part for part, path in zip(parts, paths, strict=True) if not os.path.exists(path)]:  # noqa: PTH110
                raise InputError(
                    f"{', '.join(missing)} does not exist. Give a path relative to the table, "
                    "or leave the cell empty to mark it missing."
                )
            return paths if view.modality.reads == "paths" else paths[0]
        return None

    def _check_identities(self) -> None:
        spellings: dict[str, str] = {}
        seen: dict[tuple[str, str], int] = {}
        for visit, subject in enumerate(self.subjects):
            where = self.where(visit, [self.subject_column])
            if not subject:
                self.problems.add(f"{where}: the cell is empty. Give the subject's id, or delete the row.")
            elif (other := spellings.setdefault(subject.casefold(), subject)) != subject:
                self.problems.add(
                    f'{where}: this id and "{other}" differ only in letter case. '
                    "Spell them alike if they are one person, or rename one."
                )
            elif self.visits[visit] and (first := seen.setdefault((subject, self.visits[visit]), visit)) != visit:
                line = self.table.lines[self.rows[first]]
                self.problems.add(f'{where}: visit "{self.visits[visit]}" is on line {line} too. Keep one of them.')
