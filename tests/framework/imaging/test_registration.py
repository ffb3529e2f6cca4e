import numpy as np
import pytest
from nibabel.affines import apply_affine, from_matvec, voxel_sizes
from scipy.spatial.transform import Rotation

from neurobraid import quality
from neurobraid.errors import InputError
from neurobraid.imaging import Atlas, ReadVolume, as_volume
from neurobraid.imaging.placement import to_standard
from neurobraid.imaging.template import blurred
from neurobraid.simulation.brain import brain


def moved(degrees=(0, 0, 0), scale=1.0, mm=(0, 0, 0)):
    return from_matvec(Rotation.from_euler("xyz", degrees, degrees=True).as_matrix() * scale, mm)


def error_mm(matrix, points):
    return np.linalg.norm(apply_affine(matrix, points) - points, axis=1).mean()


@pytest.fixture(scope="module")
def scan():
    return brain().uptake(np.random.default_rng(0))


@pytest.mark.parametrize("move", [moved((15, -8, 10), 0.88, (20, -30, 400)), moved(mm=(0, 4, 0)), moved((5, 0, 0))])
def test_a_moved_scan_is_brought_back(scan, move):
    assert error_mm(to_standard(as_volume(scan, move @ brain().affine)) @ move, brain().atlas.points) < 1


def test_the_same_scan_gives_the_same_matrix_in_any_orientation(scan):
    affine = moved((10, 0, 5), mm=(0, 0, 50)) @ brain().affine
    flip = from_matvec(np.diag([-1, 1, 1]), [len(scan) - 1, 0, 0])
    found = [to_standard(as_volume(*copy)) for copy in ((scan, affine), (scan[::-1], affine @ flip))]
    np.testing.assert_allclose(*found, atol=1e-6)


def test_a_body_below_the_head_does_not_mislead(scan):
    body = np.zeros((*scan.shape[:2], 120), "f4")
    body[12:30, 15:35, 100:], body[2:-2, 8:-8, :100], body[15:25, 20:30, 5:15] = 1, 2, 60
    affine = brain().affine @ from_matvec(np.eye(3), [0, 0, -120])
    matrix = to_standard(as_volume(np.concatenate([body, scan], axis=2), affine), register=True)
    assert error_mm(matrix, brain().atlas.points) < 1


def test_a_scan_with_bright_white_matter_registers_too():
    amyloid, move = 0.5 * brain().grey + brain().white, moved((10, -5, 8), 0.9, (10, 20, 200))
    assert error_mm(to_standard(as_volume(amyloid, move @ brain().affine)) @ move, brain().atlas.points) < 2


def test_a_scan_that_fits_where_it_lies_is_left_there(scan):
    np.testing.assert_array_equal(to_standard(as_volume(scan, brain().affine)), np.eye(4))


@pytest.mark.parametrize("move", [moved((180, 0, 0)), moved((0, 0, 180)), moved(scale=2)])
def test_an_upside_down_or_outsize_scan_is_refused(scan, move):
    with pytest.raises(InputError, match=r"registration failed.*register: false"):
        to_standard(as_volume(scan, move @ brain().affine))


@pytest.mark.parametrize("fill", [np.zeros, np.ones, np.random.default_rng(0).random])
def test_what_is_no_brain_is_refused(fill):
    with pytest.raises(InputError, match="register: false"):
        to_standard(as_volume(fill(brain().grey.shape), brain().affine))


@pytest.mark.parametrize("name", ["fdg_cmrglc", "asl_cbf"])
def test_real_group_maps_register_back_to_within_2_mm(data, name):
    volume = ReadVolume()(data / "group_maps" / f"{name}_group_mni_3mm.nii.gz")
    atlas = Atlas(str(data / "schaefer2018" / "Schaefer2018_400Parcels_7Networks_order_FSLMNI152_2mm.nii.gz"))
    for move in (moved((12, -8, 10), 0.9, (20, -30, 400)), moved((-15, 5, -10), 1.0, (5, 3, 4))):
        matrix = to_standard(as_volume(volume[0].numpy(), move @ volume.affine.numpy()))
        assert error_mm(matrix @ move, atlas.labels().points) < 2
    with pytest.raises(InputError, match="registration failed"):
        to_standard(as_volume(volume[0].numpy(), moved((180, 0, 0)) @ volume.affine.numpy()))


def test_a_weak_fit_passes_only_the_right_way_round(scan):
    """Patchy noise, as in a real flow map, hides most of the anatomy."""
    patches = blurred(np.random.default_rng(0).normal(size=scan.shape), 12, voxel_sizes(brain().affine))
    noisy = (brain().grey + brain().white) * np.exp(0.35 * patches / patches.std())
    move = moved((8, -5, 6), mm=(10, 20, 100))
    with quality.recording() as record:
        assert error_mm(to_standard(as_volume(noisy, move @ brain().affine)) @ move, brain().atlas.points) < 3
    assert "little contrast" in record.warnings[0]
    with pytest.raises(InputError, match="registration failed"):
        to_standard(as_volume(noisy, moved((0, 0, 180)) @ brain().affine))
