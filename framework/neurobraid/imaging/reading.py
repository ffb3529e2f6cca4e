"""Image files (NIfTI, Analyze, MGH and ECAT), checked before any voxel is loaded."""

import math
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import nibabel as nib
import numpy as np
from isal import igzip
from monai.data import MetaTensor
from monai.transforms import Transform
from nibabel.ecat import EcatImage
from nibabel.volumeutils import apply_read_scaling

from neurobraid import limits
from neurobraid.dictionary import dictionary_version
from neurobraid.errors import InputError
from neurobraid.imaging import bids
from neurobraid.imaging.ecat import ecat_frames, load_ecat
from neurobraid.imaging.formats import COPY_AGAIN, unread
from neurobraid.imaging.geometry import AxisCodes as AxisCodes
from neurobraid.imaging.geometry import affine_of
from neurobraid.imaging.spaces import declared_space
from neurobraid.imaging.volume import as_volume as as_volume
from neurobraid.imaging.volume import voxels_and_affine as voxels_and_affine

FORMATS = "NIfTI, Analyze, MGH or ECAT 7"
TIME_UNIT_BITS, MM_CODE = 0x38, 2
"""Of NIfTI's ``xyzt_units``."""


@contextmanager
def _unreadable() -> Iterator[None]:
    try:
        with warnings.catch_warnings(action="ignore"):
            yield
    except (InputError, PermissionError, MemoryError):
        raise
    except EOFError:
        raise InputError(f"the file is truncated. {COPY_AGAIN}") from None
    except Exception:  # A damaged header makes nibabel raise nearly anything.
        raise InputError(f"the file is damaged, truncated, or not {FORMATS}. {COPY_AGAIN}") from None


def _is_packed(path: Path) -> bool:
    return path.suffix.lower() in (".gz", ".mgz")


def open_volume(path: Path | str, orientation: str | None = None) -> nib.Nifti1Pair:
    """An image with its voxels still on disk, for ``read_frames`` or ``read_single``. Its affine leads to RAS mm.

    Args:
        path: A NIfTI, MGH or ECAT 7 file, or either half of a ``.hdr``/``.img`` pair.
        orientation: Where the stored axes point, as in ``LAS``, if the file cannot say which side is left.

    Raises:
        InputError: The file is of another format, damaged, past the limits, or cannot be placed in space.
    """
    path = Path(path)
    _check_files(path)
    with _unreadable():
        image: Any = load_ecat(path) if path.name.lower().endswith((".v", ".v.gz")) else nib.load(path)
        if not isinstance(image, nib.AnalyzeImage | nib.MGHImage | EcatImage):
            raise InputError(f"the file is not a {FORMATS} volume. Convert it to .nii or .nii.gz.")
        shape = tuple(map(int, image.shape))
        if len(shape) < 3 or min(shape) < 1 or math.prod(shape[4:]) != 1:
            raise InputError(f"the image has shape {shape}. Give a 3-D volume or a 4-D series.")
        limits.check(math.prod(shape[:3]), limits.VOXELS, "voxels in a volume", "Check the header, or resample it.")
        limits.check(math.prod(shape[3:]), limits.VOLUMES, "volumes", "Check the header, or split the series.")
        affine = affine_of(image, path, orientation)
        if isinstance(image, EcatImage):
            return nib.Nifti2Image(image.dataobj, affine, extra={"ecat": image}, dtype=np.float32)
        if image.get_data_dtype().kind not in "iuf":
            raise InputError("the voxels are colours or complex numbers. Give an image of real values.")
        _check_length(image.dataobj)
        return _as_nifti(image, affine)


open_nifti = open_volume


def _check_files(path: Path) -> None:
    if path.is_symlink() and not path.exists():
        raise InputError("the file is a link to nothing. Fetch its content, as with: datalad get")
    if not path.is_file():
        found = "this is a folder" if path.is_dir() else "the file does not exist"
        raise InputError(f"{found}. Give a {FORMATS} file, such as a .nii.gz.")
    if not path.stat().st_size:
        raise InputError(f"the file is empty. {COPY_AGAIN}")
    halves = bids.volume_files(path)[:2]
    header = halves[0] if halves[0].is_file() else path
    if kind := unread(header):
        raise InputError(f"the file is {kind}")
    if not bids.is_volume(path):
        raise InputError(f"the file's name is not that of a {FORMATS} volume. Convert it to NIfTI, as with dcm2niix.")
    for half in halves:
        if not half.is_file():
            raise InputError(
                f"{half.name} is missing, and the image is a pair of files. Put both in one folder. An .img that "
                "never had a header may be ECAT 6: convert that to NIfTI with (X)MedCon."
            )


def _as_nifti(image: Any, affine: np.ndarray) -> nib.Nifti1Pair:
    if isinstance(image, nib.Nifti1Pair) and np.array_equal(affine, image.affine):
        return image
    placed = nib.Nifti2Image(image.dataobj, affine)
    if isinstance(image, nib.Nifti1Pair):
        placed.header["pixdim"][4] = image.header["pixdim"][4]
        placed.header["xyzt_units"] = (int(image.header["xyzt_units"]) & TIME_UNIT_BITS) + MM_CODE
    elif isinstance(image, nib.MGHImage):
        placed.header["pixdim"][4] = image.header["tr"]
        placed.header.set_xyzt_units("mm", "msec")
    return placed


def _check_length(stored: Any) -> None:
    path = Path(stored.file_like)
    needed = int(stored.offset) + math.prod(map(int, stored.shape)) * stored.dtype.itemsize
    found = path.stat().st_size
    if _is_packed(path):
        with path.open("rb") as file:
            file.seek(-4, 2)
            if int.from_bytes(file.read(), "little") == needed % 2**32:  # A gzip stream ends with its length.
                return
        with igzip.open(path) as stream:
            found = 0
            while found < needed and (block := stream.read(2**20)):
                found += len(block)
    if found < needed:
        raise InputError(f"the file is truncated: it has {found:,} of the header's {needed:,} bytes. {COPY_AGAIN}")


def read_frames(image: Any) -> Iterator[np.ndarray]:
    """Each (X, Y, Z) volume of an image from ``open_volume`` in turn, scaled as its header says."""
    stored, shape, count = image.dataobj, tuple(map(int, image.shape[:3])), math.prod(image.shape[3:])
    if "ecat" in image.extra:
        frames = ecat_frames(image.extra["ecat"])
        for _ in range(count):
            with _unreadable():
                voxels = next(frames)
            yield voxels
        return
    path = Path(stored.file_like)
    with igzip.open(path) if _is_packed(path) else path.open("rb") as stream:
        for frame in range(count):
            with _unreadable():
                stream.read(0 if frame else stored.offset)
                block = stream.read(math.prod(shape) * stored.dtype.itemsize)
                voxels = np.frombuffer(block, stored.dtype).reshape(shape, order="F")
                voxels = apply_read_scaling(voxels, stored.slope, stored.inter)
            yield voxels
        with _unreadable():
            stream.read(2**20)  # Reaching the end verifies the checksum.


def read_single(image: Any) -> np.ndarray:
    """The (X, Y, Z) array of an image from ``open_volume``. Raises InputError if it has several volumes."""
    count = math.prod(image.shape[3:])
    if count != 1:
        raise InputError(f"the image has {count} volumes, but one is needed. Give a 3-D image.")
    (voxels,) = read_frames(image)
    return voxels


def sources_of(path: Path, modality: str | None = None) -> list[Path]:
    """Every file behind a scan, with its sidecars, for ``Modality.sources``. ``modality`` is as for ``ReadVolume``."""
    if modality is None or bids.is_volume(path):
        return [*bids.volume_files(path), *bids.sidecar_files(path)]
    from neurobraid.imaging.dicom import files_of

    return files_of(path, modality)


class ReadVolume(Transform):
    """From a 3-D image file to a ``MetaTensor`` (1, X, Y, Z) on the file's own grid, with an affine to RAS mm.

    It reads NIfTI, Analyze, MGH and ECAT 7. ``meta["declared_space"]`` is the space in the file's name, as in
    ``_space-MNI152NLin6Asym_``, where it has one. A file that cannot be read raises InputError.

    Args:
        orientation: Where the stored axes point, as in ``LAS``, for files that cannot say which side is left.
        modality: A DICOM modality, such as ``MR``. With it, a DICOM folder, file or zip archive is read too.
        series: The number, description or UID of the DICOM series, where there are several.
    """

    def __init__(self, orientation: str | None = None, modality: str | None = None, series: str | None = None) -> None:
        self.orientation, self.modality, self.series = orientation, modality, series

    def __call__(self, path: Path | str) -> MetaTensor:
        path = Path(path)
        if self.modality is not None and not bids.is_volume(path):
            from neurobraid.imaging.dicom import read_series
            from neurobraid.imaging.stack import read_volume

            return read_volume(read_series(path, self.modality, self.series))
        image = open_volume(path, self.orientation)
        return as_volume(read_single(image), image.affine, space=declared_space(path))


ReadVolumed = dictionary_version(ReadVolume)
