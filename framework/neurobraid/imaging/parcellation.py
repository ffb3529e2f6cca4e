"""From a volume to its regions' values."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch
from monai.data import MetaTensor
from monai.transforms import Transform
from nibabel.affines import apply_affine
from scipy import ndimage

from neurobraid import limits, quality
from neurobraid.dictionary import dictionary_version
from neurobraid.errors import InputError
from neurobraid.imaging.atlas import Atlas
from neurobraid.imaging.labels import Labels
from neurobraid.imaging.overlay import overlay
from neurobraid.imaging.placement import place_atlas
from neurobraid.imaging.sampling import sample_at
from neurobraid.imaging.volume import voxels_and_affine
from neurobraid.imaging.warp import Warp

MIN_COVERAGE = 0.25


@dataclass(eq=False)
class _OnRegions(Transform):
    atlas: Atlas
    register: bool | None = None
    anatomy: Path | str | None = None
    cache_dir: Path | str | None = None

    def __post_init__(self) -> None:
        self.atlas = Atlas.of(self.atlas)

    def _placed(self, volume: MetaTensor) -> tuple[np.ndarray, np.ndarray, Labels, Warp]:
        """The voxels with NaN for no data, their affine, the regions, and the warp between the two."""
        voxels, affine = voxels_and_affine(volume)
        labels, warp = place_atlas(volume, self.atlas, self.register, self.anatomy, self.cache_dir)
        has_data = np.isfinite(voxels) if volume.meta.get("zeros_are_data") else np.isfinite(voxels) & (voxels != 0)
        probes = warp.to_scan(labels.points[:: 1 + len(labels.points) // 5000])
        coverage = float(sample_at(has_data.view(np.uint8), affine, probes, order=0).mean())
        if coverage < MIN_COVERAGE:
            raise InputError(
                f"the scan has data in only {coverage:.0%} of the atlas. Check that it is a whole-brain scan in the "
                "atlas's space with its voxel size in mm, or set register: true."
            )
        quality.measure("Atlas coverage", 100 * coverage, "%", low=90)
        if quality.wanted() and not volume.meta.get("has_picture"):
            quality.picture(overlay(voxels, affine, labels, warp=warp))
        return np.where(has_data, voxels, np.float32("nan")), affine, labels, warp


class AverageRegions(_OnRegions):
    """From a volume (1, X, Y, Z) to (R,): the mean of the scan's own voxels in each region, or NaN if it has none.

    The atlas is brought to the scan, so no value is interpolated. Voxels that are not finite hold no data. Nor do those
    that are exactly 0, as masks and fields of view leave them, unless ``meta["zeros_are_data"]`` is true. The regions'
    names are in the result's ``meta["names"]``.

    Args:
        atlas: The regions: an ``Atlas``, or its name or path.
        register, anatomy, cache_dir: As for ``Register``.

    Raises:
        InputError: Registration fails, or the scan has data in under a quarter of the atlas.
    """

    def __call__(self, volume: MetaTensor) -> MetaTensor:
        voxels, affine, labels, warp = self._placed(volume)
        grid = labels.on_grid(voxels.shape, affine, warp)
        used = (grid > 0) & ~np.isnan(voxels)
        regions, count = grid[used] - 1, len(labels.ids)
        sums, counts = np.bincount(regions, voxels[used], count), np.bincount(regions, minlength=count)
        means = np.divide(sums, counts, out=np.full(count, np.nan), where=counts > 0)
        return MetaTensor(torch.from_numpy(means).float(), meta={"names": list(labels.names)})


class Parcellate(_OnRegions):
    """From a volume (1, X, Y, Z) to (samples, R): the scan at each region's voxels, padded at the end with NaN.

    The samples are taken at the atlas's voxels, so their number and places do not depend on the scan's voxel size. A
    cubic spline is used, because linear interpolation narrows a distribution. In all else it is as ``AverageRegions``.
    """

    def __call__(self, volume: MetaTensor) -> MetaTensor:
        voxels, affine, labels, warp = self._placed(volume)
        indices = apply_affine(np.linalg.inv(affine), warp.to_scan(labels.points_by_region)).T
        values = _cubic(voxels, indices)
        kept = ~np.isnan(values)
        regions = np.repeat(np.arange(len(labels.ids)), labels.counts)
        counts = np.bincount(regions[kept], minlength=len(labels.ids))
        samples = max(int(counts.max()), 1)
        limits.check(samples * len(counts), limits.VOXELS, "regional samples", "Give an atlas with larger voxels.")
        padded = np.full((len(counts), samples), np.nan, np.float32)
        padded[np.arange(samples) < counts[:, None]] = values[kept]
        return MetaTensor(torch.from_numpy(padded).T, meta={"names": list(labels.names)})


AverageRegionsd = dictionary_version(AverageRegions)
Parcellated = dictionary_version(Parcellate)


def _cubic(voxels: np.ndarray, indices: np.ndarray) -> np.ndarray:
    """A spline's values at indices (3, N), or NaN where the nearest voxel is NaN or outside the array."""
    nearest = ndimage.map_coordinates(voxels, indices + 1e-3, order=0, mode="grid-constant", cval=np.nan)
    seen = ~np.isnan(nearest)
    if np.abs(indices - np.rint(indices)).max() < 1e-3 or not seen.any():
        return nearest
    indices = indices[:, seen]
    low, high = (indices.min(1).astype(int) - 4).clip(0), indices.max(1).astype(int) + 6
    box = voxels[tuple(map(slice, low, high))]
    if np.isnan(box).any():  # Gaps take their nearest value, so that the spline does not ring at a mask's edge.
        box = box[tuple(ndimage.distance_transform_edt(np.isnan(box), return_distances=False, return_indices=True))]
    nearest[seen] = ndimage.map_coordinates(box, indices - low[:, None], order=3, mode="mirror")
    return nearest
