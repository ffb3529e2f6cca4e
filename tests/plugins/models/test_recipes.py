"""The default recipes on simulated cohorts, scored on new people."""

import numpy as np
import pytest
import torch
from tests.plugins.models import scenarios
from tests.plugins.models.folds import auc_on_new_people, estimator_of, visits_of
from tests.running import noisy

from neurobraid_plugins.models.cross_view_gat.graphs import prototypes, training_graph


def test_a_clear_second_view_teaches_a_faint_main_view():
    gains = [
        auc_on_new_people("mx_arm", visits, 100, use_network=False)
        - auc_on_new_people("mx_arm", visits, 100, use_network=False, teaching=False)
        for visits in map(scenarios.faint_main_view, range(4))
    ]
    assert np.mean(gains) >= 0.04


def test_an_interaction_that_no_linear_model_sees_is_found():
    visits = scenarios.interaction(0)
    assert auc_on_new_people("mx_arm", visits, 300, epochs=2) >= 0.9
    assert auc_on_new_people("linear", visits, 300) < 0.6


def test_image_and_table_together_beat_either_alone():
    visits = scenarios.half_in_each(0)
    both, image, table = (
        auc_on_new_people(
            "cross_view_gat", scenarios.only(visits, *views), 200, encoder="two_layer", autoencoder_epochs=2
        )
        for views in (("image", "table"), ("image",), ("table",))
    )
    assert both >= max(image, table) + 0.08


def test_shuffled_labels_give_chance():
    scores = []
    for seed in range(4):
        visits = scenarios.faint_main_view(seed)
        shuffled = visits.labels[torch.randperm(len(visits), generator=torch.Generator().manual_seed(seed))]
        scores.append(auc_on_new_people("mx_arm", visits.relabelled(shuffled), 100, epochs=2))
    assert np.mean(scores) == pytest.approx(0.5, abs=0.05)


@pytest.mark.parametrize(
    ("plugin", "settings"),
    [("mx_arm", {"linear_path": False})]
    + [(name, {}) for name in ("svm", "logistic", "xgboost", "bert", "graph_network")],
)
def test_each_connectome_model_learns_a_clear_effect(plugin, settings):
    labels = np.arange(200) % 2
    visits = visits_of({"x": noisy(np.random.default_rng(0), 8, (slice(0, 4), 2 * labels))}, labels)
    assert auc_on_new_people(plugin, visits, 100, epochs=12, **settings) > 0.9


@pytest.mark.parametrize(
    ("plugin", "settings"), [("cnn", {}), ("cross_view_gat", {"linear_path": False, "autoencoder_epochs": 1})]
)
def test_each_image_model_learns_its_half_of_the_signal(plugin, settings):
    visits = scenarios.only(scenarios.half_in_each(0), "image")
    assert auc_on_new_people(plugin, visits, 200, epochs=15, encoder="two_layer", encoder_pixels=32, **settings) > 0.72


@pytest.mark.parametrize("convolution", ["gat", "gcn"])
def test_the_graph_network_scores_a_patient_the_same_alone_and_from_one_view(convolution):
    random, labels = np.random.default_rng(0), np.arange(90) % 3
    views = {view: random.normal(size=(90, 4)) + 4 * np.eye(4)[labels] for view in "ab"}
    visits = visits_of(views, labels, {"a": torch.arange(90) % 7 != 0})
    estimator = estimator_of("cross_view_gat", visits, linear_path=False, convolution=convolution)
    fitted, new = estimator.fit(visits[:60]), visits[60:]

    together = fitted.logits(new)

    alone = torch.cat([fitted.logits(new[row : row + 1]) for row in range(30)])
    torch.testing.assert_close(alone, together, atol=1e-5, rtol=0)
    assert (together.argmax(1) == new.labels)[~new.present["a"]].all()


def test_no_edge_joins_two_visits_of_one_person():
    people = torch.arange(30) // 3
    features = people[:, None] + 0.01 * torch.arange(60).reshape(30, 2)
    source, target = training_graph(features, torch.ones(30, dtype=torch.bool), people, 4)
    assert (people[source] != people[target])[source != target].all()
    assert torch.bincount(target).min() >= 5


@pytest.mark.parametrize("count", [4, 5, 9, 10, 14, 37])
def test_each_prototype_averages_at_least_five_people(count):
    people = torch.arange(2 * count) // 2
    members = prototypes(torch.eye(count)[people], people) > 0
    assert all(5 <= size <= 9 for size in members.sum(1))
    assert members.sum(0).tolist() == [int(count >= 5)] * count
