"""Any single picture: a photograph, a radiograph, an ultrasound frame or one slice."""

from neurobraid_plugins.modalities.image.modality import Picture
from neurobraid_plugins.modalities.image.transforms import FitPicture, FitPictured, ReadPicture, ReadPictured

__all__ = ["FitPicture", "FitPictured", "Picture", "ReadPicture", "ReadPictured"]
