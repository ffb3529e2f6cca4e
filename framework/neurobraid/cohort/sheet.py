"""The user's spreadsheet, before the scans are joined to it."""

import os
from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import date
from pathlib import Path

from neurobraid.cohort.discovery import absolute, as_day
from neurobraid.errors import InputError, Problems
from neurobraid.tables import SEPARATOR, Table, is_gap, read_table, resolve

SUBJECT_NAMES = (
    *("subject", "participant_id", "participant", "subject_id", "subjectid", "sub_id", "subj_id", "subj", "sub"),
    *("patient_id", "patientid", "patient", "ptid", "patno", "record_id", "id"),
    *(f"{who} {number}" for who in ("subject", "patient", "participant") for number in ("no", "no.", "number")),
)
VISIT_NAMES = ("visit", "session_id", "session", "ses", "visit_id", "viscode", "event_id", "timepoint")
DATE_NAMES = ("scan_date", "visit_date", "study_date", "studydate", "exam_date", "examdate", "acq_time", "date")


@dataclass
class Sheet:
    subjects: list[str]
    visits: list[str] | None = None
    """None where a row stands for all of a subject's visits."""
    days: list[date | None] | None = None
    table: Table | None = None
    keys: tuple[str, ...] = ()
    """The columns that hold the subject and the visit."""
    notes: list[str] = field(default_factory=list)

    def columns(self, folder: Path) -> dict[str, list[str]]:
        """Every column, spelt for a comma-separated table in ``folder``."""
        if (table := self.table) is None:
            return {}
        columns = {}
        for name in table.columns:
            cells = table.cells(name)
            if name not in self.keys:
                try:
                    cells = _rebased(table.values(name), table.path.parent, folder)
                except InputError as error:
                    self.notes.append(f"A column is copied as it was typed, so check it before you use it. {error}")
            columns[name] = cells
        return columns


def read_sheet(path: Path, subject: str | None = None, visit: str | None = None, day: str | None = None) -> Sheet:
    """The arguments name columns. One that is not named is recognised by its usual names."""
    table = read_table(path, expect=[subject] if subject else SUBJECT_NAMES)
    notes = list(table.notes)
    if (subject := _column(table, "subject", subject, SUBJECT_NAMES, notes)) is None:
        raise InputError(
            f"{path.name} has no column with a usual name for the subject. Name it with --subject; "
            f"the columns are: {', '.join(table.columns[:30])}."
        )
    visit = _column(table, "visit", visit, VISIT_NAMES, notes) if visit != "" else None
    dates = _column(table, "date", day, DATE_NAMES, notes) if day or sum(map(table.has, DATE_NAMES)) == 1 else None
    subjects, days = table.cells(subject), None
    if dates:
        cells = table.cells(dates)
        days = list(map(as_day, cells))
        if odd := next((cell for cell, day in zip(cells, days, strict=True) if not day and not is_gap(cell)), None):
            fault = f'column "{dates}" holds "{odd}". Write its dates with the year first, as in 2024-03-01.'
            if day:
                raise InputError(f"{path.name}: {fault}")
            notes[-1], days = f"The sheet's dates are not used, because {fault}", None
    if not visit and days and len(set(subjects)) < len(subjects):
        visit = dates
    visits = table.cells(visit) if visit and any(table.cells(visit)) else None
    _check_rows(table, subjects, visits)
    return Sheet(subjects, visits, days, table, (subject, visit) if visit else (subject,), notes)


def _column(table: Table, role: str, given: str | None, usual: Sequence[str], notes: list[str]) -> str | None:
    """The column for a role, as the sheet spells it."""
    if given is not None:
        return table.spelling(given)
    if table.has(role):
        return table.spelling(role)
    found = [table.spelling(name) for name in usual if table.has(name)]
    if len({tuple(table.cells(name)) for name in found}) > 1:
        names = " and ".join(f'"{name}"' for name in found)
        raise InputError(f"{table.path.name}: {names} could each be the {role}. Choose one with --{role}.")
    if found:
        notes.append(f'The {role} is taken from the column "{found[0]}". Choose another with --{role}.')
    return found[0] if found else None


def _check_rows(table: Table, subjects: list[str], visits: list[str] | None) -> None:
    problems = Problems()
    seen: dict[tuple[str, str], int] = {}
    for line, subject, visit in zip(table.lines, subjects, visits or [""] * len(table), strict=True):
        where = f"{table.path.name}, line {line}"
        if not subject:
            problems.add(f"{where}: the subject's cell is empty. Give the id, or delete the row.")
        elif (first := seen.setdefault((subject, visit), line)) != line:
            remedy = "Keep one row for each visit." if visits else "Name the column that tells them apart with --visit."
            problems.add(f'{where}: "{subject}"{f", visit {visit}," if visit else ""} is on line {first} too. {remedy}')
            if not visits:
                break
    problems.raise_if_any()


def relative(path: Path, folder: Path) -> str:
    """A cell for a table in ``folder``. The system follows a link before a "..", so the folder's links are resolved."""
    path, folder = absolute(path), absolute(folder)
    try:
        return Path(os.path.relpath(path, folder if path.is_relative_to(folder) else folder.resolve())).as_posix()
    except ValueError:  # On another Windows drive.
        return path.as_posix()


def _rebased(cells: list[str], old: Path, new: Path) -> list[str]:
    """A column of paths, made relative to the new table. Any other column is left alone."""
    filled = [cell for cell in cells if cell]
    if not all(set(cell) & set("/\\.") and not is_gap(cell) for cell in filled) or absolute(old) == absolute(new):
        return cells
    try:
        if not any(os.path.lexists(resolve(cell.split(SEPARATOR)[0], old)) for cell in filled[:20]):
            return cells
        parts = ([relative(resolve(part, old), new) for part in cell.split(SEPARATOR) if part] for cell in cells)
        return list(map(SEPARATOR.join, parts))
    except InputError:
        return cells
