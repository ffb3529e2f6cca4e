"""From a file or a DataFrame to a table."""

from __future__ import annotations

import csv
import io
import os
from collections import Counter
from collections.abc import Iterable, Sequence
from itertools import chain, zip_longest
from pathlib import Path
from typing import TYPE_CHECKING

from neurobraid import limits
from neurobraid.errors import InputError, located
from neurobraid.tables.header import SAMPLE_ROWS, extent, find_delimiter, find_header, first_rows, sheet_rows
from neurobraid.tables.spelling import FORMULA, is_summary_row, is_units_row
from neurobraid.tables.table import Table
from neurobraid.tables.text import LONGEST_LINE, SMALLER, Row, check_size, read_text, split, tidy
from neurobraid.tables.workbook import is_workbook

if TYPE_CHECKING:
    import pandas as pd


def read_table(path: str | Path | pd.DataFrame, *, expect: Sequence[str] = ()) -> Table:
    """Read a table with named columns, keeping every cell as text.

    Args:
        path: Delimited text, or a workbook in xlsx, xls or ods. Or a DataFrame, which gives the cells of its own CSV
            file; an index that has a name is a column too.
        expect: Columns that help to find the sheet and the header. None of them has to be there.

    Raises:
        InputError: The file holds no table, a row's cells may have slid into other columns, or a limit is passed.

    >>> import pandas as pd
    >>> read_table(pd.DataFrame({"Age": ["71,5", "n/a"]})).values("age")
    ['71.5', '']
    """
    if isinstance(path, str | os.PathLike):
        with located(str(path)):
            return _from_file(Path(path), expect)
    with located("the table"):
        return _from_frame(path)


def _from_frame(frame: pd.DataFrame) -> Table:
    index_names = [name for name in frame.index.names if name is not None and name not in frame.columns]
    if index_names:
        frame = frame.reset_index(index_names)
    check_size(*frame.shape)
    if frame.empty:
        raise InputError("it has no rows or no columns. Give one row for each visit.")
    saved = frame.to_csv(index=False, header=False, lineterminator="\r\n")
    try:
        rows = list(map(tuple, csv.reader(io.StringIO(saved, newline=""))))
    except csv.Error:
        raise InputError("a cell holds endless text. Leave its column out.") from None
    columns = tuple(tidy(str(name)) or f"column {place}" for place, name in enumerate(frame.columns, 1))
    contents = tuple(tuple(map(tidy, cells)) for cells in zip(*rows, strict=True))
    return Table(Path.cwd() / "the table", columns, tuple(range(1, len(frame) + 1)), contents, in_memory=True)


def _from_file(path: Path, expect: Sequence[str]) -> Table:
    if is_workbook(path):
        sheet = sheet_rows(path, expect)
        sample, delimiter, is_ended, is_tidy = sheet[:SAMPLE_ROWS], "", True, False
        starts, rows = [row.line for row in sheet], [row.cells for row in sheet]
    else:
        text, declared = read_text(path)
        lines, is_ended = text.split("\n"), text.endswith("\n")
        limits.check(max(map(len, lines)), LONGEST_LINE, "characters in one line", SMALLER)
        delimiter = declared or find_delimiter(lines, expect)
        is_tidy = text.isascii() and not any(mark in text for mark in " \t\v\f'\"" if mark != delimiter)
        sample = first_rows(lines, delimiter)
        widest = max((len(row.cells) for row in sample), default=1)
        starts, rows = split(lines, delimiter, min(limits.ROWS, limits.CELLS // widest) + SAMPLE_ROWS + 1)
    if not sample:
        raise InputError("the file holds no table. Check that it is the right one.")
    above = find_header(sample, expect)
    header = sample[above]
    width = max(map(len, rows[above:]))
    check_size(1, width)
    most_rows = min(limits.ROWS, limits.CELLS // max(width, *(len(row.cells) for row in sample)))
    if len(rows) - above - 1 > most_rows:
        raise InputError(f"it has more than {most_rows:,} rows, the limit for a table this wide. {SMALLER}")

    notes = [f"{path.name}: the header is on line {header.line}, and the text above it is ignored."] if above else []
    asides = _asides(starts[above:], rows[above:])
    notes += [
        f"{path.name}: line {line} is ignored as units, a total, a note or the header again." for line in sorted(asides)
    ]
    starts, rows = starts[above + 1 :], rows[above + 1 :]
    if asides:
        rows = [cells for line, cells in zip(starts, rows, strict=True) if line not in asides]
        starts = [line for line in starts if line not in asides]
    if not rows:
        raise InputError(f"there are no rows below the header on line {header.line}. Check the file.")
    if set(map(len, rows)) != {len(header.cells)}:
        _check_widths(header, [Row(line, _stripped(cells)) for line, cells in zip(starts, rows, strict=True)], is_ended)
        rows = [(*cells, *[""] * (width - len(cells))) for cells in rows]
    columns = _columns(rows)
    if not is_tidy:
        columns = [_unguarded(_stripped(cells)) for cells in columns]
    named = enumerate(zip_longest(_unguarded(tuple(header.cells)), columns), 1)
    names, contents = zip(
        *((name or f"column {place}", cells) for place, (name, cells) in named if name or any(cells)), strict=True
    )
    return Table(path, names, tuple(starts), contents, delimiter, tuple(notes))


def _stripped(cells: Iterable[str]) -> tuple[str, ...]:
    return tuple(map(str.strip, cells))


def _columns(rows: list[Sequence[str]]) -> list[tuple[str, ...]]:
    """The cells of each column, from rows of one length."""
    flat, width = tuple(chain.from_iterable(rows)), len(rows[0])
    return [flat[place::width] for place in range(width)]  # Several times quicker than zip(*rows).


def _unguarded(cells: tuple[str, ...]) -> tuple[str, ...]:
    """Take off the apostrophe that ``write_csv`` puts before a formula."""
    if "'" not in "".join(cells):
        return cells
    return tuple(cell[1:].lstrip() if cell[:1] == "'" and FORMULA.match(cell) else cell for cell in cells)


def _asides(starts: list[int], rows: list[Sequence[str]]) -> set[int]:
    """The lines below the header, ``rows[0]``, that hold units, the header again, totals, or a closing note."""
    if extent(rows[0]) < 2 or len(rows) < 3:
        return set()
    end = len(rows)
    while end > 2 and extent(_stripped(rows[end - 1])) == 1 and " " in rows[end - 1][0].strip():
        end -= 1
    while end < len(rows) and starts[end] == starts[end - 1] + 1:  # A note comes after an empty line.
        end += 1
    while end > 2 and is_summary_row(_stripped(rows[end - 1])):
        end -= 1
    header = rows[0]
    asides = set(starts[end:])
    if rows.count(header) > 1:
        asides |= {line for line, cells in zip(starts[1:], rows[1:], strict=True) if cells == header}
    if is_units_row(_stripped(rows[1])) and not is_units_row(_stripped(rows[2])):
        asides.add(starts[1])
    return asides


def _check_widths(header: Row, rows: list[Row], is_ended: bool) -> None:
    """Refuse a row whose cells may have slid into other columns. Some programs drop all empty cells at a row's end."""
    width = len(header.cells)
    usual = Counter(len(row.cells) for row in rows).most_common(1)[0][0]
    keeps_empty_cells = any(len(row.cells) >= width and not row.cells[width - 1] for row in rows)
    for row in rows:
        found = f"line {row.line} has {len(row.cells)} cells, but the header on line {header.line} has {width}."
        if len(row.cells) > width and (len(row.cells) != usual or extent(row.cells) > width):
            raise InputError(f"{found} Put quotation marks around any cell that holds the delimiter.")
        if len(row.cells) < extent(header.cells) and (keeps_empty_cells or (row is rows[-1] and not is_ended)):
            raise InputError(
                f"{found} Add the missing cells, even if empty, or copy the file again if it is cut short."
            )
