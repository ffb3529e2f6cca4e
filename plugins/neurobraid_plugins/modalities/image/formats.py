"""The pixels of one picture, upright, from each format that the ``image`` modality reads."""

import gzip
import math
import warnings
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import nibabel as nib
import numpy as np
import pydicom
from numpy.lib.recfunctions import structured_to_unstructured
from PIL import Image, ImageOps, UnidentifiedImageError
from pydicom.misc import is_dicom
from pydicom.pixels import apply_color_lut, apply_modality_lut

from neurobraid import limits, quality
from neurobraid.errors import InputError
from neurobraid.imaging.bids import is_nifti, is_volume
from neurobraid.imaging.frames import image_header, parsing, stored_values
from neurobraid.imaging.reading import open_volume, read_single
from neurobraid.tables.arrays import open_npy

FORMATS = ("PNG", "JPEG", "TIFF", "BMP", "WEBP")
EIGHT_BITS, SIXTEEN_BITS = (0.0, 255.0), (0.0, 65535.0)
LONGEST_SIDE = 4096
"""Twice the largest result. A larger photograph is shrunk while its pixels are still bytes."""
SHRINK = "Save a smaller copy."
SLICED = "The file is a volume, so one axial slice of it was taken."


@dataclass(frozen=True)
class _Pixels:
    values: np.ndarray
    """(H, W, 1 or 3), float32."""
    window: tuple[float, float] | None
    """The values that are shown as black and white, if the file says."""
    aspect: float = 1.0
    """A pixel's height over its width."""
    inverted: bool = False
    sides: tuple[str, ...] = ()
    """The patient's sides at the left and the right edge, if the file says."""


def read_pixels(path: Path, slice_at: float, orientation: str | None) -> _Pixels:
    """A picture's values, and how its file says to show them. The arguments are those of ``ReadPicture``.

    Raises:
        InputError: The file is damaged, too large, or holds several frames.
    """
    if path.is_dir():
        raise InputError("this is a folder, but an image is one file. Give the picture itself.")
    if is_volume(path):
        pixels = _slice(path, slice_at, orientation)
    elif path.suffix.lower() == ".npy":
        pixels = _array(path)
    elif path.suffix.lower() in (".dcm", ".ima") or is_dicom(path):
        pixels = _dicom(path)
    else:
        pixels = _bitmap(path)
    if np.isinf(pixels.values).any() or np.isnan(pixels.values).all():
        raise InputError("the picture holds infinite values, or nothing but NaN. Export it again.")
    return pixels


def _channels(values: np.ndarray) -> np.ndarray:
    with np.errstate(over="ignore", invalid="ignore"):
        return np.array(np.atleast_3d(values), np.float32)


def _array(path: Path) -> _Pixels:
    """(H, W), (H, W, C) or (C, H, W). It gives what the same picture gives as a PNG."""
    stored = open_npy(path)
    channels = (1, 3, 4)
    if stored.ndim == 3 and stored.shape[2] not in channels and stored.shape[0] in channels:
        stored = np.moveaxis(stored, 0, 2)
    if not stored.size or not (stored.ndim == 2 or (stored.ndim == 3 and stored.shape[2] in channels)):
        raise InputError(
            f"the array has shape {stored.shape}, but a picture is (H, W), (H, W, C) or (C, H, W) with 1, 3 or 4 "
            "channels. Give a volume as NIfTI."
        )
    limits.check(stored.shape[0] * stored.shape[1], limits.PIXELS, "pixels", SHRINK)
    values = _channels(stored)
    window = _range_of(values, stored.dtype)
    if values.shape[2] == 4:
        opaque = window[1] if window else float(np.nanmax(values[..., 3])) or 1.0
        values = values[..., :3] * (values[..., 3:] / np.float32(opaque))
    return _Pixels(values, window)


def _range_of(values: np.ndarray, dtype: np.dtype) -> tuple[float, float] | None:
    """Black and white for an array: those of its type, or 0 to 1, or 0 to 255 for whole numbers that fit."""
    if dtype.kind == "u" and dtype.itemsize <= 2:
        return EIGHT_BITS if dtype.itemsize == 1 else SIXTEEN_BITS
    known = np.nan_to_num(values)
    if known.min() >= -1e-3 and known.max() <= 1 + 1e-3:
        return 0.0, 1.0
    if known.min() >= 0 and known.max() <= 255 and (known == known.round()).all():
        return EIGHT_BITS
    return None


def _bitmap(path: Path) -> _Pixels:
    try:
        with warnings.catch_warnings(action="ignore"), Image.open(path, formats=FORMATS) as opened:
            limits.check(opened.width * opened.height, limits.PIXELS, "pixels", SHRINK)
            frames = getattr(opened, "n_frames", 1)
            if frames > 1 and opened.format != "MPO":  # A phone's JPEG may carry a second, smaller picture.
                raise InputError(f"the file holds {frames} frames, but an image is one. Save the frame that you want.")
            picture = ImageOps.exif_transpose(opened)
    except InputError:
        raise
    except Image.DecompressionBombError:
        raise InputError(f"found far more pixels than the limit of {limits.PIXELS:,}. {SHRINK}") from None
    except UnidentifiedImageError:
        raise InputError("the file is empty, or no PNG, JPEG, TIFF, DICOM, NIfTI or npy. Export it again.") from None
    except (OSError, SyntaxError, ValueError) as error:
        raise InputError(f"the picture is damaged or cut short ({error}). Copy it again.") from None
    if picture.mode.startswith(("I", "F")):
        return _Pixels(_channels(np.asarray(picture)), SIXTEEN_BITS if picture.mode.startswith("I;16") else None)
    if picture.has_transparency_data:
        picture = Image.alpha_composite(Image.new("RGBA", picture.size, "black"), picture.convert("RGBA"))
    picture = picture.convert("L" if picture.mode in ("1", "L") else "RGB")
    return _Pixels(_channels(np.asarray(picture.reduce(math.ceil(max(picture.size) / LONGEST_SIDE)))), EIGHT_BITS)


@parsing()
def _dicom(path: Path) -> _Pixels:
    header, (frames, rows, columns) = image_header(path)
    limits.check(rows * columns, limits.PIXELS, "pixels", SHRINK)
    if frames > 1:
        raise InputError(
            f"the file holds {frames} frames, but an image is one. Export the frame that you want, or for a "
            'reconstructed DaT scan use the modality "spect".'
        )
    if header.get("BurnedInAnnotation") == "YES":
        quality.warn("The header says that text is burned into the picture. It may name the patient or the diagnosis.")
    return replace(_shown(header), sides=_sides(header))


def _sides(header: pydicom.Dataset) -> tuple[str, ...]:
    """From the direction of a row, whose x grows towards the patient's left."""
    leftwards = float(np.ravel(header.get("ImageOrientationPatient") or 0)[0])
    if abs(leftwards) < 0.8:
        return ()
    return ("R", "L") if leftwards > 0 else ("L", "R")


def _shown(header: pydicom.Dataset) -> _Pixels:
    stored, shown_as = stored_values(header), header.get("PhotometricInterpretation")
    try:
        height, width = map(float, header.get("PixelSpacing") or header.get("ImagerPixelSpacing") or (1, 1))
        aspect = height / width if height > 0 and width > 0 else 1.0
        if shown_as == "PALETTE COLOR":
            colours = apply_color_lut(stored, header)[..., :3]
            return _Pixels(_channels(colours), (0.0, float(np.iinfo(colours.dtype).max)), aspect)
        if stored.ndim == 3:
            return _Pixels(_channels(stored), (0.0, 2.0**header.BitsStored - 1), aspect)
        values = apply_modality_lut(stored, header)
        window = _window(header) or (EIGHT_BITS if values.dtype == np.uint8 else None)
    except (AttributeError, TypeError, ValueError):
        raise InputError("the header's pixel size, palette, rescale or window is damaged. Export it again.") from None
    return _Pixels(_channels(values), window, aspect, inverted=shown_as == "MONOCHROME1")


def _window(header: pydicom.Dataset) -> tuple[float, float] | None:
    """The header's first linear window (DICOM PS3.3 C.11.2.1.2)."""
    centre, width = (np.ravel(header.get(tag) or 0).astype(float)[0] for tag in ("WindowCenter", "WindowWidth"))
    if width <= 1:
        return None
    quality.note("The header's own window sets black and white.")
    return centre - width / 2, centre + width / 2 - 1


def _slice(path: Path, slice_at: float, orientation: str | None) -> _Pixels:
    """With the front at the top, and the patient's left on the right."""
    values, affine, placed = _volume(path, orientation)
    turn = nib.io_orientation(affine)
    values, sizes = nib.apply_orientation(values, turn), nib.affines.voxel_sizes(affine)[np.argsort(turn[:, 0])]
    thin = [axis for axis in range(3) if values.shape[axis] == 1]
    through = thin[-1] if thin else 2
    if not thin:
        quality.note(SLICED)
    plane = values.take(round(slice_at * (values.shape[through] - 1)), through).T[::-1, ::-1]
    width, height = np.delete(sizes, through)
    if plane.dtype.names:
        plane = structured_to_unstructured(plane)[..., :3]
    window = EIGHT_BITS if plane.dtype == np.uint8 else None
    sides = ("R", "L") if placed and through != 0 else ()
    return _Pixels(_channels(plane), window, float(height / width), sides=sides)


def _volume(path: Path, orientation: str | None) -> tuple[np.ndarray, np.ndarray, bool]:
    """The voxels (X, Y, Z), their affine, and whether that says which side is left.

    A NIfTI file may be a mere picture: flat, in colour, or with no place in space.
    """
    if is_nifti(path):
        try:
            image: Any = nib.load(path)
            placed = bool(image.header["sform_code"] or image.header["qform_code"] or orientation)
            if not placed or image.ndim < 3 or image.get_data_dtype().names:
                return _flat_nifti(path, image), image.affine, False
        except (InputError, PermissionError):
            raise
        except Exception:  # A damaged header makes nibabel raise nearly anything.
            raise InputError("the file is empty, damaged, truncated or not NIfTI. Copy it again.") from None
    image = open_volume(path, orientation)
    return read_single(image), image.affine, True


def _flat_nifti(path: Path, image: Any) -> np.ndarray:
    limits.check(math.prod(image.shape), limits.VOXELS, "voxels", SHRINK)
    volumes = math.prod(image.shape[3:])
    if volumes > 1:
        raise InputError(f"the file holds {volumes} volumes, but an image is one. Save the volume that you want.")
    if np.isnan(nib.io_orientation(image.affine)).any():
        raise InputError("the header's affine is singular. Convert the picture again.")
    values = np.asanyarray(image.dataobj).reshape((*image.shape, 1, 1)[:3])
    if path.suffix.lower() == ".gz":
        with gzip.open(path) as stream:
            stream.seek(0, 2)  # nibabel stops short of the checksum.
    return values
