"""The column of a new cohort table that seems to hold the diagnosis."""

from collections.abc import Mapping, Sequence

from neurobraid.tables import casefold, category_key, is_unknown
from neurobraid.tables.categories import ordered, unified

LABEL_NAMES = (
    *("label", "diagnosis", "dx", "dx_group", "research group", "cohort_definition"),
    *("group", "class", "status", "outcome"),
)
CONTROLS = frozenset({"control", "controls", "healthy", "healthy control", "hc", "cn", "nc", "normal", "benign", "no"})


def label_column(columns: Mapping[str, Sequence[str]]) -> str | None:
    """The first column that has a usual name for the label, and some label in it."""
    names = {casefold(name): name for name in columns}
    return next((names[name] for name in LABEL_NAMES if name in names and classes_of(columns[names[name]])), None)


def classes_of(labels: Sequence[str]) -> list[str]:
    """The classes among some labels.

    >>> classes_of(["CN", "AD", "ad", "AD", "Unknown", ""])
    ['AD', 'CN']
    """
    return ordered(unified([label for label in labels if not is_unknown(label)]))


def disease(classes: Sequence[str]) -> str | None:
    """Of two classes, the one that is not a usual name for the healthy. None if the names do not show it."""
    ill = [name for name in classes if category_key(name) not in CONTROLS]
    return ill[0] if len(ill) == 1 else None


def unlabelled(columns: Mapping[str, Sequence[str]]) -> tuple[list[str], list[int]]:
    """What a study of a cohort table could not use.

    Returns:
        The people who have no label at any visit, whom a study can ``exclude``; and the rows with no label of the
        other people. Both are empty if no column holds labels.
    """
    label = label_column(columns)
    if label is None:
        return [], []
    subjects = columns["subject"]
    rows = [row for row, cell in enumerate(columns[label]) if is_unknown(cell)]
    labelled = {subjects[row] for row in set(range(len(subjects))).difference(rows)}
    people = [subject for subject in dict.fromkeys(subjects) if subject not in labelled]
    return people, [row for row in rows if subjects[row] in labelled]
