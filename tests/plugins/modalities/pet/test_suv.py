import csv
import json
import tarfile

import nibabel as nib
import numpy as np
import pytest
from tests.plugins.modalities.pet.exports import SUV, enhanced, read, save, slices

from neurobraid.errors import InputError

GE, SIEMENS, PHILIPS_SUV, PHILIPS_ACTIVITY = 0x0009100D, 0x00711022, 0x70531000, 0x70531009
MAN = {"stored": 1, "Units": "GML", "PatientSex": "M", "PatientSize": 1.75}
LATE = {"SeriesTime": "140000", "AcquisitionTime": "111000"}
NO_DATES = dict.fromkeys(("StudyDate", "SeriesDate", "AcquisitionDate"))
MIDNIGHT = {"RadiopharmaceuticalStartTime": "233000", "SeriesTime": "003000", "AcquisitionTime": "003000"}
CASES = {
    "corrected to the start": ({}, SUV),
    "corrected to the injection": ({"DecayCorrection": "ADMIN"}, 0.94595),
    "not corrected": ({"DecayCorrection": "NONE"}, 1.42577),
    "over midnight": (MIDNIGHT, SUV),
    "over midnight with no dates": ({**MIDNIGHT, **NO_DATES, "SeriesTime": "235900"}, SUV * 2 ** (-1860 / 6586.2)),
    "cut from a longer scan": ({"AcquisitionTime": "115000"}, SUV),
    "series time overwritten": ({**LATE, "FrameReferenceTime": 898_420}, SUV),
    "series time overwritten by GE": ({**LATE, "FrameReferenceTime": 600_000, "Manufacturer": "GE MEDICAL"}, SUV),
    "series time overwritten, no offset": ({"SeriesTime": "140000", "FrameReferenceTime": 0}, SUV),
    "GE's time": ({"SeriesTime": "104000", "private": {GE: ("DT", "20240301110000.00")}}, SUV),
    "Siemens's time as bytes": ({"SeriesTime": "104000", "private": {SIEMENS: ("UN", b"20240301110000")}}, SUV),
    "GE's time in a moved block": (
        {"SeriesTime": "104000", "private": {0x90011: ("LO", "GEMS_PETD_01"), 0x9110D: ("DT", "20240301110000")}},
        SUV,
    ),
    "another vendor at GE's tag": ({"private": {0x90010: ("LO", "OTHER"), GE: ("DT", "20240301103000")}}, SUV),
    "injection in UTC": (
        {"RadiopharmaceuticalStartDateTime": "20240301080000+0000", "TimezoneOffsetFromUTC": "+0200"},
        SUV,
    ),
    "injection with a date alone": ({"RadiopharmaceuticalStartDateTime": "20240301"}, SUV),
    "dose in MBq and weight in grams": ({"RadionuclideTotalDose": 370, "PatientWeight": 70000}, SUV),
    "Philips's SUV factor": ({"Units": "CNTS", "private": {PHILIPS_SUV: ("DS", "0.0005")}}, 2.5),
    "Philips's activity factor": (
        {"Units": "CNTS", "private": {PHILIPS_SUV: ("DS", "0"), PHILIPS_ACTIVITY: ("UN", b"2.0 ")}},
        2 * SUV,
    ),
    "SUV already": ({"stored": 3, "Units": "GML", "PatientWeight": None}, 3),
    "James": ({**MAN, "SUVType": "LBMJAMES128"}, 70 / 56.52),
    "Janmahasatian": ({**MAN, "SUVType": "LBMJANMA"}, 70 / 55.86),
    "a woman's lean mass": ({**MAN, "SUVType": "LBM", "PatientSex": "F"}, 70 / 51.22),
    "ideal weight, height in cm": ({**MAN, "SUVType": "IBW", "PatientSize": 175}, 70 / 72.38),
    "surface area": ({**MAN, "Units": "CM2ML", "SUVType": "BSA"}, 70 / 18.481),
}


@pytest.mark.parametrize(("tags", "expected"), CASES.values(), ids=CASES)
def test_each_convention_gives_the_worked_value(tmp_path, tags, expected):
    np.testing.assert_allclose(read(save(tmp_path, slices(**tags)))[0], expected, rtol=1e-4)


def test_the_rule_for_decay_is_recorded(tmp_path):
    _, record = read(save(tmp_path, slices(AcquisitionTime="115000")))
    assert "series time, 60.0 min" in " ".join(record.notes)
    assert {measure.name: measure.value for measure in record.measures}["Uptake time"] == 110


@pytest.mark.parametrize(
    ("tags", "named"),
    [
        ({"PatientWeight": None}, r"PatientWeight \(0010,1030\)"),
        ({"RadionuclideTotalDose": None}, r"\(0018,1074\)"),
        ({"RadionuclideTotalDose": 370_000}, r"\(0018,1074\)"),
        ({"RadionuclideHalfLife": None}, r"\(0018,1075\)"),
        ({"RadiopharmaceuticalStartTime": None}, r"\(0018,1072\)"),
        ({"RadiopharmaceuticalStartTime": "113000"}, "implausible"),
        ({"RadiopharmaceuticalStartDateTime": "20240229100000"}, "implausible"),
        ({"DecayCorrection": None}, r"\(0054,1102\)"),
        ({"Units": "CNTS"}, r"\(7053,1000\) and \(7053,1009\)"),
        ({"Units": "PROPCPS"}, r"\(0054,1001\)"),
        ({**MAN, "SUVType": "LBM", "PatientSex": None}, r"\(0010,0040\)"),
        ({"CorrectedImage": ["DECY"]}, r"\(0028,0051\)"),
        ({"RescaleSlope": None}, r"\(0028,1053\)"),
    ],
)
def test_an_impossible_suv_names_the_tag(tmp_path, tags, named):
    with pytest.raises(InputError, match=named) as caught:
        read(save(tmp_path, slices(**tags)))
    assert len(caught.value.lines) == 1


def test_each_slice_has_its_own_slope(tmp_path):
    images = slices(stored=101, Units="GML")
    for image, slope in zip(images, (1, 0.5, 0.004, 1000), strict=True):
        image.RescaleSlope = slope
    np.testing.assert_allclose(read(save(tmp_path, images))[0][0, 0], [101, 50.5, 0.404, 101000], rtol=1e-6)


def dynamic(values=(100, 130), **tags):
    tags |= {"SeriesInstanceUID": "1.2.3", "SeriesType": ["DYNAMIC", "IMAGE"]}
    late = {"AcquisitionTime": "110500", "FrameReferenceTime": 600_000}
    return slices(values[1], **late, **tags) + slices(values[0], ActualFrameDuration=300_000, **tags)


@pytest.mark.parametrize("pack", [list, lambda frames: [enhanced(frames)]], ids=["classic", "enhanced"])
def test_frames_are_averaged_by_duration_within_the_window(tmp_path, pack):
    save(tmp_path, pack(dynamic()))
    np.testing.assert_allclose(read(tmp_path)[0], 120 * SUV / 5000, rtol=1e-4)
    np.testing.assert_allclose(read(tmp_path, window_min=[65, 75])[0], 130 * SUV / 5000, rtol=1e-4)
    with pytest.raises(InputError, match="runs from 60 to 75 min"):
        read(tmp_path, window_min=[20, 40])


def test_uncorrected_frames_are_brought_to_one_time(tmp_path):
    decayed = [np.mean(2 ** (-np.linspace(*span, 1000) / 6586.2)) for span in ((0, 300), (300, 900))]
    save(tmp_path, dynamic(np.rint(30_000 * np.array(decayed)), DecayCorrection="NONE"))
    np.testing.assert_allclose(read(tmp_path)[0], 6 * SUV, rtol=1e-4)


@pytest.mark.parametrize(
    ("settings", "expected"),
    [({}, SUV), ({"unit": "g/ml{SUVbw}"}, 5000), ({"DecayCorrected": "NO"}, 1.42577)],
)
def test_an_enhanced_file_is_read_through_its_real_world_mapping(tmp_path, settings, expected):
    frames = slices(count=40)
    frames[0].RescaleSlope = 2
    image, _ = read(save(tmp_path, [enhanced(frames[::-1], **settings)]) / "IM0")
    np.testing.assert_allclose(image[0, 0], expected * np.array([2] + [1] * 39), rtol=1e-4)


def test_the_reference_objects_give_their_known_suvs(data, tmp_path):
    with tarfile.open(data / "pet_suv_dro" / "dro.tar.xz") as archive:
        archive.extractall(tmp_path, filter="data")
    folders = sorted(tmp_path.glob("DRO_*"))
    assert len(folders) == 17
    for folder in folders:
        inside = read(folder)[0][np.asarray(nib.load(folder / "mask" / "DRO_mask.nii.gz").dataobj) > 0]
        coarse = folder.name == "DRO_2_3"  # Stored in steps of 0.04 SUV.
        np.testing.assert_allclose(np.percentile(inside, [0, 50, 100]), [0.2, 1, 4], atol=0.03 if coarse else 0.002)


def test_vendors_headers_give_their_published_factors(data, tmp_path):
    folder = data / "pet_vendor_headers"
    rows = list(csv.DictReader((folder / "expected.csv").read_text().splitlines()))
    assert len(rows) == 8
    for row in rows:
        images = []
        for z, tags in enumerate(json.loads((folder / row["file"]).read_text())):
            factors = tags.pop("PhilipsPETPrivateGroup")
            at = {"SUVScaleFactor": PHILIPS_SUV, "ActivityConcentrationScaleFactor": PHILIPS_ACTIVITY}
            private = {at[name]: ("DS", value.strip()) for name, value in factors.items()}
            tags = {key: value.strip() if isinstance(value, str) else value for key, value in tags.items()}
            images.append(slices(1, private, 3, SeriesInstanceUID="1.2.3", **tags)[z])
        image, _ = read(save(tmp_path / row["file"], images))
        np.testing.assert_allclose(image, float(row["suvbw_factor"]), rtol=1e-5, err_msg=row["file"])
