"""Small PET exports. The usual one holds 5000 Bq/mL in a 70 kg person, 60 min after 370 MBq of F-18."""

import copy
import json

import nibabel as nib
import numpy as np
from pydicom.datadict import tag_for_keyword
from pydicom.dataset import Dataset
from pydicom.uid import EnhancedPETImageStorage

from neurobraid import extract, quality
from neurobraid.simulation.pet_dicom import pet_slices

SUV = 1.38168
AFFINE = np.diag([-2.0, -3.0, 4.0, 1.0])


def slices(stored=5000, private=None, count=4, **tags):
    """Tags about the tracer go into its sequence, and None removes one."""
    tracer = {key: tags.pop(key) for key in list(tags) if key.startswith("Radio")}
    pixels = np.full((5, 6), stored, "<i2").tobytes()
    images = list(pet_slices(np.ones((6, 5, count)), AFFINE, **{"RescaleSlope": 1, "PixelData": pixels, **tags}))
    for image in images:
        item = image.RadiopharmaceuticalInformationSequence[0]
        for key, value in tracer.items():
            item.pop(tag_for_keyword(key), None) if value is None else setattr(item, key, value)
        for tag, (vr, value) in (private or {}).items():
            image.add_new(tag, vr, value)
    return images


def save(folder, images, prefix="IM"):
    folder.mkdir(parents=True, exist_ok=True)
    for number, image in zip(np.random.default_rng(0).permutation(len(images)), images, strict=True):
        image.save_as(folder / f"{prefix}{number}", enforce_file_format=True)
    return folder


def item(**values):
    dataset = Dataset()
    dataset.update(values)
    return dataset


def enhanced(frames, unit="Bq/ml", **tags):
    """One multi-frame file from classic slices, with its numbers where the enhanced class keeps them."""
    first = frames[0]
    image = copy.deepcopy(first)
    moved = "ImagePositionPatient ImageOrientationPatient PixelSpacing RescaleSlope RescaleIntercept Units"
    for key in f"{moved} DecayCorrection CorrectedImage AcquisitionTime ActualFrameDuration NumberOfSlices".split():
        delattr(image, key)
    image.SOPClassUID, image.NumberOfFrames = EnhancedPETImageStorage, len(frames)
    image.update({"DecayCorrected": "YES", "DecayCorrectionDateTime": "20240301110000", **tags})
    image.SeriesTime, image.AttenuationCorrected = "103000", "YES"
    image.RadiopharmaceuticalInformationSequence[0].RadionuclideTotalDose = 370
    image.SharedFunctionalGroupsSequence = [
        item(
            PlaneOrientationSequence=[item(ImageOrientationPatient=first.ImageOrientationPatient)],
            PixelMeasuresSequence=[item(PixelSpacing=first.PixelSpacing)],
        )
    ]
    image.PerFrameFunctionalGroupsSequence = [
        item(
            PlanePositionSequence=[item(ImagePositionPatient=frame.ImagePositionPatient)],
            PixelValueTransformationSequence=[item(RescaleSlope=7, RescaleIntercept=0, RescaleType="US")],
            FrameContentSequence=[
                item(
                    FrameAcquisitionDateTime=frame.AcquisitionDate + frame.AcquisitionTime,
                    FrameAcquisitionDuration=float(frame.ActualFrameDuration),
                )
            ],
            RealWorldValueMappingSequence=[
                item(
                    RealWorldValueSlope=float(frame.RescaleSlope),
                    RealWorldValueIntercept=0.0,
                    MeasurementUnitsCodeSequence=[item(CodeValue=unit)],
                )
            ],
        )
        for frame in frames
    ]
    image.PixelData = b"".join(frame.PixelData for frame in frames)
    return image


def read(source, **settings):
    """The (X, Y, Z) image, and what was recorded."""
    with quality.recording() as record:
        return extract("pet", source, **settings)[0].numpy(), record


SIDECAR = {
    "Units": "Bq/mL",
    "TracerRadionuclide": "F18",
    "InjectedRadioactivity": 370,
    "InjectedRadioactivityUnits": "MBq",
    "InjectionStart": -3600,
    "FrameTimesStart": [0],
    "FrameDuration": [600],
    "ImageDecayCorrected": True,
    "ImageDecayCorrectionTime": 0,
}


def bids(root, frames=(5000,), name="sub-01/pet/sub-01_pet", weight=70, **changes):
    path = root / f"{name}.nii.gz"
    path.parent.mkdir(parents=True, exist_ok=True)
    nib.save(nib.Nifti1Image(np.ones((4, 4, 4, 1), np.float32) * np.float32(frames), np.eye(4)), path)
    fields = {key: value for key, value in (SIDECAR | changes).items() if value is not None}
    (root / f"{name}.json").write_text(json.dumps(fields))
    (root / "participants.tsv").write_text(f"participant_id\tbody_weight\nsub-00\t50\nsub-01\t{weight}\n")
    return path
