"""Matches the ids in file names and headers to those of a spreadsheet."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable

_STUDY = re.compile(r"^(?:adni|ppmi|aibl|nifd)[-_]?(?=\d)")
"""Clinica puts the study's name before its ids."""
_ADNI = re.compile(r"\d{3}s(\d{4,5})")
_BASELINE = re.compile(r"bl|baseline|m0+")
_IMAGE = re.compile(r"(?<![^/_])I(\d{3,})(?![^/._])")


def bare(name: str) -> str:
    """An id without a BIDS prefix or letter case, neither of which tells two people apart.

    >>> bare("sub-P01")
    'p01'
    """
    name = unicodedata.normalize("NFC", name).casefold()  # macOS stores an accent apart from its letter.
    return name[4:] if name.startswith(("sub-", "sub_", "ses-", "ses_")) else name


def image_id(path: str) -> str:
    """The number that LONI's archive gives each image, from its folder or file name; or nothing.

    >>> image_id("ADNI/901_S_0001/FDG/2015-04-09_14_00_00.0/I7731")
    '7731'
    """
    numbers = _IMAGE.findall(path)
    return numbers[-1] if numbers else ""


def match(
    groups: Iterable[Collection[str]], known: Collection[str], *, roster: bool = False
) -> tuple[dict[str, str], dict[str, list[str]]]:
    """Match ids by the strictest spelling that finds anything, and only where it finds one id on each side.

    Args:
        groups: The ids of each modality. Two that differ within a group, such as 007 and 7, are two people everywhere.
        known: The sheet's ids.
        roster: One side has ADNI's roster ids, so that 295 is 002_S_0295.

    Returns:
        The known id for each one that matched; and for each that stayed ambiguous, the others that are as alike.

    >>> match([{"0050772", "ADNI901S0001"}], ["50772", "901_S_0001"])[0]
    {'ADNI901S0001': '901_S_0001', '0050772': '50772'}
    """
    groups = list(groups)
    waiting = {name for group in groups for name in group}
    pairs, rivals = {}, {}
    spellings: list[Callable[[str], str]] = [str, bare, _squeezed, _unpadded]
    if roster:
        spellings.append(_roster_id)
    for spell in spellings:
        if not waiting:
            break
        options = _by_spelling(known, spell)
        alike: dict[str, list[str]] = {}
        for group in groups:
            alike |= {key: names for key, names in _by_spelling(group, spell).items() if len(set(map(bare, names))) > 1}
        for name in sorted(waiting):
            key = spell(name)
            found = options.get(key, []) if key else []
            if spell is _squeezed:  # 1-11 is not 11-1.
                found = [other for other in found if key in (_plain(name), _plain(other))]
            if len(found) == 1 and key not in alike:
                pairs[name] = found[0]
            elif found:
                rivals[name] = sorted({*found, *alike.get(key, ())} - {name})
            if found:
                waiting.remove(name)
    return pairs, rivals


def same_session(label: str, siblings: Collection[str], known: Collection[str]) -> str | None:
    """Which of a person's ``known`` visits a session's label names, given their other sessions. ``M000`` is ``bl``."""
    if label in known:
        return label or None
    pairs, _ = match([siblings], known)
    baselines = [name for name in known if _BASELINE.fullmatch(bare(name))]
    if label not in pairs and len(baselines) == 1 and _BASELINE.fullmatch(bare(label)):
        return baselines[0]
    return pairs.get(label)


def _plain(name: str) -> str:
    """Without a study's name, or the ".0" that a spreadsheet adds."""
    return _STUDY.sub("", bare(name)).removesuffix(".0")


def _squeezed(name: str) -> str:
    """As BIDS converters spell it, with letters and digits alone."""
    return re.sub(r"[\W_]", "", _plain(name))


def _unpadded(name: str) -> str:
    """Its words and numbers, as a spreadsheet leaves them: with no leading zeros."""
    return " ".join(part.lstrip("0") or "0" for part in re.findall(r"[0-9]+|[^\W0-9_]+", _plain(name)))


def _roster_id(name: str) -> str:
    found = _ADNI.fullmatch(_squeezed(name))
    return _unpadded(found[1] if found else name)


def _by_spelling(names: Iterable[str], spell: Callable[[str], str]) -> dict[str, list[str]]:
    grouped = defaultdict(list)
    for name in set(names):
        grouped[spell(name)].append(name)
    return grouped
