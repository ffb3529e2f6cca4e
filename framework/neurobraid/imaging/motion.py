"""Rigid realignment of the volumes of one series, such as PET frames or ASL label and control images.

Each volume is fitted by Gauss-Newton least squares to a free mix of the volumes that are aligned already: their mean,
the latest of them, and smooth terms. So contrast may change over time, as it does while a tracer clears.
"""

from collections.abc import Iterable, Sequence

import numpy as np
from nibabel.affines import apply_affine, from_matvec, voxel_sizes
from scipy import ndimage
from scipy.spatial.transform import Rotation

from neurobraid import quality

WORKING_MM = 4.0
"""Finer voxels are averaged to about this size for the fit."""
SIGMA_MM = 2.2
WIDE_SIGMA_MM = 8.0
POINTS = 12_000
SMALLEST_MM = 40.0
"""A field of view with a shorter side holds too little of a head to fit."""
HEAD_RADIUS_MM = 65.0
STILL_MM = 0.2
"""A volume that moved less is not resampled."""
MIN_EXPLAINED = 0.2
"""A volume with less of its variance explained, such as a frame from before the tracer arrived, is not fitted."""
MAX_MOVE_MM = 40.0
STEPS = 40


def estimate_motion(volumes: Iterable[np.ndarray], affine: np.ndarray) -> np.ndarray:
    """How the head moved in each volume, since the first.

    Args:
        volumes: (X, Y, Z) arrays on one grid, in order of time. They are passed over once.
        affine: From their voxels to mm.

    Returns:
        (T, 4, 4): each matrix leads from a point's mm in the first volume to its mm in that one. A volume that has too
        little signal to be fitted takes its neighbour's matrix.
    """
    factors = np.maximum(np.floor(WORKING_MM / voxel_sizes(affine) + 0.25), 1).astype(int)
    grid = affine @ from_matvec(np.diag(factors), (factors - 1) / 2)
    small = [_reduced(volume, factors, voxel_sizes(grid)) for volume in volumes]
    moves = np.tile(np.eye(4), (len(small), 1, 1))
    if len(small) < 2 or (small[0].shape * voxel_sizes(grid)).min() < SMALLEST_MM or min(small[0].shape) < 5:
        return moves
    anchor = _most_typical(small)
    head = _Head(small[anchor], grid)
    if len(head.points) < 200 or head.share_of_view > 0.95:  # There is no outline to follow.
        return moves
    first = head.features(small[anchor], moves[anchor])
    total, count = first.copy(), 1
    for direction, end in ((1, len(small)), (-1, -1)):
        latest = first
        for index in range(anchor + direction, end, direction):
            previous = moves[index - direction]
            fitted = head.fit(small[index], [total / count, latest] if count > 1 else [first], previous)
            moves[index] = previous if fitted is None else fitted
            if fitted is not None:
                own = head.features(small[index], fitted)
                own = np.where(head.weights(fitted)[:, None] > 0, own, latest)
                total, count, latest = total + own, count + 1, (latest + own) / 2
    if count < len(small):
        report = quality.warn if count <= len(small) / 2 else quality.note
        report(f"{len(small) - count} of {len(small)} volumes had too little signal to be realigned.")
    return moves @ np.linalg.inv(moves[0])


def undo_motion(volume: np.ndarray, affine: np.ndarray, move: np.ndarray) -> np.ndarray:
    """An (X, Y, Z) volume with the head where it was at first, given its matrix from ``estimate_motion``.

    Coarse voxels are interpolated by cubic splines, so that people who move do not get smoother images. What left the
    field of view is filled from its edge. Voxels that hold no data, as 0 or NaN, still do where they land.
    """
    if displacement_mm(move, affine, volume.shape) < STILL_MM:
        return volume
    matrix, has_data = np.linalg.inv(affine) @ move @ affine, np.isfinite(volume)
    order = 3 if voxel_sizes(affine).max() > 1.5 else 1
    known = np.where(has_data, volume, 0).astype(np.float32)
    moved = ndimage.affine_transform(known, matrix, order=order, mode="nearest")
    if not known.all():
        states = (known != 0).astype(np.uint8) + has_data  # 0 for NaN, 1 for zero, 2 for a value.
        states = ndimage.affine_transform(states, matrix, order=0, mode="nearest")
        moved[states == 0], moved[states == 1] = np.nan, 0
    return moved


def displacement_mm(move: np.ndarray, affine: np.ndarray, shape: Sequence[int]) -> float:
    """How far a matrix moves the cortex, taken as a sphere at the grid's centre: the root mean square, in mm.

    >>> displacement_mm(from_matvec(np.eye(3), [3, 0, 4]), np.eye(4), (9, 9, 9))
    5.0
    """
    centre = apply_affine(affine, (np.array(shape) - 1) / 2)
    points = centre + HEAD_RADIUS_MM * np.vstack([np.eye(3), -np.eye(3)])
    return float(np.sqrt(np.square(apply_affine(move, points) - points).sum(1).mean()))


def record_motion(moves: np.ndarray, affine: np.ndarray, shape: Sequence[int], *, high_mm: float = 10.0) -> None:
    """Put the largest displacement, which is a concern above ``high_mm``, and the mean step in the quality record."""
    if len(moves) < 2:
        return
    largest = max(displacement_mm(move, affine, shape) for move in moves)
    steps = [displacement_mm(step, affine, shape) for step in moves[1:] @ np.linalg.inv(moves[:-1])]
    quality.measure("Largest head motion", largest, "mm", high=high_mm)
    quality.measure("Mean motion between volumes", float(np.mean(steps)), "mm")


def _reduced(volume: np.ndarray, factors: np.ndarray, voxel_mm: np.ndarray) -> np.ndarray:
    """Averaged over blocks of ``factors`` voxels, band-pass filtered, and scaled to a root mean square of 1."""
    small = np.nan_to_num(np.asarray(volume, np.float32), posinf=0, neginf=0)
    for axis, factor in enumerate(factors):
        lines = np.moveaxis(small, axis, 0)
        whole = len(lines) - len(lines) % factor
        small = np.moveaxis(np.add.reduce([lines[start:whole:factor] for start in range(factor)]), 0, axis)
    small = ndimage.gaussian_filter(np.ascontiguousarray(small), SIGMA_MM / voxel_mm, mode="nearest", truncate=3)
    # Edges stay where they are when the contrast changes, so they should count for more than broad differences.
    small -= 0.5 * ndimage.gaussian_filter(small, WIDE_SIGMA_MM / voxel_mm, mode="nearest", truncate=2.5)
    return small / (float(np.sqrt(np.square(small, dtype=float).sum() / max(small.size, 1))) or 1.0)


def _most_typical(volumes: list[np.ndarray]) -> int:
    """The volume that is most like the others. It is neither an empty frame nor a calibration image."""
    samples = np.array([volume[::2, ::2, ::2].ravel() for volume in volumes])
    return int(np.argmax(samples @ samples.mean(0)))


class _Head:
    """Points in and just round the head in one volume, at which all the volumes are compared."""

    def __init__(self, volume: np.ndarray, affine: np.ndarray) -> None:
        self.affine, self.shape = affine, np.array(volume.shape)
        bright = volume > 0.2 * np.percentile(volume, 99)
        self.share_of_view = bright.mean()
        indices = np.argwhere(ndimage.binary_dilation(bright, iterations=2))
        self.points = apply_affine(affine, indices)
        self.points = self.points[self.weights(np.eye(4)) > 0.5]
        if len(self.points) > POINTS:
            self.points = self.points[np.sort(np.random.default_rng(0).choice(len(self.points), POINTS, replace=False))]
        self.centre = self.points.sum(0) / max(len(self.points), 1)
        self.offsets = (self.points - self.centre) / HEAD_RADIUS_MM
        # With a blurred copy, the mix can tell deep white matter from the brain's edge, which may be equally bright.
        self.blurred = self.features(ndimage.gaussian_filter(volume, WIDE_SIGMA_MM / voxel_sizes(affine)), np.eye(4))

    def _indices(self, move: np.ndarray) -> np.ndarray:
        to_voxels = np.linalg.inv(self.affine) @ move
        return to_voxels[:3, :3] @ self.points.T + to_voxels[:3, 3:]

    def weights(self, move: np.ndarray) -> np.ndarray:
        """(N,): 0 for points that ``move`` takes to the edge of the field of view or beyond, and 1 well inside."""
        indices = self._indices(move)
        margins_mm = np.minimum(indices, self.shape[:, None] - 1 - indices) * voxel_sizes(self.affine)[:, None]
        return np.clip(margins_mm.min(0) / SIGMA_MM - 0.5, 0, 1)

    def features(self, volume: np.ndarray, move: np.ndarray) -> np.ndarray:
        """(N, 4): the aligned volume's value at each point, and its gradient per mm."""
        indices = self._indices(move)
        values, *slopes = (
            ndimage.map_coordinates(image, indices, order=1, mode="nearest") for image in (volume, *np.gradient(volume))
        )
        return np.column_stack([values, np.column_stack(slopes) @ (np.linalg.inv(self.affine) @ move)[:3, :3]])

    def fit(self, volume: np.ndarray, references: list[np.ndarray], start: np.ndarray) -> np.ndarray | None:
        """The matrix at which ``volume`` is best explained by the references' features, or None if it is not."""
        mean, blurred, level = references[0], self.blurred, references[0][:, :1]
        maps = [*references, blurred, _product(mean, mean), _product(mean, blurred), _product(blurred, blurred)]
        terms = np.hstack([*(part[:, :1] for part in maps), level * self.offsets, np.ones_like(level)])
        gradients = np.stack([part[:, 1:] for part in maps], axis=-1)
        move = start
        for _ in range(STEPS):
            weights = self.weights(move)
            values = ndimage.map_coordinates(volume, self._indices(move), order=1, mode="nearest")
            mix = _least_squares(terms, values, weights)
            slopes = gradients @ mix[: len(maps)]
            edges = np.linalg.norm(slopes, axis=1, keepdims=True)  # A change of contrast seems to move them inwards.
            design = np.hstack([slopes, np.cross(self.offsets, slopes), edges, terms])
            step = _least_squares(design, values, weights)[:6]
            turn = Rotation.from_rotvec(step[3:] / HEAD_RADIUS_MM).as_matrix()
            move = move @ np.linalg.inv(from_matvec(turn, self.centre - turn @ self.centre + step[:3]))
            if np.linalg.norm(step) < 0.02:
                break
        if weights.mean() < 0.3 or displacement_mm(move, self.affine, volume.shape) > MAX_MOVE_MM:
            return None
        unexplained = weights @ np.square(values - terms @ mix)
        variance = weights @ np.square(values - np.average(values, weights=weights))
        return move if unexplained < (1 - MIN_EXPLAINED) * variance else None


def _product(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """The features of the product of two maps, from theirs."""
    return np.hstack([first[:, :1] * second[:, :1], first[:, :1] * second[:, 1:] + second[:, :1] * first[:, 1:]])


def _least_squares(design: np.ndarray, values: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """A direction that the data do not fix, such as the turn of a sphere, gets 0."""
    weighted = design.T * weights
    return np.linalg.lstsq(weighted @ design, weighted @ values, rcond=1e-9)[0]
