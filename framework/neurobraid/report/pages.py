"""A page is one offline HTML file, made from a template. Whatever is put into it is escaped."""

from collections.abc import Sequence
from functools import cache
from importlib.metadata import version
from pathlib import Path
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup

from neurobraid.files import write_text
from neurobraid.report import cells
from neurobraid.report.cells import Cell
from neurobraid.results import wording

PHONE_LETTERS = 42
"""A table that needs more letters than this across is shown on a phone as one block for each row."""
LONGEST_WORD = 40
"""A longer word would not fit a phone's line, so it may break anywhere."""

Rows = Sequence[Sequence[Any]]
"""Each item is a ``Cell``, or plain words."""


@cache
def _environment() -> Environment:
    environment = Environment(
        loader=PackageLoader("neurobraid.report"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    for name in ("brief", "counted", "fixed", "interval", "listed", "p_value", "percent"):
        environment.filters[name] = getattr(wording, name)
    environment.filters.update(rounded=cells.rounded, probability=cells.probability, expected=cells.expected)
    environment.tests["overlong"] = lambda text: _longest_word(text) > LONGEST_WORD
    environment.globals["version"] = version("neurobraid")
    return environment


def write_page(path: Path, template: str, **values: Any) -> None:
    """Fill a template of ``report/templates`` with the values, and write it to ``path``."""
    write_text(path, _environment().get_template(template).render(values))


def part(macro: str, *arguments: Any, **options: Any) -> Markup:
    """The HTML that a macro of ``parts.html`` makes of the arguments."""
    return getattr(_environment().get_template("parts.html").module, macro)(*arguments, **options)


def note(text: str, look: str = "note") -> Markup:
    """A paragraph. Its ``look`` is ``note``, ``flag``, or empty for plain text."""
    return Markup('<p class="{}">{}</p>').format(look, text)


def heading(text: str) -> Markup:
    """A heading within a section."""
    return Markup("<h3>{}</h3>").format(text)


def table(title: str, header: Sequence[str], rows: Rows, about: str = "", file: str = "") -> Markup:
    """A table that fits a phone and a sheet of A4.

    Args:
        title: Shown above it, unless it is empty.
        header: The columns' names. The first column names the rows.
        rows: A ``Cell`` or plain words for each column.
        about: How to read it.
        file: The address of its CSV file.
    """
    filled = [[cell if isinstance(cell, Cell) else Cell(cell, look="text") for cell in row] for row in rows]
    needed = 0
    for place, name in enumerate(header):
        needed += 2 + max([_longest_word(name), *(_letters(row[place]) for row in filled)])
    return part("grid", title, header, filled, about, file, stacked=needed > PHONE_LETTERS)


def _longest_word(text: str) -> int:
    return max(map(len, text.split()), default=0)


def _letters(cell: Cell) -> int:
    """The least width of a cell. Words wrap, and numbers do not."""
    if "text" in cell.look:
        return max(_longest_word(f"{cell.text} {cell.below}"), min(len(cell.text) // 4, 20))
    bar = 0 if cell.bar is None else 6
    return bar + max(len(cell.text), round(0.85 * len(cell.below)))
