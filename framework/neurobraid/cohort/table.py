"""The cohort table: one row for each visit, checked as a whole."""

import json
import shlex
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Self, TypeAlias

import numpy as np
import pandas as pd

from neurobraid.cohort.arrays import with_files
from neurobraid.errors import Problems, choices
from neurobraid.progress import say
from neurobraid.tables import Table, read_table, without_codes
from neurobraid.tables.categories import unified

TableSource: TypeAlias = str | Path | pd.DataFrame
EXCLUDE = 'Fill it in, or list the subject under "exclude".'


@dataclass
class Cohort:
    """The rows of a table that are not excluded. Each fault goes to ``problems``, and reading goes on.

    A visit is known by its position among these rows.
    """

    table: Table
    subject_column: str
    exclude: Sequence[str]
    problems: Problems
    dataset_dir: Path | None = None
    """The folder that paths in the table are relative to. By default, the table's own."""
    rows: list[int] = field(init=False)
    subjects: list[str] = field(init=False)
    visits: list[str] = field(init=False)
    _failed: dict[str, None] = field(init=False, default_factory=dict)
    _values: dict[str, list[str]] = field(init=False, default_factory=dict)

    def __post_init__(self) -> None:
        for note in self.table.notes:
            say(note)
        everyone = self.table.cells(self.subject_column)
        left_out = set(self.exclude)
        for subject in sorted(left_out.difference(everyone)):
            hint = choices(subject, everyone)
            self.problems.add(f'"exclude" names "{subject}", who is not in {self.table.name}. {hint}')
        self.rows = [row for row, subject in enumerate(everyone) if subject not in left_out]
        self.subjects = [everyone[row] for row in self.rows]
        self.visits = self.cells("visit") if self.table.has("visit") else [""] * len(self)
        if not self.rows:
            self.problems.add(f"{self.table.name} has no rows to use. Give one row for each visit.")
        self._check_identities()

    @classmethod
    def read(
        cls,
        source: TableSource,
        subject: str,
        exclude: Sequence[str],
        problems: Problems,
        scratch: Path,
        dataset_dir: Path | None = None,
    ) -> Self:
        """From a file or a DataFrame, whose arrays and images are saved below ``scratch``.

        Raises:
            InputError: If there is no table, or no ``subject`` column.
        """
        if isinstance(source, pd.DataFrame):
            source = with_files(source, scratch / "cells")
        return cls(read_table(source, expect=[subject]), subject, exclude, problems, dataset_dir)

    def __len__(self) -> int:
        return len(self.rows)

    @property
    def folder(self) -> Path:
        return self.dataset_dir or self.table.path.parent

    @property
    def people(self) -> np.ndarray:
        """(N,): a number for each visit's person, in order of first appearance."""
        return pd.factorize(np.array(self.subjects, dtype=object))[0].astype(np.int64)

    def identities(self, rows: np.ndarray | slice = slice(None)) -> dict[str, np.ndarray]:
        """The columns that name these visits in a table of results."""
        columns = {"subject": self.subjects}
        if self.table.has("visit"):
            columns["visit"] = self.visits
        return {name: np.array(cells, dtype=object)[rows] for name, cells in columns.items()}

    def where(self, visit: int, columns: Iterable[str] = ()) -> str:
        """Names a visit, and its column if there is just one, for a message. Visit -1 stands for all."""
        parts, names = [self.table.name], list(columns)
        if visit >= 0:
            who = f" ({self.subjects[visit]})" if self.subjects[visit] else ""
            parts.append(self.table.place(self.rows[visit]) + who)
        if len(names) == 1:
            parts.append(f'column "{names[0]}"')
        return ", ".join(parts)

    def cells(self, column: str) -> list[str]:
        """A column's text as it was typed."""
        return self._kept(self.table.cells(column))

    def values(self, column: str) -> list[str]:
        """As ``cells``, but numbers have a decimal point, and gaps among them are empty."""
        if column not in self._values:
            self._values[column] = self._kept(self.table.values(column))
        return self._values[column]

    def _kept(self, cells: list[str]) -> list[str]:
        return cells if len(cells) == len(self.rows) else [cells[row] for row in self.rows]

    def values_by_person(self, column: str) -> list[str]:
        """Each value once for each person who has it, so that repeated visits do not make a name look like a group."""
        return [value for _, value in dict.fromkeys(zip(self.subjects, self.values(column), strict=True))]

    def filled(self, column: str, role: str) -> list[str] | None:
        """The values of a column that every visit needs. None if the column is absent or has a gap."""
        with self.problems.collecting(f'"{role}"'):
            values = self.values(column)
            gaps = [visit for visit, value in enumerate(values) if not value]
            for visit in gaps:
                self.problems.add(f"{self.where(visit, [column])}: the cell is empty or marks a gap. {EXCLUDE}")
            self.suggest_excluding(gaps)
            return values if all(values) else None
        return None

    def categories(self, column: str, role: str) -> list[str] | None:
        """As ``filled``, in one spelling for each category."""
        values = self.filled(column, role)
        return None if values is None else unified(values)

    def suggest_excluding(self, visits: Iterable[int]) -> None:
        """Have the error end with the words that leave these visits' people out."""
        self._failed.update(dict.fromkeys(self.subjects[visit] for visit in visits))
        if self._failed:
            names = shlex.quote(json.dumps([*self.exclude, *self._failed], ensure_ascii=False))
            self.problems.advice = f"What was read is cached. To go on without these subjects, add: --exclude {names}"

    def blank(self, codes: Mapping[str, Sequence[str]]) -> None:
        """Turn each column's codes for a gap into gaps, and say so."""
        said = len(self.table.notes)
        self.table, self._values = without_codes(self.table, codes), {}
        for note in self.table.notes[said:]:
            say(note)

    def _check_identities(self) -> None:
        spellings: dict[str, str] = {}
        first_of: dict[tuple[str, str], int] = {}
        for visit, (subject, name) in enumerate(zip(self.subjects, self.visits, strict=True)):
            spelling = spellings.setdefault(subject.casefold(), subject)
            first = first_of.setdefault((subject, name), visit) if name else visit
            if not subject:
                fault = "the cell is empty. Give the subject's id, or delete the row."
            elif spelling != subject:
                fault = (
                    f'this id and "{spelling}" differ only in letter case. '
                    "Spell them alike if they are one person, or rename one."
                )
            elif first != visit:
                fault = f'visit "{name}" is on {self.table.place(self.rows[first])} too. Keep one of them.'
            else:
                continue
            self.problems.add(f"{self.where(visit, [self.subject_column])}: {fault}")
