"""Deformable registration of two images of like contrast: diffeomorphic demons (Vercauteren et al., 2009).

Each step is a small smooth move that lessens the squared difference, and is composed with the warp so far. Nothing is
random. Every filter is a product with one small matrix for each axis, which is far faster than a convolution.
"""

from functools import cache
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from neurobraid.imaging.threads import one_thread
from neurobraid.imaging.warp import interpolated

FIELD_SPACING = 2
"""The displacement has one point for this many voxels along each axis."""
LONGEST_STEP = 0.5
"""In points of the displacement. A step this short cannot fold."""
GAIN = 2.0
FLAT = 1e-3
"""A squared slope, per voxel, below which the image says little about the move."""


class _Level(NamedTuple):
    """Lengths are in voxels of the full images."""

    spacing: int
    field_spacing: int
    steps: int
    step_sigma: float
    """Of the window over which a step is estimated: the fluid-like smoothing."""
    field_sigma: float
    """Of the smoothing of the whole displacement after each step: the elastic-like one."""


LEVELS = (_Level(4, 4, 20, 6.0, 2.0), _Level(2, 2, 30, 3.0, 1.0), _Level(1, FIELD_SPACING, 12, 2.0, 0.9))


@one_thread()
def deform(fixed: np.ndarray, moving: np.ndarray) -> np.ndarray:
    """The displacement u with which ``moving(p + u(p))`` matches ``fixed(p)``.

    Args:
        fixed: (X, Y, Z) in cubic voxels of about 2 mm, with values from 0 to about 1. Each side divides by 4.
        moving: On the same grid, with the same contrast, and already in place but for some mm.

    Returns:
        (3, X / 2, Y / 2, Z / 2), in voxels of the images. Each point is at the middle of its block of eight voxels.
    """
    pair = torch.from_numpy(np.stack([fixed, moving])).float()
    spacing = LEVELS[0].field_spacing
    field = torch.zeros(3, *(side // spacing for side in fixed.shape))
    for level in LEVELS:
        images = pair if level.spacing == 1 else _filtered(pair, 1, level.spacing, level.spacing / 2)
        field, spacing = _filtered(field, spacing, level.field_spacing), level.field_spacing
        field = _improved(field, images[0], images[1:], level)
    return field.numpy()


def _improved(field: Tensor, fixed: Tensor, moving: Tensor, level: _Level) -> Tensor:
    spacing, field_spacing = level.spacing, level.field_spacing
    voxels, points = _indices(fixed.shape), _indices(field.shape[1:])
    for _ in range(level.steps):
        (warped,) = interpolated(moving, _filtered(field / spacing, field_spacing, spacing).add_(voxels))
        difference, slopes = fixed - warped, _slopes((fixed + warped) / 2)
        terms = torch.empty(4, *fixed.shape)
        torch.mul(slopes, difference, out=terms[:3])
        torch.sum(slopes.square_(), 0, out=terms[3]).addcmul_(difference, difference, value=0.5)
        terms = _filtered(terms, spacing, field_spacing, level.step_sigma)
        step = GAIN * spacing / field_spacing * terms[:3] / (terms[3] + FLAT)
        step /= (step.square().sum(0).sqrt() / LONGEST_STEP).clamp(min=1)
        field = field_spacing * step + interpolated(field, points + step)
        field = _filtered(field, field_spacing, field_spacing, level.field_sigma)
    return field


def _indices(shape: torch.Size) -> Tensor:
    return torch.from_numpy(np.indices(shape, np.float32))


def _slopes(image: Tensor) -> Tensor:
    """(3, X, Y, Z): central differences, and 0 at the faces."""
    slopes = torch.zeros(3, *image.shape)
    torch.sub(image[2:], image[:-2], out=slopes[0, 1:-1])
    torch.sub(image[:, 2:], image[:, :-2], out=slopes[1, :, 1:-1])
    torch.sub(image[:, :, 2:], image[:, :, :-2], out=slopes[2, :, :, 1:-1])
    return slopes.mul_(0.5)


def _filtered(channels: Tensor, spacing: int, new_spacing: int, sigma: float = 0.0) -> Tensor:
    """(C, X, Y, Z) on a lattice of another spacing: Gaussian averages, or linear interpolation if ``sigma`` is 0."""
    if spacing == new_spacing and not sigma:
        return channels.clone()
    x, y, z = (_weights(side, spacing, new_spacing, sigma) for side in channels.shape[1:])
    channels = y @ (channels @ z.T)
    return (x @ channels.flatten(2)).unflatten(2, channels.shape[2:])


@cache
def _weights(count: int, spacing: int, new_spacing: int, sigma: float) -> Tensor:
    old, new = (torch.arange(count) + 0.5) * spacing, (torch.arange(count * spacing // new_spacing) + 0.5) * new_spacing
    distances = (new[:, None] - old).abs()
    if sigma:
        weights = torch.exp(-0.5 * (distances / sigma) ** 2) * (distances <= 4 * sigma)
    else:
        weights = (1 - distances / spacing).clamp(min=0)
    return weights / weights.sum(1, keepdim=True)
