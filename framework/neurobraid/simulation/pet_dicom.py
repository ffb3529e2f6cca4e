"""Writes a simulated volume as a scanner would: a classic PET DICOM series, one file for each slice."""

from collections.abc import Iterator
from datetime import datetime, timedelta
from pathlib import Path
from typing import Any

import numpy as np
from nibabel.affines import apply_affine, voxel_sizes
from pydicom.dataset import Dataset, FileMetaDataset
from pydicom.uid import ExplicitVRLittleEndian, PositronEmissionTomographyImageStorage, generate_uid

from neurobraid.files import atomic
from neurobraid.imaging.stack import LPS_TO_RAS

WEIGHT_KG = 70.0
DOSE_BQ = 370e6
HALF_LIFE_S = 6586.2
INJECTED = datetime(2024, 3, 1, 10)
UPTAKE_S = 3600
BQ_PER_ML_AT_SUV_1 = DOSE_BQ * 2 ** (-UPTAKE_S / HALF_LIFE_S) / (1000 * WEIGHT_KG)


def pet_slices(suv: np.ndarray, affine: np.ndarray, **tags: Any) -> Iterator[Dataset]:
    """An (X, Y, Z) image of SUVbw with an RAS affine, as slices in Bq/mL that each have their own slope.

    The simulated person weighs 70 kg, and is scanned 60 min after 370 MBq of FDG.
    ``tags`` are DICOM keywords, such as ``PatientID``. They replace the defaults without changing the stored values,
    and None leaves one out.
    """
    lps, sizes, started = LPS_TO_RAS @ affine, voxel_sizes(affine), INJECTED + timedelta(seconds=UPTAKE_S)
    shared = {
        "SOPClassUID": PositronEmissionTomographyImageStorage,
        "StudyInstanceUID": generate_uid(),
        "SeriesInstanceUID": generate_uid(),
        "FrameOfReferenceUID": generate_uid(),
        "Modality": "PT",
        "Manufacturer": "Simulated",
        "SeriesDescription": "Simulated FDG brain",
        "SeriesNumber": 1,
        "ImageType": ["ORIGINAL", "PRIMARY"],
        "PatientName": "Simulated^Person",
        "PatientID": "simulated",
        "PatientWeight": WEIGHT_KG,
        **dict.fromkeys(("StudyDate", "SeriesDate", "AcquisitionDate"), f"{started:%Y%m%d}"),
        **dict.fromkeys(("StudyTime", "SeriesTime", "AcquisitionTime"), f"{started:%H%M%S}"),
        "SeriesType": ["STATIC", "IMAGE"],
        "Units": "BQML",
        "DecayCorrection": "START",
        "CorrectedImage": ["DECY", "ATTN", "SCAT"],
        "ActualFrameDuration": 600_000,
        "FrameReferenceTime": 298_420,
        "NumberOfSlices": suv.shape[2],
        "ImageOrientationPatient": _decimals((lps[:3, :2] / sizes[:2]).T.ravel()),
        "PixelSpacing": _decimals(sizes[1::-1]),
        "SliceThickness": f"{sizes[2]:.8g}",
        "Rows": suv.shape[1],
        "Columns": suv.shape[0],
        "SamplesPerPixel": 1,
        "PhotometricInterpretation": "MONOCHROME2",
        "BitsAllocated": 16,
        "BitsStored": 16,
        "HighBit": 15,
        "PixelRepresentation": 1,
        "RescaleIntercept": 0,
    }
    for z in range(suv.shape[2]):
        activity = suv[:, :, z].T * BQ_PER_ML_AT_SUV_1
        slope = f"{np.abs(activity).max() / 32000 or 1:.8g}"
        tracer = Dataset()
        tracer.Radiopharmaceutical = "Fluorodeoxyglucose"
        tracer.RadiopharmaceuticalStartTime = f"{INJECTED:%H%M%S}"
        tracer.RadionuclideTotalDose, tracer.RadionuclideHalfLife = DOSE_BQ, HALF_LIFE_S
        own = {
            "SOPInstanceUID": generate_uid(),
            "InstanceNumber": z + 1,
            "ImageIndex": z + 1,
            "ImagePositionPatient": _decimals(apply_affine(lps, [0, 0, z])),
            "RescaleSlope": slope,
            "RadiopharmaceuticalInformationSequence": [tracer],
            "PixelData": np.rint(activity / float(slope)).astype("<i2").tobytes(),
        }
        image = Dataset()
        image.file_meta = FileMetaDataset()
        image.file_meta.TransferSyntaxUID = ExplicitVRLittleEndian
        for keyword, value in (shared | own | tags).items():
            if value is not None:
                setattr(image, keyword, value)
        yield image


def write_pet_dicom(folder: Path, suv: np.ndarray, affine: np.ndarray, **tags: Any) -> Path:
    """Write ``pet_slices`` into ``folder``, and return it."""
    for image in pet_slices(suv, affine, **tags):
        with atomic(folder / f"PT{image.SeriesNumber}_{image.InstanceNumber:04d}.dcm") as draft:
            image.save_as(draft, enforce_file_format=True)
    return folder


def _decimals(numbers: np.ndarray) -> list[str]:
    return [f"{number:.8g}" for number in numbers]
