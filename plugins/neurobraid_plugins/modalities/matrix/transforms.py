"""From a file to a finite, symmetric matrix."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch
from monai.data import MetaTensor
from monai.transforms import Transform
from numpy.typing import NDArray

from neurobraid import limits, quality
from neurobraid.contracts import dictionary_version
from neurobraid.errors import InputError
from neurobraid.tables import Numbers, casefold, read_array
from neurobraid.tables.arrays import as_rows
from neurobraid_plugins.modalities.matrix import stacks
from neurobraid_plugins.modalities.toolboxes import afni, cifti, matlab

SCALE = "scale"
CORRELATIONS, FISHER_Z = "correlations", "Fisher z or the like"
ROUNDING = 1e-3
MIRRORED = "Only one triangle of the matrix was filled, so it was mirrored."
ZEROED_DIAGONAL = "NaN or infinite values on the diagonal were set to 0."


@dataclass(kw_only=True)
class ReadMatrix(Transform):
    """From a file to a ``MetaTensor`` (R, R), with any region names in ``meta["names"]``.

    It reads npy, npz, delimited text, workbooks, MATLAB files, CIFTI's pconn and AFNI's netcc. ``all.mat#3`` is the
    third matrix of a stack. NaN is left on the diagonal, for a whole region and for a whole triangle.

    Args:
        variable: Which matrix to read from a file that holds several kinds.

    Raises:
        InputError: The file is damaged, is not square, or has a gap anywhere else.
    """

    variable: str | None = None

    def __call__(self, data: Path | str) -> MetaTensor:
        numbers = self._numbers(*stacks.file_and_position(Path(data)))
        rows, columns = numbers.values.shape
        if rows != columns or rows < 2:
            oblong = abs(rows - columns) > 1 and min(rows, columns) > 1
            hint = "For a time series, use the modality bold." if oblong else "Check the file."
            raise InputError(f"found {rows} rows and {columns} columns of numbers, but a connectome is square. {hint}")
        limits.check(rows, limits.REGIONS, "regions", "Use a coarser atlas.")
        names = _names(numbers)
        with np.errstate(over="ignore"):
            matrix = numbers.values.astype(np.float32)
        if not np.isfinite(matrix).all():
            _refuse_stray_gaps(matrix, numbers)
        return MetaTensor(torch.from_numpy(matrix), meta={"names": names})

    def _numbers(self, file: Path, position: int | None) -> Numbers:
        suffix = file.suffix.lower()
        if suffix in stacks.SUFFIXES and file.is_file():
            return _from_stack(file, position, self.variable)
        if position is not None and file.is_file():
            raise InputError(f'only npy, npz and MATLAB files stack matrices. Leave out "#{position}".')
        if suffix in afni.MATRIX_SUFFIXES:
            return afni.read_matrix(file, self.variable)
        if cifti.is_cifti(file):
            return cifti.read_matrix(file)
        return read_array(file, square=True)


class RepairMatrix(Transform):
    """From a matrix (R, R) with gaps to a finite one, with the same ``meta``.

    A region with no data gets connections of 0, NaN and infinity on the diagonal become 0, and a matrix that was saved
    as one triangle is mirrored. Where the values prove to be correlations or Fisher's z, that is recorded as a trait,
    so that the two are never mixed.

    Example:
        >>> RepairMatrix()(torch.tensor([[torch.inf, 0.5], [0.0, torch.inf]])).tolist()
        [[0.0, 0.5], [0.5, 0.0]]
    """

    def __call__(self, data: torch.Tensor) -> MetaTensor:
        matrix = np.array(data.numpy(), np.float32)
        infinite_diagonal = bool(np.isposinf(matrix.diagonal()).any())
        if not np.isfinite(matrix).all():
            _fill_gaps(matrix)
        _mirror_triangle(matrix)
        _record_scale(matrix, infinite_diagonal)
        return MetaTensor(torch.from_numpy(matrix), meta=getattr(data, "meta", {}))


ReadMatrixd = dictionary_version(ReadMatrix)
RepairMatrixd = dictionary_version(RepairMatrix)


def _from_stack(file: Path, position: int | None, variable: str | None) -> Numbers:
    stack, name, found = stacks.open_stack(file, variable)
    if position is None and len(stack) != 1:
        raise InputError(
            f"the file stacks {len(stack)} matrices. Give the position of one, as in {file.name}#1. For a cohort, "
            f"list the ids in the stack's order, one on each line, in {stacks.list_file(file).name} beside it."
        )
    if position is not None and not 1 <= position <= len(stack):
        raise InputError(f"there is no matrix {position} among the file's {len(stack)}. Count from 1.")
    matrix = stack[(position or 1) - 1]
    if name == "Z" and matlab.is_conn(found):
        return matlab.conn_matrix(found, matrix)
    values = as_rows(matrix)
    return Numbers(values, matlab.region_names(found, name, len(values)))


def _names(numbers: Numbers) -> list[str]:
    """The regions' names. Rows and columns that list the same ones must list them in one order."""
    rows, columns = list(map(casefold, numbers.rows)), list(map(casefold, numbers.columns))
    if rows != columns and set(rows) == set(columns):
        place = next(index for index, pair in enumerate(zip(rows, columns, strict=True)) if pair[0] != pair[1])
        raise InputError(
            f'row {place + 1} is "{numbers.rows[place]}", but column {place + 1} is "{numbers.columns[place]}". '
            "Put the rows and the columns in the same order."
        )
    # Where one side only counts, as pandas' 0, 1, 2 and R's V1, V2, V3 do, the other side has the names.
    counted = all(name.lstrip("vx").isdecimal() for name in columns)
    worded = not all(name.isdecimal() for name in rows)
    return list(numbers.rows if counted and worded else numbers.columns or numbers.rows)


def _empty_regions(matrix: NDArray[np.float32]) -> NDArray[np.bool_]:
    gaps = np.isnan(matrix) | np.eye(len(matrix), dtype=bool)
    return np.asarray(gaps.all(0) & gaps.all(1))


def _refuse_stray_gaps(matrix: NDArray[np.float32], numbers: Numbers) -> None:
    """Only the diagonal, a whole region and one whole triangle may be missing, as only those have a known meaning."""
    empty, diagonal = _empty_regions(matrix), np.eye(len(matrix), dtype=bool)
    if empty.all():
        raise InputError("the matrix holds no values off its diagonal. Check the file, or leave the cell empty.")
    allowed = diagonal | empty[:, None] | empty
    for triangle in np.triu(~diagonal), np.tril(~diagonal):
        if np.isnan(matrix[triangle]).all():
            allowed |= triangle
    stray = ~np.isfinite(matrix) & ~allowed
    if stray.any():
        row, column = np.argwhere(stray)[0]
        found = "NaN or empty" if np.isnan(matrix[row, column]) else "infinite or too large"
        raise InputError(
            f"{numbers.place(row, column)} is {found} ({stray.sum()} such in all). Give a number there; "
            "only a region's whole row and column may be missing."
        )


def _fill_gaps(matrix: NDArray[np.float32]) -> None:
    """With 0, in place. An empty region of a correlation matrix gets 1 on the diagonal, like the others."""
    empty = _empty_regions(matrix)
    if not np.isfinite(matrix.diagonal()[~empty]).all():
        quality.note(ZEROED_DIAGONAL)
    matrix[~np.isfinite(matrix)] = 0
    matrix[empty, empty] = 1 if (matrix.diagonal()[~empty] == 1).all() else 0
    if empty.any():
        quality.current().empty_regions = int(empty.sum())
        quality.warn(f"{empty.sum()} of {len(matrix)} regions have no data, so their connections were set to 0.")


def _mirror_triangle(matrix: NDArray[np.float32]) -> None:
    """In place, for a matrix that was saved as one triangle, as MRtrix does by default."""
    if (matrix - matrix.T).max() <= ROUNDING * max(matrix.max(), -matrix.min()):
        return
    upper, lower = np.triu(matrix, 1), np.tril(matrix, -1)
    if upper.any() and lower.any():
        quality.warn("The matrix is not symmetric. Models that read one triangle ignore the other.")
    else:
        matrix += (upper + lower).T
        quality.note(MIRRORED)


def _record_scale(matrix: NDArray[np.float32], infinite_diagonal: bool) -> None:
    """Weak connections with 0 on the diagonal could be r or z, so nothing is recorded for them."""
    diagonal = matrix.diagonal().copy()
    np.fill_diagonal(matrix, 0)
    lowest, highest = float(matrix.min()), float(matrix.max())
    np.fill_diagonal(matrix, diagonal)
    bounded = max(highest, -lowest) <= 1 + ROUNDING
    if lowest == highest == 0:
        quality.warn("The matrix has no connections: every value off the diagonal is 0.")
    elif np.abs(diagonal - 1).max() <= ROUNDING:
        if bounded:
            quality.trait(SCALE, CORRELATIONS)
    elif infinite_diagonal or (lowest < 0 and np.ptp(diagonal) == 0 and (not bounded or diagonal[0] > 1)):
        quality.trait(SCALE, FISHER_Z)
