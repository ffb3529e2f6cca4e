"""Arrays and images in a DataFrame's cells. They are saved as scratch files, so that every modality can read them."""

from numbers import Real
from pathlib import Path
from typing import Any

import nibabel as nib
import numpy as np
import pandas as pd
import torch
from monai.data import MetaTensor
from nibabel.spatialimages import SpatialImage

from neurobraid.errors import InputError

IN_MEMORY = "in-memory"
"""The stem of each such file."""


def is_in_memory(cell: Any) -> bool:
    """Whether this is an array, a tensor, a table of numbers or a nibabel image, as opposed to text or a path."""
    return isinstance(cell, np.ndarray | torch.Tensor | pd.DataFrame | SpatialImage) and len(cell.shape) > 0


def as_file(cell: Any, folder: Path) -> Path:
    """Save an array or image in a new ``folder``. An image that equals its own file stays there, with its sidecar."""
    if isinstance(cell, SpatialImage) and _equals_its_file(cell):
        return Path(str(cell.get_filename())).absolute()
    folder.mkdir(parents=True)
    if isinstance(cell, MetaTensor) and cell.ndim == 4 and len(cell) == 1:
        cell = nib.Nifti1Image(cell.numpy()[0], cell.affine.numpy())
    if isinstance(cell, SpatialImage):
        nib.save(nib.Nifti1Image.from_image(cell), folder / f"{IN_MEMORY}.nii")
    elif isinstance(cell, pd.DataFrame):
        named = all(isinstance(name, str) for name in cell.columns)
        cell.to_csv(folder / f"{IN_MEMORY}.csv", index=False, header=named)
    else:
        values = cell.detach().cpu().numpy() if isinstance(cell, torch.Tensor) else np.asarray(cell)
        if values.dtype.kind not in "biuf":
            raise InputError(f"an array holds values of the type {values.dtype}. Give real numbers.")
        np.save(folder / f"{IN_MEMORY}.npy", values)
    return next(folder.iterdir())


def _equals_its_file(image: SpatialImage) -> bool:
    name = image.get_filename()
    if name is None or not nib.is_proxy(image.dataobj) or not Path(name).is_file():
        return False
    stored: Any = nib.load(name)
    return image.header == stored.header and np.array_equal(image.affine, stored.affine)


def with_files(frame: pd.DataFrame, scratch: Path) -> pd.DataFrame:
    """A copy of the table in which each array or image is a path below ``scratch``."""
    frame = frame.copy()
    for place, dtype in enumerate(frame.dtypes):
        cells = frame.iloc[:, place].tolist() if pd.api.types.is_object_dtype(dtype) else []
        if any(is_in_memory(cell) or isinstance(cell, list | tuple) for cell in cells):
            frame.isetitem(place, [_as_text(cell, scratch / f"{place}-{row}") for row, cell in enumerate(cells)])
    return frame


def _as_text(cell: Any, folder: Path) -> Any:
    """A list holds the rows of one array, or else a visit's several runs, which a table's file writes as ``a|b``."""
    if is_in_memory(cell):
        return str(as_file(cell, folder))
    if not isinstance(cell, list | tuple):
        return cell
    if cell and all(isinstance(row, list | tuple) and len(row) == len(cell[0]) for row in cell):
        rows = np.array(cell, dtype=object)
        if all(isinstance(value, Real) for value in rows.flat):
            return str(as_file(rows.astype(float), folder))
    return "|".join(str(_as_text(run, folder / str(number))) for number, run in enumerate(cell))
