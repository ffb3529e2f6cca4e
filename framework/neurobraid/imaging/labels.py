"""A label image with its regions' names."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import product
from pathlib import Path
from typing import Any

import nibabel as nib
import numpy as np
from nibabel.affines import apply_affine, from_matvec
from scipy import ndimage

from neurobraid import limits
from neurobraid.errors import InputError, located
from neurobraid.files import atomic
from neurobraid.imaging import bids
from neurobraid.imaging.reading import open_volume, read_frames, read_single
from neurobraid.imaging.region_names import TABLES, read_names
from neurobraid.imaging.sampling import grid_points, sample_at
from neurobraid.imaging.spaces import declared_space
from neurobraid.imaging.warp import Warp

TIE_BREAK = 1e-3
"""In voxels. A point midway between two labels goes the same way whatever the rounding of its affine."""
LEAST_PROBABILITY = 0.25
"""In a probabilistic atlas, a voxel goes to its likeliest region if that is at least this likely."""


@dataclass(frozen=True, eq=False)
class Labels:
    """An atlas's R regions on a grid.

    Args:
        array: (X, Y, Z): the file's own label values, with 0 for background.
        affine: From its indices to RAS mm.
        ids: The R label values, rising. One that has a name but no voxel keeps its place.
        names: Of the R regions.
        space: The space that the atlas declares, if any.

    >>> Labels(np.array([[[0, 7, 7, 30]]]), np.eye(4), (7, 30), ("near", "far")).centroids[:, 2]
    array([1.5, 3. ])
    """

    array: np.ndarray
    affine: np.ndarray
    ids: tuple[int, ...]
    names: tuple[str, ...]
    space: str | None = None

    @cached_property
    def ranks(self) -> np.ndarray:
        """As ``array``, but with the regions numbered 1 to R."""
        return np.searchsorted([0, *self.ids], self.array).astype(np.int16)

    @cached_property
    def points(self) -> np.ndarray:
        """(N, 3): the RAS position in mm of each labelled voxel."""
        return apply_affine(self.affine, np.argwhere(self.array))

    @cached_property
    def regions(self) -> np.ndarray:
        """(N,): the region of each of ``points``, from 0 to R - 1."""
        return self.ranks[self.ranks > 0] - 1

    @cached_property
    def counts(self) -> np.ndarray:
        """(R,): the voxels in each region."""
        return np.bincount(self.regions, minlength=len(self.ids))

    @cached_property
    def points_by_region(self) -> np.ndarray:
        """As ``points``, but with all of the first region's before the second's, and so on."""
        return self.points[np.argsort(self.regions, kind="stable")]

    @cached_property
    def centroids(self) -> np.ndarray:
        """(R, 3) in RAS mm. A region with no voxel is put at the origin."""
        sums = np.stack([np.bincount(self.regions, axis, len(self.ids)) for axis in self.points.T], axis=1)
        return sums / self.counts.clip(1)[:, None]

    @cached_property
    def _bounds(self) -> np.ndarray:
        """(N, 3): a lattice in mm through the box that holds the regions, with two voxels to spare."""
        indices = np.argwhere(self.array) if self.array.any() else np.zeros((1, 3))
        sides = np.linspace(indices.min(0) - 2, indices.max(0) + 2, 21).T
        return apply_affine(self.affine, np.stack(np.meshgrid(*sides), -1).reshape(-1, 3))

    def has_grid(self, shape: Sequence[int], affine: np.ndarray) -> bool:
        """Whether a grid has the same voxels as the labels, in whatever order each stores its axes."""
        theirs, own = apply_affine(affine, _corners(shape)), apply_affine(self.affine, _corners(self.array.shape))
        apart = np.linalg.norm(theirs[:, None] - own, axis=2).min(0)
        return sorted(shape) == sorted(self.array.shape) and bool(apart.max() < 0.01)

    def on_grid(self, shape: tuple[int, ...], affine: np.ndarray, warp: Warp | None = None) -> np.ndarray:
        """The nearest region, 1 to R or 0 for none, at each voxel of a grid.

        ``affine`` leads from the grid's indices to mm, and ``warp`` from there into the labels' space, if that differs.
        """
        warp, grid = warp or Warp(), np.zeros(shape[:3], np.int16)
        to_labels = np.linalg.solve(self.affine, warp.matrix @ np.asarray(affine, float))
        reach = apply_affine(np.linalg.inv(affine), warp.to_scan(self._bounds))
        low, high = (np.clip(ends, 0, shape[:3]).astype(int) for ends in (reach.min(0), reach.max(0) + 1))
        box = grid[tuple(map(slice, low, high))]
        if box.size and warp.displacement is None:
            offset = apply_affine(to_labels, low) + TIE_BREAK
            box[:] = ndimage.affine_transform(
                self.ranks, to_labels[:3, :3], offset, box.shape, order=0, mode="grid-constant"
            )
        elif box.size:
            for start in range(0, len(box), 16):  # In slabs, so that a 1 mm scan needs little memory.
                slab = box[start : start + 16]
                points = grid_points(slab.shape, affine @ from_matvec(np.eye(3), np.add(low, [start, 0, 0])))
                slab[:] = sample_at(self.ranks, self.affine, warp.from_scan(points), order=0)
        return grid

    def write(self, path: Path) -> None:
        """Write a ``.nii.gz`` image, and the names beside it."""
        import pandas as pd

        from neurobraid.tables import write_csv

        with atomic(path) as draft:
            nib.save(nib.Nifti1Image(self.array, self.affine), draft)
        write_csv(pd.DataFrame({"index": self.ids, "name": self.names}), path.with_name(f"{bids.stem(path)}.csv"))


def _corners(shape: Sequence[int]) -> np.ndarray:
    return np.array(list(product(*((0, size - 1) for size in shape))))


def joined(parts: Sequence[Labels], space: str | None) -> Labels:
    """Several atlases of one space as one, on the first one's grid, which is enlarged to hold them all.

    The regions keep their order, and a voxel that several claim goes to the first. A repeated name gets its atlas's
    place in the list after it.
    """
    first = parts[0]
    limits.check(sum(len(part.ids) for part in parts), limits.REGIONS, "regions", "List fewer atlases.")
    reach = np.vstack([apply_affine(np.linalg.inv(first.affine), part.points) for part in parts])
    low = np.minimum(np.rint(reach.min(0)), 0)
    shape = tuple((np.maximum(np.rint(reach.max(0)) + 1, first.array.shape) - low).astype(int).tolist())
    limits.check(math.prod(shape), limits.VOXELS, "voxels in the joined atlas", "Check that all are in one space.")
    affine, array = first.affine @ from_matvec(np.eye(3), low), np.zeros(shape, np.int32)
    names: list[str] = []
    for place, part in enumerate(parts, 1):
        ranks = part.on_grid(shape, affine)
        free = (array == 0) & (ranks > 0)
        array[free] = ranks[free] + len(names)
        names += [f"{name} ({place})" if name in names else name for name in part.names]
    return Labels(array, affine, tuple(range(1, len(names) + 1)), tuple(names), space)


def read_labels(path: Path, names_path: Path | None) -> Labels:
    """Read a 3-D label image, or a 4-D probabilistic atlas with a volume for each region.

    Raises:
        InputError: The image holds neither, or ``names_path`` does not name all of its labels.
    """
    image = open_volume(path)
    volumes = math.prod(image.shape[3:])
    limits.check(volumes, limits.REGIONS, "volumes", "Give a label image, or one volume for each region.")
    array = _whole_numbers(read_single(image)) if volumes == 1 else _likeliest(image)
    ids = set(np.unique(array).tolist()) - {0}
    if not ids:
        raise InputError("every voxel is 0. Give a label image with at least one region.")
    names: dict[int, str] = {}
    if names_path is not None:
        with located(names_path.name):
            names = read_names(names_path, ids, volumes=volumes)
        if names_path.suffix in TABLES:  # A look-up table, in contrast, lists far more labels than one image holds.
            ids |= set(names) - {0}
    limits.check(len(ids), limits.REGIONS, "regions", "Give a label image with fewer.")
    order = tuple(sorted(ids))
    affine = image.affine.astype(np.float32).astype(float)
    return Labels(array, affine, order, tuple(names.get(i) or f"region {i}" for i in order), declared_space(path))


def _whole_numbers(voxels: np.ndarray) -> np.ndarray:
    voxels = np.nan_to_num(voxels.astype(np.float64))
    rounded = np.rint(voxels)
    if rounded.min() < 0 or rounded.max() >= 2**31 or np.abs(voxels - rounded).max() > 0.01:
        raise InputError(
            "the values are not whole numbers from 0 up. Give a label image, or a 4-D image with one probability map "
            "for each region."
        )
    return rounded.astype(np.int32)


def _likeliest(image: Any) -> np.ndarray:
    """Each voxel's likeliest volume, counted from 1. Certainty may be stored as 1, 100 or 255."""
    array, highest, lowest = np.zeros(image.shape[:3], np.int32), np.zeros(image.shape[:3], np.float32), 0.0
    for label, stored in enumerate(read_frames(image), 1):
        probabilities = np.nan_to_num(stored)
        array[probabilities > highest] = label
        highest, lowest = np.maximum(highest, probabilities), min(lowest, float(probabilities.min()))
    top = float(highest.max())
    certainty = next((full for full in (1, 100, 255) if full / 4 < top <= full * 1.01), None)
    if certainty is None or lowest < -0.1 * top:
        raise InputError(
            f"the volumes run from {lowest:.3g} to {top:.3g}, so they are neither probabilities nor percentages. "
            "Give a label image."
        )
    return np.where(highest >= LEAST_PROBABILITY * certainty, array, np.int32(0))
