"""Reading, registering and parcellating scans: the parts that modalities share.

Each transform has a dictionary version for MONAI's data sets, whose name ends in ``d``.
"""

from neurobraid.imaging.atlas import Atlas
from neurobraid.imaging.labels import Labels
from neurobraid.imaging.normalisation import ToTemplate, ToTemplated
from neurobraid.imaging.parcellation import AverageRegions, AverageRegionsd, Parcellate, Parcellated
from neurobraid.imaging.placement import Register, Registerd
from neurobraid.imaging.reading import ReadVolume, ReadVolumed, open_nifti, open_volume
from neurobraid.imaging.registration import register
from neurobraid.imaging.template import Template, template_background, template_grid
from neurobraid.imaging.volume import as_volume
from neurobraid.imaging.warp import Warp

__all__ = [
    "Atlas",
    "AverageRegions",
    "AverageRegionsd",
    "Labels",
    "Parcellate",
    "Parcellated",
    "ReadVolume",
    "ReadVolumed",
    "Register",
    "Registerd",
    "Template",
    "ToTemplate",
    "ToTemplated",
    "Warp",
    "as_volume",
    "open_nifti",
    "open_volume",
    "register",
    "template_background",
    "template_grid",
]
