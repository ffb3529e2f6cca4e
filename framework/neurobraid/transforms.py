"""The MONAI transforms that every modality shares. A name that ends in ``d`` is the dictionary version.

Each modality's own, such as those for SUV and CBF, are in its package below ``neurobraid_plugins.modalities``.
"""

from neurobraid.data.connectomes import BuildConnectome, BuildConnectomed
from neurobraid.imaging import (
    AverageRegions,
    AverageRegionsd,
    Parcellate,
    Parcellated,
    Register,
    Registerd,
    ToTemplate,
    ToTemplated,
)
from neurobraid.imaging.reading import ReadVolume, ReadVolumed

__all__ = [
    "AverageRegions",
    "AverageRegionsd",
    "BuildConnectome",
    "BuildConnectomed",
    "Parcellate",
    "Parcellated",
    "ReadVolume",
    "ReadVolumed",
    "Register",
    "Registerd",
    "ToTemplate",
    "ToTemplated",
]
