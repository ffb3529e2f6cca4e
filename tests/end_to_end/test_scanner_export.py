"""From a simulated hospital export to a trained bundle, and from one new DICOM folder to its score."""

import numpy as np
import pytest
from tests import running
from tests.end_to_end.export import BIRTH_DATE, PATIENT_NAME, simulate_export, simulate_pet
from typer.testing import CliRunner

from neurobraid import extract
from neurobraid.cli import app
from neurobraid.simulation.brain import IS_AFFECTED

PEOPLE = 12


def cohort(scans, output, *options):
    result = CliRunner().invoke(app, ["cohort", str(scans), "-o", str(output), *map(str, options)])
    assert result.exit_code == 0, result.output
    return output


@pytest.fixture(scope="module")
def export(tmp_path_factory):
    return simulate_export(tmp_path_factory.mktemp("export"), people=PEOPLE)


@pytest.fixture(scope="module")
def table(export):
    return cohort(
        export.scans, export.sheet.with_name("cohort.csv"), "--table", export.sheet, "--subject", "Patient no."
    )


@pytest.fixture(scope="module")
def study(export, table, tmp_path_factory):
    folder = tmp_path_factory.mktemp("study")
    settings = {"label": "Diagnosis", "positive": "patient", "atlas": str(export.atlas), "workers": 1}
    return running.train(table, folder / "run", cache_dir=str(folder / "cache"), **settings, **running.QUICK)


def test_each_row_of_the_sheet_gets_its_own_three_scans(table):
    rows = running.read(table)
    assert list(rows["subject"]) == [str(number) for number in range(101, 101 + PEOPLE)]
    for row in rows.itertuples():
        assert all(f"00{row.subject}" in path for path in (row.pet, row.asl, row.bold))


@pytest.mark.parametrize("view", ["pet", "asl"])
def test_the_planted_loss_is_found_in_its_regions_of_a_tilted_scan(export, table, view):
    rows = running.read(table)[:4]
    means = np.array([extract(view, table.parent / path, atlas=export.atlas).numpy() for path in rows[view]])
    relative, patient = means / means.mean(1, keepdims=True), (rows["Diagnosis"] == "patient").to_numpy()
    change = relative[patient].mean(0) - relative[~patient].mean(0)
    assert change[IS_AFFECTED].max() < change[~IS_AFFECTED].min()


def test_training_scores_everyone_and_shows_every_scan(study):
    predictions = running.read(study / "predictions.csv").query("model == 'mx_arm'")
    assert sorted(predictions["subject"]) == [str(number) for number in range(101, 101 + PEOPLE)]
    assert (study / "qc.html").read_text().count("data:image/jpeg") == 3 * PEOPLE


def test_no_name_or_birth_date_reaches_an_output_or_the_cache(study, table):
    assert any((study.parent / "cache").rglob("*"))
    for file in filter(lambda path: path.is_file(), [table, *study.parent.rglob("*")]):
        assert not any(secret.encode() in file.read_bytes() for secret in (*PATIENT_NAME.split("^"), BIRTH_DATE)), file


def test_a_new_person_is_scored_from_a_dicom_folder_alone(study, tmp_path):
    scores = []
    for name, severity in (("00901", 0), ("00902", 3)):
        simulate_pet(tmp_path / name / "export" / name, np.random.default_rng(1), severity)
        new = cohort(tmp_path / name / "export", tmp_path / name / "new.csv")
        (row,) = running.infer(study / "bundle", new, tmp_path / name / "scored").itertuples()
        assert row.subject == name
        scores.append(row.p_patient)
    assert scores[0] < 0.5 < scores[1]
