import pickle

import numpy as np
import pytest
import torch
from scipy.linalg import logm, sqrtm

from neurobraid_plugins.connectomes.correlation import Pearson, pearson
from neurobraid_plugins.connectomes.forms import Logarithm, TangentForm, matrix_forms


@pytest.fixture(scope="module")
def correlations():
    generator = torch.Generator().manual_seed(0)
    series = torch.randn(20, 60, 8, generator=generator) + 1.5 * torch.randn(20, 60, 1, generator=generator)
    series[:, :, 0] *= -1
    return torch.stack([pearson(each) for each in series]).float()


def without_diagonal(matrices):
    return matrices * (1 - torch.eye(matrices.shape[1]))


SPREADS = torch.arange(1.0, 9.0)
SAVED_AS = {
    "r": lambda r: r,
    "r with an empty diagonal": without_diagonal,
    "Fisher's z": lambda r: without_diagonal(r).atanh(),
    "covariance": lambda r: r * SPREADS * SPREADS[:, None],
}


def suitable(matrices):
    return [name for name, form in matrix_forms().items() if form.suits(matrices)]


@pytest.mark.parametrize("saved_as", SAVED_AS)
def test_every_way_to_save_correlations_gives_the_tangent_form_that_scipy_gives(correlations, saved_as):
    saved, step = SAVED_AS[saved_as](correlations), TangentForm()
    halfway = (correlations.double().numpy() + np.eye(8)) / 2
    whitening = np.linalg.inv(sqrtm(halfway.mean(0)))

    step.fit(saved)
    stored = TangentForm()
    stored.load_state_dict(step.state_dict())

    assert suitable(saved) == ["tangent", "sharp_tangent"]
    np.testing.assert_allclose(stored(saved)[3], logm(whitening @ halfway[3] @ whitening), atol=1e-4)


def test_a_matrix_that_is_not_positive_definite_still_has_a_tangent_form(correlations):
    step = TangentForm(0.1)
    step.fit(correlations)
    assert step(-torch.ones(1, 8, 8)).isfinite().all()


def test_counts_get_a_logarithm_and_other_matrices_nothing(correlations):
    counts = without_diagonal((3 * torch.randn(20, 8, 8, generator=torch.Generator().manual_seed(0))).exp().round())
    counts = counts + counts.mT
    assert suitable(counts) == suitable(counts / counts.max()) == ["logarithm"]
    assert suitable(correlations * (correlations > 0.68)) == []
    assert suitable(correlations.triu()) == []
    assert suitable((correlations - correlations.mean(0)) / correlations.std(0).clamp_min(1e-6)) == []
    assert suitable(torch.zeros(3, 8, 8)) == []


def test_the_logarithm_does_not_depend_on_the_unit():
    counts, step = torch.tensor([[[0.0, 1, 3], [1, 0, 900], [3, 900, 0]]]), Logarithm()
    step.fit(counts / 1000)
    torch.testing.assert_close(step(counts / 1000), (1 + counts / 3).log())


def test_forms_can_be_sent_to_a_worker():
    assert list(pickle.loads(pickle.dumps(Pearson().forms()))) == ["tangent", "sharp_tangent"]
