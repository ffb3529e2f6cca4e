"""What sMRIPrep and fMRIPrep leave beside a T1 scan that they have preprocessed."""

from pathlib import Path

import numpy as np
from nibabel.affines import apply_affine
from scipy import ndimage

from neurobraid.errors import InputError, located
from neurobraid.imaging import bids
from neurobraid.imaging.reading import open_volume, read_single
from neurobraid.imaging.sampling import grid_points, sample_at
from neurobraid.imaging.spaces import DEFAULT, ICBM2009
from neurobraid.imaging.t1_warp import FIELD_GRID, FIELD_SHAPE, GRID, depth_mm
from neurobraid.imaging.template import TO_ICBM2009
from neurobraid.imaging.warp import Warp

PREPROCESSED = "desc-preproc_T1w"
MAPS = {"brain": "desc-brain_mask", "grey": "label-GM_probseg", "white": "label-WM_probseg"}
TO_SPACE = {ICBM2009: TO_ICBM2009, DEFAULT: np.eye(4)}
"""From MNI152NLin6Asym to each space whose warp is used, with the preferred one first."""
RAS_TO_LPS = np.array([-1.0, -1.0, 1.0])


def results_of(image: Path) -> dict[str, Path]:
    """The files beside ``*_desc-preproc_T1w.nii.gz``, by the keys of ``MAPS`` and ``TO_SPACE``. Empty for any other."""
    start, is_preprocessed, _ = image.name.partition(PREPROCESSED)
    if not is_preprocessed:
        return {}
    extension = image.name.removeprefix(bids.stem(image))
    endings = {key: ending + extension for key, ending in MAPS.items()}
    endings |= {space: f"from-T1w_to-{space}_mode-image_xfm.h5" for space in TO_SPACE}
    files = {key: image.with_name(start + ending) for key, ending in endings.items()}
    return {key: file for key, file in files.items() if file.is_file()}


def read_map(path: Path, shape: tuple[int, ...], affine: np.ndarray) -> np.ndarray:
    """A mask or a tissue map, on a grid in the same space."""
    with located(path.name):
        image = open_volume(path)
        to_map = np.linalg.solve(image.affine, affine)
        return ndimage.affine_transform(read_single(image).astype(np.float32), to_map, output_shape=shape, order=1)


def read_warp(results: dict[str, Path]) -> Warp | None:
    """The pipeline's warp to MNI space, or None if it left none.

    Raises:
        InputError: The file cannot be read.
    """
    space = next((space for space in TO_SPACE if space in results), None)
    if space is None:
        return None
    import SimpleITK as sitk

    try:
        transform = sitk.ReadTransform(str(results[space]))
    except RuntimeError:
        raise InputError(f"{results[space].name} cannot be read as a transform. Copy it again.") from None
    points = grid_points(FIELD_SHAPE, FIELD_GRID).reshape(-1, 3)
    # ITK's transform that resamples the scan into a space takes that space's points to the scan.
    in_space = apply_affine(TO_SPACE[space], points) * RAS_TO_LPS
    in_scan = np.array([transform.TransformPoint(point) for point in in_space.tolist()]) * RAS_TO_LPS
    brain = sample_at(depth_mm(), GRID, points, outside=-1) > 0
    matrix = np.eye(4)
    matrix[:3] = np.linalg.lstsq(np.column_stack([in_scan[brain], np.ones(brain.sum())]), points[brain])[0].T
    displacement = (apply_affine(matrix, in_scan) - points).T.reshape(3, *FIELD_SHAPE)
    return Warp(matrix, displacement.astype(np.float32), FIELD_GRID)
