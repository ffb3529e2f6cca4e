"""Columns of categories, such as the diagnosis or the site, however people spell them."""

from collections import Counter
from collections.abc import Iterable, Sequence

from neurobraid.tables.spelling import category_key as key


def unified(cells: Sequence[str], known: Iterable[str] = ()) -> list[str]:
    """Each cell in one spelling for its category: a ``known`` one, or else the most frequent.

    >>> unified(["AD", "ad", "AD", "2.0"])
    ['AD', 'AD', 'AD', '2']
    """
    counts = Counter(cells)
    spellings = {key(name): name for name in known}
    for cell in sorted(counts, key=lambda cell: (-counts[cell], cell.swapcase())):
        spellings.setdefault(key(cell), key(cell) if key(cell).isdigit() else " ".join(cell.split()))
    respelt = {cell: spellings[key(cell)] for cell in counts}
    return [respelt[cell] for cell in cells]


def ordered(names: Iterable[str]) -> list[str]:
    """The distinct names that are not empty: whole numbers by value, then the rest alphabetically.

    >>> ordered(["b", "10", "", "9", "A"])
    ['9', '10', 'A', 'b']
    """
    distinct = set(names) - {""}
    numbers = sorted(filter(str.isdecimal, distinct), key=lambda name: (int(name), name))
    return numbers + sorted(distinct.difference(numbers), key=key)
