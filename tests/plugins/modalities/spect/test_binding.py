import re

import nibabel as nib
import numpy as np
import pandas as pd
import pytest
from tests.plugins.modalities.series.phantoms import touch
from tests.plugins.modalities.spect import anatomy
from tests.plugins.modalities.spect.encodings import ENCODINGS, rewritten

from neurobraid import extract, quality
from neurobraid.contracts import Context, Kind
from neurobraid.errors import InputError
from neurobraid.imaging import ToTemplate
from neurobraid.imaging.sampling import sample_at
from neurobraid.simulation.dat import simulate_dat_cohort, simulate_scan
from neurobraid.simulation.dat_dicom import write_nm
from neurobraid_plugins.modalities.spect import Spect, striatum

LEFT_PUTAMEN_LOST = np.array([5, 5, 5, 2, 4.5, 0.5])


def ratios(path, **settings):
    values = extract("spect", path, output="sbr", **settings)
    return pd.Series(values.numpy(), values.meta["names"])


def saved(path, counts, affine):
    nib.Nifti1Image(counts, affine).to_filename(path)
    return path


@pytest.fixture(scope="module")
def cohort(tmp_path_factory):
    return simulate_dat_cohort(tmp_path_factory.mktemp("dat"), people=24)


@pytest.fixture(scope="module")
def truth(cohort):
    return pd.read_csv(cohort.with_name("truth.csv"), index_col="subject")


@pytest.fixture(scope="module")
def lopsided():
    return simulate_scan(LEFT_PUTAMEN_LOST, np.random.default_rng(0))


@pytest.fixture(scope="module")
def in_mni(tmp_path_factory):
    """Occipital 20, caudate 70, and putamen 50 on the right and 40 on the left, with no blur."""
    points, affine = striatum.grid((-96, -130, -90), (96, 100, 108), 2)
    counts = np.float32([20, 70, 70, 50, 40, 50, 40, 20])[striatum.regions(points)]
    return saved(tmp_path_factory.mktemp("mni") / "sub-1_space-MNI152NLin6Asym_spect.nii", counts, affine)


def test_the_twelve_ratios_follow_their_formulas(in_mni):
    found = ratios(in_mni)
    assert len(found) == 12
    expected = {
        "sbr_caudate_left": 2.5,
        "sbr_anterior_putamen_right": 1.5,
        "sbr_posterior_putamen_left": 1.0,
        "putamen_caudate_ratio_right": 0.714,
        "putamen_asymmetry": 22.222,
        "caudate_asymmetry": 0,
    }
    assert found[list(expected)].to_dict() == pytest.approx(expected, abs=1e-3)
    counts = nib.load(in_mni).get_fdata()[:48]
    assert found["sbr_striatum_left"] == pytest.approx(counts[counts > 20].mean() / 20 - 1)


def test_the_slab_keeps_the_strength_of_binding_and_not_the_count_level(in_mni, tmp_path):
    image = nib.load(in_mni)
    brighter = saved(tmp_path / "brighter.nii", image.get_fdata() * 37, image.affine)
    slab = extract("spect", brighter, register=False, thickness_mm=2)[0].numpy()
    assert slab.shape == (64, 64)
    assert (slab[50, 32], slab.max()) == pytest.approx((1 / 6, 3.5 / 6))


def test_measured_ratios_follow_the_true_ones_in_tilted_scans(cohort, truth):
    measured = pd.DataFrame([ratios(cohort.parent / f"spect/{name}.dcm") for name in truth.index], truth.index)
    assert measured[truth.columns].corrwith(truth).min() >= 0.95


def test_they_do_so_in_an_anatomy_that_our_regions_were_not_made_from(data, truth, tmp_path):
    random = np.random.default_rng(0)
    scans = (anatomy.scan(data / "striatal_voi_mni", true, random) for true in truth.to_numpy())
    measured = pd.DataFrame([ratios(saved(tmp_path / "scan.nii", *scan)) for scan in scans], truth.index)
    assert measured[truth.columns].corrwith(truth).min() >= 0.95


def test_no_encoding_swaps_the_sides(lopsided, tmp_path):
    write_nm(path := tmp_path / "scan.dcm", *lopsided, "sub-01")
    expected = ratios(saved(tmp_path / "scan.nii", *lopsided))
    assert expected["sbr_posterior_putamen_right"] > 2 * expected["sbr_posterior_putamen_left"]
    for encoding in ENCODINGS:
        np.testing.assert_allclose(ratios(rewritten(path, encoding))[:10], expected[:10], atol=0.03)


def test_the_slab_says_which_side_is_which_and_a_left_deficit_lies_in_its_left_regions(lopsided, tmp_path):
    with quality.recording() as record:
        result = Spect().transform()(saved(tmp_path / "scan.nii", *lopsided))
    slab, regions = result[0].numpy(), result.meta["regions"]
    labels = np.array(regions["labels"])
    left, right = (labels == 1 + regions["names"].index(f"{side} posterior putamen") for side in ("Left", "Right"))
    assert slab[right].mean() > 1.5 * slab[left].mean()
    assert result.meta["sides"] == ("R", "L")
    assert right[:, :32].sum() == right.sum() == left[:, 32:].sum() > 0
    assert np.array(result.meta["background"])[labels > 0].min() > 0.1
    assert record.picture
    assert record.concerns == 0
    with_disease = [measure for measure in record.measures if re.search("SBR|striatal|Correlation", measure.name)]
    assert [measure.technical for measure in with_disease] == [False] * 5


def test_a_whole_volume_keeps_the_strength_and_the_side_of_binding_and_not_the_count_level(lopsided, tmp_path):
    modality = Spect().within(Context(voxel_mm=4))
    assert modality.output_kind() is Kind.VOLUME
    counts, affine = lopsided
    plain, bright = (
        ToTemplate(4)(modality.transform()(saved(tmp_path / "scan.nii", gain * counts, affine))) for gain in (1, 37)
    )
    np.testing.assert_allclose(bright, plain, atol=0.02)
    right, left, occipital = sample_at(
        plain[0].numpy(), plain.affine.numpy(), [[28, -6, 2], [-28, -6, 2], [20, -85, 8]]
    )
    assert right > 1.5 * left
    assert occipital == pytest.approx(1, abs=0.15)


@pytest.mark.parametrize(
    "spoil",
    [
        lambda counts: counts[:, :, ::-1],
        lambda counts: counts[:, ::-1],
        lambda counts: counts[:, :, 36:],
        lambda counts: np.random.default_rng(0).random(counts.shape),
    ],
    ids=["upside down", "back to front", "the top of the head", "noise"],
)
def test_a_failed_registration_is_one_line_and_no_number(lopsided, tmp_path, spoil):
    with pytest.raises(InputError, match=r"scan.nii: registration failed") as error:
        ratios(saved(tmp_path / "scan.nii", spoil(lopsided[0]), lopsided[1]))
    assert len(error.value.lines) == 1


def test_advanced_disease_is_measured_and_does_not_count_against_the_scan(tmp_path):
    scan = simulate_scan(np.zeros(6), np.random.default_rng(0))
    with quality.recording() as record:
        np.testing.assert_allclose(ratios(saved(tmp_path / "scan.nii", *scan))[:8], 0, atol=0.1)
    assert any("next to no striatal uptake" in note for note in record.notes)
    assert record.concerns == 0


def test_a_z_scored_scan_is_refused(lopsided, tmp_path):
    counts, affine = lopsided
    with pytest.raises(InputError, match="z-scored"):
        ratios(saved(tmp_path / "scan.nii", (counts - counts.mean()) / counts.std(), affine))


def test_a_scan_wrongly_said_to_be_registered_is_refused(lopsided, tmp_path):
    with pytest.raises(InputError, match="field of view"):
        ratios(saved(tmp_path / "scan.nii", lopsided[0], np.diag([3.9, 3.9, 3.9, 1])), register=False)


def test_a_volume_is_parcellated_after_its_own_registration(lopsided, tmp_path):
    points, affine = striatum.grid((-60, -100, -30), (60, 40, 40), 2)
    atlas = saved(tmp_path / "atlas.nii", striatum.regions(points), affine)
    scan = saved(tmp_path / "scan.nii", *lopsided)
    means = extract("spect", scan, output="volume", atlas=atlas).numpy()
    np.testing.assert_allclose(
        means[:6] / means[6] - 1, ratios(scan)[[f"sbr_{n}" for n in striatum.STRIATAL]], atol=0.3
    )


def test_a_seed_decides_the_whole_cohort(cohort, tmp_path):
    for seed in (0, 1):
        again = simulate_dat_cohort(tmp_path, people=1, seed=seed).parent / "spect/sub-001.dcm"
        assert (again.read_bytes() == (cohort.parent / "spect/sub-001.dcm").read_bytes()) == (seed == 0)


def test_reconstructions_are_found_among_other_files(cohort):
    files = sorted(path for path in cohort.parent.rglob("*") if path.is_file())
    assert [f"sub-{found.subject}" for found in Spect.find(files)] == list(pd.read_csv(cohort)["subject"])


def test_an_export_is_matched_by_its_patient_id(lopsided, tmp_path):
    write_nm(tmp_path / "IM0001", *lopsided, "P-17")
    assert [found.subject for found in Spect.find([tmp_path / "IM0001"])] == ["P-17"]


def test_a_converted_scan_is_found_in_a_ppmi_download_with_its_date(tmp_path):
    names = ["3001/Reconstructed_DaTSCAN/2011-01-20_16_28_47.0/I2/a.nii", "3001/MPRAGE/2011-01-21_09_00_00.0/I3/a.nii"]
    (found,) = Spect.find(touch(tmp_path, *names))
    assert (found.subject, str(found.date), found.paths) == ("3001", "2011-01-20", (tmp_path / names[0],))
