import numpy as np
import pytest
import scipy.linalg
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from nilearn.connectome import ConnectivityMeasure

from neurobraid.contracts import Connectome
from neurobraid.errors import InputError
from neurobraid.host import installed


def builder(name):
    return installed().create(Connectome, name, {})


def series(seed, length=40, regions=6):
    random = np.random.default_rng(seed)
    return random.normal(size=(length, regions)) @ random.normal(size=(regions, regions)) + 100


def test_pearson_equals_numpy_with_no_shrinkage():
    np.testing.assert_allclose(builder("pearson").build(torch.tensor(series(0))), np.corrcoef(series(0).T), atol=1e-12)


def test_partial_equals_nilearn():
    standard = scipy.stats.zscore(series(0))
    expected = ConnectivityMeasure(kind="partial correlation").fit_transform([standard])[0]
    np.testing.assert_allclose(builder("partial").build(torch.tensor(series(0))), expected, atol=1e-8)


def test_tangent_is_the_matrix_logarithm_at_the_training_mean():
    correlations = np.stack([np.corrcoef(series(seed).T) for seed in range(6)])
    shrunk, step = (correlations + np.eye(6)) / 2, builder("tangent").step()
    step.fit(torch.tensor(correlations[:5]).float())
    whitening = np.linalg.inv(scipy.linalg.sqrtm(shrunk[:5].mean(0)))
    expected = scipy.linalg.logm(whitening @ shrunk[5] @ whitening)
    np.testing.assert_allclose(step(torch.tensor(correlations[5:]).float())[0], expected, atol=1e-5)


def test_one_frame_with_motion_barely_moves_the_tangent_builders_correlations():
    clean = torch.tensor(np.random.default_rng(0).normal(size=(200, 30)))
    moved = clean.index_fill(0, torch.tensor([50]), 8)
    shift = {name: (builder(name).build(moved) - builder(name).build(clean)).mean() for name in ("pearson", "tangent")}
    assert shift["pearson"] > 0.2
    assert shift["tangent"].abs() < 0.01


def test_a_single_volume_is_refused():
    with pytest.raises(InputError, match="needs a time series"):
        builder("pearson").build(torch.ones(1, 5))


@settings(max_examples=25, derandomize=True, deadline=None)
@given(st.sampled_from(["pearson", "partial"]), st.integers(0, 99), st.integers(4, 30), st.sampled_from([0.1, np.nan]))
def test_a_connectome_is_symmetric_bounded_and_follows_the_regions(name, seed, length, flat):
    values = torch.tensor(series(seed, length))
    values[:, 2] = flat
    order = torch.randperm(6, generator=torch.Generator().manual_seed(seed))
    matrix = builder(name).build(values)
    torch.testing.assert_close(matrix, matrix.T)
    assert matrix.abs().max() <= 1 + 1e-9
    assert matrix[2].tolist() == [0, 0, 1, 0, 0, 0]
    torch.testing.assert_close(builder(name).build(7 * values[:, order] - 3), matrix[order][:, order])
