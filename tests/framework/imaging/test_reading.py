import gzip

import nibabel as nib
import numpy as np
import pytest
from monai.transforms import Orientation

from neurobraid.errors import InputError
from neurobraid.imaging import ReadVolume

VOXELS = np.random.default_rng(0).normal(50, 10, (9, 8, 7))
AFFINE = np.diag([-2.0, 2, 3, 1])


@pytest.mark.parametrize("name", ["a.nii", "a.nii.gz"])
@pytest.mark.parametrize("dtype", ["<i2", ">f4", "<f8"])
@pytest.mark.parametrize("kind", [nib.Nifti1Image, nib.Nifti2Image])
def test_values_are_those_that_nibabel_reads(tmp_path, name, dtype, kind):
    header = kind.header_class(endianness=dtype[0])
    nib.save(kind(VOXELS[..., None], AFFINE, header, dtype=dtype), tmp_path / name)
    volume = ReadVolume()(tmp_path / name)
    np.testing.assert_allclose(volume[0], nib.load(tmp_path / name).get_fdata()[..., 0], rtol=1e-6)
    np.testing.assert_array_equal(volume.affine, AFFINE)


def test_a_declared_space_survives_monai_s_transforms(tmp_path):
    nib.save(nib.Nifti1Image(VOXELS, AFFINE), path := tmp_path / "sub-1_space-MNI152NLin6Asym_pet.nii")
    turned = Orientation("RAS", labels=None)(ReadVolume()(path))
    np.testing.assert_allclose(turned[0], VOXELS[::-1], rtol=1e-6)
    assert turned.meta["declared_space"] == "MNI152NLin6Asym"


def test_a_file_packed_in_several_members_is_read(tmp_path):
    whole = nib.Nifti1Image(VOXELS, AFFINE).to_bytes()
    (tmp_path / "a.nii.gz").write_bytes(gzip.compress(whole[:999]) + gzip.compress(whole[999:]))
    np.testing.assert_allclose(ReadVolume()(tmp_path / "a.nii.gz")[0], VOXELS, rtol=1e-6)


@pytest.mark.parametrize("name", ["a.nii", "a.nii.gz"])
def test_a_file_cut_at_any_length_is_refused(tmp_path, name):
    nib.save(nib.Nifti1Image(VOXELS, AFFINE), path := tmp_path / name)
    whole = path.read_bytes()
    for length in [*range(0, len(whole), 97), len(whole) - 1]:
        path.write_bytes(whole[:length])
        with pytest.raises(InputError, match=r"empty|truncated"):
            ReadVolume()(path)


def test_a_changed_byte_in_a_packed_file_is_noticed(tmp_path):
    packed = bytearray(gzip.compress(nib.Nifti1Image(np.tile(VOXELS, 9), AFFINE).to_bytes(), 0))
    packed[-100] ^= 1
    (tmp_path / "a.nii.gz").write_bytes(packed)
    with pytest.raises(InputError, match="damaged"):
        ReadVolume()(tmp_path / "a.nii.gz")


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"dim": [3, 30000, 30000, 30000, 1, 1, 1, 1]}, "limit"),
        ({"dim": [3, 500, 500, 500, 1, 1, 1, 1]}, "truncated"),
        ({"dim": [4, 9, 4, 7, 2, 1, 1, 1]}, "2 volumes"),
        ({"sform_code": 0, "qform_code": 0}, "left and right"),
        ({"srow_x": 0}, "singular"),
    ],
)
def test_an_unusable_header_is_refused(tmp_path, fields, message):
    whole = nib.Nifti1Image(VOXELS, AFFINE).to_bytes()
    header = nib.Nifti1Header(whole[:348])
    for name, value in fields.items():
        header[name] = value
    (tmp_path / "a.nii.gz").write_bytes(gzip.compress(header.binaryblock + whole[348:]))
    with pytest.raises(InputError, match=message):
        ReadVolume()(tmp_path / "a.nii.gz")
