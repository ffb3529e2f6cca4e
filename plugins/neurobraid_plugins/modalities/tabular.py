"""Clinical features, from columns of the cohort table."""

import math
import re
from collections import Counter
from collections.abc import Mapping, Sequence
from functools import lru_cache
from typing import Any, Self

import torch
from monai.data import MetaTensor
from monai.transforms import Transform
from pydantic import field_validator

from neurobraid import quality
from neurobraid.contracts import Kind, Modality
from neurobraid.errors import InputError, Problems, choices
from neurobraid.tables import casefold, category_key, is_gap, is_number

MOST_CATEGORIES = 100
LONGEST_CATEGORY = 80
LARGEST = 1e30
_MONTH = r"(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\.?"
_DATE = re.compile(
    rf"(?:\d{{4}}([-/.])\d\d?\1\d\d?|\d\d?([-/.])\d\d?\2\d\d(?:\d\d)?"
    rf"|\d\d?\.?[- ]?{_MONTH}[- ]?\d{{2,4}}|{_MONTH} \d\d?,? \d{{4}})(?:[t ]\d\d?:.*)?"
)
_AMOUNT = re.compile(r"(?:[<>=~≤≥$€£]+ ?)?[-+]?\d*[.,]?\d+ ?(?:%|[^\W\d_]+(?:/\w+)?)?")


def _number(cell: str) -> float | None:
    try:
        value = float(cell)
    except ValueError:
        return None
    return value if abs(value) < LARGEST and "_" not in cell else None


@lru_cache(maxsize=4096)
def _indicators(categories: tuple[str, ...], cell: str) -> tuple[float, ...] | None:
    chosen = category_key(cell)
    indicators = tuple(float(category_key(category) == chosen) for category in categories)
    return indicators if any(indicators) else None


class EncodeCells(Transform):
    """From ``{column: text}`` to (F,): each number as it is, and one indicator for each category. Gaps are NaN."""

    def __init__(self, categories: Mapping[str, tuple[str, ...]]) -> None:
        self.categories = categories

    def __call__(self, data: Mapping[str, str]) -> MetaTensor:
        values: list[float] = []
        names: list[str] = []
        for column, cell in data.items():
            if (categories := self.categories.get(column)) is None:
                names.append(column)
                if (number := _number(cell)) is None and not is_gap(cell, among_numbers=True):
                    raise InputError(f'column "{column}" holds numbers, but this cell is "{cell[:40]}". Correct it.')
                values.append(math.nan if number is None else number)
                continue
            names += [f"{column}={category}" for category in categories]
            if (indicators := _indicators(categories, cell)) is None and not is_gap(cell):
                quality.warn(f'"{cell[:40]}" in column "{column}" was not seen in training, so it counts as a gap.')
            values += indicators or [math.nan] * len(categories)
        return MetaTensor(torch.tensor(values, dtype=torch.float32), meta={"names": names})


def _categories(cells: Sequence[str], *, forced: bool) -> tuple[str, ...] | None:
    """A column's sorted categories, each in its commonest spelling, or None if it holds numbers."""
    counts = Counter(cell for cell in cells if not is_gap(cell))
    amounts = {cell: count for cell, count in counts.items() if not is_gap(cell, among_numbers=True)}
    if not amounts:
        raise InputError("it has no values. Fill it in, or take it out of the view.")
    words = [cell for cell in amounts if _number(cell) is None]
    if not forced and not words:
        return None
    if date := next((cell for cell in words if _DATE.fullmatch(casefold(cell))), None):
        raise InputError(
            f'it holds dates such as "{date}", which would be stored in the trained bundle. '
            "Give a number in their place, such as the age at the scan."
        )
    if not forced:
        _refuse_stray_text(amounts, words)
    spellings: dict[str, str] = {}
    for cell in sorted(counts, key=lambda cell: (-counts[cell], cell)):
        spellings.setdefault(category_key(cell), cell)
    found, total = len(spellings), counts.total()
    if (
        found > MOST_CATEGORIES
        or max(map(len, counts)) > LONGEST_CATEGORY
        or (found > 5 and found > (0.9 if forced else 0.5) * total)
    ):
        raise InputError(
            f"it looks like identifiers or free text ({found:,} different values in {total:,} cells), which would be "
            "stored in the trained bundle. Take it out of the view, or group it into a few short categories."
        )
    return tuple(spellings[name] for name in sorted(spellings))


def _refuse_stray_text(counts: Mapping[str, int], words: list[str]) -> None:
    """Refuse a column that is mostly numbers, or that is many different amounts with a unit."""
    numbers = sum(counts.values()) - sum(counts[word] for word in words if not is_number(word))
    measured = sum(bool(_AMOUNT.fullmatch(cell)) for cell in counts)
    if 2 * numbers >= sum(counts.values()) or (measured > 8 and 2 * measured > len(counts)):
        stray = next((word for word in words if not is_number(word)), words[0])
        raise InputError(
            f'numbers seem to be meant, but it holds "{stray[:40]}". Write a plain number or leave the cell empty; '
            'if these are categories, list the column under the view\'s "categorical".'
        )


class Tabular(Modality):
    """Numeric and categorical columns of the cohort table, with gaps.

    Gaps are imputed, and features scaled, on each training fold. A category that training never saw counts as a gap.
    """

    kind = Kind.VECTOR
    reads = "cells"

    categorical: tuple[str, ...] = ()
    """Columns whose numbers are codes, such as a scanner or a genotype. Columns of words are categorical anyway."""
    categories: dict[str, tuple[str, ...]] = {}
    """The categories of each categorical column. Training fills this in."""

    @field_validator("categorical", mode="before")
    @classmethod
    def _one_name_is_a_list(cls, given: Any) -> Any:
        return [given] if isinstance(given, str) else given

    def bind(self, columns: Mapping[str, Sequence[str]]) -> Self:
        problems, known = Problems(), set(map(casefold, columns))
        for name in (*self.categorical, *self.categories):
            if casefold(name) not in known:
                problems.add(f'"{name}" is to be categorical, but is not among the columns. {choices(name, columns)}')
        forced = set(map(casefold, self.categorical))
        given = {casefold(name): categories for name, categories in self.categories.items()}
        bound = {}
        for name, cells in columns.items():
            with problems.collecting(f'column "{name}"'):
                if categories := given.get(casefold(name)) or _categories(cells, forced=casefold(name) in forced):
                    bound[name] = categories
        problems.raise_if_any()
        return self.model_copy(update={"categories": bound})

    def transform(self) -> Transform:
        return EncodeCells(self.categories)
