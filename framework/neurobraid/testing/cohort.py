"""A tiny simulated study to try a plugin on. It holds no anatomy, so its maps need ``register: false``."""

from dataclasses import dataclass
from pathlib import Path

import nibabel as nib
import numpy as np
import pandas as pd

from neurobraid.files import atomic
from neurobraid.tables import write_csv

AFFINE = np.array([[4.0, 0, 0, -30], [0, 4, 0, -38], [0, 0, 4, -22], [0, 0, 0, 1]])
BLOCKS = np.arange(1, 9).reshape(2, 2, 2).repeat(8, 0).repeat(10, 1).repeat(6, 2)


@dataclass(frozen=True)
class ExampleCohort:
    """The files that ``example_cohort`` wrote."""

    table: Path
    """``cohort.csv``: subject, label (control or patient), age, and the map's column."""
    new: Path
    """``new.csv``: two more people, with no label."""
    atlas: Path
    """Eight regions, on the maps' grid."""
    scan: Path
    """The first person's map."""


def example_cohort(folder: str | Path, name: str = "map", *, people: int = 30, seed: int = 0) -> ExampleCohort:
    """Write ``scans/sub-*_<name>.nii.gz``, with values from 0 to 1, and tables that list them in the column ``name``.

    The patients' first two regions are lower than the controls'.
    """
    folder, random, rows = Path(folder), np.random.default_rng(seed), []
    _save(BLOCKS.astype(np.int16), folder / "atlas.nii.gz")
    for person in range(people + 2):
        subject, ill = f"sub-{person + 1:02}", person % 2
        means = random.normal(0.5, 0.01, 8) + 0.01 * np.arange(8) - 0.08 * ill * (np.arange(8) < 2)
        scan = f"scans/{subject}_{name}.nii.gz"
        _save(random.normal(means[BLOCKS - 1], 0.07).clip(0.01, 1).astype(np.float32), folder / scan)
        rows.append(
            {"subject": subject, "label": ("control", "patient")[ill], "age": random.integers(50, 80), name: scan}
        )
    table = pd.DataFrame(rows)
    write_csv(table[:people], folder / "cohort.csv")
    write_csv(table[people:].drop(columns="label"), folder / "new.csv")
    return ExampleCohort(
        folder / "cohort.csv", folder / "new.csv", folder / "atlas.nii.gz", folder / str(rows[0][name])
    )


def _save(values: np.ndarray, path: Path) -> None:
    with atomic(path) as draft:
        nib.Nifti1Image(values, AFFINE).to_filename(draft)
