"""Where the voxels of an image file lie, in RAS mm: as its header says, or as the user does where that cannot."""

from pathlib import Path
from typing import Annotated, Any

import nibabel as nib
import numpy as np
from nibabel.affines import voxel_sizes
from nibabel.ecat import EcatImage
from nibabel.openers import ImageOpener
from pydantic import AfterValidator

from neurobraid import quality
from neurobraid.errors import InputError
from neurobraid.imaging import bids

DIRECTIONS = {"R": (1, 0, 0), "L": (-1, 0, 0), "A": (0, 1, 0), "P": (0, -1, 0), "S": (0, 0, 1), "I": (0, 0, -1)}
SPACE_UNIT_BITS = 0x07
MM_PER_UNIT = {1: ("metres", 1e3), 3: ("microns", 1e-3)}
"""By NIfTI's code. Any other code means mm."""
HEAD_MM = (50, 2500)
"""The longest side of a field of view that holds a head."""
HEAD_FIRST_SUPINE = 3
MGH_FLAG_OFFSET = 28
"""Of the flag that says whether the geometry is valid."""
USUAL = "LAS (radiological) or RAS (neurological)"


def _directions(codes: str) -> np.ndarray:
    """(3, 3): the RAS direction of each voxel axis, as a column."""
    return np.array([DIRECTIONS.get(code, (0, 0, 0)) for code in codes], float).T


def axis_codes(given: str | None) -> str | None:
    """Three letters in capitals, which say where the stored axes point. Raises InputError for anything else."""
    if given is None:
        return None
    codes = given.upper()
    if len(codes) != 3 or not np.linalg.det(_directions(codes)):
        raise InputError("it should be three letters, one each of R or L, A or P, and S or I, such as LAS")
    return codes


AxisCodes = Annotated[str | None, AfterValidator(axis_codes)]
"""The type of a modality's ``orientation`` setting."""


def affine_of(image: Any, path: Path, orientation: str | None) -> np.ndarray:
    """The 4 x 4 matrix from the voxels of a nibabel image, as they are stored, to RAS mm.

    ``orientation`` is used only where the file cannot say which side is left. Without it, that raises InputError.
    """
    orientation, affine = axis_codes(orientation), _checked(image.affine)
    if isinstance(image, nib.Nifti1Pair):
        return _in_mm(_nifti_affine(image, orientation), image)
    if isinstance(image, EcatImage):
        # Writers and readers agree on this one position alone, and scanners often leave the field unset.
        if image.header["patient_orientation"] == HEAD_FIRST_SUPINE:
            quality.note("The ECAT header says head first and supine, so the stored axes point left, back and down.")
            return _pointing(affine, "LPI")
        reason = "the ECAT header does not say that the patient lay head first and supine"
        return _as_told(affine, orientation, reason, "LPI (head first and supine) or RPI (its mirror image)")
    if isinstance(image, nib.MGHImage):
        with ImageOpener(str(path)) as file:
            file.seek(MGH_FLAG_OFFSET)
            is_placed = int.from_bytes(file.read(2), "big", signed=True) > 0  # nibabel overwrites this flag.
        return affine if is_placed else _as_told(affine, orientation, "the MGH header has no geometry", "LIA")
    if _has_spm_matrix(path):
        return affine
    return _as_told(affine, orientation, "the file is Analyze, which has no orientation")


def _checked(affine: np.ndarray) -> np.ndarray:
    if affine.shape != (4, 4) or not np.isfinite(affine).all() or abs(np.linalg.det(affine[:3, :3])) < 1e-15:
        raise InputError("the header's affine is singular or not finite. Convert the scan again.")
    return np.array(affine, float)


def _codes(affine: np.ndarray) -> str:
    codes = nib.aff2axcodes(affine)
    if None in codes:
        raise InputError("the header's affine is singular or not finite. Convert the scan again.")
    return "".join(codes)


def _pointing(affine: np.ndarray, codes: str) -> np.ndarray:
    """The same voxel sizes and origin, with the axes turned to point as ``codes`` says."""
    turn = np.eye(4)
    turn[:3, :3] = _directions(codes) @ _directions(_codes(affine)).T
    return turn @ affine


def _as_told(affine: np.ndarray, orientation: str | None, reason: str, usual: str = USUAL) -> np.ndarray:
    if orientation is None:
        raise InputError(
            f'{reason}, so left and right are unknown. Set "orientation" to where its stored axes point, usually '
            f"{usual}, or convert the scan again from DICOM."
        )
    quality.note(f'The file does not say which side is left. Its axes are {orientation}, by "orientation".')
    return _pointing(affine, orientation)


def _nifti_affine(image: Any, orientation: str | None) -> np.ndarray:
    header = image.header
    if not (header["sform_code"] or header["qform_code"]):
        return _as_told(image.affine, orientation, "the header has no sform or qform")
    if not (header["sform_code"] and header["qform_code"]):
        return image.affine
    try:
        sform, qform = image.affine, _checked(header.get_qform())
    except ValueError:  # No program can use this qform.
        return image.affine
    is_mirrored = np.linalg.det(sform) * np.linalg.det(qform) < 0
    rightwards = [form[0, :3] / voxel_sizes(form) for form in (sform, qform)]
    if not is_mirrored and np.dot(*rightwards) > -0.7:
        return sform
    forms = {_codes(qform): qform, _codes(sform): sform}
    if orientation not in forms:
        raise InputError(
            f"the header's sform ({_codes(sform)}) and qform ({_codes(qform)}) disagree about left and right. "
            'Set "orientation" to the one that is right, or convert the scan again.'
        )
    quality.note(f'The sform and qform disagree about left and right. {orientation} was taken, by "orientation".')
    return forms[orientation]


def _in_mm(affine: np.ndarray, image: Any) -> np.ndarray:
    unit, mm = MM_PER_UNIT.get(int(image.header["xyzt_units"]) & SPACE_UNIT_BITS, ("mm", 1.0))
    if unit == "mm":
        return affine
    longest = (voxel_sizes(affine) * image.shape[:3]).max()
    if HEAD_MM[0] <= longest <= HEAD_MM[1]:
        quality.warn(f"The header's xyzt_units says {unit}, but the sizes fit a head only as mm, and were read so.")
        return affine
    quality.note(f"The header's sizes are in {unit}, and were converted to mm.")
    return np.diag([mm, mm, mm, 1]) @ affine


def _has_spm_matrix(path: Path) -> bool:
    """Whether SPM left its matrix beside an Analyze pair. The older ``M`` leaves out the left-right flip."""
    from scipy.io import whosmat

    file = bids.volume_files(path)[-1]
    return file.is_file() and file.stat().st_size > 0 and any(name == "mat" for name, *_ in whosmat(file))
