"""The warp between a T1 scan and the template, and the template's brain on the grid on which that is found."""

from functools import cache

import numpy as np
from nibabel.affines import from_matvec
from scipy import ndimage

from neurobraid.errors import InputError
from neurobraid.imaging.affine import AFFINE, FINE, MIDDLE, find_head, refined
from neurobraid.imaging.deformation import FIELD_SPACING, deform
from neurobraid.imaging.sampling import blurred, grid_points, resampled, sample_at
from neurobraid.imaging.template import VOXEL_MM, Template, above_skull_base, template_grid, template_t1, tissues
from neurobraid.imaging.warp import Warp

MARGIN = 4
SHAPE = tuple(side + 2 * MARGIN for side in template_grid(VOXEL_MM)[0])
GRID = template_grid(VOXEL_MM)[1] @ from_matvec(np.eye(3), 3 * [-MARGIN])
"""The template's grid at 2 mm, with a margin for a brain that is not in place yet."""
FIELD_SHAPE = tuple(side // FIELD_SPACING for side in SHAPE)
FIELD_GRID = GRID @ from_matvec(FIELD_SPACING * np.eye(3), 3 * [(FIELD_SPACING - 1) / 2])
"""The grid of every displacement into MNI152NLin6Asym."""
WIDEST_GAP_MM = 8
BRIGHTNESS = (0.0, 0.55, 1.0)
"""Fluid, grey and white matter are given these values, in the scan and the template alike."""


def brightness_of(voxels: np.ndarray, levels: np.ndarray) -> np.ndarray:
    """A bias-free T1 scan with its fluid, grey and white ``levels`` put at ``BRIGHTNESS``. Bone and fat become 0."""
    white = levels[2]
    return np.interp(voxels, [*levels, 1.25 * white, 1.4 * white], [*BRIGHTNESS, 1, 0]).astype(np.float32)


def fit_brain(brightness: np.ndarray, affine: np.ndarray, matrix: np.ndarray) -> np.ndarray:
    """The 4 x 4 matrix from a scan's mm to the template's that fits the brain alone, from one that fits the head.

    Raises:
        InputError: No brain is found.
    """
    for level in (MIDDLE, FINE):  # A better map gives a better mask, and that a better map.
        brain = find_head(_stripped(brightness, matrix @ affine), GRID)
        if brain is None:
            raise InputError("the brain mask failed: no brain was found in the head. Check that this is a T1 scan.")
        matrix = np.linalg.solve(refined(brain, _brain_template(), np.eye(4), AFFINE, level), matrix)
    return matrix


def fit_warp(brightness: np.ndarray, affine: np.ndarray, matrix: np.ndarray) -> Warp:
    """The deformable warp of a scan's brain to the template's, from the ``matrix`` that ``fit_brain`` gives."""
    return Warp(matrix, VOXEL_MM * deform(_template_brightness(), _stripped(brightness, matrix @ affine)), FIELD_GRID)


def judge_warp(brightness: np.ndarray, affine: np.ndarray, warp: Warp) -> tuple[float, float]:
    """Inside the brain: the warped scan's correlation with the template, and the share in which the warp folds."""
    inside = depth_mm()[::2, ::2, ::2] > 0
    points = _points()[::2, ::2, ::2][inside]
    warped = resampled(brightness, affine, warp.to_scan(points), VOXEL_MM)
    correlation = np.corrcoef(warped, _template_brightness()[::2, ::2, ::2][inside])[0, 1]
    return float(correlation), float((warp.volume_ratios(points) <= 0).mean())


def intracranial_ml(image: np.ndarray, affine: np.ndarray, warp: Warp) -> float:
    """The brain's volume with the gap between it and the skull, which is the darkest place on the way out."""
    depth = depth_mm()
    points = _points()[::2, ::2, ::2][depth[::2, ::2, ::2] > 0]
    brain_mm3 = warp.volume_ratios(points).sum() * (2 * VOXEL_MM) ** 3

    vault = (depth == -VOXEL_MM) & above_skull_base(_points()[..., 1], _points()[..., 2])
    outwards = -np.stack([slope[vault] for slope in np.gradient(blurred(depth, 12))], -1)
    outwards = outwards @ np.linalg.inv(warp.matrix[:3, :3]).T
    outwards /= np.linalg.norm(outwards, axis=1, keepdims=True)
    gaps_mm = np.arange(-1, WIDEST_GAP_MM, 0.5)
    rays = warp.to_scan(_points()[vault])[:, None] + gaps_mm[:, None] * outwards[:, None]
    gap_mm = gaps_mm[sample_at(image, affine, rays).argmin(1)].mean() + VOXEL_MM / 2
    area_mm2 = vault.sum() * VOXEL_MM**2 / np.linalg.det(warp.matrix) ** (2 / 3)
    return float(brain_mm3 + gap_mm * area_mm2) / 1000


def on_grid(template_map: np.ndarray) -> np.ndarray:
    """A map on the grid of ``tissues``, on ``GRID``."""
    return sample_at(np.asarray(template_map, np.float32), tissues().affine, _points())


@cache
def depth_mm() -> np.ndarray:
    """On ``GRID``: how far inside the template's brain each voxel is. It is negative outside."""
    brain = on_grid(tissues().brain) > 0.5
    inside, outside = (ndimage.distance_transform_edt(part, VOXEL_MM) for part in (brain, ~brain))
    return (inside - outside).astype(np.float32)


def _stripped(brightness: np.ndarray, affine: np.ndarray) -> np.ndarray:
    """A scan on ``GRID``, with little but its brain. Erosion cuts the thin bridges to the scalp, eyes and neck."""
    head, depth = resampled(brightness, affine, _points(), VOXEL_MM), depth_mm()
    parts, _ = ndimage.label(ndimage.binary_erosion(head > 0.35) & (depth > -6))
    sizes = np.bincount(parts[depth > 10], minlength=parts.max() + 1)
    sizes[0] = 0
    core = (sizes > 0.01 * sizes.max())[parts]
    return head * (ndimage.binary_dilation(core, iterations=3) | (depth > 8))


@cache
def _points() -> np.ndarray:
    return grid_points(SHAPE, GRID).astype(np.float32)


@cache
def _template_brightness() -> np.ndarray:
    maps, image = tissues(), template_t1()
    fluid = ndimage.binary_erosion(maps.brain, iterations=5) & (maps.grey + maps.white < 0.1)
    levels = [np.median(image[part]) for part in (fluid, maps.grey > 0.85, maps.white > 0.9)]
    return on_grid(np.interp(image, levels, BRIGHTNESS))


@cache
def _brain_template() -> Template:
    image, mask = blurred(_template_brightness(), 4), depth_mm() > 0
    return Template(image[::2, ::2, ::2], GRID @ np.diag([2, 2, 2, 1]), mask[::2, ::2, ::2])
