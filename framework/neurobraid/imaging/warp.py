"""A map between a scan and a standard space: an affine part, and perhaps a smooth displacement."""

from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
import torch
from nibabel.affines import apply_affine
from torch import Tensor
from torch.nn.functional import grid_sample

from neurobraid.imaging.sampling import grid_points


@dataclass(frozen=True, eq=False)
class Warp:
    """The point p of the target space is at ``inverse(matrix) @ (p + displacement(p))`` in the scan.

    Args:
        matrix: 4 x 4, from the scan's RAS mm to the target's.
        displacement: (3, X, Y, Z) in the target's mm, or None for an affine map.
        grid: The affine of the displacement's array. Beyond the array, its edge values hold.

    >>> Warp(np.diag([2.0, 2, 2, 1])).to_scan(np.array([[10.0, 0, 4]]))
    array([[5., 0., 2.]])
    """

    matrix: np.ndarray = field(default_factory=lambda: np.eye(4))
    displacement: np.ndarray | None = None
    grid: np.ndarray = field(default_factory=lambda: np.eye(4))

    def to_scan(self, points: np.ndarray) -> np.ndarray:
        """From positions (..., 3) in the target space to those in the scan."""
        if self.displacement is not None:
            points = points + self._at(self.displacement, points)
        return apply_affine(np.linalg.inv(self.matrix), points)

    def from_scan(self, points: np.ndarray) -> np.ndarray:
        """From positions (..., 3) in the scan to those in the target space."""
        points = apply_affine(self.matrix, points)
        return points if self.displacement is None else points + self._at(self._inverse, points)

    def followed_by(self, matrix: np.ndarray) -> "Warp":
        """The warp into the space to which ``matrix`` leads from this one's target."""
        if self.displacement is None:
            return Warp(matrix @ self.matrix)
        return Warp(matrix @ self.matrix, np.tensordot(matrix[:3, :3], self.displacement, 1), matrix @ self.grid)

    def volume_ratios(self, points: np.ndarray) -> np.ndarray:
        """(...): the scan's volume for each unit of the target's at ``points``. It is negative where the warp folds."""
        overall = 1 / np.linalg.det(self.matrix)
        if self.displacement is None:
            return np.full(points.shape[:-1], overall)
        slopes = np.stack(np.gradient(self.displacement, axis=(1, 2, 3)), -1) @ np.linalg.inv(self.grid[:3, :3])
        local = np.linalg.det(np.moveaxis(slopes, 0, -2) + np.eye(3))
        return overall * self._at(local[None], points)[..., 0]

    @cached_property
    def _inverse(self) -> np.ndarray:
        """The displacement that undoes this one. The iteration is damped, as a ventricle can triple in width."""
        assert self.displacement is not None
        points = grid_points(self.displacement.shape[1:], self.grid)
        inverse = np.zeros(points.shape, np.float32)
        for _ in range(20):
            inverse -= 0.5 * (inverse + self._at(self.displacement, points + inverse))
        return np.moveaxis(inverse, -1, 0)

    def _at(self, channels: np.ndarray, points: np.ndarray) -> np.ndarray:
        indices = torch.from_numpy(apply_affine(np.linalg.inv(self.grid), points).reshape(-1, 3).T).float()
        values = interpolated(torch.from_numpy(channels).float(), indices[:, None, None])
        return values.reshape(len(channels), -1).T.reshape(*points.shape[:-1], -1).numpy()


def interpolated(channels: Tensor, indices: Tensor) -> Tensor:
    """Trilinear values (C, A, B, D) of an array (C, X, Y, Z) at indices (3, A, B, D). Edge values extend outwards."""
    sizes = channels.shape[1:]
    unit = torch.stack([indices[axis] * (2 / (sizes[axis] - 1)) - 1 for axis in (2, 1, 0)], -1)
    return grid_sample(channels[None], unit[None], padding_mode="border", align_corners=True)[0]
