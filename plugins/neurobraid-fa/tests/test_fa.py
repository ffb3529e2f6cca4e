import nibabel as nib
import numpy as np
import pytest
from neurobraid_fa import Anisotropy, MaskAnisotropy

from neurobraid.errors import InputError
from neurobraid.imaging import ReadVolume
from neurobraid.testing import check_modality, example_cohort


def saved(folder, values):
    nib.Nifti1Image(np.array(values, np.float32).reshape(2, 2, 2), np.eye(4)).to_filename(folder / "fa.nii")
    return folder / "fa.nii"


def test_it_keeps_the_contract(tmp_path):
    check_modality(Anisotropy, example_cohort(tmp_path).scan)


def test_low_values_are_left_out_and_bad_fits_are_capped(tmp_path):
    fa = Anisotropy(floor=0.2).transform()(saved(tmp_path, [0, 0.1, 0.5, 1.2] * 2))
    np.testing.assert_allclose(fa.flatten(), [np.nan, np.nan, 0.5, 1] * 2)


def test_a_map_that_was_scaled_to_integers_is_refused(tmp_path):
    with pytest.raises(InputError, match="FA lies between 0 and 1"):
        MaskAnisotropy()(ReadVolume()(saved(tmp_path, [0, 100, 500, 900] * 2)))
