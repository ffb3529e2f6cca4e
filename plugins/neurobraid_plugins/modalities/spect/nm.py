"""Reconstructed nuclear medicine DICOM: one multi-frame file (DICOM PS3.3 C.8.4), or one file for each slice."""

import math
from pathlib import Path
from typing import Any

import numpy as np
from monai.data import MetaTensor
from pydicom import Dataset

from neurobraid import limits, quality
from neurobraid.errors import InputError
from neurobraid.imaging import as_volume
from neurobraid.imaging.dicom import DicomSeries, read_series
from neurobraid.imaging.frames import parsing
from neurobraid.imaging.header import Header
from neurobraid.imaging.spaces import SCANNER
from neurobraid.imaging.stack import LPS_TO_RAS, read_volume

RECONSTRUCTED = "Give the reconstructed volume (RECON TOMO)."
REFUSED = {
    "TOMO": "raw projections",
    "GATED TOMO": "raw projections",
    "RECON GATED TOMO": "several gated volumes",
    **dict.fromkeys(("STATIC", "DYNAMIC", "GATED", "WHOLE BODY"), "a planar image"),
}


def _objection(header: Header) -> str | None:
    """Why a file is no part of a reconstructed emission volume, if it is not."""
    kinds = [kind.strip().upper() for kind in header.text("ImageType").split("\\")] + [""] * 4
    if kinds[2] in REFUSED:
        return f"the file holds {REFUSED[kinds[2]]} (ImageType {kinds[2]})."
    if kinds[3] == "TRANSMISSION":
        return "the file holds an attenuation map (ImageType TRANSMISSION)."
    one_slice = (header.number("NumberOfFrames") or 1) == 1 and bool(header.numbers("ImagePositionPatient"))
    if kinds[2] != "RECON TOMO" and not one_slice:
        return "the file's ImageType does not say that it is a reconstructed volume."
    return None


def is_reconstruction(header: Header) -> bool:
    """Whether an NM file is a reconstructed emission volume, or one slice of one."""
    return _objection(header) is None


def read_nm(source: Path, choice: str | None = None) -> MetaTensor:
    """Counts as (1, columns, rows, slices), with an RAS affine.

    Args:
        source: A file, a folder or a zip archive. One slice stands for its series.
        choice: The number, description or UID of the series, where there are several.

    Raises:
        InputError: There is no reconstructed volume or more than one, or it is damaged or has no geometry.
    """
    series = read_series(source, "NM", choice, usable=is_reconstruction)
    files = list(filter(is_reconstruction, series.files))
    if not files:
        raise InputError(f"{_objection(series.first)} {RECONSTRUCTED}")
    corrected = "ATTN" in files[0].text("CorrectedImage")
    quality.note(f"The header {'records' if corrected else 'does not record'} attenuation correction.")
    whole = [file for file in files if (file.number("NumberOfFrames") or 1) != 1]
    if not whole:
        return read_volume(DicomSeries(files))
    if len(whole) > 1:
        names = ", ".join(file.path.name for file in whole[:5])
        raise InputError(f"the series holds {len(whole)} reconstructions ({names}). Give the file that you want.")
    return _from_frames(whole[0])


@parsing()
def _from_frames(file: Header) -> MetaTensor:
    header = file.dataset
    shape = tuple(int(file.number(key) or 0) for key in ("NumberOfFrames", "Rows", "Columns"))
    limits.check(math.prod(shape), limits.VOXELS, "voxels", "Reconstruct it on a coarser grid.")
    stored = file.pixels()
    if stored.shape != shape:
        raise InputError("the file holds colour screenshots, or not the frames that it claims. Export the counts.")
    try:
        affine = LPS_TO_RAS @ _geometry(header)
    except InputError:
        raise
    except (TypeError, ValueError):
        raise InputError("the header's geometry is not made of numbers. Export it again.") from None
    slope, intercept = file.number("RescaleSlope") or 1, file.number("RescaleIntercept") or 0
    counts = stored[_slice_order(header, shape[0])].astype(np.float32) * slope + intercept
    return as_volume(counts.T, affine, space=SCANNER)


def _placed(header: Dataset, tag: str) -> Any:
    """The standard puts position and orientation in the detector's item; some exports put them at the top."""
    return next(
        (item.get(tag) for item in (*header.get("DetectorInformationSequence", ()), header) if item.get(tag)), None
    )


def _geometry(header: Dataset) -> np.ndarray:
    """From (column, row, frame) to LPS mm."""
    cosines = np.array(_placed(header, "ImageOrientationPatient") or np.zeros(6), float).reshape(2, 3)
    if not np.allclose(cosines @ cosines.T, np.eye(2), atol=0.02):
        raise InputError(
            "ImageOrientationPatient (0020,0037) is missing or invalid, so left cannot be told from right. "
            "Export the scan again with its geometry."
        )
    step = header.get("SpacingBetweenSlices")
    if not step and header.get("SliceThickness"):
        step = header.SliceThickness
        quality.warn("SpacingBetweenSlices is missing, so SliceThickness was used. Check that the head is upright.")
    between_rows, between_columns = map(float, header.get("PixelSpacing") or (0, 0))
    if not (between_rows > 0 and between_columns > 0 and abs(float(step or 0)) > 0):
        raise InputError(
            "PixelSpacing (0028,0030) or SpacingBetweenSlices (0018,0088) is missing or zero. "
            "Export the scan again with its geometry."
        )
    if step < 0:
        quality.note("SpacingBetweenSlices is negative, so the frames run against the normal of the slices.")
    position = _placed(header, "ImagePositionPatient")
    if position is None:
        quality.note("The header gives no position, so the first voxel is taken as the origin.")
    affine = np.eye(4)
    axes = cosines[0] * between_columns, cosines[1] * between_rows, np.cross(*cosines) * float(step)
    affine[:3] = np.column_stack([*axes, np.array(position or (0, 0, 0), float)])
    if not np.isfinite(affine).all():
        raise ValueError("the geometry is not finite")
    return affine


def _slice_order(header: Dataset, frames: int) -> np.ndarray:
    if header.get("SliceVector") is None:
        return np.arange(frames)
    numbers = np.ravel(header.SliceVector)
    if len(numbers) != frames or (np.diff(np.sort(numbers)) != 1).any():
        raise InputError(
            "SliceVector (0054,0080) shows missing or repeated slices, as with several energy windows. "
            "Export one whole volume."
        )
    return np.argsort(numbers)
