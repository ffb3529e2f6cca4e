"""Scans simulated from an atlas of the striatum, which the modality's own regions and template know nothing of."""

from functools import cache

import nibabel as nib
import numpy as np
from scipy import ndimage

from neurobraid.simulation.dat import acquire

ATLAS_LABELS = (2, 1, 4, 3, 6, 5)
"""In the order of STRIATAL."""


@cache
def compartments(folder):
    regions, tissue = (nib.load(folder / f"{name}_1mm.nii.gz") for name in ("voi", "tissue"))
    labels, kinds = (np.asarray(image.dataobj).astype(int) for image in (regions, tissue))
    striata = [labels == label for label in ATLAS_LABELS]
    masks = [np.where(np.any(striata, 0), 1, np.float32([0, 1.05, 0.95, 0.2])[kinds]), *striata]
    halved = [np.pad(ndimage.uniform_filter(mask.astype(np.float32), 3)[::2, ::2, ::2], 8) for mask in masks]
    affine = regions.affine @ nib.affines.from_matvec(2 * np.eye(3), [-16] * 3)
    return halved[0], np.stack(halved[1:]), ndimage.distance_transform_edt(halved[0] < 0.1, 2), affine


def scan(folder, ratios, random):
    """With no scalp, or a bright one beyond a cold skull, and salivary glands that may outshine the striata."""
    brain, striata, outside_mm, affine = compartments(folder)
    tracer = brain + np.tensordot(ratios, striata, 1) + random.uniform(0, 0.9) * ((outside_mm > 6) & (outside_mm < 14))
    for x in (-58, 58):
        centre = nib.affines.apply_affine(np.linalg.inv(affine), [x, -15, -72]).astype(int)
        tracer[tuple(slice(index - 5, index + 5) for index in centre)] += random.uniform(0, 4)
    return acquire(tracer.astype(np.float32), affine, random, tilt_degrees=15)
