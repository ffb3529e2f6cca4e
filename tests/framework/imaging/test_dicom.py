import shutil
import zipfile

import numpy as np
import pytest
from pydicom import Dataset, uid

from neurobraid import quality
from neurobraid.errors import InputError
from neurobraid.imaging import ReadVolume, dicom
from neurobraid.imaging.reading import voxels_and_affine
from neurobraid.simulation.pet_dicom import BQ_PER_ML_AT_SUV_1, pet_slices, write_pet_dicom

VOXELS = np.random.default_rng(0).uniform(1, 9, (64, 48, 5))
AFFINE = np.diag([2.0, 3, 4, 1])
UNCOUNTED = {"NumberOfSlices": None, "ImageIndex": None}


def assert_twin(volume, expected=VOXELS):
    voxels, affine = voxels_and_affine(volume)
    np.testing.assert_allclose(voxels / BQ_PER_ML_AT_SUV_1, expected, atol=1e-3)
    np.testing.assert_allclose(affine[:3, :3], AFFINE[:3, :3], atol=1e-5)


def zipped(folder, name="scan/{}"):
    with zipfile.ZipFile(folder.with_suffix(".zip"), "w", zipfile.ZIP_DEFLATED) as archive:
        for file in sorted(folder.iterdir()):
            archive.writestr(name.format(file.name), file.read_bytes())
        archive.writestr("__MACOSX/scan/._1.dcm", b"\0")
    shutil.rmtree(folder)
    return folder.with_suffix(".zip")


def test_a_sagittal_mr_series_is_its_twin(tmp_path):
    sagittal = AFFINE[:, [1, 2, 0, 3]]
    write_pet_dicom(tmp_path, VOXELS[:6].transpose(1, 2, 0), sagittal, Modality="MR", SOPClassUID=uid.MRImageStorage)
    assert_twin(ReadVolume(modality="MR")(tmp_path), VOXELS[:6])
    with pytest.raises(InputError, match="of modality MR, but PT is needed"):
        ReadVolume(modality="PT")(tmp_path)


@pytest.mark.parametrize("step", [4, -4])
def test_nm_slices_that_share_the_detector_s_position_follow_the_signed_spacing(tmp_path, step):
    stored = VOXELS if step > 0 else VOXELS[:, :, ::-1]
    for image in pet_slices(stored, AFFINE, Modality="NM", SpacingBetweenSlices=step):
        detector = Dataset()
        detector.ImagePositionPatient, detector.ImageOrientationPatient = [0, 0, 0], image.ImageOrientationPatient
        del image.ImagePositionPatient, image.ImageOrientationPatient
        image.DetectorInformationSequence = [detector]
        image.save_as(tmp_path / image.SOPInstanceUID, enforce_file_format=True)
    assert_twin(ReadVolume(modality="NM")(tmp_path))


@pytest.mark.parametrize(
    ("characters", "description"), [("ISO_IR 192", "Schädel 脳"), ("ISO_IR 144", "Мозг"), ("GB18030", "脑部")]
)
def test_text_is_read_in_its_own_character_set(tmp_path, characters, description):
    tags = {"SpecificCharacterSet": characters, "PatientID": description}
    write_pet_dicom(tmp_path, VOXELS, AFFINE, SeriesNumber=1, SeriesDescription=description, **tags)
    write_pet_dicom(tmp_path, VOXELS, AFFINE, SeriesNumber=2, **tags)
    assert dicom.read_series(tmp_path, "PT", description).first.text("PatientID") == description


@pytest.mark.parametrize("shared", [{}, {"SeriesInstanceUID": "1.2.3"}, {"SeriesInstanceUID": None}])
def test_a_slice_stands_for_its_own_person_s_series_alone(tmp_path, shared):
    for person, times in (("A", 1), ("B", 2)):
        for image in pet_slices(times * VOXELS, AFFINE, PatientID=person, **shared):
            image.save_as(tmp_path / f"{person}{image.InstanceNumber}", enforce_file_format=True)
    assert dicom.files_of(tmp_path / "B2", "PT") == sorted(tmp_path.glob("B*"))
    assert_twin(ReadVolume(modality="PT")(tmp_path / "B2"), 2 * VOXELS)
    with pytest.raises(InputError, match="2 PT series of 2 people"):
        dicom.read_series(tmp_path, "PT")
    (tmp_path / "B5").write_bytes((tmp_path / "B5").read_bytes()[:500])
    with pytest.raises(InputError, match="B5 is empty, truncated"):
        dicom.read_series(tmp_path / "B2", "PT")


def test_lost_end_slices_show_in_whichever_count_the_header_has(tmp_path):
    def without(number, **tags):
        shutil.rmtree(tmp_path)
        write_pet_dicom(tmp_path, VOXELS, AFFINE, **tags)
        (tmp_path / f"PT1_{number:04d}.dcm").unlink(missing_ok=True)
        with quality.recording() as record:
            ReadVolume(modality="PT")(tmp_path)
        return " ".join(record.warnings)

    with pytest.raises(InputError, match=r"ImageIndex .* starts at 2"):
        without(1, NumberOfSlices=None)
    assert "InstanceNumber" in without(1, **UNCOUNTED)
    assert "ImagesInAcquisition" in without(5, ImagesInAcquisition=5, **UNCOUNTED)
    assert not without(0, ImagesInAcquisition=5, **UNCOUNTED)


@pytest.mark.parametrize("name", ["scan/{}", "../{}"])
def test_an_archive_is_its_twin_and_nothing_is_written(tmp_path, name):
    archive = zipped(write_pet_dicom(tmp_path / "deep" / "pet", VOXELS, AFFINE), name)
    assert_twin(ReadVolume(modality="PT")(archive))
    assert sorted(tmp_path.rglob("*")) == [archive.parent, archive]


@pytest.mark.parametrize(("limit", "value"), [("ARCHIVE_BYTES", 20_000), ("ARCHIVE_FILES", 3)])
def test_an_archive_is_held_to_the_limits_before_any_member_is_opened(tmp_path, monkeypatch, limit, value):
    archive = zipped(write_pet_dicom(tmp_path / "pet", np.ones_like(VOXELS), AFFINE))
    assert archive.stat().st_size < 20_000
    monkeypatch.setattr(dicom, limit, value)
    monkeypatch.delattr(zipfile.ZipFile, "open")
    with pytest.raises(InputError, match="the limit is"):
        dicom.read_series(archive, "PT")


def test_an_archive_with_random_damage_gives_the_right_values_or_is_refused(tmp_path):
    archive, rng = zipped(write_pet_dicom(tmp_path / "pet", VOXELS[:4, :4], AFFINE)), np.random.default_rng(0)
    whole, refused = archive.read_bytes(), 0
    for _ in range(120):
        content = bytearray(whole)
        content[rng.integers(len(whole))] ^= 1 << int(rng.integers(8))
        archive.write_bytes(content)
        try:
            assert_twin(ReadVolume(modality="PT")(archive), VOXELS[:4, :4])
        except InputError:
            refused += 1
    assert refused > 60
