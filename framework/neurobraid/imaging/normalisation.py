"""A volume on the template's grid, for models that see voxels."""

from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path

import numpy as np
import torch
from monai.data import MetaTensor
from monai.transforms import Transform
from scipy import ndimage

from neurobraid import quality
from neurobraid.dictionary import dictionary_version
from neurobraid.errors import InputError
from neurobraid.imaging.overlay import overlay, template_outline
from neurobraid.imaging.parcellation import MIN_COVERAGE
from neurobraid.imaging.placement import template_warp
from neurobraid.imaging.sampling import grid_points, resampled, sample_at
from neurobraid.imaging.template import template_grid, tissues
from neurobraid.imaging.volume import voxels_and_affine


@dataclass(eq=False)
class ToTemplate(Transform):
    """From a volume (1, X, Y, Z) to one on ``template_grid(voxel_mm)``, in MNI152NLin6Asym.

    Values keep their unit. They are 0 where the scan has no data, and from 4 mm beyond the brain, so no face is kept.

    Args:
        voxel_mm: From 1 to 20. A scan with smaller voxels is averaged down to it.
        register, anatomy, cache_dir: As for ``Register``.

    Raises:
        InputError: Registration fails, or the scan has data in under a quarter of the brain.
    """

    voxel_mm: float
    register: bool | None = None
    anatomy: Path | str | None = None
    cache_dir: Path | str | None = None

    def __call__(self, volume: MetaTensor) -> MetaTensor:
        voxels, affine = voxels_and_affine(volume)
        warp = template_warp(volume, self.register, self.anatomy, self.cache_dir)
        shape, grid = template_grid(self.voxel_mm)
        kept, brain_points = _brain_on_grid(self.voxel_mm)
        points = warp.to_scan(brain_points)
        in_view = float(sample_at(np.ones(voxels.shape, np.uint8), affine, points, order=0).mean())
        values = resampled(np.nan_to_num(voxels, posinf=0, neginf=0), affine, points, self.voxel_mm)
        if in_view < MIN_COVERAGE or not values.any():
            raise InputError(
                "the scan has data in little or none of the template's brain. Check that it is a whole-brain scan in "
                "MNI space with its voxel size in mm, or set register: true."
            )
        quality.measure("Template in the field of view", 100 * in_view, "%", low=85)
        if quality.wanted() and not volume.meta.get("has_picture"):
            quality.picture(overlay(voxels, affine, template_outline(), warp=warp))
        result = np.zeros(shape, np.float32)
        result[kept] = values
        return MetaTensor(torch.from_numpy(result)[None], affine=torch.from_numpy(grid))


ToTemplated = dictionary_version(ToTemplate)


@lru_cache(maxsize=4)
def _brain_on_grid(voxel_mm: float) -> tuple[np.ndarray, np.ndarray]:
    """Which voxels of the grid are kept, and their positions (N, 3)."""
    maps, points = tissues(), grid_points(*template_grid(voxel_mm))
    near = ndimage.binary_dilation(maps.brain, iterations=2)
    kept = sample_at(near.view(np.uint8), maps.affine, points, order=0) > 0
    return kept, points[kept]
