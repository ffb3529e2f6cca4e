"""A table with named columns, whose cells stay text."""

import re
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from neurobraid.errors import InputError, choices
from neurobraid.tables.spelling import LONGEST_GAP, NUMBER, ambiguity, column_key, decimal_marks, is_gap, with_point

_GROUPED = re.compile(r"-?[1-9][0-9]{0,2}\.[0-9]{3}")
"""A number such as 1.204, whose point may group the thousands."""
_UNGROUPED = re.compile(r"-?[0-9]{2,3}")


@dataclass(frozen=True)
class Table:
    """Named columns of text, as ``read_table`` gives them. ``len`` is the number of rows.

    A column is found whatever its letter case, stray spaces, or a space for ``_``. Asking for one that is absent, or
    that occurs twice, raises InputError.
    """

    path: Path
    """The file. For a DataFrame, "the table" in the working folder."""
    columns: tuple[str, ...]
    """As the file spells them. One that has cells but no name is called "column 3", by its place."""
    lines: tuple[int, ...]
    """Each row's line in the file, or its place in the DataFrame, from 1."""
    contents: tuple[tuple[str, ...], ...]
    """The cells of each column."""
    delimiter: str = ""
    notes: tuple[str, ...] = ()
    """What was not read as it stands, for the log."""
    in_memory: bool = False
    """Whether it was a DataFrame."""

    def __len__(self) -> int:
        return len(self.lines)

    @property
    def name(self) -> str:
        """What a message calls the table."""
        return self.path.name

    def place(self, row: int) -> str:
        """Where a row is, for a message: "line 14" of a file, or "row 13" of a DataFrame."""
        return f"{'row' if self.in_memory else 'line'} {self.lines[row]}"

    def has(self, name: str) -> bool:
        """Whether there is such a column."""
        return column_key(name) in self._spellings

    def spelling(self, name: str) -> str:
        """A column's name in the file. Letter case and stray spaces count only to tell two columns apart."""
        found = self._spellings.get(column_key(name))
        if not found:
            raise InputError(f'{self.name} has no column "{name}". {choices(name, self.columns)}')
        best = [spelling for spelling in found if spelling == name] or found
        if len(best) > 1:
            raise InputError(f'{self.name} has {len(found)} columns called "{name}". Rename all but one.')
        return best[0]

    def cells(self, name: str) -> list[str]:
        """A column's text, without spaces around it."""
        return list(self.contents[self.columns.index(self.spelling(name))])

    def values(self, name: str) -> list[str]:
        """As ``cells``, but a column of numbers has decimal points, no grouping, and "" for markers such as NA.

        Raises:
            InputError: A number such as 1,234 has two readings, and no other cell shows which is meant.
        """
        cells = self.cells(name)
        respelt = self._respelt(set(cells))
        unclear = {cell for cell, value in respelt.items() if value is None}
        if unclear:
            row = next(row for row, cell in enumerate(cells) if cell in unclear)
            raise InputError(f'{self.name}, {self.place(row)}, column "{name}": {ambiguity(cells[row])}')
        return [respelt.get(cell, cell) or "" for cell in cells] if respelt else cells

    def _respelt(self, cells: set[str]) -> dict[str, str | None]:
        """The plain spelling of each of a column's cells that needs one. None marks a number with two readings."""
        gaps = {cell for cell in cells if len(cell) <= LONGEST_GAP and is_gap(cell, among_numbers=True)}
        if self.delimiter != ";" and not self._has_decimal_comma and _are_plain_numbers(cells - gaps):
            return dict.fromkeys(gaps, "")
        numbers = set(filter(NUMBER.fullmatch, cells))
        if not numbers or 2 * len(numbers) < len(cells - gaps):
            return {}
        own_marks = decimal_marks(numbers)
        respelt = {cell: with_point(cell, own_marks) for cell in numbers}
        if not own_marks:
            is_beside_hundreds = any(map(_UNGROUPED.fullmatch, numbers))
            respelt |= {cell: self._by_other_columns(cell, is_beside_hundreds) for cell in numbers}
        if numbers | gaps == cells:
            respelt |= dict.fromkeys(gaps, "")
        return respelt

    def _by_other_columns(self, cell: str, is_beside_hundreds: bool) -> str | None:
        """Read 1,204 or 1.204 in a column that does not show its own decimal mark."""
        if "," in cell:
            return with_point(cell, self._marks or ({","} if self.delimiter == ";" else set()))
        if not _GROUPED.fullmatch(cell):
            return with_point(cell, set())
        if not self._has_decimal_comma:
            return None if self.delimiter == ";" and is_beside_hundreds else cell
        is_european = self.delimiter in (";", "\t") and (is_beside_hundreds or self._marks == {","})
        return cell.replace(".", "") if is_european else None

    @cached_property
    def _spellings(self) -> dict[str, list[str]]:
        spellings: dict[str, list[str]] = {}
        for name in self.columns:
            spellings.setdefault(column_key(name), []).append(name)
        return spellings

    @cached_property
    def _has_decimal_comma(self) -> bool:
        with_commas = (column for column in self.contents if "," in "".join(column))
        return any("," in decimal_marks(set(column)) for column in with_commas)

    @cached_property
    def _marks(self) -> set[str]:
        """The decimal marks that the whole table proves."""
        return decimal_marks({cell for column in self.contents for cell in column})


def _are_plain_numbers(cells: set[str]) -> bool:
    try:
        return bool(list(map(float, cells)))
    except ValueError:
        return False
