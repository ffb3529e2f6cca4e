"""Writes a simulated volume as a gamma camera would: one multi-frame NM DICOM file."""

from pathlib import Path

import numpy as np
from pydicom import Dataset
from pydicom.tag import Tag
from pydicom.uid import NuclearMedicineImageStorage, generate_uid

from neurobraid.files import atomic

LARGEST_STORED = 30_000


def write_nm(path: Path, counts: np.ndarray, affine: np.ndarray, subject: str, *, descending: bool = False) -> None:
    """Write a reconstructed volume.

    Args:
        path: The file to write.
        counts: (X, Y, Z), with its axes along R, A and S.
        affine: From its voxels to RAS mm, with no rotation.
        subject: The PatientID.
        descending: Store the top slice first, with a negative spacing.
    """
    frames = counts[::-1, ::-1, :: -1 if descending else 1].T
    first = affine @ [counts.shape[0] - 1, counts.shape[1] - 1, counts.shape[2] - 1 if descending else 0, 1]
    width, height, step = (round(float(size), 4) for size in np.diag(affine)[:3])
    slope = float(f"{frames.max() / LARGEST_STORED:.3g}") or 1.0

    detector = Dataset()
    detector.ImageOrientationPatient = [1, 0, 0, 0, 1, 0]
    detector.ImagePositionPatient = [round(float(mm), 4) for mm in first[:3] * [-1, -1, 1]]
    scan = Dataset()
    scan.set_pixel_data(np.rint(frames / slope).astype(np.uint16), "MONOCHROME2", 16)
    scan.SOPClassUID, scan.Modality = NuclearMedicineImageStorage, "NM"
    for tag in ("SOPInstanceUID", "SeriesInstanceUID", "StudyInstanceUID", "FrameOfReferenceUID"):
        setattr(scan, tag, generate_uid(entropy_srcs=[tag, subject, str(first)]))
    scan.PatientID, scan.PatientName, scan.SeriesDescription = subject, "Simulated", "Simulated DaT SPECT"
    scan.ImageType, scan.CorrectedImage = ["DERIVED", "PRIMARY", "RECON TOMO", "EMISSION"], ["ATTN"]
    scan.PixelSpacing, scan.SliceThickness = [height, width], step
    scan.SpacingBetweenSlices = -step if descending else step
    scan.RescaleSlope, scan.RescaleIntercept = slope, 0
    scan.FrameIncrementPointer, scan.NumberOfSlices = Tag("SliceVector"), len(frames)
    scan.SliceVector = list(range(1, len(frames) + 1))
    scan.NumberOfDetectors, scan.DetectorInformationSequence = 1, [detector]
    with atomic(path) as draft:
        scan.save_as(draft, enforce_file_format=True)
