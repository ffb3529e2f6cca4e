"""ECAT 7, the format of older Siemens and CTI PET scanners, as nibabel reads it."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
from nibabel.ecat import BLOCK_SIZE, EcatImage
from nibabel.openers import ImageOpener

from neurobraid.errors import InputError
from neurobraid.imaging.formats import COPY_AGAIN

IMAGE_TYPES = (0, 2, 6, 7, 10)
"""The file types that may hold images. The others are sinograms and correction factors."""
FIRST_DIRECTORY_BLOCK = 2


def load_ecat(path: Path) -> EcatImage:
    """The file with its voxels on disk. Raises InputError unless it holds all the frames of one image."""
    _check_directory(path)
    image = EcatImage.from_filename(path)
    header, frames = image.header, image.shape[3]
    if header["file_type"] not in IMAGE_TYPES:
        raise InputError("the ECAT file holds a sinogram or correction factors. Give the reconstructed image.")
    if header["num_gates"] > 1 or header["num_bed_pos"] > 1:
        raise InputError("the ECAT file is gated, or has several bed positions. Give one ungated brain scan.")
    if frames < header["num_frames"]:
        raise InputError(f"frames are missing: the file has {frames} of {header['num_frames']}. {COPY_AGAIN}")
    if not all(np.allclose(image.get_frame_affine(frame), image.affine) for frame in range(frames)):
        raise InputError(f"the ECAT file's frames lie on different grids. {COPY_AGAIN}")
    return image


def frame_headers(image: EcatImage) -> list[np.ndarray]:
    """Each frame's subheader, in order of time."""
    return [image.get_subheaders().subheaders[index] for index in _in_order(image)]


def ecat_frames(image: EcatImage) -> Iterator[np.ndarray]:
    """Each (X, Y, Z) frame in order of time, calibrated, with its axes as they are stored."""
    calibration = float(image.header["ecat_calibration_factor"]) or 1.0
    for index, header in zip(_in_order(image), frame_headers(image), strict=True):
        reversed_axes = image.get_subheaders().raw_data_from_fileobj(index, orientation="neurological")
        yield reversed_axes[::-1, ::-1, ::-1] * (calibration * float(header["scale_factor"]))


def _in_order(image: EcatImage) -> list[int]:
    return np.argsort(image.get_mlist()[:, 0], kind="stable").tolist()


def _check_directory(path: Path) -> None:
    """The list of frames is a ring of blocks. nibabel would follow a damaged one for ever."""
    with ImageOpener(str(path)) as file:
        start = file.read(BLOCK_SIZE)
        if not start.startswith(b"MATRIX7"):
            raise InputError("the file is damaged, or is not ECAT 7. Convert ECAT 6 to NIfTI with (X)MedCon.")
        byte_order = np.dtype(f"{EcatImage.header_class(start).endianness}i4")
        block, seen = FIRST_DIRECTORY_BLOCK, set()
        while block not in seen:
            seen.add(block)
            file.seek((block - 1) * BLOCK_SIZE)
            block = max(int(np.frombuffer(file.read(8), byte_order)[1]), FIRST_DIRECTORY_BLOCK)
    if block != FIRST_DIRECTORY_BLOCK:
        raise InputError(f"the ECAT file's list of frames is damaged. {COPY_AGAIN}")
