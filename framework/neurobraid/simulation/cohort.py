"""A simulated study: PET, BOLD and ASL scans in MNI space from two sites, with some scans missing."""

from pathlib import Path

import nibabel as nib
import numpy as np
import pandas as pd
from isal import igzip

from neurobraid.errors import InputError
from neurobraid.files import atomic
from neurobraid.imaging.spaces import DEFAULT
from neurobraid.simulation.brain import AFFECTED, brain
from neurobraid.tables import write_csv

__all__ = ["AFFECTED", "simulate_cohort"]

SITE_GAINS = {"north": 1.0, "south": 1.1}
MISSING = {"bold": 0.1, "asl": 0.25}
"""The share of people who lack each scan. Everyone has PET."""
REPETITION_TIME_S = 2.0
SEVERITY_SD = 0.45
"""Within each diagnosis, whose means are 0 and 1. The two overlap, as they do in a clinic."""
VISIBILITY = {"pet": 1.0, "bold": 1.8, "asl": 2.0}
"""How clearly each view shows the severity. The main view is the faintest, so that the others can teach it."""


def simulate_cohort(folder: Path, *, people: int = 60, seed: int = 0) -> Path:
    """Write the scans, ``atlas.nii.gz`` with its names, and ``cohort.csv``, whose path is returned.

    Half of the people are patients, who on average differ in the regions ``AFFECTED``. Site, age and sex say nothing of
    the label.

    Args:
        folder: Where to write.
        people: How many, from 2.
        seed: The same one gives the same files.

    Raises:
        InputError: For fewer than two people.
    """
    if people < 2:
        raise InputError(f"a cohort of {people} has no two classes. Simulate at least 2 people.")
    folder, rng = Path(folder), np.random.default_rng(seed)
    fine, medium, coarse = brain(4.0), brain(5.0), brain(8.0)
    fine.atlas.write(folder / "atlas.nii.gz")
    lacking = {view: set(rng.permutation(people)[: round(share * people)]) for view, share in MISSING.items()}
    rows = []
    for person in range(people):
        subject, patient = f"sub-{person + 1:03d}", person % 2 == 1
        site = list(SITE_GAINS)[person // 2 % 2]
        severity = rng.normal(float(patient), SEVERITY_SD)
        shown = {view: visibility * severity for view, visibility in VISIBILITY.items()}
        stem = f"scans/{subject}_space-{DEFAULT}"
        files = {"pet": f"{stem}_pet.nii.gz", "bold": f"{stem}_bold.nii.gz", "asl": f"{stem}_cbf.nii.gz"}
        files |= {view: "" for view, absent in lacking.items() if person in absent}
        _write(folder / files["pet"], SITE_GAINS[site] * fine.uptake(rng, shown["pet"]), fine.affine)
        if files["bold"]:
            _write(folder / files["bold"], coarse.bold(rng, shown["bold"]).round().astype(np.int16), coarse.affine)
        if files["asl"]:
            _write(folder / files["asl"], SITE_GAINS[site] * medium.blood_flow(rng, shown["asl"]), medium.affine)
        label, age, sex = "patient" if patient else "control", round(rng.normal(70, 7)), rng.choice(["F", "M"])
        rows.append({"subject": subject, "label": label, "site": site, "age": age, "sex": str(sex), **files})
    write_csv(pd.DataFrame(rows), folder / "cohort.csv")
    return folder / "cohort.csv"


def _write(path: Path, voxels: np.ndarray, affine: np.ndarray) -> None:
    image = nib.Nifti1Image(voxels, affine)
    image.header.set_xyzt_units("mm", "sec")
    image.header["pixdim"][4] = REPETITION_TIME_S
    with atomic(path) as draft:
        draft.write_bytes(igzip.compress(image.to_bytes(), compresslevel=1, mtime=0))
