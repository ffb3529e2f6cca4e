"""From a file to rows of text."""

import csv
import math
import re
from collections.abc import Iterator, Sequence
from itertools import repeat
from pathlib import Path
from typing import NamedTuple

from charset_normalizer import from_bytes

from neurobraid import limits
from neurobraid.errors import InputError

SMALLER = "Keep only the rows and columns that the study needs."
ENCODINGS = ["utf_8", "utf_16", "cp1252"]
LONGEST_LINE = 2**22
_INVISIBLE = re.compile("[\N{ZERO WIDTH SPACE}\N{ZERO WIDTH NO-BREAK SPACE}]")
_OTHER_FORMATS = {
    rb"\$FL[23]": "an SPSS file. In SPSS, save it as CSV",
    rb"<stata_dta>": "a Stata file. In Stata, run: export delimited",
    rb"\0{12}\xc2\xea\x81|HEADER RECORD\*": "a SAS file. In SAS, use PROC EXPORT to save it as CSV",
    rb"PAR1\x15|ARROW1\0": "a Parquet or Feather file. Load it with pandas, and save it as CSV",
    rb"\x1f\x8b": "a gzip archive or an R data file. Unpack it, or in R use write.csv",
    rb"%PDF-": "a PDF document. Save the table itself as CSV or xlsx",
    rb"(?i)(?:\xef\xbb\xbf)?\s*<(?:\?xml|!doctype|html|table)": "HTML or XML. In Excel, save it as xlsx",
}


class Row(NamedTuple):
    """The cells of a row, and the line of the file on which it starts."""

    line: int
    cells: Sequence[str]


def read_bytes(path: Path, count: int = -1) -> bytes:
    """The first ``count`` bytes of a file, or all.

    Raises:
        InputError: The file is absent, empty, or larger than a table may be.
    """
    if not path.is_file():
        raise InputError(f"it {'is not a file' if path.exists() else 'does not exist'}. Check the path.")
    size = path.stat().st_size
    if not size:
        raise InputError("the file is empty. Save or copy it again.")
    limits.check(size, limits.TABLE_BYTES, "bytes", SMALLER)
    with path.open("rb") as file:
        return file.read(count)


def check_size(rows: int, columns: int, most_rows: int = limits.ROWS) -> None:
    """Raise InputError for a table that is past a limit."""
    limits.check(rows, most_rows, "rows", SMALLER)
    limits.check(columns, limits.COLUMNS, "columns", SMALLER)
    limits.check(rows * columns, limits.CELLS, "cells", SMALLER)


def decode(content: bytes) -> str:
    r"""The text of a file saved as UTF-8, UTF-16 or Windows-1252, with no byte-order mark and bare line feeds.

    Raises:
        InputError: The bytes are not text in one of these encodings.

    >>> decode("age\r\n".encode("utf-16"))
    'age\n'
    """
    # The library's own ranking suits prose. In a table, the strictest encoding that fits is the right one.
    fitting = from_bytes(content, cp_isolation=ENCODINGS, threshold=math.inf, preemptive_behaviour=False)
    found = min(fitting, key=lambda match: ENCODINGS.index(match.encoding), default=None)
    if found is None or "\0" in str(found):
        raise InputError('the file is damaged, or is not text. Save it again as UTF-8 ("CSV UTF-8" in Excel).')
    return str(found).removeprefix("\ufeff").replace("\r\n", "\n").replace("\r", "\n")


def read_text(path: Path) -> tuple[str, str | None]:
    """A table's text, and the delimiter if Excel's ``sep=`` line declares one.

    Raises:
        InputError: The file is not text, or is past a limit. A known format is named, with how to convert it.
    """
    content = read_bytes(path)
    for signature, what in _OTHER_FORMATS.items():
        if re.match(signature, content[:200]):
            raise InputError(f"this is {what}.")
    text = _visible(decode(content))
    # Room for an empty line after every row, and for the million empty rows that a spreadsheet can leave below.
    limits.check(text.count("\n"), 2**21, "lines", SMALLER)
    if declared := re.match(r'"?sep=([^"\n])"?(?=\n)', text):
        return text[declared.end() :], declared[1]
    return text.rstrip("\x1a"), None


def tidy(cell: str) -> str:
    """A cell without spaces around it or invisible characters in it."""
    return _visible(cell).strip()


def _visible(text: str) -> str:
    return text if text.isascii() else _INVISIBLE.sub("", text)


def split(lines: Sequence[str], delimiter: str, most_rows: int) -> tuple[list[int], list[Sequence[str]]]:
    """The first rows that are not empty, up to ``most_rows``: the line on which each starts, and its unstripped cells.

    Raises:
        InputError: A quotation mark is not closed.
    """
    starts: list[int] = []
    rows: list[Sequence[str]] = []
    if '"' in "".join(lines):
        numbered = _quoted_rows(lines, delimiter)
    else:
        numbered = enumerate(map(str.split, lines, repeat(delimiter)), 1)
    for start, cells in numbered:
        if cells and (cells[0].strip() or "".join(cells).strip()):
            starts.append(start)
            rows.append(tuple(cells))
            if len(rows) == most_rows:
                break
    return starts, rows


def _quoted_rows(lines: Sequence[str], delimiter: str) -> Iterator[tuple[int, list[str]]]:
    """Each row with the line on which it starts, since a quoted cell may run over several."""
    reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True)
    start = 1
    try:
        for cells in reader:
            end = reader.line_num
            # The lenient reader accepts spaces after a quoted cell, but lets a stray quotation mark swallow rows.
            if end > start:
                ended = (line + "\n" for line in lines[start - 1 : end])
                cells = next(csv.reader(ended, delimiter=delimiter, skipinitialspace=True, strict=True))
            yield start, cells
            start = end + 1
    except csv.Error:
        raise InputError(f"line {start} has an unclosed quotation mark, or an endless cell. Repair it.") from None
