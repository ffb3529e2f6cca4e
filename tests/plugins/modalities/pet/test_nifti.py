import json

import nibabel as nib
import numpy as np
import pytest
from tests.plugins.modalities.pet.exports import SUV, read, save, slices

from neurobraid.errors import InputError
from neurobraid_plugins.modalities.pet import Pet

SIDECAR = {
    "Units": "Bq/mL",
    "TracerRadionuclide": "F18",
    "InjectedRadioactivity": 370,
    "InjectedRadioactivityUnits": "MBq",
    "InjectionStart": -3600,
    "FrameTimesStart": [0],
    "FrameDuration": [600],
    "ImageDecayCorrected": True,
    "ImageDecayCorrectionTime": 0,
}


def bids(root, frames=(5000,), name="sub-01/pet/sub-01_pet", weight=70, **changes):
    path = root / f"{name}.nii.gz"
    path.parent.mkdir(parents=True, exist_ok=True)
    nib.save(nib.Nifti1Image(np.ones((4, 4, 4, 1), np.float32) * np.float32(frames), np.eye(4)), path)
    fields = {key: value for key, value in (SIDECAR | changes).items() if value is not None}
    (root / f"{name}.json").write_text(json.dumps(fields))
    (root / "participants.tsv").write_text(f"participant_id\tbody_weight\nsub-00\t50\nsub-01\t{weight}\n")
    return path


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
