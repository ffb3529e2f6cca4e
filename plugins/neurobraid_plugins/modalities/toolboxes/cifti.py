"""CIFTI's parcellated series (ptseries) and connectomes (pconn), as XCP-D and the HCP's pipelines write them."""

import re
import warnings
from pathlib import Path
from typing import Any

import nibabel as nib
import numpy as np
from nibabel.cifti2 import ParcelsAxis, SeriesAxis

from neurobraid import limits
from neurobraid.errors import InputError
from neurobraid.tables import Numbers
from neurobraid.tables.arrays import as_rows


def is_cifti(path: Path) -> bool:
    """Whether the name has one of CIFTI's double extensions, such as ``.ptseries.nii``."""
    return re.search(r"\.(d|p|pd|dp)(tseries|conn|scalar|label)\.nii$", path.name.lower()) is not None


def read_series(path: Path) -> tuple[Numbers, float | None]:
    """A ptseries file's values (T, R) with its parcels' names, and the repetition time in seconds if it is given.

    Raises:
        InputError: The file is damaged, or is another kind of CIFTI.
    """
    values, rows, columns = _read(path)
    if isinstance(rows, ParcelsAxis):
        raise InputError("this is a connectivity matrix, not a time series. Read it with {modality: matrix}.")
    step_s = float(rows.step) if rows.unit == "SECOND" and rows.step > 0 else None
    return Numbers(values, tuple(map(str, columns.name))), step_s


def read_matrix(path: Path) -> Numbers:
    """A pconn file's values (R, R), with its parcels' names.

    Raises:
        InputError: The file is damaged, or is another kind of CIFTI.
    """
    values, rows, columns = _read(path)
    if isinstance(rows, SeriesAxis):
        raise InputError("this is a time series, not a connectivity matrix. Read it with {modality: bold}.")
    return Numbers(values, tuple(map(str, columns.name)), tuple(map(str, rows.name)))


def _read(path: Path) -> tuple[np.ndarray, Any, Any]:
    """The values and their two axes. The second is of parcels, and the first of parcels or time."""
    if not path.name.lower().endswith((".ptseries.nii", ".pconn.nii")):
        raise InputError(
            "this CIFTI file holds surface vertices or maps, not parcels' series or connections. Give XCP-D's "
            "*.ptseries.nii or *.pconn.nii, or make one with wb_command -cifti-parcellate."
        )
    try:
        with warnings.catch_warnings(action="ignore"), nib.imageglobals.LoggingOutputSuppressor():
            image = nib.Cifti2Image.from_filename(path)
            limits.check(int(np.prod(image.shape, dtype=float)), limits.CELLS, "values", "Use a coarser atlas.")
            rows, columns = image.header.get_axis(0), image.header.get_axis(1)
            values = as_rows(np.asarray(image.dataobj))
    except (InputError, PermissionError, MemoryError):
        raise
    except Exception:  # A damaged header makes nibabel raise nearly anything.
        raise InputError("the file is empty, damaged, truncated or not CIFTI-2. Copy it again.") from None
    if isinstance(columns, SeriesAxis):
        values, rows, columns = values.T, columns, rows
    parcellated = isinstance(columns, ParcelsAxis) and isinstance(rows, ParcelsAxis | SeriesAxis)
    if not parcellated or values.shape != (len(rows), len(columns)):
        raise InputError("the CIFTI header does not describe these values as parcels. Write the file again.")
    return values, rows, columns
