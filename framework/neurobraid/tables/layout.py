"""Finds the numbers in a matrix or time-series file, among titles, comments, a header and a column of names."""

import csv
import re
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise

from neurobraid import limits, quality
from neurobraid.errors import InputError
from neurobraid.tables.spelling import casefold, is_gap, is_number, is_summary_row, is_units_row
from neurobraid.tables.text import LONGEST_LINE, SMALLER, check_size, tidy

_INDEX_NAMES = frozenset(
    {"", "unnamed: 0", "index", "t", "time", "time_s", "time (s)", "seconds", "timepoint", "tr", "volume", "frame"}
    | {"region", "roi", "parcel", "node", "label"}
)
MOST_LABEL_COLUMNS = 4
_FILLED = re.compile(r'[^\s,;"]')
_COMMENT = re.compile(r"\s*(?:%|#(?!N/A|[A-Z/0]+[!?]))")
"""Excel's errors, such as #N/A and #DIV/0!, start no comment."""
_INTEGER = re.compile(r"[0-9]{1,9}(?:[.,]0*)?")
_WITH_UNIT = re.compile(r"([-+]?[0-9]{1,15}(?:[.,][0-9]{1,20})?) ?((?:[^\W\d_]|%).{0,20})")


@dataclass(frozen=True)
class _Layout:
    delimiter: str
    """A space stands for any run of white space."""
    lines: list[int]
    texts: list[str]
    """The lines of numbers, without their names."""
    columns: tuple[str, ...]
    rows: tuple[str, ...]
    skipped: int
    """How many columns of the file come before the numbers."""
    corner: str = ""
    """The heading of the rows' names."""


def cells_of(text: str, delimiter: str) -> list[str]:
    """One line's cells, without quotation marks or spaces round them. The delimiter " " is any run of white space."""
    if delimiter == " ":
        text = " ".join(text.split())
    if '"' not in text:
        return list(map(tidy, text.split(delimiter)))
    try:
        return list(map(tidy, next(csv.reader([text], delimiter=delimiter, skipinitialspace=True))))
    except csv.Error:
        raise InputError("a line holds an endless cell. Check that this is a table of numbers.") from None


def _is_value(cell: str) -> bool:
    return is_number(cell) or is_gap(cell, among_numbers=True) or cell.lower().lstrip("+-") in ("inf", "infinity")


def _is_word(cell: str) -> bool:
    return cell[:1].isalpha() and not _is_value(cell)


def _delimiter(texts: Sequence[str], declared: str | None) -> tuple[str, list[str]]:
    """The delimiter that best splits a line into numbers, and that line's cells."""

    def fit(trial: tuple[str, str]) -> tuple[bool, int]:
        """A tab or a semicolon is never part of a number, as a comma or a space may be."""
        cells = cells_of(trial[0][:300], trial[1])[: -1 if len(trial[0]) > 300 else None]
        values = list(map(_is_value, cells))
        return trial[1] in "\t;" and any(cells[1:]) and all(values[1:]), 2 * sum(values) - len(values)

    probes = texts[len(texts) // 2], texts[-1]
    text, delimiter = max(((text, delimiter) for text in probes for delimiter in declared or "\t;, "), key=fit)
    check_size(1, text.count(delimiter) if delimiter != " " else len(text.split(None, 10 * limits.COLUMNS)))
    return delimiter, cells_of(text, delimiter)


def _ids(cells: Sequence[str]) -> list[int]:
    """The cells as whole numbers that all differ, or nothing."""
    if not all(map(_INTEGER.fullmatch, cells)):
        return []
    ids = [int(re.split("[.,]", cell)[0]) for cell in cells]
    return ids if len(set(ids)) == len(ids) else []


def _counts(ids: Sequence[int]) -> bool:
    return len(ids) > 2 and ids[0] in (0, 1) and all(after == before + 1 for before, after in pairwise(ids))


def _is_header_of_ids(first: list[str], height: int, fractional: bool, square: bool) -> bool:
    """Whether a first line of whole numbers names the regions. A matrix's shape tells; otherwise their order does."""
    cornered = not is_number(first[0])
    ids = _ids(first[1:] if cornered else first)
    if not ids:
        return False
    if square and (cornered or height != len(first)):
        return height == len(ids) + 1 and (fractional or ids == sorted(ids))
    if not fractional:
        return not square and (first[0] == "" or (_counts(ids) and len(ids) > 4))
    return cornered or len(ids) > 7 or (len(ids) > 2 and ids == sorted(ids))


def _without_margins(texts: list[str], delimiter: str) -> tuple[list[str], int]:
    """Drop columns at either side that are empty on every line that has the delimiter."""
    skipped = 0
    if delimiter != " " and any(delimiter in text for text in texts):
        while all(text.rstrip(" ").endswith(delimiter) for text in texts[len(texts) // 2 :]) and all(
            text.rstrip(" ").endswith(delimiter) or delimiter not in text for text in texts
        ):
            texts = [text.rstrip(" ").removesuffix(delimiter) for text in texts]
        while all(text.startswith(delimiter) for text in texts):
            texts, skipped = [text[1:] for text in texts], skipped + 1
    return texts, skipped


def _with_text_first(texts: list[str], delimiter: str) -> tuple[list[str], int]:
    """Move a last column of names or remarks to the front, where names are looked for. The count is 1 if so."""
    rows = [cells_of(text[-600:], delimiter) for text in texts[len(texts) // 2 :][:3] if not _COMMENT.match(text)]
    if len(rows) < 2 or any(len(row) < 3 or not _is_word(row[-1]) or not _is_value(row[-2]) for row in rows):
        return texts, 0
    space = r"\s" if delimiter == " " else re.escape(delimiter)
    last_cell = re.compile(rf'(.*?){space}("[^"]*"|[^{space}"]*) *')
    matches = [None if _COMMENT.match(text) else last_cell.fullmatch(text.strip(" ")) for text in texts]
    return [match[2] + delimiter + match[1] if match else text for match, text in zip(matches, texts, strict=True)], 1


def _bounds(texts: Sequence[str], delimiter: str, width: int) -> tuple[list[str], int, int]:
    """The header's names if there are any, the first line of numbers, and the end of them."""
    header: list[str] = []
    start = None
    for index, text in enumerate(texts[:200]):
        cells = cells_of(text, delimiter)
        filled = [cell for cell in cells if cell]
        values = sum(map(_is_value, filled[:20]))
        if header and index == start and is_units_row(cells):
            start = index + 1
            continue
        if not _COMMENT.match(text) and values and (2 * values >= min(width, 20) or values == len(filled) > 1):
            break
        if _COMMENT.match(text):
            cells = [cell.lstrip("# ") for cell in cells_of(text.lstrip("#% "), delimiter)]
        named = all(cells[2:]) if len(cells) > 3 else all(cells[1:])  # Columns of labels may have no heading.
        if len(cells) in (width - 1, width) and named and (len(cells) > 1 or width == 1):
            header, start = cells, index + 1
    else:
        raise InputError("the file holds no rows of numbers. Check that it is the right one.")
    end = len(texts)
    while end > index + 1 and " " in texts[end - 1]:
        cells = cells_of(texts[end - 1][:300], delimiter)
        if is_number(cells[0]) or 2 * sum(map(_is_value, filter(None, cells))) >= len(cells) or len(cells) == width:
            break
        end -= 1
    while end > index + 1 and is_summary_row(cells_of(texts[end - 1], delimiter)):
        end -= 1
    return header, index if start is None else start, end


def find_layout(content: str, declared: str | None, *, square: bool) -> _Layout:
    """Tell the lines of numbers from the names and the text round them.

    Args:
        content: The whole file.
        declared: The delimiter, if the file states it.
        square: Whether a matrix is expected, so that its shape can tell region numbers from values.

    Raises:
        InputError: There are no rows of numbers, or too many.
    """
    kept = [(line, text) for line, text in enumerate(content.split("\n"), 1) if _FILLED.search(text)]
    plain = [text for _, text in kept if not _COMMENT.match(text)]
    if not plain:
        raise InputError("the file holds no rows of numbers. Check that it is the right one.")
    limits.check(max(map(len, plain)), LONGEST_LINE, "characters in one line", SMALLER)
    delimiter, probe = _delimiter(plain, declared)
    check_size(len(plain) - 1, len(probe), limits.VOLUMES)
    texts, skipped = _without_margins([text for _, text in kept], delimiter)
    texts, moved = _with_text_first(texts, delimiter)
    skipped -= moved
    if texts[-1] != kept[-1][1] or skipped:
        probe = _delimiter([text for text in texts if not _COMMENT.match(text)], delimiter)[1]
    header, start, end = _bounds(texts, delimiter, len(probe))
    header_lines = 1 if header else 0
    if start > header_lines or end < len(texts):
        quality.note("Text above or below the numbers was ignored.")
    body = [(kept[index][0], texts[index]) for index in range(start, end) if not _COMMENT.match(texts[index])]
    lines, texts = [line for line, _ in body], [text for _, text in body]

    fractional = any(is_number(cell) and not re.fullmatch(r"-?[0-9]+", cell) for cell in probe[1:])
    if not header and len(texts) > 1:
        first = cells_of(texts[0], delimiter)
        if _is_header_of_ids(first, len(texts), fractional, square):
            quality.note("The first row was read as region numbers.")
            header, lines, texts = first, lines[1:], texts[1:]

    width, labels = len(probe), _text_columns(texts, delimiter)
    names, rest = _first_cells(texts, delimiter)
    if not labels and not _is_index(names, header, width, fractional, square):
        return _Layout(delimiter, lines, texts, tuple(header) if len(header) == width else (), (), skipped)
    labels = max(labels, 1)
    for _ in range(labels - 1):
        names, rest = _first_cells(rest, delimiter)
    if not square and _are_measurements(names):
        raise InputError(
            f'line {lines[0]} has "{names[0]}", and the rest of that column has a unit too, so it could hold names or '
            "a region's values. Remove the unit from its cells, or remove the column."
        )
    what = "The first column was" if labels == 1 else f"The first {labels} columns were"
    quality.note(f"{what} read as names or an index, not as values.")
    corner = header[labels - 1] if len(header) == width else ""
    return _Layout(delimiter, lines, rest, tuple(header[labels - width :]), tuple(names), skipped + labels, corner)


def _first_cells(texts: list[str], delimiter: str) -> tuple[list[str], list[str]]:
    """Each line's first cell, and what follows it."""
    space = r"\s" if delimiter == " " else re.escape(delimiter)
    first_cell = re.compile(rf' *(?:"((?:[^"]|"")*)" *?|([^{space}]*))(?:{space}|$)')
    matches = [first_cell.match(text.lstrip() if delimiter == " " else text) for text in texts]
    names = [tidy(match[2] if match[1] is None else match[1].replace('""', '"')) for match in matches if match]
    return names, [match.string[match.end() :] for match in matches if match]


def _are_measurements(cells: list[str]) -> bool:
    """Whether these are numbers with one unit, in no order. Times and numbered names go up."""
    matches = [match for cell in cells if (match := _WITH_UNIT.fullmatch(cell))]
    if len(matches) < len(cells) or len({match[2] for match in matches}) != 1:
        return False
    numbers = [float(match[1].replace(",", ".")) for match in matches]
    return numbers != sorted(numbers)


def _text_columns(texts: list[str], delimiter: str) -> int:
    """How many columns come before the numbers, if the last of them is all text, as AFNI's File and Sub-brick are."""
    rows = [cells_of(text[:600], delimiter)[:-1] for text in texts[:20]]
    columns = list(zip(*rows, strict=False))[:MOST_LABEL_COLUMNS] if len(rows) > 2 else []
    return max((place for place, cells in enumerate(columns, 1) if not any(map(_is_value, cells))), default=0)


def _is_index(cells: list[str], header: list[str], width: int, fractional: bool, square: bool) -> bool:
    """Whether the first column, whose cells these are, names or counts the rows."""
    if width < 2:
        return False
    if 2 * sum(map(_is_value, cells[:20])) < len(cells[:20]):
        return True
    if square:
        return len(cells) == width - 1 and bool(_ids(cells))
    if len(header) == width and casefold(header[0]) in _INDEX_NAMES and len(set(cells)) == len(cells):
        return True
    return _counts(_ids(cells)) and (fractional or len(header) == width - 1)
