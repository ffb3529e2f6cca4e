"""The stack of both models: mixed and missing views, the three tasks, shared work, and what it says of itself."""

from dataclasses import replace

import numpy as np
import pytest
import torch
from tests.plugins.models import scenarios
from tests.plugins.models.folds import auc_on_new_people, estimator_of, visits_of
from tests.running import noisy

from neurobraid.errors import InputError
from neurobraid.outcomes import Numbers, Survival
from neurobraid.training.engine import FoldTrainer
from neurobraid_plugins.models.closed_form import design
from neurobraid_plugins.models.closed_form.terms import InteractionTerm
from neurobraid_plugins.models.mx_arm import MxArm

SMALL_ENCODER = {"encoder": "two_layer", "encoder_pixels": 32, "autoencoder_epochs": 1}
PERCEPTRON = {"_target_": "torch.nn.Linear", "_mode_": "callable"}


def panels_of(fitted, visits):
    batch = visits.batch(torch.arange(4))
    return fitted.parts.network.inspect(batch.inputs, batch.present)


def outcome_of(task, severity, random):
    """Labels and their outcome, and the score of a model that has found most of the severity."""
    if task == "regression":
        return 50 + 10 * severity + 3 * random.normal(size=len(severity)), Numbers(), 0.5
    times, ends = random.exponential(np.exp(-2 * severity)), random.exponential(5, len(severity))
    return np.c_[np.minimum(times, ends), times < ends], Survival(), 0.72


@pytest.mark.parametrize("task", ["regression", "survival"])
@pytest.mark.parametrize(
    ("plugin", "settings"),
    [(name, {}) for name in ("mx_arm", "cross_view_gat", "linear", "svm", "logistic", "xgboost")]
    + [(name, {"linear_path": False}) for name in ("mx_arm", "cross_view_gat")]
    + [("graph_network", {"epochs": 10})],
)
def test_each_model_learns_numbers_and_survival(plugin, settings, task):
    random = np.random.default_rng(0)
    severity = random.normal(size=200)
    labels, outcome, good = outcome_of(task, severity, random)
    visits = visits_of({"x": noisy(random, 6, (slice(0, 4), 2 * severity))}, labels, outcome=outcome)
    assert auc_on_new_people(plugin, visits, 100, **settings) > good


@pytest.mark.parametrize("plugin", ["mx_arm", "cross_view_gat"])
def test_views_of_every_kind_go_together_and_any_one_of_them_scores_a_patient(plugin):
    random, labels = np.random.default_rng(0), np.arange(90) % 2
    shift = labels.astype(float)
    views = {
        "small": noisy(random, 5, (slice(0, 4), 3 * shift)),
        "large": noisy(random, 8, (slice(0, 4), 3 * shift)),
        "table": random.normal(size=(90, 3)) + 2 * shift[:, None],
        "picture": 0.1 * random.random((90, 1, 8, 8)) + 0.3 * shift[:, None, None, None],
        "volume": random.normal(size=(90, 1, 6, 6, 6)) + shift[:, None, None, None, None],
    }
    visits = visits_of(views, labels, {"small": torch.arange(90) % 5 != 0})
    estimator = estimator_of(plugin, visits, epochs=2, main_views=tuple(views), **SMALL_ENCODER)
    fitted, new = estimator.fit(visits[:50]), visits[50:]

    for view in views:
        alone = {name: has & (name == view) for name, has in new.present.items()}
        assert fitted.score(replace(new, present=alone, label_free={})) > 0.9, view
    restored = estimator.model.network(estimator.task(visits.shapes, visits.outcome)).eval()
    restored.load_state_dict(fitted.parts.network.state_dict())
    batch = fitted.prepared(new).batch(torch.arange(8))
    inputs = {key: values.requires_grad_() for key, values in batch.inputs.items()}
    logits = restored(inputs, batch.present)["logits"]
    torch.testing.assert_close(logits, fitted.logits(new)[:8], atol=1e-4, rtol=1e-4)
    assert all(slope.any() for slope in torch.autograd.grad(logits[:, 1].sum(), list(inputs.values())))


def test_a_patient_with_one_of_two_redundant_views_is_not_pulled_to_the_mean():
    random = np.random.default_rng(0)
    age = random.normal(size=300)
    views = {name: age[:, None] + 0.2 * random.normal(size=(300, 2)) for name in "ab"}
    visits = visits_of(views, age, outcome=Numbers())
    fitted, new = estimator_of("linear", visits).fit(visits[:150]), visits[150:]
    assert fitted.score(replace(new, present={**new.present, "b": ~new.present["b"]})) > 0.95


def test_a_curved_effect_in_a_table_is_found_by_the_nonlinear_members():
    random = np.random.default_rng(0)
    table = random.normal(size=(400, 8))
    visits = visits_of({"x": table}, np.sin(2 * table[:, 0]) + np.abs(table[:, 1]), outcome=Numbers())
    closed_form = {"use_network": False, "interaction": False}
    assert auc_on_new_people("cross_view_gat", visits, 150, **closed_form) > 0.7
    assert auc_on_new_people("cross_view_gat", visits, 150, nonlinear=False, **closed_form) < 0.3


def test_a_link_function_follows_a_skewed_number():
    random = np.random.default_rng(0)
    severity = random.normal(size=300)
    visits = visits_of({"x": noisy(random, 6, (slice(0, 5), 2 * severity))}, np.maximum(severity, 0), outcome=Numbers())
    closed_form = {"use_network": False, "interaction": False}
    assert auc_on_new_people("cross_view_gat", visits, 120, **closed_form) > 0.85
    assert auc_on_new_people("cross_view_gat", visits, 120, nonlinear=False, **closed_form) < 0.78


def test_a_clinical_column_modulates_the_connectome_s_weights():
    random, labels = np.random.default_rng(0), np.arange(500) % 2
    age = random.normal(size=500)
    edges = noisy(random, 8, (slice(0, 4), (2 * labels - 1) * np.tanh(2 * age)))
    visits = visits_of({"fc": edges, "age": age[:, None]}, labels)
    settings = {"main_views": ("fc", "age"), "use_network": False}
    assert auc_on_new_people("mx_arm", visits, 200, **settings) > 0.9
    assert auc_on_new_people("mx_arm", visits, 200, nonlinear=False, **settings) < 0.6


def test_repeated_visits_do_not_turn_noise_into_an_interaction():
    people, found = np.arange(200) // 5, 0
    for random in map(np.random.default_rng, range(12)):
        points = random.normal(size=(40, 6))[people] + 0.05 * random.normal(size=(200, 6))
        visits = visits_of({"x": points}, people % 2, people=people)
        closed_form = {"use_network": False, "refitting": False, "nonlinear": False}
        network = estimator_of("cross_view_gat", visits, **closed_form).fit(visits).parts.network
        found += any(isinstance(term, InteractionTerm) and term.weights.numel() for term in network.modules())
    assert found <= 1


def test_the_network_has_a_share_and_its_ablation_trains_nothing(monkeypatch):
    labels = np.arange(140) % 2
    visits = visits_of({"x": noisy(np.random.default_rng(0), 16, (slice(0, 8), 0.4 * labels))}, labels)
    known, new, estimator = visits[:60], visits[60:], estimator_of("mx_arm", visits)
    alone = estimator_of("mx_arm", visits, linear_path=False).fit(visits[:60])
    members = panels_of(estimator.fit(known), known).members
    monkeypatch.delattr(FoldTrainer, "fit")

    ablation = replace(estimator, model=estimator.model.ablations()["network"]).fit(known)

    torch.testing.assert_close(ablation.logits(new), alone.logits(new))
    assert 0.02 < members["neural network"]["weight"] < 0.6
    assert sum(member["weight"] for member in members.values()) == pytest.approx(1)


def test_with_confounds_the_nonlinear_members_are_off_unless_asked_for():
    assert not MxArm().for_confounds().nonlinear
    assert MxArm(nonlinear=True).for_confounds().nonlinear


def test_permutations_decompose_nothing_again(monkeypatch):
    visits = scenarios.faint_main_view(0)[:60]
    estimator = estimator_of("mx_arm", visits)
    estimator = replace(estimator, model=estimator.model.for_permutations())
    validation, shuffled = torch.arange(12), visits.labels.flip(0)
    expected = estimator.fit(visits[:60].relabelled(shuffled), validation).logits(visits)
    estimator.fit(visits, validation)
    monkeypatch.delattr(design, "principal")

    torch.testing.assert_close(estimator.fit(visits.relabelled(shuffled), validation).logits(visits), expected)


def test_a_stack_of_linear_models_is_not_published_as_a_transformer():
    facts = {"weight of ridge regression": [0.97, 0.99], "weight of neural network": [0.03, 0.01]}
    assert MxArm().predicts_with(facts) == "a stack of linear models (98% of the weight)"
    assert "only 2% of the stack's weight" in MxArm().cautions(facts)[0]
    assert "transformer" not in MxArm(use_network=False).methods({"weight of ridge regression": [1.0]})
    facts = {"weight of ridge regression": [0.4], "weight of neural network": [0.6]}
    assert MxArm().predicts_with(facts).startswith("a stack of the mixture-of-experts transformer MX-ARM (60%")
    assert not MxArm().cautions(facts)
    assert "a small perceptron" in MxArm().predicts_with(facts | {"connectomes read by the transformer": [0]})
    assert "reconstruction loss was 0" in MxArm().methods(facts | {"connectomes read by the transformer": [0]})
    assert "reconstruction" not in MxArm().methods(facts | {"connectomes read by the transformer": [2]})
    assert "tangent" not in MxArm().methods(facts)
    assert "tangent" in MxArm().methods(facts | {"weight on the tangent form": [0.3]})


@pytest.mark.parametrize(
    ("plugin", "settings"),
    [("cnn", {}), ("custom", {"network": {"_target_": "monai.networks.nets.Classifier", "in_shape": [1, 8, 8, 8],
      "classes": 2, "channels": [4, 4], "strides": [2, 2], "num_res_units": 0, "norm": "batch"}})],
)  # fmt: skip
def test_a_network_on_volumes_tells_left_from_right_under_the_default_augmentation(plugin, settings):
    labels, volumes = np.arange(80) % 2, 0.3 * np.random.default_rng(0).normal(size=(80, 1, 8, 8, 8))
    volumes[labels == 1, :, :4] += 1
    volumes[labels == 0, :, 4:] += 1
    assert auc_on_new_people(plugin, visits_of({"x": volumes}, labels), 50, epochs=5, **settings) > 0.95


def test_a_custom_network_is_given_the_study_s_sizes():
    labels = np.arange(150) % 3
    visits = visits_of({"x": np.random.default_rng(0).normal(size=(150, 4)) + 4 * np.eye(4)[labels]}, labels)
    assert auc_on_new_people("custom", visits, 90, epochs=8, network=PERCEPTRON, learning_rate=0.03) > 0.95


@pytest.mark.parametrize(
    ("wrong", "message"), [({"out_features": 5}, "needs 2 outputs"), ({"in_features": 9}, "cannot take the view")]
)
def test_a_custom_network_that_does_not_fit_is_refused(wrong, message):
    visits = visits_of({"x": np.eye(20, 4)}, np.arange(20) % 2)
    with pytest.raises(InputError, match=message):
        estimator_of("custom", visits, network=PERCEPTRON | wrong).fit(visits)
