"""Clinical features, from columns of the cohort table."""

import math
import re
from collections import Counter
from collections.abc import Mapping, Sequence
from functools import lru_cache
from typing import Any, Self

import torch
from monai.data import MetaTensor
from monai.transforms import Compose, Transform
from pydantic import field_validator

from neurobraid import quality
from neurobraid.contracts import Kind, Modality, dictionary_version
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
    """A finite number with a decimal point, or None."""
    try:
        value = float(cell)
    except ValueError:
        return None
    return value if abs(value) < LARGEST and "_" not in cell else None


@lru_cache(maxsize=4096)
def _indicators(categories: tuple[str, ...], cell: str) -> tuple[float, ...] | None:
    """The one-hot code of a cell, or None if it is in no category."""
    chosen = category_key(cell)
    indicators = tuple(float(category_key(category) == chosen) for category in categories)
    return indicators if any(indicators) else None


class EncodeCells(Transform):
    """From ``{column: cell}`` to a MetaTensor (F,): each number as it is, and one indicator for each category.

    A gap, or a category that is not listed, gives NaN. The features' names are in ``meta["names"]``.

    Args:
        categories: The categories of each categorical column. Any other column holds numbers.

    Raises:
        InputError: A column of numbers holds text.

    >>> EncodeCells({"sex": ("F", "M")})({"age": 71, "sex": "m"}).tolist()
    [71.0, 0.0, 1.0]
    """

    def __init__(self, categories: Mapping[str, Sequence[str]] | None = None) -> None:
        self.categories = {column: tuple(names) for column, names in (categories or {}).items()}

    def __call__(self, data: Mapping[str, object]) -> MetaTensor:
        features: dict[str, float] = {}
        for column, value in data.items():
            cell = "" if value is None else str(value)
            encode = self._one_hot if column in self.categories else self._as_number
            features |= encode(column, cell)
        return MetaTensor(torch.tensor(list(features.values()), dtype=torch.float32), meta={"names": list(features)})

    def _as_number(self, column: str, cell: str) -> dict[str, float]:
        if is_gap(cell, among_numbers=True):
            return {column: math.nan}
        number = _number(cell)
        if number is None:
            raise InputError(f'column "{column}" holds numbers, but this cell is "{cell[:40]}". Correct it.')
        return {column: number}

    def _one_hot(self, column: str, cell: str) -> dict[str, float]:
        names = [f"{column}={category}" for category in self.categories[column]]
        indicators = _indicators(self.categories[column], cell)
        if indicators is not None:
            return dict(zip(names, indicators, strict=True))
        if not is_gap(cell):
            quality.warn(f'"{cell[:40]}" in column "{column}" was not seen in training, so it counts as a gap.')
        return dict.fromkeys(names, math.nan)


EncodeCellsd = dictionary_version(EncodeCells)


def _categories(cells: Sequence[str], *, forced: bool) -> tuple[str, ...] | None:
    """A column's sorted categories, each in its commonest spelling, or None if it holds numbers."""
    counts = Counter(cell for cell in cells if not is_gap(cell))
    amounts = {cell: count for cell, count in counts.items() if not is_gap(cell, among_numbers=True)}
    if not amounts:
        raise InputError("it has no values. Fill it in, or take it out of the view.")
    words = [cell for cell in amounts if _number(cell) is None]
    if not forced and not words:
        return None
    dates = [cell for cell in words if _DATE.fullmatch(casefold(cell))]
    if dates:
        raise InputError(
            f'it holds dates such as "{dates[0]}", which would be stored in the trained bundle. '
            "Give a number in their place, such as the age at the scan."
        )
    if not forced:
        _refuse_stray_text(amounts, words)
    spellings: dict[str, str] = {}
    for cell in sorted(counts, key=lambda cell: (-counts[cell], cell)):
        spellings.setdefault(category_key(cell), cell)
    found, total = len(spellings), counts.total()
    mostly_differ = found > 5 and found > (0.9 if forced else 0.5) * total
    if mostly_differ or found > MOST_CATEGORIES or max(map(len, counts)) > LONGEST_CATEGORY:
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
            f'numbers seem to be meant, but it holds "{stray[:40]}". Write a plain number, or leave the cell empty. '
            'List a word that means a gap under "missing", or a column of categories under the view\'s "categorical".'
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
        """A copy that knows each column's categories.

        Raises:
            InputError: A column is empty, or holds dates, identifiers, free text, or text among numbers.
        """
        problems, known = Problems(), set(map(casefold, columns))
        for name in (*self.categorical, *self.categories):
            if casefold(name) not in known:
                problems.add(f'"{name}" is to be categorical, but is not among the columns. {choices(name, columns)}')
        forced = set(map(casefold, self.categorical))
        given = {casefold(name): categories for name, categories in self.categories.items()}
        bound = {}
        for name, cells in columns.items():
            with problems.collecting(f'column "{name}"'):
                categories = given.get(casefold(name)) or _categories(cells, forced=casefold(name) in forced)
                if categories:
                    bound[name] = categories
        problems.raise_if_any()
        return self.model_copy(update={"categories": bound})

    def transform(self) -> Compose:
        return Compose([EncodeCells(self.categories)])

    def methods(self, records: Sequence[quality.Record] = ()) -> str:
        encoding = ", with one indicator for each level of a categorical variable" if self.categories else ""
        return f"Variables were taken from the cohort table as recorded{encoding}."
