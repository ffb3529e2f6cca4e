"""What a scan is registered to. The anatomy is the ICBM 2009a template that comes with nilearn."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cache, cached_property
from itertools import pairwise
from typing import Any

import numpy as np
from nibabel.affines import apply_affine, from_matvec, voxel_sizes
from scipy import ndimage

from neurobraid.errors import InputError
from neurobraid.imaging.sampling import blurred as blurred
from neurobraid.imaging.sampling import grid_points, resampled

VOXEL_MM = 2.0
RIM_MM = 14
"""How far beyond the brain a fit looks. It takes in the scalp, and leaves out the face and neck."""
SHELLS_MM = (0, 6, 12, 18)
RESOLUTION_MM = 7
"""The blur of the tissue maps, which is about that of a PET scan after smoothing."""
BOX_MM = np.array([160, 192, 160])
BOX_CENTRE = np.array([0, -18, 8])
"""The box of ``template_grid`` holds the brain with a few mm to spare."""
TO_ICBM2009 = np.array([[1.022, 0, 0, -0.5], [0, 1.011, 0, 0.5], [0, 0, 1.022, -0.85], [0, 0, 0, 1]])
"""From MNI152NLin6Asym, whose brain is a little smaller. It is the least-squares fit of the Schaefer atlas's cortex in
that space to the 2009a grey matter."""


@dataclass(frozen=True, eq=False)
class Template:
    """The target of ``register``. A scan is explained as a weighted sum of these images, with weights from 0 up.

    Args:
        image: (X, Y, Z), with about the contrast and blur of the scans that are registered to it.
        affine: From its indices to RAS mm.
        mask: The brain, on the image's grid.
        min_correlation: A fit that correlates less with the weighted sum inside the mask is refused.
        white: White matter, blurred like the image, for scans in which its level varies.
        maps: Further parts whose level varies, such as the scalp.
        rim_mm: How far beyond the mask the fit looks. It may be an array on the image's grid.
    """

    image: np.ndarray
    affine: np.ndarray
    mask: np.ndarray
    min_correlation: float = 0.4
    white: np.ndarray | None = None
    maps: Sequence[np.ndarray] = ()
    rim_mm: float | np.ndarray = RIM_MM
    _samples: dict = field(default_factory=dict, init=False, repr=False)

    @cached_property
    def surroundings(self) -> np.ndarray:
        """The mask and its rim."""
        return ndimage.distance_transform_edt(self.mask == 0, voxel_sizes(self.affine)) <= self.rim_mm

    @cached_property
    def probes(self) -> tuple[np.ndarray, np.ndarray]:
        """The voxel indices (N, 3) and RAS positions (N, 3) of an even sample of the brain."""
        indices = 2 * np.argwhere(self.mask[::2, ::2, ::2])
        return indices, apply_affine(self.affine, indices)

    def samples(self, step_mm: float, fwhm_mm: float) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """A lattice over the surroundings: its positions (N, 3), the regressors there (N, K), and which are brain.

        The regressors are ``image``, ``white`` and ``maps``, each blurred by ``fwhm_mm``, and then a constant.
        """
        if (step_mm, fwhm_mm) not in self._samples:
            sizes = voxel_sizes(self.affine)
            steps = np.rint(step_mm / sizes).clip(1).astype(int)
            indices = np.argwhere(self.surroundings[:: steps[0], :: steps[1], :: steps[2]])
            indices = (
                steps * indices[indices.sum(1) % 2 == 0]
            )  # A chessboard's black squares: as even, at half the cost.
            at = tuple(indices.T)
            images = [image for image in (self.image, self.white, *self.maps) if image is not None]
            columns = [blurred(np.asarray(image, np.float32), fwhm_mm, sizes)[at] for image in images]
            regressors = np.column_stack([*columns, np.ones(len(indices))])
            self._samples[step_mm, fwhm_mm] = apply_affine(self.affine, indices), regressors, self.mask[at] > 0
        return self._samples[step_mm, fwhm_mm]


@dataclass(frozen=True, eq=False)
class _Tissues:
    """Tissue fractions from 0 to 1, on an RAS grid of about 2 mm that is scaled to MNI152NLin6Asym."""

    grey: np.ndarray
    white: np.ndarray
    brain: np.ndarray
    """Boolean, and without holes: the ventricles are inside."""
    affine: np.ndarray

    @cached_property
    def axes(self) -> list[np.ndarray]:
        """The x, y and z of the voxels in mm, as arrays that broadcast to the grid."""
        indices = np.ogrid[tuple(map(slice, self.grey.shape))]
        return [self.affine[axis, axis] * index + self.affine[axis, 3] for axis, index in enumerate(indices)]

    @property
    def cerebellum(self) -> np.ndarray:
        """The brain behind the brainstem and under a tent that stands for the tentorium."""
        x, y, z = self.axes
        tent = -6 - 0.45 * abs(x).clip(0, 50) - 0.3 * (-58 - y).clip(0)
        return self.brain & (y < np.where(abs(x) < 16, -46, -36)) & (z < tent)

    @property
    def pons(self) -> np.ndarray:
        """An ellipsoid well inside it."""
        x, y, z = self.axes
        return (x / 11) ** 2 + ((y + 27) / 8) ** 2 + ((z + 34) / 9) ** 2 < 1

    @property
    def hindbrain(self) -> np.ndarray:
        x, y, z = self.axes
        return self.cerebellum | (self.brain & (abs(x) < 18) & (y < -10) & (z < -20))


@cache
def tissues() -> _Tissues:
    """The template's grey matter, white matter and brain."""
    from nilearn import datasets

    grey, affine = _halved(datasets.load_mni152_gm_template(resolution=1))
    white, _ = _halved(datasets.load_mni152_wm_template(resolution=1))
    return _Tissues(grey, white, ndimage.binary_fill_holes(blurred(grey + white, 6) > 0.3), affine)


@cache
def template_t1() -> np.ndarray:
    """The template's skull-stripped T1 image on the grid of ``tissues``, from 0 to 1."""
    from nilearn import datasets

    return _halved(datasets.load_mni152_template(resolution=1))[0]


def _halved(image: Any) -> tuple[np.ndarray, np.ndarray]:
    """One of nilearn's 1 mm images at 2 mm, with its affine into MNI152NLin6Asym."""
    voxels: np.ndarray = np.asarray(image.dataobj, np.float32)
    for axis in range(3):
        rows = np.moveaxis(voxels, axis, 0)
        voxels = np.moveaxis((rows[:-2:2] + 2 * rows[1:-1:2] + rows[2::2]) / 4, 0, axis)
    halving = from_matvec(2 * np.eye(3), np.ones(3))
    return np.ascontiguousarray(voxels), np.linalg.inv(TO_ICBM2009) @ image.affine @ halving


def above_skull_base(y: np.ndarray, z: np.ndarray) -> np.ndarray:
    """Whether places in MNI mm lie above a plane from the brow to the back of the head."""
    return z > 0.25 * y - 10


def tissue_template(grey: np.ndarray, white: np.ndarray, brain: np.ndarray) -> Template:
    """A template for a scan of any contrast, from one head's tissue fractions and brain on the grid of ``tissues``.

    Its images are cerebral grey matter, deep and superficial white matter, cerebellar grey matter, fluid, and three
    shells round the brain. Under the skull base it ends close to the brain, because necks differ.
    """
    maps = tissues()
    outside_mm = ndimage.distance_transform_edt(~brain, VOXEL_MM)
    shells = [(inner < outside_mm) & (outside_mm <= outer) for inner, outer in pairwise(SHELLS_MM)]
    deep = blurred(white, 12) ** 2
    fluid = brain * (1 - grey - white).clip(0)
    parts = [grey * ~maps.cerebellum, white * deep, white * (1 - deep), grey * maps.cerebellum, fluid, *shells]
    images = [blurred(part.astype(np.float32), RESOLUTION_MM)[::2, ::2, ::2] for part in parts]
    _, y, z = (axis[::2, ::2, ::2] for axis in maps.axes)
    rim_mm = np.where(above_skull_base(y, z), RIM_MM, 8)
    affine = maps.affine @ np.diag([2, 2, 2, 1])
    return Template(images[0], affine, brain[::2, ::2, ::2], white=images[1], maps=images[2:], rim_mm=rim_mm)


@cache
def standard_template() -> Template:
    """The template in MNI152NLin6Asym to which scans of any tracer are registered."""
    maps = tissues()
    return tissue_template(maps.grey, maps.white, maps.brain)


def template_grid(voxel_mm: float) -> tuple[tuple[int, int, int], np.ndarray]:
    """The shape and RAS affine of the grid in MNI152NLin6Asym on which volumes are compared.

    Raises:
        InputError: The voxel size is not from 1 to 20 mm.

    >>> template_grid(4)[0]
    (40, 48, 40)
    """
    if not 1 <= voxel_mm <= 20:
        raise InputError(f'"voxel_mm" is {voxel_mm}, but it should be from 1 to 20.')
    counts = np.ceil(BOX_MM / voxel_mm).astype(int)
    x, y, z = counts.tolist()
    return (x, y, z), from_matvec(float(voxel_mm) * np.eye(3), BOX_CENTRE - voxel_mm * (counts - 1) / 2)


def template_background(voxel_mm: float) -> np.ndarray:
    """(X, Y, Z) from 0 to 1 on ``template_grid(voxel_mm)``: an average brain to draw maps over. It has no face."""
    return resampled(template_t1(), tissues().affine, grid_points(*template_grid(voxel_mm)), voxel_mm)
