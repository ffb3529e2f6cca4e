from pathlib import Path

import nibabel as nib
import numpy as np
import pydicom
import pytest
import SimpleITK as sitk
from nibabel.affines import from_matvec
from pydicom import uid
from pydicom.fileset import FileSet
from scipy.spatial.transform import Rotation
from tests.plugins.modalities.pet.exports import SUV, enhanced, read, save, slices

from neurobraid import extract
from neurobraid.errors import InputError
from neurobraid.simulation.pet_dicom import pet_slices, write_pet_dicom
from neurobraid_plugins.modalities.pet import Pet

LOPSIDED = np.random.default_rng(0).uniform(1, 9, (16, 12, 5))
OBLIQUE = from_matvec(Rotation.from_euler("xz", [20, 170], degrees=True).as_matrix() * [2, 3, 4], [90, 80, -40])


def test_the_geometry_is_the_one_that_simpleitk_reads(tmp_path):
    folder = write_pet_dicom(tmp_path / "pet", LOPSIDED, OBLIQUE)
    sitk.WriteImage(
        sitk.ReadImage(sitk.ImageSeriesReader.GetGDCMSeriesFileNames(str(folder)), sitk.sitkFloat32),
        tmp_path / "itk.nii",
    )
    ours = extract("pet", folder)
    np.testing.assert_allclose(ours.affine, nib.load(tmp_path / "itk.nii").affine, atol=1e-3)
    np.testing.assert_allclose(ours.affine, OBLIQUE, atol=1e-3)
    np.testing.assert_allclose(ours[0], LOPSIDED, atol=1e-3)


def recode(image, syntax, scratch):
    if syntax == uid.RLELossless:
        image.compress(syntax)
    elif syntax.is_compressed:
        compressor = "JPEG" if syntax == uid.JPEGLosslessSV1 else "JPEG2000"
        sitk.WriteImage(sitk.GetImageFromArray(image.pixel_array), scratch, True, compressor=compressor)
        packed = pydicom.dcmread(scratch)
        assert packed.file_meta.TransferSyntaxUID == syntax
        image["PixelData"] = packed["PixelData"]
    elif not syntax.is_little_endian:
        image.PixelData = image.pixel_array.astype(">i2").tobytes()
    image.file_meta.TransferSyntaxUID = syntax
    return image


@pytest.mark.parametrize(
    "syntax",
    [
        uid.ImplicitVRLittleEndian,
        uid.ExplicitVRBigEndian,
        uid.DeflatedExplicitVRLittleEndian,
        uid.RLELossless,
        uid.JPEGLosslessSV1,
        uid.JPEG2000Lossless,
    ],
    ids=lambda syntax: syntax.keyword,
)
def test_every_encoding_gives_the_same_image(tmp_path, syntax):
    volume = np.tile(LOPSIDED, (4, 4, 1))
    images = [recode(image, syntax, tmp_path / "scratch.dcm") for image in pet_slices(volume, OBLIQUE)]
    np.testing.assert_allclose(read(save(tmp_path / "pet", images))[0], volume, atol=1e-3)


def test_a_compressed_enhanced_file_is_read(tmp_path):
    image = enhanced(list(pet_slices(LOPSIDED, OBLIQUE)))
    image.compress(uid.RLELossless)
    np.testing.assert_allclose(read(save(tmp_path, [image]))[0], LOPSIDED, atol=1e-3)


def test_files_without_a_preamble_are_read(tmp_path):
    for number, image in enumerate(slices()):
        del image.file_meta
        image.save_as(tmp_path / str(number), implicit_vr=True)
    np.testing.assert_allclose(read(tmp_path)[0], SUV, rtol=1e-4)


@pytest.mark.filterwarnings("ignore")
def test_the_pet_is_found_among_the_ct_a_dose_report_and_a_dicomdir(tmp_path):
    export = FileSet()
    for image in slices(StudyID="1") + slices(9, StudyID="1", Modality="CT", SOPClassUID=uid.CTImageStorage):
        export.add(image)
    export.write(tmp_path)
    report = slices(Modality="SR", SOPClassUID=uid.XRayRadiationDoseSRStorage, PixelData=None, count=1)
    save(tmp_path, report + slices(SOPClassUID=uid.SecondaryCaptureImageStorage, count=1))
    (tmp_path / "README.TXT").write_text("Viewer instructions")
    np.testing.assert_allclose(read(tmp_path)[0], SUV, rtol=1e-4)


def test_two_series_are_listed_and_either_can_be_chosen(tmp_path):
    save(tmp_path, slices(SeriesNumber=3, SeriesDescription="Brain OSEM"), "A")
    save(tmp_path, slices(10_000, SeriesNumber=4, SeriesDescription="Brain PSF"), "B")
    with pytest.raises(InputError, match=r'3 "Brain OSEM".*4 "Brain PSF".*"series"'):
        read(tmp_path)
    with pytest.raises(InputError, match="0 match"):
        read(tmp_path, series=5)
    for source, settings, times in [(".", {"series": 3}, 1), (".", {"series": "psf"}, 2), ("B1", {}, 2)]:
        np.testing.assert_allclose(read(tmp_path / source, **settings)[0], times * SUV, rtol=1e-4)
    assert {tmp_path / f"B{number}" for number in range(4)} <= set(Pet().sources(tmp_path / "B1"))


@pytest.mark.parametrize(
    ("keep", "message"),
    [
        ([0, 1, 3, 4], "missing"),
        ([0, 1, 2, 3], "NumberOfSlices"),
        ([0, 1, 1, 2, 3, 4], "duplicated"),
        ([2], "one slice"),
    ],
)
def test_missing_and_duplicated_slices_are_refused(tmp_path, keep, message):
    images = slices(count=5)
    with pytest.raises(InputError, match=message):
        read(save(tmp_path, [images[z] for z in keep]))


def test_a_dynamic_series_that_lacks_a_whole_frame_is_refused(tmp_path):
    with pytest.raises(InputError, match="NumberOfTimeSlices"):
        read(save(tmp_path, slices(SeriesType=["DYNAMIC", "IMAGE"], NumberOfTimeSlices=2)))


def test_a_series_copied_twice_is_not_taken_for_a_dynamic_one(tmp_path):
    with pytest.raises(InputError, match="share a position and a time"):
        read(save(tmp_path, 2 * slices()))


@pytest.mark.parametrize("z", [0, 2])
def test_a_slice_cut_at_any_length_is_refused(tmp_path, z):
    write_pet_dicom(tmp_path, LOPSIDED, OBLIQUE, NumberOfSlices=None)
    file = sorted(tmp_path.iterdir())[z]
    whole = file.read_bytes()
    for length in range(0, len(whole), 13):
        file.write_bytes(whole[:length])
        with pytest.raises(InputError):
            read(tmp_path)


def test_a_header_that_claims_a_huge_size_is_refused(tmp_path):
    with pytest.raises(InputError, match="limit"):
        read(save(tmp_path, slices(Rows=65535, Columns=65535)))


def test_no_name_or_birth_date_reaches_the_result(tmp_path):
    save(tmp_path, slices(PatientName="Doe^Jane", PatientBirthDate="19470203"))
    kept = repr(extract("pet", tmp_path).meta) + read(tmp_path)[1].model_dump_json()
    assert "Doe" not in kept and "1947" not in kept


def test_compressed_pixels_of_another_size_than_claimed_are_refused(tmp_path):
    packed = pydicom.dcmread(Path(pydicom.__file__).parent / "data/test_files/JPGExtended.dcm")
    images = slices(Rows=500, Columns=500, BitsStored=12, HighBit=11, PixelRepresentation=0)
    for image in images:
        image["PixelData"], image.file_meta.TransferSyntaxUID = packed["PixelData"], uid.JPEGExtended12Bit
    with pytest.raises(InputError, match="size that the header claims"):
        read(save(tmp_path, images))


def test_frames_with_no_times_of_their_own_are_ordered_by_their_index(tmp_path):
    tags = {"Units": "GML", "SeriesType": ["DYNAMIC", "IMAGE"], "SeriesInstanceUID": "1.2.3"}
    images = slices(100, ActualFrameDuration=300_000, **tags) + slices(130, ActualFrameDuration=600_000, **tags)
    for index, image in enumerate(images, 1):
        image.ImageIndex, image.FrameReferenceTime = index, 0
    np.testing.assert_allclose(read(save(tmp_path, images))[0], 120, rtol=1e-5)


def test_an_enhanced_file_may_give_only_its_rescale_type_and_moment_of_correction(tmp_path):
    image = enhanced(slices())
    del image.DecayCorrected
    for frame in image.PerFrameFunctionalGroupsSequence:
        del frame.RealWorldValueMappingSequence
        frame.PixelValueTransformationSequence[0].RescaleType = "Bq/ml"
    np.testing.assert_allclose(read(save(tmp_path, [image]))[0], 7 * SUV, rtol=1e-4)


def test_a_series_gives_way_to_its_nifti_unless_there_are_other_visits(tmp_path):
    def found():
        return [(scan.subject, scan.visit) for scan in Pet.find(sorted(filter(Path.is_file, tmp_path.rglob("*"))))]

    save(tmp_path / "sub-01/a", slices(StudyDate="20240301"))
    (tmp_path / "sub-01/sub-01_pet.nii").touch()
    save(tmp_path / "P02/PET", slices(StudyDate="20240302", PatientID=""))
    assert found() == [("01", ""), ("P02", "20240302")]
    save(tmp_path / "sub-01/b", slices(StudyDate="20250301"))
    assert ("01", "20250301") in found()


@pytest.mark.parametrize("pack", [list, lambda frames: [enhanced(frames)]], ids=["classic", "enhanced"])
def test_a_header_with_random_damage_is_read_or_refused_in_one_line(tmp_path, pack):
    file = save(tmp_path, pack(slices(count=2))) / "IM0"
    whole, rng, refused = file.read_bytes(), np.random.default_rng(0), 0
    for _ in range(250):
        content = bytearray(whole)
        content[rng.integers(128, len(whole))] = rng.choice([rng.integers(256), *b"\0\\-9e"])
        file.write_bytes(content)
        try:
            assert read(tmp_path)[0].shape[2] == 2
        except InputError as error:
            assert len(error.lines) == 1
            refused += 1
        Pet.find(sorted(tmp_path.iterdir()))
    assert 0 < refused < 250
