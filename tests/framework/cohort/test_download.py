"""From a simulated download in ADNI's layout, and its sheets as they come, to a report."""

import csv
import shlex
from datetime import date, timedelta
from pathlib import Path

import nibabel as nib
import numpy as np
import pandas as pd
import pytest
import yaml
from pydicom import Dataset
from tests.framework.imaging import heads
from typer.testing import CliRunner

from neurobraid.cli import app
from neurobraid.simulation.brain import brain
from neurobraid.simulation.pet_dicom import DOSE_BQ, HALF_LIFE_S, INJECTED, write_pet_dicom

PEOPLE = 8
WITH_T1 = 1
VOXEL_MM = 6.0
TRACERS = {"Brain FDG": "Fluorodeoxyglucose", "Brain AV45": "Florbetapir"}


def scans_of(person):
    """Description, visit and days after baseline. The first person comes back, and has a T1 scan from screening."""
    scans = [("Brain FDG", "bl", 3), ("Brain AV45", "bl", 20)]
    return [*scans, ("Brain FDG", "m24", 735), ("MPRAGE", "sc", -25)] if person < WITH_T1 else scans


def write_scan(folder, description, person, rng):
    suv, affine = brain(VOXEL_MM).uptake(rng, 3.0 * (person % 2)), brain(VOXEL_MM).affine
    if person < WITH_T1:
        head = heads.person(person)
        suv, affine = head.pet() * rng.normal(1, 0.02, head.in_template.shape[:3]), head.affine
    if description not in TRACERS:
        folder.mkdir(parents=True)
        nib.Nifti1Image(head.t1(), affine).to_filename(folder / f"ADNI_MR_MPRAGE_S1_{folder.name}.nii")
        return
    tracer = Dataset()
    tracer.Radiopharmaceutical, tracer.RadiopharmaceuticalStartTime = TRACERS[description], f"{INJECTED:%H%M%S}"
    tracer.RadionuclideTotalDose, tracer.RadionuclideHalfLife = DOSE_BQ, HALF_LIFE_S
    tags = {"SeriesDescription": description, "RadiopharmaceuticalInformationSequence": [tracer]}
    write_pet_dicom(folder, suv, affine, PatientID=folder.parts[-4], **tags)


def write_sheet(path, header, rows):
    with path.open("w", newline="") as file:
        csv.writer(file, quoting=csv.QUOTE_ALL).writerows([header.split(","), *rows])


@pytest.fixture
def download(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    rng, images, diagnoses = np.random.default_rng(0), [], []
    for person in range(PEOPLE):
        subject, baseline = f"901_S_{person + 1:04}", date(2015, 4, 1 + 3 * person)
        for description, visit, days in scans_of(person):
            day, image = baseline + timedelta(days), f"I{7000 + len(images)}"
            folder = Path("ADNI", subject, description.replace(" ", "_"), f"{day}_14_00_00.0", image)
            write_scan(folder, description, person, rng)
            images.append([image, subject, visit, description, f"{day.month}/{day:%d/%Y}"])
        for visit, days in ("bl", 0), ("m12", 365), ("m24", 730):
            diagnosis = ("CN", "Dementia")[person % 2]
            diagnoses.append([len(diagnoses), person + 1, visit, f"{baseline + timedelta(days)}", diagnosis])
    write_sheet(Path("collection.csv"), "Image Data ID,Subject,Visit,Description,Acq Date", reversed(images))
    write_sheet(Path("DXSUM.csv"), "ID,RID,VISCODE2,EXAMDATE,DIAGNOSIS", diagnoses)
    brain(VOXEL_MM).atlas.write(Path("atlas.nii.gz"))


def command(line):
    return CliRunner().invoke(app, shlex.split(line)[1:], catch_exceptions=False).output


@pytest.mark.usefixtures("download")
def test_a_download_goes_to_a_report_with_no_file_edited():
    said = command("neurobraid cohort ADNI --table collection.csv --table DXSUM.csv")
    rows = list(csv.DictReader(Path("cohort.csv").read_text().splitlines()))
    assert said.splitlines()[-1] == "Nobody was left out of the table."
    assert len(rows) == PEOPLE + WITH_T1
    for row in rows:
        assert row["DIAGNOSIS"] == ("Dementia", "CN")[int(row["subject"][-1]) % 2]
        assert f"{row['subject']}/Brain_FDG/{2015 if row['visit'] == 'bl' else 2017}" in row["pet_fdg"]
        assert (f"{row['subject']}/Brain_AV45" in row["pet_florbetapir"]) == (row["visit"] == "bl")
        assert (f"{row['subject']}/MPRAGE" in row["t1_nearest"]) == (row["subject"] == "901_S_0001")
    study = yaml.safe_load(Path("cohort.yaml").read_text())
    assert {view["anatomy"] for view in study["views"].values()} == {"t1_nearest"}

    (train,) = (line for line in said.splitlines() if line.startswith("  neurobraid "))
    command(f"{train} --atlas atlas.nii.gz --folds 2 --epochs 1 --baselines [] --workers 1 --cache_dir cache")
    predictions = pd.read_csv("runs/first/predictions.csv").query("model == 'mx_arm'")
    assert sorted(predictions["subject"]) == sorted(row["subject"] for row in rows)
    assert "Dementia" in Path("runs/first/report.html").read_text()
