"""Files of named arrays: MATLAB's of any version, as CONN, DPABI and QSIPrep write them, and NumPy's npz."""

import math
import re
import warnings
import zipfile
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np
from scipy import sparse

from neurobraid import limits, quality
from neurobraid.errors import InputError
from neurobraid.tables import Numbers
from neurobraid.tables.arrays import as_rows
from neurobraid_plugins.modalities.toolboxes.matlab_tags import check_tags

SUFFIXES = (".mat", ".npz")
MOST_VALUES = 2**29
"""In one file, which may stack a cohort. As doubles they take 4 GB."""
SPLIT = "Save each person's array as a file of its own."
PEOPLE = re.compile(r"(^|[._])(sub(j|ject)?s?|participants?|patients?)_?(ids?|list|names)?$|(^|\.)ids?$", re.IGNORECASE)
"""The names of variables that say whose the matrices of a stack are."""
REGION_NAMES = re.compile(r"name|label|roi|region|parcel|node", re.IGNORECASE)
CONN_CONFOUNDS = ("Grey Matter", "White Matter", "CSF", "realignment", "scrubbing")


@contextmanager
def _reading() -> Iterator[None]:
    try:
        with warnings.catch_warnings(action="ignore"):
            yield
    except (InputError, PermissionError, MemoryError):
        raise
    except Exception:  # SciPy and h5py raise nearly anything for a damaged file.
        raise InputError(
            "the file is empty, damaged or cut short, or holds objects and not arrays. Save plain arrays again."
        ) from None


def shapes(path: Path) -> dict[str, tuple[int, ...]]:
    """Each variable's shape, with no values read. For an npz file it is the number of doubles that would fit."""
    from pymatreader import whosmat

    with _reading():
        if path.suffix.lower() == ".npz":
            with zipfile.ZipFile(path) as archive:
                return {Path(member.filename).stem: (member.file_size // 8,) for member in archive.infolist()}
        return {name: tuple(map(int, shape)) for name, shape, _ in whosmat(path)}


def variables(path: Path) -> Mapping[str, Any]:
    """The file's contents by name, with a struct's fields as ``struct.field``. Do not change them.

    The last files read are kept, so that a stack is read once and not once for each person.

    Raises:
        InputError: The file is damaged, or holds more than ``MOST_VALUES``.
    """
    if not path.is_file():
        raise InputError("it does not exist, or is not a file. Check the path.")
    stat = path.stat()
    return _load(path.absolute(), (stat.st_ino, stat.st_size, stat.st_mtime_ns))


@lru_cache(maxsize=2)
def _load(path: Path, _stamp: object) -> dict[str, Any]:
    from pymatreader import read_mat

    limits.check(sum(map(math.prod, shapes(path).values())), MOST_VALUES, "values", SPLIT)
    with _reading():
        if path.suffix.lower() == ".npz":
            with np.load(path) as archive:
                return dict(archive)
        check_tags(path, 8 * MOST_VALUES, SPLIT)
        return dict(_flattened(read_mat(path)))


def _flattened(struct: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    for name, value in struct.items():
        if isinstance(value, Mapping):
            yield from _flattened(value, f"{prefix}{name}.")
        elif not name.startswith("__"):
            yield prefix + name, _dense(value)


def _dense(value: Any) -> Any:
    """A sparse matrix as an array, and a cell array of equal matrices as a stack (N, R, R)."""
    if sparse.issparse(value):
        limits.check(math.prod(value.shape), limits.CELLS, "cells in a sparse matrix", "Use a coarser atlas.")
        if value.format == "csc":
            value.check_format(full_check=True)
            if (np.diff(value.indptr) < 0).any():  # SciPy skips this check for a matrix that claims to be empty.
                raise ValueError("a sparse matrix's columns are out of order")
        return value.toarray()
    if isinstance(value, list) and value:
        cells = [_dense(cell) for cell in value]
        square = all(_is_numeric(cell) and cell.shape == (len(cells[0]),) * 2 for cell in cells)
        return np.stack(cells) if square else cells
    return value


def _is_numeric(value: Any) -> bool:
    return isinstance(value, np.ndarray) and value.dtype.kind in "biuf" and value.ndim > 0


def _texts(value: Any) -> tuple[str, ...]:
    """A cell array or character matrix as strings, or nothing."""
    cells = value.ravel().tolist() if isinstance(value, np.ndarray) and value.dtype.kind in "UO" else value
    if isinstance(cells, list) and all(isinstance(cell, str) for cell in cells):
        return tuple(cell.strip() for cell in cells)
    return ()


def _chosen(found: Mapping[str, Any], fitting: Sequence[str], wanted: str | None, what: str) -> str:
    """The variable that has the wanted name, or else the only one that holds it, or else the only one that fits."""
    matching = [name for name in fitting if (wanted or "").casefold() in name.casefold()]
    matching = [name for name in matching if name == wanted] or matching
    if len(matching) == 1:
        quality.note(f'The variable "{matching[0]}" was read.')
        return matching[0]
    if not fitting:
        listed = [f"{name} {value.shape}" if _is_numeric(value) else name for name, value in found.items()]
        raise InputError(f"none of its variables is a {what}: it has {_listed(listed) or 'none'}. Check the file.")
    problem = f"{len(matching)} variables could be the {what}" if matching else f'no {what} is called "{wanted}"'
    raise InputError(f'{problem}. Set "variable" to one of: {_listed(matching or fitting)}.')


def _listed(names: Sequence[str]) -> str:
    return ", ".join(sorted(names)[:40]) + (", ..." if len(names) > 40 else "")


def region_names(found: Mapping[str, Any], variable: str, count: int) -> tuple[str, ...]:
    """The ``count`` names that go with a variable, or nothing. QSIPrep starts both with the atlas's name."""
    lists = {
        name: _texts(value) for name, value in found.items() if REGION_NAMES.search(name) and not PEOPLE.search(name)
    }
    lists = {name: texts for name, texts in lists.items() if len(texts) == count}
    own = [texts for name, texts in lists.items() if variable.startswith(name.removesuffix("region_labels"))]
    candidates = set(own or lists.values())
    return candidates.pop() if len(candidates) == 1 else ()


def people(found: Mapping[str, Any], count: int) -> tuple[str, ...]:
    """The ``count`` ids in a variable such as ``subjects`` or ``ids``. Nothing if there is none, or if two differ."""
    lists = set()
    for name, value in found.items():
        if PEOPLE.search(name):
            numbered = _is_numeric(value) or (isinstance(value, list) and all(type(id) in (int, float) for id in value))
            lists.add(tuple(f"{number:.15g}" for number in np.ravel(value)) if numbered else _texts(value))
    fitting = [ids for ids in lists if len(ids) == count]
    return fitting[0] if len(fitting) == 1 else ()


def is_conn(found: Mapping[str, Any]) -> bool:
    """Whether these are CONN's first-level results: Fisher's z in ``Z``, and the source regions in ``names``."""
    return _is_numeric(found.get("Z")) and bool(_texts(found.get("names")))


def matrices(found: Mapping[str, Any], variable: str | None) -> tuple[str, np.ndarray]:
    """The name and the values of the variable that holds a matrix (R, R) or a stack of them.

    Raises:
        InputError: No variable fits, or several do and ``variable`` does not say which.
    """
    if is_conn(found) and variable in (None, "Z"):
        return "Z", found["Z"]
    name = _chosen(found, square_variables(found), variable, "square matrix")
    return name, found[name]


def square_variables(found: Mapping[str, Any]) -> list[str]:
    """The names of the arrays that are (R, R), (N, R, R) or (R, R, N)."""
    sizes = {name: value.squeeze().shape for name, value in found.items() if _is_numeric(value) and value.size}
    return [name for name, size in sizes.items() if len(size) in (2, 3) and size[1] in (size[0], *size[2:])]


def conn_matrix(found: Mapping[str, Any], z: np.ndarray) -> Numbers:
    """One person's ``Z`` among the sources. CONN's columns are all targets, which may include tissues and effects."""
    sources = _texts(found["names"])
    targets = _texts(found.get("names2")) or sources
    if z.shape != (len(sources), len(targets)) or not set(sources).issubset(targets):
        raise InputError("CONN's Z does not match its names and names2. Copy the file again.")
    if targets[: len(sources)] == sources:
        return Numbers(as_rows(z[:, : len(sources)]), sources)
    return Numbers(as_rows(z[:, [targets.index(name) for name in sources]]), sources)


def read_series(path: Path, variable: str | None) -> Numbers:
    """One run's series as it is stored, with names on whichever axis the file has names for.

    Raises:
        InputError: No variable fits, or several do and ``variable`` does not say which.
    """
    found = variables(path)
    if variable is None and isinstance(found.get("data"), list) and _texts(found.get("names")):
        return _conn_series(found)
    arrays = {name: value.squeeze() for name, value in found.items() if _is_numeric(value)}
    tables = [name for name, array in arrays.items() if array.ndim == 2 and array.size]
    oblong = [name for name in tables if len(set(arrays[name].shape)) == 2]
    name = _chosen(found, tables if variable else oblong or tables, variable, "time series")
    values = as_rows(arrays[name])
    columns = region_names(found, name, values.shape[1])
    return Numbers(values, columns, () if columns else region_names(found, name, len(values)))


def _conn_series(found: Mapping[str, Any]) -> Numbers:
    """CONN keeps a cell for each region, after those of the tissues, and a weight for each volume of the condition."""
    regions = [
        (name, cell)
        for name, cell in zip(_texts(found["names"]), found["data"], strict=False)
        if name not in CONN_CONFOUNDS and not name.startswith(("Effect of", "QC_")) and _is_numeric(cell)
    ]
    columns = [cell if cell.ndim == 1 else cell[:, 0] for _, cell in regions]
    if len(found["data"]) != len(found["names"]) or len({column.shape for column in columns}) != 1:
        raise InputError("CONN's data does not hold one series of one length for each name. Copy the file again.")
    values = as_rows(np.column_stack(columns))
    weights = found.get("conditionweights")
    if isinstance(weights, list) and weights and _is_numeric(weights[0]) and weights[0].shape == (len(values),):
        values = values[weights[0] > 0]
    quality.note(
        "CONN's regions were read without its tissue signals and confounds, over the volumes of the condition."
    )
    return Numbers(values, tuple(name for name, _ in regions))
