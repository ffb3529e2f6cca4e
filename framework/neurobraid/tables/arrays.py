"""Matrices and time series, from npy, delimited text or a workbook."""

import math
import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from tokenize import TokenError

import numpy as np
from numpy.typing import NDArray
from pydantic import TypeAdapter

from neurobraid import limits
from neurobraid.errors import InputError
from neurobraid.tables.header import sheet_rows
from neurobraid.tables.layout import cells_of, find_layout
from neurobraid.tables.spelling import ambiguity, decimal_marks, is_gap, with_point
from neurobraid.tables.text import check_size, read_bytes, read_text
from neurobraid.tables.workbook import is_workbook

_FLOATS = TypeAdapter(list[float])
_NOT_TEXT = (".mat", ".npz", ".pkl", ".pickle", ".pt", ".h5", ".hdf5", ".rds", ".rdata", ".nii", ".gz", ".zip")


@dataclass(frozen=True)
class Numbers:
    """The rows and columns of numbers in a file, with the names that it gives them."""

    values: NDArray[np.float64]
    """Two-dimensional, with NaN for gaps such as n/a."""
    columns: tuple[str, ...] = ()
    """From the header, if there is one."""
    rows: tuple[str, ...] = ()
    """From the column before the numbers, if it names or counts the rows."""
    lines: Sequence[int] = ()
    """Each row's line in a text file."""
    corner: str = ""
    """The heading of the rows' names, such as "time" or "region"."""

    def place(self, row: int, column: int) -> str:
        """Where ``values[row, column]`` is, for a message, which counts from 1."""
        line = f" (line {self.lines[row]})" if self.lines and self.lines[row] != row + 1 else ""
        name = f' ("{self.columns[column]}")' if self.columns else ""
        return f"row {row + 1}{line}, column {column + 1}{name}"


def read_numbers(path: Path | str) -> tuple[NDArray[np.float64], tuple[str, ...]]:
    """The values (rows, columns) and the column names, if any, that ``read_array`` finds in a file."""
    numbers = read_array(path)
    return numbers.values, numbers.columns


def read_array(path: Path | str, *, square: bool = False) -> Numbers:
    """Read a table of numbers, with or without a title, a header and columns of names.

    Args:
        path: An npy file, a workbook, or text with any usual delimiter, encoding and decimal mark.
        square: Whether a matrix is expected, so that its shape can tell region numbers from values.

    Raises:
        InputError: The file is damaged or too large, or a cell is no number. The message gives its line.
    """
    path = Path(path)
    if read_bytes(path, 6) == b"\x93NUMPY" or path.suffix.lower() == ".npy":
        return Numbers(as_rows(open_npy(path)))
    if path.suffix.lower() in _NOT_TEXT:
        raise InputError(f"a {path.suffix} file cannot be read as a table of numbers. Save it as npy, CSV or TSV.")
    if is_workbook(path):
        rows = {row.line: "\t".join(" ".join(cell.split()) for cell in row.cells) for row in sheet_rows(path, ())}
        layout = find_layout("\n".join(rows.get(line, "") for line in range(1, max(rows) + 1)), "\t", square=square)
    else:
        layout = find_layout(*read_text(path), square=square)
    values = _parse(layout.texts, layout.lines, layout.delimiter, layout.skipped)
    if layout.columns and len(layout.columns) != values.shape[1]:
        raise InputError(
            f"the header has {len(layout.columns)} names for {values.shape[1]} columns of numbers. Give one for each."
        )
    return Numbers(values, layout.columns, layout.rows, layout.lines, layout.corner)


def open_npy(path: Path) -> np.ndarray:
    """An npy file's array of any shape. It is mapped, so only the parts that are used get read.

    Raises:
        InputError: The file is damaged, or holds anything but real numbers.
    """
    try:
        with np.errstate(over="ignore"):
            stored = np.lib.format.open_memmap(path, mode="r")
    except (ValueError, OverflowError, SyntaxError, TypeError, TokenError) as error:
        if "objects" in str(error):
            raise InputError("it holds pickled objects, which are never loaded. Save a plain array.") from None
        raise InputError("the npy file is empty, damaged or cut short. Save or copy it again.") from None
    if stored.dtype.kind not in "biuf":
        raise InputError(f"the array's type is {stored.dtype}. Save real numbers.")
    return stored


def as_rows(stored: np.ndarray) -> NDArray[np.float64]:
    """A copy as (rows, columns), without further axes of length 1. Any other shape is an InputError."""
    array = stored.squeeze() if stored.ndim > 2 else stored
    if array.ndim != 2 or not array.size:
        raise InputError(f"the array has shape {stored.shape}. Save one visit's rows and columns in each file.")
    check_size(array.shape[0], array.shape[1], limits.VOLUMES)
    with np.errstate(invalid="ignore"):
        return np.array(array, dtype=np.float64, order="C")


def _parse(texts: list[str], lines: list[int], delimiter: str, skipped: int) -> NDArray[np.float64]:
    marks, width = _marks(texts, delimiter), len(cells_of(texts[0], delimiter))
    check_size(len(texts), width, limits.VOLUMES)
    if delimiter == ";" and marks == {"."}:
        _refuse_thousands(texts, lines, skipped)
    values = np.empty((len(texts), width))
    for index, (line, text) in enumerate(zip(lines, texts, strict=True)):
        try:
            row = _plain_row(text, delimiter, marks)
        except ValueError:
            cells = enumerate(cells_of(text, delimiter), 1 + skipped)
            row = [_number(cell, marks, line, column) for column, cell in cells]
        if len(row) != width:
            raise InputError(
                f"line {line} has {len(row)} values, but line {lines[0]} has {width}. "
                "Repair the line, or copy the file again if it is cut short."
            )
        values[index] = np.fromiter(row, float, width)
    return values


def _marks(texts: list[str], delimiter: str) -> set[str]:
    """The decimal marks, from the first line that proves any. Without a comma in some cell, it is the point."""
    sign_of_comma = '"' if delimiter == "," else ","
    if not any(sign_of_comma in text for text in texts):
        return {"."}
    proved = (decimal_marks(cells_of(text, delimiter)) for text in texts)
    return next(filter(None, proved), {","} if delimiter == ";" else set())


def _refuse_thousands(texts: list[str], lines: list[int], skipped: int) -> None:
    """Among semicolons, 1.204 beside 987 may be a count of streamlines, unless some cell proves a decimal point."""
    if any(decimal_marks(cells_of(text, ";")) for text in texts):
        return
    if any(re.search(r"(?:^|;) *-?\d+ *(?:;|$)", text) for text in texts):
        for line, text in zip(lines, texts, strict=True):
            for column, cell in enumerate(cells_of(text, ";"), 1 + skipped):
                if re.fullmatch(r"-?\d+\.\d+", cell):
                    raise InputError(f"line {line}, column {column}: {ambiguity(cell)}")


def _plain_row(text: str, delimiter: str, marks: set[str]) -> list[float]:
    """A line in the usual spellings. As a JSON array it is read exactly, and faster than by ``numpy.loadtxt``."""
    if marks == {","} and delimiter != "," and "." not in text:
        text = text.replace(",", ".")
    elif marks == {","} or "_" in text or (delimiter != "," and "," in text):
        raise ValueError
    if delimiter == " " and ("  " in text or "\t" in text):
        text = " ".join(text.split())
    text = text.strip(" ").replace(delimiter, ",")
    if "n" in text:
        text = text.replace("n/a", "NaN").replace("nan", "NaN")
    try:
        return _FLOATS.validate_json(f"[{text}]", strict=True) or [math.nan]
    except ValueError:
        return [float(cell or "nan") for cell in text.split(",")]


def _number(cell: str, marks: set[str], line: int, column: int) -> float:
    if is_gap(cell, among_numbers=True):
        return math.nan
    spelt = with_point(cell, marks)
    if spelt is None:
        raise InputError(f"line {line}, column {column}: {ambiguity(cell)}")
    with suppress(ValueError):
        if "_" not in spelt:
            return float(spelt)
    raise InputError(f'line {line}, column {column}: "{cell[:40]}" is not a number. Correct it.')
