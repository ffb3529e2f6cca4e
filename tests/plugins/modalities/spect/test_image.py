import struct
import zlib
from pathlib import Path

import nibabel as nib
import numpy as np
import pydicom
import pytest
from PIL import Image

from neurobraid import extract, quality
from neurobraid.errors import InputError
from neurobraid_plugins.modalities.image import Picture

SAMPLES = Path(pydicom.__file__).parent / "data" / "test_files"
GREY = np.random.default_rng(0).integers(0, 256, (128, 128), dtype=np.uint8)


def read(path, **settings):
    return extract("image", path, **settings).numpy()


def saved(path, values, **options):
    Image.fromarray(values).save(path, **options)
    return path


def test_a_grey_png_of_the_right_size_is_exactly_its_pixels(tmp_path):
    np.testing.assert_array_equal(read(saved(tmp_path / "a.png", GREY))[0], GREY.astype(np.float32) / 255)


@pytest.mark.parametrize("colour", [False, True])
@pytest.mark.parametrize("channels_first", [False, True])
@pytest.mark.parametrize(
    "stored", [np.uint8, np.int64, np.float32, lambda values: values / 255, lambda values: values * np.uint16(257)]
)
def test_an_array_gives_what_its_png_gives(tmp_path, colour, channels_first, stored):
    values = np.dstack([GREY, GREY.T, GREY[::-1]])[:90] // 2 if colour else GREY[:90] // 2
    array = np.moveaxis(np.atleast_3d(values), 2, 0) if channels_first else values
    np.save(tmp_path / "a.npy", stored(array))
    expected = read(saved(tmp_path / "a.png", values), colour=colour)
    np.testing.assert_allclose(read(tmp_path / "a.npy", colour=colour), expected, atol=1e-6)


def test_an_array_of_another_range_is_stretched_and_a_volume_is_refused(tmp_path):
    np.save(tmp_path / "a.npy", 4.0 * GREY - 300)
    np.testing.assert_allclose(read(tmp_path / "a.npy")[0], GREY / 255, atol=1e-6)
    np.save(tmp_path / "a.npy", np.ones((9, 9, 9)))
    with pytest.raises(InputError, match=r"shape \(9, 9, 9\)"):
        read(tmp_path / "a.npy")


def test_sixteen_bits_give_what_eight_do(tmp_path):
    deep = saved(tmp_path / "a.png", GREY.astype(np.uint16) * 257)
    np.testing.assert_allclose(read(deep)[0], GREY / 255, atol=1e-6)


def test_twelve_bits_in_a_sixteen_bit_file_are_reported_and_a_window_repairs_them(tmp_path):
    path = saved(tmp_path / "a.png", GREY.astype(np.uint16) * 16)
    with quality.recording() as record:
        read(path)
    assert "nearly black" in record.warnings[0]
    np.testing.assert_allclose(read(path, window=[0, 4080])[0], GREY / 255, atol=1e-6)


def test_a_wide_picture_is_padded_and_not_stretched(tmp_path):
    result = read(saved(tmp_path / "a.png", np.full((100, 400), 255, np.uint8)), size=32)[0]
    expected = np.zeros((32, 32))
    expected[12:20] = 1
    np.testing.assert_allclose(result, expected, atol=1e-6)


def test_colour_is_kept_only_when_asked_for(tmp_path):
    red = saved(tmp_path / "a.png", np.full((16, 16, 3), (255, 0, 0), np.uint8))
    np.testing.assert_allclose(read(red, size=16)[:, 0, 0], [0.299], atol=1e-6)
    np.testing.assert_allclose(read(red, size=16, colour=True)[:, 0, 0], [1, 0, 0])
    assert read(saved(tmp_path / "b.png", GREY), colour=True).shape == (3, 128, 128)


def test_what_is_transparent_is_black(tmp_path):
    assert read(saved(tmp_path / "a.png", np.full((16, 16, 4), (255, 255, 255, 0), np.uint8))).max() == 0


def test_a_photograph_is_turned_as_its_exif_says(tmp_path):
    upright = np.zeros((128, 128), np.uint8)
    upright[:64, :32] = 255
    exif = Image.Exif()
    exif[0x0112] = 6
    path = saved(tmp_path / "a.jpg", np.rot90(upright), exif=exif, quality=95)
    np.testing.assert_allclose(read(path)[0], upright / 255, atol=0.03)


@pytest.mark.parametrize("name", ["MR_small_RLE", "MR_small_jpeg_ls_lossless", "MR_small_bigendian"])
@pytest.mark.parametrize("shown_as", ["MONOCHROME2", "MONOCHROME1"])
def test_dicom_is_rescaled_windowed_and_inverted_in_any_encoding(tmp_path, name, shown_as):
    plain, dataset = pydicom.dcmread(SAMPLES / "MR_small.dcm"), pydicom.dcmread(SAMPLES / f"{name}.dcm")
    dataset.PhotometricInterpretation, dataset.RescaleSlope, dataset.RescaleIntercept = shown_as, 2, -100
    dataset.WindowCenter, dataset.WindowWidth = [1000, 5], [2000, 10]
    dataset.save_as(tmp_path / "IM0001")
    expected = ((plain.pixel_array * 2.0 - 100) / 1999).clip(0, 1)
    expected = 1 - expected if shown_as == "MONOCHROME1" else expected
    np.testing.assert_allclose(read(tmp_path / "IM0001", size=64)[0], expected, atol=1e-5)


@pytest.mark.parametrize("name", ["SC_rgb_jpeg_gdcm", "SC_ybr_full_422_uncompressed", "SC_rgb_rle_16bit"])
def test_colour_dicom_comes_out_as_rgb(name):
    expected = pydicom.dcmread(SAMPLES / "SC_rgb_rle.dcm").pixel_array.transpose(2, 0, 1) / 255
    np.testing.assert_allclose(read(SAMPLES / f"{name}.dcm", size=100, colour=True), expected, atol=0.03)


def test_a_nifti_slice_is_shown_front_up_and_left_on_the_right_however_it_is_stored(tmp_path):
    values = np.zeros((16, 8, 5), np.float32)
    values[:8, 4:, 2] = 7
    image = nib.Nifti1Image(values, np.diag([1.0, 2, 3, 1]))
    expected = np.zeros((16, 16))
    expected[:8, 8:] = 1
    for stored in (image, image.as_reoriented([[2, -1], [0, 1], [1, -1]]), image.slicer[:, :, 2:3]):
        stored.to_filename(tmp_path / "a.nii.gz")
        np.testing.assert_allclose(read(tmp_path / "a.nii.gz", size=16)[0], expected, atol=0.26)
        assert Picture().transform()(tmp_path / "a.nii.gz").meta["sides"] == ("R", "L")
    nib.MGHImage(values, image.affine).to_filename(tmp_path / "a.mgz")
    np.testing.assert_allclose(read(tmp_path / "a.mgz", size=16)[0], expected, atol=0.26)


@pytest.mark.parametrize("kept", [0, 40, 0.6])
@pytest.mark.parametrize("name", ["a.png", "a.jpg", "a.dcm", "a.nii", "a.nii.gz"])
def test_an_empty_or_truncated_file_is_refused_in_one_line(tmp_path, name, kept):
    path = tmp_path / name
    if name == "a.dcm":
        path.write_bytes((SAMPLES / "MR_small.dcm").read_bytes())
    elif ".nii" in name:
        nib.Nifti1Image(GREY, np.eye(4)).to_filename(path)
    else:
        saved(path, GREY)
    whole = path.read_bytes()
    path.write_bytes(whole[: int(kept * len(whole)) if kept < 1 else kept])
    with pytest.raises(InputError) as error:
        read(path)
    assert len(error.value.lines) == 1


@pytest.mark.parametrize("side", [9_000, 60_000])
def test_a_png_that_claims_a_huge_size_is_refused(tmp_path, side):
    content = bytearray(saved(path := tmp_path / "a.png", GREY).read_bytes())
    content[16:24] = struct.pack(">II", side, side)
    content[29:33] = struct.pack(">I", zlib.crc32(content[12:29]))
    path.write_bytes(content)
    with pytest.raises(InputError, match="limit"):
        read(path)


def test_a_clip_is_not_taken_for_a_picture():
    with pytest.raises(InputError, match="2 frames"):
        read(SAMPLES / "SC_rgb_rle_2frame.dcm")


def test_a_very_wide_picture_keeps_its_content(tmp_path):
    wide = np.repeat(GREY[:2, :2], 4500, 1).repeat(200, 0)
    np.testing.assert_allclose(read(saved(tmp_path / "a.png", wide))[0, 62, [30, 100]], GREY[0, :2] / 255, atol=1e-3)


def test_a_packed_nifti_with_a_wrong_checksum_is_refused(tmp_path):
    nib.save(nib.Nifti1Image(GREY, np.eye(4)), path := tmp_path / "a.nii.gz")
    packed = bytearray(path.read_bytes())
    packed[-6] ^= 1
    path.write_bytes(packed)
    with pytest.raises(InputError, match="damaged"):
        read(path)
