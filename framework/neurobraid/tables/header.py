"""Finds a table in a file: its sheet or delimiter, and its header below any title."""

from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import islice
from pathlib import Path

from neurobraid.errors import InputError
from neurobraid.tables.spelling import casefold, is_number
from neurobraid.tables.text import Row, read_text, split
from neurobraid.tables.workbook import read_sheets

SAMPLE_ROWS = 60


def key(name: str) -> str:
    """Column names with one key are the same name."""
    return casefold(name.replace("_", " "))


def extent(cells: Sequence[str]) -> int:
    """How many cells there are up to the last filled one."""
    return next((index for index in range(len(cells), 0, -1) if cells[index - 1]), 0)


def _filled(row: Row) -> int:
    return len(row.cells) - row.cells.count("")


def _hits(rows: Sequence[Row], expect: Sequence[str]) -> list[int]:
    wanted, sample = set(map(key, expect)), rows[:SAMPLE_ROWS]
    hits = [len(wanted.intersection(map(key, row.cells))) if wanted else 0 for row in sample]
    return [0 if count == 1 and _is_data(sample, index, wanted) else count for index, count in enumerate(hits)]


def _is_data(rows: Sequence[Row], index: int, wanted: set[str]) -> bool:
    """Whether a row's one expected name is only a value, as "patient" is in a column of diagnoses.

    It is if a row of words as full lies above, and the name recurs in its column or has a number beside it.
    """
    cells = rows[index].cells
    if not any(_filled(row) >= _filled(rows[index]) and not any(map(is_number, row.cells)) for row in rows[:index]):
        return False
    place = next(place for place, cell in enumerate(cells) if key(cell) in wanted)
    others = (row.cells[place] for row in rows if row.cells != cells and place < len(row.cells))
    return cells[place] in others or any(map(is_number, cells))


def find_header(rows: Sequence[Row], expect: Sequence[str]) -> int:
    """The row that names most of the expected columns, or else the first one that spans the table."""
    sample, hits = rows[:SAMPLE_ROWS], _hits(rows, expect)
    if max(hits):
        return max(range(len(sample)), key=lambda index: (hits[index], _filled(sample[index])))
    extents = [extent(row.cells) for row in sample]
    usual = sorted(extents)[len(extents) * 4 // 5]
    wide = [index for index, reach in enumerate(extents) if reach >= usual]
    most = max(_filled(sample[index]) for index in wide)
    return next(index for index in wide if 3 * _filled(sample[index]) >= 2 * most)


def sheet_rows(path: Path, expect: Sequence[str]) -> list[Row]:
    """The one sheet that holds the expected columns or, failing that, the only one that holds a table."""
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


def text_rows(path: Path, expect: Sequence[str]) -> tuple[Iterator[Row], str, bool]:
    """The rows, their delimiter, and whether the last line is ended."""
    text, declared = read_text(path)

    def fit(delimiter: str) -> tuple[int, int, int]:
        sample: list[Row] = []
        with suppress(InputError):
            sample.extend(islice(split(text, delimiter), SAMPLE_ROWS))
        widths = Counter(len(row.cells) for row in sample if len(row.cells) > 1)
        quotes = sum(cell.count('"') for row in sample for cell in row.cells)
        return max(_hits(sample, expect), default=0), max(widths.values(), default=0), -quotes

    present = [delimiter for delimiter in "\t;,|" if delimiter in text] or [","]
    delimiter = declared or (max(present, key=fit) if len(present) > 1 else present[0])
    return split(text, delimiter), delimiter, text.endswith("\n")
