"""The user's spreadsheets, before the scans are joined to them."""

import os
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from datetime import date
from functools import cached_property
from pathlib import Path

from neurobraid.cohort.dates import as_day, is_month, read_dates
from neurobraid.errors import InputError, Problems, located
from neurobraid.tables import SEPARATOR, Table, casefold, is_gap, read_table, resolve
from neurobraid.tables.paths import absolute, relative

# The usual names for each role. A later list counts only where the sheet has none of an earlier one.
SUBJECT_NAMES = (
    ["subject"],
    [
        *("participant_id", "participant", "subject_id", "subjectid", "sub_id", "subj_id", "subj", "sub"),
        *("patient_id", "patientid", "patient", "record_id"),
        *(f"{who} {number}" for who in ("subject", "patient", "participant") for number in ("no", "no.", "number")),
        "id",
    ],
)
ARCHIVE_NAMES = (["ptid", "patno"], ["rid"])
"""ADNI's and PPMI's names for the subject. Beside them, "ID" only numbers the rows."""
VISIT_NAMES = (
    ["visit"],
    ["viscode2"],
    ["session_id", "session", "ses", "visit_id", "viscode", "visit_code", "event_id", "timepoint"],
)
DATE_NAMES = (
    ["date"],
    ["scan_date", "scandate", "acq_date", "acquisition_date", "acq_time", "study_date", "studydate", "image_date"],
    ["exam_date", "examdate", "assessment_date", "diagnosis_date"],
    ["visit_date", "visitdate", "visdate", "date_of_visit", "infodt"],
)
IMAGE_NAMES = ("image_data_id", "image_id", "imageid", "imageuid", "image_uid")
HALF_A_MONTH_DAYS = 16


@dataclass
class Sheet:
    """Who and when each row of a spreadsheet is. Each list has one entry for each row."""

    subjects: list[str]
    visits: list[str] | None = None
    """None where a row stands for all of a subject's visits."""
    days: list[date | None] | None = None
    table: Table | None = None
    """None where the subjects were taken from the scans."""
    keys: tuple[str, ...] = ()
    """The columns that hold the subject and the visit."""
    images: list[str] | None = None
    """LONI's image ids, where each row describes one scan."""
    slack_days: int = 0
    """How far off the dates may be, because they give only the month."""
    date_problem: InputError | None = None
    """Why the dates could not be read. It is raised only if a date is needed."""
    notes: list[str] = field(default_factory=list)

    @cached_property
    def rows(self) -> dict[str, list[int]]:
        """Each subject's rows."""
        rows = defaultdict(list)
        for row, subject in enumerate(self.subjects):
            rows[subject].append(row)
        return dict(rows)

    @property
    def has_roster_ids(self) -> bool:
        """Whether the subjects are ADNI's RIDs, which are the last digits of its full ids."""
        return bool(self.keys) and casefold(self.keys[0]) == "rid"

    def label(self, row: int) -> str:
        """The name of a row's visit, if it has one."""
        return self.visits[row] if self.visits else ""

    def day(self, row: int) -> date | None:
        """A row's date, from the dates or from the name of its visit."""
        return self.days[row] if self.days else as_day(self.label(row))

    def refuse_repeats(self, subjects: Iterable[str]) -> None:
        """Raise InputError if one of these subjects has two rows for one visit."""
        if self.table is None or self.images:
            return
        problems = Problems()
        for subject in subjects:
            first_rows: dict[str, int] = {}
            for row in self.rows[subject]:
                first = first_rows.setdefault(self.label(row), row)
                if first == row:
                    continue
                where, earlier = f"{self.table.name}, {self.table.place(row)}", self.table.place(first)
                if not self.visits:
                    raise InputError(
                        f'{where}: "{subject}" is on {earlier} too. Name the column that tells them apart with --visit.'
                    )
                problems.add(
                    f'{where}: "{subject}", visit {self.label(row)}, is on {earlier} too. Keep one row for each visit.'
                )
        problems.raise_if_any()

    def columns(self, folder: Path) -> dict[str, list[str]]:
        """Every column, spelt for a comma-separated table in ``folder``."""
        if self.table is None:
            return {}
        columns = {}
        for name in self.table.columns:
            columns[name] = self.table.cells(name)
            try:
                if name not in self.keys:
                    columns[name] = _rebased(self.table.values(name), self.table.path.parent, folder)
            except InputError as error:
                self.notes.append(f"A column is copied as it was typed, so check it before you use it. {error}")
        return columns


def read_sheets(
    paths: Sequence[Path],
    *,
    subject: str | None = None,
    visit: str | None = None,
    day: str | None = None,
    date_order: str | None = None,
) -> list[Sheet]:
    """Read spreadsheets, and find the subject, the visit and the date of their rows.

    Args:
        paths: The files.
        subject: The column of ids, in each sheet that has it. Elsewhere it is recognised by its usual names.
        visit: Likewise for the visits. "" says that there are none.
        day: Likewise for the dates.
        date_order: ``dmy``, ``mdy`` or ``ymd``, for dates that do not show it.

    Raises:
        InputError: No sheet has a named column, or it is unclear which column is meant.
    """
    usual = [name for names in (*SUBJECT_NAMES, *ARCHIVE_NAMES) for name in names]
    tables = [read_table(path, expect=[subject, *usual] if subject else usual) for path in paths]
    for name in filter(None, (subject, visit, day)):
        if not any(table.has(name) for table in tables):
            tables[0].spelling(name)  # Raises, with the nearest name.
    return [_sheet(table, subject, visit, day, date_order) for table in tables]


def _sheet(table: Table, subject: str | None, visit: str | None, day: str | None, date_order: str | None) -> Sheet:
    notes = list(table.notes)
    subject = _column(table, "subject", subject, (SUBJECT_NAMES[0], *ARCHIVE_NAMES, SUBJECT_NAMES[1]), notes)
    if subject is None:
        raise InputError(
            f"{table.name} has no column with a usual name for the subject. Name it with --subject; "
            f"the columns are: {', '.join(table.columns[:30])}."
        )
    subjects = table.cells(subject)
    if not all(subjects):
        places = (table.place(row) for row, cell in enumerate(subjects) if not cell)
        raise InputError(
            *(
                f"{table.name}, {place}: the subject's cell is empty. Give the id, or delete the row."
                for place in places
            )
        )
    visit = _column(table, "visit", visit, VISIT_NAMES, notes)
    sheet = Sheet(subjects, table=table, keys=(subject, visit) if visit else (subject,), notes=notes)
    if visit and any(table.cells(visit)):
        sheet.visits = table.cells(visit)
    if images := next(filter(table.has, IMAGE_NAMES), None):
        sheet.images = [cell.upper().removeprefix("I").removesuffix(".0") for cell in table.cells(images)]

    dates_name_the_visits = sheet.visits is None and len(sheet.rows) < len(subjects)
    try:
        if dates := _column(table, "date", day, DATE_NAMES, notes):
            with located(f'{table.name}, column "{dates}"'):
                sheet.days = read_dates(table.cells(dates), date_order)
            if any(map(is_month, set(table.cells(dates)))):
                sheet.slack_days = HALF_A_MONTH_DAYS
                notes.append(f'"{dates}" gives months, so each date may be {HALF_A_MONTH_DAYS} days further off.')
    except InputError as error:
        if day or dates_name_the_visits:
            raise
        sheet.date_problem = InputError(f'{error} To join without dates, give --date "".')
    if dates_name_the_visits and sheet.days:
        sheet.visits = [str(known or "") for known in sheet.days]
    elif sheet.visits and sheet.days:  # ADNI leaves some visits without a code.
        sheet.visits = [name or str(known or "") for name, known in zip(sheet.visits, sheet.days, strict=True)]
    if sheet.visits is None and len(sheet.rows) < len(subjects):
        sheet.visits = sheet.images
    return sheet


def _column(table: Table, role: str, given: str | None, usual: Iterable[list[str]], notes: list[str]) -> str | None:
    """The column for a role, as the sheet spells it."""
    if given == "":
        return None
    if given is not None and table.has(given):
        return table.spelling(given)
    for names in usual:
        found = [table.spelling(name) for name in names if table.has(name)]
        if len({tuple(table.cells(name)) for name in found}) > 1:
            rivals = " and ".join(f'"{name}"' for name in found)
            raise InputError(f"{table.name}: {rivals} could each be the {role}. Choose one with --{role}.")
        if found:
            if names != [role]:
                notes.append(f'{table.name}: the {role} is taken from "{found[0]}". Choose another with --{role}.')
            return found[0]
    return None


def _rebased(cells: list[str], old: Path, new: Path) -> list[str]:
    """A column of paths, made relative to the new table. Any other column is left alone."""
    filled = [cell for cell in cells if cell]
    if absolute(old) == absolute(new) or not all(set(cell) & set("/\\.") and not is_gap(cell) for cell in filled):
        return cells
    try:
        if not any(os.path.lexists(resolve(cell.split(SEPARATOR)[0], old)) for cell in filled[:20]):
            return cells
        parts = ([relative(resolve(part, old), new) for part in cell.split(SEPARATOR) if part] for cell in cells)
        return list(map(SEPARATOR.join, parts))
    except InputError:
        return cells
