"""Matches the ids in file names and headers to those of a spreadsheet."""

import re
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable
from dataclasses import dataclass, field


def bare(name: str) -> str:
    """Without a BIDS prefix or letter case, neither of which tells two people apart."""
    return re.sub(r"^(sub|ses)[-_]", "", name.casefold())


def _squeezed(name: str) -> str:
    """As BIDS converters spell it, with letters and digits alone."""
    return re.sub(r"[\W_]", "", bare(name).removesuffix(".0"))


def _unpadded(name: str) -> str:
    """Its words and numbers, as a spreadsheet leaves them: with no leading zeros."""
    parts = re.findall(r"[0-9]+|[^\W0-9_]+", bare(name).removesuffix(".0"))
    return " ".join(part.lstrip("0") or "0" for part in parts)


@dataclass
class Matches:
    pairs: dict[str, str] = field(default_factory=dict)
    """From an id of the scans to the sheet's."""
    rivals: dict[str, list[str]] = field(default_factory=dict)
    """Ids that stayed unmatched because these others are as alike."""


def match(groups: Iterable[Collection[str]], known: Collection[str]) -> Matches:
    """Match by the strictest spelling that finds anything, and only where it finds one id on each side.

    Each group holds one modality's ids. Two that differ within a group, such as 007 and 7, are two people everywhere.
    """
    groups, matches = list(groups), Matches()
    waiting = {name for group in groups for name in group}
    spellings: tuple[Callable[[str], str], ...] = (str, bare, _squeezed, _unpadded)
    for spell in spellings:
        options = _by_spelling(known, spell)
        alike: dict[str, list[str]] = {}
        for group in groups:
            alike |= {key: names for key, names in _by_spelling(group, spell).items() if len(set(map(bare, names))) > 1}
        for name in sorted(waiting):
            found = options.get(key := spell(name), []) if spell(name) else []
            if spell is _squeezed:  # 1-11 is not 11-1.
                found = [other for other in found if key in (bare(name), bare(other))]
            if len(found) == 1 and key not in alike:
                matches.pairs[name] = found[0]
            elif found:
                matches.rivals[name] = sorted({*found, *alike.get(key, ())} - {name})
            if found:
                waiting.remove(name)
    return matches


def _by_spelling(names: Iterable[str], spell: Callable[[str], str]) -> dict[str, list[str]]:
    grouped = defaultdict(list)
    for name in set(names):
        grouped[spell(name)].append(name)
    return grouped
