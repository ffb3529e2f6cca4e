"""One file that stacks a cohort's matrices. ``all.mat#3`` is the third of them."""

import re
from collections.abc import Mapping
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np

from neurobraid.errors import InputError, located
from neurobraid.tables.arrays import open_npy
from neurobraid.tables.text import read_text
from neurobraid_plugins.modalities.toolboxes import matlab

SUFFIXES = (".npy", *matlab.SUFFIXES)
HEADINGS = re.compile(r"(sub(j|ject)?|participant|patient)?s?[ _]?(ids?)?", re.IGNORECASE)
SMALLEST_STACKED = 5
"""SPM stacks 4 x 4 affines."""


def is_stack(file: Path) -> bool:
    """Whether a file seems to hold a cohort's matrices, from its variables' shapes and names alone."""
    if file.suffix.lower() not in SUFFIXES:
        return False
    if list_file(file).is_file():
        return True
    try:
        shapes = {"": open_npy(file).shape} if file.suffix.lower() == ".npy" else matlab.shapes(file)
    except (InputError, OSError):
        return False
    cubes = [shape for shape in shapes.values() if len(shape) == 3 and min(shape) > 1]
    square = any(shape[1] >= SMALLEST_STACKED and shape[1] in (shape[0], shape[2]) for shape in cubes)
    conn = "names" in shapes and len(shapes.get("Z", ())) == 3
    return square or conn or any(map(matlab.PEOPLE.search, shapes))


def file_and_position(path: Path) -> tuple[Path, int | None]:
    """The file that a path names, and the number after its ``#``, if that is not part of a file's own name.

    >>> file, position = file_and_position(Path("all.mat#3"))
    >>> file.name, position
    ('all.mat', 3)
    """
    name, _, position = path.name.rpartition("#")
    if not name or path.exists():
        return path, None
    if not re.fullmatch(r"[0-9]{1,9}", position):
        raise InputError(f'"#{position}" is no position in a stack. Count from 1, as in {name}#1, or leave it out.')
    return path.with_name(name), int(position)


def open_stack(file: Path, variable: str | None) -> tuple[np.ndarray, str, Mapping[str, Any]]:
    """The matrices of an npy, npz or MATLAB file as (N, R, R), their variable's name, and all the file's variables.

    N is 1 for a single matrix. Nothing is copied.

    Raises:
        InputError: The file is damaged, or its shape does not show which axis counts the people.
    """
    found: Mapping[str, Any] = {}
    if file.suffix.lower() == ".npy":
        name, stored = "", open_npy(file)
    else:
        found = matlab.variables(file)
        name, stored = matlab.matrices(found, variable)
    array = stored.squeeze() if stored.ndim > 2 else stored
    if array.ndim != 3:
        return array[None], name, found
    if name == "Z" and matlab.is_conn(found):
        return np.moveaxis(array, 2, 0), name, found
    stacks = [stack for stack in (array, np.moveaxis(array, 2, 0)) if stack.shape[1] == stack.shape[2]]
    if len(stacks) == 2:
        stacks = [stack for stack in stacks if np.allclose(stack[0], stack[0].T, atol=1e-5, equal_nan=True)]
    if len(stacks) != 1:
        raise InputError(
            f"the array has shape {stored.shape}, which shows no stack of symmetric matrices. "
            "Save it as people x regions x regions, or save one file for each person."
        )
    return stacks[0], name, found


def list_file(file: Path) -> Path:
    """Where the ids are listed for a stack that holds none: ``all_subjects.txt`` for ``all.mat``."""
    return file.with_name(f"{file.stem}_subjects.txt")


def owners(file: Path, count: int, found: Mapping[str, Any]) -> tuple[str, ...]:
    """Whose each matrix is: from the list beside the file, or else from a variable, or else by CONN's own numbers.

    Raises:
        InputError: Nothing says so. The order is never taken from the cohort table, which is often sorted anew.
    """
    listed = list_file(file)
    if listed.is_file():
        with located(listed.name):
            lines = [line.strip().strip('"') for line in read_text(listed)[0].split("\n") if line.strip()]
            if len(lines) == count + 1 and HEADINGS.fullmatch(lines[0]):
                lines = lines[1:]
            if len(lines) != count:
                raise InputError(f"it lists {len(lines)} ids for {count} matrices. Give one id on each line.")
        return tuple(lines)
    stored = matlab.people(found, count)
    if stored:
        return stored
    if matlab.is_conn(found):
        return tuple(f"Subject{number:03}" for number in range(1, count + 1))
    raise InputError(
        f"{file.name} stacks {count} matrices, and does not say whose they are. List the ids in the stack's order, "
        f"one on each line, in {listed.name} beside it. Or give each person's position, as in {file.name}#1."
    )


def subject_and_visit(owner: str) -> tuple[str, str]:
    """An id without ``sub-``, and the label after its ``_ses-``, which may be empty."""
    subject, _, visit = owner.removeprefix("sub-").partition("_ses-")
    return subject, visit


@lru_cache(maxsize=2)
def _positions(ids: tuple[str, ...]) -> dict[str, list[tuple[str, str, int]]]:
    """The subject, the visit and the position of each id, under its spelling with no zeros in front."""
    positions: dict[str, list[tuple[str, str, int]]] = {}
    for position, owner in enumerate(ids, 1):
        subject, visit = subject_and_visit(owner)
        positions.setdefault(subject.lstrip("0"), []).append((subject, visit, position))
    return positions


def position_of(subject: str, visit: str, ids: tuple[str, ...], file: Path) -> int:
    """Which of the stack's ``ids`` is this visit's, counting from 1. 17 is ``sub-017`` where no other id is.

    Raises:
        InputError: None is, or several are.
    """
    subject, own_visit = subject_and_visit(subject)
    visit = own_visit or visit.removeprefix("ses-")
    entries = _positions(ids).get(subject.lstrip("0"), [])
    entries = [entry for entry in entries if entry[0] == subject] or entries
    positions = [position for _, listed, position in entries if not visit or listed in ("", visit)]
    if not positions:
        raise InputError(
            f"this visit is not among the ids of {file.name} ({', '.join(ids[:3])}, ...). List the cohort table's ids "
            f"in the stack's order in {list_file(file).name}, or leave the cell empty."
        )
    if len(positions) > 1:
        raise InputError(
            f"{file.name} has {len(positions)} matrices for this id. List the visits too, as in sub-01_ses-2, or give "
            f"the position, as in {file.name}#{positions[0]}."
        )
    return positions[0]
