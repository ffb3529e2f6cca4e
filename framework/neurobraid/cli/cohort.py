"""``neurobraid cohort``: from folders of scans and a spreadsheet to a cohort table."""

import gc
import re
from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

from neurobraid.errors import InputError

Option = typer.Option


class _Order(StrEnum):
    DMY = "dmy"
    MDY = "mdy"
    YMD = "ymd"


def cohort(
    scans: Annotated[
        list[Path], typer.Argument(metavar="SCANS...", help="BIDS trees, pipelines' outputs, DICOM exports or zips.")
    ],
    table: Annotated[
        list[Path] | None,
        Option(
            metavar="SHEET", help="Text or a workbook. Repeatable: the first gives the rows. Default: participants.tsv."
        ),
    ] = None,
    output: Annotated[Path, Option("--output", "-o", help="The CSV file to write.")] = Path("cohort.csv"),
    subject: Annotated[str | None, Option(metavar="COLUMN", help="The sheet's subject ids.")] = None,
    visit: Annotated[str | None, Option(metavar="COLUMN", help='The sheet\'s visits; "" for none.')] = None,
    date: Annotated[str | None, Option(metavar="COLUMN", help='The sheet\'s dates; "" for none.')] = None,
    date_order: Annotated[_Order | None, Option(help="For dates such as 04/09/2015 that do not show it.")] = None,
    within_days: Annotated[int, Option(min=0, help="The longest time between a visit and its scans.")] = 90,
    one_visit: Annotated[bool, Option("--one-visit", help="Each subject's scans are all of one visit.")] = False,
    modality: Annotated[list[str] | None, Option(metavar="NAME", help="Look for this one only. Repeatable.")] = None,
    column: Annotated[
        list[str] | None, Option(metavar="NAME=PATTERN", help='Look for files by name: "fa=*_fa.csv". Repeatable.')
    ] = None,
    prefer: Annotated[
        list[str] | None,
        Option(metavar="[COLUMN:]TEXT", help="Prefer scans whose path or tracer holds this. Repeatable."),
    ] = None,
    ignore: Annotated[
        list[str] | None, Option(metavar="TEXT", help="Skip files whose path holds this. Repeatable.")
    ] = None,
    take_first: Annotated[bool, Option("--take-first", help="Of several candidates, take the first by path.")] = False,
    ids_from_folders: Annotated[
        bool, Option("--ids-from-folders", help="Each folder inside SCANS is named after its subject.")
    ] = False,
    keep_unscanned: Annotated[bool, Option("--keep-unscanned", help="Keep the sheet's rows with no scan.")] = False,
    keep_unlabelled: Annotated[
        bool, Option("--keep-unlabelled", help="Keep a labelled person's visits with no label.")
    ] = False,
    overwrite: Annotated[bool, Option("--overwrite", help="Replace the output if it exists.")] = False,
) -> None:
    """Find the scans below some folders, join spreadsheets, and write a cohort table."""
    tables = table or []
    participants = [root / "participants.tsv" for root in scans if (root / "participants.tsv").is_file()]
    if not tables and len(participants) == 1:
        tables = participants
        typer.echo(f"The sheet is {tables[0]}. Choose another with --table.")
    if not tables and (subject or visit or date):
        raise InputError("--subject, --visit and --date name columns of a sheet. Give it with --table.")
    _check_output(output, tables, overwrite)
    patterns = dict(map(_pattern, column or ()))

    import pandas as pd

    from neurobraid.cli.next_steps import modality_class, next_steps
    from neurobraid.cohort import omissions
    from neurobraid.cohort.assembly import assemble
    from neurobraid.cohort.discovery import Search
    from neurobraid.cohort.joining import Join, subjects_of
    from neurobraid.cohort.labels import label_column, unlabelled
    from neurobraid.cohort.sheet import Sheet, read_sheets
    from neurobraid.host import installed
    from neurobraid.tables import SEPARATOR, write_csv

    sheets = read_sheets(tables, subject=subject, visit=visit, day=date, date_order=date_order)
    installed()
    gc.freeze()  # Otherwise all that the plugins imported is searched for garbage again and again.
    search = Search(
        scans, modality or (), patterns, prefer or (), ignore or (), ids_from_folders, output.parent / "unpacked"
    )
    try:
        found = search.run()
    finally:
        _say(search.notes)

    finders = {scan.column: scan.modality for scan in found}
    plugins = {name: modality_class(finder) for name, finder in finders.items() if finder}
    anatomies = [name for name, plugin in plugins.items() if plugin.is_anatomy]
    auxiliary = anatomies if not modality and len(anatomies) < len(finders) else []
    join = Join(sheets[0] if sheets else Sheet(subjects_of(found)), within_days, one_visit, auxiliary)
    join.add(found, search.passed_over)
    join.choose(output.parent, take_first=take_first)
    for name in anatomies:
        join.pair(name, [guided for guided, plugin in plugins.items() if plugin.takes_anatomy])
    if not keep_unscanned:
        join.drop_unaccompanied()

    visits = [one for one in join.visits if one.scans or keep_unscanned]
    columns, notes = assemble(join, visits, sheets[1:], output.parent)
    _say([*(note for sheet in sheets for note in sheet.notes), *join.notes, *notes])
    _say(omissions.listing(join, rows_kept=keep_unscanned))
    label, (people, rows) = label_column(columns), unlabelled(columns)
    dropped = set() if keep_unlabelled else set(rows)
    on_labels = omissions.without_label(join, label, people, [visits[row] for row in sorted(dropped)])
    visits = [one for row, one in enumerate(visits) if row not in dropped]
    columns = {name: [cell for row, cell in enumerate(cells) if row not in dropped] for name, cells in columns.items()}
    modalities = dict(sorted({(name, own[0].modality) for one in visits for name, own in one.scans.items()}))
    if not modalities:
        raise InputError(
            "no scan matches a row of the sheet, so nothing was written. Compare the ids, visits and dates above, "
            "and see --subject, --visit, --within-days and --ids-from-folders."
        )
    write_csv(pd.DataFrame(columns), output)
    typer.echo(f"\nWrote {output}. Visits: {len(visits):,}. Subjects: {len(set(columns['subject'])):,}.")
    for name in modalities:
        cells = [cell for cell in columns[name] if cell]
        typer.echo(f"  {name}: {len(cells):,} of {len(visits):,}, such as {cells[0].split(SEPARATOR)[0]}")
    _say(["", *next_steps(output, columns, modalities), "", *omissions.summary(join, visits), *on_labels])


def _say(lines: list[str]) -> None:
    for line in lines:
        typer.echo(line)


def _check_output(output: Path, tables: list[Path], overwrite: bool) -> None:
    if output.is_dir() or output.suffix.lower() != ".csv":
        raise InputError(f"the output is a CSV file, so it cannot be {output}. Give a name such as -o cohort.csv.")
    if output.exists() and any(table.exists() and output.samefile(table) for table in tables):
        raise InputError(f"{output} is the sheet itself, which is never changed. Give another name with -o.")
    if output.exists() and not overwrite:
        raise InputError(f"{output} exists. Give another name with -o, or replace it with --overwrite.")


def _pattern(given: str) -> tuple[str, str]:
    name, _, pattern = given.partition("=")
    if not re.fullmatch(r"\w[\w-]*", name) or name.lower() in ("subject", "visit") or not pattern.strip("./"):
        raise InputError(f'--column {given} should be a new column\'s name and a pattern, as in "fa=*_fa.csv".')
    return name, pattern
