"""The stored values of a DICOM file, and the header of one that is a whole image by itself."""

import struct
import tempfile
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import pydicom
from pydicom.dataset import Dataset
from pydicom.errors import BytesLengthException
from pydicom.pixels import get_decoder, pixel_array
from pydicom.uid import ImplicitVRLittleEndian, SecondaryCaptureImageStorage, generate_uid

from neurobraid.errors import InputError


@contextmanager
def parsing() -> Iterator[None]:
    """pydicom parses an element only when it is first used, so damage can show anywhere that a header is read."""
    try:
        with warnings.catch_warnings(action="ignore"):
            yield
    except (InputError, PermissionError):
        raise
    except (BytesLengthException, NotImplementedError, EOFError, OSError, TypeError, ValueError, struct.error):
        raise InputError("the file's header is damaged. Export it again.") from None


def image_header(path: Path) -> tuple[Dataset, tuple[int, int, int]]:
    """The file with its pixels left on disk, and the frames, rows and columns that it claims."""
    try:
        with warnings.catch_warnings(action="ignore"):
            header = pydicom.dcmread(path, defer_size="1 MB", force=True)
            shape = int(header.get("NumberOfFrames") or 1), int(header.Rows), int(header.Columns)
    except PermissionError:
        raise
    except Exception:  # A damaged file makes pydicom raise nearly anything.
        raise InputError("the file is empty, damaged, or no DICOM image. Export it again.") from None
    return header, shape


def stored_values(header: Dataset) -> np.ndarray:
    """([frames,] rows, columns[, 3]) before any rescale, palette or inversion. Colour is RGB.

    Raises InputError where the pixels are cut short or cannot be decoded.
    """
    try:
        with warnings.catch_warnings(action="ignore"):
            syntax = header.file_meta.setdefault("TransferSyntaxUID", ImplicitVRLittleEndian).value
            twelve_bit_jpeg = syntax == pydicom.uid.JPEGExtended12Bit
            if get_decoder(syntax).is_available and not twelve_bit_jpeg:
                return pixel_array(header)
            return _decoded_by_gdcm(header)
    except MemoryError:
        raise
    except Exception:  # Each decoder has errors of its own.
        raise InputError("the file's pixels are cut short or cannot be decoded. Export it uncompressed.") from None


def _decoded_by_gdcm(header: Dataset) -> np.ndarray:
    """For the JPEG kinds that pydicom cannot decode. ITK sees only the pixels, or it would rescale and invert them."""
    import SimpleITK as sitk

    bare = Dataset()
    bare.update(header[0x00280002:0x00280030])
    bare.update(header[0x00280100:0x00280104])
    bare.add(header["PixelData"])
    if bare.SamplesPerPixel == 1:
        bare.PhotometricInterpretation = "MONOCHROME2"
    bare.SOPClassUID, bare.SOPInstanceUID = SecondaryCaptureImageStorage, generate_uid()
    bare.ensure_file_meta()
    bare.file_meta.TransferSyntaxUID = header.file_meta.TransferSyntaxUID
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "pixels.dcm")
        bare.save_as(path, enforce_file_format=True)
        values = sitk.GetArrayFromImage(sitk.ReadImage(str(path)))
    return values[0] if len(values) == 1 else values
