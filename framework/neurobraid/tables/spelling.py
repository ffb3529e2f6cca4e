"""How names, gaps and numbers are spelt in cells."""

import re
import unicodedata
from collections.abc import Collection, Sequence

GAPS = frozenset({"", "na", "n/a", "n.a.", "nan", "-nan", "#n/a", "<na>", "null", "missing", ".", "?", "#null!"})
LONGEST_GAP = max(map(len, GAPS))
DASHES = frozenset({"-", "--", "\N{EN DASH}", "\N{EM DASH}"})
"""A gap among numbers. Among words, a dash may mean negative."""

_NO_LABEL = re.compile(
    r"unk(?:nown)?|undetermined|unspecified|pending|tbd|n/d|n\.d\.|no data|\?+|#[a-z/0]+[!?]|--+"
    r"|not (?:available|applicable|assessed|known|done|reported|recorded|specified|determined|evaluated|collected)"
)

_MINUS = "\N{MINUS SIGN}"
_SPACERS = " '\N{NO-BREAK SPACE}\N{NARROW NO-BREAK SPACE}\N{THIN SPACE}\N{RIGHT SINGLE QUOTATION MARK}"
_OTHER = {".": ",", ",": "."}
_NUMBER = {
    mark: re.compile(
        rf"[-+{_MINUS}]?(?:(?:[0-9]+(?:[{mark}][0-9]*)?|[{mark}][0-9]+)(?:[eE][-+]?[0-9]+)?"
        rf"|[1-9][0-9]{{0,2}}(?:[{other}{_SPACERS}][0-9]{{3}})+(?:[{mark}][0-9]+)?)"
    )
    for mark, other in _OTHER.items()
}
NUMBER = re.compile("|".join(number.pattern for number in _NUMBER.values()))
"""A number under either decimal mark."""
_PLAIN = {
    mark: str.maketrans({mark: ".", _MINUS: "-", **dict.fromkeys(other + _SPACERS)}) for mark, other in _OTHER.items()
}
_UNIT = re.compile(r"[(\[].*[)\]]|[-%]|units?|a\.?u\.?|yrs?|years?|months?|days?|[kmc]?[gml][23]?|s|sec|kg/m2")
_SUMMARIES = frozenset({"total", "totals", "grand total", "sum", "mean", "average", "median", "sd", "std"})
FORMULA = re.compile(r"'*\s*[=+\-@]")
"""The start of text that a spreadsheet would evaluate, after any apostrophes that already stop it from doing so."""

_SWITCHES = {"true": "yes", "false": "no", "y": "yes", "n": "no"}


def casefold(name: str) -> str:
    """What is left of a name when letter case and stray spaces do not count.

    >>> casefold(" Left  Putamen")
    'left putamen'
    """
    return " ".join(unicodedata.normalize("NFKC", name).casefold().split())


def column_key(name: str) -> str:
    """What the spellings of one column's name share: ``Acq Date`` and ``acq_date``."""
    return casefold(name.replace("_", " "))


def is_gap(cell: str, *, among_numbers: bool = False) -> bool:
    """Whether a cell is empty or marks a missing value. "None" never does: it is often a diagnosis, or zero."""
    return cell.lower() in GAPS or (among_numbers and cell in DASHES)


def is_unknown(label: str) -> bool:
    """Whether a label says only that the answer is not known, so that it must not become a class.

    >>> [is_unknown(label) for label in ("n/a", "Unknown", "not_assessed", "None", "control")]
    [True, True, True, False, False]
    """
    return is_gap(label) or bool(_NO_LABEL.fullmatch(casefold(label.replace("_", " "))))


def is_number(cell: str, marks: str = ".,") -> bool:
    """Whether a cell is a number under one of these decimal marks."""
    return any(_NUMBER[mark].fullmatch(cell) for mark in marks)


def is_units_row(cells: Sequence[str]) -> bool:
    """Whether a row below a header holds only units, such as "(years)" or "mm". A first cell "m" may be an id."""
    if cells and cells[0][:1].isalpha() and not casefold(cells[0]).startswith("unit"):
        return False
    return any(cells) and all(_UNIT.fullmatch(casefold(cell)) for cell in cells if cell)


def is_summary_row(cells: Sequence[str]) -> bool:
    """Whether a row at a table's foot is a word such as "Total", and then only numbers."""
    first, *rest = [cell for cell in cells if cell] or [""]
    return casefold(first).rstrip(":") in _SUMMARIES and bool(rest) and all(map(is_number, rest))


def decimal_marks(cells: Collection[str]) -> set[str]:
    """The decimal marks that some cell proves. 0,5 and 1.234,5 prove a comma; 1,234 proves nothing."""
    return {
        mark
        for mark, other in _OTHER.items()
        if any(mark in cell and is_number(cell, mark) and not is_number(cell, other) for cell in cells)
    }


def with_point(cell: str, marks: set[str]) -> str | None:
    """A number with a decimal point and no grouping, given the marks proved around it. None if it stays ambiguous."""
    readings = {mark: cell.translate(_PLAIN[mark]) for mark in _OTHER if _NUMBER[mark].fullmatch(cell)}
    if len(set(readings.values())) < 2:
        return next(iter(readings.values()), cell)
    if "." in cell and marks != {","}:
        return readings["."]
    return readings[next(iter(marks))] if len(marks) == 1 else None


def ambiguity(cell: str) -> str:
    """The message for a number with two readings."""
    return (
        f'"{cell}" could be {cell.translate(_PLAIN[","])} or {cell.translate(_PLAIN["."])}. '
        "Save the numbers with a decimal point and no thousands separator."
    )


def category_key(cell: str) -> str:
    """What the spellings of one category share: F and f, 2 and 2.0, TRUE and yes."""
    name = casefold(cell)
    return _SWITCHES.get(name) or re.sub(r"^(-?\d+)[.,]0*$", r"\1", name)
