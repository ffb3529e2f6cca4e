"""T1-weighted anatomy. Each transform has a dictionary version for MONAI's data sets, whose name ends in ``d``."""

from neurobraid.imaging.anatomy import ReadT1, ReadT1d, SegmentT1, SegmentT1d
from neurobraid_plugins.modalities.t1.modality import T1
from neurobraid_plugins.modalities.t1.morphometry import (
    ToCorrectedImage,
    ToCorrectedImaged,
    ToGreyDensity,
    ToGreyDensityd,
    ToRegionalVolumes,
    ToRegionalVolumesd,
)

__all__ = [
    "T1",
    "ReadT1",
    "ReadT1d",
    "SegmentT1",
    "SegmentT1d",
    "ToCorrectedImage",
    "ToCorrectedImaged",
    "ToGreyDensity",
    "ToGreyDensityd",
    "ToRegionalVolumes",
    "ToRegionalVolumesd",
]
