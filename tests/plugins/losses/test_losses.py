from math import exp, log

import pytest
import torch

from neurobraid.contracts import Batch, Loss
from neurobraid.host import installed


def value(name, outputs, labels, weights=None, people=None, **settings):
    weights = torch.tensor(weights or [1.0] * len(labels))
    batch = Batch({}, {}, torch.tensor(labels), weights, torch.tensor(people or range(len(labels))))
    tensors = {key: torch.tensor(each) for key, each in outputs.items()}
    return float(installed().create(Loss, name, settings).compute(tensors, batch))


def test_cross_entropy_weighs_visits():
    outputs = {"logits": [[0, log(3)], [0, log(3)]]}
    assert value("cross_entropy", outputs, [1, 0], [1.5, 0.5]) == pytest.approx(-(3 * log(0.75) + log(0.25)) / 4)


def test_classification_sums_views_and_skips_the_missing():
    outputs = {"view_logits": [[[0, log(3)], [0, 0]], [[0, log(3)], [99, 0]]], "view_present": [[1.0, 1], [1, 0]]}
    assert value("classification", outputs, [1, 1]) == pytest.approx(-log(0.75) - log(0.5))


def test_alignment_puts_the_temperature_inside_the_exponentials():
    outputs = {"view_embeddings": [[[1.0, 0], [3, 0]], [[0, 2], [0, 1]]], "view_present": [[1.0, 1], [1, 1]]}
    assert value("alignment", outputs, [0, 1], temperature=0.5) == pytest.approx(-log(exp(2) / (exp(2) + 1)))


def test_alignment_does_not_push_a_persons_visits_apart():
    outputs = {"view_embeddings": [[[1.0, 0], [3, 0]], [[1, 0], [1, 0]]], "view_present": [[1.0, 1], [1, 1]]}
    assert value("alignment", outputs, [0, 0]) == pytest.approx(log(2))
    assert value("alignment", outputs, [0, 0], people=[4, 4]) == 0


def test_alignment_is_zero_with_one_view():
    assert value("alignment", {"view_embeddings": [[[1.0, 0]], [[0, 1]]], "view_present": [[1.0], [1]]}, [0, 1]) == 0


def test_reconstruction_sums_the_pairs_that_a_visit_has():
    outputs = {"reconstruction_error": [[[1.0, 2], [3, 4]], [[5, 99], [99, 99]]], "view_present": [[1.0, 1], [1, 0]]}
    assert value("reconstruction", outputs, [0, 1]) == pytest.approx((1 + 5) / 2 + 2 + 3 + 4)


def test_contrastive_pulls_alike_neighbours_and_pushes_unlike_strangers():
    # 0 and 1 are alike and joined in both graphs (cosine 0.6). 2 is joined to 0 in one graph, so only (1, 2) repels.
    outputs = {"embedding": [[1.0, 0], [3, 4], [0, 2]], "pairs": [[0, 0], [1, 2]], "pairs_in_all": [True, False]}
    assert value("contrastive", outputs, [0, 0, 1], margin=0.3) == pytest.approx(0.4**2 + (0.8 - 0.3) ** 2)


def test_diagonal_is_the_mean_squared_cosine_off_the_diagonal():
    assert value("diagonal", {"embedding": [[1.0, 0], [3, 4], [0, 2]]}, [0, 0, 1]) == pytest.approx(
        2 * (0.36 + 0.64) / 9
    )
