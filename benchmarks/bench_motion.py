"""Rigid realignment of simulated PET frames, against SimpleITK's registration of each frame to the first."""

from functools import partial

import numpy as np
import SimpleITK as sitk
from nibabel.affines import apply_affine, from_matvec
from scipy import ndimage
from scipy.spatial.transform import Rotation

from benchmarks.measuring import compare
from neurobraid.imaging.motion import estimate_motion
from neurobraid.simulation.brain import brain

MOVE_MM = 8
HEAD = brain(2.0)
GREY_POINTS = apply_affine(HEAD.affine, np.argwhere(HEAD.grey > 0.5)[::20])


def distance_mm(first: np.ndarray, second: np.ndarray) -> float:
    """Between two moves, at the point of grey matter where they differ most."""
    return np.linalg.norm(apply_affine(first, GREY_POINTS) - apply_affine(second, GREY_POINTS), axis=1).max()


def simulated(white_levels: np.ndarray) -> tuple[list[np.ndarray], list[np.ndarray]]:
    """Noisy frames with 6 mm resolution, and their moves."""
    rng, frames, moves = np.random.default_rng(0), [], []
    for level in white_levels:
        parts = rng.normal(size=6)
        for _ in range(3):
            move = from_matvec(Rotation.from_rotvec(parts[3:] / 100).as_matrix(), parts[:3])
            parts *= MOVE_MM / distance_mm(move, np.eye(4))
        moves.append(move if moves else np.eye(4))
        to_first = np.linalg.inv(moves[-1] @ HEAD.affine) @ HEAD.affine
        clean = ndimage.affine_transform(
            ndimage.gaussian_filter(HEAD.grey + level * HEAD.white, 1.1), to_first, order=1
        )
        noise = ndimage.gaussian_filter(rng.normal(size=clean.shape), 0.8) * np.sqrt(clean + 0.02)
        frames.append((clean + 0.6 * noise).astype(np.float32))
    return frames, moves


def with_simpleitk(frames: list[np.ndarray]) -> list[np.ndarray]:
    images, moves = [sitk.GetImageFromArray(frame.T) for frame in frames], [np.eye(4)]
    for image in images:
        image.SetSpacing([2.0] * 3)
        image.SetOrigin(HEAD.affine[:3, 3].tolist())
    for image in images[1:]:
        method, rigid = sitk.ImageRegistrationMethod(), sitk.Euler3DTransform()
        method.SetMetricAsMattesMutualInformation(32)
        method.SetMetricSamplingStrategy(method.RANDOM)
        method.SetMetricSamplingPercentage(0.25, seed=1)
        method.SetShrinkFactorsPerLevel([4, 2])
        method.SetSmoothingSigmasPerLevel([4, 2])
        method.SetInterpolator(sitk.sitkLinear)
        method.SetOptimizerAsRegularStepGradientDescent(2, 0.02, 100, gradientMagnitudeTolerance=1e-8)
        method.SetOptimizerScalesFromPhysicalShift()
        method.SetInitialTransform(rigid)
        method.Execute(images[0], image)
        moves.append(from_matvec(np.reshape(rigid.GetMatrix(), (3, 3)), rigid.GetTranslation()))
    return moves


def report(true: list[np.ndarray], ours: np.ndarray, theirs: list[np.ndarray]) -> None:
    errors = [max(map(distance_mm, found, true)) for found in (ours, theirs)]
    print(f"Largest error: {errors[0]:.2f} mm, and SimpleITK's {errors[1]:.2f} mm")
    assert errors[0] < 1


if __name__ == "__main__":
    for name, levels in (("steady contrast", np.full(6, 0.25)), ("white matter rising", np.linspace(0.3, 1.5, 6))):
        frames, moves = simulated(levels)
        compare(
            f"Realign 6 PET frames of 2 mm, {name}",
            partial(estimate_motion, frames, HEAD.affine),
            partial(with_simpleitk, frames),
            partial(report, moves),
            repeats=3,
            peer_repeats=0,
        )
