"""``neurobraid cohort``: from folders of scans and a spreadsheet to a cohort table."""

from __future__ import annotations

import re
from collections import defaultdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from neurobraid.errors import InputError

if TYPE_CHECKING:
    from neurobraid.cohort.joining import Join, Visit

Option = typer.Option


def cohort(
    scans: Annotated[
        list[Path], typer.Argument(metavar="SCANS...", help="BIDS trees, pipelines' outputs or DICOM exports.")
    ],
    table: Annotated[
        Path | None, Option(metavar="SHEET", help="CSV, TSV or xlsx. Default: participants.tsv, if there is one.")
    ] = None,
    output: Annotated[Path, Option("--output", "-o", help="The CSV file to write.")] = Path("cohort.csv"),
    subject: Annotated[str | None, Option(metavar="COLUMN", help="The sheet's subject ids.")] = None,
    visit: Annotated[str | None, Option(metavar="COLUMN", help='The sheet\'s visits; "" for none.')] = None,
    date: Annotated[str | None, Option(metavar="COLUMN", help="The sheet's visit dates, with the year first.")] = None,
    within_days: Annotated[int, Option(min=0, help="The longest time between a visit and its scans.")] = 90,
    one_visit: Annotated[bool, Option("--one-visit", help="Each subject's scans are all of one visit.")] = False,
    modality: Annotated[list[str] | None, Option(metavar="NAME", help="Look for this one only. Repeatable.")] = None,
    column: Annotated[
        list[str] | None, Option(metavar="NAME=PATTERN", help='Look for files by name: "fa=*_fa.csv". Repeatable.')
    ] = None,
    prefer: Annotated[
        list[str] | None, Option(metavar="[COLUMN:]TEXT", help="Prefer scans whose path holds this. Repeatable.")
    ] = None,
    ignore: Annotated[
        list[str] | None, Option(metavar="TEXT", help="Skip files whose path holds this. Repeatable.")
    ] = None,
    take_first: Annotated[bool, Option("--take-first", help="Of several candidates, take the first by path.")] = False,
    ids_from_folders: Annotated[
        bool, Option("--ids-from-folders", help="Each folder inside SCANS is named after its subject.")
    ] = False,
    keep_unscanned: Annotated[bool, Option("--keep-unscanned", help="Keep the sheet's rows with no scan.")] = False,
    overwrite: Annotated[bool, Option("--overwrite", help="Replace the output if it exists.")] = False,
) -> None:
    """Find the scans below some folders, join a spreadsheet, and write a cohort table."""
    if table is None and len(own := [root for root in scans if (root / "participants.tsv").is_file()]) == 1:
        table = own[0] / "participants.tsv"
        typer.echo(f"The sheet is {table}. Choose another with --table.")
    if table is None and (subject or visit or date):
        raise InputError("--subject, --visit and --date name columns of a sheet. Give it with --table.")
    _check_output(output, table, overwrite)
    patterns = dict(map(_pattern, column or ()))

    import pandas as pd

    from neurobraid.cli.next_steps import next_steps
    from neurobraid.cohort.discovery import Search
    from neurobraid.cohort.joining import Join, subjects_of
    from neurobraid.cohort.sheet import Sheet, read_sheet
    from neurobraid.tables import SEPARATOR, write_csv

    sheet = read_sheet(table, subject, visit, date) if table else None
    search = Search(scans, modality or (), patterns, prefer or (), ignore or (), ids_from_folders)
    try:
        found = search.scans()
    finally:
        _say(search.notes)
    join = Join(sheet or Sheet(subjects_of(found)), within_days, one_visit)
    join.add(found)
    join.choose(output.parent, take_first=take_first)
    visits = [visit for visit in join.visits if visit.scans or keep_unscanned]
    columns = join.columns(visits, output.parent)
    _say([*join.sheet.notes, *join.notes, *_unmatched(join, keep_unscanned)])
    if not any(visit.scans for visit in visits):
        raise InputError(
            "no scan matches a row of the sheet, so nothing was written. Compare the ids and visits above, "
            "and see --subject, --visit and --ids-from-folders."
        )
    write_csv(pd.DataFrame(columns), output)
    typer.echo(f"\nWrote {output}. Visits: {len(visits):,}. Subjects: {len(set(columns['subject'])):,}.")
    filled = sorted({name for visit in visits for name in visit.scans})
    for name in filled:
        cells = [cell for cell in columns[name] if cell]
        typer.echo(f"  {name}: {len(cells):,} of {len(visits):,}, such as {cells[0].split(SEPARATOR)[0]}")
    _say(["", *next_steps(output, columns, filled)])


def _say(lines: list[str]) -> None:
    for line in lines:
        typer.echo(line)


def _check_output(output: Path, table: Path | None, overwrite: bool) -> None:
    if output.is_dir() or output.suffix.lower() != ".csv":
        raise InputError(f"the output is a CSV file, so it cannot be {output}. Give a name such as -o cohort.csv.")
    if output.exists() and table is not None and table.exists() and output.samefile(table):
        raise InputError(f"{output} is the sheet itself, which is never changed. Give another name with -o.")
    if output.exists() and not overwrite:
        raise InputError(f"{output} exists. Give another name with -o, or replace it with --overwrite.")


def _pattern(given: str) -> tuple[str, str]:
    name, _, pattern = given.partition("=")
    if not re.fullmatch(r"\w[\w-]*", name) or name.lower() in ("subject", "visit") or not pattern.strip("./"):
        raise InputError(f'--column {given} should be a new column\'s name and a pattern, as in "fa=*_fa.csv".')
    return name, pattern


def _unmatched(join: Join, kept: bool) -> list[str]:
    """Everything that is left over, in both directions and in full."""
    strays = defaultdict(set)
    for scan, why in join.strays:
        strays[scan.subject, why].add(f"{scan.column} {scan.visit}".rstrip())
    lines = [f"\nScans with no row in the sheet, left out ({len(strays):,}):"] if strays else []
    lines += [f"  {subject} ({', '.join(sorted(what))}): {why}" for (subject, why), what in sorted(strays.items())]
    if bare := [visit for visit in join.visits if not visit.scans]:
        fate = "kept" if kept else "left out unless you give --keep-unscanned"
        lines += [f"\nRows of the sheet with no scan, {fate} ({len(bare):,}):", *(_row(join, visit) for visit in bare)]
    return lines or (["Every scan has a row in the sheet, and every row has a scan."] if join.sheet.table else [])


def _row(join: Join, visit: Visit) -> str:
    assert join.sheet.table is not None
    return f"  line {join.sheet.table.lines[visit.row]}: {join.sheet.subjects[visit.row]} {visit.label}".rstrip()
