import numpy as np
import pandas as pd
import pytest
import torch
from lifelines import CoxPHFitter, NelsonAalenFitter
from lifelines.utils import concordance_index
from sklearn.metrics import r2_score, roc_auc_score

from neurobraid.errors import InputError
from neurobraid.outcomes import Classes, Numbers, Survival
from neurobraid.outcomes.survival import cumulative_hazard


def where(row, role):
    return f"line {row + 2}, {role}"


def ones(count):
    return torch.ones(count, dtype=torch.float64)


def fitted(outcome, logits, labels):
    calibration = outcome.calibration()
    calibration.standardise(labels, ones(len(labels)))
    calibration.fit(torch.arange(len(labels)), logits, labels, ones(len(labels)))
    return calibration


def followed(generator, count=300, rate=1.0):
    """Log hazards (N, 1), and times beside events."""
    risks = generator.normal(size=count)
    time, end = generator.exponential(np.exp(-risks) / rate), generator.exponential(3, count)
    return torch.tensor(risks)[:, None], torch.tensor(np.c_[np.minimum(time, end), time < end])


def diagnosed(generator, count, shift=0.0):
    labels = torch.arange(count) % 2
    scores = torch.tensor(generator.normal(size=count)) + 1.5 * labels + shift
    return torch.stack([torch.zeros(count), scores], 1), labels


def test_the_cox_loss_and_baseline_hazard_match_lifelines():
    x, labels = followed(np.random.default_rng(0))
    cox = CoxPHFitter().fit(pd.DataFrame({"x": x[:, 0], "time": labels[:, 0], "event": labels[:, 1]}), "time", "event")
    logits = (x - x.mean()) * cox.params_["x"]
    assert -float(Survival().losses(logits, labels, ones(300)).sum()) == pytest.approx(cox.log_likelihood_)
    expected = cox.baseline_cumulative_hazard_
    found = cumulative_hazard(logits[:, 0], labels, ones(300), torch.tensor(expected.index.to_numpy()))
    np.testing.assert_allclose(found, expected.iloc[:, 0], rtol=1e-6)


def test_tied_times_follow_breslow():
    risks, labels = followed(np.random.default_rng(0), 60)
    labels[:, 0] = (labels[:, 0] * 3).ceil()
    times, events = labels.T
    by_hand = [
        event * (risks[times >= time].exp().sum().log() - risk)
        for risk, time, event in zip(risks[:, 0], times, events, strict=True)
    ]
    torch.testing.assert_close(Survival().losses(risks, labels, ones(60)), torch.stack(by_hand))
    expected = NelsonAalenFitter(nelson_aalen_smoothing=False).fit(times.numpy(), events.numpy()).cumulative_hazard_
    found = cumulative_hazard(torch.zeros(60), labels, ones(60), torch.tensor(expected.index.to_numpy()))
    np.testing.assert_allclose(found, expected.iloc[:, 0])
    assert Survival().score(risks.round(), labels) == pytest.approx(
        concordance_index(times, -risks[:, 0].round(), events)
    )


def test_scores_match_scikit_learn():
    logits, labels = diagnosed(np.random.default_rng(0), 80)
    assert Classes().score(logits.round(), labels) == pytest.approx(roc_auc_score(labels, logits[:, 1].round()))
    assert Numbers().score(logits[:, 1:], labels.double()) == pytest.approx(r2_score(labels, logits[:, 1]))


def test_a_survival_curve_is_the_true_one_and_follows_a_new_sites_rate():
    generator = np.random.default_rng(0)
    risks, labels = followed(generator, 3000)
    calibration = fitted(Survival(), risks / 3 + 5, labels)

    def survival_at_one():
        hazard = np.interp(1, *calibration.baseline_hazard())
        return float(torch.exp(-hazard * calibration(torch.tensor([[5.0]])).exp()))

    assert survival_at_one() == pytest.approx(np.exp(-1), abs=0.03)
    risks, labels = followed(generator, 1000, rate=2)
    calibration.adapt(risks / 3 + 5, labels, ones(1000))
    assert survival_at_one() == pytest.approx(np.exp(-2), abs=0.03)


def test_conformal_intervals_hold_nine_in_ten_new_people_even_with_skewed_errors():
    generator, covered = np.random.default_rng(0), []
    for _ in range(100):
        signal = torch.tensor(generator.normal(size=(240, 1)))
        ages = 60 + 8 * signal[:, 0] + 5 * torch.tensor(generator.exponential(size=240))
        columns = fitted(Numbers(), 0.85 * signal[:40], ages[:40]).columns(0.85 * signal[40:])
        covered.append(np.mean((columns["low"] <= ages[40:].numpy()) & (ages[40:].numpy() <= columns["high"])))
    assert 0.88 < np.mean(covered) < 0.92


def test_the_corrected_gap_no_longer_falls_with_age_and_a_new_sites_offset_is_removed():
    generator = np.random.default_rng(0)
    ages = torch.tensor(generator.normal(60, 10, 4000))
    logits = ((ages - 60) / 20 + torch.tensor(generator.normal(size=4000)) / 2)[:, None]
    calibration = fitted(Numbers(correct_gap=True), logits[:2000], ages[:2000])
    columns = calibration.columns(logits[2000:], ages[2000:])
    assert np.corrcoef(columns["predicted"] - ages[2000:].numpy(), ages[2000:])[0, 1] < -0.6
    assert abs(np.corrcoef(columns["gap"], ages[2000:])[0, 1]) < 0.07
    calibration.adapt(logits[:200] + 1, ages[:200], ones(200))
    assert abs(float((calibration(logits[2000:] + 1)[:, 0] - ages[2000:]).mean())) < 1.5


@pytest.mark.parametrize(("measure", "label"), [("sensitivity", 1), ("specificity", 0)])
def test_an_operating_point_holds_in_new_people(measure, label):
    generator, reached = np.random.default_rng(0), []
    logits, labels = diagnosed(generator, 4000)
    for _ in range(60):
        calibration = fitted(Classes(operating_point={measure: 0.9}), *diagnosed(generator, 80))
        reached.append(float((calibration.explained(logits[labels == label]) == label).double().mean()))
    assert 0.885 < np.mean(reached) < 0.93


def test_recalibration_undoes_a_new_sites_shift():
    generator = np.random.default_rng(0)
    calibration, (logits, labels) = (
        fitted(Classes(), *diagnosed(generator, 400)),
        diagnosed(generator, 2000, shift=-1.5),
    )
    assert calibration.explained(logits)[labels == 1].double().mean() < 0.35
    calibration.adapt(*diagnosed(generator, 60, shift=-1.5), ones(60))
    assert calibration.explained(logits)[labels == 1].double().mean() == pytest.approx(0.77, abs=0.1)


@pytest.mark.parametrize(
    ("outcome", "cells", "words"),
    [
        (Classes, {"label": [str(20 + age / 2) for age in range(30)]}, "task: regression"),
        (Numbers, {"label": ["61", "70", "old", "55"]}, 'line 4, label: "old" is no number'),
        (Numbers, {"label": ["0", "1"] * 5}, "task: classification"),
        (Survival, {"label": ["5"] * 11 + ["-2"], "event": ["1"] * 12}, "line 13, label: .* cannot be negative"),
        (Survival, {"label": ["5"] * 12, "event": ["1", "2"] * 6}, 'line 3, event: "2" is neither yes nor no'),
        (Survival, {"label": ["5"] * 12, "event": ["1", "0"] * 6}, "too few events: 6"),
    ],
)
def test_a_bad_label_gets_one_line(outcome, cells, words):
    with pytest.raises(InputError, match=words) as raised:
        outcome.read(cells, where, {})
    assert len(raised.value.lines) == 1


def test_an_event_is_read_as_people_write_it():
    events = ["1", "1.0", "Yes", "TRUE", "y", "0", "0.0", "no", "False", "N"]
    assert Survival().encode({"label": ["5"] * 10, "event": events}, where)[:, 1].tolist() == [1] * 5 + [0] * 5
