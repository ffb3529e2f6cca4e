"""Every way to store one volume gives the same values at the same places."""

import shutil

import nibabel as nib
import numpy as np
import pydicom
import pytest
from nibabel.affines import from_matvec
from scipy import ndimage
from tests.plugins.modalities.spect.encodings import ENCODINGS, rewritten

from neurobraid import extract, quality
from neurobraid.errors import InputError
from neurobraid.imaging.reading import voxels_and_affine
from neurobraid.simulation.dat_dicom import write_nm
from neurobraid_plugins.modalities.spect import Spect

COUNTS = np.random.default_rng(0).uniform(1, 100, (8, 6, 5)).astype(np.float32)
AFFINE = from_matvec(np.diag([2.0, 3, 4]), [-7, 11, 30])


@pytest.fixture
def scan(tmp_path):
    write_nm(tmp_path / "scan.dcm", COUNTS, AFFINE, "sub-01")
    return tmp_path / "scan.dcm"


def read(path):
    return voxels_and_affine(extract("spect", path, output="volume"))


@pytest.mark.parametrize("encoding", ENCODINGS)
def test_an_encoding_changes_no_value_and_no_position(scan, encoding):
    counts, affine = read(rewritten(scan, encoding))
    np.testing.assert_allclose(counts, COUNTS, atol=0.01)
    np.testing.assert_allclose(affine, AFFINE, atol=1e-3)


@pytest.mark.parametrize("descending", [False, True])
def test_simpleitk_places_a_simulated_file_where_we_do(tmp_path, descending):
    import SimpleITK as sitk

    write_nm(tmp_path / "scan.dcm", COUNTS, AFFINE, "sub-01", descending=descending)
    sitk.WriteImage(sitk.ReadImage(tmp_path / "scan.dcm", sitk.sitkFloat32), tmp_path / "scan.nii")
    for ours, theirs in zip(read(tmp_path / "scan.dcm"), read(tmp_path / "scan.nii"), strict=True):
        np.testing.assert_allclose(ours, theirs, atol=1e-3)


def one_file_for_each_slice(scan, folder, *, own_positions):
    """Numbered against their order in space. Some exports repeat the first slice's position in every file."""
    folder.mkdir(exist_ok=True)
    for number, frame in enumerate(pydicom.dcmread(scan).pixel_array):
        header = pydicom.dcmread(scan)
        header.PixelData, header.NumberOfFrames, header.InstanceNumber = frame.tobytes(), 1, number + 1
        header.SliceVector = number + 1
        if own_positions:
            header.update(header.DetectorInformationSequence[0])
            del header.DetectorInformationSequence
            header.ImagePositionPatient[2] += number * header.SpacingBetweenSlices
        header.save_as(folder / f"{header.PatientID}_{9 - number}.dcm")
    return sorted(folder.glob(f"{header.PatientID}_*"))


@pytest.mark.parametrize("descending", [False, True])
@pytest.mark.parametrize("own_positions", [False, True])
def test_one_file_for_each_slice_gives_the_same_volume(tmp_path, descending, own_positions):
    write_nm(tmp_path / "scan.dcm", COUNTS, AFFINE, "sub-01", descending=descending)
    files = one_file_for_each_slice(tmp_path / "scan.dcm", tmp_path / "slices", own_positions=own_positions)
    for source in (files[2], tmp_path / "slices", shutil.make_archive(tmp_path / "export", "zip", tmp_path / "slices")):
        counts, affine = read(source)
        np.testing.assert_allclose(counts, COUNTS, atol=0.01)
        np.testing.assert_allclose(affine, AFFINE, atol=1e-3)
    files[2].unlink()
    with pytest.raises(InputError, match="missing"):
        read(tmp_path / "slices")


def test_two_people_in_one_folder_each_get_their_own_slices(tmp_path):
    files = {}
    for gain, subject in enumerate(("P1", "P2"), 1):
        write_nm(tmp_path / "scan.dcm", gain * COUNTS, AFFINE, subject)
        files[subject] = one_file_for_each_slice(tmp_path / "scan.dcm", tmp_path / "all", own_positions=True)
    found = {each.subject: each.paths[0] for each in Spect.find([*files["P1"], *files["P2"]])}
    for gain, subject in enumerate(("P1", "P2"), 1):
        assert sorted(Spect().sources(found[subject])) == files[subject]
        np.testing.assert_allclose(read(found[subject])[0], gain * COUNTS, atol=0.02)


def test_slice_thickness_stands_in_for_a_missing_spacing_with_a_warning(scan):
    with quality.recording() as record:
        _, affine = read(rewritten(scan, lambda header: header.pop("SpacingBetweenSlices")))
    np.testing.assert_allclose(affine, AFFINE)
    assert "SliceThickness" in record.warnings[0]


@pytest.mark.parametrize(
    ("tag", "value", "message"),
    [
        ("ImageType", ["ORIGINAL", "PRIMARY", "TOMO", "EMISSION"], r"raw projections \(ImageType TOMO\)"),
        ("ImageType", ["ORIGINAL", "PRIMARY", "GATED TOMO", "EMISSION"], "raw projections"),
        ("ImageType", ["ORIGINAL", "PRIMARY", "STATIC", "EMISSION"], r"planar image \(ImageType STATIC\)"),
        ("ImageType", ["ORIGINAL", "PRIMARY", "WHOLE BODY", "EMISSION"], "planar"),
        ("ImageType", ["DERIVED", "PRIMARY", "RECON GATED TOMO", "EMISSION"], "gated"),
        ("ImageType", ["DERIVED", "PRIMARY", "RECON TOMO", "TRANSMISSION"], "attenuation map"),
        ("ImageType", "DERIVED", "does not say"),
        ("Modality", "CT", "modality CT, but NM is needed"),
        ("DetectorInformationSequence", [pydicom.Dataset()], "left cannot be told from right"),
        ("PixelSpacing", None, "PixelSpacing"),
        ("PixelSpacing", 4, "geometry"),
        ("SliceVector", [1, 2, 3, 5, 6], "missing or repeated slices"),
        ("NumberOfFrames", 9, "cut short"),
        ("NumberOfFrames", 2**30, "limit"),
        ("PixelData", bytes(480), "no counts"),
    ],
)
def test_what_is_no_usable_volume_is_refused_by_name(scan, tag, value, message):
    with pytest.raises(InputError, match=message) as error:
        read(rewritten(scan, lambda header: setattr(header, tag, value)))
    assert len(error.value.lines) == 1


def test_a_file_cut_anywhere_is_refused(scan):
    whole = scan.read_bytes()
    for kept in range(0, len(whole) - 1, 23):
        scan.write_bytes(whole[:kept])
        with pytest.raises(InputError):
            read(scan)


def test_the_reconstruction_is_found_in_an_export_folder_unless_there_are_two(scan):
    rewritten(scan, lambda header: setattr(header, "ImageType", ["ORIGINAL", "PRIMARY", "TOMO"]))
    scan.with_name("notes.txt").write_text("no scan")
    np.testing.assert_allclose(read(scan.parent)[0], COUNTS, atol=0.01)
    write_nm(scan.with_name("other.dcm"), COUNTS, AFFINE, "sub-01")
    with pytest.raises(InputError, match=r"2 reconstructions \(other.dcm, scan.dcm\)"):
        read(scan.parent)


def test_a_real_phantom_has_its_known_counts_and_size(data):
    volume = extract("spect", data / "spect_nm_dicom/jaszczak_recon_tomo.dcm", output="volume")
    assert (volume.double().sum(), volume.max()) == (124_591_663, 1851)
    np.testing.assert_allclose(volume.affine[:3], from_matvec(-4.13 * np.eye(3), [0, 264.32, -165.2])[:3], atol=0.01)
    section = ndimage.gaussian_filter(volume[0].numpy().sum(2), 1)
    across = 2 * 4.13 * np.sqrt((section > section.max() / 2).sum() / np.pi)
    assert across == pytest.approx(214, abs=8)


def test_a_real_phantom_gets_no_binding_ratio(data):
    with pytest.raises(InputError, match="registration failed"):
        extract("spect", data / "spect_nm_dicom/jaszczak_recon_tomo.dcm", output="sbr")


def test_a_real_planar_image_is_refused(data):
    with pytest.raises(InputError, match="planar image"):
        read(data / "spect_nm_dicom/planar_uniformity_static.dcm")


def test_damage_that_shows_only_when_an_element_is_used_is_one_line(scan):
    scan.write_bytes(scan.read_bytes().replace(b"\x08\x00\x60\x00CS", b"\x08\x00\x60\x00C\xee"))
    with pytest.raises(InputError, match="damaged"):
        read(scan)


def test_a_volume_on_the_grid_of_the_atlas_is_not_registered(tmp_path):
    for name, voxels in (("scan", COUNTS), ("atlas", np.ones_like(COUNTS))):
        nib.save(nib.Nifti1Image(voxels, AFFINE), tmp_path / f"{name}.nii")
    means = extract("spect", tmp_path / "scan.nii", atlas=tmp_path / "atlas.nii", output="volume")
    assert means.item() == pytest.approx(COUNTS.mean())
