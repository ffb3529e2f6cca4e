"""The affine map under which a linear regression on a template's images leaves least of a scan unexplained.

The regression's weights are solved for at every step (variable projection), so the scan's contrast does not matter.
The map is found by Gauss-Newton steps, each of which is composed with the map so far.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from nibabel.affines import apply_affine, from_matvec, voxel_sizes
from scipy import linalg, ndimage, optimize

from neurobraid.imaging.sampling import block_means, blurred
from neurobraid.imaging.template import Template

WORKING_MM = 3.6
HEAD_MM = 170
"""Of a longer scan, only this much from the top of the head is used."""
SCALP_MM = 12
"""From the top of the brain to the top of the head."""
CUT_AREA = 0.25
"""A brain tapers. An end slice with this share of the largest slice's area is where the field of view ends."""
FINEST_BLUR_MM = 3
USUAL_SIZE, SMALL_SIZE = 0.96, 0.86
"""Of a head, relative to the template, which is larger than most."""
SIZE_SD = 0.15
SHAPE_SD = np.array([[0.04, 0.01, 0.01], [0.01, 0.04, 0.03], [0.01, 0.03, 0.04]])
"""The prior's standard deviations for the log of the size, and for the strain. Symmetry leaves little shear along x."""
INDEPENDENT_SAMPLES = 200
"""About how many independent residuals a brain holds. It weighs the data against the prior."""
OUTLIER_SD = 1.0
"""A point that lies this many standard deviations off the regression counts half."""


class _Level(NamedTuple):
    step_mm: float
    fwhm_mm: float
    tolerance_mm: float
    robust: bool = False


COARSE = _Level(step_mm=8, fwhm_mm=14, tolerance_mm=0.5)
MIDDLE = _Level(step_mm=8, fwhm_mm=7, tolerance_mm=0.15)
FINE = _Level(step_mm=4, fwhm_mm=FINEST_BLUR_MM, tolerance_mm=0.04, robust=True)

AFFINE = np.eye(16)[:12].reshape(12, 4, 4)
"""The small moves that a fit may make, as 4 x 4 generators. ``RIGID`` has shifts and turns; ``SIMILARITY``, size."""
RIGID = np.stack([*AFFINE[[3, 7, 11]], *(AFFINE[[1, 2, 6]] - AFFINE[[4, 8, 9]])])
SIMILARITY = np.stack([*RIGID, np.diag([1.0, 1, 1, 0])])


class _Head:
    """A scan made ready for fitting: the head alone, in voxels of about 4 mm, with hot spots clipped."""

    def __init__(self, voxels: np.ndarray, affine: np.ndarray, top: np.ndarray, centre: np.ndarray) -> None:
        self.voxels, self.affine = voxels, affine
        self.top, self.centre = top, centre
        self._blurred: dict[float, np.ndarray] = {}

    def flattened(self) -> "_Head":
        """The head with all that is much brighter than its median clipped."""
        ceiling = 1.3 * np.median(self.voxels[self.voxels > 0.25])
        return _Head(self.voxels.clip(0, ceiling), self.affine, self.top, self.centre)

    def indices(self, to_scan: np.ndarray, points: np.ndarray) -> np.ndarray:
        """(3, N): where a template's points (N, 3) fall in the array."""
        matrix = np.linalg.solve(self.affine, to_scan)
        return (matrix[:3, :3] @ points.T + matrix[:3, 3:]).astype(np.float32)

    def holds(self, indices: np.ndarray) -> np.ndarray:
        return ((indices >= -0.25) & (indices <= np.array(self.voxels.shape)[:, None] - 0.75)).all(0)

    def sample(self, indices: np.ndarray, fwhm_mm: float) -> tuple[np.ndarray, np.ndarray]:
        """Trilinear values (N,) and their slopes (3, N) along the array's axes. The edge values extend outwards."""
        if fwhm_mm not in self._blurred:
            self._blurred[fwhm_mm] = blurred(self.voxels, fwhm_mm, voxel_sizes(self.affine))
        last = np.array(self.voxels.shape, np.float32)[:, None] - 1.001
        inside = np.minimum(np.maximum(indices, 0), last)
        corner = np.floor(inside)
        x, y, z = inside - corner
        cube = np.ravel_multi_index(tuple(np.indices((2, 2, 2))), self.voxels.shape)
        first = np.ravel_multi_index(tuple(corner.astype(np.intp)), self.voxels.shape)
        corners = self._blurred[fwhm_mm].take(cube[..., None] + first)

        along_x = corners[1] - corners[0]
        square = corners[0] + x * along_x
        along_x, along_y = along_x[0] + y * (along_x[1] - along_x[0]), square[1] - square[0]
        line = square[0] + y * along_y
        along_z = line[1] - line[0]
        slopes = [along_x[0] + z * (along_x[1] - along_x[0]), along_y[0] + z * (along_y[1] - along_y[0]), along_z]
        return line[0] + z * along_z, np.stack(slopes) * (inside == indices)


def find_head(voxels: np.ndarray, affine: np.ndarray) -> _Head | None:
    """The head in an (X, Y, Z) array whose axes are nearest to R, A and S. None if there is nothing to see."""
    voxels, affine = _without_padding(np.where(np.isfinite(voxels), voxels, np.float32(0)), affine)
    voxels, affine = block_means(voxels, affine, WORKING_MM)
    sizes = voxel_sizes(affine)
    if min(voxels.shape) < 4 or (sizes * voxels.shape).min() < 20:
        return None
    smooth = ndimage.uniform_filter(voxels, 3)
    if smooth.max() <= max(smooth.min(), 0) * (1 + 1e-5):
        return None
    usual, bright = np.percentile(smooth[smooth >= np.clip(smooth.mean(), 1e-3 * smooth.max(), smooth.max())], [50, 90])
    bright = min(bright, 1.5 * usual)  # Hot spots can fill over a tenth of the head.
    parts, _ = ndimage.label(smooth > 0.25 * bright)
    counts = np.bincount(parts.ravel())
    counts[0] = 0
    body = (counts >= 0.1 * counts.max())[parts]
    top = np.flatnonzero(body.any((0, 1)))[-1]
    body[:, :, : max(0, top - int(HEAD_MM / sizes[2]))] = False
    inside = np.argwhere(body)
    low = (inside.min(0) - np.ceil(24 / sizes)).clip(0).astype(int)
    high = (inside.max(0) + np.ceil(24 / sizes) + 1).astype(int)
    head = np.ascontiguousarray(voxels[tuple(map(slice, low, high))] / bright, np.float32).clip(0, 1.5)
    points = apply_affine(affine, inside)
    return _Head(head, affine @ from_matvec(np.eye(3), low), crown(points), points.mean(0))


def _without_padding(voxels: np.ndarray, affine: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Drop the empty slices beyond a field of view that cuts the head. They would pass for air, and shrink the fit."""
    areas = np.count_nonzero(voxels, axis=(0, 1))
    filled = np.flatnonzero(areas)
    if not len(filled):
        return voxels, affine
    first, last = filled[0], filled[-1]
    start = first if areas[first] > CUT_AREA * areas.max() else 0
    stop = last + 1 if areas[last] > CUT_AREA * areas.max() else None
    return voxels[:, :, start:stop], affine @ from_matvec(np.eye(3), [0, 0, start])


def crown(points: np.ndarray) -> np.ndarray:
    """The top of a head that fills ``points`` (N, 3), over the middle of its upper part. The neck has no part in it."""
    top = np.percentile(points[:, 2], 99.9)
    x, y, _ = points[points[:, 2] > top - 90].mean(0)
    return np.array([x, y, top])


@dataclass(frozen=True, eq=False)
class _Fit:
    to_scan: np.ndarray
    """From the template's RAS mm to the scan's."""
    unexplained: float
    """The share of the scan's variance in and round the brain that the regression leaves."""
    correlation: float
    """Of the scan with the regression's prediction, inside the brain."""
    in_view: float
    """The share of the brain that is in the field of view."""
    levels: np.ndarray
    """The scan's level where each of the template's images is 1."""

    @property
    def scales(self) -> np.ndarray:
        """The size of the head along its main axes, relative to the template."""
        return np.linalg.svd(self.to_scan[:3, :3], compute_uv=False)

    @property
    def tilt_degrees(self) -> float:
        return turn_degrees(self.to_scan)

    @property
    def cost(self) -> float:
        """For choosing among fits. Sliding out of the field of view is no way to explain a scan."""
        oddity = _oddity(_strain(self.to_scan))
        return float(np.log(self.unexplained) + oddity @ oddity + (1 - self.in_view))


def turn_degrees(matrix: np.ndarray) -> float:
    """The angle of the rotation in a 4 x 4 affine map."""
    rotation, _ = linalg.polar(matrix[:3, :3])
    return float(np.degrees(np.arccos(np.clip((np.trace(rotation) - 1) / 2, -1, 1))))


def searched(head: _Head, template: Template, turn: np.ndarray | None = None, moves: np.ndarray = AFFINE) -> _Fit:
    """A rough fit from several starts, for a head that is upright, or has the rotation ``turn`` (3, 3)."""
    rotation = np.eye(3) if turn is None else turn
    brain = template.probes[1] @ rotation.T

    def coarse(size: float, moves: np.ndarray, *, by_crown: bool) -> np.ndarray:
        shift = head.top - [0, 0, SCALP_MM] - size * crown(brain) if by_crown else head.centre - size * brain.mean(0)
        return refined(head, template, from_matvec(size * rotation, shift), moves, COARSE)

    size, coarse_moves = (1.0, RIGID) if moves is RIGID else (USUAL_SIZE, SIMILARITY)
    maps = [coarse(size, coarse_moves, by_crown=by_crown) for by_crown in (False, True)]
    starts = [min(maps, key=lambda to_scan: judged(head, template, to_scan, COARSE).cost)]
    if turn is None and moves is not RIGID:
        # The coarse blur hides the skull, so a bright scalp can pass for cortex. So one start is held small.
        starts.append(coarse(SMALL_SIZE, RIGID, by_crown=True))
    fits = [judged(head, template, refined(head, template, start, moves, MIDDLE)) for start in starts]
    return likeliest(fits)


def likeliest(fits: list[_Fit]) -> _Fit:
    """The best of fits that are the same way up.

    One that takes the whole head for the brain explains the outline, and so has a low cost. So the inside counts too.
    """
    return min(fits, key=lambda fit: fit.cost + np.log(1.01 - fit.correlation**2))


def polished(head: _Head, template: Template, rough: _Fit, moves: np.ndarray = AFFINE) -> _Fit:
    """A rough fit, refined at the finest level."""
    return judged(head, template, refined(head, template, rough.to_scan, moves, FINE))


def judged(head: _Head, template: Template, to_scan: np.ndarray, level: _Level = MIDDLE) -> _Fit:
    """How well the template explains the head under one map."""
    points, regressors, is_brain = _template_samples(template, level)
    indices = head.indices(to_scan, points)
    seen = head.holds(indices)
    in_view = float(seen[is_brain].mean())
    values = head.sample(indices[:, seen], level.fwhm_mm)[0].astype(float)
    regressors, is_brain = regressors[seen], is_brain[seen]
    if is_brain.sum() < 50 or values.std() < 1e-4:
        return _Fit(to_scan, 1.0, 0.0, in_view, np.zeros(regressors.shape[1] - 1))
    weights = _Regression(regressors).weights(values)
    predicted = regressors @ weights
    (own, shared), (_, other) = np.cov(values[is_brain], predicted[is_brain])
    unexplained = np.var(values - predicted) / np.var(values) + 1e-6
    return _Fit(to_scan, unexplained, shared / np.sqrt(own * other + 1e-20), in_view, weights[:-1] + weights[-1])


def refined(head: _Head, template: Template, to_scan: np.ndarray, moves: np.ndarray, level: _Level) -> np.ndarray:
    """The best map near ``to_scan`` that the ``moves`` can reach."""
    points, regressors, _ = _template_samples(template, level)
    seen = head.holds(head.indices(to_scan, points))
    if seen.sum() < 100:
        return to_scan
    points, regressors = points[seen], regressors[seen]
    trust = np.ones(len(points), np.float32)
    if level.robust:
        values, _ = head.sample(head.indices(to_scan, points), level.fwhm_mm)
        trust = _trust(values - regressors @ _Regression(regressors).weights(values))
    regression = _Regression(regressors * trust[:, None])
    places = np.vstack([points.T, np.ones(len(points))]).astype(np.float32)
    prior_weight = 0 if moves is RIGID else 1
    prior_slopes = prior_weight * np.stack([_oddity((move + move.T)[:3, :3] / 2) for move in moves])

    def cost_and_step(to_scan: np.ndarray) -> tuple[float, np.ndarray]:
        values, slopes = head.sample(head.indices(to_scan, points), level.fwhm_mm)
        weights = regression.weights(trust * values)
        residuals = trust * values - regression.regressors @ weights
        values, slopes = trust * (values - np.average(values, weights=trust**2)), trust * slopes
        total, left = float(values @ values) + 1e-9, float(residuals @ residuals) + 1e-9
        slopes = np.linalg.solve(head.affine, to_scan)[:3, :3].T.astype(np.float32) @ slopes
        changes = moves[:, :3].reshape(-1, 12).astype(np.float32) @ (slopes[:, None] * places).reshape(12, -1)
        oddity = prior_weight * _oddity(_strain(to_scan))
        gradient = changes @ residuals / left - changes @ values / total + prior_slopes @ oddity
        curvature = (
            changes @ changes.T - regression.explained(changes, weights > 0)
        ) / left + prior_slopes @ prior_slopes.T
        step = -np.linalg.solve(curvature + 1e-6 * np.eye(len(moves)), gradient)
        return np.log(left / total) + oddity @ oddity, np.tensordot(step, moves, 1)

    # Detail that the template lacks makes Gauss-Newton steps too short, so they are lengthened while that pays.
    cost, step = cost_and_step(to_scan)
    gain = 1.5
    for _ in range(30):
        length_mm = np.linalg.norm(step[:3] @ places[:, ::50], axis=0).mean()
        if gain * length_mm < level.tolerance_mm:
            break
        trial = to_scan @ linalg.expm(min(gain, level.fwhm_mm / length_mm) * step)
        trial_cost, trial_step = cost_and_step(trial)
        if trial_cost < cost:
            goes_on = np.vdot(step[:3] @ places[:, ::50], trial_step[:3] @ places[:, ::50]) > 0
            to_scan, cost, step, gain = trial, trial_cost, trial_step, min(gain * 1.5, 6) if goes_on else 1
        else:
            gain /= 3
    return to_scan


class _Regression:
    """Least squares on regressors (N, K) with no weight below 0, as no tissue gives a negative signal.

    A negative weight on a shell would mimic a smaller brain, and so leave the head's size undecided.
    """

    def __init__(self, regressors: np.ndarray) -> None:
        self.regressors = regressors.astype(np.float32)
        self.gram = regressors.T @ regressors + 1e-6 * np.eye(regressors.shape[1])
        self.root = linalg.cholesky(self.gram)

    def weights(self, values: np.ndarray) -> np.ndarray:
        target = linalg.solve_triangular(self.root, values @ self.regressors, trans="T")
        return optimize.nnls(self.root, target)[0].astype(np.float32)

    def explained(self, rows: np.ndarray, used: np.ndarray) -> np.ndarray:
        """(M, M): the part of ``rows @ rows.T`` that the regressors in use could absorb."""
        products = (rows @ self.regressors)[:, used]
        return products @ np.linalg.solve(self.gram[np.ix_(used, used)], products.T)


def _trust(residuals: np.ndarray) -> np.ndarray:
    """(N,): the root of Cauchy's weights, so that lesions, hot spots and missing parts pull little on the map."""
    return 1 / np.sqrt(1 + (residuals / (OUTLIER_SD * residuals.std() + 1e-6)) ** 2, dtype=np.float32)


def _template_samples(template: Template, level: _Level) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The template matches a scan at the finest blur, and gets as much more blur as the scan does."""
    return template.samples(level.step_mm, np.sqrt(level.fwhm_mm**2 - FINEST_BLUR_MM**2))


def _strain(to_scan: np.ndarray) -> np.ndarray:
    """(3, 3): the logarithm of the map's stretch relative to a usual head, with its rotation removed."""
    _, scales, axes = np.linalg.svd(to_scan[:3, :3])
    return axes.T @ np.diag(np.log(scales / USUAL_SIZE)) @ axes


def _oddity(strain: np.ndarray) -> np.ndarray:
    """The prior's residuals: one for the overall size, and nine for the rest of the strain."""
    size = np.trace(strain) / 3
    return np.append((strain - size * np.eye(3)) / SHAPE_SD, size / SIZE_SD) / np.sqrt(INDEPENDENT_SAMPLES)
