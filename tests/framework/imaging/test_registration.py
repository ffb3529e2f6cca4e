import nibabel as nib
import numpy as np
import pytest
from nibabel.affines import apply_affine, from_matvec, voxel_sizes
from scipy import ndimage
from tests.framework.imaging.heads import moved

from neurobraid import quality
from neurobraid.errors import InputError
from neurobraid.imaging import Atlas, AverageRegions, ReadVolume, Template, ToTemplate, as_volume, register
from neurobraid.imaging.placement import to_standard
from neurobraid.imaging.sampling import blurred, grid_points
from neurobraid.simulation.brain import brain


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
    assert error_mm(to_standard(as_volume(noisy, move @ brain().affine)) @ move, brain().atlas.points) < 2
    with pytest.raises(InputError, match=r"turned by 1[78]\d degrees"):
        to_standard(as_volume(noisy, moved((0, 0, 180)) @ brain().affine))


def test_an_even_ellipsoid_of_a_brain_s_size_is_refused():
    points = grid_points(brain().grey.shape, brain().affine)
    with pytest.raises(InputError, match="registration failed"):
        register(as_volume(np.linalg.norm((points - [0, -17, 10]) / [70, 88, 66], axis=-1) < 1, brain().affine))


@pytest.mark.parametrize("scale", [0.1, 10])
def test_a_voxel_size_in_another_unit_is_named(scan, scale):
    with pytest.raises(InputError, match="voxel size may not be in mm"):
        register(as_volume(scan, moved(scale=scale) @ brain().affine))


def test_a_bright_scalp_is_not_taken_for_the_cortex():
    depth = ndimage.distance_transform_edt(ndimage.binary_fill_holes(brain().grey + brain().white > 0.3) == 0, 4)
    amyloid = 0.4 * brain().grey + brain().white + 0.8 * ((depth > 7) & (depth < 14))
    move = moved((10, -5, 8), 0.9, (10, 20, 200))
    assert error_mm(register(as_volume(amyloid, move @ brain().affine)) @ move, brain().atlas.points) < 1.5


def test_uptake_that_follows_no_tissue_does_not_mislead():
    x, y, z = np.moveaxis(grid_points(brain().grey.shape, brain().affine), -1, 0)
    tissue = brain().grey + brain().white
    depth = ndimage.distance_transform_edt(ndimage.binary_fill_holes(tissue > 0.3) == 0, 4)
    tau = tissue + 0.6 * ((depth > 6) & (depth < 14)) + 2.5 * brain().grey * (y < -10) * (z < 30) * (abs(x) > 35)
    move = moved((20, -10, 12), 0.9, (20, -30, 100))
    assert error_mm(register(as_volume(tau, move @ brain().affine)) @ move, brain().atlas.points) < 2.5
    with pytest.raises(InputError, match="registration failed"):
        register(as_volume(tau, moved((180, 0, 0)) @ brain().affine))


def test_empty_slices_beyond_a_short_field_of_view_do_not_shrink_the_fit(scan):
    cut, move = scan.copy(), moved((10, -5, 8), 0.9, (10, 20, 200))
    cut[:, :, :10], cut[:, :, 32:] = 0, np.nan
    assert error_mm(register(as_volume(cut, move @ brain().affine)) @ move, brain().atlas.points) < 1


@pytest.mark.parametrize(("name", "truth"), [("neg", 1.041), ("pos", 1.505)])
def test_real_amyloid_images_keep_their_ratio_under_random_moves(data, tmp_path, name, truth):
    volume, rng = ReadVolume()(data / "amyloid" / f"rpop_FBP_{name}.nii.gz"), np.random.default_rng(0)
    cortex, cerebellum = (nib.load(data / "amyloid" / f"centiloid_voi_{n}_2mm.nii.gz") for n in ("ctx", "WhlCbl"))
    labels = np.where(cortex.get_fdata() > 0.5, 1, 2 * (cerebellum.get_fdata() > 0.5)).astype("i2")
    nib.save(nib.Nifti1Image(labels, cortex.affine), tmp_path / "centiloid.nii")
    for _ in range(20):
        move = moved(rng.uniform(-15, 15, 3), rng.uniform(0.85, 1.1), rng.uniform(-30, 30, 3))
        scan = as_volume(volume[0].numpy(), move @ volume.affine.numpy())
        above, below = AverageRegions(Atlas(tmp_path / "centiloid.nii"))(scan)
        assert float(above / below) == pytest.approx(truth, abs=0.06)


def test_a_template_of_one_s_own_is_fitted_in_its_own_space(scan):
    space, move = moved((0, 0, 5), 1.1, (30, 0, -10)), moved((10, -5, 8), mm=(10, 20, 200))
    template = Template(scan, space @ brain().affine, brain().grey + brain().white > 0.5)
    matrix = register(as_volume(scan, move @ space @ brain().affine), template)
    assert error_mm(matrix @ move, brain().atlas.points) < 0.5


@pytest.mark.parametrize(
    ("move", "words"),
    [(moved((180, 0, 0), mm=(0, -35, 15)), "turned by 180 degrees"), (moved(scale=10), "may not be in mm")],
)
def test_a_scan_that_wrongly_declares_mni_space_draws_a_warning(scan, move, words):
    for affine, expected in ((brain().affine, []), (move @ brain().affine, [True])):
        with quality.recording() as record:
            ToTemplate(8)(as_volume(scan, affine, space="MNI152NLin6Asym"))
        assert [words in warning for warning in record.warnings] == expected


def test_bright_white_matter_draws_a_warning_where_grey_should_be_the_brighter(scan):
    for voxels, warnings in ((scan, 0), (0.5 * brain().grey + brain().white, 1)):
        with quality.recording() as record:
            to_standard(as_volume(voxels, brain().affine, bright_tissue="grey"))
        assert len(record.warnings) == warnings
