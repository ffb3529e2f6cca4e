"""From a file to rows of text."""

import csv
import math
import re
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from charset_normalizer import from_bytes

from neurobraid import limits
from neurobraid.errors import InputError

SMALLER = "Keep only the rows and columns that the study needs."
ENCODINGS = ["utf_8", "utf_16", "cp1252"]
LONGEST_LINE = 2**22
_TIDY = re.compile(r"[!-~]*\n?")
_INVISIBLE = re.compile("[\N{ZERO WIDTH SPACE}\N{ZERO WIDTH NO-BREAK SPACE}]")


class Row(NamedTuple):
    line: int
    cells: list[str]


def read_bytes(path: Path, count: int = -1) -> bytes:
    """The first ``count`` bytes, or all of a file that is small enough."""
    if not path.is_file():
        raise InputError(f"it {'is not a file' if path.exists() else 'does not exist'}. Check the path.")
    if not (size := path.stat().st_size):
        raise InputError("the file is empty. Save or copy it again.")
    limits.check(size, limits.TABLE_BYTES, "bytes", SMALLER)
    with path.open("rb") as file:
        return file.read(count)


def check_size(rows: int, columns: int, most_rows: int = limits.ROWS) -> None:
    limits.check(rows, most_rows, "rows", SMALLER)
    limits.check(columns, limits.COLUMNS, "columns", SMALLER)
    limits.check(rows * columns, limits.CELLS, "cells", SMALLER)


def decode(content: bytes) -> str:
    """The text of a file that was saved as UTF-8, UTF-16 or Windows-1252, with no byte-order mark and bare line feeds.

    Raises:
        InputError: The bytes are not text in one of these encodings.

    >>> decode("Gen\N{LATIN SMALL LETTER E WITH GRAVE}ve".encode("utf-16")).encode()
    b'Gen\\xc3\\xa8ve'
    """
    # The library's own ranking suits prose. In a table, the strictest encoding that fits is the right one.
    fitting = from_bytes(content, cp_isolation=ENCODINGS, threshold=math.inf, preemptive_behaviour=False)
    found = min(fitting, key=lambda match: ENCODINGS.index(match.encoding), default=None)
    if found is None or "\0" in str(found):
        raise InputError('the file is damaged, or is not text. Save it again as UTF-8 ("CSV UTF-8" in Excel).')
    return str(found).removeprefix("\ufeff").replace("\r\n", "\n").replace("\r", "\n")


def read_text(path: Path) -> tuple[str, str | None]:
    """The text, and the delimiter if Excel's ``sep=`` line declares one. Every line ends in a bare line feed."""
    text = decode(read_bytes(path))
    # Room for an empty line after every row, and for the million empty rows that a spreadsheet can leave below.
    limits.check(text.count("\n"), 2**21, "lines", SMALLER)
    if declared := re.match(r'"?sep=([^"\n])"?(?=\n)', text):
        return text[declared.end() :], declared[1]
    return text.rstrip("\x1a"), None


def tidy(cell: str) -> str:
    return (cell if cell.isascii() else _INVISIBLE.sub("", cell)).strip()


def split(text: str, delimiter: str) -> Iterator[Row]:
    """The rows that are not empty, as stripped cells."""
    # A lenient reader accepts spaces after a quoted cell, but lets a stray quotation mark swallow the rows below it.
    lines: list[str] = []

    def feed() -> Iterator[str]:
        for found in re.finditer(r".+\n?|\n", text):
            if found.end() - found.start() > LONGEST_LINE:
                raise InputError(f"a line is over {LONGEST_LINE:,} characters long. {SMALLER}")
            lines.append(found[0])
            yield found[0]

    line = 1
    try:
        for cells in csv.reader(feed(), delimiter=delimiter, skipinitialspace=True):
            if len(lines) > 1:
                next(csv.reader(lines, delimiter=delimiter, skipinitialspace=True, strict=True))
            if len(lines) > 1 or not _TIDY.fullmatch(lines[0]):
                cells = list(map(tidy, cells))
            if any(cells):
                yield Row(line, cells)
            line += len(lines)
            lines.clear()
    except csv.Error:
        raise InputError(f"line {line} has an unclosed quotation mark, or an endless cell. Repair it.") from None
