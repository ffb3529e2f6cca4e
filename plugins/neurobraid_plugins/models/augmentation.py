"""The default augmentation of networks that are trained on whole volumes."""

from collections.abc import Callable

import numpy as np
from torch import Tensor

from neurobraid.contracts import Kind, Shape

SHIFT_MM, TURN_DEGREES, SCALE = 3.0, 3.0, 0.03
"""About the error of a registration to the template."""


def small_misregistration(shape: Shape) -> Callable[[Tensor], Tensor] | None:
    """For a volume: a small random affine, half of the time. For other kinds, None.

    It never flips, since left and right differ in disease, and it leaves the intensities, which may be measurements.
    """
    if shape.kind is not Kind.VOLUME:
        return None
    from monai.transforms import RandAffine

    voxel_mm = float(np.linalg.norm(np.array(shape.affine)[:3, 0])) if shape.affine else SHIFT_MM
    return RandAffine(
        prob=0.5,
        rotate_range=(np.deg2rad(TURN_DEGREES),) * 3,
        translate_range=(SHIFT_MM / voxel_mm,) * 3,
        scale_range=(SCALE,) * 3,
        spatial_size=shape.size[1:],
        cache_grid=True,
        padding_mode="border",
    )
