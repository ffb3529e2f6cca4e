"""A volume's values at positions in space."""

import numpy as np
from nibabel.affines import apply_affine, voxel_sizes
from scipy import ndimage

FWHM_PER_SIGMA = 2.3548


def sample_at(
    voxels: np.ndarray, affine: np.ndarray, points: np.ndarray, *, order: int = 1, outside: float = 0.0
) -> np.ndarray:
    """The values of an (X, Y, Z) array at ``points`` (..., 3), in the mm that ``affine`` leads to.

    Order 0 takes the nearest voxel, and 1 is linear. A point beyond the array gets ``outside``.

    >>> sample_at(np.arange(8.0).reshape(2, 2, 2), np.eye(4), np.array([[0.5, 0, 0]]))
    array([2.])
    """
    indices = np.moveaxis(apply_affine(np.linalg.inv(affine), points), -1, 0)
    return ndimage.map_coordinates(voxels, indices, order=order, mode="grid-constant", cval=outside)


def grid_points(shape: tuple[int, ...], affine: np.ndarray) -> np.ndarray:
    """(X, Y, Z, 3): the position of each voxel of a grid."""
    return apply_affine(affine, np.moveaxis(np.indices(shape, np.float32), 0, -1))


def blurred(voxels: np.ndarray, fwhm_mm: float | np.ndarray, voxel_mm: float | np.ndarray = 2.0) -> np.ndarray:
    """An array of floats after a Gaussian blur. Either size may be given for each axis."""
    return ndimage.gaussian_filter(voxels, fwhm_mm / FWHM_PER_SIGMA / voxel_mm, truncate=3)


def resampled(voxels: np.ndarray, affine: np.ndarray, points: np.ndarray, spacing_mm: float) -> np.ndarray:
    """As ``sample_at``, for points that are ``spacing_mm`` apart. Finer detail is averaged, and not aliased."""
    sizes = voxel_sizes(affine)
    missing_blur_mm = np.sqrt((spacing_mm**2 - sizes**2).clip(0))
    return sample_at(blurred(voxels, missing_blur_mm, sizes), affine, points)


def block_means(voxels: np.ndarray, affine: np.ndarray, voxel_mm: float) -> tuple[np.ndarray, np.ndarray]:
    """A volume and its affine, with whole blocks of voxels averaged so that they come near to ``voxel_mm``."""
    for axis, factor in enumerate(np.rint(voxel_mm / voxel_sizes(affine)).astype(int).tolist()):
        if 1 < factor <= voxels.shape[axis]:
            rows = np.moveaxis(voxels, axis, 0)
            kept = len(rows) // factor * factor
            total = sum(rows[start:kept:factor] for start in range(factor))
            voxels = np.moveaxis(total / factor, 0, axis)
            block = np.eye(4)
            block[axis, axis], block[axis, 3] = factor, (factor - 1) / 2
            affine = affine @ block
    return voxels, affine
