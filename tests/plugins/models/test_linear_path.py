import numpy as np
import pytest
import torch
from sklearn.linear_model import Ridge as SklearnRidge
from tests.plugins.models.folds import auc_on_new_people, fold_of, visits_of

from neurobraid_plugins.models.closed_form import features
from neurobraid_plugins.models.closed_form.ridge import PENALTIES, Ridge, Sample


@pytest.mark.parametrize("size", [4, 60])
def test_held_out_scores_and_weights_equal_refitting_with_scikit_learn(size, monkeypatch):
    monkeypatch.setattr(features, "BLOCK_VALUES", 7 * size)
    random = np.random.default_rng(0)
    people = np.r_[np.arange(24), 0, 0, 5]
    points = random.normal(size=(27, size)).astype(np.float32)
    fold = fold_of(visits_of({"x": points}, people % 3 == 0, people=people))
    basis, sample = features.basis_of(fold, "x"), Sample.of(fold, torch.arange(27), 2)
    ridge, weights, targets = Ridge(basis.coordinates, sample), sample.weights.numpy(), sample.targets.numpy()
    groups = sample.small_groups().numpy()
    spread = weights @ np.square(points - weights @ points / 27).sum(1) / 27
    assert all(len(set(groups[people == person])) == 1 for person in people)

    for number in (2, 6):
        peer = SklearnRidge(float(PENALTIES[number]) * spread)
        expected = np.zeros_like(targets)
        for out in (groups == group for group in set(groups)):
            expected[out] = peer.fit(points[~out], targets[~out], weights[~out]).predict(points[out])
        np.testing.assert_allclose(ridge.held_out()[number], expected, atol=1e-4)
        found = basis.weights(ridge.coefficients(sample.targets)[number])
        np.testing.assert_allclose(found.T, peer.fit(points, targets, weights).coef_, atol=1e-4)


def test_an_effect_below_the_diagonal_of_a_directed_matrix_is_found():
    labels, matrices = np.arange(200) % 2, np.random.default_rng(0).normal(size=(200, 5, 5))
    matrices[:, 3, 0] += 4 * labels
    assert auc_on_new_people("linear", visits_of({"x": matrices}, labels), 100) > 0.95


def test_a_region_that_is_abnormal_in_any_direction_is_found_by_its_deviation_alone():
    labels, noise = np.arange(300) % 2, np.random.default_rng(0).normal(size=(300, 12, 12))
    noise[labels == 1, 2] *= 3
    visits = visits_of({"x": noise + noise.transpose(0, 2, 1)}, labels)
    assert auc_on_new_people("mx_arm", visits, 150, use_network=False, interaction=False) > 0.85
    assert auc_on_new_people("linear", visits, 150) < 0.65
