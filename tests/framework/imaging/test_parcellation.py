import nibabel as nib
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from nibabel.affines import from_matvec
from nibabel.processing import resample_from_to

from neurobraid import quality
from neurobraid.errors import InputError
from neurobraid.imaging import Atlas, AverageRegions, Parcellate, as_volume

RNG = np.random.default_rng(0)
REGIONS = nib.Nifti1Image(RNG.integers(1, 6, (13, 13, 13), dtype="i2"), from_matvec(np.diag([-2, 2, 2]), [24, 0, 0]))
SCAN = nib.Nifti1Image(RNG.uniform(1, 2, (9, 8, 7)).astype("f4"), np.diag([3.0, 3, 4, 1]))


@pytest.fixture(scope="module")
def atlas(tmp_path_factory):
    nib.save(REGIONS, path := tmp_path_factory.mktemp("atlas") / "atlas.nii")
    return Atlas(str(path))


def regions(image, atlas):
    return Parcellate(atlas, register=False)(as_volume(np.asarray(image.dataobj), image.affine)).numpy()


def test_the_atlas_is_brought_to_the_scan_as_nibabel_does_it(atlas):
    labels = resample_from_to(REGIONS, SCAN, order=0).get_fdata()
    means = AverageRegions(atlas, register=False)(as_volume(SCAN.get_fdata(), SCAN.affine))
    np.testing.assert_allclose(means, [SCAN.get_fdata()[labels == label].mean() for label in range(1, 6)], rtol=1e-6)


def test_a_scan_on_the_atlas_s_grid_gives_its_own_voxels(atlas):
    values = RNG.uniform(1, 2, REGIONS.shape).astype("f4")
    for label, found in enumerate(regions(nib.Nifti1Image(values, REGIONS.affine), atlas).T, 1):
        np.testing.assert_array_equal(found[~np.isnan(found)], values[REGIONS.get_fdata() == label])


@settings(max_examples=25, derandomize=True, deadline=None, database=None)
@given(axes=st.permutations(range(3)), signs=st.tuples(*3 * [st.sampled_from([-1, 1])]))
def test_the_stored_orientation_changes_nothing(atlas, axes, signs):
    turned = SCAN.as_reoriented(np.column_stack([axes, signs]))
    np.testing.assert_array_equal(regions(turned, atlas), regions(SCAN, atlas))


def test_a_region_that_vanishes_or_is_out_of_view_keeps_its_place(tmp_path):
    labels = np.ones((12, 12, 12), "i2")
    labels[1, 1, 1], labels[:, 6:], labels[10:] = 2, 4, 3
    nib.save(nib.Nifti1Image(labels, np.eye(4)), tmp_path / "atlas.nii")
    values = RNG.uniform(1, 2, (3, 4, 4))
    with quality.recording() as record:
        means = AverageRegions(Atlas(tmp_path / "atlas.nii"), False)(as_volume(values, np.diag([3, 3, 3, 1])))
    np.testing.assert_allclose(means, [values[:, :2].mean(), np.nan, np.nan, values[:, 2:].mean()], rtol=1e-6)
    assert record.picture.startswith("data:image/jpeg")


def test_masked_voxels_are_left_out_unless_zeros_are_data(atlas):
    values = np.ones(SCAN.shape)
    values[:2], values[2] = 0, np.nan
    for keep in (False, True):
        found = Parcellate(atlas, register=False)(as_volume(values, SCAN.affine, zeros_are_data=keep))
        assert np.nanmin(found) == pytest.approx(0 if keep else 1, abs=0.1 if keep else 1e-5)


def test_a_transform_takes_an_atlas_by_its_path(atlas):
    volume = as_volume(SCAN.get_fdata(), SCAN.affine)
    np.testing.assert_array_equal(AverageRegions(atlas.source, False)(volume), AverageRegions(atlas, False)(volume))


def test_a_scan_far_from_the_atlas_is_refused(atlas):
    with pytest.raises(InputError, match="only 0% of the atlas"):
        regions(nib.Nifti1Image(SCAN.get_fdata(), from_matvec(np.eye(3), [0, 0, 400])), atlas)
