"""How numbers and lists are written, in sentences and tables alike."""

import math
from collections.abc import Iterable, Mapping

ABSENT = "\N{EN DASH}"


def fixed(value: float | None, signed: bool = False, digits: int = 3) -> str:
    """A number with this many decimals, or a dash for None.

    >>> fixed(0.8), fixed(-0.0001, signed=True), fixed(1203.4, digits=0)
    ('0.800', '+0.000', '1,203')
    """
    sign = "+" if signed else ""
    return ABSENT if value is None else f"{value:{sign}z,.{digits}f}"


def decimals(scale: float | None) -> int:
    """The decimals that give a number of this size three significant digits.

    >>> decimals(8.21), decimals(403), decimals(0.004)
    (2, 0, 5)
    """
    return max(0, 2 - math.floor(math.log10(abs(scale)))) if scale else 3


def brief(value: float) -> str:
    """A number of any size, to about three digits."""
    return f"{value:,.0f}" if 100 <= abs(value) < 1e9 else f"{value:z.3g}"


def interval(estimate: Mapping[str, float | None], signed: bool = False, digits: int = 3) -> str:
    """Such as ``0.771 to 0.850``, or nothing where there is no interval."""
    if estimate["low"] is None:
        return ""
    return f"{fixed(estimate['low'], signed, digits)} to {fixed(estimate['high'], signed, digits)}"


def with_interval(estimate: Mapping[str, float | None], signed: bool = False, digits: int = 3) -> str:
    """Such as ``0.812, 95% CI 0.771 to 0.850``."""
    span = interval(estimate, signed, digits)
    return fixed(estimate["value"], signed, digits) + (f", 95% CI {span}" if span else "")


def in_sentence(title: str) -> str:
    """A measure's title within a sentence. Names and abbreviations keep their capitals.

    >>> in_sentence("Sensitivity"), in_sentence("AUC"), in_sentence("Harrell's C")
    ('sensitivity', 'AUC', "Harrell's C")
    """
    return title.lower() if title[1:].islower() and not title.startswith("Brier") else title


def p_value(p: float | None, stated: bool = False) -> str:
    """A p-value that is never rounded to 0. It is ``stated`` with its ``p =`` in a sentence."""
    if p is None:
        return ABSENT
    if p < 0.001:
        return "p < 0.001" if stated else "< 0.001"
    digits = fixed(p, digits=3 if p < 0.1 else 2)
    return f"p = {digits}" if stated else digits


def percent(share: float) -> str:
    """A whole percentage that never claims certainty through rounding."""
    if 0 < share < 0.005:
        return "< 1%"
    return "> 99%" if 0.995 <= share < 1 else f"{share:.0%}"


def counted(count: int, noun: str) -> str:
    """Such as ``1 visit`` or ``1,035 people``."""
    plural = "people" if noun == "person" else f"{noun}s"
    return f"{count:,} {noun if count == 1 else plural}"


def listed(items: Iterable[object], most: int = 12) -> str:
    """Such as ``a, b and c``, or ``a, b and 5 more``."""
    names = [str(item) for item in items]
    if len(names) > most + 1:
        names = [*names[:most], f"{len(names) - most:,} more"]
    return " and ".join([", ".join(names[:-1]), names[-1]]) if len(names) > 1 else "".join(names)
