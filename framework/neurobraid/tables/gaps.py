"""Numbers that stand for a gap, such as -9999, told apart from numbers that were measured."""

import math
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Literal

import numpy as np
from numpy.typing import NDArray

from neurobraid.errors import Problems, located
from neurobraid.tables.spelling import casefold
from neurobraid.tables.table import Table

Missing = Sequence[float | str] | Mapping[str, Sequence[float | str]] | None
"""A study's ``missing`` key."""
_Verdict = Literal["value", "doubtful", "gap"]

_LOOKS_LIKE_A_CODE = re.compile(r"-[1-9]|9|-?(?:9+[5-9]|88+|77+|666+)(?:\.[89]+)?")
_MACHINE_CODE = re.compile(r"-1000+|-?3276[78]|65535|-?214748364[78]|-?[\d.]+e\+\d+")
"""What programs write for a gap: a round negative number, or the end of a number type's range."""
_USUAL_CODES = (-99999.0, -9999.0, -999.0, -99.0, 999.0, 9999.0, 99999.0)


def gap_codes(
    table: Table, columns: Iterable[str], missing: Missing = None, *, rows: Sequence[int] | None = None
) -> dict[str, list[str]]:
    """Decide which values mean a gap in each column.

    The result also holds the usual codes that a column does not use but could not be mistaken in, so that it can be
    stored and applied to one new person, who has no column to judge from.

    Args:
        table: The cohort.
        columns: The columns that will be read. One of words gets only the codes that ``missing`` lists.
        missing: ``None`` finds the unmistakable codes and refuses doubtful ones. A list adds codes to every column,
            and declares any other doubtful number real. An empty list declares every number real. A mapping gives
            the exact codes of the columns that it names.
        rows: The rows to judge from. Default: all.

    Returns:
        The codes of each column that has any, as text, for ``without_codes``.

    Raises:
        InputError: A number may or may not be a code, and ``missing`` does not settle it.
    """
    exact: dict[str, Sequence[float | str]] = {}
    if isinstance(missing, Mapping):
        with located('"missing"'):
            exact = {table.spelling(name): codes for name, codes in missing.items()}
    listed = None if isinstance(missing, Mapping) else missing
    found, doubts, real = {}, {}, set()
    for name in columns:
        codes = {_spelt(code) for code in exact.get(table.spelling(name), listed or ())}
        if table.spelling(name) not in exact and (listed is None or codes):
            verdicts = _verdicts(_numbers(table, name, codes, rows))
            codes |= {_spelt(number) for number, verdict in verdicts.items() if verdict == "gap"}
            real |= {_spelt(number) for number, verdict in verdicts.items() if verdict == "value"}
            if listed is None:
                doubts[name] = [_spelt(number) for number, verdict in verdicts.items() if verdict == "doubtful"]
        if codes:
            found[name] = sorted(codes)
    _refuse_doubts(table, doubts, found, real)
    return found


def without_codes(table: Table, codes: Mapping[str, Sequence[str]]) -> Table:
    """A copy in which each code's cell is empty. Its ``notes`` say how many there were.

    Args:
        table: The cohort, or one new person. It need not have every column.
        codes: For each column, what ``gap_codes`` gave.
    """
    contents, notes = list(table.contents), list(table.notes)
    for name in filter(table.has, codes):
        values = table.values(name)
        coded = {value for value in set(values) if value and _spelt(value) in codes[name]}
        if coded:
            place = table.columns.index(table.spelling(name))
            contents[place] = tuple(
                "" if value in coded else cell for value, cell in zip(values, contents[place], strict=True)
            )
            count = sum(value in coded for value in values)
            shown = " or ".join(sorted(set(map(_spelt, coded))))
            notes.append(
                f'{table.name}, column "{name}": {shown} is read as a gap, in {count:,} of {len(table):,} rows.'
            )
    return replace(table, contents=tuple(contents), notes=tuple(notes))


def _spelt(code: float | str) -> str:
    """One spelling for -4, -4.0 and "-4.00", and for a word in any letter case."""
    try:
        return f"{float(code):.15g}"
    except ValueError:
        return casefold(str(code))


def _numbers(table: Table, name: str, codes: set[str], rows: Sequence[int] | None) -> NDArray[np.float64]:
    """A column's numbers without the known codes, or none if it holds words."""
    values = (without_codes(table, {name: sorted(codes)}) if codes else table).values(name)
    try:
        numbers = np.array([float(values[row]) for row in rows or range(len(values)) if values[row]])
    except ValueError:
        return np.empty(0)
    return numbers[np.isfinite(numbers)]


def _verdicts(numbers: NDArray[np.float64]) -> dict[float, _Verdict]:
    """Judge each number that looks like a code, from zero outwards, against those accepted before it."""
    if not numbers.size:
        return {}
    round_numbers = np.unique(numbers[(np.abs(numbers) > 1e9) | (numbers == numbers.round(3))]).tolist()
    suspects = [number for number in round_numbers if _LOOKS_LIKE_A_CODE.fullmatch(_spelt(number))]
    far = 20 * np.abs(np.quantile(numbers, [0.25, 0.75])).max()
    suspects += [number for number in round_numbers if abs(number) > far and _MACHINE_CODE.fullmatch(_spelt(number))]
    suspects.sort(key=abs)
    real = numbers[~np.isin(numbers, suspects)]
    verdicts: dict[float, _Verdict] = {}
    for suspect in suspects:
        copies = numbers[numbers == suspect]
        if real.size:
            verdicts[suspect] = _judge(suspect, copies.size, real)
        else:
            verdicts[suspect] = "gap" if suspect in _USUAL_CODES and abs(suspect) > 99 else "value"
        if verdicts[suspect] == "value":
            real = np.concatenate([real, copies])
    unused = [code for code in _USUAL_CODES if code not in verdicts and real.size]
    return verdicts | {code: "gap" for code in unused if _judge(code, 1, real) == "gap"}


def _judge(suspect: float, count: int, real: NDArray[np.float64]) -> _Verdict:
    """Whether a number that occurs ``count`` times could belong with a column's ``real`` values."""
    beyond = real.min() - suspect if suspect < 0 else suspect - real.max()
    if 9 < suspect < real.min():
        return "doubtful" if real.min() / suspect > max(3, real.max() / real.min()) else "value"
    if beyond <= 0:
        # Among volumes that all differ, 9999 does not turn up three times by chance.
        stands_out = abs(suspect) >= 999 and count > 2 * np.unique(real, return_counts=True)[1].max()
        return "doubtful" if stands_out else "value"
    if suspect == 9:  # The code for "unknown" beside answers of 0, 1 and 2.
        return "doubtful" if count > 1 and set(np.unique(real)) <= {0, 1, 2} else "value"
    whole = bool((real == real.round()).all())
    signed = real.min() < (-1 if whole else 0)
    if suspect < 0 and not signed:
        return _judge_only_negative(suspect, count, real, whole)
    sizes = np.abs(real[real != 0]) if real.any() else np.ones(1)
    # One stray value may lie further out than a pile of them, and further in a skewed column than in a compact one.
    if signed:
        reach = 2 if count == 1 else 1
        belongs = beyond <= max(2, reach * np.ptp(real))
    else:
        reach = np.clip(sizes.max() / np.quantile(sizes, 0.1), 2, 10 if count == 1 else 4)
        belongs = suspect <= reach * sizes.max()
    if belongs:
        return "value"
    is_long = suspect > 100 or suspect < -10
    return "gap" if is_long and abs(suspect) >= max(6, reach**2) * sizes.max() else "doubtful"


def _judge_only_negative(suspect: float, count: int, real: NDArray[np.float64], whole: bool) -> _Verdict:
    """A negative number in a column that has no others belongs only if the column thins out through zero."""
    if suspect < -10:
        is_nines = set(_spelt(suspect)) <= set("-9.")
        return "gap" if is_nines or -suspect >= 6 * real.max() else "doubtful"
    empty = real.min() - suspect - (1 if whole else 0)
    if whole and empty <= 1:
        return "value"
    if real.min() > 5 or count > 1:
        return "doubtful"
    # With an exponential lower tail, such a hole has the chance exp(-empty / scale).
    quartile = np.quantile(real, 0.25)
    scale = np.mean(quartile - real[real <= quartile])
    return "value" if empty <= scale * math.log(1000) else "doubtful"


def _refuse_doubts(
    table: Table, doubts: Mapping[str, list[str]], found: Mapping[str, list[str]], real: set[str]
) -> None:
    """The message names the column in ``missing`` if the same number is a ``real`` value in another one."""
    problems = Problems()
    doubted = sorted({code for codes in doubts.values() for code in codes}, key=float)
    for name in (name for name, codes in doubts.items() if codes):
        spelt = list(map(_spelt, table.values(name)))
        certain = sorted(set(found.get(name, ())).intersection(spelt), key=float)
        as_gap = f"[{', '.join(doubted)}]"
        if real.intersection(doubted):
            as_gap = f"{{{name}: [{', '.join(certain + doubts[name])}]}}"
        problems.add(
            f'{table.name}, {table.place(spelt.index(doubts[name][0]))}, column "{name}": '
            f"{' or '.join(doubts[name])} does not fit the column's other values, so it may be a code for a gap. "
            f"If it is, add `missing: {as_gap}` to the study. "
            f"If it is a real value, add `missing: {{{name}: [{', '.join(certain)}]}}`."
        )
    problems.raise_if_any()
