"""The tensor that stands for a scan: (1, X, Y, Z), with an affine to RAS mm."""

from typing import Any

import nibabel as nib
import numpy as np
import torch
from monai.data import MetaTensor

from neurobraid.errors import InputError


def as_volume(voxels: np.ndarray, affine: np.ndarray, *, space: str | None = None, **meta: Any) -> MetaTensor:
    """An (X, Y, Z) array and its RAS affine as the (1, X, Y, Z) tensor that a volume modality returns.

    ``space`` is the one that the scan declares, if any. A series (T, X, Y, Z) keeps its frames as channels.

    >>> tuple(as_volume(np.ones((4, 5, 6)), np.eye(4)).shape)
    (1, 4, 5, 6)
    """
    can_be_shared = voxels.flags.writeable and min(voxels.strides) > 0
    tensor = torch.from_numpy(voxels.astype(np.float32, copy=not can_be_shared))
    channels = tensor if tensor.ndim == 4 else tensor[None]
    volume = MetaTensor(channels, affine=torch.tensor(np.array(affine), dtype=torch.float64))
    volume.meta.update(meta)
    if space is not None:  # MONAI cannot batch a None, and it keeps the key "space" for the axis convention.
        volume.meta["declared_space"] = space
    return volume


def voxels_and_affine(volume: MetaTensor) -> tuple[np.ndarray, np.ndarray]:
    """The (X, Y, Z) array with its axes nearest to R, A and S, so that the stored orientation changes no result.

    Raises InputError unless the volume is (1, X, Y, Z).
    """
    if volume.ndim != 4 or volume.shape[0] != 1:
        raise InputError(
            f"the volume has shape {tuple(volume.shape)}, but (1, X, Y, Z) is needed. Add the channel first."
        )
    voxels, affine = volume.as_tensor()[0].detach().float().cpu().numpy(), volume.affine.double().cpu().numpy()
    turn = nib.io_orientation(affine)
    return nib.apply_orientation(voxels, turn), affine @ nib.orientations.inv_ornt_aff(turn, voxels.shape)
