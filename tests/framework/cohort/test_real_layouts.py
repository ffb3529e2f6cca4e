"""Downloads and sheets with the quirks of the real ones."""

import shutil
import unicodedata
import zipfile
from pathlib import Path

import pytest
from tests.framework.cohort.test_cohort_command import here, lay_out, run  # noqa: F401

from neurobraid.cohort import archives
from neurobraid.errors import InputError
from neurobraid.imaging import dicom

SHEET = "PTID,DX\n901_S_0001,CN\n901_S_0002,AD\n"


def scan(person, description="FDG", day="2015-04-09", ending="nii"):
    return f"scans/ADNI/901_S_000{person}/{description}/{day}_14_00_00.0/I70{person}{day[3]}/ADNI_PT_1.{ending}"


def test_adnis_processed_fdg_is_not_mixed_with_a_tracer_that_is_named():
    lay_out(SHEET, scan(1, "Coreg,_Avg,_Std_Img_and_Vox_Siz"), scan(2, "AV45_Coreg,_Avg,_Std_Img_and_Vox_Siz"))
    rows, _ = run()
    assert [(bool(row["pet_fdg"]), bool(row["pet_florbetapir"])) for row in rows] == [(True, False), (False, True)]


def test_scans_that_name_no_tracer_beside_ones_that_do_are_pointed_out():
    lay_out(SHEET, scan(1, "Brain_PET"), scan(2, "AV45"))
    assert "1 of the pet scans name no tracer, such as scans/ADNI/901_S_0001" in run()[1]


@pytest.mark.parametrize("unpacked_too", [False, True])
def test_a_zipped_download_gives_each_visit_once(unpacked_too):
    lay_out(SHEET, scan(1), scan(1, day="2017-04-09"), scan(2))
    shutil.move(shutil.make_archive("collection", "zip", "scans"), "scans")
    if not unpacked_too:
        shutil.rmtree("scans/ADNI")
    rows, _ = run()
    assert [row["subject"][-1] for row in rows] == ["1", "1", "2"]
    assert all(Path(row["pet"]).is_file() for row in rows)
    assert Path("unpacked").exists() != unpacked_too
    assert run("--overwrite")[0] == rows


def test_any_archive_may_stand_for_a_folder():
    lay_out("id,dx\n1,CN\n2,AD\n", "fc/sub-1_relmat.tsv", "fc/sub-2_relmat.tsv")
    Path("scans").mkdir()
    shutil.make_archive("fc", "zip", "fc")
    rows, _ = run("fc.zip", "out/cohort.csv")
    assert [Path("out", row["matrix"]).is_file() for row in rows] == [True, True]


@pytest.mark.parametrize(("name", "why"), [("../a.nii", "outside its own folder"), ("a.nii", "the limit is 9")])
def test_a_refused_archive_writes_nothing(monkeypatch, name, why):
    with zipfile.ZipFile("a.zip", "w") as archive:
        archive.writestr(name, "x" * (1 if ".." in name else 10))
    monkeypatch.setattr(dicom, "ARCHIVE_BYTES", 9)
    with pytest.raises(InputError, match=why):
        archives.unpack(Path("a.zip"), Path("unpacked"))
    assert list(Path().iterdir()) == [Path("a.zip")]


def test_a_person_whose_scan_needs_converting_is_left_out_for_that():
    lay_out(SHEET, scan(1), scan(2, ending="i"), scan(2, ending="i.hdr"))
    _, said = run()
    assert "medcon -f" in said
    assert said.splitlines()[-1] == "  1 because the scan is an Interfile image, and needs converting: 901_S_0002."


def test_visits_without_a_code_are_told_apart_by_their_dates():
    sheet = "RID,VISCODE2,EXAMDATE,DX\n1,bl,2013-04-01,CN\n1,,2015-04-01,MCI\n1,,2017-04-01,AD\n"
    lay_out(sheet, scan(1), scan(1, day="2017-04-09"))
    assert [(row["visit"], row["DX"]) for row in run()[0]] == [("2015-04-01", "MCI"), ("2017-04-01", "AD")]


def test_two_rows_of_a_further_sheet_give_only_what_they_agree_on():
    lay_out(SHEET, scan(1))
    Path("motor.csv").write_text("RID,VISCODE,EXAMDATE,score,stage\n1,bl,2015-04-01,31,2\n1,bl,2015-04-01,18,2\n")
    (row,), said = run("--table motor.csv")
    assert (row["score"], row["stage"]) == ("", "2")
    assert 'left empty: in "score"' in said


def test_an_accent_matches_as_macos_stores_it():
    lay_out("id,dx\nG\u00e8ve1,CN\n", unicodedata.normalize("NFD", "scans/sub-G\u00e8ve1_relmat.tsv"))
    assert [row["subject"] for row in run()[0]] == ["G\u00e8ve1"]
