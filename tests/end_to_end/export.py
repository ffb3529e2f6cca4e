"""A simulated study as it leaves a hospital: PET as DICOM, raw ASL-BIDS, fMRIPrep's BOLD and an xlsx sheet."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd
from nibabel.affines import apply_affine, from_matvec
from scipy.spatial.transform import Rotation
from tests.plugins.modalities.series import phantoms

from neurobraid.imaging.sampling import sample_at
from neurobraid.imaging.spaces import ICBM2009
from neurobraid.simulation.brain import brain
from neurobraid.simulation.pet_dicom import write_pet_dicom

PATIENT_NAME = "Quillfeather^Zebedee"
BIRTH_DATE = "19470523"
VOLUMES = 80
CBF_PER_SIGNAL = 51.780 / 0.006
"""For the timings in ``phantoms.PCASL``."""


@dataclass(frozen=True)
class Export:
    scans: Path
    sheet: Path
    """Its columns are "Patient no." and "Diagnosis", below a title. Person 101 has the folder sub-00101."""
    atlas: Path


def simulate_export(folder, *, people, seed=0, effect=3.0):
    """Every other person is a patient, with ``effect`` times the simulated brain's usual loss."""
    rng, atlas = np.random.default_rng(seed), folder / "atlas.nii.gz"
    export = Export(folder / "scans", folder / "sheet.xlsx", atlas)
    brain(4.0).atlas.write(export.atlas)
    numbers = range(101, 101 + people)
    for number in numbers:
        subject, severity = f"sub-{number:05}", effect * (number % 2)
        simulate_pet(export.scans / "dicom" / f"{number:05}", rng, severity)
        simulate_asl(export.scans / "bids" / subject / "perf", subject, rng, severity)
        simulate_bold(export.scans / "bids/derivatives/fmriprep" / subject / "func", subject, rng, severity)
    sheet = pd.DataFrame({"Patient no.": numbers, "Diagnosis": [("control", "patient")[n % 2] for n in numbers]})
    with pd.ExcelWriter(export.sheet, engine="xlsxwriter") as book:
        sheet.to_excel(book, sheet_name="Visits", startrow=2, index=False)
        book.sheets["Visits"].write(0, 0, "Simulated memory clinic")
    return export


def in_scanner(maps, rng, shape, voxel_mm):
    """Maps on the 4 mm brain's grid, as a scanner sees a tilted head of another size far along its table."""
    affine = from_matvec(np.diag(voxel_mm) * [-1, -1, 1], [0, 0, 0]).astype(float)
    affine[:3, 3] = [0, 0, 300] - apply_affine(affine, np.divide(shape, 2))
    turn = Rotation.from_euler("xyz", rng.uniform(-12, 12, 3), degrees=True).as_matrix() * rng.uniform(1, 1.1, 3)
    points = apply_affine(affine, np.moveaxis(np.indices(shape), 0, -1)) - [0, 0, 300] + rng.uniform(-6, 6, 3)
    return [sample_at(each, brain(4.0).affine, points @ turn.T + [0, -18, 8]) for each in maps], affine


def simulate_pet(folder, rng, severity, shape=(52, 56, 38), voxel_mm=(4, 4, 4.5)):
    (suv,), affine = in_scanner([brain(4.0).uptake(rng, severity)], rng, shape, voxel_mm)
    person = {"PatientID": folder.name, "PatientName": PATIENT_NAME, "PatientBirthDate": BIRTH_DATE}
    return write_pet_dicom(folder, suv, affine, **person)


def simulate_asl(folder, subject, rng, severity, shape=(48, 52, 32), voxel_mm=(4, 4, 5), pairs=2):
    model = brain(4.0)
    maps = [model.blood_flow(rng, severity), 1000 * model.grey + 850 * model.white]
    (cbf, m0), affine = in_scanner(maps, rng, shape, voxel_mm)
    pair = [0.9 * m0 - m0 * cbf / CBF_PER_SIGNAL, 0.9 * m0]
    series = np.stack([volume + rng.normal(0, 0.3, shape) * (m0 > 0) for volume in pair * pairs], -1)
    name = f"{subject}_asl.nii.gz"
    phantoms.save(
        folder / f"{subject}_m0scan.nii.gz", m0, affine, RepetitionTimePreparation=8, IntendedFor=f"perf/{name}"
    )
    (folder / f"{subject}_aslcontext.tsv").write_text("volume_type\n" + "label\ncontrol\n" * pairs)
    return phantoms.save(folder / name, series, affine, **(phantoms.PCASL | {"M0Type": "Separate"}))


def simulate_bold(folder, subject, rng, severity):
    """Motion drives the whole brain far more than its networks do, so that cleaning matters."""
    model, table = brain(8.0), phantoms.confounds(VOLUMES, seed=rng.integers(2**31))
    voxels = model.bold(rng, severity, VOLUMES)
    inside = voxels[..., 0] > 0
    voxels[inside] += 40 * table["trans_x"].to_numpy()
    stem = f"{subject}_task-rest_space-{ICBM2009}"
    phantoms.save(folder / f"{stem}_desc-brain_mask.nii.gz", inside.astype("u1"), model.affine, dtype="u1")
    return phantoms.fmriprep(
        folder, voxels, table, f"{stem}_desc-preproc_bold.nii.gz", model.affine, RepetitionTime=3.2
    )
