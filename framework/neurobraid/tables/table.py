"""A table with named columns, whose cells stay text."""

from __future__ import annotations

import csv
import io
import os
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import chain, islice, zip_longest
from pathlib import Path
from typing import TYPE_CHECKING

from neurobraid import limits
from neurobraid.errors import InputError, choices, located
from neurobraid.tables.header import SAMPLE_ROWS, extent, find_header, key, sheet_rows, text_rows
from neurobraid.tables.spelling import (
    FORMULA,
    ambiguity,
    decimal_marks,
    is_gap,
    is_number,
    is_summary_row,
    is_units_row,
    with_point,
)
from neurobraid.tables.text import SMALLER, Row, check_size, tidy
from neurobraid.tables.workbook import is_workbook

if TYPE_CHECKING:
    import pandas as pd


@dataclass(frozen=True)
class Table:
    path: Path
    columns: tuple[str, ...]
    """As the file spells them. One that has cells but no name is called "column 3", by its place."""
    lines: tuple[int, ...]
    """Each row's line in the file, from 1."""
    contents: tuple[tuple[str, ...], ...]
    """The cells of each column."""
    delimiter: str = ""
    notes: tuple[str, ...] = ()
    """Lines of the file that were not read as rows, for the log."""

    in_memory: bool = False
    """Whether it was a DataFrame. Its ``path`` is then "the table" in the working folder, and ``lines`` count rows."""

    @property
    def name(self) -> str:
        """What a message calls the table."""
        return self.path.name

    def place(self, row: int) -> str:
        """Where a row is, for a message: "line 14" of a file, or "row 13" of a DataFrame."""
        return f"{'row' if self.in_memory else 'line'} {self.lines[row]}"

    def __len__(self) -> int:
        return len(self.lines)

    def has(self, name: str) -> bool:
        return key(name) in self._spellings

    def spelling(self, name: str) -> str:
        """A column's name in the file. Letter case and stray spaces count only to tell two columns apart."""
        if not (found := self._spellings.get(key(name))):
            raise InputError(f'{self.path.name} has no column "{name}". {choices(name, self.columns)}')
        best = [spelling for spelling in found if spelling == name] or found
        if len(best) > 1:
            raise InputError(f'{self.path.name} has {len(found)} columns called "{name}". Rename all but one.')
        return best[0]

    def cells(self, name: str) -> list[str]:
        """A column's stripped text."""
        return list(self.contents[self.columns.index(self.spelling(name))])

    def values(self, name: str) -> list[str]:
        """As ``cells``, but a column of numbers has decimal points, and "" for markers such as NA."""
        cells = self.cells(name)
        gaps = {cell for cell in set(cells) if is_gap(cell, among_numbers=True)}
        filled = set(cells) - gaps
        numbers = set(filter(is_number, filled))
        if not numbers or 2 * len(numbers) < len(filled):
            return cells
        marks = decimal_marks(numbers)
        spelt = {cell: with_point(cell, marks) for cell in numbers}
        if not marks:
            for cell in numbers:
                if "," in cell:
                    spelt[cell] = with_point(cell, self._marks or ({","} if self.delimiter == ";" else set()))
                elif "." in cell and spelt[cell] != with_point(cell, self._marks):
                    spelt[cell] = None  # 1.234, where only other columns have decimal commas.
        if numbers == filled:
            spelt |= dict.fromkeys(gaps, "")
        values = []
        for row, cell in enumerate(cells):
            if (value := spelt.get(cell, cell)) is None:
                raise InputError(f'{self.name}, {self.place(row)}, column "{name}": {ambiguity(cell)}')
            values.append(value)
        return values

    @cached_property
    def _spellings(self) -> dict[str, list[str]]:
        spellings: dict[str, list[str]] = {}
        for name in self.columns:
            spellings.setdefault(key(name), []).append(name)
        return spellings

    @cached_property
    def _marks(self) -> set[str]:
        """The decimal marks that the whole table proves."""
        return decimal_marks(cell for column in self.contents for cell in column[:1000])


def read_table(path: str | Path | pd.DataFrame, *, expect: Sequence[str] = ()) -> Table:
    """Read CSV, TSV or xlsx. ``expect`` names columns that help to find the header; none of them has to be there."""
    if not isinstance(path, str | os.PathLike):
        return _from_frame(path)
    path = Path(path)
    with located(str(path)):
        source: Iterable[Row]
        source, delimiter, ended = (
            (sheet_rows(path, expect), "", True) if is_workbook(path) else text_rows(path, expect)
        )
        source = iter(source)
        if not (sample := list(islice(source, SAMPLE_ROWS))):
            raise InputError("the file holds no table. Check that it is the right one.")
        start = find_header(sample, expect)
        header = sample[start]
        check_size(1, len(header.cells))
        most = min(limits.ROWS, limits.CELLS // len(header.cells))
        if len(rows := list(islice(chain(sample[start + 1 :], source), most + 1))) > most:
            raise InputError(f"it has more than {most:,} rows, the limit for a table this wide. {SMALLER}")
        rows, asides = _without_asides(header, rows)
        if not rows:
            raise InputError(f"there are no rows below the header on line {header.line}. Check the file.")
        _check_widths(header, rows, ended)
    grid = zip_longest(header.cells, *(row.cells for row in rows), fillvalue="")
    named = [
        (cells[0] or f"column {place}", cells[1:]) for place, cells in enumerate(map(_unguarded, grid), 1) if any(cells)
    ]
    notes = [f"{path.name}: the header is on line {header.line}, and the text above it is ignored."] if start else []
    notes += [
        f"{path.name}: line {row.line} is ignored as units, a total, a note or the header again." for row in asides
    ]
    columns, contents = zip(*named, strict=True)
    return Table(path, columns, tuple(row.line for row in rows), contents, delimiter, tuple(notes))


def _from_frame(frame: pd.DataFrame) -> Table:
    """The cells as pandas would save them. An index that has a name is a column too."""
    with located("the table"):
        check_size(*frame.shape)
        if frame.empty:
            raise InputError("it has no rows or no columns. Give one row for each visit.")
    index_names = [name for name in frame.index.names if name is not None and name not in frame.columns]
    if index_names:
        frame = frame.reset_index(index_names)
    saved = frame.to_csv(index=False, header=False, lineterminator="\r\n")
    contents = tuple(tuple(map(tidy, cells)) for cells in zip(*csv.reader(io.StringIO(saved, newline="")), strict=True))
    columns = tuple(tidy(str(name)) or f"column {place}" for place, name in enumerate(frame.columns, 1))
    return Table(Path.cwd() / "the table", columns, tuple(range(1, len(frame) + 1)), contents, in_memory=True)


def _unguarded(cells: tuple[str, ...]) -> tuple[str, ...]:
    """Take off the apostrophe that ``write_csv`` puts before a formula."""
    if "'" not in "".join(cells):
        return cells
    return tuple(cell[1:].lstrip() if cell[:1] == "'" and FORMULA.match(cell) else cell for cell in cells)


def _without_asides(header: Row, rows: list[Row]) -> tuple[list[Row], list[Row]]:
    """Set apart a row of units, repeats of the header, totals, and sentences below the table after an empty line."""
    if extent(header.cells) < 2 or len(rows) < 2:
        return rows, []
    end = len(rows)
    while end > 1 and extent(rows[end - 1].cells) == 1 and " " in rows[end - 1].cells[0]:
        end -= 1
    while end < len(rows) and rows[end].line == rows[end - 1].line + 1:
        end += 1
    while end > 1 and is_summary_row(rows[end - 1].cells):
        end -= 1
    aside = {row.line for row in rows[end:]} | {row.line for row in rows if row.cells == header.cells}
    if is_units_row(rows[0].cells) and not is_units_row(rows[1].cells):
        aside.add(rows[0].line)
    return [row for row in rows if row.line not in aside], [row for row in rows if row.line in aside]


def _check_widths(header: Row, rows: list[Row], ended: bool) -> None:
    """Refuse a row whose cells may have slid into other columns. Some programs drop all empty cells at a row's end."""
    width = len(header.cells)
    widths = Counter(len(row.cells) for row in rows)
    if set(widths) == {width}:
        return
    usual = widths.most_common(1)[0][0]
    padded = any(len(row.cells) >= width and not row.cells[width - 1] for row in rows)
    for row in rows:
        found = f"line {row.line} has {len(row.cells)} cells, but the header on line {header.line} has {width}."
        if len(row.cells) > width and (len(row.cells) != usual or extent(row.cells) > width):
            raise InputError(f"{found} Put quotation marks around any cell that holds the delimiter.")
        if len(row.cells) < extent(header.cells) and (padded or (row is rows[-1] and not ended)):
            raise InputError(
                f"{found} Add the missing cells, even if empty, or copy the file again if it is cut short."
            )
