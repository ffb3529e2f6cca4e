"""Columns of categories, such as the diagnosis or the site, however people spell them."""

from collections import Counter
from collections.abc import Iterable, Sequence

from neurobraid import limits
from neurobraid.errors import InputError, choices
from neurobraid.tables.spelling import category_key as key

_YAML_WORDS = {True: {key("yes"), "on"}, False: {key("no"), "off"}}
"""YAML reads these words as true and false."""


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


def classes(labels: Sequence[str], positive: str | bool | None) -> tuple[str, ...]:
    """The classes in order, with the positive one last."""
    names = ordered(labels)
    limits.check(len(names), limits.CLASSES, "classes", 'Set "label" to the column that holds the diagnosis.')
    if len(names) < 2:
        raise InputError(f'at least two classes are needed, but it holds {names}. Check the "label" key.')
    if positive is None:
        if len(names) == 2 and names != ["0", "1"]:
            raise InputError(f'say which of "{names[0]}" and "{names[1]}" means disease, with the key "positive".')
        return tuple(names)
    wanted = _YAML_WORDS[positive] if isinstance(positive, bool) else {key(positive)}
    matches = [name for name in names if key(name) in wanted]
    if len(matches) != 1:
        raise InputError(f'"positive" is "{positive}", which is not one of its values. {choices(positive, names)}')
    return (*(name for name in names if name != matches[0]), matches[0])
