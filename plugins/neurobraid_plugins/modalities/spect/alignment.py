"""Finds the head, and then the striata within it. No warp is used: it could stretch a shrunken putamen back."""

from functools import cache

import numpy as np
from monai.data import MetaTensor
from nibabel.affines import apply_affine, voxel_sizes
from scipy import ndimage, optimize

from neurobraid import quality
from neurobraid.errors import InputError
from neurobraid.imaging import Template, as_volume, register
from neurobraid.imaging.reading import voxels_and_affine
from neurobraid.imaging.sampling import sample_at
from neurobraid.imaging.template import VOXEL_MM, blurred
from neurobraid_plugins.modalities.spect import striatum

RESOLUTION_MM = 11.0
MAX_SHIFT_MM = 20.0
FAR_MM = 10.0
"""A smaller shift goes slightly with disease, and so says nothing of a scan's quality."""
SPREAD_MM = (-3.0, 10.0)
"""How far each striatum may lie inside or outside its usual distance from the midline."""
SPREAD_COST = 0.01
"""For each mm of that. It decides only where one side has no uptake to follow."""
MIN_EXPLAINED = 0.25
DOUBTFUL = 0.85
"""A scan that is less like the template than this is also tried upside down."""
HOT_SPOT = 1.6
"""As a multiple of the brain's median."""
ADVICE = "If it is in MNI space already, set register: false."


@cache
def dat_template() -> Template:
    """A head of even uptake with faint striata, so that the outline drives the fit and disease does not."""
    brain, scalp, striata, affine = striatum.head()
    uptake = brain + 0.5 * scalp + 0.8 * striata
    mask = ndimage.binary_dilation(brain, iterations=5)
    return Template(blurred(uptake.astype(np.float32), RESOLUTION_MM), affine, mask, min_correlation=0.4)


@cache
def _striatal_model() -> tuple[np.ndarray, np.ndarray]:
    """Points round the striata, and what each region, a background and its slopes add at them."""
    points, _ = striatum.grid((-48, -34, -26), (48, 38, 36), VOXEL_MM)
    labels = striatum.regions(points)
    shapes = np.stack([blurred((labels == label).astype(float), RESOLUTION_MM) for label in range(1, 7)], -1)
    points, shapes = points[::2, ::2, ::2].reshape(-1, 3), shapes[::2, ::2, ::2].reshape(-1, 6)
    return points, np.column_stack([shapes, np.ones(len(points)), points / 50])


def fit_head(volume: MetaTensor) -> tuple[np.ndarray, np.ndarray]:
    """The 4 x 4 matrix from a scan's RAS mm to MNI space, and the shift (4,) of its striata from the template's.

    Raises:
        InputError: The head fits poorly or fits better upside down, or its uptake is not where the striata belong.
    """
    voxels, affine = voxels_and_affine(volume)
    with quality.recording() as fit:
        matrix = register(volume, dat_template(), advice=ADVICE)
    for measure in fit.measures:
        # The correlation rises a little as binding is lost, so within its limits it must not rank the scans.
        technical = not (measure.name.startswith("Correlation") and measure.plausible)
        quality.current().measures.append(measure.model_copy(update={"technical": technical}))
    placed = matrix @ affine
    likeness = _likeness(voxels, placed)
    if likeness < DOUBTFUL and _likeness_upside_down(voxels, affine) > likeness + 0.03:
        raise InputError(
            "registration failed: the head fits the template better upside down, so the header's slice direction is "
            "probably wrong. Export the scan again. Do not rotate it, which would swap left and right."
        )
    shift = _striatal_shift(voxels, placed)
    if shift is not None:
        return matrix, shift
    if likeness < DOUBTFUL or _has_hot_spot(voxels, placed):
        raise InputError(
            "registration failed: no striatal uptake was found where the head's outline puts it. Check that this "
            f"is a DaT scan of a head, and that its header has the right orientation. {ADVICE}"
        )
    quality.note("There is next to no striatal uptake, so the head's outline alone placed the regions.")
    return matrix, striatum.NO_SHIFT


def without_binding(volume: MetaTensor) -> MetaTensor:
    """The scan clipped just above the brain's background, so that a fit to the T1 scan does not follow the disease."""
    voxels, affine = voxels_and_affine(volume)
    smooth = blurred(np.nan_to_num(voxels, posinf=0, neginf=0), 8, voxel_sizes(affine))
    head = smooth > 0.3 * np.percentile(smooth[smooth >= smooth.mean()], 75)
    return as_volume(np.minimum(voxels, np.percentile(smooth[head], 90)), affine)


def _has_hot_spot(voxels: np.ndarray, affine: np.ndarray) -> bool:
    """Uptake in the wrong place means a wrong fit, whereas none at all may be advanced disease."""
    brain, _, _, grid = striatum.head()
    smooth = blurred(np.nan_to_num(voxels), 8, voxel_sizes(affine))
    values = sample_at(smooth, affine, apply_affine(grid, np.argwhere(brain)[::11]), outside=np.nan)
    median, peak = np.nanpercentile(values, [50, 99.7])
    return bool(peak > HOT_SPOT * median)


def _likeness(voxels: np.ndarray, affine: np.ndarray) -> float:
    """Correlation with the template, with the brightest tenth clipped so that the strength of binding has no part."""
    indices, points = dat_template().probes
    values = sample_at(voxels, affine, points, outside=np.nan)
    pair = np.stack([values, dat_template().image[tuple(indices.T)]])[:, np.isfinite(values)]
    return float(np.corrcoef(np.minimum(pair, np.percentile(pair, 90, axis=1, keepdims=True)))[0, 1])


def _likeness_upside_down(voxels: np.ndarray, affine: np.ndarray) -> float:
    """A blurred head is nearly an ellipsoid, so an inverted one still fits fairly well."""
    inverted = voxels[:, :, ::-1]
    try:
        with quality.recording():
            return _likeness(inverted, register(as_volume(inverted, affine), dat_template()) @ affine)
    except InputError:
        return -1.0


def _striatal_shift(voxels: np.ndarray, affine: np.ndarray) -> np.ndarray | None:
    """None if no striata are found. Each region's uptake is free, so a lost putamen does not pull them forward."""
    points, model = _striatal_model()
    voxels = np.nan_to_num(voxels, posinf=0, neginf=0)
    unit = float(np.abs(sample_at(voxels, affine, points)).mean()) or 1.0
    solver, background = np.linalg.pinv(model), model[:, 6:]

    def sampled(shift: np.ndarray) -> np.ndarray:
        return sample_at(voxels, affine, striatum.shifted(points, shift)).astype(float) / unit

    def unexplained(shift: np.ndarray) -> np.ndarray:
        """The residuals, as a share of what the background alone leaves, and then the cost of the spread."""
        values = sampled(shift)
        weights = solver @ values
        weights[:6] = weights[:6].clip(0)
        rest = np.column_stack([values - model[:, :6] @ weights[:6], values])
        misfit, contrast = (rest - background @ np.linalg.lstsq(background, rest)[0]).T
        return np.append(misfit / (np.linalg.norm(contrast) + 1e-9), SPREAD_COST * shift[3])

    def slopes(shift: np.ndarray) -> np.ndarray:
        return np.column_stack([unexplained(shift + step) - unexplained(shift - step) for step in np.eye(4) / 2])

    bounds = [-MAX_SHIFT_MM] * 3 + [SPREAD_MM[0]], [MAX_SHIFT_MM] * 3 + [SPREAD_MM[1]]
    fit = optimize.least_squares(unexplained, striatum.NO_SHIFT, slopes, bounds=bounds, xtol=1e-2, max_nfev=20)
    explained, distance = 1 - 2 * fit.cost, float(np.linalg.norm(fit.x[:3]))
    if explained < MIN_EXPLAINED or distance > MAX_SHIFT_MM - 1:
        return None
    quality.measure("Shift of the striatal regions", distance, "mm", high=FAR_MM, technical=distance > FAR_MM)
    quality.measure("Fit of the striatal regions", 100 * explained, "%", low=50, technical=False)
    return fit.x
