"""Each format against its NIfTI twin, and what is said of files that are not read."""

import pickle
import zipfile

import nibabel as nib
import numpy as np
import pytest
import scipy.io
import SimpleITK as sitk
from monai.data import CacheDataset, DataLoader
from nibabel.affines import from_matvec
from scipy.spatial.transform import Rotation
from tests.framework.imaging.writers import write_ecat, write_mgh

from neurobraid import quality
from neurobraid.errors import InputError
from neurobraid.imaging import ReadVolume, bids
from neurobraid.imaging.reading import ReadVolumed, sources_of, voxels_and_affine
from neurobraid.imaging.streaming import Series

VOXELS = np.random.default_rng(0).uniform(1, 9, (9, 8, 7)).astype(np.float32)
"""With its axes to the right, the front and the top."""
OBLIQUE = from_matvec(Rotation.from_euler("xz", [10, 20], degrees=True).as_matrix() * [2, 3, 4], [-9, -8, 30])


def assert_twin(volume, affine=None):
    voxels, found = voxels_and_affine(volume)
    np.testing.assert_allclose(voxels, VOXELS, atol=1e-3)
    if affine is None:
        np.testing.assert_allclose(found[:3, :3], np.diag([2, 3, 4]), atol=1e-5)
    else:
        np.testing.assert_allclose(found, affine, atol=1e-3)


def with_header(path, affine=OBLIQUE, **fields):
    whole = nib.Nifti1Image(VOXELS, affine).to_bytes()
    header = nib.Nifti1Header(whole[:348])
    if "qform" in fields:
        header.set_qform(fields.pop("qform"), code=1)
    for name, value in fields.items():
        header[name] = value
    path.write_bytes(header.binaryblock + whole[348:])
    return path


@pytest.mark.parametrize(("written", "given"), [("a.hdr", "a.hdr"), ("a.hdr", "a.img"), ("a.img.gz", "a.img.gz")])
def test_a_nifti_pair_from_itk_is_its_twin(tmp_path, written, given):
    sitk.WriteImage(sitk.ReadImage(with_header(tmp_path / "twin.nii")), tmp_path / written)
    assert_twin(ReadVolume()(tmp_path / given), OBLIQUE)
    assert set(tmp_path.glob("a.*")) <= set(sources_of(tmp_path / given))
    assert len(bids.volumes(tmp_path.glob("a.*"))) == 1


@pytest.mark.parametrize("name", ["a.mgh", "a.mgz"])
def test_mgh_is_its_twin(tmp_path, name):
    stored = nib.Nifti1Image(VOXELS, OBLIQUE).as_reoriented([[0, -1], [2, 1], [1, -1]])
    assert_twin(ReadVolume()(write_mgh(tmp_path / name, stored.get_fdata(), stored.affine)), OBLIQUE)
    series = Series(write_mgh(tmp_path / name, np.stack([VOXELS, 2 * VOXELS], -1), OBLIQUE, tr_ms=2500))
    assert series.step_s == 2.5
    np.testing.assert_array_equal(list(series), [VOXELS, 2 * VOXELS])
    with pytest.raises(InputError, match='"orientation"'):
        ReadVolume()(write_mgh(tmp_path / name, VOXELS, OBLIQUE, placed=False))


def test_ecat_is_its_twin_and_asks_unless_head_first_and_supine(tmp_path):
    assert_twin(ReadVolume()(write_ecat(tmp_path / "a.v", [VOXELS[::-1, ::-1, ::-1]])))
    for position in (0, 2, 8):
        path = write_ecat(tmp_path / "a.v", [VOXELS[:, ::-1, ::-1]], position=position)
        with pytest.raises(InputError, match=r'left and right are unknown. Set "orientation"'):
            ReadVolume()(path)
        assert_twin(ReadVolume(orientation="RPI")(path))


def test_an_ecat_list_of_frames_that_never_ends_is_refused(tmp_path):
    content = bytearray(write_ecat(tmp_path / "a.v", [VOXELS]).read_bytes())
    content[516:520] = (len(content) // 512 + 1).to_bytes(4, "big")
    (tmp_path / "a.v").write_bytes(content + content[512:1024])
    with pytest.raises(InputError, match="list of frames"):
        ReadVolume()(tmp_path / "a.v")


@pytest.mark.parametrize(
    ("codes", "stored", "sizes"),
    [("LAS", VOXELS[::-1], (2, 3, 4)), ("ras", VOXELS, (2, 3, 4)), ("ASL", VOXELS[::-1].transpose(1, 2, 0), (3, 4, 2))],
)
def test_analyze_needs_to_be_told_which_side_is_left(tmp_path, codes, stored, sizes):
    nib.save(nib.AnalyzeImage(stored, np.diag([*sizes, 1])), tmp_path / "a.img")
    with pytest.raises(InputError, match=r'Analyze.*"orientation".*LAS'):
        ReadVolume()(tmp_path / "a.img")
    assert_twin(ReadVolume(orientation=codes)(tmp_path / "a.hdr"))


def test_spm_s_matrix_places_an_analyze_pair_unless_it_leaves_out_the_flip(tmp_path):
    nib.save(nib.AnalyzeImage(VOXELS, np.diag([2, 3, 4, 1])), tmp_path / "a.img")
    from_one = OBLIQUE @ from_matvec(np.eye(3), [-1, -1, -1])
    scipy.io.savemat(tmp_path / "a.mat", {"mat": from_one})
    assert_twin(ReadVolume()(tmp_path / "a.img"), OBLIQUE)
    scipy.io.savemat(tmp_path / "a.mat", {"M": from_one})
    with pytest.raises(InputError, match='"orientation"'):
        ReadVolume()(tmp_path / "a.img")
    assert_twin(ReadVolume(orientation="RAS")(tmp_path / "a.img"), OBLIQUE)


def test_orientation_never_overrules_a_file_that_knows(tmp_path):
    assert_twin(ReadVolume(orientation="LAS")(with_header(tmp_path / "a.nii")), OBLIQUE)


@pytest.mark.parametrize(("code", "mm"), [(1, 1e3), (3, 1e-3), (2, 1), (0, 1)])
def test_nifti_s_unit_of_length_is_obeyed(tmp_path, code, mm):
    path = with_header(tmp_path / "a.nii", np.diag([1 / mm] * 3 + [1]) @ OBLIQUE, xyzt_units=code + 8)
    assert_twin(ReadVolume()(path), OBLIQUE)
    assert Series(path).step_s == 1


def test_mm_that_are_called_metres_stay_mm(tmp_path):
    affine = np.diag([20.0, 20, 20, 1])
    with quality.recording() as record:
        assert_twin(ReadVolume()(with_header(tmp_path / "a.nii", affine, xyzt_units=1)), affine)
    assert "xyzt_units" in record.warnings[0]


@pytest.mark.parametrize("signs", [(-1, 1, 1), (-1, -1, 1)])
def test_a_left_right_conflict_between_sform_and_qform_is_refused(tmp_path, signs):
    qform = np.diag([*signs, 1]) @ OBLIQUE
    path = with_header(tmp_path / "a.nii", qform=qform)
    with pytest.raises(InputError, match=r"sform \(RAS\) and qform \(L.S\) disagree"):
        ReadVolume()(path)
    assert_twin(ReadVolume(orientation="RAS")(path), OBLIQUE)
    np.testing.assert_allclose(ReadVolume("".join(nib.aff2axcodes(qform)))(path).affine, qform, atol=1e-3)


def test_an_sform_that_a_registration_moved_is_no_conflict(tmp_path):
    assert_twin(ReadVolume()(with_header(tmp_path / "a.nii", qform=np.diag([2, 3, 4, 1]))), OBLIQUE)


@pytest.mark.parametrize("modality", [None, "PT"])
@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.i.hdr", b"!INTERFILE\n", "Interfile.*medcon"),
        ("a.hdr", b"!INTERFILE\n", "Interfile.*medcon"),
        ("a.mnc", b"\x89HDF", "MINC.*mnc2nii"),
        ("a.nrrd", b"NRRD0004", "NRRD.*Convert"),
        ("a.PAR", b"# === DATA", "PAR/REC.*dcm2niix"),
        ("a.tar.gz", b"\x1f\x8b", "tar archive.*Unpack"),
        ("a.nii.gz", b"version https://git-lfs.github.com/spec/v1", "git lfs pull"),
        ("a.nii", b"<!DOCTYPE html>", "web page"),
        ("a.img", b"\0" * 999, "a.hdr is missing"),
        ("a.v", b"\0" * 999, "ECAT 6"),
        ("a", b"\x89PNG", "picture"),
        ("a.xyz", b"?" * 999, "NIfTI, Analyze, MGH or ECAT"),
    ],
)
def test_an_unread_file_is_named_for_what_it_is(tmp_path, modality, name, content, message):
    (tmp_path / name).write_bytes(content)
    with pytest.raises(InputError, match=message):
        ReadVolume(modality=modality)(tmp_path / name)


def test_a_folder_or_archive_without_dicom_says_what_it_holds(tmp_path):
    with pytest.raises(InputError, match="folder is empty"):
        ReadVolume(modality="PT")(tmp_path)
    (tmp_path / "a.mnc").write_bytes(b"CDF\x01")
    with pytest.raises(InputError, match=r"holds a\.mnc, which is a MINC"):
        ReadVolume(modality="PT")(tmp_path)
    with_header(tmp_path / "b.nii")
    with pytest.raises(InputError, match=r"holds b\.nii.*Give that file"):
        ReadVolume(modality="PT")(tmp_path)
    with zipfile.ZipFile(tmp_path / "c.zip", "w") as archive:
        archive.write(tmp_path / "b.nii", "scan/b.nii")
    with pytest.raises(InputError, match=r"holds b\.nii.*Unpack"):
        ReadVolume(modality="PT")(tmp_path / "c.zip")


@pytest.mark.parametrize("name", ["a.nii", "a.hdr", "a.mgh", "a.v"])
def test_a_header_with_random_damage_is_read_or_refused(tmp_path, name):
    path, rng, refused = tmp_path / name, np.random.default_rng(0), 0
    writers = {"a.mgh": lambda: write_mgh(path, VOXELS, OBLIQUE), "a.v": lambda: write_ecat(path, [VOXELS])}
    writers.get(name, lambda: nib.save(nib.Nifti1Image(VOXELS, OBLIQUE), path))()
    whole = np.frombuffer(path.read_bytes(), np.uint8)
    for _ in range(150):
        content = whole.copy()
        content[rng.integers({"a.v": 1120, "a.mgh": 90}.get(name, 348), size=4)] = rng.integers(256, size=4)
        path.write_bytes(content.tobytes())
        try:
            with np.errstate(all="ignore"):
                assert ReadVolume()(path).affine.isfinite().all()
        except InputError as error:
            assert len(error.lines) == 1
            refused += 1
    assert 0 < refused < 150


def test_the_dictionary_version_is_batched_by_monai(tmp_path):
    rows = [{"t1": str(with_header(tmp_path / name))} for name in ("a.nii", "b_space-MNI152NLin6Asym.nii")]
    dataset = CacheDataset(rows, pickle.loads(pickle.dumps(ReadVolumed(keys="t1"))), progress=False)
    for order in ([0, 1], [1, 0]):
        (batch,) = DataLoader(dataset, batch_sampler=[order])
        np.testing.assert_array_equal(batch["t1"][:, 0], [VOXELS, VOXELS])
