import numpy as np
import pytest
from nibabel.affines import apply_affine, from_matvec
from scipy import ndimage
from scipy.spatial.transform import Rotation

from neurobraid import quality
from neurobraid.imaging.motion import estimate_motion, undo_motion
from neurobraid.simulation.brain import brain


def random_move(rng, head, mm):
    """A turn and a shift that move no point of the brain by more than ``mm``, and some point by that."""
    points, parts = apply_affine(head.affine, np.argwhere(head.grey > 0.5)), rng.normal(size=6)
    for _ in range(3):
        move = from_matvec(Rotation.from_rotvec(parts[3:] / 100).as_matrix(), parts[:3])
        parts *= mm / np.linalg.norm(apply_affine(move, points) - points, axis=1).max()
    return move


def moved(volume, affine, move):
    return ndimage.affine_transform(volume, np.linalg.inv(move @ affine) @ affine, mode="nearest")


def worst_error_mm(head, estimated, true):
    points = apply_affine(head.affine, np.argwhere(head.grey > 0.5))
    pairs = zip(estimated, true, strict=True)
    return max(np.linalg.norm(apply_affine(a, points) - apply_affine(b, points), axis=1).max() for a, b in pairs)


@pytest.mark.parametrize("white", [np.full(6, 0.25), np.linspace(0.3, 1.5, 6)], ids=["steady", "clearing"])
@pytest.mark.parametrize("slices", [slice(None), slice(10, 36)], ids=["whole", "cut"])
def test_noisy_frames_moved_by_8_mm_come_back_within_1_mm(white, slices):
    head, rng = brain(), np.random.default_rng(0)
    true = [np.eye(4), *(random_move(rng, head, 8) for _ in white[1:])]
    frames = [moved(head.grey + level * head.white, head.affine, move) for level, move in zip(white, true, strict=True)]
    frames = [(frame * rng.normal(1, 0.15, frame.shape))[:, :, slices] for frame in frames]
    affine = head.affine @ from_matvec(np.eye(3), [0, 0, slices.start or 0])
    assert worst_error_mm(head, estimate_motion(iter(frames), affine), true) < 1


def test_very_noisy_frames_are_fitted_and_pure_noise_is_reported():
    head, rng = brain(), np.random.default_rng(0)
    true = [np.eye(4), *(random_move(rng, head, 8) for _ in range(3))]
    frames = [moved(head.grey, head.affine, move) + rng.normal(0, 0.6, head.grey.shape) for move in true]
    assert worst_error_mm(head, estimate_motion(frames, head.affine), true) < 3
    with quality.recording() as record:
        estimate_motion(rng.normal(size=(4, *head.grey.shape)), head.affine)
    assert record.warnings == ["3 of 4 volumes had too little signal to be realigned."]


def test_a_frame_without_signal_takes_its_neighbour_s_move():
    head, rng = brain(), np.random.default_rng(0)
    move = random_move(rng, head, 5)
    frames = [np.zeros_like(head.grey), rng.random(head.grey.shape), head.grey, moved(head.grey, head.affine, move)]
    assert worst_error_mm(head, estimate_motion(frames, head.affine), [np.eye(4)] * 3 + [move]) < 0.5


@pytest.mark.parametrize("shape", [(3, 3, 1), (20, 20, 20)])
def test_featureless_volumes_do_not_move(shape):
    volumes = [np.full(shape, level) for level in (1.0, 2.0, np.nan)]
    np.testing.assert_allclose(estimate_motion(volumes, np.diag([4, 4, 4, 1])), [np.eye(4)] * 3, atol=1e-6)


def test_undoing_a_move_keeps_sharpness_and_gaps():
    head = brain()
    volume, shift = np.where(head.grey > 0.01, head.grey, 0), from_matvec(np.eye(3), [2, 2, 2])
    volume[0] = np.nan
    assert undo_motion(volume, head.affine, np.eye(4)) is volume
    back = undo_motion(volume, head.affine, shift)
    assert np.nanstd(back) == pytest.approx(np.nanstd(volume), rel=0.02)
    assert np.isnan(back).sum() <= volume[0].size and (back == 0).mean() > 0.4
