"""The kl and js connectomes as they are defined, with SciPy."""

import numpy as np
from scipy.spatial.distance import jensenshannon
from scipy.stats import gaussian_kde


def probabilities(regions):
    low, high = np.percentile(np.concatenate(regions), [0.05, 99.95])
    grid = np.linspace(low - (high - low) / 10, high + (high - low) / 10, 256)
    rows = np.array([gaussian_kde(values)(grid) for values in regions])
    return rows / rows.sum(1, keepdims=True)


def kl(regions):
    rows = np.maximum(probabilities(regions), 1e-10)
    cross = rows @ np.log(rows).T
    return np.exp(cross + cross.T - cross.diagonal() - cross.diagonal()[:, None])


def js(regions):
    rows = probabilities(regions)
    return np.array([1 - jensenshannon(row[None], rows, base=2, axis=1) for row in rows])


def padded(regions):
    values = np.full((max(map(len, regions)), len(regions)), np.nan, np.float32)
    for column, region in zip(values.T, regions, strict=True):
        column[: len(region)] = region
    return values
