"""What is measured on a brain that ``SegmentT1`` has segmented."""

from dataclasses import dataclass

import numpy as np
import torch
from monai.data import MetaTensor
from monai.transforms import Transform
from nibabel.affines import voxel_sizes

from neurobraid.contracts import dictionary_version
from neurobraid.imaging import Atlas, Labels, as_volume, template_grid
from neurobraid.imaging.atlas_space import is_standard
from neurobraid.imaging.placement import place_atlas, template_warp
from neurobraid.imaging.sampling import blurred, grid_points, resampled, sample_at
from neurobraid.imaging.template import VOXEL_MM, tissues

IMAGE, GREY, WHITE = range(3)
"""The channels of a segmented brain."""


@dataclass(eq=False)
class ToCorrectedImage(Transform):
    """From a segmented brain (3, X, Y, Z) to its image (1, X, Y, Z), with white matter at 1.

    Args:
        fwhm_mm: Of a Gaussian blur. At 0, the image stays in the person's own space, with its warp in ``meta``.
            Otherwise it is warped to ``template_grid(2)`` and blurred there, so that the blur is the same for everyone.
    """

    fwhm_mm: float = 0.0

    def __call__(self, segmented: MetaTensor) -> MetaTensor:
        if self.fwhm_mm:
            return _in_template(segmented, IMAGE, self.fwhm_mm, modulated=False)
        return MetaTensor(segmented.as_tensor()[[IMAGE]], meta=dict(segmented.meta))


@dataclass(eq=False)
class ToGreyDensity(Transform):
    """From a segmented brain (3, X, Y, Z) to a map (1, X, Y, Z) of grey matter on ``template_grid(2)``.

    Args:
        modulated: Multiply by the warp's change of volume, as voxel-based morphometry does. The map then adds up to
            the person's volume of grey matter. Otherwise it is the fraction of each voxel that is grey matter.
        fwhm_mm: Of a Gaussian blur.
    """

    modulated: bool = True
    fwhm_mm: float = 0.0

    def __call__(self, segmented: MetaTensor) -> MetaTensor:
        return _in_template(segmented, GREY, self.fwhm_mm, modulated=self.modulated)


@dataclass(eq=False)
class ToRegionalVolumes(Transform):
    """From a segmented brain (3, X, Y, Z) to (R + 3,) in mL: each region's volume, all grey, all white, and head size.

    A region's volume is that of the grey matter in it. For one that is white matter or fluid in the template, such as
    the brainstem or a ventricle, it is all of its volume. Head size is the volume inside the skull.
    The names are in the result's ``meta["names"]``.

    Args:
        atlas: The regions. Without one, only the last three values are given.
    """

    atlas: Atlas | None = None

    def __post_init__(self) -> None:
        self.atlas = None if self.atlas is None else Atlas.of(self.atlas)

    def __call__(self, segmented: MetaTensor) -> MetaTensor:
        channels, affine = segmented.as_tensor().numpy(), np.asarray(segmented.affine)
        voxel_ml = voxel_sizes(affine).prod() / 1000
        volumes: list[tuple[str, float]] = []
        if self.atlas is not None:
            labels, warp = place_atlas(segmented, self.atlas)
            ranks, count = labels.on_grid(channels.shape[1:], affine, warp).ravel(), len(labels.ids) + 1
            grey, whole = np.bincount(ranks, channels[GREY].ravel(), count), np.bincount(ranks, minlength=count)
            in_template = labels.points
            if not is_standard(labels):
                in_template = template_warp(segmented).from_scan(warp.to_scan(labels.points))
            regional = np.where(_is_grey(labels, in_template), grey[1:], whole[1:]) * voxel_ml
            volumes += zip(labels.names, regional, strict=True)
        volumes += [
            ("all grey matter", channels[GREY].sum(dtype=float) * voxel_ml),
            ("all white matter", channels[WHITE].sum(dtype=float) * voxel_ml),
            ("head size", float(segmented.meta["intracranial_ml"])),
        ]
        names, values = zip(*volumes, strict=True)
        return MetaTensor(torch.tensor(values, dtype=torch.float32), meta={"names": list(names)})


ToCorrectedImaged = dictionary_version(ToCorrectedImage)
ToGreyDensityd = dictionary_version(ToGreyDensity)
ToRegionalVolumesd = dictionary_version(ToRegionalVolumes)


def _in_template(segmented: MetaTensor, channel: int, fwhm_mm: float, *, modulated: bool) -> MetaTensor:
    warp, (shape, grid) = template_warp(segmented), template_grid(VOXEL_MM)
    points, own = grid_points(shape, grid), segmented.as_tensor()[channel].numpy()
    warped = resampled(own, np.asarray(segmented.affine), warp.to_scan(points), VOXEL_MM)
    if modulated:
        warped *= warp.volume_ratios(points).clip(0)
    return as_volume(blurred(warped, fwhm_mm), grid, to_template=np.eye(4), zeros_are_data=True, has_picture=True)


def _is_grey(labels: Labels, in_template: np.ndarray) -> np.ndarray:
    """(R,): whether the template has grey matter in at least 40% of each region."""
    grey = sample_at(tissues().grey, tissues().affine, in_template)
    return np.bincount(labels.regions, grey, len(labels.ids)) >= 0.4 * labels.counts
