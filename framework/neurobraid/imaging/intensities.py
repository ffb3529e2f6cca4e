"""A T1 scan's bias field and tissue levels, by expectation maximisation (Van Leemput et al., 1999)."""

import numpy as np
from numpy.polynomial import legendre

DEGREE = 4
"""Of the polynomial that is the bias field's logarithm."""
TERMS = np.indices(3 * [DEGREE + 1]).sum(0) <= DEGREE
ROUNDS = 8
WIDEST = np.array([0.2, 0.12, 0.08])
"""Each tissue's largest standard deviation, over the brightest level. It keeps large ventricles out of white matter."""


def fit_intensities(voxels: np.ndarray, indices: np.ndarray, priors: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Fit a mixture of fluid, grey and white matter, under a smooth multiplicative bias.

    Args:
        voxels: (X, Y, Z), cropped to about the brain.
        indices: (N, 3): a sample of the brain's voxels.
        priors: (3, N): the template's fluid, grey and white matter at them.

    Returns:
        The coefficients for ``bias_field``, and the three tissues' levels once that is divided out.
    """
    values = voxels[tuple(indices.T)].astype(float)
    logs = np.log(values.clip(1e-3 * np.percentile(values, 90) + 1e-30))
    x, y, z = (2 * indices / voxels.shape - 1).T
    terms = legendre.legvander3d(x, y, z, 3 * [DEGREE])[:, TERMS.ravel()]
    ridge = 1e-5 * len(values) * np.eye(terms.shape[1])
    priors = priors.clip(0) + 0.03  # No tissue is ruled out anywhere.
    members, coefficients = priors**2 / (priors**2).sum(0), np.zeros(terms.shape[1])
    for _ in range(ROUNDS):
        corrected = np.exp(logs - terms @ coefficients)
        means = _quantiles(corrected, members, (0.5, 0.5, 0.5))
        deviations = corrected - means[:, None]
        spreads = np.sqrt((members * deviations**2).sum(1) / (members.sum(1) + 1e-9))
        spreads = spreads.clip(0.01 * means.max(), WIDEST * means.max())
        members = priors * (np.exp(-0.5 * (deviations / spreads[:, None]) ** 2) + 1e-4) / spreads[:, None]
        members /= members.sum(0)

        # Fluid is too dark to show the bias. Grey and white matter count by how tight their levels are.
        precisions = members[1:] * (means / spreads)[1:, None] ** 2
        weights = precisions.sum(0)
        expected = np.log(means[1:]) @ precisions / weights
        weighted = terms.T * (weights / weights.mean())
        coefficients = np.linalg.solve(weighted @ terms + ridge, weighted @ (logs - expected))
    # Most voxels that are called fluid hold some tissue too, so its own level is that of the darker ones.
    return coefficients, _quantiles(np.exp(logs - terms @ coefficients), members, (0.25, 0.5, 0.5))


def _quantiles(values: np.ndarray, members: np.ndarray, shares: tuple[float, float, float]) -> np.ndarray:
    """(3,): one quantile of the values for each tissue, whose weights are a row of ``members``."""
    order = np.argsort(values)
    below = members[:, order].cumsum(1)
    return values[order[(below >= np.array(shares)[:, None] * below[:, -1:]).argmax(1)]]


def bias_field(coefficients: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    """(X, Y, Z): the factor by which the scanner brightened each voxel. Far from the brain it is only bounded."""
    cube = np.zeros(TERMS.shape)
    cube[TERMS] = coefficients
    x, y, z = (2 * np.arange(side) / side - 1 for side in shape)
    logs = legendre.leggrid3d(x, y, z, cube)
    return np.exp(logs.clip(-1.5, 1.5), dtype=np.float32)
