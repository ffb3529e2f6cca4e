import numpy as np
import pytest
import torch

from neurobraid.outcomes import Classes
from neurobraid.training.harmonisation import ComBat
from neurobraid.training.steps import Standardise


def test_gaps_and_scales_come_from_the_training_fold_alone():
    training = torch.tensor([[1, 5, 1], [1, 5, 8], [3, 5, np.nan], [np.nan, 5, np.nan], [5, 5, np.nan], [5, 5, np.nan]])
    step = Standardise()
    step.fit(training)
    assert step(torch.tensor([[7, 9, 4], [np.nan, 5, 1]])).tolist() == [[2, 0, 0], [0, 0, 0]]


def textbook_combat(values, sites):
    """Johnson et al.'s parametric steps, on the whole data matrix."""
    means = np.stack([values[sites == site].mean(0) for site in sites])
    grand, pooled = values.mean(0), np.sqrt(np.square(values - means).mean(0))
    standard, result = (values - grand) / pooled, np.empty_like(values)
    for site in set(sites):
        own = standard[sites == site]
        count, shift, variance = len(own), own.mean(0), own.var(0, ddof=1)
        tau, m, s = shift.var(ddof=1), variance.mean(), variance.var(ddof=1)
        delta = variance
        for _ in range(200):
            gamma = (count * tau * shift + delta * shift.mean()) / (count * tau + delta)
            delta = ((m * s + m**3) / s + np.square(own - gamma).sum(0) / 2) / (count / 2 + (2 * s + m**2) / s - 1)
        result[sites == site] = (own - gamma) / np.sqrt(delta) * pooled + grand
    return result


def test_combat_equals_the_textbook_steps_and_leaves_new_and_tiny_sites_alone():
    random, sites = np.random.default_rng(0), np.repeat([0, 1, 2], [30, 12, 3])
    values = random.normal(size=(45, 20)) * (1 + sites[:, None]) + random.normal(size=(3, 20))[sites]
    tensor, combat = torch.tensor(values).float(), ComBat(3)
    combat.fit(tensor, torch.tensor(sites), torch.arange(45))
    found = combat(tensor, torch.tensor(sites))
    np.testing.assert_allclose(found[:42], textbook_combat(values[:42], sites[:42]), atol=1e-4)
    assert torch.equal(found[42:], tensor[42:])
    assert torch.equal(combat(tensor, torch.full((45,), -1)), tensor)


def test_calibration_recovers_true_probabilities_and_decides_at_the_prevalence():
    generator = torch.Generator().manual_seed(0)
    true = torch.randn(20_000, generator=generator) - 1.5
    labels = torch.bernoulli(true.sigmoid(), generator=generator).long()
    logits, calibration = torch.stack([0 * true, 4 * true + 3], 1), Classes().calibration()
    calibration.fit(torch.arange(20_000), logits, labels, torch.ones(20_000))
    probabilities = calibration(logits)
    assert (probabilities[:, 1] - true.sigmoid()).abs().mean() == pytest.approx(0, abs=0.01)
    assert torch.equal(calibration.explained(logits).bool(), probabilities[:, 1] > labels.double().mean())
