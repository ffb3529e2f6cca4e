"""4-D images, read one volume at a time, so that memory does not grow with their length."""

import math
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from scipy import ndimage

from neurobraid.errors import located
from neurobraid.imaging import bids
from neurobraid.imaging.reading import TIME_UNIT_BITS, open_volume, read_frames, read_single

SECONDS = {8: 1.0, 16: 1e-3, 24: 1e-6}
"""By NIfTI's code for the unit of time."""


class Series:
    """An opened file. Each pass over it reads it again. A 3-D file is a series of one volume.

    The arguments and errors are those of ``open_volume``. Iterating gives (X, Y, Z) arrays of ``shape``, which
    ``affine`` places in RAS mm.
    """

    def __init__(self, path: Path, orientation: str | None = None) -> None:
        self.path, self.orientation = path, orientation
        self.image = open_volume(path, orientation)
        self.shape: tuple[int, ...] = tuple(map(int, self.image.shape[:3]))
        self.affine = np.array(self.image.affine, float)

    def __len__(self) -> int:
        return math.prod(self.image.shape[3:])

    def __iter__(self) -> Iterator[np.ndarray]:
        return read_frames(self.image)

    @property
    def step_s(self) -> float | None:
        """The time between volumes, if the header gives it with a unit."""
        code = int(self.image.header["xyzt_units"]) & TIME_UNIT_BITS
        step = float(self.image.header["pixdim"][4]) * SECONDS.get(code, 0)
        return step if 0 < step < math.inf else None

    def combine(self, weights: np.ndarray) -> np.ndarray:
        """Weighted sums of the volumes: (K, T) weights give (K, X, Y, Z)."""
        sums = np.zeros((len(weights), *self.shape[::-1]))
        with np.errstate(invalid="ignore"):
            for volume, column in zip(self, weights.T, strict=True):
                for row in np.flatnonzero(column):
                    sums[row] += column[row] * volume.T
        return sums.transpose(0, 3, 2, 1)

    def shares_grid(self, other: "Series") -> bool:
        """Whether both have the same voxels in the same places."""
        return self.shape == other.shape and np.allclose(self.affine, other.affine, atol=1e-3)

    def resampled(self, voxels: np.ndarray, source: "Series", *, order: int) -> np.ndarray:
        """A volume on the grid of ``source``, brought to this one through world coordinates. Outside it is 0."""
        if self.shares_grid(source):
            return voxels
        matrix = np.linalg.inv(source.affine) @ self.affine
        inside = ndimage.affine_transform(
            np.ones(source.shape, "u1"), matrix, 0, self.shape, order=0, mode="grid-constant"
        )
        return inside * ndimage.affine_transform(voxels, matrix, 0, self.shape, order=order, mode="nearest")

    def brain_mask(self) -> np.ndarray | None:
        """The mask that a BIDS pipeline wrote beside the file, on this grid, or None."""
        file = bids.brain_mask(self.path)
        if file is None:
            return None
        with located(file.name):
            mask = Series(file, self.orientation)
            return self.resampled((read_single(mask.image) > 0.5).astype("u1"), mask, order=0) > 0


class RegionalMeans:
    """The mean of each region in one volume after another. ``grid`` numbers the regions from 1, with 0 for none."""

    def __init__(self, grid: np.ndarray, regions: int) -> None:
        stored = grid.ravel("F")
        labelled = np.flatnonzero(stored)
        self.voxels = labelled[np.argsort(stored[labelled], kind="stable")]
        self.sizes = np.bincount(stored[labelled], minlength=regions + 1)[1:]
        self.filled = self.sizes > 0
        self.starts = (np.cumsum(self.sizes) - self.sizes)[self.filled]

    def __call__(self, volume: np.ndarray) -> np.ndarray:
        """(R,), over the finite voxels. A region with none is NaN."""
        values, means = volume.ravel("F").take(self.voxels), np.full(len(self.sizes), np.nan)
        if len(values):
            with np.errstate(invalid="ignore"):
                sums, sizes = self._sums(values), self.sizes[self.filled]
                if not np.isfinite(sums).all():
                    finite = np.isfinite(values)
                    sums, sizes = self._sums(np.where(finite, values, 0)), self._sums(finite)
                means[self.filled] = sums / sizes
        return means

    def _sums(self, values: np.ndarray) -> np.ndarray:
        return np.add.reduceat(values, self.starts, dtype=np.float64)
