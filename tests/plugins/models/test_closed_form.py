"""The closed-form members, against scikit-learn and lifelines."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import torch
from sklearn.linear_model import LogisticRegression
from sklearn.linear_model import Ridge as SklearnRidge
from sklearn.svm import SVC
from tests.plugins.models.folds import auc_on_new_people, estimator_of, fold_of, visits_of

from neurobraid.outcomes import Numbers, Survival
from neurobraid_plugins.models.closed_form import design, problem, solvers
from neurobraid_plugins.models.closed_form.features import Flat, Fourier, Steps
from neurobraid_plugins.models.closed_form.problem import Problem, Source
from neurobraid_plugins.models.closed_form.ridge import PENALTIES
from neurobraid_plugins.models.closed_form.sample import Sample
from neurobraid_plugins.models.closed_form.stacking import stacking_weights


def sample_of(labels, outcome=None):
    fold = fold_of(visits_of({"x": np.zeros((len(labels), 1))}, labels, outcome=outcome))
    return Sample.of(fold, torch.arange(len(labels)))


@pytest.mark.parametrize("balanced", [False, True])
@pytest.mark.parametrize("size", [4, 60])
def test_held_out_scores_and_weights_equal_refitting_with_scikit_learn(size, balanced, monkeypatch):
    monkeypatch.setattr(design, "BLOCK_VALUES", 7 * size)
    people = np.r_[np.arange(24), 0, 0, 5]
    points = np.random.default_rng(0).normal(size=(27, size)).astype(np.float32)
    fold = fold_of(visits_of({"x": points}, people % 3 == 0, people=people))
    posed = Problem(fold, Source.of("x"), Flat(), balanced=balanced)
    basis, weights, targets = posed.basis(), posed.sample.weights.numpy(), posed.sample.targets.numpy()
    spread = weights @ np.square(points - weights @ points / 27).sum(1) / 27

    for number in (2, 6):
        peer, expected = SklearnRidge(float(PENALTIES[number]) * spread), np.zeros_like(targets)
        for out in (people == person for person in set(people)):
            peer.fit(points[~out], targets[~out], weights[~out])
            expected[out] = peer.predict(points[out]) - np.average(targets[~out], 0, weights[~out])
        np.testing.assert_allclose(basis.ridge.held_out(posed.sample.targets)[number], expected, atol=1e-4)
        found = basis.weights(basis.ridge.coefficients(posed.sample.targets)[number])
        np.testing.assert_allclose(found.T, peer.fit(points, targets, weights).coef_, atol=1e-4)


@pytest.mark.parametrize("people", [12, 600])
def test_columns_that_repeat_each_other_give_scikit_learn_s_weights(people):
    random = np.random.default_rng(0)
    male = random.random(people) < 0.7
    table = np.c_[random.lognormal(size=people), male, ~male]
    posed = Problem(fold_of(visits_of({"x": table}, np.arange(people) % 2)), Source.of("x"), Steps())
    basis, steps, targets = posed.basis(), posed.table().numpy(), posed.sample.targets
    peer = SklearnRidge(float(PENALTIES[0]) * steps.var(0).sum()).fit(steps, targets)
    np.testing.assert_allclose(basis.weights(basis.ridge.coefficients(targets)[0]).T, peer.coef_, atol=1e-3)


def test_the_hinge_member_is_scikit_learn_s_balanced_linear_svm(monkeypatch):
    monkeypatch.setattr(solvers, "HINGE_COSTS", (2,))
    labels = np.arange(60) % 3 == 0
    points = np.random.default_rng(0).normal(size=(60, 5)) + labels[:, None]
    peer = SVC(C=2 / np.square(points).sum(1).mean(), kernel="linear", class_weight="balanced").fit(points, labels)

    weights = solvers.solve_hinge(torch.tensor(points), sample_of(labels)).weights.numpy()

    assert np.corrcoef(weights[:, 1] - weights[:, 0], peer.coef_[0])[0, 1] > 0.9999


def test_the_stored_weights_blend_the_hinge_member_with_the_ridge_members():
    labels, matrices = np.arange(60) % 2, np.random.default_rng(0).normal(size=(60, 4, 4))
    matrices[:, 0, 1] += labels
    visits = visits_of({"x": matrices}, labels)
    estimator = estimator_of("mx_arm", visits, use_network=False, interaction=False)
    path, fold = estimator.new_network(estimator.task(visits.shapes, visits.outcome)).behind.path, fold_of(visits)

    path.prepare(fold)

    members = {member.method: member.solution.weights for member in path.terms[0].fit(fold)}
    shares = {name.removesuffix(" on x"): member["weight"] for name, member in path.members.items()}
    blend = sum(shares[method] * weights for method, weights in members.items()).float()
    assert 0.2 < shares["support vector machine"] < 0.5
    torch.testing.assert_close(path.terms[0].weights / path.terms[0].weights.norm(), blend / blend.norm())


def test_logistic_regression_equals_scikit_learn_s():
    labels = np.arange(90) % 3
    points = np.random.default_rng(0).normal(size=(90, 4)) + np.eye(4)[labels]
    found = solvers.maximise_likelihood(torch.tensor(points), sample_of(labels), torch.tensor([5.0]))
    np.testing.assert_allclose(found[0].T, LogisticRegression(C=1 / 5, tol=1e-8).fit(points, labels).coef_, atol=2e-3)


def test_cox_regression_equals_lifelines():
    from lifelines import CoxPHFitter

    random = np.random.default_rng(0)
    points = random.normal(size=(120, 3))
    times, ends = random.exponential(np.exp(-points @ [1, -0.5, 0])), random.exponential(2, 120)
    labels = np.c_[np.minimum(times, ends), times < ends]
    peer = CoxPHFitter().fit(pd.DataFrame(np.c_[points, labels], columns=[*"abc", "time", "event"]), "time", "event")

    found = solvers.maximise_likelihood(torch.tensor(points), sample_of(labels, Survival()), torch.tensor([1e-6]))

    np.testing.assert_allclose(found[0, :, 0], peer.params_, atol=2e-3)


def test_fourier_features_approximate_their_mixture_of_gaussian_kernels():
    torch.manual_seed(0)
    table, features = torch.randn(40, 6), Fourier()
    features.fit(table)
    distances = torch.cdist(features.robust(table), features.robust(table)).square() / 12
    kernel = (-torch.logspace(-0.8, 0.6, 200)[:, None, None] * distances).exp().mean(0)
    assert (features(table) @ features(table).T - kernel).square().mean().sqrt() < 0.03


def test_ridge_in_shards_is_nearly_as_good_and_its_held_out_scores_are_honest(monkeypatch):
    random = np.random.default_rng(0)
    points = random.normal(size=(900, 150))
    visits = visits_of({"x": points}, points.mean(1) * 12 + random.normal(size=900), outcome=Numbers())
    exact = auc_on_new_people("linear", visits, 400)
    monkeypatch.setattr(problem, "MOST_VISITS", 200)
    monkeypatch.setattr(problem, "FEW_FEATURES", 10)

    assert auc_on_new_people("linear", visits, 400) > exact - 0.04
    noise = replace(visits, labels=torch.tensor(random.normal(size=900)))
    assert Problem(fold_of(noise), Source.of("x"), Flat()).ridge().evidence < 2


@pytest.mark.parametrize(("people", "least", "most"), [(20, 0.3, 0.5), (2000, 0, 0.12)])
def test_stacking_drops_a_useless_member_only_on_enough_evidence(people, least, most):
    signal, noise, useless = torch.randn(3, people, 1, generator=torch.Generator().manual_seed(0)).double()
    sample = sample_of((signal + 2 * noise)[:, 0], Numbers())
    weights = stacking_weights(torch.stack([signal, useless]), sample, torch.tensor([0.5, 0.5]).double())
    assert least < weights[1] / weights.sum() < most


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
