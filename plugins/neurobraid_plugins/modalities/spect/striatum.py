"""Geometric regions for dopamine transporter scans, in MNI millimetres. They are our own, and symmetric."""

from functools import cache
from itertools import pairwise

import numpy as np
from nibabel.affines import from_matvec
from scipy import ndimage

from neurobraid.imaging.sampling import sample_at
from neurobraid.imaging.template import VOXEL_MM, tissues

PARTS = ("caudate", "anterior_putamen", "posterior_putamen")
STRIATAL = tuple(f"{part}_{side}" for part in PARTS for side in ("right", "left"))
"""Labels 1 to 6."""
OCCIPITAL = 7
NO_SHIFT = np.zeros(4)
MIDLINE_MM = 4.0
"""No region comes nearer to the midline than this."""

# Each nucleus is a tube through these points: x, y, z and the radius.
CAUDATE = ((11, 15, 2, 6.5), (13, 13, 9, 7.0), (14, 1, 17, 5.0), (16, -12, 21, 3.5))
PUTAMEN = ((22, 12, -3, 5.5), (25, 3, 0, 6.0), (29, -7, 2, 5.0), (30, -16, 2, 3.5))
PUTAMEN_HEIGHT = 1.9
"""The putamen is this many times as tall as it is wide."""


@cache
def head() -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    """Masks of the template's brain, of all that lies up to 14 mm outside it, and of the striata; and their affine."""
    points, affine = grid((-96, -131, -91), (96, 99, 107), VOXEL_MM)
    brain = sample_at(tissues().brain.astype(np.uint8), tissues().affine, points, order=0) > 0
    scalp = ~brain & (ndimage.distance_transform_edt(~brain, VOXEL_MM) <= 14)
    return brain, scalp, np.isin(regions(points), range(1, OCCIPITAL)), affine


def grid(low: tuple[int, ...], high: tuple[int, ...], step_mm: float) -> tuple[np.ndarray, np.ndarray]:
    """The points (X, Y, Z, 3) of a box, and their affine."""
    axes = (np.arange(start, stop + 1e-6, step_mm) for start, stop in zip(low, high, strict=True))
    return np.stack(np.meshgrid(*axes, indexing="ij"), -1), from_matvec(step_mm * np.eye(3), low)


def shifted(points: np.ndarray, shift: np.ndarray) -> np.ndarray:
    """Template points (..., 3) as they lie in a head whose striata have moved.

    ``shift`` is (4,): the mm by which both moved along x, y and z, and by which each moved away from the midline, as
    large ventricles make them. Neither striatum changes its shape.
    """
    outwards = np.clip(points[..., :1] / MIDLINE_MM, -1, 1) * [1, 0, 0]
    return points + shift[:3] + shift[3] * outwards


def regions(points: np.ndarray, shift: np.ndarray = NO_SHIFT) -> np.ndarray:
    """The label at each of (..., 3) RAS points, or 0. ``shift`` is as for ``shifted``, and moves the striatal regions.

    The putamen is divided at the anterior commissure, y = 0.
    """
    x, y, z = np.moveaxis(points, -1, 0)
    labels = np.zeros(x.shape, np.uint8)
    labels[(y <= -72) & (z >= -2) & (z <= 22) & ((x / 48) ** 2 + ((y + 50) / 45) ** 2 <= 1)] = OCCIPITAL
    x, y, z = np.moveaxis(points - shift[:3], -1, 0)
    lateral = abs(x) - shift[3]
    near = (lateral < 40) & (abs(y) < 26) & (abs(z - 5) < 24)
    mirrored = np.column_stack([lateral[near], y[near], z[near]])
    inside = _in_tube(mirrored, CAUDATE, 1.0), _in_tube(mirrored, PUTAMEN, PUTAMEN_HEIGHT)
    right = np.select(inside, [1, np.where(y[near] >= 0, 3, 5)])
    labels[near] = np.where((right > 0) & (x[near] < 0), right + 1, right)
    return labels


def _in_tube(points: np.ndarray, path: tuple[tuple[float, ...], ...], height: float) -> np.ndarray:
    squeeze = np.array([1, 1, 1 / height, 1])
    points, inside = points * squeeze[:3], np.zeros(len(points), bool)
    for start, end in pairwise(np.array(path) * squeeze):
        along = end[:3] - start[:3]
        share = ((points - start[:3]) @ along / (along @ along)).clip(0, 1)
        nearest = start + share[:, None] * (end - start)
        inside |= np.linalg.norm(points - nearest[:, :3], axis=1) <= nearest[:, 3]
    return inside
