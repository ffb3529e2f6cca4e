"""A simulated brain in MNI coordinates, with its own atlas and a planted disease effect. It needs no network."""

from dataclasses import dataclass
from functools import cache

import numpy as np
from nibabel.affines import from_matvec
from scipy.spatial import KDTree

from neurobraid.imaging.labels import Labels
from neurobraid.imaging.sampling import blurred, grid_points, sample_at
from neurobraid.imaging.template import tissues

SEEDS = {
    "frontal_pole": (20, 58, 4),
    "superior_frontal": (18, 26, 50),
    "lateral_frontal": (44, 28, 20),
    "orbitofrontal": (22, 32, -16),
    "anterior_cingulate": (6, 28, 22),
    "motor": (34, -14, 56),
    "insula": (46, -4, 8),
    "precuneus": (8, -54, 38),
    "superior_parietal": (26, -48, 64),
    "inferior_parietal": (50, -50, 36),
    "lateral_temporal": (56, -36, -8),
    "medial_temporal": (32, -6, -28),
    "lateral_occipital": (36, -80, 6),
    "medial_occipital": (10, -78, 4),
    "deep_grey": (14, -10, 4),
    "cerebellum": (22, -60, -36),
}
"""A point in each region of the right hemisphere. Grey matter belongs to the nearest, or to its mirror image."""
NAMES = tuple(f"{side}_{name}" for side in ("left", "right") for name in SEEDS)
AFFECTED = ("left_precuneus", "right_precuneus", "left_inferior_parietal", "right_inferior_parietal")
"""Where patients have less uptake and blood flow, and weaker coupling between the regions' BOLD signals."""
NETWORKS = (
    ("precuneus", "inferior_parietal", "frontal_pole", "lateral_temporal", "medial_temporal"),
    ("lateral_frontal", "superior_frontal", "anterior_cingulate", "orbitofrontal"),
    ("motor", "insula", "superior_parietal", "deep_grey"),
    ("lateral_occipital", "medial_occipital", "cerebellum"),
)
UPTAKE_LOSS = 0.065
FLOW_LOSS = 0.06
COUPLING_LOSS = 0.3
BETWEEN_PEOPLE = 0.035
"""The standard deviation of a region's level, as a fraction of it."""
IS_AFFECTED = np.isin(NAMES, AFFECTED)


@dataclass(frozen=True, eq=False)
class _Brain:
    """Every scan is on this brain's grid. ``severity`` is 0 for a control, and about 1 for a patient."""

    grey: np.ndarray
    white: np.ndarray
    territory: np.ndarray
    """The nearest region, from 0 to R - 1, of every voxel."""
    affine: np.ndarray

    @property
    def atlas(self) -> Labels:
        """The grey matter in the 32 regions of ``NAMES``."""
        array = np.where(self.grey > 0.45, self.territory + 1, 0).astype(np.int16)
        return Labels(array, self.affine, tuple(range(1, len(NAMES) + 1)), NAMES)

    def uptake(self, rng: np.random.Generator, severity: float = 0.0) -> np.ndarray:
        """FDG-like SUV, about 7 in the cortex."""
        return self._map(rng, level=9.0, loss=UPTAKE_LOSS * severity, noise=0.03)

    def blood_flow(self, rng: np.random.Generator, severity: float = 0.0) -> np.ndarray:
        """In mL/100 g/min, about 50 in the cortex."""
        return self._map(rng, level=65.0, loss=FLOW_LOSS * severity, noise=0.07)

    def bold(self, rng: np.random.Generator, severity: float = 0.0, volumes: int = 125) -> np.ndarray:
        """(X, Y, Z, T) about a mean of 1000, with four networks whose regions rise and fall together."""
        network = [next(n for n, members in enumerate(NETWORKS) if name in members) for name in [*SEEDS, *SEEDS]]
        coupling = rng.normal(0.75, 0.06, len(NAMES)) * (1 - COUPLING_LOSS * severity * IS_AFFECTED)
        coupling = coupling.clip(0, 0.95)[:, None]
        shared, own = rng.normal(size=(len(NETWORKS), volumes)), rng.normal(size=(len(NAMES), volumes))
        signals = coupling * shared[network] + np.sqrt(1 - coupling**2) * own
        inside = self.grey + self.white > 0.1
        series = np.zeros((*inside.shape, volumes), np.float32)
        series[inside] = 1000 + 12 * self.grey[inside, None] * signals[self.territory[inside]]
        series[inside] += 5 * rng.standard_normal((inside.sum(), volumes), np.float32)
        return series

    def _map(self, rng: np.random.Generator, level: float, loss: float, noise: float) -> np.ndarray:
        regional = rng.normal(1, BETWEEN_PEOPLE, len(NAMES)) * (1 - loss * IS_AFFECTED)
        clean = blurred(self.grey * regional[self.territory] + 0.25 * self.white, 5, self.affine[0, 0])
        return (level * rng.normal(1, 0.08) * clean * rng.normal(1, noise, clean.shape)).astype(np.float32)


@cache
def brain(voxel_mm: float = 4.0) -> _Brain:
    """The simulated brain on an RAS grid of cubic voxels, with a margin round it.

    It has an ``atlas`` and an ``affine``, and makes scans with ``uptake``, ``blood_flow`` and ``bold``.
    """
    low, high = np.array([-84, -120, -76]), np.array([84, 88, 96])
    affine = from_matvec(voxel_mm * np.eye(3), low)
    shape = tuple(((high - low) // voxel_mm + 1).astype(int))
    points = grid_points(shape, affine)
    maps = tissues()
    grey, white = (sample_at(blurred(part, voxel_mm), maps.affine, points) for part in (maps.grey, maps.white))
    right = np.array(list(SEEDS.values()))
    _, territory = KDTree(np.vstack([right * [-1, 1, 1], right])).query(points)
    return _Brain(grey, white, territory, affine)
