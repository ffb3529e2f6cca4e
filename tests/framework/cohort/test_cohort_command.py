import csv
import shlex
from datetime import date
from pathlib import Path

import pytest
import yaml
from hypothesis import given, settings
from hypothesis import strategies as st
from typer.testing import CliRunner

from neurobraid.cli import app
from neurobraid.cohort.dates import as_day
from neurobraid.cohort.discovery import Candidate
from neurobraid.cohort.identifiers import match
from neurobraid.cohort.joining import Join
from neurobraid.cohort.sheet import Sheet
from neurobraid.errors import InputError


@pytest.fixture(autouse=True)
def here(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def lay_out(sheet, *files):
    Path("sheet.csv").write_text(sheet)
    for file in map(Path, files):
        file.parent.mkdir(parents=True, exist_ok=True)
        file.touch()


def run(options="", output="cohort.csv"):
    words = shlex.split(f"cohort scans --table sheet.csv -o {output} {options}")
    said = CliRunner().invoke(app, words, catch_exceptions=False).output
    return list(csv.DictReader(Path(output).read_text().splitlines())), said


def joined(sheet, *scans, **options):
    """Each row's visit and scans, from scans given as (column, visit) or (column, session, day)."""
    join = Join(sheet, **options)
    join.add([Candidate(column, "a", visit, (), day[0] if day else as_day(visit)) for column, visit, *day in scans])
    return [(row.label, {name: found[0].visit for name, found in row.scans.items()}) for row in join.visits], join


def test_scans_join_the_sheet_and_leftovers_are_listed_both_ways():
    lay_out(
        "participant_id;diagnosis;age\n50772;autism;10,5\n50773;control;11\n50999;control;12\n",
        *(f"scans/sub-00{number}/sub-00{number}_relmat.tsv" for number in (50772, 50773, 50800)),
        "more/sub-0050772/perf/sub-0050772_cbf.nii.gz",
    )
    rows, said = run("more", "out/cohort.csv")
    assert rows[0] == {
        "subject": "50772",
        "participant_id": "50772",
        "diagnosis": "autism",
        "age": "10.5",
        "asl": "../more/sub-0050772/perf/sub-0050772_cbf.nii.gz",
        "matrix": "../scans/sub-0050772/sub-0050772_relmat.tsv",
    }
    assert [(row["subject"], row["asl"]) for row in rows[1:]] == [("50773", "")]
    for part in ('"participant_id"', "0050772 to 50772", "0050800 (matrix)", "line 4: 50999"):
        assert part in said
    assert said.splitlines()[-3:] == [
        "Left out: 2 of 4 people.",
        "  1 because the sheet has no such subject: 0050800.",
        "  1 because no scan was found (see --keep-unscanned): 50999.",
    ]
    study = yaml.safe_load(Path("out/cohort.yaml").read_text())
    assert (study["label"], study["positive"], study["main_view"]) == ("diagnosis", "autism", ["asl", "matrix"])
    assert "neurobraid train out/cohort.yaml -o " in said
    assert len(run("--keep-unscanned")[0]) == 3


@pytest.mark.parametrize(
    ("groups", "sheet", "pairs"),
    [
        ([{"007", "7"}], ["7", "007"], {"007": "007", "7": "7"}),
        ([{"007", "7"}], ["7"], {"7": "7"}),
        ([{"007", "7"}, {"007"}], ["7"], {"7": "7"}),
        ([{"07"}], ["7", "007"], {}),
        ([{"007"}, {"7"}], ["7"], {"007": "7", "7": "7"}),
        ([{"002S0295", "p1"}], ["002_S_0295", "sub-P1"], {"002S0295": "002_S_0295", "p1": "sub-P1"}),
        ([{"ADNI901S0001", "PPMI3001"}], ["901_S_0001", "3001"], {"ADNI901S0001": "901_S_0001", "PPMI3001": "3001"}),
        ([{"901_S_0001"}], ["1"], {}),
        ([{"1-11", "1000"}], ["11-1", "1E3"], {}),
    ],
)
def test_ids_match_only_where_there_is_no_doubt(groups, sheet, pairs):
    assert match(groups, sheet)[0] == pairs


def test_sessions_match_the_sheets_visits_and_no_others():
    lay_out(
        "subject,session,label\na,1,0\na,2,1\nb,2,1\n",
        *(f"scans/sub-{x}_relmat.tsv" for x in ("a_ses-02", "a_ses-01", "b_ses-01")),
    )
    rows, said = run()
    assert [(row["visit"], row["matrix"]) for row in rows] == [
        (f"{n}", f"scans/sub-a_ses-0{n}_relmat.tsv") for n in (1, 2)
    ]
    assert "b (matrix 01): the sheet's visits are 2" in said


def test_a_dated_scan_joins_the_only_session():
    rows, join = joined(Sheet(["a"]), ("pet", "20200301"), ("bold", "01"))
    assert rows == [("01", {"bold": "01", "pet": "20200301"})]
    assert "no date to check" in join.notes[0]


def test_a_dated_scan_joins_the_nearest_session_that_is_near_enough():
    sessions = ("bold", "01", date(2020, 1, 1)), ("bold", "02", date(2021, 1, 1))
    rows, _ = joined(Sheet(["a"]), *sessions, ("pet", "20201220"), ("pet", "20201120"))
    assert rows == [
        ("01", {"bold": "01"}),
        ("02", {"bold": "02", "pet": "20201220"}),
        ("20201120", {"pet": "20201120"}),
    ]
    assert len(joined(Sheet(["a"]), sessions[0], ("pet", "20220101"))[0]) == 2
    assert len(joined(Sheet(["a"]), sessions[0], ("pet", "20220101"), one_visit=True)[0]) == 1


def test_a_dated_scan_is_not_guessed_into_one_of_two_sessions():
    scans = ("bold", "01"), ("bold", "02"), ("pet", "20200301")
    rows, join = joined(Sheet(["a", "a"], ["1", "2"]), *scans)
    assert rows == [("1", {"bold": "01"}), ("2", {"bold": "02"})]
    assert "--date" in join.strays[0][1]
    rows, _ = joined(Sheet(["a", "a"], ["1", "2"], [date(2019, 3, 1), date(2020, 3, 5)]), *scans)
    assert rows[1] == ("2", {"bold": "02", "pet": "20200301"})


def test_bids_session_tables_date_the_sessions():
    lay_out(
        "subject\na\n", *(f"scans/sub-a/sub-a_ses-{x}" for x in ("1_relmat.tsv", "2_relmat.tsv", "20210105_cbf.nii"))
    )
    Path("scans/sub-a/sub-a_sessions.tsv").write_text(
        "session_id\tacq_time\nses-1\t2020-01-01\nses-2\t2021-01-01T10:00\n"
    )
    assert [(row["visit"], bool(row["asl"])) for row in run()[0]] == [("1", False), ("2", True)]


def test_several_candidates_are_never_chosen_among_unasked():
    lay_out("subject\na\n", "scans/sub-a_run-1_relmat.tsv", "scans/sub-a_run-2_relmat.tsv")
    with pytest.raises(InputError, match=r"run-1.*run-2.*--prefer matrix:TEXT"):
        run()
    for options, chosen in ("--prefer matrix:run-2", 2), ("--ignore run-1", 2), ("--take-first", 1):
        assert run(f"{options} --overwrite")[0][0]["matrix"] == f"scans/sub-a_run-{chosen}_relmat.tsv"


def test_a_preference_overrules_the_modalitys_own_choice():
    lay_out("subject\na\n", "scans/sub-a_seg-4S456Parcels_relmat.tsv", "scans/sub-a_seg-Gordon_relmat.tsv")
    assert "Gordon" in run("--prefer gordon")[0][0]["matrix"]


def test_files_with_any_name_are_found_by_pattern_and_folder():
    lay_out("subject,fa,picture\nanna,yes,pictures/1.png\n", "scans/anna/scan2/fa_3.csv", "pictures/1.png")
    rows, _ = run("--column fa=fa_*.csv --ids-from-folders", "out/cohort.csv")
    paths = {"picture": "../pictures/1.png", "fa": "../scans/anna/scan2/fa_3.csv"}
    assert rows == [{"subject": "anna", "fa (sheet)": "yes", **paths}]


@pytest.mark.parametrize(
    ("sheet", "options", "output", "message"),
    [
        ("subject\na\n", "--overwrite", "scans/../sheet.csv", "the sheet itself"),
        ("subject\na\n", "", "old.csv", "--overwrite"),
        ("id,patient\n1,a\n", "", "new.csv", "Choose one with --subject"),
        ("subject,x\na,1\na,2\n", "", "new.csv", "--visit"),
        ("subject\nb\n", "", "new.csv", "no scan matches"),
        ("subject\na\n", "--modality asl", "new.csv", "none of the 1 files"),
        ("subject,seen\na,01/02/2020\n", "--date seen", "new.csv", 'column "seen".*--date-order dmy'),
    ],
)
def test_a_refusal_changes_no_file(sheet, options, output, message):
    lay_out(sheet, "scans/sub-a_relmat.tsv", "old.csv")
    with pytest.raises(InputError, match=message):
        run(options, output)
    assert {path.name: path.read_text() for path in Path().glob("*.csv")} == {"sheet.csv": sheet, "old.csv": ""}


@pytest.mark.parametrize("rows", ["1,control\n2,patient\n", "a,patient\nb,control\nc,patient\n"])
def test_a_diagnosis_of_patient_is_not_taken_for_the_header(rows):
    lay_out(f"Code,group\n{rows}", *(f"scans/sub-{name}_relmat.tsv" for name in "12ab"))
    with pytest.raises(InputError, match="--subject; the columns are: Code, group"):
        run()
    lay_out(f"Patient no.,group\n{rows}")
    assert {row["group"] for row in run()[0]} == {"control", "patient"}


def matrices(*names):
    return [f"scans/sub-{name}_relmat.tsv" for name in names]


def test_a_sheet_with_one_row_for_each_person_still_has_its_dates_checked():
    sheet = "subject,seen,label\na,2018-05-01,0\nb,2018-05-01,1\n"
    lay_out(sheet, *matrices("a_ses-20240501", "b_ses-20180520", "b_ses-20180410", "b_ses-20240501"))
    for options in "", "--one-visit --take-first":
        rows, said = run(f"--date seen --within-days 30 --overwrite {options}")
        assert [row["subject"] for row in rows] == ["b"]
        assert "2018" in rows[0]["matrix"]
        assert "1 because the sheet has no date within 30 days (see --within-days): a." in said
    assert len(run('--date "" --overwrite')[0]) == 4


def test_a_session_does_not_join_the_row_of_its_name_years_away():
    sheet = Sheet(["a", "a"], ["1", "2"], [date(2018, 1, 1), date(2024, 1, 1)])
    rows, join = joined(sheet, ("bold", "01", date(2024, 1, 5)))
    assert rows == [("1", {}), ("2", {})]
    assert "far from the sheet's" in join.strays[0][1]


def test_unclear_dates_stop_the_join_only_when_a_scan_has_a_date():
    lay_out("subject,date\na,04/09/2015\n", *matrices("a"))
    assert len(run()[0]) == 1
    Path("scans/sub-a_relmat.tsv").rename(matrices("a_ses-20150904")[0])
    with pytest.raises(InputError, match=r'column "date".*--date-order dmy'):
        run("--overwrite")
    assert len(run("--overwrite --date-order dmy")[0]) == 1
    with pytest.raises(InputError, match="no scan matches"):
        run("--overwrite --date-order mdy")


def test_a_date_of_the_month_alone_takes_any_scan_of_that_month():
    lay_out(
        "PATNO,EVENT_ID,INFODT\n3001,BL,02/2011\n3001,V04,03/2012\n",
        *matrices("3001_ses-20110201", "3001_ses-20120331"),
    )
    assert [(row["visit"], row["matrix"][19:23]) for row in run("--within-days 0")[0]] == [
        ("BL", "2011"),
        ("V04", "2012"),
    ]


def test_clinicas_ids_and_sessions_match_adnis_sheets():
    lay_out(
        "ID,RID,VISCODE,VISCODE2\n7,1,v03,bl\n8,1,v11,m12\n9,2,v03,bl\n10,2,v03,bl\n",
        *matrices("ADNI901S0001_ses-M000", "ADNI901S0001_ses-M012"),
    )
    rows, _ = run()
    assert [(row["subject"], row["visit"], row["matrix"][27:31]) for row in rows] == [
        ("1", "bl", "M000"),
        ("1", "m12", "M012"),
    ]


def test_further_sheets_give_each_visit_the_cells_of_its_name_or_its_time():
    lay_out("subject,visit,date\na,1,2020-01-01\na,2,2021-01-01\n", *matrices("a_ses-1", "a_ses-2"))
    Path("people.csv").write_text("participant_id,sex\nsub-A,F\n")
    Path("named.csv").write_text("subject,visit,moca\na,02,25\na,01,28\n")
    Path("dated.csv").write_text("subject,exam date,moca\na,20 Jan 2021,24\na,1 Dec 2020,23\na,1 Jun 2020,22\n")
    rows, said = run("--table people.csv --table named.csv --table dated.csv")
    assert [(row["sex"], row["moca"], row["moca (dated)"]) for row in rows] == [("F", "28", ""), ("F", "25", "24")]
    assert "dated.csv has no row for 1 of 2 visits" in said


def test_a_study_file_is_renewed_until_it_is_edited():
    lay_out("subject,label\na,0\n", *matrices("a"))
    run()
    lay_out("subject,group\na,0\n")
    run("--overwrite")
    assert yaml.safe_load(Path("cohort.yaml").read_text())["label"] == "group"
    Path("cohort.yaml").write_text(edited := Path("cohort.yaml").read_text() + "seed: 1\n")
    assert "cohort.yaml exists" in run("--overwrite")[1]
    assert Path("cohort.yaml").read_text() == edited


def test_files_that_no_modality_reads_are_named():
    lay_out("subject\na\n", "scans/a/brain.mnc", "scans/b/brain.mnc", "scans/list.csv")
    with pytest.raises(InputError, match=r"scans/a/brain.mnc is a MINC image. Convert it"):
        run()


def pet_visits(**days):
    """Each of Ann's scans is an empty file, named by its tracer and its date."""
    return [f"scans/sub-ann_ses-{day}_trc-{tracer}_pet.nii" for tracer, day in days.items()]


def test_each_tracer_gets_its_own_column_unless_one_is_preferred():
    files = [*pet_visits(fbb=20200102, fdg=20200220), "scans/sub-bob_ses-20200101_trc-fbb_pet.nii"]
    lay_out("subject,visit,date\nann,v1,2020-01-01\nbob,v1,2020-01-01\n", *files)
    rows, said = run()
    assert [(row["pet_florbetaben"], row["pet_fdg"]) for row in rows] == [(files[0], files[1]), (files[2], "")]
    assert "florbetaben (2) and FDG (1)" in said
    rows, said = run("--prefer fdg --overwrite")
    assert [row["pet"] for row in rows] == [files[1]]
    assert said.splitlines()[-2] == "  1 because the tracer is florbetaben, not FDG: bob."
    assert [row["pet"] for row in run("--prefer pet:florbetaben --overwrite")[0]] == [files[0], files[2]]


def test_a_preferred_scan_wins_over_a_nearer_one():
    files = ["scans/sub-a_ses-20200102_rec-fbp_pet.nii", "scans/sub-a_ses-20200220_rec-osem_pet.nii"]
    lay_out("subject,visit,date\na,v1,2020-01-01\n", *files)
    assert [run(f"{options} --overwrite")[0][0]["pet"] for options in ("", "--prefer osem")] == files


def test_a_visit_borrows_the_nearest_anatomy_but_not_as_a_scan_of_its_own():
    sheet = Sheet(
        ["a"] * 4, ["sc", "bl", "m24", "m36"], [date(2020, 1, 1), date(2020, 2, 1), date(2022, 2, 1), date(2023, 2, 1)]
    )
    scans = ("t1", "20200101"), ("pet", "20200201"), ("pet", "20220201"), ("pet", "20230201"), ("t1", "20230203")
    _, join = joined(sheet, *scans)
    join.pair("t1", ["pet"])
    assert [
        {name: found[0].visit for name, found in visit.scans.items() if name != "pet"} for visit in join.visits
    ] == [
        {},
        {"t1": "20200101", "t1_nearest": "20200101"},
        {"t1_nearest": "20230203"},
        {"t1": "20230203", "t1_nearest": "20230203"},
    ]


def test_visits_and_people_with_no_label_are_kept_from_the_study_and_counted():
    sheet = "subject,visit,dx\na,1,CN\na,2,Unknown\nb,1,AD\n007,1,n/a\n"
    lay_out(sheet, *matrices("a_ses-1", "a_ses-2", "b_ses-1", "007_ses-1"))
    rows, said = run()
    assert [row["dx"] for row in rows] == ["CN", "AD", "n/a"]
    assert [line.split(": ")[1] for line in said.splitlines()[-2:]] == ["1 (a 2).", "1 (007)."]
    study = yaml.safe_load(Path("cohort.yaml").read_text())
    assert (study["positive"], study["exclude"]) == ("AD", ["007"])
    assert len(run("--keep-unlabelled --overwrite")[0]) == 4


dates = st.none() | st.dates(date(2020, 1, 1), date(2020, 12, 31))


@settings(derandomize=True, max_examples=200, deadline=None, database=None)
@given(
    st.lists(dates, min_size=1, max_size=3),
    st.booleans(),
    st.lists(
        st.tuples(st.sampled_from(["pet", "bold"]), st.sampled_from(["", "1", "2"]), dates),
        unique_by=lambda scan: scan[:2],
    ),
)
def test_every_scan_is_joined_once_or_listed_and_none_joins_a_far_date(days, named, scans):
    labels = ["1", "2", "3"][: len(days)] if named or len(days) > 1 else None
    scans = [(column, session or (f"{day:%Y%m%d}" if day else ""), day) for column, session, day in scans]
    _, join = joined(Sheet(["a"] * len(days), labels, days), *scans, within_days=30)
    placed = [(visit, scan) for visit in join.visits for found in visit.scans.values() for scan in found]
    accounted = [scan for _, scan in placed] + [scan for scan, _ in join.strays]
    assert sorted((scan.column, scan.visit) for scan in accounted) == sorted(scan[:2] for scan in scans)
    assert all(abs((scan.day - days[visit.row]).days) <= 30 for visit, scan in placed if scan.day and days[visit.row])


def test_t1_scans_guide_other_scans_and_change_no_row_unless_they_are_asked_for():
    t1 = ["scans/sub-a_ses-mr_run-1_T1w.nii", "scans/sub-a_ses-mr_run-2_T1w.nii", "scans/sub-b_T1w.nii"]
    lay_out("subject\na\nb\n", *t1, *matrices("a_ses-1"), "scans/sub-a_ses-20200101_pet.nii")
    (row,), said = run()
    assert (row["visit"], bool(row["matrix"] and row["pet"]), row["t1"]) == ("1", True, t1[0])
    assert yaml.safe_load(Path("cohort.yaml").read_text())["views"]["pet"]["anatomy"] == "t1"
    assert said.splitlines()[-1] == "  1 because the visit has only t1 (to keep it, give --modality t1): b."
    assert [row["t1"] for row in run("--modality t1 --prefer run-2 --overwrite")[0]] == t1[1:]
