from copy import deepcopy
from dataclasses import replace

import pytest
import torch
from tests.plugins.models import scenarios
from tests.plugins.models.folds import CPU, estimator_of, fold_of, visits_of
from torch import nn
from torch.nn import functional

from neurobraid.contracts import Loss, Network, Schedule
from neurobraid.errors import InputError
from neurobraid.study.estimators import read_losses
from neurobraid.training.engine import FoldTrainer, logits_of


class Plain(Network):
    def __init__(self):
        super().__init__()
        self.linear = nn.Linear(30, 2)

    def forward(self, inputs, present):
        return {"logits": self.linear(inputs["x"])}


class Size(Loss):
    def compute(self, outputs, batch):
        return outputs["logits"].square().mean()


def trainer(schedule, losses=None, scale=1.0):
    """On noise, which the network can only overfit. Each epoch's metrics go to ``epochs``."""
    torch.manual_seed(0)
    visits, rows = visits_of({"x": scale * torch.randn(40, 30)}, torch.arange(40) % 2), torch.arange(40)
    fold = replace(fold_of(visits), training=rows[:30], validation=rows[30:])
    made = FoldTrainer(Plain(), losses or read_losses({"cross_entropy": 1}), schedule, visits, fold)
    made.epochs = []
    made.attach_all([lambda engine: made.epochs.append(dict(engine.state.metrics))])
    return made


def test_training_stops_early_and_keeps_the_best_epoch():
    run = trainer(Schedule(100, 0.05, 8, patience=3))
    kept, losses = run.fit(), [epoch["validation/loss"] for epoch in run.epochs]
    assert kept == 1 + losses.index(min(losses))
    assert len(losses) == kept + 3
    held_out = run.dataset[30:]
    logits = logits_of(run.network, held_out, CPU)
    assert functional.cross_entropy(logits, held_out.labels) == pytest.approx(min(losses))


def test_the_total_and_its_gradient_are_the_weighted_sum_of_several_losses():
    run = trainer(Schedule(1, batch_size=None), read_losses({"cross_entropy": 0.25}) | {"size": (3.0, Size())})
    network, batch = deepcopy(run.network), run.dataset.batch(torch.arange(30))
    logits = network(batch.inputs, batch.present)["logits"]
    expected = 0.25 * functional.cross_entropy(logits, batch.labels) + 3 * logits.square().mean()
    expected.backward()
    torch.testing.assert_close(run.step(batch)["loss"], expected.detach())
    torch.testing.assert_close(run.network.linear.weight.grad, network.linear.weight.grad)


def test_one_cycle_warms_up_and_anneals():
    run = trainer(Schedule(10, 0.1, 5, patience=None, one_cycle=True))
    run.fit()
    rates = [epoch["learning_rate"] for epoch in run.epochs]
    assert rates[0] < max(rates) == pytest.approx(0.1, rel=0.02)
    assert rates[-1] < 0.001


def test_a_loss_that_the_model_cannot_feed_is_named():
    with pytest.raises(InputError, match='the loss "diagonal" needs the output "embedding"'):
        trainer(Schedule(1), read_losses({"diagonal": 1})).fit()


def test_divergence_is_an_error_and_not_a_result():
    with pytest.raises(InputError, match="diverged in epoch 0"):
        trainer(Schedule(3), scale=torch.inf).fit()


def test_running_out_of_memory_names_the_setting_to_lower(monkeypatch):
    def exhausted(*_):
        raise torch.OutOfMemoryError

    monkeypatch.setattr(FoldTrainer, "step", exhausted)
    visits = scenarios.faint_main_view(0)[:30]
    with pytest.raises(InputError, match="batch_size"):
        estimator_of("mx_arm", visits, linear_path=False).fit(visits)


@pytest.mark.parametrize("plugin", ["mx_arm", "cross_view_gat"])
def test_both_networks_learn_under_bfloat16_autocast(plugin):
    torch.manual_seed(0)
    labels = torch.arange(60) % 2
    size = (60, 6, 6) if plugin == "mx_arm" else (60, 6)
    visits = visits_of({view: torch.randn(size) + 2 * labels.view(-1, *[1] * (len(size) - 1)) for view in "ab"}, labels)
    fitted = replace(estimator_of(plugin, visits, epochs=15, linear_path=False), bfloat16=True).fit(visits)
    assert fitted.score(visits) > 0.95


@pytest.mark.skipif(not torch.cuda.is_available(), reason="there is no GPU")
@pytest.mark.parametrize("plugin", ["mx_arm", "cross_view_gat"])
def test_a_network_trained_on_a_gpu_scores_the_same_on_a_cpu(plugin):
    settings = {} if plugin == "mx_arm" else {"encoder": "two_layer"}
    visits = scenarios.interaction(0) if plugin == "mx_arm" else scenarios.half_in_each(0)
    fitted = replace(estimator_of(plugin, visits, epochs=5, linear_path=False, **settings), device="cuda").fit(visits)
    on_gpu, on_cpu = (replace(fitted, device=device).predict(visits)["p_1"] for device in ("cuda", "cpu"))
    assert on_gpu == pytest.approx(on_cpu, abs=5e-3)
