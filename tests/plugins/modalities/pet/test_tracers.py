import shutil
from datetime import date
from pathlib import Path

import pytest
from tests.plugins.modalities.pet.exports import bids, item, read, save, slices

from neurobraid_plugins.modalities.pet import Pet
from neurobraid_plugins.modalities.pet.tracers import tracer_in, tracer_named

SPELLINGS = {
    "FDG": ["Fluorodeoxyglucose F^18^", "FDG -- fluorodeoxyglucose", "18FFDG", "2-deoxy-2-[18F]fluoro-D-glucose"],
    "florbetapir": ["18FAV45", "Amyvid", "[18F]AV-45", "FBP"],
    "florbetaben": ["Florbetaben F^18^", "18FFBB", "NeuraCeq"],
    "flortaucipir": ["AV1451", "18F-AV-1451", "T807 F^18^"],
    "PiB": ["11CPIB", "Pittsburgh compound B C^11^"],
    "DASB": ["[11C]DASB", "dasb", "DASB C-11"],
    None: ["", "n/a", "Other", "F-18", "Solution"],
}


@pytest.mark.parametrize("name", SPELLINGS)
def test_every_spelling_gives_one_name(name):
    assert {tracer_named(text) for text in SPELLINGS[name]} == {name}


@pytest.mark.parametrize("text", ["Brain FBP", "Coreg, Avg, Std Img and Vox Siz", "fetal", "FDG_and_AV45", "wav45"])
def test_free_text_that_names_no_one_tracer_gives_none(text):
    assert tracer_in(text) is None


@pytest.mark.parametrize(
    ("tags", "name"),
    [
        ({}, "FDG"),
        ({"SeriesDescription": "ADNI AV45 4x5min"}, "florbetapir"),
        ({"Radiopharmaceutical": "DASB"}, "DASB"),
        ({"Radiopharmaceutical": None, "SeriesDescription": "Brain"}, None),
        (
            {"Radiopharmaceutical": None, "RadiopharmaceuticalCodeSequence": [item(CodeValue="712736002")]},
            "florbetaben",
        ),
    ],
)
def test_finding_and_reading_a_series_give_the_same_tracer(tmp_path, tags, name):
    (found,) = Pet.find(sorted(save(tmp_path / "pet", slices(**tags)).iterdir()))
    assert found.traits.get("tracer") == read(tmp_path)[1].traits.get("tracer") == name


def found_below(folder):
    scans = Pet.find(sorted(filter(Path.is_file, folder.rglob("*"))))
    return sorted((scan.subject, scan.date, scan.traits.get("tracer"), *scan.paths) for scan in scans)


def test_each_tracer_of_a_visit_is_found_once(tmp_path):
    fdg = bids(tmp_path, name="sub-01/pet/sub-01_trc-18FFDG_pet")
    fbb = bids(tmp_path, name="sub-01/pet/sub-01_run-2_pet", TracerName="Florbetaben")
    assert found_below(tmp_path) == [("01", None, "FDG", fdg), ("01", None, "florbetaben", fbb)]
    assert read(fbb)[1].traits == {"tracer": "florbetaben"}


def test_a_download_s_tree_gives_the_person_the_day_and_the_tracer(tmp_path):
    series = save(tmp_path / "901_S_0001/Brain/2015-04-09_14_00_00.0/I1", slices(PatientID="anonymous"))
    image = bids(tmp_path, name="901_S_0001/AV45_Coreg,_Avg/2016-04-27_09_30_00.0/I2/ADNI_901_S_0001_PT_S9_I2")
    bids(tmp_path, name="901_S_0001/MPRAGE/2016-04-27_08_00_00.0/I3/ADNI_901_S_0001_MR_MPRAGE_S8_I3")
    assert found_below(tmp_path) == [
        ("901_S_0001", date(2015, 4, 9), "FDG", series),
        ("901_S_0001", date(2016, 4, 27), "florbetapir", image),
    ]


def test_an_archive_of_one_visit_is_found_and_one_of_several_is_reported(tmp_path, caplog):
    save(tmp_path / "raw/a", slices(PatientID="A"))
    save(tmp_path / "raw/a/nac", slices(PatientID="A", CorrectedImage=["DECY"]))
    save(tmp_path / "raw/b", slices(PatientID="B"))
    one = Path(shutil.make_archive(tmp_path / "zips/a", "zip", tmp_path / "raw/a"))
    shutil.make_archive(tmp_path / "zips/all", "zip", tmp_path / "raw")
    assert found_below(tmp_path / "zips") == [("A", date(2024, 3, 1), "FDG", one)]
    assert "all.zip holds PT scans of 2 visits" in caplog.text
    assert (read(one)[0] == read(found_below(tmp_path / "raw")[0][3])[0]).all()
