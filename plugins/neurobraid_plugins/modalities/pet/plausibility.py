"""Signs that a file is not the brain PET that it was given as. None of them can prove it, so each is a warning."""

import re

import numpy as np
from nibabel.affines import voxel_sizes

from neurobraid import quality
from neurobraid.imaging import bids
from neurobraid_plugins.modalities.pet.sidecar import Sidecar

ASL_FIELDS = ("ArterialSpinLabelingType", "PostLabelingDelay", "LabelingDuration", "M0Type")
FLOW_WORDS = {"cbf", "rcbf", "qcbf", "asl", "pcasl", "pasl", "perfusion"}
OTHER_SUFFIXES = {"t1w", "t2w", "flair", "bold", "dwi", "m0scan", "spect", "ct", "mask", "dseg", "probseg"}
FLOW_LEVELS = (35, 150)
"""The 90th percentile of a map of blood flow in mL/100 g/min. No brain has such an SUV."""
FINEST_MM = 0.6
NARROWEST_HEAD_MM = 120


def other_kind(sidecar: Sidecar) -> str | None:
    """What else an image is by its fields or its name, and how that shows, as a clause."""
    for name in ASL_FIELDS:
        if name in sidecar.fields:
            return f'arterial spin labelling or its CBF map: the sidecar has "{name}"'
    if re.match(r"ml/\(?(100g|min/100g)", sidecar.text("Units").replace(" ", "")):
        return 'a map of blood flow (CBF): its "Units" are mL/100 g/min'
    words = re.split(r"[\W_]+", bids.stem(sidecar.path).lower())
    if "pet" in words or "TracerName" in sidecar.fields:
        return None
    if flow := FLOW_WORDS.intersection(words):
        return f'a map of blood flow (CBF): its name has "{min(flow)}"'
    if words[-1] in OTHER_SUFFIXES and "sub" in words and not sidecar.fields:
        return f'another kind of image: its name ends in "{words[-1]}"'
    return None


def check_level(voxels: np.ndarray, scale: str, *, scale_matters: bool) -> None:
    """Hold an (X, Y, Z) image's bright values against what ``Uptake.scale`` says that they are."""
    sample = voxels[::2, ::2]
    sample = sample[np.isfinite(sample)]
    if not sample.size:
        return
    level = float(np.percentile(sample[sample >= min(sample.mean(), sample.max())], 90))
    if scale == "suv":
        quality.measure("Typical high SUV (90th percentile)", level, low=0.3, high=30)
    elif scale == "ratio":
        quality.measure("Typical high SUVR (90th percentile)", level, low=0.3, high=15)
    elif scale == "unknown" and FLOW_LEVELS[0] < level < FLOW_LEVELS[1]:
        quality.warn(
            f"Values reach {level:.0f}, which is no SUV, but is usual for blood flow (CBF). Check that this is PET. "
            'If it is, give its "Units" in a sidecar.'
        )
    elif level >= FLOW_LEVELS[1] and scale_matters:
        quality.warn(f"Values reach {level:,.0f}, so this is no SUV. Give its PET-BIDS sidecar, or use SUVR.")


def check_size(shape: tuple[int, ...], affine: np.ndarray) -> None:
    """Warn of a grid that is a tenth of a head's size."""
    sizes = voxel_sizes(affine)
    if sizes.max() < FINEST_MM and (sizes * shape).min() < NARROWEST_HEAD_MM / 2:
        quality.warn(
            f"The voxels are {sizes.max():.2g} mm and the image is {(sizes * shape).max():.0f} mm wide, which is too "
            "small for a head. The header's sizes may be in cm: correct them."
        )


def check_ends(voxels: np.ndarray, affine: np.ndarray) -> None:
    """Warn where an end slice of a head cuts the brain. It is for a series that does not say how many it has."""
    areas = (voxels > 0.4 * np.percentile(voxels[::2, ::2], 99.5)).sum((0, 1))
    plane = voxels.shape[0] * voxels.shape[1]
    is_head = (voxel_sizes(affine) * voxels.shape)[:2].min() >= NARROWEST_HEAD_MM and areas.max() < 0.8 * plane
    if is_head and max(areas[0], areas[-1]) > 0.3 * areas.max() > areas.min():
        quality.warn(
            "An end slice cuts through the brain, and there is no NumberOfSlices (0054,0081) to say whether slices "
            "are missing. Check that the whole series was copied."
        )
