"""PET, from a scanner's DICOM export, PET-BIDS, ECAT or a pipeline's image."""

from neurobraid_plugins.modalities.pet.modality import Pet
from neurobraid_plugins.modalities.pet.transforms import (
    AverageFrames,
    AverageFramesd,
    ReadPet,
    ReadPetd,
    ToSuv,
    ToSuvd,
    ToSuvr,
    ToSuvrd,
)

__all__ = ["AverageFrames", "AverageFramesd", "Pet", "ReadPet", "ReadPetd", "ToSuv", "ToSuvd", "ToSuvr", "ToSuvrd"]
