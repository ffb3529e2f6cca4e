"""The distribution of each region's voxel values, as probabilities on one grid that all regions share."""

import numpy as np
from scipy.special import softmax

PERCENTILES = (0.05, 99.95)
MARGIN = 0.1
STEPS = 6
"""Lattice points to one bandwidth."""
REACH = 8 * STEPS
"""In lattice points. Further out, the kernel is below 1e-13 of its peak."""
SPREAD = STEPS**2 - 0.25
"""The kernel's variance on the lattice, less the quarter that sharing a value among three points adds."""
KERNEL = np.exp(-0.5 * np.arange(-REACH, REACH + 1) ** 2 / SPREAD) / np.sqrt(2 * np.pi * SPREAD)


def densities(values: np.ndarray, points: int) -> tuple[np.ndarray, np.ndarray]:
    """From (samples, R) with NaN for padding: which regions vary, and (those regions, points) probabilities.

    Each row is a Gaussian kernel estimate with Scott's bandwidth, scaled to sum to 1. The grid spans the 0.05th to the
    99.95th percentile of all the values, widened by a tenth at each end.
    """
    present = np.isfinite(values.T)
    flat, counts = values.T[present], present.sum(1)
    varying = counts > 0
    if not varying.any():
        return varying, np.empty((0, points))
    low, high = np.percentile(flat, PERCENTILES).tolist()
    if low == high:
        low, high = float(flat.min()), float(flat.max())
    grid = np.linspace(low - MARGIN * (high - low), high + MARGIN * (high - low), points)

    starts = (np.cumsum(counts) - counts)[varying]
    least, most = np.minimum.reduceat(flat, starts), np.maximum.reduceat(flat, starts)
    varies = most > least
    varying[varying] = varies
    if not varies.any():
        return varying, np.empty((0, points))
    if not varies.all():
        flat = flat[np.repeat(varying, counts)]
    return varying, _estimate(flat, counts[varying], least[varies].astype(float), most[varies].astype(float), grid)


def _estimate(
    flat: np.ndarray, counts: np.ndarray, least: np.ndarray, most: np.ndarray, grid: np.ndarray
) -> np.ndarray:
    """Measured in its own bandwidth, every region has the same kernel.

    So each is binned on a lattice of that unit, the lattices are laid end to end, and one convolution smooths them all.
    The tails decide a divergence, and the logarithm of a Gaussian tail is a parabola: that is what is interpolated.
    """
    starts = np.cumsum(counts) - counts
    above = flat - np.repeat(least, counts)  # Each value's height above its region's least.
    sums, squares = np.add.reduceat(above, starts), np.add.reduceat(above * above, starts)
    bandwidths = np.sqrt((squares - sums**2 / counts) / (counts - 1)) * counts**-0.2
    per_unit = STEPS / bandwidths
    lengths = ((most - least) * per_unit).astype(int) + 2 * REACH + 4
    firsts = np.cumsum(lengths) - lengths

    # Each value is shared among its three nearest lattice points, with the weights of a quadratic B-spline.
    above *= np.repeat(per_unit, counts)
    nearest = np.rint(above)
    above -= nearest
    bins = nearest.astype(np.intp) + np.repeat(firsts + REACH + 1, counts)
    number, first, second = (np.bincount(bins, weights, lengths.sum()) for weights in (None, above, above * above))
    binned = 0.75 * number - second
    wing = number / 8 + second / 2
    binned[1:] += (wing + first / 2)[:-1]
    binned[:-1] += (wing - first / 2)[1:]
    logs = np.log(np.convolve(binned.astype(np.float32), KERNEL.astype(np.float32), "same") + np.float32(1e-16))

    # The shared grid is read off each region's lattice, by a parabola through the three nearest logarithms.
    wanted = (grid - least[:, None]) * per_unit[:, None]
    np.clip(wanted, -REACH, (lengths - REACH - 3)[:, None], out=wanted)
    nearest = np.rint(wanted)
    off = (wanted - nearest).astype(np.float32)
    before = nearest.astype(np.intp) + (firsts + REACH)[:, None]
    slopes, bends = (logs[2:] - logs[:-2]) / 2, (logs[2:] + logs[:-2]) / 2 - logs[1:-1]
    density = np.exp(logs[1:].take(before) + off * (slopes.take(before) + off * bends.take(before)))

    totals = density.sum(1)
    density /= totals[:, None]
    # Where the grid misses a region's mass, what is left to normalise is beyond the kernel's reach.
    for region in np.flatnonzero(totals < 0.01 * counts / STEPS):
        own = flat[starts[region] : starts[region] + counts[region]].astype(float)
        exponents = -0.5 * ((grid[:, None] - own) / bandwidths[region]) ** 2
        density[region] = softmax(exponents).sum(1)
    return density
