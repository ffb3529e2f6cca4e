"""Finds a table in a file: its sheet or delimiter, and its header below any title."""

from collections import Counter
from collections.abc import Sequence
from itertools import islice
from pathlib import Path

from neurobraid.errors import InputError
from neurobraid.tables.spelling import column_key, is_number
from neurobraid.tables.text import Row, split
from neurobraid.tables.workbook import read_sheets

SAMPLE_ROWS = 60


def extent(cells: Sequence[str]) -> int:
    """How many cells there are up to the last filled one."""
    return next((index for index in range(len(cells), 0, -1) if cells[index - 1]), 0)


def _filled(row: Row) -> int:
    return sum(map(bool, row.cells))


def _hits(rows: Sequence[Row], expect: Sequence[str]) -> list[int]:
    """How many of the expected columns each of the first rows names."""
    wanted, sample = set(map(column_key, expect)), rows[:SAMPLE_ROWS]
    if not wanted:
        return [0] * len(sample)
    hits = [len(wanted.intersection(map(column_key, row.cells))) for row in sample]
    return [0 if count == 1 and _is_data(sample, index, wanted) else count for index, count in enumerate(hits)]


def _is_data(rows: Sequence[Row], index: int, wanted: set[str]) -> bool:
    """Whether a row's one expected name is only a value, as "patient" is in a column of diagnoses.

    It is if a row of words as full lies above, and the name recurs in its column or has a number beside it.
    """
    cells = rows[index].cells
    if not any(_filled(row) >= _filled(rows[index]) and not any(map(is_number, row.cells)) for row in rows[:index]):
        return False
    place = next(place for place, cell in enumerate(cells) if column_key(cell) in wanted)
    others = (row.cells[place] for row in rows if row.cells != cells and place < len(row.cells))
    return cells[place] in others or any(map(is_number, cells))


def find_header(rows: Sequence[Row], expect: Sequence[str]) -> int:
    """The row that names most of the expected columns, or else the first one that spans the table."""
    sample, hits = rows[:SAMPLE_ROWS], _hits(rows, expect)
    if max(hits):
        return max(range(len(sample)), key=lambda index: (hits[index], _filled(sample[index])))
    extents = [extent(row.cells) for row in sample]
    usual = sorted(extents)[len(extents) * 4 // 5]  # A few rows may be too long, and a title is shorter.
    wide = [index for index, reach in enumerate(extents) if reach >= usual]
    most = max(_filled(sample[index]) for index in wide)
    return next(index for index in wide if 3 * _filled(sample[index]) >= 2 * most)


def sheet_rows(path: Path, expect: Sequence[str]) -> list[Row]:
    """The one sheet that holds the expected columns or, failing that, the only one that holds a table.

    Raises:
        InputError: The workbook cannot be read, or several sheets fit as well.
    """
    sheets = read_sheets(path)
    scores = {
        name: (max(_hits(rows, expect)), sum(_filled(row) > 1 for row in rows[:SAMPLE_ROWS]) > 1)
        for name, rows in sheets.items()
    }
    best = [name for name, score in scores.items() if score == max(scores.values())]
    if len(best) > 1:
        names = " and ".join(f'"{name}"' for name in best)
        raise InputError(f"the sheets {names} could each be the table. Hide the others, or save it as its own file.")
    return sheets[best[0]]


def first_rows(lines: Sequence[str], delimiter: str) -> list[Row]:
    """The rows among which the header is looked for."""
    starts, rows = split(lines, delimiter, SAMPLE_ROWS)
    return [Row(start, [cell.strip() for cell in cells]) for start, cells in zip(starts, rows, strict=True)]


def find_delimiter(lines: Sequence[str], expect: Sequence[str]) -> str:
    """The one that shows most of the expected columns, then that gives most rows one width, then leaves no quotes."""

    def fit(delimiter: str) -> tuple[int, int, int]:
        try:
            sample = first_rows(lines, delimiter)
        except InputError:
            return -1, 0, 0
        widths = Counter(len(row.cells) for row in sample if len(row.cells) > 1)
        quotes = sum(cell.count('"') for row in sample for cell in row.cells)
        return max(_hits(sample, expect), default=0), max(widths.values(), default=0), -quotes

    start = "".join(islice(filter(None, lines), 10 * SAMPLE_ROWS))
    present = [delimiter for delimiter in "\t;,|" if delimiter in start] or [","]
    return max(present, key=fit) if len(present) > 1 else present[0]
