"""DaTQUANT-style binding ratios, and the slab that shows them."""

from functools import lru_cache

import numpy as np

from neurobraid.imaging import template_background, template_grid
from neurobraid.imaging.sampling import sample_at
from neurobraid_plugins.modalities.spect import striatum
from neurobraid_plugins.modalities.spect.striatum import OCCIPITAL, PARTS, STRIATAL

SIDES = ("right", "left")
FIELD_MM = 208.0
SLAB_CENTRE = np.array([0.0, -17.0, 4.0])


def relative(labels: np.ndarray, counts: np.ndarray, side: str, parts: tuple[str, ...]) -> float:
    """The mean of ``counts`` (N,) over one side's parts, as a multiple of the occipital mean. ``labels`` is (N,)."""
    wanted = [1 + STRIATAL.index(f"{part}_{side}") for part in parts]
    return float(counts[np.isin(labels, wanted)].mean() / counts[labels == OCCIPITAL].mean())


def ratios(labels: np.ndarray, counts: np.ndarray) -> dict[str, float]:
    """The twelve features by name. The last four use counts, as ratios of SBRs blow up when binding is lost."""
    found = {}
    for part in ("striatum", "anterior_putamen", "posterior_putamen", "caudate"):
        for side in SIDES:
            found[f"sbr_{part}_{side}"] = relative(labels, counts, side, PARTS if part == "striatum" else (part,)) - 1
    caudates = [relative(labels, counts, side, ("caudate",)) for side in SIDES]
    putamina = [relative(labels, counts, side, ("anterior_putamen", "posterior_putamen")) for side in SIDES]
    for side, putamen, caudate in zip(SIDES, putamina, caudates, strict=True):
        found[f"putamen_caudate_ratio_{side}"] = putamen / caudate
    for name, (right, left) in (("putamen", putamina), ("caudate", caudates)):
        found[f"{name}_asymmetry"] = 200 * abs(right - left) / (right + left)
    return found


def slab_points(size: int, thickness_mm: float) -> np.ndarray:
    """MNI points (size, size, layers, 3) through the striata: the front at the top, the patient's left on the right."""
    across = (0.5 - (np.arange(size) + 0.5) / size) * FIELD_MM
    layers = max(1, round(thickness_mm / 2))
    through = ((np.arange(layers) + 0.5) / layers - 0.5) * thickness_mm
    return np.stack(np.meshgrid(across, across, through), -1) + SLAB_CENTRE


@lru_cache(maxsize=4)
def slab_anatomy(size: int, thickness_mm: float) -> dict[str, object]:
    """What every slab of this size shows, for its ``meta``: its sides, its regions and the template behind it."""
    points = slab_points(size, thickness_mm)
    layers = striatum.regions(points)
    shares = np.stack([(layers == label).mean(2) for label in range(1, OCCIPITAL + 1)])
    labels = np.where(shares.max(0) >= 0.25, shares.argmax(0) + 1, 0)
    background = sample_at(template_background(2), template_grid(2)[1], points[:, :, points.shape[2] // 2])
    names = [f"{name.split('_')[-1]} {' '.join(name.split('_')[:-1])}".capitalize() for name in STRIATAL]
    return {
        "sides": ("R", "L"),
        "regions": {"names": [*names, "Occipital reference"], "labels": labels.tolist()},
        "background": background.astype(float).clip(0, 1).round(3).tolist(),
    }
