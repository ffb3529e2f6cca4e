"""Dates as sheets and file names spell them."""

import re
from collections.abc import Sequence
from datetime import date, timedelta
from functools import lru_cache

from neurobraid.errors import InputError
from neurobraid.tables import is_unknown

ORDERS = ("dmy", "mdy", "ymd")
_NAMES = "january february march april may june july august september october november december"
_MONTHS = {name[:length]: number for number, name in enumerate(_NAMES.split(), 1) for length in (3, 4, 9)}
_WEEKDAY = r"^(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*"
_TIME = r"(?:[t\s_:]+\d\d?:\d\d(?![\d/]).*|(?<=\d{8})t?\d{6}(?:\.\d*)?)$"
_ORDINAL = r"(?<=\d)(?:st|nd|rd|th)\b"
_EXCEL_EPOCH = date(1899, 12, 30)


@lru_cache(maxsize=1024)
def as_day(label: str) -> date | None:
    """The date that a visit's label spells with the year first, as DICOM and BIDS do, or None.

    >>> as_day("ses-20240301"), as_day("01")
    (datetime.date(2024, 3, 1), None)
    """
    found = re.fullmatch(r"(?:ses-)?((?:18|19|20)\d\d)[-/.]?(\d\d)[-/.]?(\d\d)(?:[T ].*)?", label, re.IGNORECASE)
    return _date(*map(int, found.groups())) if found else None


def read_dates(cells: Sequence[str], order: str | None = None) -> list[date | None]:
    """A column's dates, in the one order of day, month and year that fits all of them.

    Args:
        cells: Such as ``2015-04-27``, ``4/27/15``, ``27 Apr 2015`` or Excel's ``42121``. A month, such as ``04/2015``,
            gives its 15th. A gap gives None.
        order: ``dmy``, ``mdy`` or ``ymd``, for a column that fits several.

    Raises:
        InputError: A cell is no date, or the column fits no order, or several that give different dates.

    >>> [str(day) for day in read_dates(["4/09/2015", "4/27/2016", ""])]
    ['2015-04-09', '2016-04-27', 'None']
    """
    readings = {cell: _readings(cell) for cell in cells if not is_unknown(cell) and not re.fullmatch(r"-\d*", cell)}
    fitting = list(ORDERS)
    for cell, days in readings.items():
        if not days:
            raise InputError(f'"{cell[:40]}" is not a date. Correct it, as in 2024-03-01, or leave the cell empty.')
        fitting = [candidate for candidate in fitting if candidate in days]
        if not fitting:
            raise InputError(
                f'"{cell}" has its day and month in another order than the dates above it. Write them all alike.'
            )
    if order in fitting:
        fitting = [order]
    for cell, days in readings.items():
        rivals = {days[candidate]: candidate for candidate in reversed(fitting)}
        if len(rivals) > 1:
            options = " or ".join(
                f"{day.day} {day:%B %Y} (--date-order {name})" for day, name in sorted(rivals.items())
            )
            raise InputError(f'"{cell}" could be {options}, and no other date shows which. Give that option.')
    _refuse_half_converted(readings)
    return [readings[cell][fitting[0]] if cell in readings else None for cell in cells]


def is_month(cell: str) -> bool:
    """Whether a date gives no day, as PPMI's ``04/2015`` does."""
    return len(_parts(cell)) == 2


def _parts(cell: str) -> list[str]:
    """The numbers and the month's name, without a weekday or a time."""
    text = re.sub(f"{_WEEKDAY}|{_TIME}|{_ORDINAL}", "", cell[:60].lower())
    return re.findall(r"[0-9]+|[^\W\d_]+", text)


def _readings(cell: str) -> dict[str, date]:
    """The date under each order that can read the cell. One that shows its own order reads alike under all."""
    parts = _parts(cell)
    numbers = [part for part in parts if part.isascii() and part.isdigit()]
    months = [_MONTHS[part] for part in parts if part in _MONTHS]
    if len(numbers) + len(months) != len(parts):
        return {}
    day = None
    match months, numbers:
        case [], [serial] if len(serial) == 5 and "30000" < serial < "60000":
            day = _EXCEL_EPOCH + timedelta(int(serial))
        case [], [digits] if len(digits) == 8:
            day = as_day(digits)
            if day is None:
                return _in_each_order(digits[:2], digits[2:4], digits[4:])
        case [], [first, second] if 4 in (len(first), len(second)):
            day = _date(max(int(first), int(second)), min(int(first), int(second)), 15)
        case [], [first, second, third] if len(first) == 4:
            day = _date(int(first), int(second), int(third))
        case [], [first, second, third]:
            return _in_each_order(first, second, third)
        case [month], [year]:
            day = _date(_year(year), month, 15)
        case [month], [first, second] if len(first) == 4:
            day = _date(int(first), month, int(second))
        case [month], [first, second]:
            day = _date(_year(second), month, int(first))
    return dict.fromkeys(ORDERS, day) if day else {}


def _in_each_order(*numbers: str) -> dict[str, date]:
    readings = {}
    for order in ORDERS:
        part = dict(zip(order, numbers, strict=True))
        if order == "ymd" and min(map(len, numbers)) < 2:  # Nobody who puts the year first writes 15/4/9.
            continue
        if day := _date(_year(part["y"]), int(part["m"]), int(part["d"])):
            readings[order] = day
    return readings


def _year(digits: str) -> int:
    """Two digits are a year from 1980 to next year. Any other reading is not the date of a scan."""
    if len(digits) != 2:
        return int(digits)
    year = int(digits) + (1900 if digits >= "80" else 2000)
    return year if year <= date.today().year + 1 else 0


def _date(year: int, month: int, day: int) -> date | None:
    try:
        return date(year, month, day) if 1800 <= year < 2200 else None
    except (ValueError, OverflowError):
        return None


def _refuse_half_converted(readings: dict[str, dict[str, date]]) -> None:
    """Excel in another language swaps the day and month where it can, and leaves the other dates as text."""
    converted = {cell: days["ymd"] for cell, days in readings.items() if as_day(cell)}
    text = [days for cell, days in readings.items() if cell not in converted]
    if converted and text and all(len(days) == 1 for days in text) and all(day.day <= 12 for day in converted.values()):
        raise InputError(
            f'Excel seems to have converted only some dates, such as "{next(iter(converted))}", and may have swapped '
            "their day and month. Use the file as it was downloaded, or write all the dates alike."
        )
