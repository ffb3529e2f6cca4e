"""The columns of the cohort table: who and when, then each sheet's own, then the scans."""

from collections.abc import Sequence
from pathlib import Path

from neurobraid.cohort.dates import as_day
from neurobraid.cohort.identifiers import match, same_session
from neurobraid.cohort.joining import Join, Visit, cell, some
from neurobraid.cohort.sheet import Sheet
from neurobraid.tables import casefold


def assemble(
    join: Join, visits: Sequence[Visit], further: Sequence[Sheet], folder: Path
) -> tuple[dict[str, list[str]], list[str]]:
    """The cells of the cohort table.

    Args:
        join: The scans, joined to the first sheet.
        visits: Those of its visits that get a row.
        further: More sheets. Each visit takes the cells of the row with its name, or else of the nearest in time.
        folder: Where the table will be. Paths are relative to it.

    Returns:
        The cells of each column, and notes on renamed columns and on visits that a further sheet lacks.

    Raises:
        InputError: A further sheet has several rows for a person and no visits, or dates that are needed and unclear.
    """
    subjects, labels = list(map(join.subject, visits)), [visit.label for visit in visits]
    ours = {"subject": subjects}
    if join.sheet.visits or len(set(subjects)) < len(visits) or any(label and not as_day(label) for label in labels):
        ours["visit"] = labels
    scans = {
        column: [cell(visit.scans[column][0], folder) if column in visit.scans else "" for visit in visits]
        for column in sorted({column for visit in visits for column in visit.scans})
    }
    taken: dict[str, list[str]] = {"visit": []} | {casefold(name): cells for name, cells in (ours | scans).items()}
    kept, notes = {}, []
    names = [f"{subject} {label}".rstrip() for subject, label in zip(subjects, labels, strict=True)]
    for sheet in join.sheet, *further:
        if sheet.table is None:
            continue
        is_first = sheet is join.sheet
        rows = [[join.row(visit)] for visit in visits] if is_first else _rows(sheet, join, visits)
        lacking = [name for name, own in zip(names, rows, strict=True) if not own]
        if lacking:
            notes.append(
                f"{sheet.table.name} has no row for {len(lacking):,} of {len(visits):,} visits, by name or within "
                f"{join.within_days} days, so its cells are empty for: {some(lacking)}."
            )
        renamed, disputed = [], []
        for name, column in sheet.columns(folder).items():
            values = [{column[row] for row in own} - {""} for own in rows]
            if any(len(own) > 1 for own in values):
                disputed.append(f'"{name}"')
            cells = [own.pop() if len(own) == 1 else "" for own in values]
            if taken.get(casefold(name)) == cells or (name in sheet.keys and not is_first):
                continue
            if casefold(name) in taken:
                name = f"{name} ({'sheet' if is_first else sheet.table.path.stem})"
                renamed.append(f'"{name}"')
            kept[name] = taken[casefold(name)] = cells
        if disputed:
            repeated = [name for name, own in zip(names, rows, strict=True) if len(own) > 1]
            notes.append(
                f"{sheet.table.name} has several rows for {some(repeated)}. Where they differ, the cell is left empty: "
                f"in {some(disputed)}. To fill it, keep one row for each visit."
            )
        if renamed:
            notes.append(f"Columns of {sheet.table.name} whose names were taken are now called {some(renamed)}.")
    return ours | kept | scans, notes


def _rows(sheet: Sheet, join: Join, visits: Sequence[Visit]) -> list[list[int]]:
    """For each visit, its rows in a further sheet: none, one, or several, as PPMI has for on and off medication."""
    roster = sheet.has_roster_ids or join.sheet.has_roster_ids
    owners, _ = match([set(map(join.subject, visits))], sheet.rows, roster=roster)
    if not sheet.visits:
        sheet.refuse_repeats(owners.values())
    if sheet.date_problem and any(visit.day for visit in visits):
        raise sheet.date_problem
    within_days = join.within_days + sheet.slack_days + join.sheet.slack_days
    rows = [sheet.rows.get(owners.get(join.subject(visit), ""), []) for visit in visits]
    nearest = [_row(sheet, own, visit, within_days) for own, visit in zip(rows, visits, strict=True)]
    return [[] if row is None else _same_visit(sheet, row) for row in nearest]


def _same_visit(sheet: Sheet, row: int) -> list[int]:
    """A row, and those that repeat its person, visit and date. Rows that each describe a scan stay apart."""
    others = [row] if sheet.images else sheet.rows[sheet.subjects[row]]
    return [other for other in others if (sheet.label(other), sheet.day(other)) == (sheet.label(row), sheet.day(row))]


def _row(sheet: Sheet, rows: list[int], visit: Visit, within_days: int) -> int | None:
    gaps = {row: visit.days_from(sheet.day(row)) for row in rows}
    near = {row: gap for row, gap in gaps.items() if gap is not None and gap <= within_days}
    possible = [row for row in rows if row in near or gaps[row] is None]
    session = same_session(visit.label, [visit.label], [sheet.label(row) for row in rows])
    named = [row for row in possible if sheet.label(row) == session]
    if named:
        return min(named, key=lambda row: near.get(row, within_days))
    if near:
        return min(near, key=lambda row: near[row])
    if len(rows) == len(possible) == 1 and (not sheet.visits or not visit.label):
        return rows[0]
    return None
