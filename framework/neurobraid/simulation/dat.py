"""Simulated dopamine transporter SPECT with known binding ratios, and a clinical table to go with it."""

from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd
from nibabel.affines import apply_affine, from_matvec
from scipy import ndimage
from scipy.spatial.transform import Rotation

from neurobraid.imaging.template import blurred, tissues
from neurobraid.simulation.dat_dicom import write_nm
from neurobraid.tables import write_csv

SHAPE = (64, 64, 52)
VOXEL_MM = 3.9
REGIONS = tuple(
    f"{part}_{side}" for part in ("caudate", "anterior_putamen", "posterior_putamen") for side in ("right", "left")
)
CAUDATE = ((13.6, 8, 10), (6, 21, 9.5), (-35, 0, 0))
PUTAMEN = ((25.7, 2, 0.5), (6.5, 21, 11.5), (0, 0, 17))
"""The right nuclei as ellipsoids in MNI space: the centre, the half-axes, and the turn about each axis in degrees."""
HEALTHY_SBR = np.repeat([6.0, 5.6, 5.0], 2)
"""True ratios, in the order of ``REGIONS``. A camera's blur more than halves them."""
VULNERABILITY = np.repeat([0.45, 0.75, 1.0], 2)
"""Parkinson's disease takes the posterior putamen first."""
FILTER_MM = 7.0


def simulate_dat_cohort(folder: Path, *, people: int = 60, seed: int = 0, early: bool = False) -> Path:
    """Write NM DICOM files, ``cohort.csv`` and the true ratios in ``truth.csv``. Returns the cohort table.

    Half of the people have Parkinson's disease. Mild cases overlap with the controls in the scan and in the table.
    A few cells are empty. With ``early``, the disease is mild or does not show yet, so the groups overlap widely.
    """
    loss, motor, smell = ((0.0, 0.6), 15, 26) if early else ((0.15, 0.85), 18, 24)
    rows, truths = [], []
    for person in range(people):
        random, subject, ill = np.random.default_rng([seed, person]), f"sub-{person + 1:03}", person % 2 == 1
        age = int(np.clip(random.normal(66, 8), 40, 88))
        ratios = _ratios(random, age, loss if ill else None)
        counts, affine = simulate_scan(ratios, random)
        scan = f"spect/{subject}.dcm"
        write_nm(folder / scan, counts, affine, subject, descending=bool(random.integers(2)))
        rows.append(
            {
                "subject": subject,
                "label": "parkinson" if ill else "control",
                "spect": "" if person % 29 == 17 else scan,
                "age": age,
                "sex": random.choice(["female", "male"]),
                "motor_score": "" if person % 19 == 8 else max(0, round(random.normal(motor if ill else 9, 6))),
                "smell_score": "" if person % 13 == 5 else int(np.clip(random.normal(smell if ill else 31, 6), 0, 40)),
            }
        )
        truths.append({"subject": subject} | {f"sbr_{n}": r for n, r in zip(REGIONS, ratios, strict=True)})
    write_csv(pd.DataFrame(truths).round(4), folder / "truth.csv")
    write_csv(pd.DataFrame(rows), folder / "cohort.csv")
    return folder / "cohort.csv"


def _ratios(random: np.random.Generator, age: int, loss: tuple[float, float] | None) -> np.ndarray:
    """(6,). A patient loses a share of the posterior putamen's binding that lies in the range ``loss``."""
    ratios = HEALTHY_SBR * (1 - 0.0055 * (age - 66)) * random.lognormal(0, 0.15) * random.lognormal(0, 0.06, 6)
    if loss is not None:
        loss_by_side = random.uniform(*loss) * random.permutation([1, random.uniform(0.55, 0.9)])
        ratios *= 1 - VULNERABILITY * np.tile(loss_by_side, 3)
    return ratios


def simulate_scan(ratios: np.ndarray, random: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """One head's counts (X, Y, Z) and their RAS affine, for six true binding ratios in the order of ``REGIONS``."""
    background, striata, affine = _head()
    return acquire((background + np.tensordot(ratios, striata, 1)).astype(np.float32), affine, random)


@cache
def _head() -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Uptake of 1 in the template's brain and less for 14 mm round it, a mask for each region, and their affine."""
    brain = np.pad(tissues().brain, ((0, 0), (0, 0), (10, 0)))
    affine = tissues().affine @ from_matvec(np.eye(3), [0, 0, -10])
    background = np.where(brain, 1, np.where(ndimage.distance_transform_edt(~brain, affine[0, 0]) <= 14, 0.45, 0))
    points = apply_affine(affine, np.moveaxis(np.indices(brain.shape), 0, -1))
    right, front = points[..., 0] > 0, points[..., 1] >= 0
    points[..., 0] = abs(points[..., 0])
    caudate, putamen = (
        np.linalg.norm((points - centre) @ Rotation.from_euler("xyz", turn, degrees=True).as_matrix() / axes, axis=-1)
        < 1
        for centre, axes, turn in (CAUDATE, PUTAMEN)
    )
    parts = caudate & ~putamen, putamen & front, putamen & ~front
    return background, np.stack([part & side for part in parts for side in (right, ~right)]), affine


def acquire(
    tracer: np.ndarray, affine: np.ndarray, random: np.random.Generator, *, tilt_degrees: float = 12.0
) -> tuple[np.ndarray, np.ndarray]:
    """Counts and their RAS affine, from a tracer map in MNI space.

    The head is resized, moved and turned by up to ``tilt_degrees`` about each axis. The resolution is 10 to 12 mm, and
    the noise is Poisson, smoothed by the reconstruction's filter.
    """
    turn = Rotation.from_euler("xyz", random.uniform(-tilt_degrees, tilt_degrees, 3), degrees=True).as_matrix()
    linear = turn * random.uniform(0.88, 0.97) * random.uniform(0.97, 1.03, 3)
    centre = np.array([0, 0, random.uniform(-300, 300)])
    to_scanner = from_matvec(linear, centre + random.uniform(-8, 8, 3) - linear @ [0, -17, 8])
    camera = from_matvec(VOXEL_MM * np.eye(3), centre - VOXEL_MM * (np.array(SHAPE) - 1) / 2)
    seen = blurred(tracer, random.uniform(7.5, 10), abs(affine[0, 0]))
    expected = ndimage.affine_transform(seen, np.linalg.inv(to_scanner @ affine) @ camera, output_shape=SHAPE, order=1)
    counts = random.poisson(expected.clip(0) * random.uniform(15, 30)).astype(np.float32)
    return blurred(counts, FILTER_MM, VOXEL_MM), camera
