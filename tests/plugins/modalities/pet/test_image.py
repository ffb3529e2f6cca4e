import nibabel as nib
import numpy as np
import pytest
from tests.framework.imaging.writers import write_ecat
from tests.plugins.modalities.pet.exports import SIDECAR, SUV, bids, read, save, slices

from neurobraid import quality
from neurobraid.contracts import Context
from neurobraid.errors import InputError
from neurobraid_plugins.modalities.pet import Pet


@pytest.mark.parametrize(
    ("changes", "expected"),
    [
        ({}, SUV),
        ({"Units": "kBq/mL", "frames": [5], "InjectedRadioactivity": 10, "InjectedRadioactivityUnits": "mCi"}, SUV),
        ({"ImageDecayCorrectionTime": -3600}, 0.94595),
        ({"ImageDecayCorrected": False, "TracerRadionuclide": "18F"}, 1.42577),
        ({"frames": [4000, 5500], "FrameTimesStart": [0, 300], "FrameDuration": [300, 600]}, SUV),
        ({"name": "derivatives/petprep/sub-01/pet/sub-01_space-MNI152NLin6Asym_desc-preproc_pet"}, SUV),
        ({"Units": "g/mL"}, 5000),
    ],
)
def test_pet_bids_gives_the_worked_value(tmp_path, changes, expected):
    np.testing.assert_allclose(read(bids(tmp_path, **changes))[0], expected, rtol=1e-4)


def test_a_session_s_weight_is_preferred_and_keys_the_cache(tmp_path):
    path = bids(tmp_path, name="sub-01/ses-b/pet/sub-01_ses-b_pet")
    sessions = tmp_path / "sub-01" / "sub-01_sessions.tsv"
    sessions.write_text("session_id\tbody_weight\nses-a\t70\nses-b\t140\n")
    np.testing.assert_allclose(read(path)[0], 2 * SUV, rtol=1e-4)
    assert {sessions, path.with_name("sub-01_ses-b_pet.json")} <= set(Pet().sources(path))


@pytest.mark.parametrize(
    ("changes", "named"),
    [
        ({"weight": "n/a"}, "body_weight"),
        ({"InjectedRadioactivity": None}, "InjectedRadioactivity"),
        ({"TracerRadionuclide": "X"}, "TracerRadionuclide"),
        ({"ImageDecayCorrectionTime": "soon"}, "ImageDecayCorrectionTime"),
        ({"frames": [1, 2]}, "FrameDuration"),
    ],
)
def test_an_impossible_suv_names_the_field(tmp_path, changes, named):
    with pytest.raises(InputError, match=named):
        read(bids(tmp_path, **changes))


@pytest.mark.parametrize("units", ["suvbw", "suvr"])
def test_clinica_s_suvr_is_not_normalised_twice(tmp_path, units):
    path = bids(tmp_path, [1.5], "sub-01_trc-18FFDG_space-MNI152NLin2009cSym_res-1x1x1_suvr-pons2_pet")
    np.testing.assert_array_equal(read(path, units=units)[0], 1.5)


def test_each_visit_s_most_processed_scan_is_found(tmp_path):
    raw = bids(tmp_path, name="sub-02/pet/sub-02_pet")
    bids(tmp_path)
    bids(tmp_path, name="derivatives/p/sub-01/pet/sub-01_space-T1w_desc-preproc_pet")
    best = bids(tmp_path, name="derivatives/p/sub-01/pet/sub-01_space-MNI152NLin2009cAsym_desc-preproc_pet")
    export = save(tmp_path / "export" / "ac", slices(PatientID="007"))
    save(tmp_path / "export" / "nac", slices(PatientID="007", CorrectedImage=["DECY"]))
    save(tmp_path / "export" / "ct", slices(PatientID="007", Modality="CT"))
    found = Pet.find(sorted(file for file in tmp_path.rglob("*") if file.is_file()))
    assert sorted((scan.subject, *scan.paths) for scan in found) == [("007", export), ("01", best), ("02", raw)]


def test_activity_is_never_passed_off_as_suv(tmp_path):
    np.testing.assert_allclose(read(bids(tmp_path, Units="Bq mL-1"))[0], SUV, rtol=1e-4)
    for units in (None, "Bq/g"):
        with pytest.raises(InputError, match='"Units" is'):
            read(bids(tmp_path, Units=units))
    (tmp_path / "sub-01/pet/sub-01_pet.json").unlink()
    assert "no SUV" in read(tmp_path / "sub-01/pet/sub-01_pet.nii.gz")[1].warnings[0]


TWO = {"frames": [4000, 5500], "FrameTimesStart": [0, 300], "FrameDuration": [300, 600]}


@pytest.mark.parametrize(
    ("changes", "named"),
    [
        ({"AttenuationCorrection": "none"}, "AttenuationCorrection"),
        ({"CorrectedImage": ["DECY", "SCAT"]}, "CorrectedImage"),
        ({"name": "sub-01/pet/sub-01_rec-nacstat_pet"}, "rec-"),
        ({"Units": "1CM"}, "attenuation map"),
        ({"Modality": "CT"}, "Modality"),
        ({"Units": "cm2/mL"}, "Units"),
        ({"Units": "SUVlbm"}, "Units"),
        ({"Units": "g/mL", "SUVType": "LBM"}, "SUVType"),
        ({"InjectedRadioactivityUnits": "kBq"}, "InjectedRadioactivity"),
        ({"InjectedRadioactivity": 370e6}, "InjectedRadioactivity"),
        ({"InjectionStart": 3000}, "ends before the injection.*InjectionStart"),
        ({"InjectionStart": -90_000}, "InjectionStart"),
        ({"TimeZero": "11:00:00", "RadiopharmaceuticalStartTime": "10:30:00"}, "InjectionStart"),
        ({"RadionuclideHalfLife": 1221.8}, "RadionuclideHalfLife"),
        ({"DecayCorrection": "NONE"}, "ImageDecayCorrected"),
        ({"DecayCorrection": "ADMIN"}, "ImageDecayCorrectionTime"),
        ({"DecayCorrection": "START", "ScanStart": 0, "ImageDecayCorrectionTime": -3600}, "ImageDecayCorrectionTime"),
        (TWO | {"SeriesType": ["GATED", "IMAGE"]}, "gated"),
        (TWO | {"FrameTimesStart": [0, 0]}, "FrameTimesStart"),
        (TWO | {"FrameTimesStart": [300, 0]}, "FrameTimesStart"),
        (TWO | {"FrameDuration": [500, 600]}, "overlap.*FrameDuration"),
        (TWO | {"FrameDuration": [300_000, 600_000]}, "FrameDuration"),
    ],
)
def test_what_is_refused_as_dicom_is_refused_with_a_sidecar(tmp_path, changes, named):
    with pytest.raises(InputError, match=named):
        read(bids(tmp_path, **changes))


@pytest.mark.parametrize(
    "changes",
    [
        {"AttenuationCorrection": "Nonlinear pseudo-CT", "CorrectedImage": ["ATTN", "DECY"], "Modality": "PT"},
        {"DecayCorrection": "START", "ScanStart": 0, "TimeZero": "00:30:00", "InjectionTime": "23:30:00"},
        {"FrameTimesStart": [0, 300], "FrameDuration": [300, 300]},
        {"InjectionStart": None, "TimeZero": "11:00:00", "RadiopharmaceuticalStartTime": "10:00:00"},
        TWO | {"FrameTimesStart": [0, 299]},
    ],
)
def test_an_ordinary_sidecar_raises_no_concern(tmp_path, changes):
    image, record = read(bids(tmp_path, **changes))
    np.testing.assert_allclose(image, SUV, rtol=1e-4)
    assert not record.concerns


def test_durations_that_are_the_frames_ends_are_read_so(tmp_path):
    times = {"FrameTimesStart": [0, 300, 600, 1200], "FrameDuration": [300, 600, 1200, 2400]}
    image, record = read(bids(tmp_path, [1000, 4000, 5500, 9000], **times), window_min=[65, 80])
    np.testing.assert_allclose(image, SUV, rtol=1e-4)
    assert "FrameDuration" in record.warnings[0]


def test_an_injection_at_the_start_of_a_late_scan_is_questioned(tmp_path):
    def warnings(frames, seconds):
        times = {"FrameTimesStart": [0, seconds, 2 * seconds][: len(frames)], "FrameDuration": [seconds] * len(frames)}
        return " ".join(read(bids(tmp_path, frames, InjectionStart=0, **times))[1].warnings)

    assert "InjectionStart" in warnings([5000], 900)
    assert "InjectionStart" in warnings([5000, 5050, 5100], 60)
    assert not warnings([500, 3000, 5000], 60)
    late = save(tmp_path / "dicom", slices(RadiopharmaceuticalStartTime="110000"))
    assert "RadiopharmaceuticalStartTime" in read(late)[1].warnings[0]


def test_the_injection_s_time_of_day_overrules_a_zero(tmp_path):
    path = bids(tmp_path, InjectionStart=0, TimeZero="11:00:00", RadiopharmaceuticalStartTime="100000.00")
    np.testing.assert_allclose(read(path)[0], SUV, rtol=1e-4)


def test_random_sidecars_give_finite_values_or_one_line(tmp_path):
    values = [None, "", "x", True, False, 0, -1, 1e300, 1e-300, 10**400, [], [1], [0, 1e9], [[1], 2], {"a": 1}, "nan"]
    names = [*SIDECAR, "RadionuclideHalfLife", "BodyWeight", "DecayCorrection", "TimeZero", "TracerName", "SUVType"]
    rng, refused = np.random.default_rng(0), 0
    for _ in range(200):
        changes = {str(name): values[rng.integers(len(values))] for name in rng.choice(names, 2)}
        try:
            image, record = read(bids(tmp_path, **TWO | changes))
            assert np.isfinite(image).all(), changes
            assert 0.5 < image.mean() < 3 or record.concerns, changes
        except InputError as error:
            assert len(error.lines) == 1
            refused += 1
    assert 0 < refused < 200


@pytest.mark.parametrize(
    ("name", "fields", "level"),
    [
        ("sub-01_cbf", {}, 1),
        ("scan", {"Units": "mL/100 g/min"}, 1),
        ("scan", {"ArterialSpinLabelingType": "PCASL", "Modality": "MR"}, 1),
        ("sub-01_pet", {}, 55),
    ],
)
def test_a_map_of_blood_flow_is_flagged_even_where_the_scale_is_ignored(tmp_path, name, fields, level):
    path = bids(tmp_path, [level], name, **dict.fromkeys(SIDECAR) | fields)
    with quality.recording() as record:
        Pet().within(Context(scale_free=True)).transform()(path)
    assert "CBF" in record.warnings[0]


def test_sizes_in_cm_are_flagged(tmp_path):
    for voxel_mm, concerns in ((0.4, 1), (4, 0)):
        nib.save(nib.Nifti1Image(np.ones((50, 50, 40)), np.diag([voxel_mm] * 3 + [1])), tmp_path / "a_suv.nii")
        assert sum("in cm" in text for text in read(tmp_path / "a_suv.nii")[1].warnings) == concerns


def test_ecat_gives_the_worked_value_from_its_own_header(tmp_path):
    def ecat(levels=(5000,), **changes):
        return write_ecat(tmp_path / "a.v", [np.full((4, 5, 6), level) for level in levels], **changes)

    image, record = read(ecat([4000, 5500], durations_s=[300, 600]))
    np.testing.assert_allclose(image, SUV, rtol=1e-4)
    assert record.traits == {"tracer": "FDG"} and not record.concerns
    np.testing.assert_allclose(read(ecat(corrections=3))[0], 1.42577, rtol=1e-4)
    with pytest.raises(InputError, match="not attenuation-corrected"):
        read(ecat(corrections=513))
    with pytest.raises(InputError, match='ECAT header has no "InjectedRadioactivity"'):
        read(ecat(dose_bq=0))
    (tmp_path / "a.json").write_text('{"InjectedRadioactivity": 10, "InjectedRadioactivityUnits": "mCi"}')
    np.testing.assert_allclose(read(tmp_path / "a.v")[0], SUV, rtol=1e-4)
