import nibabel as nib
import numpy as np
import pytest
from nibabel.affines import from_matvec
from tests.framework.imaging.heads import moved

from neurobraid import quality
from neurobraid.errors import InputError
from neurobraid.imaging import Atlas, AverageRegions, as_volume
from neurobraid.imaging.sampling import grid_points, sample_at
from neurobraid.simulation.brain import brain

FAR, NEAR = moved((12, -8, 10), 0.92, (20, -30, 60)), moved((4, 0, 3), 0.96, (1, 4, -3))


@pytest.fixture(scope="module")
def scan():
    return brain(4).uptake(np.random.default_rng(0))


def saved(path, affine, array=None):
    nib.save(nib.Nifti1Image(brain(2).atlas.array if array is None else array, affine), path)
    return Atlas(path)


def means(atlas, scan, move, register=None):
    return AverageRegions(atlas, register)(as_volume(scan, move @ brain(4).affine)).numpy()


@pytest.fixture(scope="module")
def truth(tmp_path_factory, scan):
    return means(saved(tmp_path_factory.mktemp("atlas") / "mni.nii", brain(2).affine), scan, np.eye(4), False)


@pytest.mark.parametrize("move", [FAR, NEAR])
@pytest.mark.parametrize(("name", "register"), [("own.nii", None), ("own.nii", True), ("own_space-T1w_dseg.nii", None)])
def test_an_atlas_in_the_person_s_own_space_is_used_where_it_lies(tmp_path, scan, truth, move, name, register):
    atlas = saved(tmp_path / name, move @ brain(2).affine)
    np.testing.assert_allclose(means(atlas, scan, move, register), truth, rtol=1e-4)


def test_so_is_one_near_mni_space_on_a_straight_grid(tmp_path, scan):
    points = grid_points(brain(2).grey.shape, brain(2).affine)
    array = sample_at(brain(2).atlas.array, NEAR @ brain(2).affine, points, order=0)
    atlas = saved(tmp_path / "own.nii", brain(2).affine, array)
    np.testing.assert_array_equal(means(atlas, scan, NEAR), means(atlas, scan, NEAR, False))


def test_so_is_one_of_a_few_deep_regions(tmp_path, scan):
    deep = np.where(np.isin(brain(2).atlas.array, [15, 31]), brain(2).atlas.array, 0)
    atlas = saved(tmp_path / "own.nii", NEAR @ brain(2).affine, deep)
    np.testing.assert_array_equal(means(atlas, scan, NEAR), means(atlas, scan, NEAR, False))


@pytest.mark.parametrize("move", [FAR, NEAR])
def test_an_mni_atlas_that_does_not_say_so_is_still_registered_to(tmp_path, scan, truth, move):
    np.testing.assert_allclose(means(saved(tmp_path / "a.nii", brain(2).affine), scan, move), truth, rtol=0.02)


def test_a_scan_that_was_only_resampled_to_an_mni_atlas_s_grid_is_registered(tmp_path, scan, truth):
    points = grid_points(brain(2).grey.shape, brain(2).affine)
    volume = as_volume(sample_at(scan, moved((8, 0, 6), 0.92) @ brain(4).affine, points), brain(2).affine)
    found = AverageRegions(saved(tmp_path / "a.nii", brain(2).affine))(volume)
    np.testing.assert_allclose(found / found.mean(), truth / truth.mean(), rtol=0.03)


def test_a_whole_brain_atlas_in_a_third_space_is_registered_too(tmp_path, scan, truth):
    with quality.recording() as record:
        found = means(saved(tmp_path / "a.nii", FAR @ brain(2).affine), scan, NEAR)
    np.testing.assert_allclose(found, truth, rtol=0.03)
    assert "registered too" in record.warnings[0]


def test_a_small_atlas_that_lies_in_no_brain_is_refused(tmp_path, scan):
    atlas = saved(tmp_path / "a.nii", from_matvec(2 * np.eye(3), [0, 0, 300]), np.ones((9, 9, 9), "i2"))
    with pytest.raises(InputError, match="neither in the brain of MNI space nor in this scan's"):
        means(atlas, scan, FAR)
