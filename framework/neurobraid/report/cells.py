"""The cells of a table: rounded for the page, and whole for the CSV file."""

import math
from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

from neurobraid.quality import Measure
from neurobraid.results import wording
from neurobraid.results.wording import ABSENT, brief

MINUS = "\N{MINUS SIGN}"


class Cell(NamedTuple):
    """A number in a table. A plain ``str`` serves for a cell of words."""

    text: str
    below: str = ""
    """A second, smaller line, such as an interval."""
    exact: Mapping[str, Any] | None = None
    """The CSV file's values, keyed by what each adds to the column's name. By default it holds the text."""
    look: str = ""
    """CSS classes: ``text`` for words, ``bad``, ``inset``, ``own``, and ``for`` or ``against`` for a bar's colour."""
    bar: float | None = None
    """The length of a bar beside the number, from 0 to 1."""
    link: str = ""


def decimals(values: Iterable[float | None]) -> int:
    """The decimal places that give the largest value three digits, so that a set of numbers is rounded evenly.

    >>> decimals([21.0, 1.414]), decimals([0.004]), decimals([5300.2])
    (1, 5, 0)
    """
    largest = max((abs(value) for value in values if value is not None and math.isfinite(value)), default=0)
    return wording.decimals(largest)


def rounded(value: float | None, places: int = 3, *, signed: bool = False) -> str:
    """A number with a true minus sign, or a dash where there is none."""
    if value is None or not math.isfinite(value):
        return ABSENT
    unwieldy = places > 6 or abs(value) >= 1e10
    return (f"{value:z.2e}" if unwieldy else wording.fixed(value, signed, places)).replace("-", MINUS)


def span(low: float | None, high: float | None, places: int = 3, *, signed: bool = False) -> str:
    """Such as ``0.771 to 0.850``; empty without a lower end."""
    return "" if low is None else f"{rounded(low, places, signed=signed)} to {rounded(high, places, signed=signed)}"


def probability(share: float) -> str:
    """A whole percentage that never claims certainty.

    >>> probability(0.731), probability(1.0), probability(0.0)
    ('73%', '> 99%', '< 1%')
    """
    return wording.percent(min(max(share, 0.001), 0.999))


def expected(measure: Measure) -> str:
    """A measure's plausible range in words; empty if it has none."""
    if measure.low is None:
        return "" if measure.high is None else f"at most {brief(measure.high)}"
    return (
        f"at least {brief(measure.low)}" if measure.high is None else f"{brief(measure.low)} to {brief(measure.high)}"
    )


def number(value: float | None, places: int = 3, *, signed: bool = False) -> Cell:
    """A plain number."""
    return Cell(rounded(value, places, signed=signed), exact={"": value})


def count(value: int) -> Cell:
    """A number of people, visits or scans."""
    return Cell(f"{value:,}", exact={"": value})


def share(part: int, whole: int) -> Cell:
    """Such as ``12 (40%)``."""
    return Cell(f"{part:,} ({wording.percent(part / whole)})" if whole else ABSENT)


def estimate(found: Mapping[str, float | None] | None, places: int = 3, *, signed: bool = False) -> Cell:
    """An estimate of ``metrics.json``, above its 95% interval."""
    value, low, high = ((found or {}).get(key) for key in ("value", "low", "high"))
    exact = {"": value, "95% CI low": low, "95% CI high": high}
    return Cell(rounded(value, places, signed=signed), span(low, high, places, signed=signed), exact)


def p_value(p: float | None) -> Cell:
    """A p-value, never rounded to 0."""
    return Cell(wording.p_value(p), exact={"": p})


def stated(found: Mapping[str, float | None], places: int = 3) -> str:
    """An estimate within a sentence, such as ``0.812 (95% CI 0.771 to 0.850)``."""
    cell = estimate(found, places)
    return f"{cell.text} (95% CI {cell.below})" if cell.below else cell.text
